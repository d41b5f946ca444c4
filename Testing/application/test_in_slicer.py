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


def test_a_module_added_to_a_running_slicer_has_its_sample_and_its_banners(tmp_path):
    script = tmp_path / "late.py"
    script.write_text(
        "import SampleData\nfrom host import views\n"
        "volume = SampleData.downloadSample('Breast DCE phantom')\n"
        "volume.SetAttribute('BreastDCE.Warning', 'UNRELIABLE')\n"
        "slicer.util.setSliceViewerLayers(background=volume)\n"
        "print((views.pixels('Red').astype(int) @ [1, -1, -1] > 80).sum())"
    )
    assert int(in_host("--added-late", script).split()[-1]) > 1000
