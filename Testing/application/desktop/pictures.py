"""The pictures of docs/read-a-case.md. `python -m application.desktop.start`, run in Testing, redraws them.

They show patient 1002 of I-SPY 1, whose licence (CC BY 3.0) allows that. BREASTDCE_DATA has to hold it.
"""

import os
import tarfile
from pathlib import Path

import numpy as np
import slicer
from desktop import screen, user
from PIL import Image

IMAGES = Path(__file__).parents[3] / "docs" / "images"


def save(pixels, name):
    Image.fromarray(pixels.astype(np.uint8)).save(IMAGES / f"slicer-{name}.jpg", quality=80, optimize=True)


def down_to(widget, panel):
    return screen.pixels(panel.parent)[: widget.mapTo(panel.parent, widget.rect.bottomLeft()).y() + 6]


def draw():
    for part in Path(os.environ["BREASTDCE_DATA"], "exams", "ispy1-1002").glob("*.tar.xz"):
        with tarfile.open(part) as archive:
            archive.extractall("study", filter="data")
    window = slicer.util.mainWindow()
    user.resize_window(1600, 960)
    slicer.util.setDataProbeVisible(False)
    user.import_dicom(str(Path("study").absolute()))
    panel = user.open_panel()
    ui = panel.ui
    if ui.installButton.visible:
        user.click(ui.installButton)
        user.settle(panel)
    user.choose(ui.studyBox, ui.studyBox.itemText(1))
    user.settle(panel)
    user.tick(ui.alsoTable, "series 2 ")
    save(down_to(ui.applyButton, panel), "choose")

    lesion = user.apply(panel).analysis.regions[0]
    user.choose(ui.besideBox, "T2")
    user.hover(screen.view(screen.MAIN), screen.place_of(screen.MAIN, lesion.centre_lps)[0])
    save(screen.pixels(window), "read")

    user.expand(ui.exportSection)
    save(screen.pixels(ui.exportSection), "export")
    ui.exportSection.collapsed = True

    user.click(ui.showButton)
    user.click_row(ui.regionTable, 0)
    user.wait(2)  # for both views to be drawn at their new size
    save(screen.pixels(window), "check")
