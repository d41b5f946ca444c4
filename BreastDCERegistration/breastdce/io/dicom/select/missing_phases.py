"""Whether something that was left out of the exam may be one of its phases."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import PurePath

from breastdce.io import names
from breastdce.io.dicom.read.frames import NoFrames, Series
from breastdce.io.dicom.select.volumes import DicomVolume, Stack
from breastdce.io.files import File

SAME_SIZE = 0.1  # relative


def _is_related(series: Series, volumes: list[DicomVolume]) -> bool:
    """Whether it is one of the exam's series, or is named like one in the same study."""
    return any(
        series.uid == own.uid
        or (series.study == own.study and names.family(series.description) == names.family(own.description))
        for own in {volume.first.series for volume in volumes}
    )


def near_misses(stacks: list[Stack], volumes: list[DicomVolume]) -> list[Series]:
    """Single volumes that belong to the exam by name, but were acquired otherwise. One may be its baseline."""
    used = {volume.stack for volume in volumes}
    others = [stack for stack in stacks if stack not in used and not stack.first.kind.exclusion]
    scans = {stack: (stack.first.kind, stack.first.protocol._replace(repetition_ms=None)) for stack in others}
    alike = Counter(scans.values())
    alone = [stack.first.series for stack in others if len(stack.volumes) == alike[scans[stack]] == 1]
    return [series for series in alone if series.description and _is_related(series, volumes)]


def damage(others: Sequence[NoFrames], volumes: list[DicomVolume]) -> tuple[int, int, bool]:
    """How many files are damaged, how many more only look like the exam's, and whether they could hold a phase.

    A lost slice shows as a gap. A lost phase shows only in that enough files to hold it could not be read.
    """
    files = [{frame.file for frame in volume.slices.values()} for volume in volumes]
    damaged = [each for each in others if each.damaged]
    disguised = _count_alike([each.unrecognised for each in others if each.unrecognised], files)
    suspects = disguised + sum(not each.series or _is_related(each.series, volumes) for each in damaged)
    return len(damaged), disguised, any(suspects >= len(own) for own in files)


def _count_alike(strays: Sequence[File], phases: Sequence[set[File]]) -> int:
    """How many are named like a phase's file but for the numbers, or have its ending and about its size."""
    if not strays:
        return 0
    patterns = {_pattern(file) for files in phases for file in files}
    samples = {(_pattern(file).suffix, file.size) for file in (min(own, key=lambda f: f.path) for own in phases)}

    def is_alike(stray: File) -> bool:
        pattern = _pattern(stray)
        sizes = [size for suffix, size in samples if suffix == pattern.suffix and not stray.name.startswith(".")]
        try:
            return pattern in patterns or any(abs(stray.size - size) <= SAME_SIZE * size for size in sizes)
        except OSError:  # a broken link
            return False

    return sum(map(is_alike, strays))


def _pattern(file: File) -> PurePath:
    return PurePath(re.sub(r"[0-9a-f]*[0-9][0-9a-f]*", "#", file.name.lower()))
