"""Time-intensity curves, and what BI-RADS and ultrafast reading make of one."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from breastdce.analysis.kinetics import CurveType, delayed_type
from breastdce.analysis.protocol import MaskedValues, Protocol
from breastdce.analysis.timing import Timing
from breastdce.image.selection import Selection
from breastdce.settings.analysis import AnalysisSettings

LEAST_RISE_PERCENT = 10  # a flatter curve is that of tissue which does not enhance, and no plateau
LEAST_SEEN = 0.9  # a mean over less of a selection than this would be that of other tissue than in the other phases
MEDIUM_PERCENT, FAST_PERCENT = 50, 100
BEND = 2.5  # the wash-in goes on while the curve is so many times as steep as it is afterwards
POOLED_S = 20.0  # frames as close as this are averaged before a type is read


@dataclass(frozen=True)
class Curve:
    """The mean signal of some tissue in each phase."""

    signal: tuple[float | None, ...]  # None where the phase has no data there
    times_s: tuple[float, ...] | None  # None when unknown: plot against the phase number
    baselines: int = 1

    @property
    def baseline(self) -> float | None:
        known = [value for value in self.signal[: self.baselines] if value is not None]
        return sum(known) / len(known) if known else None

    @property
    def enhancement_percent(self) -> tuple[float | None, ...]:
        pre = self.baseline
        return tuple(None if now is None or pre is None or pre <= 0 else 100 * (now - pre) / pre for now in self.signal)

    @property
    def peak_percent(self) -> float | None:
        return max((value for value in self.enhancement_percent[1:] if value is not None), default=None)

    def curve_type(self, timing: Timing, settings: AnalysisSettings) -> CurveType:
        if self.baseline is None or any(self.signal[index] is None for index in timing.phases[1:]):
            return CurveType.NO_DATA
        if timing.late is None:
            return CurveType.NONE
        turn = self.turn(timing, settings)
        if (self.enhancement_percent[turn] or 0) < LEAST_RISE_PERCENT:
            return CurveType.NONE
        signal = pooled(np.array(self.signal), timing)
        return CurveType(int(delayed_type(np.array(self.baseline), signal[turn], signal[timing.late], settings)))

    def turn(self, timing: Timing, settings: AnalysisSettings) -> int:
        """The phase against which the late one is judged: the peak of a washout, or else where the wash-in ends."""
        index, late = timing.phases[1], timing.late
        if late is None or settings.early_phase:
            return index
        signal = pooled(np.array(self.signal), timing)
        peak = timing.baselines + int(np.nanargmax(signal[timing.baselines : late]))
        if delayed_type(np.array(self.baseline), signal[peak], signal[late], settings) == CurveType.WASHOUT:
            return peak
        at = np.asarray(timing.since_injection_s or range(len(signal)), float)
        latest = timing.early if timing.since_injection_s else index + 1
        while index < min(latest, late - 1):
            step, rest = (np.diff(signal[pair]) / np.diff(at[pair]) for pair in ([index, index + 1], [index + 1, late]))
            if not step > BEND * np.maximum(rest, 0):
                break
            index += 1
        return index

    def initial_percent(self, timing: Timing) -> float | None:
        """The highest enhancement up to BI-RADS's initial phase."""
        percents = without_skipped(np.array(self.enhancement_percent), timing)[timing.baselines : timing.phases[1] + 1]
        return max(percents[~np.isnan(percents)].tolist(), default=None)


def initial_class(percent: float) -> str:
    return "slow" if percent < MEDIUM_PERCENT else "medium" if percent <= FAST_PERCENT else "fast"


def pooled(signal: np.ndarray, timing: Timing) -> np.ndarray:
    """`[phase, ...]`, with NaN for a skipped phase. Frames after contrast are averaged with those seconds from them."""
    signal = without_skipped(signal, timing)
    if not timing.is_ultrafast:
        return signal
    at_s, is_after = np.array(timing.since_injection_s), np.arange(len(signal)) >= timing.baselines
    groups = (np.ma.masked_invalid(signal[is_after & (np.abs(at_s - now_s) <= POOLED_S)]) for now_s in at_s[is_after])
    return np.array([*signal[~is_after], *(np.ma.filled(group.mean(0), np.nan) for group in groups)])


def without_skipped(signal: np.ndarray, timing: Timing) -> np.ndarray:
    signal = np.array(signal, float)
    signal[list(timing.skipped)] = np.nan
    return signal


def curves(
    phases: Iterable[MaskedValues],
    selections: Sequence[Selection],
    times_s: Sequence[float] | None,
    protocol: Protocol | None = None,
) -> list[Curve]:
    """A curve for each of `selections`, against `times_s`, on the gain and with the baselines of `protocol`.

    `phases` is visited once, so it can be a generator.
    """
    protocol = protocol or Protocol()
    return [mean_curve(each, times_s, protocol.baselines) for each in voxel_curves(phases, selections, protocol)]


def voxel_curves(
    phases: Iterable[MaskedValues], selections: Sequence[Selection], protocol: Protocol
) -> list[np.ndarray]:
    """For each selection `[phase, voxel]`, which is NaN where there is no data."""

    def picked(index: int, values: np.ndarray, valid: np.ndarray | None, selection: Selection) -> np.ndarray:
        signal = (selection.of(values) / protocol.gain(index)).astype(np.float32)
        return signal if valid is None else np.where(selection.of(valid), signal, np.float32("nan"))

    rows = [[picked(index, *phase, selection) for selection in selections] for index, phase in enumerate(phases)]
    return [np.array(each) for each in zip(*rows, strict=True)]


def mean_curve(voxels: np.ndarray, times_s: Sequence[float] | None, baselines: int) -> Curve:
    seen = [row[~np.isnan(row)] for row in voxels]
    signal = (float(row.mean(dtype=float)) if len(row) >= LEAST_SEEN * voxels.shape[1] else None for row in seen)
    return Curve(tuple(signal), None if times_s is None else tuple(map(float, times_s)), baselines)
