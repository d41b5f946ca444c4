"""Each function runs in a Slicer of its own, from its start, in an empty folder."""

import io
from pathlib import Path

import numpy as np
import pydicom
import qt
import slicer
from desktop import screen, user
from desktop.screen import AFTER, BEFORE
from numpy.testing import assert_allclose

USERS_LAYOUT = slicer.vtkMRMLLayoutNode.SlicerLayoutOneUpRedSliceView


def corrected(study, size=(1920, 1080), form="default"):
    user.resize_window(*size)
    slicer.app.layoutManager().setLayout(USERS_LAYOUT)
    user.load_dicom(study, form)
    panel = user.open_panel()
    screen.assert_tidy(panel)
    place = panel.ui.applyButton.y
    slicer.util.setDataProbeVisible(False)
    user.wait()
    assert panel.ui.applyButton.y == place, "the controls shift when the panel grows"
    slicer.util.setDataProbeVisible(True)
    user.wait()
    return panel, checking(panel)


def checking(panel):
    outputs = user.apply(panel)
    user.click(panel.ui.showButton)
    user.expand(panel.ui.measureSection)
    return outputs


def first_result(study, size, form, times_s, lesion_lps, lesion_slices):
    panel, outputs = corrected(study, size, form)
    ui, grid = panel.ui, outputs.correction.grid
    assert_allclose(outputs.correction.exam.times_s, times_s, atol=1.5)
    assert outputs.correction.exam.has_baseline and outputs.correction.original.dicom
    centre_lps = outputs.analysis.regions[0].centre_lps
    assert abs(screen.place_of(AFTER, lesion_lps)[1]) <= lesion_slices
    screen.assert_shows_lesion(centre_lps)
    screen.assert_shows_whole_slice(grid)
    screen.assert_tidy(panel)

    slicer.util.selectModule("Data")
    user.wait()
    user.open_panel()
    user.click_row(ui.regionTable, 0)
    assert screen.chart_in_view()
    screen.assert_tidy(panel)
    screen.assert_shows_whole_slice(grid)
    screen.assert_legends_are_clear()
    user.click_row(ui.verdictTable, 1)
    assert panel.state.review.phase == 2
    user.click(ui.showButton)
    assert not screen.chart_in_view()
    screen.assert_shows_lesion(centre_lps)
    screen.assert_shows_whole_slice(grid)

    for mode in ("Consistency", "Percent enhancement"):
        user.choose(ui.modeBox, mode)
        screen.assert_legends_are_clear()
    for section in (ui.examSection, ui.advancedSection, ui.figuresSection, ui.thresholdsSection, ui.exportSection):
        user.expand(section)
    screen.assert_tidy(panel)
    assert slicer.util.findChild(ui.thresholdsBox, "early_phase").text == "Automatic"
    slicer.mrmlScene.Clear(0)
    user.wait()
    assert slicer.app.layoutManager().layout == USERS_LAYOUT


def next_patient(first_study, second_study):
    panel, first = corrected(first_study)
    ui = panel.ui
    user.click(ui.pointButton)
    user.click(screen.view(AFTER), screen.place_of(AFTER, first.analysis.regions[0].centre_lps)[0])
    point = panel.state.parameters.place
    assert screen.chart_in_view() is first.get("CurveChart") and "ID P1" in ui.whoseLabel.text

    user.load_dicom(second_study)
    red = slicer.app.layoutManager().sliceWidget("Red")
    shown = red.sliceLogic().GetBackgroundLayer().GetVolumeNode()
    assert red.visible and not screen.view(AFTER).visible and not screen.chart_in_view()
    assert shown not in first.nodes() and not point.GetDisplayVisibility()
    user.open_panel()
    assert "ID P2" in ui.whoseLabel.text and not ui.reviewSection.visible
    second = checking(panel)
    assert not screen.chart_in_view() and not ui.measureLabel.visible
    screen.assert_shows_lesion(second.analysis.regions[0].centre_lps)
    screen.assert_shows_whole_slice(second.correction.grid)

    user.click_row(ui.regionTable, 0)
    user.choose(ui.runBox, "ID P1")
    assert not screen.chart_in_view() and "ID P1" in ui.whoseLabel.text and point.GetDisplayVisibility()
    assert not slicer.modules.sequences.toolBar().activeBrowserNode()  # it named the second patient's series
    assert not second.get("Frame").GetDisplayVisibility()
    screen.assert_shows_lesion(first.analysis.regions[0].centre_lps)
    screen.assert_shows_whole_slice(first.correction.grid)


def dropped_folder(module_file):
    """What Slicer does when the folder is dropped on its window. Then an exam whose last phase is hopeless."""
    import SampleData

    user.resize_window(1920, 1080)
    factory = slicer.app.moduleManager().factoryManager()
    factory.registerModule(qt.QFileInfo(module_file))
    assert factory.loadModules([user.MODULE])
    assert SampleData.downloadSample("Breast DCE phantom").GetName() == "Phantom 0"
    last = slicer.util.getNode("Phantom 3")
    values = slicer.util.arrayFromVolume(last).copy()
    values[:, :50, :96] = values[::-1, :50, :96].copy()  # a phase that is all strange would be left out
    slicer.util.updateVolumeFromArray(last, values)
    panel = user.open_panel()
    outputs = user.apply(panel)
    assert screen.red(screen.view(AFTER)).sum() == 0
    assert (screen.pixels(screen.view(AFTER))[:40].min(-1) > 200).sum() > 200  # the caption's letters
    user.click(panel.ui.whereButton)
    assert screen.red(screen.view(AFTER))[:120].sum() > 3000  # the banner
    point, slices = screen.place_of(BEFORE, outputs.verdicts[3].worst_lps)
    assert abs(slices) < 1 and screen.red(screen.view(BEFORE))[point.y() - 60 : point.y() + 60].sum() > 100  # the frame
    screen.assert_tidy(panel)


def aiming(study):
    panel, outputs = corrected(study)
    ui, manager, centre_lps = panel.ui, slicer.app.layoutManager(), outputs.analysis.regions[0].centre_lps
    for button, offsets_mm in [(ui.pointButton, [0]), (ui.boxButton, [-15, 15]), (ui.lineButton, [-15, 15])]:
        user.click(ui.showButton)
        pair = manager.layout
        user.click(button)
        for mm in offsets_mm:
            point = screen.place_of(AFTER, [centre_lps[0] + mm, centre_lps[1] + mm, centre_lps[2]])[0]
            user.hover(screen.view(AFTER), point)
            assert manager.layout == pair and ui.measureLabel.text.startswith("Click"), button.name
            user.click(screen.view(AFTER), point)
        assert screen.chart_in_view(), button.name
        screen.assert_tidy(panel)


def segment_of(mask, grid, name):
    from BreastDCERegistrationLib.Scene import Nodes

    labels = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLabelMapVolumeNode")
    Nodes.fill(labels, mask.astype(np.uint8), grid)
    segments = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode", name)
    slicer.vtkSlicerSegmentationsModuleLogic.ImportLabelmapToSegmentationNode(labels, segments)
    slicer.mrmlScene.RemoveNode(labels)
    return segments


def own_segments(study):
    """A lesion drawn on an uncorrected phase, and then an outline of one breast alone."""
    panel, outputs = corrected(study)
    ui, grid, region = panel.ui, outputs.correction.grid, outputs.analysis.regions[0]
    user.click_row(ui.regionTable, 0)
    assert ui.regionLabel.text.startswith(f"{region.side.capitalize()} breast, upper outer quadrant")
    around = region.voxels.grown(grid, 8).on(tuple(slice(0, count) for count in grid.shape))
    drawn = around & (outputs.values("Before", 2) > 0.75 * region.curve.after.signal[2])
    ui.placeSelector.setCurrentNode(segment_of(drawn, grid, "Lesion"))
    user.settle(panel)
    uncarried = panel.state.measurement.curves["After"].signal[2]
    user.choose(ui.drawnOnBox, "phase 2")
    user.settle(panel)
    assert panel.state.measurement.curves["After"].signal[2] > 1.03 * uncarried
    screen.assert_tidy(panel)

    user.expand(ui.examSection)
    user.expand(ui.advancedSection)
    ui.outlineSelector.setCurrentNode(
        segment_of(outputs.correction.breast.sides["right"].on(grid) > 0.5, grid, "Right")
    )
    user.wait()
    assert list(user.apply(panel).correction.breast.sides) == ["right"]


def saved_scene(study, secrets):
    panel, outputs = corrected(study)
    centre_lps = outputs.analysis.regions[0].centre_lps
    user.click_row(panel.ui.regionTable, 0)
    user.save_and_reopen(panel)
    outputs = panel.state.review.outputs
    screen.assert_shows_lesion(centre_lps)
    screen.assert_shows_whole_slice(outputs.correction.grid)
    record = np.load(io.BytesIO(outputs.packedRecord))["record"].tobytes()
    assert not any(secret.encode() in record for secret in secrets)
    panel.logic.export(outputs, "dicom", "export")
    headers = [pydicom.dcmread(path) for path in Path("export").rglob("0001.dcm")]
    assert headers and all([str(each.PatientName), each.PatientBirthDate] == secrets for each in headers)


def sending(study, address):
    panel, _ = corrected(study)
    user.expand(panel.ui.exportSection)
    for typed, said in (("nowhere", "TITLE@HOST:PORT"), (address, "Sent to")):
        panel.ui.destinationEdit.text = typed
        user.click(panel.ui.sendButton)
        user.settle(panel)
        assert said in panel.ui.exportLabel.text, panel.ui.exportLabel.text
    screen.assert_tidy(panel)


def self_test():
    panel = user.open_panel()
    slicer.selfTests[user.MODULE]()
    user.settle(panel)
    user.click(panel.ui.showButton)
    for row in range(panel.ui.modeBox.count):
        user.choose(panel.ui.modeBox, panel.ui.modeBox.itemText(row))
        assert not panel.ui.reviewLabel.text and screen.pixels(screen.view(AFTER)).mean() > 3
