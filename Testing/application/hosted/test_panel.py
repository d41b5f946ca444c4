"""Choosing the input, by clicking through the real panel."""

import numpy as np
import pytest
import qt
import SampleData
import SimpleITK as sitk
import slicer
from PySide6.QtWidgets import QAbstractSpinBox

from breastdce import Exam, Settings
from BreastDCERegistrationLib import SampleExam
from host import studies, user


def test_the_host_refuses_what_pythonqt_refuses(panel):
    box = panel.ui.methodBox
    with pytest.raises(TypeError):
        box.currentIndex()
    with pytest.raises(AttributeError):
        box.somethingElse = 1
    with pytest.raises(AttributeError):
        box.setPlaceholderText("unchecked")
    with pytest.raises(ValueError):
        box.connect("activated(double)", print)
    assert isinstance(qt.Qt.Checked, int)


def test_every_control_has_a_tooltip(panel):
    kinds = ("QPushButton", "QComboBox", "QCheckBox", "QLineEdit", "QTableWidget", "qMRMLNodeComboBox")
    controls = [each for each in vars(panel.ui).values() if type(each.raw).__name__ in kinds]
    assert len(controls) > 30 and [each.name for each in controls if not each.toolTip] == []


def test_apply_says_why_it_is_disabled_until_the_sample_is_loaded(panel):
    ui = panel.ui
    slicer.dicomDatabase.headers.clear()
    user.settle(panel)
    assert not ui.applyButton.enabled and "Load a study" in ui.statusLabel.text
    assert not ui.installBox.visible and not ui.reviewSection.visible
    assert SampleData.downloadSample("Breast DCE phantom").GetName() == "Phantom 0"
    user.settle(panel)
    assert ui.applyButton.enabled and not ui.statusLabel.visible
    assert user.rows(ui.phaseTable)[:2] == [["0, baseline", "0 s", "Phantom 0"], ["1", "90 s", "Phantom 1"]]


def test_dicom_volumes_are_put_in_time_order_without_the_subtraction(panel, tmp_path):
    ui = panel.ui
    studies.dicom_study(tmp_path, load=True)
    user.settle(panel)
    assert user.rows(ui.phaseTable) == [
        ["0, baseline", "0 s", "7: dyn"],
        ["1", "90 s", "8: dyn"],
        ["2", "450 s", "3: dyn"],
        ["", "", "4: dyn"],
    ]
    assert ui.leftOutLabel.text == "4: dyn: a subtraction"

    user.click_row(ui.phaseTable, 2)
    user.click(ui.earlierButton)
    user.settle(panel)
    assert [row[1:] for row in user.rows(ui.phaseTable)[1:3]] == [["unknown", "3: dyn"], ["unknown", "8: dyn"]]
    assert "not the order in which" in ui.examNotes.text
    user.type_in(ui.timesEdit, "0, 1:00")
    user.settle(panel)
    assert not ui.applyButton.enabled and "times for 2. Give one for each (under Times)" in ui.statusLabel.text
    user.tick(ui.phaseTable, 1, False)
    user.settle(panel)
    assert ui.applyButton.enabled and user.rows(ui.phaseTable)[1] == ["1", "60 s", "8: dyn"]


def test_a_second_patient_takes_over_and_cannot_be_mixed_with_the_first(panel, tmp_path):
    ui = panel.ui
    first = studies.dicom_study(tmp_path, "P1", load=True)
    user.settle(panel)
    user.type_in(ui.timesEdit, "0 10 20")
    user.tick(ui.phaseTable, 2, False)
    second = studies.dicom_study(tmp_path, "P2", load=True)
    user.settle(panel)
    assert [phase.volume for phase in panel.state.parameters.inputs().phases] == [second[2], second[3], second[0]]
    assert ui.timesEdit.text == ""
    assert ui.whoseLabel.text == "Apply corrects Phantom P2, ID P2, 2020-01-02" and ui.phaseTable.rowCount == 4
    user.choose(ui.examBox, "Phantom P1")
    user.settle(panel)
    assert "ID P1" in ui.whoseLabel.text and panel.state.parameters.inputs().phases[0].volume is first[2]


def test_plain_volumes_are_ordered_by_name_and_get_no_invented_times(panel):
    names = ["post10", "sub post2", "post2", "pre", "mask1", "mask2", "mask3"]
    for name in names:
        slicer.util.addVolumeFromArray(sitk.GetArrayFromImage(studies.phantom().exam.phases[0]), name=name)
    user.settle(panel)
    ticked = [row[1:] for row in user.rows(panel.ui.phaseTable) if row[0]]
    assert ticked == [["unknown", "pre"], ["unknown", "post2"], ["unknown", "post10"]]


def test_a_sequence_is_preselected_and_its_frames_can_be_left_out(panel):
    studies.sequence_of(studies.volumes(), [0, 1.5, 7.5], "min")
    user.settle(panel)
    user.tick(panel.ui.phaseTable, 1, False)
    user.settle(panel)
    assert panel.state.parameters.source == "sequence"
    assert user.rows(panel.ui.phaseTable)[1:] == [["1", "450 s", "Frame 2"], ["", "", "Frame 1"]]


def test_settings_start_at_the_engines_defaults_and_follow_the_method(panel):
    ui = panel.ui
    controls = {each.name: each for each in ui.settingsBox.children() if each.name}
    user.choose(ui.methodBox, "For research: Hayton")
    user.settle(panel)
    assert panel.state.parameters.settings == Settings(method="bayesian")
    for name, value in Settings().as_dict().items():
        if name in controls and isinstance(controls[name].raw, QAbstractSpinBox):
            assert controls[name].value == value
            assert controls[name].raw.isHidden() == name.startswith(("combined.", "deenhance."))
    controls["reference"].value = 1
    controls["dimensions"].currentIndex = 1
    assert panel.state.parameters.settings == Settings(method="bayesian", reference=1, dimensions="2d")
    ui.defaultsButton.click()
    user.settle(panel)
    assert controls["reference"].value == 0
    ui.paperButton.click()
    assert panel.state.parameters.settings == Settings.paper("bayesian")
    user.choose(ui.methodBox, "Standard")
    assert panel.state.parameters.settings == Settings()


def test_a_study_folder_is_explained_chosen_from_and_corrected(panel, tmp_path):
    ui, folder = panel.ui, tmp_path / "Étude, 1"
    studies.dicom_study(folder)
    user.choose(ui.sourceBox, "Study folder")
    ui.folderEdit.currentPath = str(folder)
    user.settle(panel)
    assert [row[1] for row in user.rows(ui.phaseTable)] == ["0 s", "90 s", "450 s"]
    assert "subtraction" in ui.leftOutLabel.text
    user.type_in(ui.seriesEdit, "99")
    user.settle(panel)
    assert not ui.applyButton.enabled and "99" in ui.statusLabel.text and "--" not in ui.statusLabel.text
    user.type_in(ui.seriesEdit, "")
    user.settle(panel)
    user.tick(ui.phaseTable, 1, False)
    user.settle(panel)
    user.click(ui.applyButton)
    user.settle(panel)
    assert [row[:3] for row in user.rows(ui.verdictTable)] == [["1", "450 s", "corrected"]]
    assert ui.modeBox.raw.findText("Curve type") < 0  # that takes two later phases

    qt.QFileDialog.raw.answers.append(tmp_path)
    ui.exportSection.collapsed = False
    user.click(ui.dicomButton)
    user.settle(panel)
    assert "Saved" in ui.exportLabel.text and list((tmp_path / "BreastDCE dicom").rglob("*.dcm"))


def test_a_study_in_the_database_is_read_without_loading_it(panel, tmp_path):
    slicer.dicomDatabase.headers.clear()
    for patient in ("P1", "P2"):
        studies.dicom_study(tmp_path, patient)
    user.choose(panel.ui.sourceBox, "DICOM database")
    user.settle(panel)
    user.choose(panel.ui.studyBox, "Phantom P2")
    user.settle(panel)
    assert panel.ui.applyButton.enabled and len(user.rows(panel.ui.phaseTable)) == 3
    assert all("P2-" in path for path in panel.state.parameters.inputs().paths)


def test_a_baseline_in_a_series_of_its_own_joins_the_sequence(panel, tmp_path):
    """As Slicer's DICOM importer leaves it: an index of 0, 1, and the times and files in attributes."""
    late, _, _, early = studies.dicom_study(tmp_path / "a, b", load=True)
    uids = [uid for node in (early, late) for uid in node.GetAttribute("DICOM.instanceUIDs").split()]
    sequence, _ = studies.sequence_of([early, late], [0, 1], "")
    sequence.SetAttribute("MultiVolume.FrameFileList", ",".join(map(slicer.dicomDatabase.fileForInstance, uids)))
    sequence.SetAttribute("MultiVolume.FrameLabels", "0.0,360000.0")
    sequence.SetAttribute("MultiVolume.FrameIdentifyingDICOMTagUnits", "ms")
    user.settle(panel)
    rows = [row[1:] for row in user.rows(panel.ui.phaseTable)]
    assert rows == [["0 s", "7: dyn"], ["90 s", "Frame 0"], ["450 s", "Frame 1"]]
    assert panel.state.parameters.inputs().index.values == ["0.0", "90.0", "450.0"]


def test_a_baseline_in_a_series_of_its_own_joins_a_multi_volume(panel, tmp_path):
    late, _, _, early = studies.dicom_study(tmp_path, load=True)
    studies.multi_volume_of([early, late], [0.0, 360000.0])
    user.settle(panel)
    rows = [row[1:] for row in user.rows(panel.ui.phaseTable)]
    assert rows == [["0 s", "7: dyn"], ["90 s", "Frame 0"], ["450 s", "Frame 1"]]
    assert [len(phase.files()) for phase in panel.state.parameters.inputs().phases] == [20] * 3


@pytest.mark.parametrize("tag", ["GE.B-value", "EchoTime", "FlipAngle"])
def test_frames_that_differ_in_anything_but_time_are_not_preselected(panel, tag):
    dynamic = studies.multi_volume_of(studies.volumes(phases=2), [0, 90_000])
    studies.multi_volume_of(studies.volumes(), [0, 500, 1000], tag)
    user.settle(panel)
    assert panel.state.parameters.sequence is dynamic


def test_a_sequence_of_the_slices_of_one_volume_is_not_preselected(panel):
    volumes, pre = studies.volumes(), studies.phantom().exam.phases[0]
    slices = SampleExam.addExam(Exam([pre[:, :, k : k + 1] for k in range(8)]), "Slice")
    studies.sequence_of(slices, range(8), "")
    user.settle(panel)
    assert [phase.volume for phase in panel.state.parameters.inputs().phases] == volumes


def test_automatic_phases_do_not_read_as_the_baseline(panel):
    controls = {each.name: each.raw for each in panel.ui.thresholdsBox.children()}
    assert [controls[name].text() for name in ("early_phase", "late_phase")] == ["Automatic"] * 2


def test_nothing_derived_is_preselected_in_a_real_study(panel, real_study):
    """Each series is loaded as one volume, so the dynamic one is no set of phases. Voxels play no part."""
    database = slicer.dicomDatabase
    database.headers.clear()
    database.index(path for path in real_study("ispy1-1002").rglob("*") if path.is_file())
    for series in database.seriesForStudy(database.studiesForPatient(database.patients()[0])[0]):
        header = database.headers[database.filesForSeries(series)[0]]
        volume = slicer.util.addVolumeFromArray(np.zeros((2, 2, 2), np.int16), name=f"Series {header.SeriesNumber}")
        volume.SetAttribute("DICOM.instanceUIDs", header.SOPInstanceUID)
    ticked, others = panel.state.parameters.phases()
    assert not ticked and [phase.name for phase in others if not phase.exclusion] == ["Series 3"]
