"""Whether something that was left out of the exam may be one of its phases."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import PurePath

import numpy as np

from breastdce.io import names
from breastdce.io.dicom.read.frames import NoFrames, Series
from breastdce.io.dicom.read.pixels import Undecodable, by_file, stored_pixels
from breastdce.io.dicom.select.sets import PhaseSet, difference, moment_of, same_matrix_in_one_place
from breastdce.io.dicom.select.volumes import DicomVolume, Stack
from breastdce.io.files import File
from breastdce.io.outsiders import Role, roles, spread
from breastdce.io.resemblance import Thumbnail
from breastdce.io.scans import WHOLE_EXAM_PHASES

SAME_SIZE = 0.1  # relative


def _is_related(series: Series, volumes: list[DicomVolume]) -> bool:
    """Whether it is one of the exam's series, or is named like one in the same study."""
    return any(
        series.uid == own.uid
        or (series.study == own.study and names.family(series.description) == names.family(own.description))
        for own in {volume.first.series for volume in volumes}
    )


def with_misnamed(exam: PhaseSet, others: Sequence[Stack]) -> PhaseSet:
    """With the stacks that only a word of their name set apart, if their times and pixels make them phases."""
    volumes = exam.timeline.volumes
    moments = set(map(moment_of, volumes)) if exam.timeline.times_s else set()
    misnamed = [
        stack
        for stack in others
        if stack.first.kind != exam.first.kind
        and stack.first.kind.by_header == exam.first.kind.by_header
        and not stack.first.protocol.difference(exam.first.protocol)
        and _lies_like(stack, exam)
    ]
    sizes = Counter(stack.first.kind for stack in misnamed for _ in stack.volumes)
    parallel = {stack.first.kind for stack in misnamed if not moments.isdisjoint(map(moment_of, stack.volumes))}
    parallel |= {kind for kind, size in sizes.items() if not moments and size >= max(len(volumes), WHOLE_EXAM_PHASES)}
    try:
        outsiders = {stack: _thumbnail(stack.volumes[0]) for stack in misnamed if stack.first.kind not in parallel}
        found = roles(outsiders, [_thumbnail(volumes[index]) for index in spread(len(volumes))]) if outsiders else {}
    except Undecodable:  # if that is a phase, loading it will say so
        return exam
    joining = [stack for stack, role in found.items() if role in (Role.BASELINE, Role.LATER)]
    return PhaseSet([*exam.stacks, *joining]) if joining else exam


def _lies_like(stack: Stack, exam: PhaseSet) -> bool:
    is_of_study = stack.first.series.study == exam.first.series.study
    return is_of_study and same_matrix_in_one_place(exam, PhaseSet([stack]))


def _thumbnail(volume: DicomVolume) -> Thumbnail:
    values, slices = np.zeros(volume.grid.shape, np.float32), {frame: k for k, frame in volume.sound.items()}
    for frames in by_file(slices):
        for frame, stored in stored_pixels(frames):
            slope, intercept = frame.rescale(by_scale_slope=True)
            values[slices[frame]] = stored * slope + intercept
    return Thumbnail.of(volume.grid, values)


def near_misses(stacks: list[Stack], exam: PhaseSet) -> dict[Series, str]:
    """Single T1-weighted volumes that lie or are named like the exam's, with why each was left out."""
    others = [stack for stack in stacks if stack not in exam.stacks and not stack.first.kind.by_header.exclusion]
    scans = {stack: (stack.first.kind, stack.first.protocol._replace(repetition_ms=None)) for stack in others}
    alike, volumes, missed = Counter(scans.values()), exam.timeline.volumes, {}
    for stack in (stack for stack in others if len(stack.volumes) == alike[scans[stack]] == 1):
        series, kind = stack.first.series, stack.first.kind
        if _lies_like(stack, exam) or (series.description and not kind.exclusion and _is_related(series, volumes)):
            otherwise = "was acquired otherwise" if difference(exam.stacks[0], stack) else "comes before the baseline"
            missed[series] = f"is {kind.exclusion}" if kind.exclusion else otherwise
    return missed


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
