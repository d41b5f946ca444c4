"""report.html: one page that needs no other file."""

import os
from collections.abc import Iterable
from functools import cache
from hashlib import sha256
from itertools import groupby
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from breastdce.analysis import COLOURS, Analysis, Region, regions_note
from breastdce.analysis.dictation import dictation
from breastdce.analysis.exports import breast_rows
from breastdce.analysis.kinetics import DELAYED_TYPES
from breastdce.analysis.phases import PhaseReader, shown_phases
from breastdce.analysis.tumour import SER_BANDS
from breastdce.correction.result import Correction
from breastdce.correction.verdict import sided
from breastdce.report import charts, templating
from breastdce.report.pictures import HEAT, HEAT_TOP_MM, PART_COLOURS, Picture
from breastdce.report.poster import write_thumbnail
from breastdce.report.scenes import Scenes, lettered
from breastdce.tables import writing

MOST_CLOSE_UPS = 6
LONG_SERIES = 9  # phases; from here on, the table is compact and a chart shows the motion


def write_report(
    correction: Correction,
    analysis: Analysis,
    path: str | os.PathLike[str],
    *,
    identify: bool = False,
    thumbnail: Path | None = None,
) -> None:
    """Write a `correction` and its `analysis` to `path`. The patient's name and ID appear only with `identify`.

    A small projection goes to `thumbnail`.
    """
    exam, timing = correction.original, analysis.timing
    phases = PhaseReader(correction, timing.used)
    scenes = Scenes(correction, phases)
    projections = scenes.projections(timing.early)
    for pair in projections.values():
        number_regions(pair.after, analysis, correction)
    if thumbnail:
        write_thumbnail(next(iter(projections.values())).after, thumbnail)
    is_long = len(correction.phases) >= LONG_SERIES
    series = sorted({source.series_number for source in exam.sources if source.series_number is not None})
    page = template("report.html").render(
        date=exam.study.date,
        series=_runs(series),
        fingerprint=_fingerprint(exam.study.code, phases),
        patient=(exam.study.patient_name.replace("^", " ").strip(), exam.study.patient_id) if identify else None,
        times_s=correction.exam.times_s,
        sources=exam.sources,
        lines=[(region, dictation(region, analysis)) for region in (*analysis.regions, *analysis.drawn)],
        breasts=breast_rows(analysis),
        notes=[*exam.notes, *(note for note in analysis.notes if note not in analysis.warnings)],
        verdicts=correction.verdicts,
        settings=correction.settings,
        grid=correction.grid,
        analysis=analysis,
        regions_note=regions_note(analysis),
        view=scenes.view,
        projections=projections,
        outlines={}
        if correction.anatomy.problem
        else scenes.outlines(next((r.centre_lps for r in analysis.regions), None)),
        motion_chart=charts.motion_chart(correction, analysis) if is_long else None,
        close_ups=[(region, *scenes.close_ups(region, analysis)) for region in close_up_regions(analysis)],
        also=[
            (each.contrasts, result.verdict)
            for each, result in zip(correction.exam.companions, correction.companions, strict=True)
        ],
        other_images=scenes.other_images(close_up_regions(analysis)),
        details=[_detail(correction, scenes, index) for index in shown_phases(correction, timing)],
    )
    with writing(path):
        Path(path).write_text(page, encoding="utf-8", errors="replace")


@cache
def template(name: str) -> jinja2.Template:
    """With what the pages of pictures need."""
    environment = templating.environment()
    environment.filters.update(runs=_runs, lettered=lettered, clock=_clock)
    environment.globals.update(
        curve_chart=charts.curve_chart,
        colours={str(kind).replace(" ", "-"): colour for kind, colour in COLOURS.items()},
        delayed_types=list(map(str, DELAYED_TYPES)),
        part_colours=PART_COLOURS,
        sided=sided,
        ser_bands=SER_BANDS,
        heat=HEAT.tolist(),
        heat_top_mm=HEAT_TOP_MM,
    )
    return environment.get_template(name)


def _detail(correction: Correction, scenes: Scenes, index: int) -> dict[str, Any]:
    moved = 0 if index == correction.settings.reference else index  # the reference's subtraction moves the baseline
    result = correction.phases[moved]
    worst_lps = result.verdict.worst_lps
    box = scenes.slice_through(worst_lps) if worst_lps else scenes.most_disturbed_slice(index)
    subtractions = scenes.subtractions(index, box)
    if worst_lps:
        subtractions.after.add_ring(worst_lps, 15.0)
    return {
        "index": index,
        "moved": moved,
        "position": scenes.position(box),
        "subtractions": subtractions,
        "motion": scenes.motion(moved, box),
        "consistency": result.consistency,
        "histogram": result.consistency and charts.histogram(result.consistency),
    }


def close_up_regions(analysis: Analysis) -> list[Region]:
    """Those that get close-ups."""
    return [*analysis.regions[:MOST_CLOSE_UPS], *analysis.drawn[:MOST_CLOSE_UPS]] if analysis.has_baseline else []


def number_regions(picture: Picture, analysis: Analysis, correction: Correction) -> None:
    for region in analysis.regions[:MOST_CLOSE_UPS]:
        if picture.side and region.side != picture.side:
            continue
        points_lps = correction.grid.index_to_lps(region.voxels.indices())
        places_mm = picture.place_mm(points_lps)
        spread_mm = np.percentile(np.linalg.norm(places_mm - places_mm.mean(0), axis=1), 95)
        picture.add_ring(points_lps.mean(0), float(spread_mm) + 3, str(region.rank))


def _fingerprint(code: str, phases: PhaseReader) -> tuple[str, str]:
    """Without a UID, some of the voxels are hashed."""
    if code:
        return "Study", code
    return "Images", sha256(phases.get(0, "before")[0][:, ::8].tobytes()).hexdigest()[:8]


def _runs(numbers: Iterable[int]) -> str:
    """Rising numbers, with three or more in a row written as a range."""
    runs = [[number for _, number in run] for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])]
    return ", ".join(f"{run[0]} to {run[-1]}" if len(run) > 2 else ", ".join(map(str, run)) for run in runs)


def _clock(seconds: float) -> str:
    return "{}:{:02}".format(*divmod(round(seconds), 60))
