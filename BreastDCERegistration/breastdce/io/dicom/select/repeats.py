"""Telling apart the repeats of a stack: which frame at each position belongs to which phase.

Nothing is grouped by equal time stamps, which can differ on every slice, or by file name.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from breastdce.io.dicom.read.frames import Frame
from breastdce.io.dicom.read.pixels import fingerprints
from breastdce.io.dicom.read.times import elapsed_s

Places = dict[Frame, int]  # each frame's position in the stack, counted along the normal
Keys = dict[Frame, float]


def without_copies(places: Places) -> Places:
    """Keep one of the frames that share position, time, and either their UID or their pixels."""
    by_identity: dict[object, Frame] = {}
    for frame in sorted(places, key=lambda frame: frame.truncated):
        identity = frame.instance_uid or frame.file, frame.index, frame.instance_number
        by_identity.setdefault((places[frame], frame.temporal_index, frame.stamps, identity), frame)
    unique = {frame: places[frame] for frame in by_identity.values()}
    twins = defaultdict(list)
    for frame, place in unique.items():
        twins[place, frame.temporal_index, frame.stamps._replace(content=None), frame.acquisition_number].append(frame)
    sums = fingerprints(frame for frames in twins.values() if len(frames) > 1 for frame in frames)
    by_pixels: dict[object, Frame] = {}
    for moment, frames in twins.items():
        for frame in frames:
            by_pixels.setdefault((moment, sums.get(frame, frame)), frame)
    distinct = {frame: places[frame] for frame in by_pixels.values()}
    # Without times, the empty edge slices of different phases look like copies.
    return unique if _is_even(unique) and not _is_even(distinct) else distinct


def split_repeats(places: Places) -> list[list[Frame]] | None:
    """The frames of each repeat, in time order; None if nothing tells them apart. A repeat may lack positions."""
    columns = _columns(places)
    count = max(map(len, columns))
    if count == 1:
        return [list(places)]
    for keys in _orders(places, count):
        if any(len({keys[frame] for frame in column}) < len(column) for column in columns):
            continue
        if _is_even(places):
            ranked = [sorted(column, key=keys.__getitem__) for column in columns]
            return [list(repeat) for repeat in zip(*ranked, strict=True)]
        if repeats := _cut_in_time(places, keys, count):
            return repeats
    return None


def split_by_label(places: Places) -> Iterator[list[list[Frame]]]:
    """Ways to part a stack whose slab was moved between repeats: equally large groups that share an index or time."""
    for keys in _labels(list(places)):
        groups = defaultdict(list)
        for frame, key in keys.items():
            groups[key].append(frame)
        sizes = {len({places[frame] for frame in group}) for group in groups.values()}
        if len(groups) > 1 and sizes == {len(places) / len(groups)} and min(sizes) > 2:
            yield [groups[key] for key in sorted(groups)]


def _columns(places: Places) -> list[list[Frame]]:
    columns = defaultdict(list)
    for frame, place in places.items():
        columns[place].append(frame)
    return list(columns.values())


def _is_even(places: Places) -> bool:
    return len(set(map(len, _columns(places)))) == 1


def _labels(frames: list[Frame]) -> Iterator[Keys]:
    """What can order the repeats, surest first."""
    stamps = [frame.stamps for frame in frames]
    options: list[Sequence[float | None]] = [
        [frame.temporal_index for frame in frames],
        [stamp.dynamic_start for stamp in stamps],
        [stamp.trigger for stamp in stamps],
        _since_first([stamp.acquisition for stamp in stamps]),
        [frame.acquisition_number for frame in frames],
        _since_first([stamp.acquisition_minute for stamp in stamps]),
    ]
    return (_keys(frames, values) for values in options if None not in values)


def _orders(places: Places, count: int) -> Iterator[Keys]:
    """`_labels`, then InstanceNumber if it follows a pattern, then the time at which the images were computed."""
    frames = list(places)
    yield from _labels(frames)
    if numbered := _by_instance_number(places, count):
        yield numbered
    content = _since_first([frame.stamps.content for frame in frames])
    if None not in content and _cut_in_time(places, _keys(frames, content), count):
        yield _keys(frames, content)


def _keys(frames: list[Frame], values: Sequence[float | None]) -> Keys:
    return {frame: value or 0.0 for frame, value in zip(frames, values, strict=True)}


def _since_first(times_s: list[float | None]) -> list[float | None]:
    return [None if time_s is None else elapsed_s(time_s, times_s[0] or 0.0) for time_s in times_s]


def _by_instance_number(places: Places, count: int) -> Keys | None:
    """Numbers can be arbitrary. They count only if they run volume by volume, or position by position."""
    if any(frame.instance_number is None for frame in places):
        return None
    numbers = {frame: float(frame.instance_number or 0) for frame in places}
    if _cut_in_time(places, numbers, count):
        return numbers
    lowest = int(min(numbers.values()))
    for first in range(lowest, lowest - count, -1):  # the first images may be missing
        blocks = {(place, (numbers[frame] - first) // count) for frame, place in places.items()}
        in_order = [block for _, block in sorted(blocks)]
        if len(blocks) == len(set(places.values())) and in_order in (sorted(in_order), sorted(in_order, reverse=True)):
            return {frame: (number - first) % count for frame, number in numbers.items()}
    return None


def _cut_in_time(places: Places, keys: Keys, count: int) -> list[list[Frame]] | None:
    """Cut the frames, sorted by key, into `count` runs that repeat no position; None if that cannot be done.

    Where slices are missing, a cut can lie anywhere in a range. It goes at the longest pause or, among like
    pauses, where the position jumps back farthest.
    """
    frames = sorted(places, key=keys.__getitem__)
    order = [places[frame] for frame in frames]
    latest = _run_starts(order)
    earliest = [len(order) - start for start in reversed(_run_starts(order[::-1]))]
    if len(latest) != count - 1:
        return None
    pauses = np.diff([keys[frame] for frame in frames])
    lengths = np.round(pauses / max(float(np.median(pauses)), 1e-3))

    def fitness(cut: int) -> tuple[float, int, int]:
        return lengths[cut - 1], abs(order[cut] - order[cut - 1]), cut

    cuts = [max(range(low, high + 1), key=fitness) for low, high in zip(earliest, latest, strict=True)]
    runs = [frames[start:end] for start, end in pairwise([0, *cuts, len(frames)])]
    sound = all(pauses[cut - 1] > 0 for cut in cuts) and all(len({places[f] for f in r}) == len(r) > 0 for r in runs)
    return runs if sound else None


def _run_starts(order: list[int]) -> list[int]:
    """Where a new run must start at the latest, because a position comes again."""
    starts, seen = [], set[int]()
    for index, place in enumerate(order):
        if place in seen:
            starts.append(index)
            seen.clear()
        seen.add(place)
    return starts
