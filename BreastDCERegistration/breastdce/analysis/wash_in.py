"""Ultrafast reading: how soon and how steeply the signal rises. Signals are `[phase, ...]`."""

import numpy as np

from breastdce.analysis.timing import Timing

ENHANCED = 0.2  # of the signal before contrast
SLOPE_SPAN_S = 4.0  # a slope over less time would be that of the noise


def wash_in(signal: np.ndarray, timing: Timing) -> tuple[np.ndarray, np.ndarray]:
    """The time to enhancement in seconds, and the maximum slope in percent a second. Both are NaN without a rise.

    `signal` runs up to the initial phase at least.
    """
    start, end = timing.baselines - 1, timing.phases[1] + 1
    at_s, pre = np.array(timing.since_injection_s)[start:end], signal[: timing.baselines].mean(0)
    rise = signal[start:end] / np.where(pre > 0, pre, np.nan) - 1
    rise[0] = 0
    stays = np.logical_and.accumulate(rise[::-1] >= ENHANCED)[::-1]  # noise crosses the level, but falls back
    first = np.maximum(stays.argmax(0), 1)
    below, above = (np.take_along_axis(rise, each[None], 0)[0] for each in (first - 1, first))
    share = (ENHANCED - below) / np.maximum(above - below, 1e-6)
    lag = int(np.clip(np.ceil(SLOPE_SPAN_S / np.diff(at_s[1:]).min(initial=np.inf)), 1, len(at_s) - 1))
    slopes = (rise[lag:] - rise[:-lag]).T / (at_s[lag:] - at_s[:-lag])
    time_s, slope = at_s[first - 1] + share * (at_s[first] - at_s[first - 1]), 100 * slopes.T.max(0)
    return np.where(stays[-1], time_s, np.nan), np.where(stays[-1], slope, np.nan)
