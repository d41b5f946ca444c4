"""Which phases are the early and the late one."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from breastdce.errors import SettingsError
from breastdce.settings.analysis import AnalysisSettings

EARLY_S, LATE_S = 150, 450  # of the I-SPY trials, from the start of the first phase after contrast


@dataclass(frozen=True)
class Timing:
    early: int
    late: int | None  # None when no phase follows the early one
    reason: str  # how they were chosen, in plain words

    @property
    def phases(self) -> list[int]:
        """The phases that kinetics rest on."""
        return [0, self.early] if self.late is None else [0, self.early, self.late]


def choose_phases(
    count: int, times_s: Sequence[float] | None, settings: AnalysisSettings, duration_s: float | None = None
) -> Timing:
    """The phases that `settings` name, else those whose middles are nearest 150 s and 450 s.

    `times_s` are the starts of the `count` phases. Without `duration_s`, a phase is taken to last until the next
    starts, at the shortest such step after contrast. With unknown times, the first and last after contrast are used.
    """
    early, late, last = settings.early_phase, settings.late_phase, count - 1
    if max(early, late) > last:
        raise SettingsError(f"The exam has no phase {max(early, late)}. Choose early and late phases from 1 to {last}.")
    if late and late <= max(early, 1):
        raise SettingsError(f"The late phase, {late}, must follow the early one. Choose a later one, or 0 for either.")
    if last == 1:
        return Timing(1, None, "there is only one phase after contrast, so there is no SER and no curve type")
    if times_s is None:
        middles_s = None
    else:
        starts_s = np.asarray(times_s, float)
        middles_s = starts_s - starts_s[1] + (duration_s or np.diff(starts_s[1:]).min()) / 2

    def nearest(target_s: float, candidates: range, otherwise: int) -> int:
        return otherwise if middles_s is None else min(candidates, key=lambda index: abs(middles_s[index] - target_s))

    if early or late:
        reason = "set by the user"
    elif last == 2:
        reason = "the only two after contrast"
    elif middles_s is None:
        reason = "the first and last after contrast, because the times are unknown"
    else:
        reason = f"the nearest to {EARLY_S} s and {LATE_S} s from the start of the first phase after contrast"
    early = early or nearest(EARLY_S, range(1, late or last), 1)
    return Timing(early, None if early == last else late or nearest(LATE_S, range(early + 1, count), last), reason)
