"""One PNG that shows what the correction did."""

import os
from itertools import product
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from breastdce.analysis.phases import PhaseReader, largest_motion_mm
from breastdce.correction.result import Correction
from breastdce.report.pictures import Picture
from breastdce.report.scenes import Scenes
from breastdce.tables import writing

PANEL_PX, GAP_PX, TITLE_PX, THUMBNAIL_PX = 560, 8, 30, 240
LETTERS, WARNING = (255, 210, 90), (190, 20, 20)


def write_picture(correction: Correction, path: str | os.PathLike[str]) -> None:
    """The subtraction of the phase that moved most, before and after: its projection, and its worst slice."""
    index = max(range(1, len(correction.phases)), key=lambda each: largest_motion_mm(correction, each))
    scenes = Scenes(correction, PhaseReader(correction, [0, index]))
    rows = {
        "projection": scenes.projections(index)[scenes.view],
        "slice": scenes.subtractions(index, scenes.most_disturbed_slice(index)),
    }
    panels = [
        [
            panel(picture, f"{when} correction: subtraction {what}, phase {index}", PANEL_PX)
            for when, picture in {"Before": pair.before, "After": pair.after}.items()
        ]
        for what, pair in rows.items()
    ]
    poster = Image.new("RGB", (2 * PANEL_PX + 3 * GAP_PX, sum(left.height for left, _ in panels) + GAP_PX))
    for row, column in product(range(2), repeat=2):
        poster.paste(panels[row][column], (GAP_PX + column * (PANEL_PX + GAP_PX), row * panels[0][0].height))
    with writing(path):
        poster.save(path, "PNG")


def write_thumbnail(picture: Picture, path: Path) -> None:
    with writing(path):
        _fitted(picture, THUMBNAIL_PX).save(path, "JPEG")


def _fitted(picture: Picture, size: int) -> Image.Image:
    width, height = (max(1, round(size * mm / max(picture.size_mm))) for mm in picture.size_mm)
    return picture.image.convert("RGB").resize((width, height), Image.Resampling.BICUBIC)


def panel(picture: Picture, title: str, size: int) -> Image.Image:
    """The picture under its title, in a square of `size` pixels or less high."""
    fitted = _fitted(picture, size)
    (width, height), left = fitted.size, (size - fitted.width) // 2
    image = Image.new("RGB", (size, TITLE_PX + height))
    image.paste(fitted, (left, TITLE_PX))
    draw, font, edges = ImageDraw.Draw(image), ImageFont.load_default(17), picture.hanging.edges
    draw.text((size / 2, TITLE_PX / 2), title, "white", font, "mm")
    draw.text((left + 4, TITLE_PX + height / 2), edges["left"], LETTERS, font, "lm")
    draw.text((left + width - 4, TITLE_PX + height / 2), edges["right"], LETTERS, font, "rm")
    draw.text((left + 4, TITLE_PX + height - 4), picture.side.upper(), LETTERS, font, "ld")
    for label, *place_mm in picture.labels:
        right, down = (mm * width / picture.size_mm[0] for mm in place_mm)
        draw.text((left + right, TITLE_PX + down), label, LETTERS, font, "lm")
    if picture.has_no_data:
        draw.text((left + width - 4, TITLE_PX + height - 4), "Violet: no data", "white", font, "rd")
    if picture.unreliable:
        draw.rectangle((0, TITLE_PX, size, 2 * TITLE_PX), WARNING)
        draw.text((size / 2, 1.5 * TITLE_PX), "UNRELIABLE", "white", font, "mm")
    return image
