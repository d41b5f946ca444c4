"""What is said of how an exam was measured."""

from collections.abc import Sequence

from breastdce.analysis.findings import BreastSummary
from breastdce.analysis.protocol import Protocol
from breastdce.analysis.timing import ONE_PHASE, Timing
from breastdce.correction.result import Correction
from breastdce.correction.verdict import sided

NOTABLE_ML = 1.0
MARKED_PERCENT = 50


def no_tumour_volume(correction: Correction, timing: Timing) -> str:
    """Why none can be given, if so."""
    causes = {
        "the exam has no usable pre-contrast phase": not correction.exam.has_baseline,
        "the exam is a single slice": 1 in correction.grid.shape,
        "the files hold no voxel size": not correction.exam.has_geometry,
        "the series ends before the trials' early phase": not timing.reaches_early,
    }
    return next((cause for cause, holds in causes.items() if holds), "")


def warnings_of(protocol: Protocol, timing: Timing, breasts: Sequence[BreastSummary]) -> list[str]:
    """How the exam differs from the usual, and what was done about it."""
    warnings = []
    if not protocol.has_uptake:
        warnings.append(
            "Nothing enhances, not even a vessel. The injection has failed, or the first phase is not pre-contrast. "
            "This exam cannot show a cancer."
        )
    if protocol.baselines > 1:
        warnings.append(f"Phases 0 to {protocol.baselines - 1} are pre-contrast, and their mean is the baseline.")
    for index in range(1, len(protocol.gains)):
        if (step := protocol.gains[index] / protocol.gains[index - 1]) != 1:
            warnings.append(
                f"The scanner's gain changed by a factor of {step:.2f} at phase {index}. Curves, kinetic maps and "
                "figures allow for it. The phases and their subtractions do not."
            )
    if timing.late is None and timing.no_late != ONE_PHASE:
        warnings.append(f"There is no SER and no delayed curve type, because {timing.no_late}.")
    for breast in breasts:
        if (breast.background_percent or 0) >= MARKED_PERCENT:
            warnings.append(
                f"The gland of the {sided(breast.side, 'breast')} enhances by {breast.background_percent:.0f} %. "
                "A lesion that is not clearly brighter cannot be told from it."
            )
    return warnings


def notes_of(correction: Correction, timing: Timing, no_data_ml: float) -> list[str]:
    if not correction.exam.has_baseline:
        return [
            "The exam has no usable pre-contrast phase, so enhancement, regions and tumour volume are not measured."
        ]
    late = "" if timing.late is None else f" and the late one is phase {timing.late}"
    notes = [f"The early phase is phase {timing.early}{late}: {timing.reason}."]
    if timing.phases[1] != timing.early:
        notes.append(f"Curve types start from phase {timing.initial}, the last in the first 2 minutes.")
    if correction.exam.times_s is None:
        notes.append("The phase times are unknown. Until you give them, curves are drawn against the phase number.")
    if cause := no_tumour_volume(correction, timing):
        within = " A region's volume is that within the slice." * (1 in correction.grid.shape)
        notes.append(f"There is no tumour volume, because {cause}.{within}")
    if no_data_ml >= NOTABLE_ML:
        notes.append(
            f"{no_data_ml:.0f} ml of the breast has no data in at least one of these phases, usually because it moved "
            "out of the field of view. Nothing can be said about enhancement there."
        )
    return notes
