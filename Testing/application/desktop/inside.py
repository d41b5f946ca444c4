"""Runs in Slicer. BREASTDCE_SCENARIO holds a function's name and its arguments, as a JSON list."""

import json
import os
import sys
import traceback
from importlib import import_module
from pathlib import Path

import slicer

swallowed = []  # Slicer prints an exception in a slot or an observer, and carries on


def main():
    name, *arguments = json.loads(os.environ["BREASTDCE_SCENARIO"])
    module, function = name.split(".")
    sys.excepthook = lambda *error: swallowed.append("".join(traceback.format_exception(*error)))
    try:
        getattr(import_module(f"desktop.{module}"), function)(*arguments)
    except BaseException:
        swallowed.append(traceback.format_exc())
        slicer.util.mainWindow().grab().save("failure.png")
    Path("outcome.txt").write_text("\n".join(swallowed) or "passed", "utf-8")
    slicer.mrmlScene.Clear(0)
    slicer.util.exit(bool(swallowed))
