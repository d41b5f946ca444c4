"""Whether a volume belongs among an exam's phases, going by its pixels, when its name says otherwise or nothing."""

from collections.abc import Hashable, Mapping, Sequence
from enum import StrEnum

import numpy as np

from breastdce.io.resemblance import Resemblance, Thumbnail

MOST_COMPARED = 6
LEAST_UPTAKE = 0.1  # noise and motion give less
CLEAR_UPTAKE = 0.5  # washout alone gives less
BASELINE_SHARE = 0.2  # of an exam's whole uptake: the least between its baseline and another phase


class Role(StrEnum):
    """Worded to follow "It "."""

    STRANGER = "shows other anatomy or another contrast than the phases"
    DERIVED = "is on another scale than the phases, as a subtraction is"
    COPY = "is a copy of a phase"
    SPARE_BASELINE = "is a second scan from before the contrast"
    BASELINE = "comes before the other phases"
    LATER = "looks like a phase after the contrast"


def spread(count: int) -> list[int]:
    """Which of so many phases a volume is compared with."""
    return np.linspace(0, count - 1, min(count, MOST_COMPARED)).round().astype(int).tolist()


def roles[Key: Hashable](outsiders: Mapping[Key, Thumbnail], phases: Sequence[Thumbnail]) -> dict[Key, Role]:
    """`phases` are in order. At most one outsider becomes the baseline."""
    found, leads = {}, {}
    for key, outsider in outsiders.items():
        pairs = [Resemblance.of(phase, outsider) for phase in phases]
        if any(pair.is_copy for pair in pairs):
            found[key] = Role.COPY
        elif not any(pair.is_alike for pair in pairs):
            found[key] = Role.STRANGER
        elif not any(pair.is_alike and pair.has_like_gain for pair in pairs):
            found[key] = Role.DERIVED
        else:
            leads[key] = [-pair.uptake for pair in pairs]
    if not leads:
        return found
    first, earliest = phases[0], max(leads, key=lambda key: leads[key][0])
    if min(leads[earliest]) > max(LEAST_UPTAKE, BASELINE_SHARE * max(leads[earliest])):
        found[earliest], first = Role.BASELINE, outsiders[earliest]
    whole = max(Resemblance.of(first, phase).uptake for phase in phases)
    for key in leads.keys() - found.keys():
        is_spare = whole > LEAST_UPTAKE and Resemblance.of(first, outsiders[key]).uptake < BASELINE_SHARE * whole
        found[key] = Role.SPARE_BASELINE if is_spare else Role.LATER
    return found


def strangers(phases: Sequence[Thumbnail]) -> list[int]:
    """The phases that resemble none of the largest group of like ones. None if no two are alike."""
    groups: list[list[int]] = []
    for index, phase in enumerate(phases):
        recent = groups[-MOST_COMPARED:]
        own = [each for each in recent if any(Resemblance.of(phases[n], phase).is_alike for n in each[:-3:-1])]
        groups = [*(each for each in groups if each not in own), [*sorted(n for each in own for n in each), index]]
    largest = max(groups, key=len)
    return [index for index in range(len(phases)) if index not in largest] if len(largest) > 1 else []


def misplaced_baseline(phases: Sequence[Thumbnail]) -> int | None:
    """The phase that clearly has less contrast agent than the first, if there is one."""
    pairs = {index: Resemblance.of(phases[index], phases[0]) for index in range(1, len(phases))}
    leads = {index: pair.uptake for index, pair in pairs.items() if pair.is_alike and pair.has_like_gain}
    return max(leads, key=leads.__getitem__) if max(leads.values(), default=0) > CLEAR_UPTAKE else None
