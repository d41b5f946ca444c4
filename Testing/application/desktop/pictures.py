"""The pictures of docs/slicer.md. `python -m application.desktop.start`, run in Testing, redraws them."""

from pathlib import Path

import numpy as np
import slicer
from desktop import screen, user
from desktop.screen import AFTER, BEFORE
from PIL import Image

from BreastDCERegistrationLib.SampleExam import loadPhantom

IMAGES = Path(__file__).parents[3] / "docs" / "images"


def save(pixels, name):
    Image.fromarray(pixels.astype(np.uint8)).save(IMAGES / f"slicer-{name}.png", optimize=True)


def draw():
    window = slicer.util.mainWindow()
    user.resize_window(1500, 1000)
    slicer.util.setDataProbeVisible(False)
    loadPhantom()
    panel = user.open_panel()
    save(screen.pixels(panel.parent)[:400], "panel")
    user.apply(panel)
    user.click_row(panel.ui.regionTable, 0)
    save(screen.pixels(window), "review")

    user.resize_window(1360, 600)
    panel.state.review.outputs.get("Frame").SetDisplayVisibility(False)

    def view(name, mode, arrows="off"):
        panel.state.review.show(mode, phase=2, arrows=arrows)
        user.wait()
        return screen.pixels(screen.view(name))[:480, :470]

    top = [view(BEFORE, "quadrants"), view(AFTER, "phase", "slices")]
    save(np.vstack([np.hstack(top), np.hstack([view(AFTER, "enhancement"), view(AFTER, "curve type")])]), "views")
