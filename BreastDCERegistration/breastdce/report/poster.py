"""One PNG that shows what the correction did."""

import os

from PIL import Image, ImageDraw, ImageFont

from breastdce.analysis.phases import PhaseReader, largest_motion_mm
from breastdce.correction.result import Correction
from breastdce.report.pictures import Picture
from breastdce.report.scenes import Scenes
from breastdce.tables import writing

PANEL_PX, GAP_PX, TITLE_PX = 560, 8, 30
LETTERS, WARNING = (255, 210, 90), (190, 20, 20)


def write_picture(correction: Correction, path: str | os.PathLike[str]) -> None:
    """The subtraction of the phase that moved most, before and after: its projection, and its worst slice."""
    index = max(range(1, len(correction.phases)), key=lambda each: largest_motion_mm(correction, each))
    scenes = Scenes(correction, PhaseReader(correction, [0, index]))
    rows = {
        "projection": scenes.projections(index)[scenes.view],
        "slice": scenes.subtractions(index, scenes.most_disturbed_slice(index)),
    }
    width_mm, height_mm = rows["slice"].after.size_mm
    width, height = (max(1, round(PANEL_PX * mm / max(width_mm, height_mm))) for mm in (width_mm, height_mm))
    poster = Image.new("RGB", (2 * PANEL_PX + 3 * GAP_PX, 2 * (height + TITLE_PX) + GAP_PX))
    for row, (what, pair) in enumerate(rows.items()):
        for column, (when, picture) in enumerate({"Before": pair.before, "After": pair.after}.items()):
            panel = _panel(picture, f"{when} correction: subtraction {what}, phase {index}", width, height)
            poster.paste(panel, (GAP_PX + column * (PANEL_PX + GAP_PX), row * panel.height))
    with writing(path):
        poster.save(path, "PNG")


def _panel(picture: Picture, title: str, width: int, height: int) -> Image.Image:
    panel, left = Image.new("RGB", (PANEL_PX, TITLE_PX + height)), (PANEL_PX - width) // 2
    panel.paste(picture.image.convert("RGB").resize((width, height), Image.Resampling.BICUBIC), (left, TITLE_PX))
    draw, font, edges = ImageDraw.Draw(panel), ImageFont.load_default(17), picture.hanging.edges
    draw.text((PANEL_PX / 2, TITLE_PX / 2), title, "white", font, "mm")
    draw.text((left + 4, TITLE_PX + height / 2), edges["left"], LETTERS, font, "lm")
    draw.text((left + width - 4, TITLE_PX + height / 2), edges["right"], LETTERS, font, "rm")
    draw.text((left + 4, TITLE_PX + height - 4), picture.side.upper(), LETTERS, font, "ld")
    if picture.has_no_data:
        draw.text((left + width - 4, TITLE_PX + height - 4), "Violet: no data", "white", font, "rd")
    if picture.unreliable:
        draw.rectangle((0, TITLE_PX, PANEL_PX, 2 * TITLE_PX), WARNING)
        draw.text((PANEL_PX / 2, 1.5 * TITLE_PX), "UNRELIABLE", "white", font, "mm")
    return panel
