"""From the files of a study to its dynamic exam."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import pairwise

from breastdce._runtime.limits import MOST_PHASES
from breastdce.exam import DicomSource, PhaseSource
from breastdce.io import names
from breastdce.io.dicom.loading import load_volumes, scale_notes, voxel_type
from breastdce.io.dicom.read.frames import Frame, NoFrames, quietly, read_frames
from breastdce.io.dicom.read.sources import dicom_source, earliest, stated_duration_s, study_in, tags_of
from breastdce.io.dicom.read.tags import Tags
from breastdce.io.dicom.read.vendors import vendor_of
from breastdce.io.dicom.select.choice import choose
from breastdce.io.dicom.select.clocks import Timeline, named_phase
from breastdce.io.dicom.select.missing_phases import weigh_damage, weigh_near_misses
from breastdce.io.dicom.select.sets import simultaneous
from breastdce.io.dicom.select.volumes import DicomVolume, stacks_of
from breastdce.io.files import File
from breastdce.io.found import Found, FoundPhase, LeftOut, Loaded, listed
from breastdce.io.options import Choices
from breastdce.io.volumes.header import even_times
from breastdce.progress import Progress

FILES_PER_REPORT = 50
DURATION_SLACK = 1.25  # a stated duration can exceed the step a little, as when phases share k-space lines


def find_dicom(files: Sequence[File], choices: Choices, progress: Progress) -> Found | None:
    """None if no file is DICOM."""
    with quietly():
        frames, others = scan(files, progress)
        if not frames and not any(other.reason for other in others):
            return None
        found = Found("DICOM", skipped_files=sum(not other.reason for other in others))
        stacks = stacks_of(frames)
        chosen = choose(stacks, choices, found)
        found.left_out += [LeftOut(str(other.series or "a file"), other.reason) for other in others if other.reason]
        found.left_out = list(dict.fromkeys(found.left_out))
        if chosen:
            _describe(chosen.timeline, last_series_number(frames, others, chosen.first), found)
        if chosen and not choices.series:
            weigh_near_misses(stacks, chosen.timeline.volumes, found)
        weigh_damage(others, chosen.timeline.volumes if chosen else [], found)
    return found


def scan(files: Sequence[File], progress: Progress) -> tuple[list[Frame], list[NoFrames]]:
    frames: list[Frame] = []
    others = []
    for done, file in enumerate(files):
        if done % FILES_PER_REPORT == 0:
            progress(done / len(files))
        read = read_frames(file)
        if isinstance(read, NoFrames):
            others.append(read)
        else:
            frames += read
    return frames, others


def last_series_number(frames: Sequence[Frame], others: Sequence[NoFrames], member: Frame) -> int:
    """The highest in the study that `member` belongs to."""
    series = {frame.series for frame in frames} | {other.series for other in others if other.series}
    return max(each.number or 0 for each in series if each.study == member.series.study)


def _describe(timeline: Timeline, last_number: int, found: Found) -> None:
    volumes = timeline.volumes
    headers = tags_of([earliest(list(volume.slices.values())) for volume in volumes])
    found.study = study_in(headers[0])
    found.times_s, found.clock = timeline.times_s, timeline.clock
    if timeline.approximate:
        found.notes.append(f"The times come from {timeline.clock}, so they may not be the phases' exact starts.")
    if found.times_s is None and (times_s := _nominal_times(volumes, headers[0])):
        found.times_s, found.clock = times_s, "TemporalResolution"
        found.notes.append("The times come from TemporalResolution, so they leave out any pause for the injection.")
    if simultaneous(volumes):
        found.problem = (
            "The dynamic series holds several images of each moment, and the headers do not say how they differ. "
            "Name the series of one reconstruction with --series, or export only that one."
        )
    voxel_bytes = voxel_type(volumes).itemsize
    for volume, tags in zip(volumes, headers, strict=True):
        series, problem = volume.first.series, volume.problem
        found.phases.append(
            FoundPhase(
                str(series),
                volume.grid,
                voxel_bytes,
                PhaseSource(series.number, series.description, _duration_s(volume, tags, found.times_s)),
                problem and f"({series}) {problem}",
                fillable=bool(problem and not volume.flaw and volume.sound),
                cut_short=volume.cut_short,
                after_contrast=_after_contrast(volume, volumes),
            )
        )
    found.notes += _notes(volumes, headers)
    found.baseline_in_doubt = (volumes[0].first.temporal_index or 0) > 1 or all(
        names.says_after_contrast(each.first.series.description) or named_phase(each) for each in volumes
    )
    sources = [dicom_source(tags, v.sound.values(), last_number) for v, tags in zip(volumes, headers, strict=True)]
    found.load = partial(_load, volumes, sources)


def _load(volumes: list[DicomVolume], sources: list[DicomSource], indices: Sequence[int], progress: Progress) -> Loaded:
    kept = {index: volumes[index] for index in indices}
    with quietly():
        images = load_volumes(kept, progress)
    return Loaded(images, scale_notes(list(kept.values())), tuple(sources[index] for index in indices))


def _nominal_times(volumes: list[DicomVolume], tags: Tags) -> list[float] | None:
    """The standard's unit is milliseconds, but some makers write seconds. Only one reading can be plausible."""
    step = tags.number("TemporalResolution") or 0.0
    if len({volume.stack for volume in volumes}) > 1:
        return None
    return even_times(step / 1000, len(volumes)) or even_times(step, len(volumes))


def _duration_s(volume: DicomVolume, tags: Tags, times_s: Sequence[float] | None) -> float | None:
    """A duration that is longer than the time between phases is that of the whole series."""
    stated_s, repeats = stated_duration_s(tags), len(volume.stack.volumes)
    if stated_s is None or not times_s or len(times_s) < 2:
        return stated_s if repeats == 1 else None
    longest_s = DURATION_SLACK * min(later - earlier for earlier, later in pairwise(times_s))
    return next((duration_s for duration_s in (stated_s, stated_s / repeats) if duration_s <= longest_s), None)


def _after_contrast(volume: DicomVolume, volumes: list[DicomVolume]) -> bool:
    """By its own name. A name that a whole series shares, such as "dyn post", says nothing of its first phase."""
    descriptions = {other.first.series.description for other in volumes}
    return len(descriptions) > 1 and names.says_after_contrast(volume.first.series.description)


def _notes(volumes: list[DicomVolume], headers: list[Tags]) -> list[str]:
    notes = []
    if len({frame.frame_of_reference for volume in volumes for frame in volume.slices.values()}) > 1:
        notes.append("FrameOfReferenceUID differs between images. Their positions were used as they are.")
    gains = [{tags.number(name) for tags in headers} - {None} for name in vendor_of(headers[0]).gains]
    if any(len(values) > 1 for values in gains):
        notes.append(
            "The scanner's gain changed between phases, which biases enhancement figures. Nothing was rescaled."
        )
    indices = {volume.first.temporal_index or 0 for volume in volumes}
    stated = max(tags.integer("NumberOfTemporalPositions") or 0 for tags in headers) - (0 in indices)
    absent = sorted(set(range(1, min(max(*indices, stated), MOST_PHASES) + 1)) - indices)
    if len(indices) > 1 and absent:
        notes.append(f"The scanner's temporal position {listed(absent)} is not in the input.")
    numbers = [volume.first.series.number or 0 for volume in volumes]
    if numbers[0] > min(numbers) and not names.says_before_contrast(volumes[0].first.series.description):
        notes.append(f"The first phase is series {numbers[0]}, though series {min(numbers)} has a lower number.")
    with_agent = [bool(tags.text("ContrastBolusAgent")) for tags in headers]
    named = sum(names.says_before_contrast(volume.first.series.description) for volume in volumes)
    before = max(with_agent.index(True) if any(with_agent) else 0, named if named < len(volumes) else 0)
    if before > 1:
        notes.append(
            f"The first {before} phases seem to be pre-contrast. Phase 0 is the baseline; "
            "for a later one, leave out the phases before it with --drop."
        )
    return notes
