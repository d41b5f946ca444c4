"""Starting the desktop Slicer that BREASTDCE_SLICER names, to run one scenario."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).parent
MODULE_FILE = HERE.parents[2] / "BreastDCERegistration" / "BreastDCERegistration.py"


def run(folder, scenario, *arguments, installed=True):
    """In `folder`, which gets failure.png if it fails. On Linux with no display, it runs on a virtual screen."""
    code = f"import sys; sys.path.append({str(HERE.parent)!r}); import desktop.inside; desktop.inside.main()"
    command = [os.environ["BREASTDCE_SLICER"], "--no-splash", "--testing", "--python-code", code]
    command += ["--additional-module-paths", MODULE_FILE.parent] * installed
    if sys.platform == "linux" and not os.environ.get("DISPLAY"):
        command = [shutil.which("xvfb-run"), "--auto-servernum", "--server-args=-screen 0 1920x1080x24", *command]
    variables = os.environ | {"BREASTDCE_SCENARIO": json.dumps([scenario, *arguments], default=str)}
    slicer = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True, timeout=3600)
    outcome = Path(folder, "outcome.txt")
    said = outcome.read_text("utf-8") if outcome.exists() else "Slicer ended early."
    assert said == "passed" and slicer.returncode == 0, f"{said}\n{slicer.stdout[-1000:]}\n{slicer.stderr[-1000:]}"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        run(scratch, "pictures.draw")
