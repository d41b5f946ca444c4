"""Long work, as generators that do one short step at a time.

Slicer's Python threads starve while the window idles, so heavy work runs in a child process and the rest is cut into
steps. Closing a generator cancels it, and its `finally` blocks clean up.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import qt
import slicer
from slicer.i18n import tr as _

from breastdce import BreastDCEError
from breastdce.facade import Progress, ProgressCallback
from BreastDCERegistrationLib.Worker.Main import FOLDER_PREFIX, MARK

POLL_S = 0.02
RETRY_MS = 500
LOG_LINES_SHOWN = 6


class Status(NamedTuple):
    fraction: float
    message: str
    waiting: bool = False  # for the child process


type Steps[Result] = Generator[Status, None, Result]


def wait[Result](steps: Steps[Result], progress: ProgressCallback | None = None) -> Result:
    """Run to the end, and block until then. `progress` takes a fraction and a message, and cancels with `False`."""
    with closing(steps):
        while True:
            try:
                status = next(steps)
            except StopIteration as end:
                return end.value
            Progress(progress)(status.fraction, status.message)
            if status.waiting:
                time.sleep(POLL_S)


class Runner:
    """Runs one task at a time between the window's events. Closing the scene cancels it."""

    def __init__(self, onStatus: Callable[[Status | None], None], onError: Callable[[Exception], None]) -> None:
        self._onStatus, self._onError = onStatus, onError
        self._steps: Steps[Any] | None = None
        self._timer = qt.QTimer()
        self._timer.interval = round(1000 * POLL_S)
        self._timer.connect("timeout()", self._advance)

    @property
    def busy(self) -> bool:
        return self._steps is not None

    def start[Result](self, steps: Steps[Result], onDone: Callable[[Result], None]) -> None:
        self.cancel()
        self._steps, self._onDone = steps, onDone
        self._observer = slicer.mrmlScene.AddObserver(slicer.mrmlScene.StartCloseEvent, lambda *_: self.cancel())
        self._timer.start()
        self._onStatus(Status(0, _("Starting")))

    def cancel(self) -> None:
        steps, self._steps = self._steps, None
        if steps is not None:
            self._timer.stop()
            slicer.mrmlScene.RemoveObserver(self._observer)
            steps.close()
            self._onStatus(None)

    def _advance(self) -> None:
        if self._steps is None:
            return
        try:
            self._onStatus(next(self._steps))
        except StopIteration as end:
            self.cancel()
            self._onDone(end.value)
        except Exception as error:
            self.cancel()
            self._onError(error)


@contextmanager
def workFolder() -> Iterator[Path]:
    """A folder that only this user can read, and that is gone afterwards."""
    folder = Path(tempfile.mkdtemp(prefix=f"{FOLDER_PREFIX}{os.getpid()}-", dir=slicer.app.temporaryPath))
    try:
        yield folder
    finally:
        _remove(folder)


def _remove(folder: Path) -> None:
    """On Windows a dying child or a virus scanner can still hold a file, so keep trying between events."""
    shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():
        qt.QTimer.singleShot(RETRY_MS, lambda: _remove(folder))


@contextmanager
def stagingBeside(target: Path) -> Iterator[Path]:
    """A hidden folder to build `target` in. Unlike a temporary folder, it keeps its parent's permissions on Windows."""
    staging = target.with_name(f".writing-{uuid.uuid4().hex[:8]}")
    staging.mkdir()
    try:
        yield staging
    finally:
        _remove(staging)


def runPython(arguments: Sequence[str], folder: Path, message: str, span: tuple[float, float]) -> Steps[None]:
    """Run Slicer's interpreter as a child, whose progress fills `span`. Output goes to a file, which never blocks."""
    log, status = folder / "log.txt", Status(span[0], message)
    with log.open("wb") as output:
        child = subprocess.Popen(
            [sys.executable, *arguments], stdin=subprocess.DEVNULL, stdout=output, stderr=output, **_DETACHED
        )
    try:
        with log.open("rb") as output:
            unread, running = b"", True
            while running:
                running = child.poll() is None
                *lines, unread = (unread + output.read()).split(b"\n")
                for fraction, step in (json.loads(line.partition(MARK)[2]) for line in lines if MARK in line):
                    status = Status(span[0] + fraction * (span[1] - span[0]), step)
                yield status._replace(waiting=running)
    finally:
        if child.poll() is None:
            _killTree(child.pid)
            child.wait()
    if child.returncode:
        said = [line for line in log.read_bytes().splitlines() if MARK not in line][-LOG_LINES_SHOWN:]
        raise BreastDCEError(
            _(
                "The background process stopped with code {code}, at this step: {step}. Nothing was changed. "
                "If memory or the disk is full, free some and try again.\n{log}"
            ).format(code=child.returncode, step=status.message, log=b"\n".join(said).decode(errors="replace"))
        )


# PythonSlicer is a launcher, and the interpreter is its child, so the whole tree has to be stopped.
_DETACHED: dict[str, Any]
if sys.platform == "win32":
    _DETACHED = {"creationflags": subprocess.CREATE_NO_WINDOW}

    def _killTree(pid: int) -> None:
        subprocess.run(["taskkill", "/T", "/F", "/PID", str(pid)], capture_output=True, check=False, **_DETACHED)

else:
    _DETACHED = {"start_new_session": True}

    def _killTree(pid: int) -> None:
        os.killpg(pid, signal.SIGKILL)
