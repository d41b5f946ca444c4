"""Spreading work over the cores.

Kernels and BLAS calls release the interpreter lock, so plain threads run them side by side. Work is always cut
into the same pieces, whatever the number of threads, so results do not depend on the machine's core count.
"""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from importlib.util import find_spec
from typing import Any

from breastdce.errors import SettingsError

THREADS_VARIABLE = "BREASTDCE_THREADS"
SLAB_VOXELS = 1 << 18  # enough work to repay a hand-over between threads, and little enough to stay in the cache

_state = threading.local()


def thread_count() -> int:
    """The number in the environment variable `BREASTDCE_THREADS`, or else the cores that this process may use."""
    if asked := os.environ.get(THREADS_VARIABLE):
        if not asked.isdecimal() or int(asked) < 1:
            raise SettingsError(f"{THREADS_VARIABLE} is {asked!r}. Set it to a whole number of 1 or more.")
        return int(asked)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _pool(size: int, process_id: int) -> ThreadPoolExecutor:
    """Keyed by process too, because a forked child inherits the pool but not its threads."""
    return ThreadPoolExecutor(size, "breastdce")


class _BlasLimit:
    """The limit holds for the whole process, so the first to come sets it and the last to leave lifts it."""

    lock = threading.Lock()
    holders = 0
    undo = ExitStack()


@cache
def _blas_libraries() -> Any:
    if find_spec("threadpoolctl") is None:  # Slicer's own process, which only draws views
        return None
    import scipy.linalg  # noqa: F401  (brings a BLAS of its own, which must be loaded to be found)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep BLAS to the calling thread, so that its threads do not compete with ours."""
    with _BlasLimit.lock:
        if _BlasLimit.holders == 0 and _blas_libraries() is not None:
            _BlasLimit.undo.enter_context(_blas_libraries().limit(limits=1))
        _BlasLimit.holders += 1
    try:
        yield
    finally:
        with _BlasLimit.lock:
            _BlasLimit.holders -= 1
            if _BlasLimit.holders == 0:
                _BlasLimit.undo.close()


def in_parallel[Item, Result](work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """`[work(item) for item in items]`, on all cores. A call from inside `work` runs on its own thread alone."""
    jobs = list(items)
    helpers = 0 if len(jobs) < 2 or getattr(_state, "busy", False) else min(thread_count(), len(jobs)) - 1
    if helpers < 1:
        return [work(item) for item in jobs]
    results: dict[int, Result] = {}
    waiting = iter(list(enumerate(jobs)))

    def drain() -> None:
        _state.busy = True
        try:
            for index, item in waiting:
                results[index] = work(item)
        finally:
            _state.busy = False
            list(waiting)  # after a failure, leave the other threads nothing to start

    with serial_blas():
        futures = [_pool(thread_count() - 1, os.getpid()).submit(drain) for _ in range(helpers)]
        try:
            drain()
        finally:
            for future in futures:
                if not future.cancel():
                    future.result()
    return [results[index] for index in range(len(jobs))]


def side_by_side(*jobs: Callable[[], Any]) -> list[Any]:
    """The results of unrelated jobs that are each too small to cut up."""
    return in_parallel(lambda job: job(), jobs)


@contextmanager
def background() -> Iterator[Callable[..., Future[Any]]]:
    """Yields `start(job, *arguments)`, for work that leaves a core idle. The jobs run in turn, and end with the block.

    With only one thread, each runs as it is started.
    """
    started: list[Future[Any]] = []

    def start(job: Callable[..., Any], *arguments: Any) -> Future[Any]:
        started[:] = [each for each in started if not each.done() or each.exception()]  # a result may be a whole image
        started.append(aside.submit(job, *arguments))
        if thread_count() == 1:
            started[-1].result()
        return started[-1]

    with serial_blas(), ExitStack() as undo:
        aside = ThreadPoolExecutor(1, "breastdce-background")
        undo.callback(aside.shutdown, cancel_futures=True)
        yield start
        for future in started:
            future.result()


def slabs(count: int, voxels_each: int) -> list[slice]:
    """Cut `count` slices, rows or nodes, of `voxels_each` voxels' work, into pieces for `in_parallel`."""
    pieces = max(1, count * voxels_each // SLAB_VOXELS)
    pieces = min(count, pieces + (pieces > 1) * (pieces % 2))  # an odd piece would leave a thread idle
    return [slice(count * piece // pieces, count * (piece + 1) // pieces) for piece in range(pieces)]
