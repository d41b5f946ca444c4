"""Reading a result: the views, the tools, exports and saved scenes. The tests share one run."""

import csv
from dataclasses import replace

import numpy as np
import pytest
import qt
import SimpleITK as sitk
import slicer
from numpy.testing import assert_allclose, assert_array_equal
from slicer.util import arrayFromTableColumn, arrayFromVolume

from breastdce import analysis
from breastdce.phantom import TINY, make_phantom
from BreastDCERegistrationLib import SampleExam
from BreastDCERegistrationLib.Scene import Nodes
from BreastDCERegistrationLib.Views import Layouts, Modes
from host import application, user, views

PHANTOM = make_phantom(**TINY | {"phases": 3, "oblique_degrees": 15.0})
LESION = PHANTOM.lesions[0]


def corrected(exam):
    slicer.mrmlScene.Clear(0)
    panel = application.open_panel()
    slicer.app.layoutManager().setLayout(slicer.vtkMRMLLayoutNode.SlicerLayoutOneUpRedSliceView)
    SampleExam.addExam(exam, "Phantom")
    user.settle(panel)
    user.click(panel.ui.applyButton)
    user.settle(panel)
    assert panel.state.review, panel.ui.statusLabel.text
    user.click(panel.ui.showButton)
    return panel


@pytest.fixture(scope="module")
def panel():
    return corrected(PHANTOM.exam)


def shown(layer="Background"):
    return [getattr(logic, f"Get{layer}Layer")().GetVolumeNode() for logic in Layouts.sliceLogics()]


def plotted():
    """The points of each line on the chart in our plot view."""
    assert slicer.app.layoutManager().layout == Layouts.WITH_PLOT
    chart = Layouts.viewNode(Layouts.PLOT).GetPlotChartNode()
    lines = map(chart.GetNthPlotSeriesNode, range(chart.GetNumberOfPlotSeriesNodes()))
    return [
        [arrayFromTableColumn(s.GetTableNode(), name) for name in (s.GetXColumnName(), s.GetYColumnName())]
        for s in lines
    ]


def show(panel, mode):
    user.choose(panel.ui.modeBox, Modes.MODES[mode].title)
    user.settle(panel, 0.05)
    assert not panel.ui.reviewLabel.text


def place(panel, button, *points_lps):
    user.click(button)
    markup = slicer.mrmlScene.GetNodeByID(slicer.app.applicationLogic().GetSelectionNode().GetActivePlaceNodeID())
    user.settle(panel, 0.05)
    for point in points_lps:
        markup.AddControlPoint(*Nodes.flipped(point))
    user.settle(panel)
    return markup


def test_checking_has_linked_views_with_one_window_and_a_phase_selector(panel):
    assert [volume.GetName() for volume in shown()] == [
        "Phantom phase 1 subtraction before correction",
        "Phantom phase 1 subtraction after correction",
    ]
    origin, normal = panel.state.review._plane()
    assert (origin - panel.state.review.outputs.analysis.regions[0].centre_lps) @ normal == pytest.approx(0, abs=1e-3)
    shown()[0].GetDisplayNode().SetWindowLevel(500, 120)
    user.click_row(panel.ui.verdictTable, 1)
    outputs = panel.state.review.outputs
    assert [(v.GetDisplayNode().GetWindow(), v.GetDisplayNode().GetLevel()) for v in shown()] == [(500, 120)] * 2
    pre, post = (arrayFromVolume(node) for node in (outputs.baselineNode, outputs.correctedNodes[1]))
    valid = outputs.correction.phases[2].valid()
    assert_array_equal(arrayFromVolume(shown()[1]), (post - pre) * valid)
    assert_array_equal(arrayFromVolume(shown("Label")[1]) > 0, ~valid)

    left, right = Layouts.sliceLogics()
    left.StartSliceOffsetInteraction()
    left.SetSliceOffset(left.GetSliceOffset() + 5)
    left.EndSliceOffsetInteraction()
    assert right.GetSliceOffset() == pytest.approx(left.GetSliceOffset())
    assert abs(panel.state.review._plane()[1] @ PHANTOM.grid.axes_lps[:, 0]) == pytest.approx(1)  # the acquired plane


def test_the_whole_slice_stays_in_view_when_a_plot_comes_and_goes_and_so_does_a_zoom(panel):
    def field_mm():
        user.settle(panel)
        return np.array([logic.GetSliceNode().GetFieldOfView()[:2] for logic in Layouts.sliceLogics()])

    image_mm = (PHANTOM.grid.spacing_mm * PHANTOM.grid.shape)[:0:-1]
    for mode in ("subtraction", "consistency", "subtraction"):
        show(panel, mode)
        assert_allclose((field_mm() / image_mm).min(1), 1)
    tall = field_mm()
    for logic in Layouts.sliceLogics():
        logic.GetSliceNode().SetFieldOfView(*tall[0] / 2, 1)
    user.settle(panel)
    show(panel, "consistency")
    assert (field_mm() >= tall / 2 - 1e-6).all() and field_mm().max() < tall.max()
    show(panel, "subtraction")
    assert_allclose(field_mm(), tall / 2)
    for logic in Layouts.sliceLogics():
        logic.GetSliceNode().SetFieldOfView(*tall[0], 1)


def test_the_panel_still_grows_with_its_text_after_a_visit_to_another_module(panel):
    application.leave_panel()
    application.open_panel()
    user.settle(panel)
    user.click_row(panel.ui.regionTable, 0)
    user.settle(panel)
    widget = panel.parent.raw
    assert widget.height() >= widget.heightForWidth(widget.width())
    show(panel, "subtraction")


def test_a_point_that_is_still_under_the_cursor_is_not_measured(panel):
    point = place(panel, panel.ui.pointButton)
    point.AddControlPoint(0, 0, 0)
    point.SetNthControlPointPosition(0, *Nodes.flipped(LESION.centre_lps), point.PositionPreview)
    user.settle(panel)
    assert slicer.app.layoutManager().layout == Layouts.PAIR and "Click in a view" in panel.ui.measureLabel.text
    slicer.mrmlScene.RemoveNode(point)


def test_outputs_are_grouped_under_the_study(panel):
    hierarchy, outputs = slicer.mrmlScene.GetSubjectHierarchyNode(), panel.state.review.outputs
    for node, folder in [(outputs.correctedNodes[0], "Corrected"), (outputs.transformNodes[0], "Transforms")]:
        item, path = hierarchy.GetItemByDataNode(node), []
        while (item := hierarchy.GetItemParent(item)) != hierarchy.GetSceneItemID():
            path.append(hierarchy.GetItemName(item))
        assert path == [folder, outputs.title, "Phantom"]


def test_the_users_layout_comes_back(panel):
    user.settle(panel)
    user.click(panel.ui.restoreButton)
    assert slicer.app.layoutManager().layout == slicer.vtkMRMLLayoutNode.SlicerLayoutOneUpRedSliceView
    user.click(panel.ui.showButton)
    assert slicer.app.layoutManager().layout == Layouts.PAIR


def test_every_mode_draws_a_picture_of_its_own(panel):
    user.click_row(panel.ui.regionTable, 0)
    modes, pictures = Modes.available(panel.state.review.outputs), set()
    for mode in modes:
        show(panel, mode)
        assert views.pixels(Layouts.BEFORE).mean() > 5
        pictures.add(views.pixels(Layouts.BEFORE).tobytes() + views.pixels(Layouts.AFTER).tobytes())
    assert len(pictures) == len(modes) == 10


def test_consistency_has_a_legend_in_mm_and_a_histogram(panel):
    show(panel, "consistency")
    result = panel.state.review.outputs.correction.phases[panel.state.review.phase].consistency
    assert_array_equal(plotted()[0][1], result.histogram_counts)
    legend = slicer.vtkSlicerColorLogic.GetColorLegendDisplayNode(shown("Foreground")[1])
    with_legend = views.pixels(Layouts.AFTER)
    legend.SetVisibility(False)
    assert legend.GetTitleText() == "mm" and (views.pixels(Layouts.AFTER) != with_legend).any()


def test_arrows_point_the_way_the_tissue_moved(panel):
    show(panel, "phase")
    plain = views.pixels(Layouts.AFTER)
    user.choose(panel.ui.arrowsBox, "In the slices")
    assert (views.pixels(Layouts.AFTER) != plain).any(-1).sum() > 200
    user.choose(panel.ui.arrowsBox, "In the slices and in 3D")
    yellow = views.pixels(Layouts.THREE_D).astype(int) @ [1, 0, -1] > 80
    assert yellow.sum() > 200
    phase, index = panel.state.review.phase, np.round(PHANTOM.grid.lps_to_index(LESION.centre_lps)).astype(int)
    point = Nodes.flipped(PHANTOM.grid.index_to_lps(index))
    drawn = panel.state.review.outputs.get(f"Arrows{phase}").GetTransformToParent().TransformPoint(point) - point
    truth = Nodes.flipped(PHANTOM.grid.axes_lps @ PHANTOM.displacement_mm(phase)[:, *index])
    assert np.linalg.norm(truth) > 2
    assert_allclose(drawn, truth, atol=0.7)
    user.choose(panel.ui.arrowsBox, "Off")
    assert_array_equal(views.pixels(Layouts.AFTER), plain)


def test_the_quadrants_follow_their_centre(panel):
    show(panel, "quadrants")
    outputs = panel.state.review.outputs
    outputs.get("Centre").SetNthControlPointPositionWorld(0, *Nodes.flipped(PHANTOM.grid.index_to_lps([3, 10.5, 30.5])))
    split, pre, post = (
        arrayFromVolume(shown()[1]),
        outputs.values("After", 0),
        outputs.values("After", panel.state.review.phase),
    )
    assert_array_equal(split[:, :11, :31], pre[:, :11, :31])
    assert_array_equal(split[:, :11, 31:], post[:, :11, 31:])
    assert_array_equal(split[:, 11:, 31:], pre[:, 11:, 31:])


def test_a_click_on_a_region_jumps_to_it_and_plots_its_curve_and_surface(panel):
    show(panel, "subtraction")
    user.click_row(panel.ui.regionTable, 1)
    region = panel.state.review.outputs.analysis.regions[1]
    origin, normal = panel.state.review._plane()
    assert (origin - region.centre_lps) @ normal == pytest.approx(0, abs=1e-3)
    assert_allclose(plotted()[1], [[0, 180, 540], region.curve.after.signal])
    assert "not a diagnosis" in panel.ui.regionsNote.text
    user.click(panel.ui.surfaceButton)
    colour = views.pixels(Layouts.THREE_D).astype(int) @ [1, 0, -1]
    assert (colour[:, :240] > 60).sum() > 2000 and (
        colour[:, 240:] < -60
    ).sum() > 2000  # before in orange, after in blue


def test_a_point_gives_a_curve_and_a_line_a_profile(panel):
    outputs = panel.state.review.outputs
    place(panel, panel.ui.pointButton, LESION.centre_lps)
    k, j, i = np.round(PHANTOM.grid.lps_to_index(LESION.centre_lps)).astype(int)
    means = [outputs.values("After", phase)[k, j - 1 : j + 2, i - 1 : i + 2].mean() for phase in range(3)]
    assert_allclose(plotted()[1], [[0, 180, 540], means], rtol=1e-6)
    assert LESION.curve in panel.ui.measureLabel.text.splitlines()[0]

    place(panel, panel.ui.lineButton, *PHANTOM.grid.index_to_lps([[k, j, 10], [k, j, 40]]))
    distance, baseline = plotted()[0]
    assert distance[-1] == pytest.approx(60)
    assert_allclose(baseline[[0, -1]], outputs.values("After", 0)[k, j, [10, 40]], atol=0.1)


def test_a_box_or_a_segment_gives_the_tumour_volume_that_is_exported(panel, tmp_path):
    ui = panel.ui
    lesion = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLabelMapVolumeNode")
    Nodes.fill(lesion, (PHANTOM.labels == LESION.label).astype(np.uint8), PHANTOM.grid)
    segments = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode", "Lesion")
    slicer.vtkSlicerSegmentationsModuleLogic.ImportLabelmapToSegmentationNode(lesion, segments)
    ui.placeSelector.setCurrentNode(segments)
    user.settle(panel)
    measured = panel.state.measurement
    assert_array_equal(measured.selection.indices(), np.argwhere(PHANTOM.labels == LESION.label))
    assert measured.tumour["After"].volume_ml == pytest.approx(LESION.volume_ml, rel=0.3)

    box = place(panel, ui.boxButton)
    assert "draw" in ui.measureLabel.text
    box.SetCenter(Nodes.flipped(LESION.centre_lps))
    box.SetSize([LESION.diameter_mm + 6] * 3)
    user.settle(panel)
    volume = panel.state.measurement.tumour["After"]
    assert f"{volume.volume_ml:.2f} ml" in ui.measureLabel.text and volume.thresholds in ui.measureLabel.text

    assert LESION.curve in ui.measureLabel.text  # the tissue around the lesion does not flatten its curve

    ui.exportSection.collapsed = False
    for button, answer in [
        (ui.tablesButton, tmp_path),
        (ui.reportButton, tmp_path / "r.html"),
        (ui.folderButton, tmp_path),
    ]:
        qt.QFileDialog.raw.answers.append(answer)
        user.click(button)
        user.settle(panel)
        assert "Saved" in ui.exportLabel.text
    assert sorted(path.name for path in tmp_path.iterdir()) == ["BreastDCE results", "BreastDCE tables", "r.html"]
    assert f"{volume.volume_ml:.2f}" in (tmp_path / "r.html").read_text("utf-8")
    for folder in ("BreastDCE tables", "BreastDCE results/tables"):
        rows = list(csv.DictReader((tmp_path / folder / "tumour_volume.csv").read_text("utf-8-sig").splitlines()))
        assert float(rows[1]["volume_ml"]) == pytest.approx(volume.volume_ml, abs=1e-4)
        assert rows[1]["corner_1_l_mm"] and not (tmp_path / folder / "drawn_lesions.csv").exists()


def test_typed_times_and_thresholds_reach_curves_and_maps(panel):
    ui = panel.ui
    show(panel, "curve type")
    typed = (arrayFromVolume(shown("Label")[1]) % analysis.CurveType.NO_DATA > 0).sum()
    ui.thresholdsSection.collapsed = False
    user.type_in(ui.resultTimesEdit, "0, 2:00, 8:00")
    next(each for each in ui.thresholdsBox.children() if each.name == "initial_percent").value = 100.0
    user.click(ui.updateButton)
    user.settle(panel)
    assert [row[1] for row in user.rows(ui.verdictTable)] == ["120 s", "480 s"]
    assert 0 < (arrayFromVolume(shown("Label")[1]) % analysis.CurveType.NO_DATA > 0).sum() < typed
    user.click_row(ui.regionTable, 0)
    assert_array_equal(plotted()[0][0], [0, 180, 540])


def test_a_saved_scene_reopens_with_its_inputs_settings_results_and_views(panel, tmp_path):
    ui = panel.ui
    user.choose(ui.methodBox, "For research: Hayton")
    user.tick(ui.phaseTable, 1, False)
    user.choose(ui.arrowsBox, "In the slices")
    show(panel, "enhancement")
    for box in slicer.util.getNodesByClass("vtkMRMLMarkupsROINode"):
        box.GetDisplayNode().SetHandlesInteractive(False)  # the host lacks the camera that places these

    def state():
        user.settle(panel)
        outputs = panel.state.review.outputs
        transform = outputs.transformNodes[1].GetTransformFromParent()
        tables = [user.rows(table) for table in (ui.phaseTable, ui.verdictTable, ui.regionTable)]
        moved = np.round(transform.TransformPoint(Nodes.flipped(LESION.centre_lps)), 3).tolist()
        return (
            tables,
            panel.state.parameters.settings,
            ui.modeBox.currentIndex,
            moved,
            outputs.values("After", 2).tobytes(),
        )

    before, picture = state(), views.pixels(Layouts.AFTER)
    assert slicer.mrmlScene.WriteToMRB(str(tmp_path / "scene.mrb"))
    slicer.mrmlScene.Clear(0)
    user.settle(panel)
    assert not ui.reviewSection.visible
    assert slicer.mrmlScene.ReadFromMRB(str(tmp_path / "scene.mrb"))
    assert state() == before
    assert (np.abs(views.pixels(Layouts.AFTER).astype(int) - picture) > 8).mean() < 0.002
    show(panel, "projection")
    test_outputs_are_grouped_under_the_study(panel)


def test_a_deleted_result_is_explained(panel):
    slicer.mrmlScene.RemoveNode(panel.state.review.outputs.correctedNodes[panel.state.review.phase - 1])
    user.choose(panel.ui.modeBox, "Phase")
    assert "deleted" in panel.ui.reviewLabel.text


def test_an_unreliable_phase_says_so_in_names_views_and_figures():
    scrambled = np.random.default_rng(0).permutation(sitk.GetArrayFromImage(PHANTOM.exam.phases[2]))
    stranger = PHANTOM.grid.image(np.roll(scrambled, 20, axis=2))
    panel = corrected(replace(PHANTOM.exam, phases=[*PHANTOM.exam.phases[:2], stranger]))
    outputs = panel.state.review.outputs
    assert "Phase 2 is unreliable" in panel.ui.warningLabel.text
    for nodes in (outputs.correctedNodes, outputs.transformNodes, outputs.consistencyNodes):
        assert ["unreliable" in node.GetName() for node in nodes] == [False, True]

    def banner(view):
        return (views.pixels(view)[:80].astype(int) @ [1, -1, -1] > 80).sum() > 1000

    assert not banner(Layouts.AFTER)
    user.click(panel.ui.whereButton)
    origin, normal = panel.state.review._plane()
    assert (origin - outputs.verdicts[2].worst_lps) @ normal == pytest.approx(0, abs=1e-3)
    assert banner(Layouts.AFTER) and not banner(Layouts.BEFORE)
    assert_allclose(Nodes.flipped(outputs.get("Where").GetCenterWorld()), outputs.verdicts[2].worst_lps)
    assert (views.pixels(Layouts.BEFORE).astype(int) @ [1, -1, -1] > 80).sum() > 200  # its red frame
    slicer.app.layoutManager().sliceWidget("Red").sliceLogic().GetSliceCompositeNode().SetBackgroundVolumeID(
        outputs.correctedNodes[1].GetID()
    )
    assert banner("Red")
    show(panel, "checkerboard")  # one node serves every phase
    assert banner(Layouts.AFTER)
    user.click_row(panel.ui.verdictTable, 0)
    assert not banner(Layouts.AFTER)
    place(panel, panel.ui.pointButton, LESION.centre_lps)
    assert panel.ui.measureLabel.text.startswith("UNRELIABLE")
