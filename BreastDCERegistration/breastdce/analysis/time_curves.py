"""Time-intensity curves."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from breastdce.analysis.kinetics import CurveType, delayed_type
from breastdce.analysis.selection import Selection
from breastdce.analysis.timing import Timing
from breastdce.settings.analysis import AnalysisSettings

MaskedValues = tuple[np.ndarray, np.ndarray | None]
"""A phase's values, and which of them hold data; None means all."""

LEAST_RISE_PERCENT = 10  # a flatter curve is that of tissue which does not enhance, and no plateau
LEAST_SEEN = 0.9  # a mean over less of a selection than this would be that of other tissue than in the other phases


@dataclass(frozen=True)
class Curve:
    """The mean signal of some tissue in each phase."""

    signal: tuple[float | None, ...]  # None where the phase has no data there
    times_s: tuple[float, ...] | None  # None when unknown: plot against the phase number

    @property
    def enhancement_percent(self) -> tuple[float | None, ...]:
        pre = self.signal[0]
        return tuple(None if now is None or pre is None or pre <= 0 else 100 * (now - pre) / pre for now in self.signal)

    @property
    def peak_percent(self) -> float | None:
        return max((value for value in self.enhancement_percent[1:] if value is not None), default=None)

    def curve_type(self, timing: Timing, settings: AnalysisSettings) -> CurveType:
        used = [self.signal[index] for index in timing.phases]
        if None in used:
            return CurveType.NO_DATA
        if timing.late is None or (self.enhancement_percent[timing.early] or 0) < LEAST_RISE_PERCENT:
            return CurveType.NONE
        pre, early, late = np.array(used)
        return CurveType(int(delayed_type(pre, early, late, settings)))


def curves(
    phases: Iterable[MaskedValues], selections: Sequence[Selection], times_s: Sequence[float] | None
) -> list[Curve]:
    """A curve for each of `selections`, against `times_s`. `phases` is visited once, so it can be a generator."""
    means = [[_mean(values, valid, selection) for selection in selections] for values, valid in phases]
    times = None if times_s is None else tuple(map(float, times_s))
    return [Curve(signal, times) for signal in zip(*means, strict=True)]


def _mean(values: np.ndarray, valid: np.ndarray | None, selection: Selection) -> float | None:
    chosen = selection.of(values)
    seen = chosen if valid is None else chosen[selection.of(valid)]
    return float(seen.mean(dtype=float)) if len(seen) >= LEAST_SEEN * len(chosen) else None
