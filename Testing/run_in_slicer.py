"""Run a script as Slicer's Python console would, in the test host, with the module loaded.

python Testing/run_in_slicer.py SCRIPT [ARGUMENT...]     run a script
python Testing/run_in_slicer.py -m MODULE [ARGUMENT...]  run a module, such as pytest
python Testing/run_in_slicer.py                          run the module's self-test

Put --no-main-window first to run without views, as Slicer does with that option, or --added-late to add the module to a
Slicer that is already running.
"""

import os
import runpy
import sys
from pathlib import Path

SLICER_ENVIRONMENT = Path(__file__).resolve().parents[1] / ".venv" / "slicer"  # made by setup.sh


def main(arguments):
    from host import application

    option = arguments.pop(0) if arguments[:1] in (["--no-main-window"], ["--added-late"]) else ""
    with application.running(option != "--no-main-window", option == "--added-late") as slicer:
        if not arguments:
            slicer.selfTests[application.MODULE]()
        elif arguments[0] == "-m":
            sys.argv = arguments[1:]
            runpy.run_module(arguments[1], run_name="__main__", alter_sys=True)
        else:
            sys.argv = arguments
            runpy.run_path(arguments[0], {"slicer": slicer}, run_name="__main__")


if __name__ == "__main__":
    if Path(sys.prefix).resolve() != SLICER_ENVIRONMENT.resolve():
        python = SLICER_ENVIRONMENT / "bin" / "python"
        os.execv(python, [python, *sys.argv])
    main(sys.argv[1:])
