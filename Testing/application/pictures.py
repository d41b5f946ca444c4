"""Draws the pictures of docs/slicer.md from the real panel and views. Run it with run_in_slicer.py."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageQt

from BreastDCERegistrationLib import Layouts, SampleExam
from host import application, user, views

IMAGES = Path(__file__).parents[2] / "docs" / "images"
PANEL_PIXELS = 470


def save(pixels, name):
    Image.fromarray(pixels).quantize(256, Image.Quantize.MAXCOVERAGE).save(IMAGES / f"slicer-{name}.png", optimize=True)


def panel_pixels():
    window = panel.parent.raw
    user.settle(panel)
    window.resize(PANEL_PIXELS, window.layout().totalHeightForWidth(PANEL_PIXELS))
    user.settle(panel)
    return np.array(ImageQt.fromqpixmap(window.grab()).convert("RGB"))


def view(name, mode, arrows="off"):
    panel.review.show(mode, arrows=arrows)
    return views.pixels(name)


panel = application.open_panel()
SampleExam.loadPhantom(shape=(64, 176, 296), spacing_mm=(1.8, 1.05, 1.05))
waiting = panel_pixels()
user.click(panel.ui.applyButton)
user.settle(panel, limit_s=1000)
user.click_row(panel.ui.verdictTable, 1)
user.click_row(panel.ui.regionTable, 0)
panel.ui.placeSelector.setCurrentNode(panel.review.outputs.get("Frame"))
done = panel_pixels()
waiting = np.pad(waiting, [(0, len(done) - len(waiting)), (0, 20), (0, 0)], constant_values=255)
save(np.hstack([waiting, done]), "panel")

panel.review.outputs.get("Frame").SetDisplayVisibility(False)
save(np.hstack([view(name, "subtraction") for name in (Layouts.BEFORE, Layouts.AFTER)]), "review")
for logic in Layouts.sliceLogics():
    logic.GetSliceNode().SetFieldOfView(150, 150, 1)
    logic.GetSliceNode().JumpSliceByCentering(*panel.review.outputs.get("Frame").GetCenterWorld())
top = [view(Layouts.BEFORE, "quadrants"), view(Layouts.AFTER, "phase", "slices")]
below = [view(Layouts.AFTER, "consistency"), view(Layouts.AFTER, "curve type")]
save(np.vstack([np.hstack(top), np.hstack(below)]), "views")
