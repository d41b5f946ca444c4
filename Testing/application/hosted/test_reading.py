"""The reading layout, the reader's edits, other images and visits, and result folders."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
import qt
import SimpleITK as sitk
import slicer
from numpy.testing import assert_allclose
from PySide6.QtCore import Qt
from slicer.util import arrayFromTableColumn

from breastdce import BreastDCEError, Exam, analysis
from breastdce.tables import write_csv
from BreastDCERegistrationLib import SampleExam
from BreastDCERegistrationLib.Scene import Lesions, Nodes, Segments
from BreastDCERegistrationLib.Views import Layouts, Slices
from cohorts import other_contrast, two_visits, visit
from host import application, user

PHANTOM = visit(20, 10)
CLICK = "LeftButtonPress", "LeftButtonRelease"


@pytest.fixture(scope="module")
def panel():
    slicer.mrmlScene.Clear(0)
    panel = application.open_panel()
    study = SampleExam.addExam(PHANTOM.exam, "Phantom")[0]
    (t2,) = SampleExam.addExam(Exam([other_contrast(PHANTOM)]), "T2")
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    hierarchy.SetItemParent(
        hierarchy.GetItemByDataNode(t2), hierarchy.GetItemParent(hierarchy.GetItemByDataNode(study))
    )
    user.settle(panel)
    assert user.rows(panel.ui.alsoTable) == [["T2 0"]]
    user.tick(panel.ui.alsoTable, 0, True)
    user.settle(panel)
    user.click(panel.ui.applyButton)
    user.settle(panel)
    assert panel.state.reading, panel.ui.statusLabel.text
    return panel


def plotted(outputs, line):
    return arrayFromTableColumn(outputs.get(f"ReadTable{line}"), "value")


def depths_mm(point_lps, names=(Layouts.MAIN, Layouts.SECOND, Layouts.THIRD)):
    planes = (Slices.planeOf(Layouts.viewNode(name)) for name in names)
    return [(origin - point_lps) @ normal for origin, normal in planes]


def exported(panel, folder):
    panel.logic.export(panel.state.reading.outputs, "tables", folder)
    return list(csv.DictReader((folder / "regions.csv").read_text("utf-8-sig").splitlines()))


def test_apply_ends_at_the_first_lesion_with_its_curves_and_its_other_images(panel):
    reading = panel.state.reading
    outputs, first = reading.outputs, reading.outputs.analysis.regions[0]
    assert slicer.app.layoutManager().layout == Layouts.READ and reading.lesion == 0
    assert_allclose(depths_mm(first.centre_lps), 0, atol=1e-3)
    assert_allclose(plotted(outputs, "Lesion"), first.curve.after.enhancement_percent)
    assert f"T2: {first.means['t2']:.4g}" in panel.ui.regionLabel.text
    (counted,) = Segments.read(outputs.get("Counted"), PHANTOM.grid).values()
    assert counted.mask.sum() * PHANTOM.grid.voxel_ml == pytest.approx(outputs.analysis.tumour.after.volume_ml)
    user.choose(panel.ui.besideBox, "T2")
    assert Layouts.sliceLogics([Layouts.BESIDE])[0].GetBackgroundLayer().GetVolumeNode() is outputs.alsoNodes["t2"]
    assert_allclose(depths_mm(first.centre_lps, [Layouts.BESIDE]), 0, atol=1e-3)


def test_the_curve_follows_the_mouse_and_one_cursor_joins_the_views(panel):
    reading = panel.state.reading
    outputs, (first, second) = reading.outputs, reading.outputs.analysis.regions
    user.settle(panel)
    k, j, i = index = np.round(PHANTOM.grid.lps_to_index(first.centre_lps)).astype(int) + np.array([0, 2, 3])
    user.mouse(Layouts.MAIN, point := PHANTOM.grid.index_to_lps(index))
    means = np.array([outputs.values("After", phase)[k, j - 1 : j + 2, i - 1 : i + 2].mean() for phase in range(3)])
    assert_allclose(plotted(outputs, "Mouse"), 100 * (means / means[0] - 1), atol=1e-3)
    user.mouse(Layouts.MAIN, point, *CLICK)
    assert_allclose(depths_mm(point), 0, atol=1e-3)

    (main,) = Layouts.sliceLogics([Layouts.MAIN])
    main.SetSliceOffset(main.GetSliceOffset() + 3.2)
    assert np.linalg.norm(reading.cursorLps - point) == pytest.approx(3.2)

    reading.projection.turn(35, 20)
    reading.projection.mark(second.centre_lps)
    user.mouse(Layouts.TURNED, Nodes.pointsOf(outputs.get("TurnedCursor"))[0], *CLICK)
    assert np.linalg.norm(reading.cursorLps - second.centre_lps) < 6 and reading.lesion == 1

    for steps in ({"phases": 1}, {"lesions": 1}, {"overlays": -1}):
        panel.readSection.onKey(steps)
    assert (reading.phase, reading.lesion, reading.overlay) == (2, 0, "none")


def test_lesions_are_rejected_added_merged_split_and_named(panel):
    ui, outputs = panel.ui, panel.state.reading.outputs
    first, second = outputs.analysis.regions
    user.click_row(ui.regionTable, 0)
    user.click(ui.rejectButton)
    assert [each.volume_ml for each in outputs.analysis.regions] == [second.volume_ml]
    with pytest.raises(BreastDCEError, match="does not enhance"):
        panel.logic.outlineLesion(outputs, PHANTOM.grid.index_to_lps([2, 2, 2]))
    user.click(ui.outlineButton)
    user.mouse(Layouts.MAIN, first.centre_lps, *CLICK)
    own = outputs.analysis.regions[0]
    assert own.is_drawn and own.volume_ml == pytest.approx(PHANTOM.lesions[0].volume_ml, rel=0.12)

    user.click_row(ui.regionTable, 0)
    user.click_row(ui.regionTable, 1, Qt.ControlModifier)
    user.click(ui.mergeButton)
    (both,) = outputs.analysis.regions
    assert both.voxels.mask.sum() == own.voxels.mask.sum() + second.voxels.mask.sum()
    user.click(ui.splitButton)
    assert [
        each.voxels.equals(was.voxels) for each, was in zip(outputs.analysis.regions, (own, second), strict=True)
    ] == [True] * 2
    user.click_row(ui.regionTable, 1)
    user.type_in(ui.nameEdit, "=satellite")
    ui.nameEdit.raw.editingFinished.emit()
    assert [each.name for each in outputs.analysis.regions] == ["", "=satellite"]


def test_a_changed_segment_is_measured_and_survives_thresholds_and_saving_and_is_exported(panel, tmp_path):
    outputs, grid = panel.state.reading.outputs, PHANTOM.grid
    segments, before = panel.logic.lesionSegments(outputs), outputs.analysis.regions[0].voxels
    half = np.zeros(grid.shape, np.uint8)
    half[before.box] = before.mask
    half[: before.corner[0] + len(before.mask) // 2] = 0
    slicer.util.updateSegmentBinaryLabelmapFromArray(
        half, segments, Lesions.segmentId(outputs, 0), outputs.baselineNode
    )
    user.settle(panel, 0.5)
    assert outputs.analysis.regions[0].volume_ml == pytest.approx(half.sum() * grid.voxel_ml)
    on_screen = analysis.region_rows(outputs.analysis)
    assert [row["dictation"] for row in exported(panel, tmp_path / "first")] == [row["dictation"] for row in on_screen]

    panel.logic.analyse(outputs, outputs.analysis.settings.changed({"enhancement_percent": 40}))
    assert slicer.mrmlScene.WriteToMRB(str(tmp_path / "scene.mrb"))
    slicer.mrmlScene.Clear(0)
    assert slicer.mrmlScene.ReadFromMRB(str(tmp_path / "scene.mrb"))
    user.settle(panel, 0.5)
    assert panel.state.reading.isOnScreen()
    rows = exported(panel, tmp_path / "second")
    assert [(float(row["volume_ml"]), row["name"]) for row in rows] == [
        (on_screen[0]["volume_ml"], ""),
        (on_screen[1]["volume_ml"], "'=satellite"),
    ]

    panel.logic.export(panel.state.reading.outputs, "results", tmp_path / "out")
    again = panel.logic.open(tmp_path / "out")
    assert (
        analysis.region_rows(again.analysis)
        == json.loads((tmp_path / "out/summary.json").read_text())["analysis"]["regions"]
    )
    assert again.analysis.regions[1].name == "=satellite" and list(again.alsoNodes) == ["t2"]


def test_a_corrected_anatomy_decides_where_lesions_are_sought(logic):
    outputs = logic.process(SampleExam.addExam(PHANTOM.exam, "Phantom"))
    parts, grid = logic.showAnatomy(outputs), outputs.correction.anatomy.labels.grid
    gone = analysis.Selection.cuboid(grid, outputs.analysis.regions[1].centre_lps, 22)
    ids = [outputs.node.GetParameter(f"Part{label}") for label in (1, 2)]
    key, breast = next(each for each in Segments.read(parts, grid).items() if each[0] in ids)
    (fresh,) = Segments.add(parts, [breast.without([gone])], grid)
    parts.GetSegmentation().GetSegment(key).DeepCopy(parts.GetSegmentation().GetSegment(fresh))
    logic.analyse(outputs)
    assert [round(each.diameter_mm / 10) for each in outputs.analysis.regions] == [2]


def test_two_visits_are_compared_and_a_batch_is_stepped_through(panel, tmp_path):
    slicer.mrmlScene.Clear(0)
    ui, logic = panel.ui, panel.logic
    for name, exam in zip(("a", "b"), two_visits(), strict=True):
        for phase, image in enumerate(exam.phases):
            sitk.WriteImage(image, tmp_path / f"{name}_{phase}.nii")
        logic.export(logic.process(sorted(tmp_path.glob(f"{name}_*"))), "results", tmp_path / name)
    user.settle(panel)
    user.click(ui.compareButton)
    user.settle(panel)
    assert "paired" in ui.changesLabel.text and "vanished" in ui.changesLabel.text, ui.visitLabel.text
    assert panel.state.reading.beside == "Earlier"
    logic.rejectLesion(panel.state.reading.outputs, 0)
    user.settle(panel)
    assert not ui.changesLabel.text and panel.state.reading.beside == "none"

    slicer.mrmlScene.Clear(0)
    write_csv(tmp_path / "cohort.csv", [{"folder": ""}, {"folder": "b"}, {"folder": "a"}])
    qt.QFileDialog.raw.answers.append(tmp_path)
    opened = []
    for button in (ui.openButton, ui.nextButton, None, ui.previousButton, ui.nextButton):
        user.settle(panel)
        user.click(button or ui.rejectButton)
        user.settle(panel)
        opened.append([Path(run.node.GetParameter("Folder")).name for run in logic.results()])
    assert opened == [["b"], ["a"], ["a"], ["a", "b"], ["a"]]  # an edited one stays
