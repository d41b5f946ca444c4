"""Which phases the figures rest on. BI-RADS and the I-SPY trials each have a rule of their own."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from breastdce.errors import SettingsError
from breastdce.exam import Exam
from breastdce.settings.analysis import AnalysisSettings

EARLY_S, LATE_S = 150, 450  # of the I-SPY trials
INITIAL_S = 120  # BI-RADS's initial phase ends here, and its delayed one begins
LEAST_DELAY_S = 45  # from the initial phase to the late one
ULTRAFAST_STEP_S = 20
UNTIMED_INITIAL, MOST_UNTIMED = 5, 12  # without times, the first of so many phases is the initial one; and their limit

ONE_PHASE = "there is only one phase after contrast"
TOO_SHORT = "the series ends before the delayed phase, which begins 2 minutes after the injection"
UNTIMED = "the times are unknown, and so many phases may lie only seconds apart"


@dataclass(frozen=True)
class Timing:
    early: int  # of the trials' rule
    late: int | None
    reason: str  # how they were chosen, in plain words
    initial: int = 0  # BI-RADS's, where 0 stands for the early one
    no_late: str = ONE_PHASE  # why, if there is none
    baselines: int = 1
    since_injection_s: tuple[float, ...] | None = None  # of each phase's middle; a baseline is drawn at 0 or before
    is_ultrafast: bool = False
    skipped: tuple[int, ...] = ()  # unreliable phases that no figure needs, and so none may use

    @property
    def phases(self) -> list[int]:
        """The phases that curve types rest on."""
        return [0, self.initial or self.early, *self._late]

    @property
    def trial_phases(self) -> list[int]:
        """The phases that PE, SER and tumour volume rest on."""
        return [0, self.early, *self._late]

    @property
    def used(self) -> list[int]:
        return sorted({*range(self.baselines), *self.phases, self.early})

    @property
    def reaches_early(self) -> bool:
        """Whether an ultrafast series lasts long enough to have the trials' early phase."""
        return not (self.is_ultrafast and self.no_late == TOO_SHORT and self.late is None)

    @property
    def _late(self) -> list[int]:
        return [] if self.late is None else [self.late]


def choose_phases(
    count: int,
    times_s: Sequence[float] | None,
    settings: AnalysisSettings,
    duration_s: float | None = None,
    baselines: int = 1,
    in_heart: int | None = None,
) -> Timing:
    """The phases that `settings` name, else those that the two rules give.

    `times_s` are the starts of the `count` phases, of which the first `baselines` have no contrast in the breast.
    Time counts from the injection in `settings`, or else from the start of the next phase, or of phase `in_heart` in
    an ultrafast series. Without `duration_s`, a phase is taken to last as long as the shortest step after contrast.
    """
    early, late, first, last = settings.early_phase, settings.late_phase, baselines, count - 1
    if first > last:
        raise SettingsError(f"The exam has {count} phases, so at most {last} come before the contrast.")
    if max(early, late) > last or any(0 < asked < first for asked in (early, late)):
        raise SettingsError(f"Choose an early and a late phase from {first} to {last}, the phases after contrast.")
    if late and late <= max(early, first):
        raise SettingsError(f"The late phase, {late}, must follow the early one. Choose a later one, or 0 for either.")
    if times_s is None:
        if settings.injection_s:
            raise SettingsError("The time of the injection needs the times of the phases. Give those.", times_s=None)
        timing = _untimed(first, last, early, late)
    else:
        starts_s = np.asarray(times_s, float) - times_s[0]
        if settings.injection_s > starts_s[last]:
            raise SettingsError(f"The injection must come before the last phase starts, at {starts_s[last]:g} s.")
        steps_s = np.diff(starts_s[first:])
        is_ultrafast = len(steps_s) > 1 and bool(steps_s[:2].max() <= ULTRAFAST_STEP_S)
        injection_s = settings.injection_s or starts_s[in_heart if is_ultrafast and in_heart else first]
        halves_s = np.full(count, (duration_s or (steps_s.min() if len(steps_s) else 0)) / 2)
        since_s = starts_s + np.minimum(halves_s, np.diff(starts_s, append=np.inf) / 2) - injection_s
        since_s[:first] -= min(since_s[first - 1], 0) if is_ultrafast else since_s[first - 1]
        timing = replace(_timed(since_s, first, early, late), is_ultrafast=is_ultrafast)
    return replace(timing, baselines=first, reason="set by the user" if early or late else timing.reason)


def check_settings(exam: Exam, settings: AnalysisSettings) -> None:
    """Refuse what is impossible whatever the images show."""
    choose_phases(len(exam.phases), exam.times_s, settings, baselines=settings.baselines or 1)


def _untimed(first: int, last: int, early: int, late: int) -> Timing:
    after = last - first + 1
    early = early or min(first + (after - 1) // UNTIMED_INITIAL, late - 1 if late else last)
    if early == last or (after > MOST_UNTIMED and not late):
        return Timing(early, None, "the times are unknown", early, ONE_PHASE if early == last else UNTIMED)
    return Timing(early, late or last, "going by their order, because the times are unknown", early)


def _timed(since_s: np.ndarray, first: int, asked: int, late: int) -> Timing:
    def nearest(target_s: float, candidates: range) -> int:
        return min(candidates, key=lambda index: abs(since_s[index] - target_s))

    last, reason = len(since_s) - 1, f"the nearest to {EARLY_S} s and {LATE_S} s after the injection"
    times = tuple(since_s.round(2).tolist())
    if first == last or asked == last:
        return Timing(last, None, ONE_PHASE, last, since_injection_s=times)
    early = asked or nearest(EARLY_S, range(first, late or last))
    initial = asked or max([first, *(index for index in range(first, early + 1) if since_s[index] <= INITIAL_S)])
    if not late and (since_s[last] <= INITIAL_S or since_s[last] - since_s[initial] < LEAST_DELAY_S):
        return Timing(asked or last, None, "it is the last", asked or last, TOO_SHORT, since_injection_s=times)
    return Timing(early, late or nearest(LATE_S, range(early + 1, last + 1)), reason, initial, since_injection_s=times)
