"""Does to desktop Slicer what a user does. A click goes to whatever widget lies under the mouse."""

import subprocess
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


def import_dicom(folder):
    """Into the DICOM module's database. Returns the patients that are new there."""
    slicer.util.selectModule("DICOM")
    browser, database = slicer.modules.DICOMWidget.browserWidget, Path("database").absolute()
    if not database.exists():
        database.mkdir()
        browser.setDatabaseDirectory(str(database))
        browser.createNewDatabaseDirectory()
    known = set(slicer.dicomDatabase.patients())
    DICOMUtils.importDicom(folder)
    return list(set(slicer.dicomDatabase.patients()) - known)


def load_dicom(folder, form="default"):
    """Import one patient into the DICOM module, select her, and press Load."""
    qt.QSettings().setValue("DICOM/PreferredMultiVolumeImportFormat", form)
    patients, browser = import_dicom(folder), slicer.modules.DICOMWidget.browserWidget
    browser.dicomBrowser.dicomTableManager().setCurrentPatientsSelection(patients)
    wait()
    click(browser.loadButton)


def mouse(kind, on_screen, modifier=qt.Qt.NoModifier, dragging=False):
    target = qt.QApplication.widgetAt(on_screen)
    button = qt.Qt.NoButton if kind == qt.QEvent.MouseMove else qt.Qt.LeftButton
    held = qt.Qt.LeftButton if dragging or kind == qt.QEvent.MouseButtonPress else qt.Qt.NoButton
    place = qt.QPointF(target.mapFromGlobal(on_screen))
    qt.QApplication.sendEvent(target, qt.QMouseEvent(kind, place, qt.QPointF(on_screen), button, held, modifier))


def click(widget, point=None, modifier=qt.Qt.NoModifier):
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
        mouse(kind, on_screen, modifier)
    wait()


def click_row(table, row, modifier=qt.Qt.NoModifier):
    table.scrollToItem(table.item(row, 1))
    click(table.viewport(), table.visualItemRect(table.item(row, 1)).center(), modifier)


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


def drag(view, start, right, down):
    places = [
        view.mapToGlobal(qt.QPoint(start.x() + right * step // 4, start.y() + down * step // 4)) for step in range(5)
    ]
    mouse(qt.QEvent.MouseMove, places[0])
    mouse(qt.QEvent.MouseButtonPress, places[0])
    for place in places[1:]:
        mouse(qt.QEvent.MouseMove, place, dragging=True)
    mouse(qt.QEvent.MouseButtonRelease, places[-1])
    wait()


def press(key):
    """Through the X server, since Qt finds shortcuts only for the window system's own events."""
    subprocess.run(
        ["xdotool", "windowfocus", str(slicer.util.mainWindow().winId()), "sleep", "0.3", "key", key],
        env=slicer.util.startupEnvironment() | {"LD_LIBRARY_PATH": ""},
        check=True,
    )
    wait(0.8)


def tick(table, text):
    row = next(row for row in range(table.rowCount) if text in table.item(row, 0).text())
    box = table.visualItemRect(table.item(row, 0))
    click(table.viewport(), qt.QPoint(box.left() + 10, box.center().y()))


def rows(table):
    return [[table.item(row, column).text() for column in range(table.columnCount)] for row in range(table.rowCount)]


def apply(panel):
    """On first use this installs the engine too."""
    click(panel.ui.applyButton)
    settle(panel)
    assert panel.state.review, panel.ui.statusLabel.text
    return panel.state.review.outputs


def save_and_reopen(panel):
    assert slicer.util.saveScene(str(Path("scene.mrb").absolute()))
    slicer.mrmlScene.Clear(0)
    wait()
    slicer.util.loadScene(str(Path("scene.mrb").absolute()))
    settle(panel)
