"""Putting the volumes of an exam in order, and timing them by the first clock that makes sense."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from breastdce.io import names
from breastdce.io.dicom.read.times import elapsed_s
from breastdce.io.dicom.select.volumes import DicomVolume, Stack

PLAUSIBLE_STEP_S = (0.9, 3600.0)  # the pause for the injection can last 25 minutes
SHORTEST_STEP_OF_LATE_CLOCK_S = 5.0  # files of several phases are often written within seconds of each other
SHORTEST_EVEN_STEP_S = 0.1  # frames this quick are believed only at even steps
EVEN_STEPS = 1.25  # the longest over the shortest
_NAMES = {
    "acquisition": "AcquisitionTime",
    "acquisition_minute": "AcquisitionTime, to the minute",
    "content": "ContentTime",
    "series": "SeriesTime",
    "dynamic_start": "the dynamic scan's start times",
    "trigger": "TriggerTime",
}
_COUNTERS = ("dynamic_start", "trigger")
_LATE_CLOCKS = ("content", "series")


@dataclass(frozen=True)
class Timeline:
    volumes: list[DicomVolume]
    times_s: list[float] | None = None
    clock: str = ""
    approximate: bool = False  # the clock is not one that marks the start of a scan to the second


def stamp(volume: DicomVolume, clock: str) -> float | None:
    """The earliest value of a field of `Stamps` in a volume."""
    stamps = [getattr(frame.stamps, clock) for frame in volume.slices.values()]
    if None in stamps:
        return None
    return min(stamps) if clock in _COUNTERS else min(stamps, key=lambda time_s: elapsed_s(time_s, stamps[0]))


def timeline(volumes: Sequence[DicomVolume], *, trigger_first: bool = False, in_given_order: bool = False) -> Timeline:
    """A clock orders the series, but cannot overrule the order within one, the scanner's counting or the names."""
    numbered = list(volumes) if in_given_order else _by_number(volumes)
    for clocks, times_s in _timings(numbered, trigger_first):
        order = sorted(range(len(numbered)), key=times_s.__getitem__)
        steps_s = [times_s[later] - times_s[earlier] for earlier, later in pairwise(order)]
        is_late = clocks[-1] in _LATE_CLOCKS
        shortest_s = SHORTEST_STEP_OF_LATE_CLOCK_S if is_late else PLAUSIBLE_STEP_S[0]
        if clocks == ("acquisition",) and len(steps_s) > 2 and max(steps_s) < EVEN_STEPS * min(steps_s):
            shortest_s = min(shortest_s, SHORTEST_EVEN_STEP_S)
        ordered = [numbered[index] for index in order]
        if all(shortest_s <= step_s <= PLAUSIBLE_STEP_S[1] for step_s in steps_s) and _allows(ordered, numbered):
            return Timeline(
                ordered,
                [times_s[index] - times_s[order[0]] for index in order],
                " and ".join(_NAMES[clock] for clock in clocks),
                approximate=clocks[0] in (*_LATE_CLOCKS, "acquisition_minute"),
            )
    return Timeline(numbered)


def _by_number(volumes: Sequence[DicomVolume]) -> list[DicomVolume]:
    """The order without a clock. The sort is stable, so the volumes of a stack keep theirs."""
    if _indexed(volumes):
        return sorted(volumes, key=lambda volume: volume.first.temporal_index or 0)

    def place(volume: DicomVolume) -> tuple[bool, int, int, int]:
        first = volume.stack.first
        later = not names.says_before_contrast(first.series.description)
        return later, named_phase(volume), first.series.number or 0, first.acquisition_number or 0

    one_each = len({volume.stack for volume in volumes}) == len(volumes)
    return sorted(volumes, key=lambda volume: place(volume)[: 4 if one_each else 3])


def _indexed(volumes: Sequence[DicomVolume]) -> bool:
    indices = {volume.first.temporal_index for volume in volumes}
    return None not in indices and len(indices) == len(volumes)


def named_phase(volume: DicomVolume) -> int:
    """GE calls the phases "Ph1/name", "Ph2/name", and the pre-contrast one "name"."""
    prefix = re.match(r"Ph(\d+)/", volume.first.series.description)
    return int(prefix[1]) if prefix else 0


def _allows(ordered: list[DicomVolume], numbered: list[DicomVolume]) -> bool:
    if _indexed(ordered):
        return ordered == _by_number(ordered)
    counts = [volume.first.acquisition_number or 0 for volume in numbered]
    if all(earlier < later for earlier, later in pairwise(counts)):  # two countings agree
        return ordered == numbered
    rank = {volume: index for index, volume in enumerate(numbered)}
    last: dict[Stack, int] = {}
    for volume in ordered:
        if last.get(volume.stack, -1) > rank[volume]:
            return False
        last[volume.stack] = rank[volume]
    named = list(filter(None, map(named_phase, ordered)))
    descriptions = [volume.first.series.description for volume in ordered]
    baseline_is_late = names.says_after_contrast(descriptions[0]) and any(map(names.says_before_contrast, descriptions))
    return named == sorted(named) and not baseline_is_late


def _timings(volumes: list[DicomVolume], trigger_first: bool) -> Iterator[tuple[tuple[str, ...], list[float]]]:
    """Each way to time the volumes, surest first, with the clocks that it uses."""
    read = {}
    for clock in _NAMES:
        stamps = [stamp(volume, clock) for volume in volumes]
        if None not in stamps:
            origin_s = stamps[0] or 0.0
            read[clock] = [s or 0.0 if clock in _COUNTERS else elapsed_s(s or 0.0, origin_s) for s in stamps]
    counters = [((clock,), read[clock]) for clock in _COUNTERS if clock in read]
    one_series = len({volume.first.series.uid for volume in volumes}) == 1
    if one_series and (trigger_first or "acquisition" not in read):
        yield from counters
    for clock in ("acquisition", "acquisition_minute", *_LATE_CLOCKS):
        if clock in read:
            yield (clock,), read[clock]
            for (counter,), counts_s in counters:
                yield (clock, counter), _counted_from(read[clock], counts_s)
    yield from counters


def _counted_from(starts_s: list[float], counts_s: list[float]) -> list[float]:
    """Where volumes share a clock time, a counter says how long after the first of them each one began."""
    first_count_s: dict[float, float] = {}
    for start_s, count_s in zip(starts_s, counts_s, strict=True):
        first_count_s[start_s] = min(count_s, first_count_s.get(start_s, count_s))
    return [start_s + count_s - first_count_s[start_s] for start_s, count_s in zip(starts_s, counts_s, strict=True)]
