"""What the names and labels of volumes say about the phases of an exam: one set of rules for files and nodes."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence

import numpy as np

from breastdce.io import names
from breastdce.io.dicom.read.kinds import kind_of
from breastdce.io.options import SECONDS_IN

MASK = "a mask or segmentation"
PLAUSIBLE_STEP_S = (1.5, 1800.0)  # a step of 1 is a default, and a smaller one the repetition time
_MASK_WORDS = {"mask", "masks", "seg", "segmentation", "segmentations", "label", "labels", "labelmap", "roi", "voi"}
_MAP_WORDS = {"sub", "subtraction", "mip", "ser", "adc"}


def exclusions(titles: Sequence[str]) -> list[str]:
    """Why each name is not that of a phase, or "". A word that every name has says nothing."""
    words = [set(names.words(re.sub(r"^sub-", "", title))) for title in titles]  # in BIDS, "sub-" is the subject
    shared, families = set.intersection(*words or [set()]), Counter(map(names.family, titles))

    def reason(title: str, own: set[str]) -> str:
        if own & (_MASK_WORDS | _MAP_WORDS):
            return MASK if own & _MASK_WORDS else "a subtraction or another derived map, by its name"
        has_peers = max(families.values()) > 1 == families[names.family(title)]  # "t2" may follow "t0" and "t1"
        return kind_of((), title, 1, "").exclusion if has_peers else ""

    return [reason(title, own - shared) for title, own in zip(titles, words, strict=True)]


def phase_sets[Named](
    items: Sequence[Named],
    title: Callable[[Named], str],
    place: Callable[[Named], Hashable] = lambda item: None,
    count: Callable[[Named], int] = lambda item: 1,
) -> list[list[Named]]:
    """The items of one `place` whose names differ only as those of phases do. Each holds `count` volumes."""

    def exams_in(family: list[Named]) -> list[list[Named]]:
        """Part "case1_0, case1_1, case2_0, case2_1" by the first number that varies, and 4D items from each other."""
        if sum(count(item) > 1 for item in family) > 1:
            return [[item] for item in family]
        if any(count(item) > 1 for item in family):  # volumes beside a 4D item are its own phases, but for a baseline
            joined = [item for item in family if count(item) > 1 or names.says_before_contrast(title(item))]
            return [joined, rest] if (rest := [item for item in family if item not in joined]) else [joined]
        for column in zip(*(re.findall(r"\d+", title(item)) for item in family), strict=False):
            sizes = Counter(column)
            if len(sizes) > 1 and min(sizes.values()) > 1:
                return [[item for item, own in zip(family, column, strict=True) if own == number] for number in sizes]
        return [family]

    families = defaultdict(list)
    for item in items:
        families[place(item), names.family(title(item))].append(item)
    return [part for family in families.values() for part in exams_in(family)]


def is_after_contrast(title: str, titles: Sequence[str]) -> bool:
    """By its own name. A name that all phases share, such as "dyn post", says nothing of the first."""
    return len(set(titles)) > 1 and names.says_after_contrast(title)


def even_times(step_s: float, count: int) -> list[float] | None:
    """The times that a fourth spacing stands for, if it can be the time between phases."""
    return plausible_times([index * step_s for index in range(count)])


def plausible_times(times_s: Sequence[float | None]) -> list[float] | None:
    """Seconds from the first, if all are known and rise as the times of phases do."""
    known = np.array(times_s, float)
    if len(known) < 2 or not np.isfinite(known).all() or (steps_s := np.diff(known)).min() <= 0:
        return None
    is_plausible = PLAUSIBLE_STEP_S[0] <= np.median(steps_s) <= PLAUSIBLE_STEP_S[1]
    return (known - known[0]).round(6).tolist() if is_plausible else None


def labelled_times(labels: Sequence[str], unit: str, count: int) -> list[float] | None:
    """From the index of one of Slicer's sequences or multi-volumes. Its default, 0, 1, 2 "s", is not plausible."""
    try:
        times_s = [float(label) * SECONDS_IN[unit.strip().lower()] for label in labels if label.strip()]
    except (ValueError, KeyError):  # the index is text, or is not a time
        return None
    return plausible_times(times_s) if unit.strip() and len(times_s) == count else None
