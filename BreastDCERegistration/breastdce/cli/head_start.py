"""Using a second process while the engine loads, which one thread alone can do.

It changes the whole process, so it belongs to the commands and not to the library.
"""

import os
import pickle
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, NoReturn

from breastdce._runtime.threads import thread_count

MOST_READ_AHEAD = 1000  # files. Nothing shows progress until they are read.


@contextmanager
def headers_read_meanwhile(inputs: Sequence[Path], job: ExitStack) -> Iterator[None]:
    """A forked child reads DICOM headers during the block, and they are kept until `job` is closed.

    Whatever the child fails to read is read as usual afterwards.
    """
    from breastdce.io.dicom.study import READ_AHEAD

    may_fork = sys.platform == "linux" and threading.active_count() == 1 < thread_count()
    if not (may_fork and any(map(os.path.isdir, inputs))):
        yield
        return
    reading, writing = os.pipe()
    with os.fdopen(reading, "rb") as ours, ExitStack() as undo:
        with os.fdopen(writing, "wb") as theirs, suppress(OSError):
            if not (child := os.fork()):
                ours.close()
                _send_headers(inputs, theirs)
            undo.callback(_end, child)
        yield
        job.callback(READ_AHEAD.clear)
        with suppress(EOFError, pickle.UnpicklingError):
            READ_AHEAD.update(pickle.load(ours))


def _end(child: int) -> None:
    with suppress(OSError):  # it is gone already if whoever started us ignores SIGCHLD
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)


def _send_headers(inputs: Sequence[Path], pipe: IO[bytes]) -> NoReturn:
    from breastdce.io.dicom.read.frames import quietly, read_frames
    from breastdce.io.files import list_files

    try:
        with pipe, quietly(), ExitStack() as open_zips:
            files = list_files(inputs, open_zips).files[:MOST_READ_AHEAD]
            pickle.dump({file: read_frames(file) for file in files if not file.archive}, pipe)
    finally:
        os._exit(0)


@contextmanager
def forked_workers() -> Iterator[None]:
    """Load the engine once for all of a batch's workers, while the exams are still being found.

    Enter before Dask is imported. Only Linux forks safely; elsewhere each worker loads the engine for itself.
    """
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
