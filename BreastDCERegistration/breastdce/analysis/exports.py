"""An analysis as images, tables and plain figures."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import numpy as np
import SimpleITK as sitk

from breastdce import views
from breastdce.analysis.findings import Analysis, Compared
from breastdce.analysis.kinetics import DELAYED_TYPES, curve_types, percent_enhancement, signal_enhancement_ratio
from breastdce.analysis.phases import WHENS, PhaseReader, outside_chest, shown_phases
from breastdce.analysis.time_curves import Curve
from breastdce.correction.result import Correction
from breastdce.correction.verdict import name_mark, phase_name
from breastdce.image.neighbours import nearest

Rows = list[dict[str, Any]]

REGION_COLUMNS = (
    *("rank", "side", "l_mm", "p_mm", "s_mm", "volume_ml", "peak_enhancement_percent", "curve_type"),
    *(f"{kind}_percent" for kind in DELAYED_TYPES),
    *("curve_type_before", "motion_mm", "volume_change_percent", "unreliable"),
)
CURVE_COLUMNS = (
    *("place", "phase", "time_s", "signal_before", "signal_after"),
    *("enhancement_before_percent", "enhancement_after_percent", "unreliable"),
)
TUMOUR_COLUMNS = (
    *("correction", "place", "volume_ml", "high_ser", "high_ser_ml", "no_data_ml"),
    *("early_phase", "late_phase", "thresholds", "unreliable"),
)


def maps(correction: Correction, analysis: Analysis) -> Iterator[tuple[str, sitk.Image]]:
    """Each map of a `correction` and its `analysis`, made in turn. A name ends in _UNRELIABLE if the map is."""
    grid, settings, timing = correction.grid, analysis.settings, analysis.timing
    phases, count = PhaseReader(correction, timing.phases), len(correction.phases)
    yield "anatomy", grid.image(nearest(correction.anatomy.labels.values, correction.anatomy.labels.grid, grid))
    for index in shown_phases(correction, timing):
        for when in WHENS:
            pair = phases.signals([0, index], when)
            end = phase_name(
                index, count, f"_{when}", unreliable=when == "after" and analysis.uses_unreliable(0, index)
            )
            yield f"subtraction_{end}", grid.image(views.subtraction(pair.pre, pair.early, pair.valid))
            if pair.valid is not None:
                yield f"no_data_{end}", grid.image(~pair.valid)
            for (view, side), flat in phases.projections(pair, views.telling_views(grid)).items():
                name = "_".join(filter(None, ["mip", view, side, end]))
                yield name, flat.grid.image(flat.values)
                if flat.no_data.any():
                    yield f"no_data_{name}", flat.grid.image(flat.no_data)
    if not analysis.has_baseline:
        return
    mark, shown = name_mark(analysis.kinetics_unreliable), outside_chest(correction)
    early = phases.signals([0, timing.early], "after", analysis.noise)
    yield f"percent_enhancement{mark}", grid.image(percent_enhancement(early) * shown)
    if timing.late is not None:
        signals = phases.signals(timing.phases, "after", analysis.noise)
        yield f"ser{mark}", grid.image(signal_enhancement_ratio(signals, settings.enhancement_percent) * shown)
        yield f"curve_types{mark}", grid.image(curve_types(signals, settings) * shown)
    labels = np.zeros(grid.shape, np.uint8)
    for region in analysis.regions:
        labels[region.voxels.box][region.voxels.mask] = region.rank
    yield f"regions{mark}", grid.image(labels)
    if analysis.tumour:
        counted = analysis.tumour.after.voxels
        yield f"tumour{mark}", grid.image(counted.on(tuple(slice(0, count) for count in grid.shape)))


def tables(correction: Correction, analysis: Analysis) -> Iterator[tuple[str, tuple[str, ...], Rows]]:
    """The name, columns and rows of each table of a `correction` and its `analysis`, as `write_csv` takes them."""
    yield "phases", ("phase", "time_s", "verdict"), _phase_rows(correction)
    yield "regions", REGION_COLUMNS, region_rows(analysis)
    yield (
        "curves",
        CURVE_COLUMNS,
        [row for place, curve in _places(analysis) for row in curve_rows(analysis, place, curve)],
    )
    yield "tumour_volume", TUMOUR_COLUMNS, _tumour_rows(analysis)


def figures(analysis: Analysis) -> dict[str, Any]:
    """The findings as JSON takes them."""
    return {
        "early_phase": analysis.timing.early,
        "late_phase": analysis.timing.late,
        "unreliable": analysis.kinetics_unreliable,
        "no_data_ml": _rounded(analysis.no_data_ml, 3),
        "regions": region_rows(analysis),
        "regions_note": regions_note(analysis),
        "tumour_volume": {row.pop("correction"): row for row in _tumour_rows(analysis)} or None,
        "notes": list(analysis.notes),
    }


def regions_note(analysis: Analysis) -> str:
    """What is to be said wherever the regions are listed."""
    if not analysis.has_baseline:
        return "No regions were searched for, because the exam has no usable pre-contrast phase."
    if analysis.no_outline:
        return f"No regions were searched for, and no tumour volume is given unasked, because {analysis.no_outline}."
    settings = analysis.settings
    rule = f"at least {settings.enhancement_percent:g} % early enhancement and {settings.region_width_mm:g} mm across"
    missed = (
        "slow, faint or small enhancement, and that in the skin, beside a vessel or at the chest wall, can be missed"
    )
    if analysis.regions:
        note = f"These are places to look at, not a diagnosis. They have {rule}; {missed}."
    else:
        note = f"The search found no region with {rule}. That does not mean that the exam is normal: {missed}."
    if analysis.unlisted_regions:
        note += f" Smaller regions that are not listed: {analysis.unlisted_regions}."
    return (
        "UNRELIABLE: the search used a phase whose correction failed. " if analysis.kinetics_unreliable else ""
    ) + note


def region_rows(analysis: Analysis) -> Rows:
    cells = (
        (
            region.rank,
            region.side,
            *(_rounded(at, 1) for at in region.centre_lps),
            _rounded(region.volume_ml, 3),
            _rounded(region.peak_percent, 1),
            region.curve_type,
            *(_rounded(region.type_percents.get(str(kind)), 1) for kind in DELAYED_TYPES),
            str(region.curve.before.curve_type(analysis.timing, analysis.settings)),
            _rounded(region.motion_mm, 2),
            _rounded(region.volume_change_percent, 2),
            analysis.kinetics_unreliable,
        )
        for region in analysis.regions
    )
    return [dict(zip(REGION_COLUMNS, row, strict=True)) for row in cells]


def curve_rows(analysis: Analysis, place: str, curve: Compared[Curve]) -> Rows:
    """A row for each phase. A cell is empty where the time is unknown or the phase has no data."""
    both, times_s = (curve.before, curve.after), curve.after.times_s
    percents = [each.enhancement_percent for each in both]
    cells = (
        (
            place,
            index,
            times_s[index] if times_s else None,
            *(None if each.signal[index] is None else float(f"{each.signal[index]:.6g}") for each in both),
            *(_rounded(each[index], 2) if analysis.has_baseline else None for each in percents),
            analysis.uses_unreliable(0, index),
        )
        for index in range(len(curve.after.signal))
    )
    return [dict(zip(CURVE_COLUMNS, row, strict=True)) for row in cells]


def _places(analysis: Analysis) -> list[tuple[str, Compared[Curve]]]:
    return [*analysis.curves.items(), *((f"Region {region.rank}", region.curve) for region in analysis.regions)]


def _phase_rows(correction: Correction) -> Rows:
    """A row for each breast in each phase, and one for the reference."""
    rows, times_s = [], correction.exam.times_s
    for index, verdict in enumerate(correction.verdicts):
        start = {"phase": index, "time_s": None if times_s is None else times_s[index], "verdict": verdict.kind}
        for side in [asdict(side) for side in verdict.breasts] or [{}]:
            cells = {
                name: value if isinstance(value, str | None) else _rounded(value, 3) for name, value in side.items()
            }
            rows.append(start | cells | {"reason": verdict.reason})
    return rows


def _tumour_rows(analysis: Analysis) -> Rows:
    if analysis.tumour is None:
        return []
    cells = (
        (
            when,
            analysis.tumour_place,
            _rounded(volume.volume_ml, 4),
            analysis.settings.high_ser,
            _rounded(volume.high_ser_ml, 4),
            _rounded(volume.no_data_ml, 4),
            analysis.timing.early,
            analysis.timing.late,
            volume.thresholds,
            analysis.kinetics_unreliable,
        )
        for when, volume in zip(WHENS, (analysis.tumour.before, analysis.tumour.after), strict=True)
    )
    return [dict(zip(TUMOUR_COLUMNS, row, strict=True)) for row in cells]


def _rounded(value: float | None, digits: int) -> float | None:
    return None if value is None else round(float(value), digits) + 0.0  # the sum turns -0.0 into 0.0
