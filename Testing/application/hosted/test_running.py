"""Cancelling, crashing and installing."""

import os
import signal
import subprocess
import time
import zipfile
from importlib import metadata

import pytest
import slicer

from breastdce import BreastDCEError, Cancelled
from BreastDCERegistrationLib.Scene import Outputs
from BreastDCERegistrationLib.Worker import Dependencies, Tasks
from host import studies, user


@pytest.fixture
def children(monkeypatch):
    """The real processes that the module starts."""
    started, popen = [], subprocess.Popen
    monkeypatch.setattr(subprocess, "Popen", lambda *a, **k: started.append(popen(*a, **k)) or started[-1])
    return started


def contents():
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    return [node.GetID() for node in slicer.util.getNodesByClass("vtkMRMLNode")], hierarchy.GetNumberOfItems()


def apply_until(panel, condition):
    user.settle(panel)
    before = contents()
    user.click(panel.ui.applyButton)
    while not condition():
        assert panel.state.runner.busy, panel.ui.statusLabel.text
        slicer.app.processEvents()
        time.sleep(0.002)
    return before


def test_cancel_a_crash_and_closing_the_scene_leave_nothing_and_need_no_restart(panel, children):
    ui = panel.ui
    studies.volumes()
    before = apply_until(panel, lambda: children)
    assert not ui.applyButton.enabled
    user.click(ui.cancelButton)
    assert children.pop().poll() is not None  # gone before the click returns
    assert "Cancelled" in ui.statusLabel.text and contents() == before

    apply_until(panel, lambda: children)
    os.kill(children.pop().pid, signal.SIGTERM)
    user.settle(panel)
    assert "background process stopped" in ui.statusLabel.text and contents() == before

    apply_until(panel, lambda: slicer.util.getNodes("*phase 1 subtraction*"))  # results half loaded
    user.click(ui.cancelButton)
    assert contents() == before and not ui.reviewSection.visible

    children.clear()
    apply_until(panel, lambda: children)
    slicer.mrmlScene.Clear(0)
    assert children[0].poll() is not None and not panel.state.runner.busy

    studies.volumes(phases=2)
    user.settle(panel)
    user.click(ui.applyButton)
    user.settle(panel)
    assert [row[2] for row in user.rows(ui.verdictTable)] == ["corrected"]


def test_the_console_call_can_be_cancelled(logic, children):
    with pytest.raises(Cancelled):
        logic.process(studies.volumes(), progress=lambda fraction, message: not children)
    assert children[0].poll() is not None and not Outputs.Outputs.inScene()


def test_stopping_a_launcher_stops_the_interpreter_under_it(tmp_path):
    """PythonSlicer is such a launcher."""
    beat = tmp_path / "beat"
    inner = f"import time\nwhile True: open({str(beat)!r}, 'a').write('.'); time.sleep(0.01)"
    steps = Tasks.runPython(
        ["-c", f"import subprocess, sys; subprocess.run([sys.executable, '-c', {inner!r}])"], tmp_path, "", (0, 1)
    )
    with pytest.raises(Cancelled):
        Tasks.wait(steps, lambda fraction, message: not beat.exists())
    time.sleep(0.1)
    beats = beat.read_text()
    time.sleep(0.2)
    assert beat.read_text() == beats


def test_packages_install_from_a_folder_into_a_place_of_their_own(panel, tmp_path, monkeypatch):
    wheels = tmp_path / "wheels, é"
    wheels.mkdir()
    monkeypatch.setenv("BREASTDCE_PACKAGES", str(tmp_path / "packages"))
    monkeypatch.setattr(Dependencies, "requirements", lambda: ["breastdce-extra>=2"])
    with pytest.raises(BreastDCEError, match="missing: breastdce-extra"):
        panel.logic.process(studies.volumes())
    with pytest.raises(BreastDCEError, match="could not be installed"):
        panel.logic.installDependencies(wheels)
    assert list((tmp_path / "packages").iterdir()) == []

    questions = []
    monkeypatch.setattr(slicer.app.raw, "testingEnabled", lambda: False)
    monkeypatch.setattr(slicer.util, "confirmOkCancelDisplay", questions.append)  # the user says no
    user.settle(panel)
    user.click(panel.ui.applyButton)
    assert len(questions) == 1 and not panel.state.runner.busy

    with zipfile.ZipFile(wheels / "breastdce_extra-2.0-py3-none-any.whl", "w") as wheel:
        info = "breastdce_extra-2.0.dist-info/"
        wheel.writestr(info + "METADATA", "Metadata-Version: 2.1\nName: breastdce-extra\nVersion: 2.0\n")
        wheel.writestr(info + "WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(info + "RECORD", "")
    messages = set()
    Tasks.wait(panel.logic.installing(wheels), lambda fraction, message: messages.add(message))
    assert panel.logic.missingDependencies() == [] and any("Compiling" in message for message in messages)
    assert not list(metadata.distributions(name="breastdce-extra"))  # Slicer's own process cannot see it


def test_a_work_folder_that_is_still_held_goes_once_it_is_free(panel, monkeypatch):
    def held(*arguments, **options):
        raise OSError(16, "sharing violation")

    with monkeypatch.context() as patch, Tasks.workFolder() as folder:
        (folder / "Input0.npy").touch()
        patch.setattr("os.unlink", held)
    assert folder.exists()
    user.settle(panel, seconds=1.5)
    assert not folder.exists()
