"""Curves and tumour volume at a place, before and after correction."""

from __future__ import annotations

from dataclasses import dataclass

from slicer.i18n import tr as _

from breastdce import analysis
from BreastDCERegistrationLib import Maps
from BreastDCERegistrationLib.Outputs import AFTER, BEFORE, SIDES, Outputs


@dataclass(frozen=True)
class Measurement:
    """Each dictionary has the keys "Before" and "After". A point has no tumour volume."""

    selection: analysis.Selection
    curves: dict[str, analysis.Curve]
    tumour: dict[str, analysis.TumourVolume]
    summary: str


def measure(outputs: Outputs, selection: analysis.Selection, withVolume: bool) -> Measurement:
    exam, grid, found = outputs.correction.exam, outputs.correction.grid, outputs.analysis
    curves, tumour, lines = {}, {}, []
    for side in SIDES:
        phases = ((outputs.values(side, phase), outputs.valid(side, phase)) for phase in outputs.phases)
        curves[side] = analysis.curves(phases, [selection], exam.times_s)[0]
        if withVolume and exam.has_baseline and 1 not in grid.shape:
            tumour[side] = analysis.tumour_volume(Maps.signals(outputs, side), grid, selection, found.settings)
    if doubts := outputs.unreliable(outputs.phases):
        lines.append(
            _("UNRELIABLE: the correction of phase {phases} failed.").format(phases=", ".join(map(str, doubts)))
        )
    if tumour:
        lines += _tumourLines(tumour, found.settings.high_ser)
    if exam.has_baseline:
        lines += [_curveLine(side, curves[side], found) for side in (AFTER, BEFORE)]
    if tumour:
        lines.append(_("Thresholds: {thresholds}.").format(thresholds=tumour[AFTER].thresholds))
    return Measurement(selection, curves, tumour, "\n".join(lines))


def _tumourLines(tumour: dict[str, analysis.TumourVolume], highSer: float) -> list[str]:
    after, before = tumour[AFTER], tumour[BEFORE]
    lines = [_("Tumour volume: {:.2f} ml ({:.2f} ml before correction)").format(after.volume_ml, before.volume_ml)]
    if after.high_ser_ml is not None:
        line = _("With SER above {:g}: {:.2f} ml ({:.2f} ml before)")
        lines.append(line.format(highSer, after.high_ser_ml, before.high_ser_ml))
    if after.no_data_ml:
        lines.append(_("{:.2f} ml here has no data, and could not be counted.").format(after.no_data_ml))
    return lines


def _curveLine(side: str, curve: analysis.Curve, found: analysis.Analysis) -> str:
    parts = [] if curve.peak_percent is None else [_("peak {:.0f} %").format(curve.peak_percent)]
    if kind := curve.curve_type(found.timing, found.settings):
        parts.append(str(kind))
    return _("Mean curve {when}: {facts}").format(when=Maps.when(side), facts=", ".join(parts) or _("no signal"))
