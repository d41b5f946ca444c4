"""Joining stacks into sets of phases. The same rule covers a series per phase, one series, and pre-contrast apart."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from breastdce.image.placement import LEAST_OVERLAP, overlap
from breastdce.io import names
from breastdce.io.dicom.read.frames import Frame, Series, read_tags
from breastdce.io.dicom.read.pixels import fingerprints
from breastdce.io.dicom.read.times import DAY_S, elapsed_s
from breastdce.io.dicom.read.vendors import vendor_of
from breastdce.io.dicom.select.clocks import Timeline, stamp, timeline
from breastdce.io.dicom.select.volumes import DicomVolume, Stack
from breastdce.io.found import counted, listed, size_text
from breastdce.io.scans import WHOLE_EXAM_PHASES, alike

LEAST_AXIS_COSINE = 0.9  # a slab planned anew may be tilted, but is not in another plane
LONGEST_PAUSE_S = 2 * 3600


@dataclass(eq=False)
class PhaseSet:
    stacks: list[Stack]
    in_given_order: bool = False

    @property
    def first(self) -> Frame:
        return self.stacks[0].first

    @property
    def volume_count(self) -> int:
        return sum(len(stack.volumes) for stack in self.stacks)

    @property
    def series(self) -> list[Series]:
        return list(dict.fromkeys(volume.stack.first.series for volume in self.timeline.volumes))

    @cached_property
    def timeline(self) -> Timeline:
        """Asked for only when the set is complete."""
        volumes = _completed(_without_resent([volume for stack in self.stacks for volume in stack.volumes]))
        trigger_first = len(volumes) > 1 and vendor_of(read_tags(self.first.file)).trigger_time_is_best
        return timeline(volumes, trigger_first=trigger_first, in_given_order=self.in_given_order)

    def __str__(self) -> str:
        series, volumes = self.series, self.timeline.volumes
        name = str(series[0]) + (f" and {listed([each.number for each in series[1:]])}" if series[1:] else "")
        marks = ", ".join(filter(None, [self.first.kind.text, _slab_text(volumes[0]) * self.stacks[0].is_slab]))
        kind = f" ({marks})" if marks else ""
        return f"{name}{kind}, {counted(len(volumes), 'phase')} of {size_text(volumes[0].grid.shape)}"


def _slab_text(volume: DicomVolume) -> str:
    grid = volume.grid
    axis = int(np.argmax(np.abs(grid.axes_lps[:, 0])))
    centre_mm = grid.index_to_lps((np.array(grid.shape) - 1) / 2)[axis]
    way = (("right", "left"), ("front", "back"), ("feet", "head"))[axis][int(centre_mm > 0)]
    return f"the slab {abs(centre_mm):.0f} mm towards the patient's {way}"


def sets_of(stacks: Sequence[Stack]) -> list[PhaseSet]:
    """Join the surest partners first, so that left and right, or two protocols, each find their own."""
    buckets = defaultdict(list)
    for stack in sorted(stacks, key=lambda stack: (stack.first.series.study, stack.first.series.number or 0)):
        buckets[stack.first.series.study, stack.first.kind].append(PhaseSet([stack]))
    found = []
    for sets in buckets.values():
        for belongs in (_named_alike_in_one_place, _renamed_in_one_place, _named_alike_on_another_grid):
            sets = _joined(sets, belongs)
        found += [part for whole in sets for part in _acquisition_groups(whole)]
    return sorted(found, key=lambda each: (each.first.series.study, each.first.series.number or 0))


def difference(first: Stack, second: Stack) -> str:
    """The first thing found in which two stacks were not acquired alike, or ""."""
    if np.abs(first.volumes[0].grid.axes_lps[:, 0] @ second.volumes[0].grid.axes_lps[:, 0]) < LEAST_AXIS_COSINE:
        return "plane"
    return first.first.protocol.difference(second.first.protocol) or "image type" * (
        first.first.kind != second.first.kind
    )


def simultaneous(volumes: Sequence[DicomVolume]) -> bool:
    """Whether the volumes are several images of each of several moments, as unmarked reconstructions are."""
    moments = Counter(moment_of(volume) for volume in volumes)
    rounded = all(index is None and not (start_s or 0) % 60 and not count_s for index, start_s, count_s in moments)
    return len(moments) > 1 and min(moments.values()) > 1 and not rounded


def moment_of(volume: DicomVolume) -> tuple[int | None, float | None, float | None]:
    return volume.first.temporal_index, stamp(volume, "acquisition"), stamp(volume, "trigger")


def _joined(sets: list[PhaseSet], belongs: Callable[[PhaseSet, PhaseSet], bool]) -> list[PhaseSet]:
    joined: list[PhaseSet] = []
    for new in sets:
        for old in reversed(joined):
            if not difference(old.stacks[0], new.stacks[0]) and belongs(old, new) and not _rivals(old, new):
                old.stacks += new.stacks
                break
        else:
            joined.append(new)
    return joined


def _named_alike(old: PhaseSet, new: PhaseSet) -> bool:
    return names.family(old.first.series.description) == names.family(new.first.series.description)


def _in_one_place(old: PhaseSet, new: PhaseSet) -> bool:
    return overlap(old.stacks[0].volumes[0].grid, new.stacks[0].volumes[0].grid) >= LEAST_OVERLAP


def same_matrix_in_one_place(old: PhaseSet, new: PhaseSet) -> bool:
    one, other = old.first.plane, new.first.plane
    same_pixels = one.shape == other.shape and alike(one.spacing_mm[0], other.spacing_mm[0], 0.01)
    return same_pixels and alike(one.thickness_mm, other.thickness_mm) and _in_one_place(old, new)


def _named_alike_in_one_place(old: PhaseSet, new: PhaseSet) -> bool:
    return _named_alike(old, new) and same_matrix_in_one_place(old, new)


def _renamed_in_one_place(old: PhaseSet, new: PhaseSet) -> bool:
    """Names may differ. But an exam that has a pre-contrast phase takes in no single scan from before that."""
    for exam, single in ((old, new), (new, old)):
        baselines = [stack for stack in exam.stacks if names.says_before_contrast(stack.first.series.description)]
        is_stranger = single.volume_count == 1 and not names.says_after_contrast(single.first.series.description)
        if baselines and exam.volume_count >= WHOLE_EXAM_PHASES and is_stranger and not _follows(single, baselines[0]):
            return False
    return same_matrix_in_one_place(old, new)


def _follows(later: PhaseSet, earlier: Stack) -> bool:
    """By the clock, or else by the series' numbers."""
    first_s, second_s = (stamp(stack.volumes[0], "acquisition") for stack in (earlier, later.stacks[0]))
    if first_s is None or second_s is None or first_s == second_s:
        return (later.first.series.number or 0) > (earlier.first.series.number or 0)
    return 0 < elapsed_s(second_s, first_s) < LONGEST_PAUSE_S


def _named_alike_on_another_grid(old: PhaseSet, new: PhaseSet) -> bool:
    """A single volume on another grid, but with the exam's name and protocol."""
    says_something = bool(old.first.series.description or old.first.protocol.repetition_ms)
    return 1 in (old.volume_count, new.volume_count) and says_something and _named_alike(old, new)


def _rivals(old: PhaseSet, new: PhaseSet) -> bool:
    """Whether each is an exam of its own: both long, with no index that runs on, or both of the same moments."""
    if min(new.volume_count, old.volume_count) < 2:
        return False
    parts = [_without_resent([volume for stack in each.stacks for volume in stack.volumes]) for each in (old, new)]
    volumes = parts[0] + parts[1]
    if len(_without_resent(volumes)) == max(map(len, parts)):  # one is a copy of the other
        return False
    runs_on = len({volume.first.temporal_index for volume in volumes}) == len(volumes)
    return simultaneous(volumes) or (min(map(len, parts)) >= WHOLE_EXAM_PHASES and not runs_on)


def _acquisition_groups(whole: PhaseSet) -> list[PhaseSet]:
    """Part an exam that was repeated hours or days later under the same study."""
    starts = {stack: stamp(stack.volumes[0], "acquisition") or 0.0 for stack in whole.stacks}
    stacks = sorted(starts, key=starts.__getitem__)
    parts = [PhaseSet(stacks[:1])]
    for earlier, later in pairwise(stacks):
        if starts[later] - starts[earlier] > LONGEST_PAUSE_S:
            parts.append(PhaseSet([]))
        parts[-1].stacks.append(later)
    if len(parts) == 1 or not all(part.volume_count > 1 and part.timeline.times_s for part in parts):
        return [whole]
    crosses_midnight = starts[stacks[-1]] - starts[stacks[0]] < DAY_S and whole.timeline.times_s
    return [whole] if crosses_midnight else parts


def _without_resent(volumes: list[DicomVolume]) -> list[DicomVolume]:
    """Keep one of the volumes of different series that share their moment and their pixels."""
    by_moment = defaultdict(list)
    for volume in volumes:
        by_moment[moment_of(volume), volume.grid.shape].append(volume)
    copies = set()
    for group in by_moment.values():
        if len({volume.stack for volume in group}) > 1:
            for suspects in _with_equal_pixels(group, middle_only=True):
                copies |= {copy for same in _with_equal_pixels(suspects, middle_only=False) for copy in same[1:]}
    return [volume for volume in volumes if volume not in copies]


def _with_equal_pixels(volumes: list[DicomVolume], *, middle_only: bool) -> list[list[DicomVolume]]:
    frames = {volume: list(volume.slices.values()) for volume in volumes}
    if middle_only:
        frames = {volume: [own[len(own) // 2]] for volume, own in frames.items()}
    sums = fingerprints(frame for own in frames.values() for frame in own)
    groups = defaultdict(list)
    for volume, own in frames.items():
        groups[tuple(sums.get(frame, frame) for frame in own)].append(volume)
    return [group for group in groups.values() if len(group) > 1]


def _completed(volumes: list[DicomVolume]) -> list[DicomVolume]:
    """Put a volume that has only some of another's slices on that one's grid, so that the rest count as missing.

    A series that is thinner at both ends was planned so, as were several that agree on a slab. They stay as they are.
    """
    fullest = max(volumes, key=lambda volume: len(volume.slices))
    laid = {v: v.within(fullest) for v in volumes if v.grid.shape != fullest.grid.shape}
    slabs = {v: tuple(on_grid.slices) for v, on_grid in laid.items() if on_grid and v.stack is not fullest.stack}
    agreeing, last = Counter(slabs.values()), fullest.grid.shape[0] - 1
    planned = {v for v, slab in slabs.items() if agreeing[slab] > 1 or (slab[0] > 0 and slab[-1] < last)}
    short = {v: on_grid for v, on_grid in laid.items() if on_grid and v not in planned}
    return [short.get(volume, volume) for volume in volumes]
