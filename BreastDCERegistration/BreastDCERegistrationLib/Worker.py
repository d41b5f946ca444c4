"""The child process's entry point: `Worker.py TASK FOLDER PACKAGES SLICER_PID`.

It imports nothing but the standard library until it has put the private packages ahead of Slicer's.
"""

import json
import os
import shutil
import sys
import threading
from pathlib import Path

MARK = b"@breastdce "  # starts the lines of output that are meant for the panel


def say(**report: object) -> None:
    sys.stdout.buffer.write(MARK + json.dumps(report).encode() + b"\n")
    sys.stdout.buffer.flush()


def stopWithSlicer(slicerPid: int, folder: Path) -> None:
    """If Slicer crashes, delete the patient's images and stop."""
    import psutil

    def watch() -> None:
        while slicer.is_running() and slicer.status() != psutil.STATUS_ZOMBIE:
            threading.Event().wait(0.5)
        os.chdir(folder.parent)
        shutil.rmtree(folder, ignore_errors=True)
        os._exit(1)

    slicer = psutil.Process(slicerPid)
    threading.Thread(target=watch, daemon=True).start()


def main(task: str, folder: str, packages: str, slicerPid: str) -> None:
    sys.path[:1] = [str(Path(__file__).resolve().parents[1]), packages]
    os.environ.pop("ITK_AUTOLOAD_PATH", None)  # Slicer's ITK plugins do not fit the ITK inside another SimpleITK
    os.chdir(folder)  # plain file names are safe for ITK, whatever letters the folder's path holds
    from breastdce.errors import BreastDCEError
    from BreastDCERegistrationLib import WorkerTasks

    if task != "inspect":  # that is short, and has to work before anything is installed
        stopWithSlicer(int(slicerPid), Path(folder))
    try:
        getattr(WorkerTasks, task)(lambda fraction, message: say(fraction=fraction, message=message))
    except BreastDCEError as error:
        say(error=type(error).__name__, message=str(error))
    os._exit(0)  # every file is closed, and unloading the compiler would only keep the user waiting


if __name__ == "__main__":
    main(*sys.argv[1:])
