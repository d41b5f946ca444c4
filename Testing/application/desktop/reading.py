"""Scenarios of reading a case. Each function runs in a Slicer of its own, in an empty folder."""

import csv
import json
from pathlib import Path

import numpy as np
import qt
import slicer
from desktop import screen, user
from desktop.screen import BESIDE, MAIN, SECOND, THIRD, TURNED
from numpy.testing import assert_allclose


def from_database(study, also=""):
    """Two clicks choose the study, and the third is Apply."""
    user.resize_window(1920, 1080)
    user.import_dicom(study)
    panel = user.open_panel()
    user.choose(panel.ui.studyBox, panel.ui.studyBox.itemText(1))
    user.settle(panel)
    if also:
        user.tick(panel.ui.alsoTable, also)
    return panel, user.apply(panel)


def opened(folder):
    user.resize_window(1920, 1080)
    panel = user.open_panel()
    panel.state.begin(outputs := panel.logic.open(folder))
    user.settle(panel)
    return panel, outputs


def plotted(line):
    series = screen.chart_in_view().GetNthPlotSeriesNode(["Mouse", "Lesion", "Worst"].index(line))
    return slicer.util.arrayFromTableColumn(series.GetTableNode(), "value")


def assert_all_at(point_lps, names=(MAIN, SECOND, THIRD)):
    for name in names:
        point, slices = screen.place_of(name, point_lps)
        assert abs(slices) < 0.6 and screen.view(name).rect.contains(point), (name, slices)


def click_on(name, point_lps):
    user.click(screen.view(name), screen.place_of(name, point_lps)[0])


def first_lesion(study, also, summary):
    panel, outputs = from_database(study, also)
    ui, reading, regions = panel.ui, panel.state.reading, outputs.analysis.regions
    screen.assert_tidy(panel)
    screen.assert_needs_no_scrolling(ui.headlineLabel, ui.regionTable, ui.regionLabel, ui.editsBox, ui.exportSection)
    assert_all_at(regions[0].centre_lps)
    assert screen.red(screen.view(MAIN)).sum() > 50  # washout
    theirs = json.loads(Path(summary).read_text())["analysis"]["regions"]
    for row, region, written in zip(user.rows(ui.regionTable), regions, theirs, strict=True):
        for shown, name, digits in ((row[2], "diameter_mm", 0), (row[3], "volume_ml", 2)):
            value = getattr(region, name)
            assert shown == ("-" if value is None else f"{value:.{digits}f}")
            assert written[name] == (None if value is None else round(value, digits + 1))
    assert theirs[0]["dictation"] in ui.regionLabel.text
    assert_allclose(plotted("Lesion"), regions[0].curve.after.enhancement_percent)

    user.hover(screen.view(MAIN), screen.place_of(MAIN, regions[0].centre_lps)[0])
    assert plotted("Mouse")[1] > 60
    user.hover(screen.view(MAIN), qt.QPoint(5, screen.view(MAIN).height - 5))
    assert np.isnan(plotted("Mouse")).all()

    for key, state in (("period", (2, 0, "curve type")), ("n", (2, 1, "curve type")), ("o", (2, 1, "enhancement"))):
        user.press(key)
        assert (reading.phase, reading.lesion, reading.overlay) == state
    assert_all_at(regions[1].centre_lps)

    still = screen.pixels(screen.view(TURNED))
    user.drag(screen.view(TURNED), qt.QPoint(30, 100), 60, 0)
    assert np.abs(screen.pixels(screen.view(TURNED)) - still).mean() > 0.5
    reading.projection.mark(regions[0].centre_lps)
    mark = slicer.util.arrayFromMarkupsControlPoints(outputs.get("TurnedCursor"))[0] * [-1, -1, 1]
    click_on(TURNED, mark)
    assert reading.lesion == 0 and np.linalg.norm(reading.cursorLps - regions[0].centre_lps) < regions[0].diameter_mm
    assert_all_at(reading.cursorLps)

    user.choose(ui.besideBox, ui.besideBox.itemText(2))
    user.click(ui.worstButton)
    assert_all_at(regions[0].worst_lps, (MAIN, BESIDE, SECOND, THIRD))
    assert screen.pixels(screen.view(BESIDE)).mean() > 5
    user.click(ui.showButton)
    assert abs(screen.place_of(screen.AFTER, regions[0].worst_lps)[1]) < 0.6
    user.click(ui.readButton)
    assert_all_at(regions[0].worst_lps)


def editing(folder):
    panel, outputs = opened(folder)
    ui, first, count = panel.ui, outputs.analysis.regions[0], len(outputs.analysis.regions)
    user.click(ui.rejectButton)
    assert ui.regionTable.rowCount == count - 1
    user.click(ui.outlineButton)
    click_on(MAIN, first.centre_lps)
    own = outputs.analysis.regions[panel.state.reading.lesion]
    assert own.is_drawn and abs(own.volume_ml / first.volume_ml - 1) < 0.15, ui.editLabel.text

    user.click_row(ui.regionTable, 0)
    user.click_row(ui.regionTable, 1, qt.Qt.ControlModifier)
    user.click(ui.mergeButton)
    assert ui.regionTable.rowCount == count - 1
    user.click(ui.splitButton)
    assert ui.regionTable.rowCount == count and all(each.is_drawn for each in outputs.analysis.regions[:1])
    user.click_row(ui.regionTable, 0)
    ui.nameEdit.text = "=Index <b>"
    ui.nameEdit.editingFinished()

    before = outputs.analysis.regions[0]
    user.click(ui.editButton)
    editor = slicer.util.getModuleWidget("SegmentEditor").editor
    editor.setActiveEffectByName("Paint")
    editor.activeEffect().setCommonParameter("BrushRelativeDiameter", 6)
    user.wait()
    edge = screen.place_of(MAIN, np.add(before.centre_lps, [0, before.diameter_mm / 2, 0]))[0]
    user.drag(screen.view(MAIN), edge, 8, 8)
    editor.setActiveEffect(None)
    user.open_panel()
    painted = outputs.analysis.regions[0]
    assert painted.volume_ml > before.volume_ml + 0.05 and user.rows(ui.regionTable)[0][3] == f"{painted.volume_ml:.2f}"
    assert panel.state.reading.isOnScreen() and screen.pixels(screen.view(TURNED)).mean() > 3

    user.click(ui.anatomyCheck, qt.QPoint(8, 8))
    assert outputs.get("Anatomy").GetDisplayVisibility()
    panel.logic.analyse(outputs, outputs.analysis.settings.changed({"enhancement_percent": 50}))
    user.save_and_reopen(panel)
    outputs = panel.state.reading.outputs
    assert panel.state.reading.isOnScreen() and ui.regionTable.rowCount == count and screen.chart_in_view()
    panel.logic.export(outputs, "tables", "tables")
    rows = list(csv.DictReader(Path("tables/regions.csv").read_text("utf-8-sig").splitlines()))
    assert len(rows) == count and rows[0]["name"] == "'=Index <b>"
    assert float(rows[0]["volume_ml"]) == round(painted.volume_ml, 3)


def two_visits(earlier, later, summary):
    opened(earlier)
    panel, outputs = opened(later)
    user.expand(panel.ui.visitSection)
    user.click(panel.ui.compareButton)
    user.settle(panel)
    for row in json.loads(Path(summary).read_text())["lesions"]:
        assert row["in_words"] in panel.ui.changesLabel.text, panel.ui.visitLabel.text
    assert screen.view(BESIDE).visible and screen.pixels(screen.view(BESIDE)).max() > 200
    assert_all_at(outputs.analysis.regions[0].centre_lps, (MAIN, BESIDE))
    screen.assert_tidy(panel)


def cohort(folder):
    panel, _ = opened(folder)
    ui, nodes = panel.ui, slicer.mrmlScene.GetNumberOfNodes()
    assert ui.cohortLabel.text.startswith("1 of 2") and not ui.previousButton.enabled
    for button in (ui.nextButton, ui.previousButton):
        user.click(button)
        user.settle(panel)
        assert len(panel.logic.results()) == 1 and panel.state.reading.isOnScreen(), ui.statusLabel.text
    assert slicer.mrmlScene.GetNumberOfNodes() == nodes
    screen.assert_tidy(panel)
