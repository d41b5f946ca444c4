"""Does to the panel what a user does with mouse and keyboard."""

import time

import numpy as np
import slicer
from PySide6 import QtCore, QtTest


def settle(panel, seconds=0.25, limit_s=300):
    """Let the window run until it has been idle for `seconds`."""
    start = quiet_since = time.monotonic()
    while time.monotonic() - quiet_since < seconds:
        slicer.app.processEvents()
        time.sleep(0.002)
        if panel.state.runner.busy or panel.examSection.inspector.busy:
            quiet_since = time.monotonic()
        assert time.monotonic() - start < limit_s, "the panel never came to rest"


def _reachable(control):
    assert control.raw.isVisible() and control.raw.isEnabled(), f"{control.name} is hidden or disabled"
    return control.raw


def click(button):
    _reachable(button).click()


def choose(box, text):
    row = _reachable(box).findText(text, QtCore.Qt.MatchStartsWith)
    assert row >= 0, f"{box.name} has no entry {text!r}"
    box.raw.setCurrentIndex(row)
    box.raw.activated.emit(row)


def type_in(edit, text):
    _reachable(edit).selectAll()
    QtTest.QTest.keyClick(edit.raw, QtCore.Qt.Key_Delete)
    QtTest.QTest.keyClicks(edit.raw, text)


def click_row(table, row, modifier=QtCore.Qt.NoModifier):
    centre = _reachable(table).visualItemRect(table.raw.item(row, 1)).center()
    QtTest.QTest.mouseClick(table.raw.viewport(), QtCore.Qt.LeftButton, modifier, centre)


def mouse(view, point_lps, *events):
    """Move to a point in a slice view, and then send these events of its interactor."""
    widget = slicer.app.layoutManager().sliceWidget(view)
    to_ras = slicer.util.arrayFromVTKMatrix(widget.sliceLogic().GetSliceNode().GetXYToRAS())
    x, y, *_ = np.linalg.solve(to_ras, [-point_lps[0], -point_lps[1], point_lps[2], 1])
    interactor = widget.sliceView().renderWindow().GetInteractor()
    interactor.SetEventPosition(round(x), round(y))
    for event in ("MouseMove", *events):
        interactor.InvokeEvent(f"{event}Event")


def tick(table, row, ticked):
    _reachable(table).item(row, 0).setCheckState(QtCore.Qt.Checked if ticked else QtCore.Qt.Unchecked)


def rows(table):
    return [[table.item(row, column).text() for column in range(table.columnCount)] for row in range(table.rowCount)]
