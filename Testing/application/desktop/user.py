"""Does to desktop Slicer what a user does. A click goes to whatever widget lies under the mouse."""

import time
from pathlib import Path

import qt
import slicer
from DICOMLib import DICOMUtils

MODULE = "BreastDCERegistration"


def wait(seconds=0.4):
    loop = qt.QEventLoop()
    qt.QTimer.singleShot(round(1000 * seconds), loop.quit)
    loop.exec_()


def settle(panel, limit_s=1800):
    """Let the window run until the panel has nothing more to do."""
    start = time.monotonic()
    wait()
    while panel.state.runner.busy or panel.examSection.inspector.busy:
        assert time.monotonic() - start < limit_s, "the panel never came to rest"
        wait()
    wait()


def resize_window(width, height):
    slicer.util.mainWindow().setGeometry(0, 0, width, height)
    wait()


def open_panel():
    slicer.util.selectModule(MODULE)
    panel = slicer.util.getModuleWidget(MODULE)
    settle(panel)
    return panel


def load_dicom(folder, form="default"):
    """Import one patient into the DICOM module, select her, and press Load."""
    qt.QSettings().setValue("DICOM/PreferredMultiVolumeImportFormat", form)
    slicer.util.selectModule("DICOM")
    browser, database = slicer.modules.DICOMWidget.browserWidget, Path("database").absolute()
    if not database.exists():
        database.mkdir()
        browser.setDatabaseDirectory(str(database))
        browser.createNewDatabaseDirectory()
    known = set(slicer.dicomDatabase.patients())
    DICOMUtils.importDicom(folder)
    browser.dicomBrowser.dicomTableManager().setCurrentPatientsSelection(
        list(set(slicer.dicomDatabase.patients()) - known)
    )
    wait()
    click(browser.loadButton)


def mouse(kind, on_screen):
    target = qt.QApplication.widgetAt(on_screen)
    button = qt.Qt.NoButton if kind == qt.QEvent.MouseMove else qt.Qt.LeftButton
    held = qt.Qt.LeftButton if kind == qt.QEvent.MouseButtonPress else qt.Qt.NoButton
    place = qt.QPointF(target.mapFromGlobal(on_screen))
    qt.QApplication.sendEvent(
        target, qt.QMouseEvent(kind, place, qt.QPointF(on_screen), button, held, qt.Qt.NoModifier)
    )


def click(widget, point=None):
    point = point or widget.rect.center()
    assert widget.visible and widget.enabled, f"{widget.name} is hidden or disabled"
    area = slicer.util.findChild(slicer.util.findChild(slicer.util.mainWindow(), "ModulePanel"), "ScrollArea")
    if area.isAncestorOf(widget):
        inside = widget.mapTo(area.widget(), point)
        area.ensureVisible(inside.x(), inside.y())
        wait(0.05)
    on_screen = widget.mapToGlobal(point)
    found = qt.QApplication.widgetAt(on_screen)
    assert found == widget or widget.isAncestorOf(found), f"{found and found.name} covers {widget.name}"
    for kind in (qt.QEvent.MouseButtonPress, qt.QEvent.MouseButtonRelease):
        mouse(kind, on_screen)
    wait()


def click_row(table, row):
    table.scrollToItem(table.item(row, 1))
    click(table.viewport(), table.visualItemRect(table.item(row, 1)).center())


def expand(section):
    if section.collapsed:
        click(section, qt.QPoint(40, 10))


def choose(box, text):
    row = box.findText(text, qt.Qt.MatchContains)
    assert box.visible and box.enabled and row >= 0, f"{box.name} offers no {text!r}"
    box.currentIndex = row
    box.activated(row)
    wait()


def hover(view, point):
    for shift in (4, 0):
        mouse(qt.QEvent.MouseMove, view.mapToGlobal(qt.QPoint(point.x() + shift, point.y())))
        wait()


def rows(table):
    return [[table.item(row, column).text() for column in range(table.columnCount)] for row in range(table.rowCount)]


def apply(panel):
    """On first use this installs the engine too."""
    click(panel.ui.applyButton)
    settle(panel)
    assert panel.state.review, panel.ui.statusLabel.text
    return panel.state.review.outputs
