"""The report as pictures, for a viewer that shows no HTML; and the kinetic overlay, slice by slice."""

import textwrap
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from breastdce import __version__
from breastdce.analysis import Analysis, CurveType, Region, curve_types, dictation, outside_chest, regions_note
from breastdce.analysis.dictation import withheld_in_words
from breastdce.analysis.phases import PhaseReader
from breastdce.correction.result import Correction
from breastdce.report import charts
from breastdce.report.page import close_up_regions, number_regions
from breastdce.report.pictures import GREYS, PALETTE
from breastdce.report.poster import WARNING, panel
from breastdce.report.scenes import Scenes

WIDTH_PX, HEIGHT_PX, MARGIN_PX, LINE_PX, LETTERS_IN_LINE = 1200, 1500, 30, 28, 104
CLOSE_UP_PX, CHART_SCALE = 250, 1.45
INK, FAINT, GOOD, BLUE = (235, 235, 235), (160, 160, 160), (110, 220, 140), (90, 170, 255)
ALARM = (255, 110, 100)
KEY = "Red: washout. Yellow: plateau. Blue: persistent. Violet: no data."
FOOT = (
    f"BreastDCERegistration {__version__}. Research software, not a medical device: read it beside the original images."
)


class Sheets:
    """Text and rows of pictures that flow onto pages."""

    def __init__(self) -> None:
        self.pages: list[Image.Image] = []
        self._down, self._font = HEIGHT_PX, ImageFont.load_default(20)

    def make_room(self, height: int) -> None:
        if self._down + height > HEIGHT_PX - 2 * MARGIN_PX:
            self.pages.append(Image.new("RGB", (WIDTH_PX, HEIGHT_PX)))
            self._down = MARGIN_PX
            ImageDraw.Draw(self.pages[-1]).text((MARGIN_PX, HEIGHT_PX - 40), FOOT, FAINT, ImageFont.load_default(16))

    def say(self, text: str, colour: tuple[int, int, int] = INK) -> None:
        for line in textwrap.wrap(text.replace("\N{GREATER-THAN OR EQUAL TO}", ">="), LETTERS_IN_LINE):
            self.make_room(LINE_PX)
            ImageDraw.Draw(self.pages[-1]).text((MARGIN_PX, self._down), line, colour, self._font)
            self._down += LINE_PX
        self._down += LINE_PX // 3

    def show(self, pictures: Sequence[Image.Image]) -> None:
        self.make_room(height := max(each.height for each in pictures))
        left = MARGIN_PX
        for picture in pictures:
            self.pages[-1].paste(picture, (left, self._down))
            left += picture.width + 4
        self._down += height + LINE_PX // 2


def notice_sheets(headline: str, cause: str) -> list[Image.Image]:
    sheets = Sheets()
    sheets.say(headline, ALARM)
    sheets.say(cause)
    return sheets.pages


def report_sheets(correction: Correction, analysis: Analysis | None) -> list[Image.Image]:
    """Without an `analysis`, they hold only the verdicts."""
    sheets, exam = Sheets(), correction.exam
    sheets.say(f"Breast DCE-MRI motion correction. Study date {exam.study.date or 'unknown'}, study #{exam.study.code}")
    if doubts := [str(index) for index, each in enumerate(correction.verdicts) if each.kind == "unreliable"]:
        sheets.say(f"UNRELIABLE: the correction of phase {', '.join(doubts)} failed. Read the original images.", ALARM)
    for index, verdict in enumerate(correction.verdicts):
        sheets.say(f"Phase {index}, {verdict.kind}. {verdict.reason}", ALARM if verdict.kind == "unreliable" else GOOD)
    for note in (*exam.notes, *(analysis.warnings if analysis else ())):
        sheets.say(note)
    if analysis is None:
        return sheets.pages
    scenes = Scenes(correction, PhaseReader(correction, analysis.timing.used))
    pair = next(iter(scenes.projections(analysis.timing.early).values()))
    number_regions(pair.after, analysis, correction)
    size = WIDTH_PX // 2 - MARGIN_PX
    sheets.show([panel(pair.before, "Projection before correction", size), panel(pair.after, "After correction", size)])
    sheets.say(regions_note(analysis), FAINT)
    shown = close_up_regions(analysis)
    for region in (*analysis.regions, *analysis.drawn):
        sheets.make_room(CLOSE_UP_PX + 6 * LINE_PX if region in shown else 0)
        sheets.say(_in_words(region, analysis), ALARM if analysis.kinetics_unreliable else INK)
        if region in shown:
            subtractions, typed = scenes.close_ups(region, analysis)
            titles = {"Before": subtractions.before, "After": subtractions.after, "Curve types": typed}
            chart = _drawn(charts.curve_chart(region.curve, analysis))
            sheets.show([*(panel(picture, title, CLOSE_UP_PX) for title, picture in titles.items()), chart])
    sheets.say(KEY, FAINT)
    return sheets.pages


def _in_words(region: Region, analysis: Analysis) -> str:
    parts = [f"{'Drawn ' * (region in analysis.drawn)}{region.rank}.", dictation(region, analysis)]
    parts += [f"Tumour volume {tumour.volume_ml:.2f} ml." for tumour in filter(None, [analysis.tumour_of(region)])]
    return " ".join([*parts, f"Withheld: {withheld_in_words(region)}." * bool(region.withheld)])


def _drawn(chart: charts.Chart) -> Image.Image:
    image = Image.new("RGB", (round(CHART_SCALE * chart.width), round(CHART_SCALE * chart.height) + 24))
    draw, font, x, y = ImageDraw.Draw(image), ImageFont.load_default(14), chart.x, chart.y

    def at(right: float, down: float) -> tuple[float, float]:
        return CHART_SCALE * right, CHART_SCALE * down + 24

    draw.text((image.width / 2, 14), f"{y.label}; grey before correction", INK, font, "mm")
    draw.text(at((x.start + x.end) / 2, chart.height - 6), x.label, INK, font, "mm")
    for value in y.values:
        draw.line([at(x.start, y.place(value)), at(x.end, y.place(value))], (70, 70, 70))
        draw.text(at(x.start - 4, y.place(value)), f"{value:g}", INK, font, "rm")
    for value in x.values:
        draw.text(at(x.place(value), y.start + 4), f"{value:g}", INK, font, "mt")
    for line in chart.lines:
        for (index, start), (following, end) in pairwise(line.points.items()):
            if following == index + 1:
                draw.line([at(*start), at(*end)], BLUE if line.kind == "after" else FAINT, 2)
        for right, down, unreliable in line.dots:
            draw.circle(
                at(right, down),
                6 if unreliable else 3,
                WARNING if unreliable else BLUE if line.kind == "after" else FAINT,
            )
    return image


def overlay_slices(correction: Correction, analysis: Analysis) -> Iterator[np.ndarray]:
    """Curve types over the initial phase, in RGB."""
    phases = PhaseReader(correction, analysis.timing.used)
    signals = phases.kinetic(analysis.protocol, analysis.timing.phases, "after", analysis.noise)
    top, types = 1.3 * phases.breast.bright(signals.early) or 1.0, curve_types(signals, analysis.settings)
    types *= outside_chest(correction) & ((types != CurveType.NO_DATA) | phases.breast.projected(correction.grid))
    for values, labels in zip(signals.early, types, strict=True):
        shades = np.clip(values * np.float32((GREYS - 1) / top), 0, GREYS - 1).astype(np.uint8)
        yield PALETTE.take(np.where(labels, labels + np.uint8(GREYS - 1), shades), axis=0)
