"""Which volumes, files or loaded ones, are the phases of an exam: by protocol, grid, time and pixels, then by name."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

from breastdce.image.grid import Grid
from breastdce.image.placement import LEAST_OVERLAP, overlap
from breastdce.io import names, phase_rules
from breastdce.io.dicom.read.times import elapsed_s
from breastdce.io.outsiders import Role, roles, spread
from breastdce.io.resemblance import Thumbnail
from breastdce.io.scans import WHOLE_EXAM_PHASES, Scan, drawbacks

LONGEST_STEP_S = 3600.0
UNREADABLE = "cannot be read"


@dataclass(frozen=True, eq=False)
class Item:
    """A volume file or a loaded volume."""

    title: str
    grid: Grid | None  # None if it is damaged
    thumbnails: Callable[[Sequence[int]], list[Thumbnail]]  # of these volumes of it; none if they are damaged
    source: Any  # whatever the caller knows it by
    count: int = 1
    scan: Scan | None = None
    times_s: Sequence[float] | None = None  # of its volumes, by the file itself
    folder: str = ""
    place: Hashable = None  # items are one set by their names only if they share this

    @property
    def is_described(self) -> bool:
        return bool(self.scan and self.scan.protocol)

    def lies_like(self, other: Item) -> bool:
        if self.grid is None or other.grid is None or self.grid.shape != other.grid.shape:
            return False
        return self.grid.matches(other.grid) or overlap(self.grid, other.grid) >= LEAST_OVERLAP

    def difference(self, other: Item) -> str:
        """In what the headers of the two disagree, names aside, or ""."""
        if not (self.scan and self.scan.protocol and other.scan and other.scan.protocol):
            return ""
        if self.scan.study != other.scan.study:
            return "patient or study"
        is_same_kind = self.scan.kind.by_header == other.scan.kind.by_header
        return self.scan.protocol.difference(other.scan.protocol) or "image type" * (not is_same_kind)


@dataclass(frozen=True)
class PhaseChoice:
    members: list[Item]  # in time order
    passed_over: dict[Item, str] = field(default_factory=dict)  # why, worded to follow "it "
    doubtful: list[Item] = field(default_factory=list)  # those of them that may be phases, at an unknown time
    is_ordered: bool = True  # by something better than chance


def phase_count(items: Sequence[Item]) -> int:
    return sum(item.count for item in items)


def exclusions(items: Sequence[Item]) -> dict[Item, str]:
    """Why each item is no phase by its header or, which pixels can overrule, by its name; or ""."""
    by_title = phase_rules.exclusions([item.title for item in items])
    return {
        item: (item.scan and item.scan.kind.exclusion) or ("" if item.is_described else reason)
        for item, reason in zip(items, by_title, strict=True)
    }


def sets_of(items: Sequence[Item]) -> list[list[Item]]:
    """Items that were acquired alike or, where that is not known, are named alike. No voxel is read."""
    by_protocol: dict[Hashable, list[list[Item]]] = defaultdict(list)
    for item in (item for item in items if item.is_described):
        groups = by_protocol[item.place, item.scan and item.scan.kind]
        own = next((each for each in groups if each[0].lies_like(item) and not each[0].difference(item)), None)
        if own:
            own.append(item)
        else:
            groups.append([item])
    sets = [part for groups in by_protocol.values() for group in groups for part in _acquisitions(group)]
    sets += _by_names([item for item in items if not item.is_described])
    if sets and max(map(phase_count, sets)) == 1:  # as with a folder for each phase
        sets = _on_one_grid(list(items))
    return sorted(map(in_order, sets), key=lambda members: min(map(items.index, members)))


def _by_names(items: Sequence[Item]) -> list[list[Item]]:
    sets = phase_rules.phase_sets(items, lambda item: item.title, lambda item: item.place, lambda item: item.count)
    parts = []
    for members in sets:  # "dyn 2 (1)" is named like "dyn 2", but does not count on from it
        countings = {item: names.counting(item.title) for item in members}
        known = Counter(countings.values())
        usual = Counter(map(len, countings.values())).most_common(1)[0][0]
        extra = [item for item, own in countings.items() if 0 < usual < len(own) and known[own[:usual]]]
        parts += [[item for item in members if item not in extra], *([item] for item in extra)]
    return parts


def _acquisitions(group: list[Item]) -> list[list[Item]]:
    """Two long series are two exams, and so are two images of one moment."""
    if sum(item.count >= WHOLE_EXAM_PHASES for item in group) > 1:
        return [[item] for item in group]
    moments = {item: (item.scan.start_s, *(item.scan.offsets_s or ())) for item in group if item.scan}
    if len(set(moments.values())) in (1, len(group)):
        return [group]
    repeats: dict[int, list[Item]] = defaultdict(list)
    seen: Counter[object] = Counter()
    for item in sorted(group, key=lambda item: (item.scan and item.scan.series_number) or 0):
        repeats[seen[moments[item]]].append(item)
        seen[moments[item]] += 1
    return list(repeats.values())


def _on_one_grid(items: list[Item]) -> list[list[Item]]:
    def fellows(item: Item) -> list[Item]:
        return [
            other for other in items if other.grid is None or (item.lies_like(other) and not item.difference(other))
        ]

    largest = max(map(fellows, items[: 2 * WHOLE_EXAM_PHASES]), key=len)
    if len(largest) < 2 and not any(item.is_described for item in items):
        return [items]
    return [largest or items[:1], *([item] for item in items if item not in (largest or items[:1]))]


def times_of(items: Sequence[Item]) -> list[float] | None:
    """Seconds from the first volume of the first item to each volume, if every one is known and they rise."""
    times_s = _volume_times(items)
    if times_s is None or not all(0 < later - earlier <= LONGEST_STEP_S for earlier, later in pairwise(times_s)):
        return None
    return [round(time_s - times_s[0], 6) for time_s in times_s]


def _volume_times(items: Sequence[Item]) -> list[float] | None:
    """A trigger time counts from its series' start. dcm2niix leaves out one of zero, and at times the start too."""
    starts_s = [item.scan.start_s if item.scan else None for item in items]
    is_one_series = len({item.scan and item.scan.series_number for item in items}) == 1
    is_counted = len(set(starts_s)) < len(items) or len(items) == 1
    if None in starts_s and not (is_one_series and set(starts_s) == {None}):
        return None
    times_s = []
    for item, start_s in zip(items, starts_s, strict=True):
        stated_s = item.scan.offsets_s if item.scan and (is_counted or item.count > 1) else None
        is_true = not (item.scan and item.scan.step_is_a_mean and item.count > 2)
        offsets_s = stated_s or ([0.0] if item.count == 1 else item.times_s if is_true else None)
        if offsets_s is None:
            return None
        times_s += [elapsed_s(start_s or 0.0, starts_s[0] or 0.0) + offset_s for offset_s in offsets_s]
    return times_s


def in_order(items: Sequence[Item]) -> list[Item]:
    """By the clock, else by series number, else by name."""
    named = sorted(items, key=_natural_place)
    if _is_numbered(named):
        named.sort(key=lambda item: (not _says_before_contrast(item), item.scan and item.scan.series_number))
    starts_s = _starts(named)
    return sorted(named, key=dict(zip(named, starts_s, strict=True)).__getitem__) if starts_s else named


def _natural_place(item: Item) -> tuple[object, ...]:
    later, name = names.natural_order(item.title)
    return later, names.natural_order(item.folder), name


def _is_numbered(items: Sequence[Item]) -> bool:
    return len({item.scan and item.scan.series_number for item in items} - {None}) == len(items)


def _says_before_contrast(item: Item) -> bool:
    return names.says_before_contrast(item.scan.description if item.scan and item.is_described else item.title)


def has_ordering_headers(items: Sequence[Item]) -> bool:
    return len(items) == 1 or _is_numbered(items) or _starts(items) is not None


def _starts(items: Sequence[Item]) -> list[float] | None:
    """When each item began, if all differ and lie within hours."""
    firsts = [item if item.count == 1 else _first_of(item) for item in items]
    starts_s = _volume_times(firsts)
    if starts_s is None or len(set(starts_s)) < len(items) or max(starts_s) - min(starts_s) > 2 * LONGEST_STEP_S:
        return None
    return starts_s


def _first_of(item: Item) -> Item:
    return replace(item, count=1, scan=item.scan and replace(item.scan, offsets_s=None))


def preferred(sets: Sequence[list[Item]]) -> list[Item] | None:
    """The set that has the fewest drawbacks, if headers describe all of them as of one study."""
    ranks = []
    for members in sets:
        first, scan = members[0], members[0].scan
        if not (scan and scan.protocol and first.grid) or "study" in first.difference(sets[0][0]):
            return None
        against = drawbacks(scan.kind, scan.protocol, first.grid.shape[0], phase_count(members), times_of(members))
        ranks.append((*against.values(), scan.protocol.echo_ms if first.lies_like(sets[0][0]) else 0))
    is_decided = ranks.count(min(ranks)) == 1 and len({members[0].place for members in sets}) == 1
    return sets[ranks.index(min(ranks))] if is_decided else None


def completed(members: list[Item], others: Sequence[Item], excluded: dict[Item, str]) -> PhaseChoice:
    """With those of the `others` that prove to be phases. `excluded` is what `exclusions` said."""
    first = next((item for item in members if item.grid), members[0])
    passed_over: dict[Item, str] = {}
    suspects = []
    for item in others:
        if item.scan and item.scan.kind.by_header.exclusion:
            continue
        if item.grid is None:
            passed_over |= {} if excluded[item] else {item: UNREADABLE}
        elif not item.lies_like(first):
            passed_over |= {} if excluded[item] or item.is_described else {item: "lies on another grid than the phases"}
        elif differing := item.difference(first):
            passed_over |= {} if excluded[item] else {item: f"differs from the phases in its {differing}"}
        else:
            suspects.append(item)
    suspects = _without_parallel_sets(suspects, members)
    found = _roles(suspects, members)
    passed_over |= {
        item: role
        for item, role in found.items()
        if not (excluded[item] and role in (Role.STRANGER, Role.DERIVED, Role.COPY))
    }
    baseline = [item for item, role in found.items() if role == Role.BASELINE]
    later = [item for item, role in found.items() if role == Role.LATER]
    joining = later if _orders(every := [*members, *later], baseline) else []
    ordered = in_order(every if joining else members)
    doubtful = [item for item in passed_over if passed_over[item] in (Role.LATER, UNREADABLE) and item not in joining]
    ordered = in_order([*baseline, *ordered]) if _starts([*baseline, *ordered]) else [*baseline, *ordered]
    passed_over = {item: reason for item, reason in passed_over.items() if item not in ordered}
    return PhaseChoice(ordered, passed_over, doubtful, is_ordered=_orders(members, baseline, by_family=True))


def _without_parallel_sets(items: list[Item], members: list[Item]) -> list[Item]:
    """Without the other reconstructions of the exam: those of its moments or, with no clock, of its length."""
    is_timed, parallel = len(members) > 1 and _starts(members), set()
    sizes = Counter(item.scan.kind for item in items if item.scan for _ in range(item.count))
    for item in items:
        if item.scan and item.is_described and sizes[item.scan.kind] > 1:
            is_as_long = sizes[item.scan.kind] >= max(phase_count(members), WHOLE_EXAM_PHASES)
            if not _starts([*members, item]) if is_timed else is_as_long:
                parallel.add(item.scan.kind)
    return [item for item in items if not (item.scan and item.scan.kind in parallel)]


def _roles(outsiders: Sequence[Item], members: list[Item]) -> dict[Item, str]:
    if not outsiders:
        return {}
    volumes = [(item, index) for item in members for index in range(item.count)]
    sample = [volumes[number] for number in spread(len(volumes))]
    wanted = {item: [index for own, index in sample if own is item] for item, _ in sample}
    phases = [each for item, indices in wanted.items() for each in item.thumbnails(indices)]
    thumbnails = {item: each for item in outsiders for each in item.thumbnails([0])}
    return dict.fromkeys(outsiders, UNREADABLE) | dict(roles(thumbnails, phases) if phases else {})


def _orders(items: Sequence[Item], baseline: Sequence[Item], by_family: bool = False) -> bool:
    """Whether headers, or names that count on from one another, put the items in order."""
    if has_ordering_headers(items):
        return True
    is_one_family = len({names.family(item.title) for item in items}) == 1
    later = [item for item in in_order(items) if not _says_before_contrast(item)]
    countings = [names.counting(f"{item.folder} {item.title}") for item in later]
    if len(later) < 2 or (by_family and is_one_family and len(set(countings)) == len(later)):
        return len(items) - len(later) + len(baseline) < 2 or is_one_family
    steps = [next((b - a for a, b in zip(*pair, strict=False) if a != b), 0) for pair in pairwise(countings)]
    return set(steps) == {1}
