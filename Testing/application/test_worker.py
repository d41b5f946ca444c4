"""What the child process leaves on disk when Slicer crashes."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

LIBRARY = Path(__file__).parents[2] / "BreastDCERegistration" / "BreastDCERegistrationLib" / "Worker"

CHILD = """
import itertools, os, pathlib, sys, time, Main
Main.WATCH_S = {watch_s}
os.chdir(sys.argv[1])
with Main.tiedToSlicer(pathlib.Path(sys.argv[1])):
    print(flush=True)
    sys.stdin.readline()
    {task}
"""


@pytest.fixture
def slicer():
    """A process that stands in for it."""
    with subprocess.Popen([sys.executable, "-c", "import sys; sys.stdin.read()"], stdin=subprocess.PIPE) as process:
        yield process


def work_folder(parent, owner):
    folder = parent / f"BreastDCE-{owner}-a1b2"
    folder.mkdir()
    (folder / "Input0.npz").touch()
    return folder


def started(folder, task="pass", watch_s=0.01):
    arguments = [sys.executable, "-B", "-c", CHILD.format(task=task, watch_s=watch_s), folder]
    child = subprocess.Popen(arguments, cwd=LIBRARY, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    child.stdout.readline()
    return child


@pytest.mark.parametrize(
    ("task", "watch_s"),
    [
        ("time.sleep(60)", 0.01),
        ("for n in itertools.count(): open(f'After{n}.npz', 'w').close(); time.sleep(0.005)", 0.01),
        ("open('After0.npz', 'w').close()", 60),
        ("raise MemoryError", 60),
    ],
    ids=["computing", "writing", "finishing", "failing"],
)
def test_no_image_outlives_slicer_whatever_the_child_is_doing(slicer, tmp_path, task, watch_s):
    child = started(work_folder(tmp_path, slicer.pid), task, watch_s)
    slicer.communicate()
    child.communicate(b"\n")
    assert child.returncode == 1 and list(tmp_path.iterdir()) == []


def test_nor_if_slicer_has_ended_before_the_child_starts_or_is_not_yet_reaped(slicer, tmp_path):
    slicer.kill()
    if hasattr(os, "waitid"):
        os.waitid(os.P_PID, slicer.pid, os.WEXITED | os.WNOWAIT)
    child = started(work_folder(tmp_path, slicer.pid))
    child.communicate()
    assert child.returncode == 1 and list(tmp_path.iterdir()) == []


def test_a_run_deletes_what_an_earlier_crash_left_and_nothing_else(slicer, tmp_path):
    slicer.communicate()
    work_folder(tmp_path, slicer.pid)
    kept = {work_folder(tmp_path, owner) for owner in (os.getppid(), "notes")}
    child = started(own := work_folder(tmp_path, os.getpid()))
    child.communicate(b"\n")
    assert child.returncode == 0 and set(tmp_path.iterdir()) == kept | {own}
