"""Loading the engine once for all of a batch's workers, while the exams are still being found.

It changes the whole process, so it belongs to the command and not to `run_batch`.
"""

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress


@contextmanager
def forked_workers() -> Iterator[None]:
    """Enter before Dask is imported. Only Linux forks safely; elsewhere each worker loads the engine for itself."""
    with ExitStack() as undo:
        if sys.platform == "linux":
            with suppress(OSError):  # the temporary folder's path is too long for a socket
                _start_fork_server()
                undo.enter_context(_environment(DASK_DISTRIBUTED__WORKER__MULTIPROCESSING_METHOD="forkserver"))
        yield


def _start_fork_server() -> None:
    """It gets this process's search path in place of the current folder, and leaves Ctrl-C to the batch."""
    from multiprocessing import forkserver

    forkserver.set_forkserver_preload(["breastdce.batch.cluster", "breastdce.job"])
    with ExitStack() as undo, _environment(PYTHONSAFEPATH="1", PYTHONPATH=os.pathsep.join(sys.path)):
        undo.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.SIG_IGN))
        forkserver.ensure_running()


@contextmanager
def _environment(**values: str) -> Iterator[None]:
    earlier = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            del os.environ[name]
        os.environ.update(earlier)
