"""From the files of a study to its dynamic exam."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise

from breastdce._runtime.limits import MOST_PHASES
from breastdce.errors import Message
from breastdce.exam import DicomSource, PhaseSource
from breastdce.io import names
from breastdce.io.dicom.companions import offered, read_companions
from breastdce.io.dicom.loading import has_scale_slopes, load_volumes, lossy_notes, voxel_type
from breastdce.io.dicom.read.frames import MOSAIC, Frame, NoFrames, quietly, read_frames
from breastdce.io.dicom.read.sources import dicom_source, earliest, stated_duration_s, study_in, tags_of
from breastdce.io.dicom.read.tags import Tags
from breastdce.io.dicom.read.vendors import vendor_of
from breastdce.io.dicom.select import anonymised
from breastdce.io.dicom.select.choice import choose
from breastdce.io.dicom.select.clocks import Timeline, named_phase
from breastdce.io.dicom.select.missing_phases import damage, near_misses
from breastdce.io.dicom.select.sets import simultaneous
from breastdce.io.dicom.select.volumes import DicomVolume, stacks_of
from breastdce.io.files import File
from breastdce.io.found import Found, FoundPhase, LeftOut, PhaseImages, counted, listed
from breastdce.io.options import ReadOptions
from breastdce.io.phase_rules import even_times, is_after_contrast
from breastdce.progress import Progress

READ_AHEAD: dict[File, list[Frame] | NoFrames] = {}  # by the command, while it was starting
FILES_PER_REPORT = 50
DURATION_SLACK = 1.25  # a stated duration can exceed the step a little, as when phases share k-space lines
NEAR_MISS = "A volume of {} could be a phase, but was left out: it {}. If it is one, list all the exam's series."
SIMULTANEOUS = (
    "The dynamic series holds several images of each moment, and the headers do not say how they differ. "
    "Export only one reconstruction, or name its series."
)


def find_dicom(files: Sequence[File], options: ReadOptions, progress: Progress) -> Found | None:
    """None if no file is DICOM."""
    with quietly():
        frames, others = scan(files, progress)
        if not frames and not any(other.reason for other in others):
            return None
        stated, frames = frames, anonymised.mended(frames)
        stacks = stacks_of(frames)
        (exam, notes, problem), candidates, left_out = choose(stacks, options)
        found = _described(exam.timeline, last_series_number(frames, others, exam.first)) if exam else Found()
        volumes = exam.timeline.volumes if exam else []
        missed = near_misses(stacks, exam) if exam and (options.letter or not options.series) else {}
        damaged, disguised, could_be_a_phase = damage(others, volumes)
    left_out += [LeftOut(str(other.series or "a file"), other.reason) for other in others if other.reason]
    notes = [*notes, *found.notes, *(Message(NEAR_MISS.format(*each), series=None) for each in missed.items())]
    is_joined = len({frame.series.study for frame in stated}) > len({frame.series.study for frame in frames})
    notes += [anonymised.NOTE] * is_joined
    problem, unread = problem or found.problem, f"{counted(damaged + disguised, 'DICOM file')} could not be read"
    if not (exam or candidates) and any(other.reason == MOSAIC for other in others):
        problem = f"The study holds no dynamic series, unless it is {MOSAIC}. Convert that to NIfTI first."
    if problem and damaged + disguised:
        problem = Message(f"{unread}. {problem}", **Message(problem).options)
    elif could_be_a_phase:
        problem = (
            f"{unread}, being truncated or damaged, and may hold a phase of the exam. "
            "Export the study again, or remove what is damaged to go on without it."
        )
    elif damaged + disguised:
        notes.append(f"{unread}, being truncated or damaged.")
    return replace(
        found,
        companions=lambda kept, wanted: read_companions(stacks, [volumes[index] for index in kept], wanted),
        others=offered(stacks, volumes),
        candidates=candidates,
        left_out=list(dict.fromkeys(left_out)),
        skipped_files=sum(not other.reason for other in others) - disguised,
        notes=notes,
        baseline_in_doubt=found.baseline_in_doubt or bool(missed),
        may_hold_strangers=is_joined,
        problem=problem,
    )


def scan(files: Sequence[File], progress: Progress) -> tuple[list[Frame], list[NoFrames]]:
    frames: list[Frame] = []
    others = []
    for done, file in enumerate(files):
        if done % FILES_PER_REPORT == 0:
            progress(done / len(files))
        read = READ_AHEAD.pop(file, None) or read_frames(file)
        if isinstance(read, NoFrames):
            others.append(read)
        else:
            frames += read
    return frames, others


def last_series_number(frames: Sequence[Frame], others: Sequence[NoFrames], member: Frame) -> int:
    """The highest in the study that `member` belongs to."""
    series = {frame.series for frame in frames} | {other.series for other in others if other.series}
    return max(each.number or 0 for each in series if each.study == member.series.study)


def _described(timeline: Timeline, last_number: int) -> Found:
    volumes, times_s, clock, notes = timeline.volumes, timeline.times_s, timeline.clock, []
    headers = tags_of([earliest(list(volume.slices.values())) for volume in volumes])
    if timeline.approximate:
        notes.append(f"The times come from {clock}, so they may not be the phases' exact starts.")
    if times_s is None and (times_s := _nominal_times(volumes, headers[0])):
        clock = "TemporalResolution"
        notes.append("The times come from TemporalResolution, so they leave out any pause for the injection.")
    voxel_bytes, titles = voxel_type(volumes).itemsize, [volume.first.series.description for volume in volumes]
    phases = [
        FoundPhase(
            str(series := volume.first.series),
            volume.grid,
            voxel_bytes,
            PhaseSource(series.number, series.description, _duration_s(volume, tags, times_s)),
            volume.problem and f"({series}) {volume.problem}",
            fillable=bool(volume.problem and not volume.flaw and volume.sound),
            cut_short=volume.cut_short,
            after_contrast=is_after_contrast(series.description, titles),
        )
        for volume, tags in zip(volumes, headers, strict=True)
    ]
    all_later = all(names.says_after_contrast(each.first.series.description) or named_phase(each) for each in volumes)
    sources = [dicom_source(tags, v.sound.values(), last_number) for v, tags in zip(volumes, headers, strict=True)]
    return Found(
        phases=phases,
        load=partial(_load, volumes, sources),
        times_s=times_s,
        clock=clock,
        study=study_in(headers[0]),
        notes=notes + _notes(volumes, headers),
        scaled_by_series=bool(vendor_of(headers[0]).scale_slope) and not has_scale_slopes([v.first for v in volumes]),
        baseline_in_doubt=all_later or (volumes[0].first.temporal_index or 0) > 1,
        problem=Message(SIMULTANEOUS, series=None) if simultaneous(volumes) else "",
    )


def _load(
    volumes: list[DicomVolume], sources: list[DicomSource], indices: Sequence[int], progress: Progress
) -> PhaseImages:
    kept = {index: volumes[index] for index in indices}
    with quietly():
        images = load_volumes(kept, progress)
    return PhaseImages(images, lossy_notes(list(kept.values())), tuple(sources[index] for index in indices))


def _nominal_times(volumes: list[DicomVolume], tags: Tags) -> list[float] | None:
    """The standard's unit is milliseconds, but some makers write seconds. Only one unit can be plausible."""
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
        text = f"The first {before} phases seem to be pre-contrast. Phase 0 is the baseline; for a later one"
        notes.append(Message(f"{text}, leave out the phases before it.", drop=None))
    return notes
