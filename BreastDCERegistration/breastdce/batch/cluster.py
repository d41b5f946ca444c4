"""Running tasks on Dask: on a local cluster that fits this machine, or on the user's own."""

import logging
import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

import dask
import psutil
import SimpleITK as sitk
from dask.system import CPU_COUNT
from distributed import Client, KilledWorker, LocalCluster, Security, Status, as_completed, get_worker
from distributed.comm import get_address_host
from distributed.system import MEMORY_LIMIT

from breastdce._runtime.threads import THREADS_VARIABLE, thread_count
from breastdce.errors import BreastDCEError, InputError
from breastdce.progress import ProgressCallback

LOOPBACK = "127.0.0.1"
CONNECT_TIMEOUT_S = 15
_LOCAL_CONFIG = {
    # Dask would make the allocator hand back every freed array, which costs a page fault per page of the next one.
    "distributed.nanny.pre-spawn-environ": {},
    "distributed.scheduler.http.routes": [],  # its web server cannot be turned off, but it can be left with no pages
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
    "distributed.worker.memory.target": False,  # nothing is kept on a worker, so there is nothing to spill
    "distributed.worker.memory.spill": False,
    "distributed.worker.memory.pause": False,
}
_IGNORE_CTRL_C = "import signal; signal.signal(signal.SIGINT, signal.SIG_IGN)"  # the batch stops its workers itself
_COMPILING_TOPIC = "breastdce-compiling"

log = logging.getLogger(__name__)


def fit_workers(exam_count: int, bytes_each: int, workers: int | None = None) -> tuple[int, int]:
    """How many exams to run at once here, and the threads for each. Whole exams side by side use cores best."""
    cores = min(thread_count(), CPU_COUNT)
    room = min(psutil.virtual_memory().available, MEMORY_LIMIT) // bytes_each
    count = max(1, min(workers or min(cores, room), exam_count))
    return count, max(1, cores // count)


@contextmanager
def local_client(workers: int, threads: int) -> Iterator[Client]:
    """A cluster of its own processes, one exam in each. It listens on loopback only, and serves only this process."""

    def start() -> Client:
        cluster = LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host=LOOPBACK,
            security=True,  # a key made for this run; without it, anyone logged in could run code as this user
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": f"{LOOPBACK}:0"},  # it would take port 8787
            memory_limit=0,
            silence_logs=logging.CRITICAL,
            preload=[_IGNORE_CTRL_C],
            env={THREADS_VARIABLE: str(threads)},
        )
        return running.enter_context(Client(running.enter_context(cluster), set_as_default=False))

    with dask.config.set(_LOCAL_CONFIG), ExitStack() as running:
        with ThreadPoolExecutor(1) as aside:  # out of reach of Ctrl-C, since Dask cannot close a half-started cluster
            client = aside.submit(start).result()
        yield client


@contextmanager
def remote_client(scheduler: Any) -> Iterator[Client]:
    """`scheduler` is an address, a cluster, or a client. Whatever was given is left running."""
    if isinstance(scheduler, Client):
        yield scheduler
        return
    if str(scheduler).startswith("tls://") and not Security().get_connection_args("client")["ssl_context"]:
        raise InputError("A TLS scheduler needs a client certificate. Configure Dask's distributed.comm.tls.")
    try:
        client = Client(scheduler, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {scheduler}. Start one with `dask scheduler` and give the address that it "
            "prints, or give none to use this machine.",
            scheduler=None,
        ) from error
    with client:
        yield client


def run_all[Key](client: Client, tasks: Mapping[Key, Callable[[], str]]) -> Iterator[tuple[Key, str]]:
    """Run tasks that return a problem or "", and yield that as each one ends. Dask reruns those of a lost worker."""
    if not client.nthreads():
        log.warning("The scheduler has no workers yet. Waiting for them.")
    announce = cache(log.warning)
    client.subscribe_topic(_COMPILING_TOPIC, lambda event: announce(event[1]))
    suspects = []
    for key, ending in _endings(client, tasks):
        if isinstance(ending, KilledWorker):
            suspects.append(key)
        else:
            yield key, _problem(ending)
    for suspect in suspects:  # Dask also gives up on tasks that only waited on a dying worker, so try each alone
        for key, ending in _endings(client, {suspect: tasks[suspect]}):
            yield key, _problem(ending)


def _endings[Key](client: Client, tasks: Mapping[Key, Callable[[], str]]) -> Iterator[tuple[Key, str | Exception]]:
    slots: Counter[str] = Counter()
    for address, count in client.nthreads().items():
        slots[get_address_host(address)] += count
    running = {client.submit(_on_worker, task, dict(slots), pure=False): key for key, task in tasks.items()}
    try:
        for future in as_completed(running, loop=client.loop):
            ending: str | Exception
            try:
                ending = future.result()
            except CancelledError as error:
                raise BreastDCEError(
                    "The connection to the Dask scheduler was lost. Finished exams are kept. "
                    "Start it again, and repeat the command to do the rest."
                ) from error
            except Exception as error:
                ending = error
            future.release()
            yield running.pop(future), ending
    finally:
        for future in running:
            future.release()


def _problem(ending: str | Exception) -> str:
    if isinstance(ending, KilledWorker):
        return "Every worker that ran this exam died, most likely for lack of memory. Run fewer workers at once."
    if isinstance(ending, Exception):
        return f"The cluster could not run this exam ({ending!r}). Check that every machine has breastdce installed."
    return ending


def while_wanted() -> ProgressCallback:
    """Within a task: a progress callback that cancels the job once the batch that sent it has stopped."""
    worker = get_worker()
    task = worker.state.tasks[worker.get_current_task()]
    return lambda fraction, message: task.state != "cancelled" and worker.status not in (Status.closing, Status.closed)


def _on_worker(task: Callable[[], str], slots: Mapping[str, int]) -> str:
    """Unless told otherwise, share the machine's cores among the exams that it runs at once."""
    from breastdce.warmup import COMPILING, on_first_compile  # here, since only workers need to load the engine

    worker = get_worker()
    here = worker.state.nthreads
    share = min(CPU_COUNT // here, (os.cpu_count() or 1) // slots.get(get_address_host(worker.address), here))
    os.environ.setdefault(THREADS_VARIABLE, str(max(1, share)))
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(thread_count())
    with on_first_compile(lambda: worker.log_event(_COMPILING_TOPIC, COMPILING)):
        return task()
