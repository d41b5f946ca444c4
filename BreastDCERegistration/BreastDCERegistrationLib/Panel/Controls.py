"""Filling the panel's lists, tables and labels. Text from headers and node names is always shown as plain text."""

import html
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from breastdce import BreastDCEError
from breastdce.facade import worded

ERROR_STYLE = "color: #d23c32"  # readable on Slicer's light and dark themes
MOST_ROWS_SHOWN, COLUMN_GAP_PIXELS = 6, 8
CONTROLS = {  # for the engine's options
    "also": _("under Also align"),
    "drop": _("untick its row"),
    "series": _("under Series"),
    "times_s": _("under Times"),
    "fill_missing": _("Exam > Advanced > Fill in missing slices"),
    "outline": _("Exam > Advanced > Breast outline"),
    "has_baseline": _("Exam > Advanced > First phase"),
}


@contextmanager
def silenced(control: Any) -> Iterator[None]:
    """Changes inside this block are the panel's own, and send no signal."""
    was = control.blockSignals(True)
    try:
        yield
    finally:
        control.blockSignals(was)


def onPicked(selector: Any, slot: Callable[[], None]) -> None:
    """A node selector also changes while a scene loads or closes, which must not overwrite what that scene holds."""
    selector.connect("currentNodeIDChanged(QString)", lambda: None if slicer.mrmlScene.IsBatchProcessing() else slot())


def say(label: Any, *lines: str, error: bool = False) -> None:
    text = "\n".join(worded(line, lambda option, value: CONTROLS.get(option, "")) for line in lines)
    label.text, label.visible, label.styleSheet = text, bool(text), ERROR_STYLE if error else ""


def sayError(label: Any, error: Exception) -> None:
    if isinstance(error, BreastDCEError):
        say(label, error.message, error=True)
    else:
        logging.error("Breast DCE Registration failed", exc_info=error)
        say(label, _("Unexpected error: {!r}. Slicer's error log has the details.").format(error), error=True)


@contextmanager
def reporting(label: Any) -> Iterator[None]:
    """Show in `label` why the block was refused."""
    try:
        yield
    except BreastDCEError as error:
        sayError(label, error)


def fillList(box: Any, titles: Mapping[str, str], current: str) -> None:
    """Entries by key. An unchanged list is left alone, since the user may have it open."""
    with silenced(box):
        if [(box.itemData(row), box.itemText(row)) for row in range(box.count)] != list(titles.items()):
            box.clear()
            for key, title in titles.items():
                box.addItem(title, key)
        box.currentIndex = list(titles).index(current) if current in titles else min(0, len(titles) - 1)


def chosen(box: Any) -> str:
    return box.itemData(box.currentIndex) or ""


def fillSegments(box: Any, node: Any, current: str) -> None:
    """List the segments of `node`, or hide the list if that is no segmentation."""
    segmentation = node.GetSegmentation() if node and node.IsA("vtkMRMLSegmentationNode") else None
    keys = segmentation.GetSegmentIDs() if segmentation else ()
    fillList(box, {key: segmentation.GetSegment(key).GetName() for key in keys} if segmentation else {}, current)
    box.visible = segmentation is not None


def fillTable(
    table: Any,
    rows: Sequence[Sequence[str]],
    ticks: Sequence[bool] = (),
    current: int | None = None,
    mostRows: int = MOST_ROWS_SHOWN,
) -> None:
    """The table is as tall as its rows, up to a limit. With `ticks`, each row starts with a check box."""
    with silenced(table):
        table.rowCount = len(rows)
        for row, cells in enumerate(rows):
            for column, text in enumerate(cells):
                item = qt.QTableWidgetItem(text)
                item.setToolTip(f"<p>{html.escape(text)}</p>")  # the last column is cut to fit the panel
                if ticks and column == 0:
                    item.setCheckState(qt.Qt.Checked if ticks[row] else qt.Qt.Unchecked)
                table.setItem(row, column, item)
        if current is not None:
            table.setCurrentCell(current, 0)
    for column in range(table.columnCount - 1):
        table.resizeColumnToContents(column)
        table.setColumnWidth(column, table.columnWidth(column) + COLUMN_GAP_PIXELS)
    table.setColumnWidth(table.columnCount - 1, 0)  # it stretches to what is left
    table.horizontalHeader().defaultAlignment = qt.Qt.AlignLeft
    shown = min(len(rows), mostRows)
    table.setFixedHeight(table.horizontalHeader().sizeHint.height() + shown * table.rowHeight(0) + 2 * table.frameWidth)
    table.visible = bool(rows)


def askForPage(parent: Any, name: str) -> Path | None:
    if not (path := qt.QFileDialog.getSaveFileName(parent, _("Save the report"), name, "*.html")):
        return None
    page = Path(f"{path}.html")  # not every system's dialog adds the ending
    return Path(path) if Path(path).suffix or page.exists() else page


def ticks(table: Any) -> list[bool]:
    return [table.item(row, 0).checkState() == qt.Qt.Checked for row in range(table.rowCount)]


def seconds(time: float | None) -> str:
    return _("unknown") if time is None else f"{time:.0f} s"
