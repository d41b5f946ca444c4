"""Starts the test host. It blocks imports and loads Qt, so it gets processes of its own."""

import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent


def in_host(*arguments):
    run = subprocess.run([sys.executable, HERE.parent / "run_in_slicer.py", *arguments], capture_output=True, text=True)
    assert run.returncode == 0, run.stdout[-12000:] + run.stderr[-3000:]
    return run.stdout


@pytest.mark.parametrize("name", sorted(path.name for path in HERE.glob("hosted/test_*.py")))
def test_hosted(name):
    assert " passed" in in_host("-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", HERE / "hosted" / name)


def test_the_self_test_passes_with_no_main_window():
    assert in_host("--no-main-window").count("mm is left") == 3
