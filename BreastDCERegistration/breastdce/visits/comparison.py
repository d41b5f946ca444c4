"""Two visits, put in order, aligned and compared."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from breastdce import views
from breastdce._runtime.threads import serial_blas
from breastdce.analysis.whole_exam import analysed_again
from breastdce.correction.alignment import aligned
from breastdce.correction.result import Correction
from breastdce.correction.verdict import Verdict
from breastdce.errors import InputError
from breastdce.progress import Progress, ProgressCallback
from breastdce.transform.protocol import Transform
from breastdce.transform.warp import resample
from breastdce.visits.bridge import Way
from breastdce.visits.changes import Change
from breastdce.visits.pairing import paired, unpaired
from breastdce.visits.visit import Visit

OF_ONE_EXAM = ("baselines", "injection_s", "early_phase", "late_phase")  # these settings are no part of the rule
NOTABLE_S = 45.0

UNDATED = "The studies' dates are unknown or equal, so the visits are taken in the order given."
SWAPPED = "The visits were given in the other order. Their dates decide."
ONE_RULE = "The visits had been measured with different thresholds. Here both have those of the earlier one."


@dataclass(frozen=True, eq=False)
class Comparison:
    earlier: Visit
    later: Visit
    motion: Transform  # from a point of the later visit to the same tissue in the earlier one
    verdict: Verdict
    changes: list[Change]
    notes: tuple[str, ...]

    @cached_property
    def earlier_subtraction(self) -> tuple[np.ndarray, np.ndarray]:
        """The early one, on the later visit's grid and scale of signal; and which of its voxels hold data."""
        visit, signals = self.earlier, self.earlier.signals
        scale = self.later.phases.breast.bright(self.later.signals.pre) / visit.phases.breast.bright(signals.pre)
        values = views.subtraction(signals.pre, signals.early, signals.valid) * np.float32(scale)
        moved, valid = resample(values, visit.grid, self.motion)
        return moved * valid, valid


def _in_order(first: Correction, second: Correction) -> tuple[bool, list[str]]:
    """Whether the dates leave the two as they are, and what to say of it."""
    one, other = first.exam.study, second.exam.study
    if one.code and one.code == other.code:
        raise InputError("Both results are of one study. Give the results of two visits.")
    if not one.date or not other.date or one.date == other.date:
        return True, [UNDATED]
    return one.date < other.date, [SWAPPED] * (one.date > other.date)


def compare_visits(first: Visit, second: Visit, *, progress: ProgressCallback | None = None) -> Comparison:
    """The studies' dates say whether `first` or `second` is the earlier one. `progress` is as for `register`."""
    report, (is_ordered, notes) = Progress(progress), _in_order(first.correction, second.correction)
    earlier, later = (first, second) if is_ordered else (second, first)
    rule = earlier.analysis.settings.changed({name: getattr(later.analysis.settings, name) for name in OF_ONE_EXAM})
    if rule != later.analysis.settings:
        later, notes = (
            Visit(later.correction, analysed_again(later.correction, later.analysis, rule)),
            [*notes, ONE_RULE],
        )
    with serial_blas():
        motion, _, verdict = aligned(
            later.without_lesions(), earlier.without_lesions(), later.correction.anatomy, report.part(0, 0.8)
        )
    report(0.8, "Pairing the lesions")
    if verdict.kind == "unreliable":
        changes = unpaired(earlier, later, "the visits could not be aligned")
    else:
        changes = paired(earlier, later, Way.of(motion, earlier.grid).reversed())
    return Comparison(earlier, later, motion, verdict, changes, (*notes, *_differences(earlier, later)))


def _differences(earlier: Visit, later: Visit) -> list[str]:
    """Those of protocol, which change a tumour volume by themselves."""
    analyses = {"earlier": earlier.analysis, "later": later.analysis}
    notes = [f"At the {when} visit: {warning}" for when, each in analyses.items() for warning in each.warnings]
    times_s = [at[each.timing.early] for each in analyses.values() if (at := each.timing.since_injection_s)]
    if len(times_s) == 2 and np.ptp(times_s) > NOTABLE_S:
        notes.append(
            "The early phases are {:.0f} and {:.0f} s after the injection, which alone can change a volume.".format(
                *times_s
            )
        )
    if {each.protocol.fat_suppressed for each in analyses.values()} == {True, False}:
        notes.append("Fat is suppressed at one visit only, which alone can change a volume.")
    return notes
