"""One exam at a time, and a saved scene that does not say whose."""

import base64
import io
import zipfile
from pathlib import Path

import numpy as np
import pydicom
import pytest
import qt
import SimpleITK as sitk
import slicer

from breastdce import BreastDCEError
from BreastDCERegistrationLib.Scene import Nodes
from BreastDCERegistrationLib.Views import Layouts
from dicom_studies import BIRTH_DATE
from host import application, studies, user

USERS_LAYOUT = slicer.vtkMRMLLayoutNode.SlicerLayoutOneUpRedSliceView


def apply(panel):
    user.settle(panel)
    user.click(panel.ui.applyButton)
    user.settle(panel)
    user.click(panel.ui.showButton)
    return panel.state.review.outputs


def on_screen():
    """Every volume, chart and markup that any view holds."""
    composites = slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode")
    ids = [getattr(composite, f"Get{layer}VolumeID")() for composite in composites for layer in Layouts.LAYERS]
    ids += [view.GetPlotChartNodeID() for view in slicer.util.getNodesByClass("vtkMRMLPlotViewNode")]
    markups = [node for node in slicer.util.getNodesByClass("vtkMRMLMarkupsNode") if node.GetDisplayVisibility()]
    return {*map(slicer.mrmlScene.GetNodeByID, filter(None, ids)), *markups}


def test_nothing_of_one_exam_shows_beside_the_next_and_all_of_it_comes_back(panel, tmp_path):
    ui, manager = panel.ui, slicer.app.layoutManager()
    manager.setLayout(USERS_LAYOUT)
    first = studies.dicom_study(tmp_path, "P1", load=True)
    slicer.util.setSliceViewerLayers(background=first[2], foreground=first[3])
    run = apply(panel)
    user.click_row(ui.regionTable, 0)
    user.click(ui.pointButton)
    point = panel.state.parameters.place
    point.AddControlPoint(*Nodes.flipped(run.analysis.regions[0].centre_lps))
    user.settle(panel)
    hers = {*first, *run.nodes(), point}
    assert {point, run.get("CurveChart"), run.get("Frame")} <= on_screen() <= hers

    application.leave_panel()  # as for the DICOM module
    second = studies.dicom_study(tmp_path, "P2", load=True)
    user.settle(panel)
    assert manager.layout == USERS_LAYOUT and on_screen() == {second[2]}
    application.open_panel()
    assert "ID P2" in ui.whoseLabel.text and ui.phaseTable.visible
    assert not any(section.visible for section in (ui.reviewSection, ui.regionsSection, ui.measureSection))
    apply(panel)
    assert manager.layout == Layouts.PAIR and not on_screen() & hers and not ui.measureLabel.text

    user.choose(ui.runBox, "Phantom P1")
    user.settle(panel)
    assert "ID P1" in ui.whoseLabel.text and point in on_screen() and on_screen() <= hers
    studies.sequence_of(studies.volumes(), [0, 90, 450], "s")  # an exam that has no study counts too
    user.settle(panel)
    assert not on_screen() & hers and "Dynamic" in ui.whoseLabel.text

    user.choose(ui.examBox, "Phantom P2")
    user.settle(panel)
    assert panel.state.reading.isOnScreen() and panel.state.review.outputs.input is second[2]
    slicer.mrmlScene.Clear(0)
    user.settle(panel)
    assert manager.layout == USERS_LAYOUT


def test_converted_exams_that_share_a_grid_and_names_stay_apart(panel, tmp_path):
    for patient, count in (("case 1", 3), ("case 2", 2)):
        (tmp_path / patient).mkdir()
        for phase, image in enumerate(studies.phantom().exam.phases[:count]):
            sitk.WriteImage(image, path := tmp_path / patient / f"dce{phase}.nii")
            slicer.modules.volumes.logic().AddArchetypeVolume(str(path), path.stem)
        user.settle(panel)
        folders = {
            phase.volume.GetStorageNode().GetFileName().split("/")[-2]
            for phase in panel.state.parameters.inputs().phases
        }
        assert folders == {patient} and panel.ui.whoseLabel.text.endswith(patient)


def reopened(path):
    """Returns all that the saved scene holds, with each record unpacked."""
    texts = [node.GetText() for node in slicer.util.getNodesByClass("vtkMRMLTextNode")]
    records = [np.load(io.BytesIO(base64.b64decode(text)))["record"].tobytes() for text in texts]
    assert records and slicer.mrmlScene.WriteToMRB(str(path))
    slicer.mrmlScene.Clear(0)
    assert slicer.mrmlScene.ReadFromMRB(str(path))
    with zipfile.ZipFile(path) as bundle:
        return b"".join([*records, *(bundle.read(name) for name in bundle.namelist() if name.endswith(".mrml"))])


@pytest.mark.parametrize("source", ["volumes", "folder"])
def test_a_saved_scene_keeps_no_identity_and_its_export_finds_the_study_or_asks(panel, tmp_path, source):
    slicer.dicomDatabase.headers.clear()
    volumes = studies.dicom_study(tmp_path / "own", "ID-4711", load=source == "volumes")
    studies.dicom_study(tmp_path / "other", "ID-0815")
    panel.logic.review(panel.logic.process([volumes[2], volumes[3]] if volumes else tmp_path / "own"))
    saved = reopened(tmp_path / "scene.mrb")
    assert b"ID-4711" not in saved and BIRTH_DATE.encode() not in saved
    user.settle(panel)
    run = panel.state.review.outputs
    assert "ID-4711" in panel.ui.runBox.raw.currentText()

    def patients(folder):
        return {(d.PatientID, d.PatientBirthDate) for d in map(pydicom.dcmread, folder.rglob("*.dcm"))}

    panel.logic.export(run, "dicom", tmp_path / "found")
    assert patients(tmp_path / "found") == {("ID-4711", BIRTH_DATE)}

    slicer.dicomDatabase.headers.clear()
    (tmp_path / "own").rename(tmp_path / "moved")
    for what, options in [("dicom", {}), ("report", {"identify": True})]:
        with pytest.raises(BreastDCEError, match="needs the patient's DICOM study"):
            panel.logic.export(run, what, tmp_path / "refused", **options)
    with pytest.raises(BreastDCEError, match="not the DICOM study"):
        panel.logic.export(run, "dicom", tmp_path / "refused", study=tmp_path / "other")
    assert not (tmp_path / "refused").exists()
    panel.ui.exportSection.collapsed = False
    qt.QFileDialog.raw.answers += [tmp_path, tmp_path / "moved"]
    user.click(panel.ui.dicomButton)
    user.settle(panel)
    assert patients(tmp_path / "BreastDCE dicom") == {("ID-4711", BIRTH_DATE)}
    panel.logic.export(run, "report", tmp_path / "named.html", identify=True, study=tmp_path / "moved")
    assert "Phantom ID-4711" in (tmp_path / "named.html").read_text("utf-8")


def test_a_scene_of_format_1_opens_whole_and_is_saved_again_without_the_identity(panel, tmp_path):
    assert slicer.mrmlScene.ReadFromMRB(str(Path(__file__).parents[2] / "format_1" / "scene.mrb"))
    user.settle(panel)
    for _ in range(2):
        first, second = panel.logic.results()
        assert [first.title, second.title] == ["DCE1, study, 2020-01-02, combined", "DCE2, Phantom 0, bayesian"]
        assert [str(verdict) for verdict in second.verdicts] == ["reference", "unreliable"]
        assert first.verdicts[1].breasts[0].p99_motion_mm == pytest.approx(2.696983)
        assert first.analysis.regions[0].volume_ml == pytest.approx(6.125)
        assert first.correction.exam.times_s == [0, 90, 450] and second.correction.settings.method == "bayesian"
        assert panel.state.review.outputs.node is second.node and second.input.GetName() == "Phantom 0"
        assert panel.ui.applyButton.enabled and "unreliable" in panel.ui.warningLabel.text
        saved = reopened(tmp_path / "scene.mrb")
        assert b"Phantom^P1" not in saved and BIRTH_DATE.encode() not in saved
        user.settle(panel)
    first = panel.logic.results()[0]
    panel.logic.review(first, "curve type").jumpToRegion(0)
    assert panel.logic.measure(first, first.get("Frame")).tumour["After"].volume_ml == pytest.approx(5.775)
    centre_lps = first.analysis.regions[0].centre_lps
    panel.logic.analyse(first)
    assert any(np.linalg.norm(np.subtract(each.centre_lps, centre_lps)) < 8 for each in first.analysis.regions)
    panel.logic.export(first, "results", tmp_path / "out")
