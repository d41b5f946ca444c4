"""An analysis as tables and plain figures."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from breastdce.analysis.dictation import dictation, withheld_in_words
from breastdce.analysis.findings import Analysis, Compared, Place, Region
from breastdce.analysis.kinetics import DELAYED_TYPES
from breastdce.analysis.phases import WHENS
from breastdce.analysis.time_curves import Curve, initial_class
from breastdce.analysis.tumour import SER_BANDS, TumourVolume
from breastdce.correction.result import Correction
from breastdce.correction.verdict import sided

Rows = list[dict[str, Any]]

REGION_COLUMNS = (
    *("rank", "side", "l_mm", "p_mm", "s_mm", "volume_ml", "peak_enhancement_percent", "curve_type"),
    *(f"{kind}_percent" for kind in DELAYED_TYPES),
    *("curve_type_before", "motion_mm", "volume_change_percent", "unreliable"),
    *("site", "diameter_mm", "short_axis_mm", "third_axis_mm", *Place.__annotations__),
    *("initial_percent", "initial_class", "mean_curve_type", "time_to_enhancement_s", "max_slope_percent_s"),
    *("tumour_volume_ml", "withheld", "dictation", "name", "is_drawn", "worst_l_mm", "worst_p_mm", "worst_s_mm"),
)
CURVE_COLUMNS = (
    *("place", "phase", "time_s", "signal_before", "signal_after"),
    *("enhancement_before_percent", "enhancement_after_percent", "unreliable", "since_injection_s"),
)
TUMOUR_COLUMNS = (
    *("correction", "place", "volume_ml", "high_ser", "high_ser_ml", "no_data_ml"),
    *("early_phase", "late_phase", "thresholds", "unreliable"),
    *(f"ser_to_{limit:g}_ml" for limit in SER_BANDS),
    f"ser_over_{SER_BANDS[-1]:g}_ml",
    *(f"corner_{number}_{axis}_mm" for number in (1, 2) for axis in "lps"),
)
BREAST_COLUMNS = ("side", "regions", "extent_mm", "background_percent", "tumour_volume_ml")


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
    yield "tumour_parts", TUMOUR_COLUMNS, _part_rows(analysis)
    yield "breasts", BREAST_COLUMNS, breast_rows(analysis)
    if analysis.drawn:
        yield "drawn_lesions", REGION_COLUMNS, region_rows(analysis, drawn=True)


def figures(analysis: Analysis) -> dict[str, Any]:
    """The findings as JSON takes them."""
    return {
        "early_phase": analysis.timing.early,
        "late_phase": analysis.timing.late,
        "initial_phase": analysis.timing.phases[1],
        "protocol": asdict(analysis.protocol) | {"ultrafast": analysis.timing.is_ultrafast},
        "unreliable": analysis.kinetics_unreliable,
        "no_data_ml": _rounded(analysis.no_data_ml, 3),
        "regions": region_rows(analysis),
        "regions_note": regions_note(analysis),
        "tumour_volume": {row.pop("correction"): row for row in _tumour_rows(analysis)} or None,
        "tumour_parts": _part_rows(analysis),
        "drawn": region_rows(analysis, drawn=True),
        "breasts": breast_rows(analysis),
        "notes": list(analysis.notes),
    }


def regions_note(analysis: Analysis) -> str:
    """What is to be said wherever the regions are listed."""
    if not analysis.has_baseline:
        return "No regions were searched for, because the exam has no usable pre-contrast phase."
    if analysis.no_outline:
        return f"No regions were searched for, and no tumour volume is given unasked, because {analysis.no_outline}."
    if not analysis.protocol.has_uptake:
        return "Nothing enhances, so the injection may have failed. That does not mean that the exam is normal."
    settings = analysis.settings
    rule = (
        f"at least {settings.initial_percent:g} % initial enhancement, clearly more than the gland's, and "
        f"{settings.region_width_mm:g} mm across"
    )
    missed = (
        "slow, faint or small enhancement, and that in the skin, beside a vessel or at the chest wall, can be missed"
    )
    if analysis.is_edited:
        note = f"The reader has edited this list. The search lists regions with {rule}; {missed}."
    elif analysis.regions:
        note = f"These are places to look at, not a diagnosis. They have {rule}; {missed}."
    else:
        note = f"The search found no region with {rule}. That does not mean that the exam is normal: {missed}."
    if analysis.unlisted_regions:
        note += f" Smaller regions that are not listed: {analysis.unlisted_regions}."
    return (
        "UNRELIABLE: the search used a phase whose correction failed. " if analysis.kinetics_unreliable else ""
    ) + note


def region_rows(analysis: Analysis, *, drawn: bool = False) -> Rows:
    """Of the regions in an `analysis`, or of the lesions that were `drawn` as a tumour mask."""
    return _region_rows(analysis, analysis.drawn if drawn else analysis.regions)


def breast_rows(analysis: Analysis) -> Rows:
    cells = (
        (
            breast.side,
            sum((region.side, region.site) == (breast.side, "breast") for region in analysis.regions),
            _rounded(breast.extent_mm, 1),
            _rounded(breast.background_percent, 1),
            _tumour_ml(analysis, sided(breast.side, "breast")),
        )
        for breast in analysis.breasts
    )
    return [dict(zip(BREAST_COLUMNS, row, strict=True)) for row in cells]


def _tumour_ml(analysis: Analysis, place: str) -> float | None:
    return next((_rounded(part.volume.volume_ml, 4) for part in analysis.tumour_parts if part.place == place), None)


def _region_rows(analysis: Analysis, regions: Sequence[Region]) -> Rows:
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
            region.site,
            *(_rounded(mm, 1) for mm in (*(region.axes_mm or ()), None, None, None)[:3]),
            *(_rounded(each, 1) if isinstance(each, float) else each for each in asdict(region.place).values()),
            _rounded(region.initial_percent, 1),
            None if region.initial_percent is None else initial_class(region.initial_percent),
            str(region.curve.after.curve_type(analysis.timing, analysis.settings)),
            _rounded(region.time_to_enhancement_s, 1),
            _rounded(region.max_slope_percent_s, 2),
            _rounded(tumour.volume_ml, 4) if (tumour := analysis.tumour_of(region)) else None,
            withheld_in_words(region) or None,
            dictation(region, analysis),
            region.name or None,
            region.is_drawn,
            *(_rounded(at, 1) for at in region.worst_lps or [None] * 3),
        )
        for region in regions
    )
    return [
        dict(zip(REGION_COLUMNS, row, strict=True))
        | {f"mean_{name}": mean and float(f"{mean:.5g}") for name, mean in region.means.items()}
        for row, region in zip(cells, regions, strict=True)
    ]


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
            since_s[index] if (since_s := analysis.timing.since_injection_s) else None,
        )
        for index in range(len(curve.after.signal))
    )
    return [dict(zip(CURVE_COLUMNS, row, strict=True)) for row in cells]


def _places(analysis: Analysis) -> list[tuple[str, Compared[Curve]]]:
    named = [("Region", analysis.regions), ("Drawn lesion", analysis.drawn)]
    return [*analysis.curves.items(), *((f"{kind} {each.rank}", each.curve) for kind, group in named for each in group)]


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
    parts = [
        part for part in analysis.tumour_parts if part.place.startswith(("box", "drawn"))
    ] or analysis.tumour_parts[:1]
    corners_lps = parts[0].corners_lps if len(parts) == 1 else ()
    volumes = zip(WHENS, (analysis.tumour.before, analysis.tumour.after), strict=True)
    return [_tumour_row(analysis, when, analysis.tumour_place, volume, corners_lps) for when, volume in volumes]


def _part_rows(analysis: Analysis) -> Rows:
    return [_tumour_row(analysis, "after", part.place, part.volume, part.corners_lps) for part in analysis.tumour_parts]


def _tumour_row(
    analysis: Analysis, when: str, place: str, volume: TumourVolume, corners_lps: Sequence[Sequence[float]]
) -> dict[str, Any]:
    volumes_ml = (volume.volume_ml, volume.high_ser_ml, *(volume.ser_bands_ml or [None] * (len(SER_BANDS) + 1)))
    total_ml, high_ml, *bands_ml = (None if volume.is_unseen else _rounded(each, 4) for each in volumes_ml)
    cells = (
        *(when, place, total_ml, analysis.settings.high_ser, high_ml, _rounded(volume.no_data_ml, 4)),
        *(analysis.timing.early, analysis.timing.late, volume.thresholds, analysis.kinetics_unreliable, *bands_ml),
        *([at for corner in corners_lps for at in corner] or list[Any]([None] * 6)),
    )
    return dict(zip(TUMOUR_COLUMNS, cells, strict=True))


def _rounded(value: float | None, digits: int) -> float | None:
    return None if value is None else round(float(value), digits) + 0.0  # the sum turns -0.0 into 0.0
