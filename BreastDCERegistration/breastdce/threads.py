"""Spreading work over the cores.

Kernels and BLAS calls release the interpreter lock, so plain threads run them side by side. Work is always cut
into the same pieces, whatever the number of threads, so results do not depend on the machine's core count.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

from breastdce.errors import SettingsError

Item = TypeVar("Item")
Result = TypeVar("Result")

THREADS_VARIABLE = "BREASTDCE_THREADS"
SLAB_VOXELS = 1 << 17  # enough work to repay a hand-over between threads, and little enough to stay in the cache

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


def in_parallel(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """`[work(item) for item in items]`, on all cores. A call from inside `work` runs on its own thread alone."""
    jobs = list(items)
    helpers = 0 if getattr(_state, "busy", False) else min(thread_count(), len(jobs)) - 1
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

    futures = [_pool(thread_count() - 1, os.getpid()).submit(drain) for _ in range(helpers)]
    try:
        drain()
    finally:
        for future in futures:
            if not future.cancel():
                future.result()
    return [results[index] for index in range(len(jobs))]


def slabs(count: int, voxels_each: int) -> list[slice]:
    """Cut `count` slices, rows or nodes, of `voxels_each` voxels' work, into pieces for `in_parallel`."""
    pieces = min(count, max(1, count * voxels_each // SLAB_VOXELS))
    return [slice(count * piece // pieces, count * (piece + 1) // pieces) for piece in range(pieces)]
