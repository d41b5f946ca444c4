"""The child process's entry point: `Main.py FOLDER PACKAGES`.

It imports nothing but the standard library until it has put the private packages ahead of Slicer's.
"""

import json
import os
import shutil
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

MARK = b"@breastdce "  # starts the lines of output that are meant for the panel
FOLDER_PREFIX = "BreastDCE-"  # then the process ID of the Slicer that owns the work folder, and another dash
WATCH_S = 0.5


def say(fraction: float, message: str) -> None:
    sys.stdout.buffer.write(MARK + json.dumps([fraction, message]).encode() + b"\n")
    sys.stdout.buffer.flush()


def isAbandoned(folder: Path) -> bool:
    """Whether this is a work folder whose Slicer has ended."""
    import psutil

    owner = folder.name.removeprefix(FOLDER_PREFIX).partition("-")[0]
    try:
        return owner.isdecimal() and psutil.Process(int(owner)).status() == psutil.STATUS_ZOMBIE
    except psutil.Error as error:
        return isinstance(error, psutil.NoSuchProcess)


@contextmanager
def tiedToSlicer(folder: Path) -> Iterator[None]:
    """If Slicer crashes, delete the patient's images and stop. Also delete those that earlier crashes left."""

    def check() -> None:
        if isAbandoned(folder):
            for _ in range(3):  # the task may add a file meanwhile
                shutil.rmtree(folder, ignore_errors=True)
            os._exit(1)

    def watch() -> None:
        while True:
            time.sleep(WATCH_S)
            check()

    check()
    for other in filter(isAbandoned, folder.parent.glob(FOLDER_PREFIX + "*")):
        shutil.rmtree(other, ignore_errors=True)
    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        check()


def main(folder: str, packages: str) -> None:
    sys.path[:1] = [str(Path(__file__).resolve().parents[2]), packages]
    os.environ.pop("ITK_AUTOLOAD_PATH", None)  # Slicer's ITK plugins do not fit the ITK inside another SimpleITK
    os.chdir(folder)  # plain file names are safe for ITK, whatever letters the folder's path holds
    from breastdce import BreastDCEError, facade
    from BreastDCERegistrationLib.Worker import Jobs, Messages

    request = Messages.receive(Path(Messages.REQUEST))
    # Inspecting copies no images, and has to work before psutil is installed.
    with nullcontext() if isinstance(request, Messages.Inspect) else tiedToSlicer(Path(folder)):
        try:
            reply = Jobs.answer(request, facade.Progress(say))
        except BreastDCEError as error:
            reply = error
        except ModuleNotFoundError as error:
            reply = BreastDCEError(f"This needs the package {error.name}. Press Install.")
        Messages.send(reply, Path(Messages.REPLY))
    os._exit(0)  # every file is closed, and unloading the compiler would only keep the user waiting


if __name__ == "__main__":
    main(*sys.argv[1:])
