"""Curves and tumour volume at a place, before and after correction."""

from dataclasses import dataclass
from typing import Any

from slicer.i18n import tr as _

from breastdce import analysis
from breastdce.facade import carried_from, no_tumour_volume
from BreastDCERegistrationLib.Scene import Maps, Nodes
from BreastDCERegistrationLib.Scene.Outputs import Outputs
from BreastDCERegistrationLib.Worker.Messages import AFTER, BEFORE, SIDES


@dataclass(frozen=True)
class Measurement:
    """Each dictionary has the keys "Before" and "After". A point has no tumour volume."""

    selection: analysis.Selection
    traced: analysis.Selection  # the voxels of the curves
    curves: dict[str, analysis.Curve]
    tumour: dict[str, analysis.TumourVolume]
    summary: str
    isBox: bool


def measure(outputs: Outputs, place: Any, segmentId: str | None, drawnOn: int | None = None) -> Measurement:
    """In a box, the curve is that of the voxels that count as tumour: the tissue around would hide its washout."""
    exam, grid, found = outputs.correction.exam, outputs.correction.grid, outputs.analysis
    selection = Nodes.selectionOf(place, segmentId, grid)
    if drawnOn is not None:
        selection = carried_from(outputs.correction, drawnOn, selection)
    curves, tumour, lines = {}, {}, []
    isPoint, cause = place.IsA("vtkMRMLMarkupsFiducialNode"), no_tumour_volume(outputs.correction, found.timing)
    if not isPoint and not cause:
        for side in SIDES:
            tumour[side] = analysis.tumour_volume(Maps.signals(outputs, side), grid, selection, found.settings)
    isBox = bool(place.IsA("vtkMRMLMarkupsROINode"))
    ofTumour = isBox and tumour and tumour[AFTER].volume_ml
    traced = tumour[AFTER].voxels if ofTumour else selection
    for side in SIDES:
        phases = (outputs.masked(side, phase) for phase in outputs.phases)
        curves[side] = analysis.curves(phases, [traced], exam.times_s, found.protocol)[0]
    if doubts := outputs.unreliable(outputs.phases):
        lines.append(
            _("UNRELIABLE: the correction of phase {phases} failed.").format(phases=", ".join(map(str, doubts)))
        )
    if tumour:
        lines += _tumourLines(tumour, found.settings.high_ser)
    elif not isPoint:
        lines.append(_("There is no tumour volume, because {cause}.").format(cause=cause))
    if exam.has_baseline:
        line = _("Curve of that volume: {} ({} before)") if ofTumour else _("Mean curve: {} ({} before correction)")
        lines.append(line.format(*(_described(curves[side], found) for side in (AFTER, BEFORE))))
    if tumour:
        lines.append(_("Thresholds: {thresholds}.").format(thresholds=tumour[AFTER].thresholds))
    return Measurement(selection, traced, curves, tumour, "\n".join(lines), isBox)


def _tumourLines(tumour: dict[str, analysis.TumourVolume], highSer: float) -> list[str]:
    after, before = tumour[AFTER], tumour[BEFORE]
    lines = [_("Tumour volume: {:.2f} ml ({:.2f} ml before correction)").format(after.volume_ml, before.volume_ml)]
    if after.high_ser_ml is not None:
        line = _("With SER above {:g}: {:.2f} ml ({:.2f} ml before)")
        lines.append(line.format(highSer, after.high_ser_ml, before.high_ser_ml))
    if after.no_data_ml:
        lines.append(_("{:.2f} ml here has no data, and could not be counted.").format(after.no_data_ml))
    return lines


def _described(curve: analysis.Curve, found: analysis.Analysis) -> str:
    parts = [] if curve.peak_percent is None else [_("peak {:.0f} %").format(curve.peak_percent)]
    if kind := curve.curve_type(found.timing, found.settings):
        parts.append(str(kind))
    return ", ".join(parts) or _("no signal")
