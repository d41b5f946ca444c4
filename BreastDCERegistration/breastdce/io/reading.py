"""From paths to an exam: find the phases by their headers, apply the user's options, then load the voxels."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

from breastdce._runtime import limits
from breastdce._runtime.paths import Paths
from breastdce.errors import InputError, Message
from breastdce.exam import Companion, Exam
from breastdce.image.grid import Grid
from breastdce.image.placement import LEAST_OVERLAP, is_placeholder, overlap, same_but_for_rounding
from breastdce.io.companions import read_files
from breastdce.io.contrasts import uniquely_named
from breastdce.io.dicom.study import find_dicom
from breastdce.io.files import list_files
from breastdce.io.found import Found, counted, listed
from breastdce.io.inspection import Inspection, PhaseInfo
from breastdce.io.options import Listed, ReadOptions, typed_times
from breastdce.io.signal import baseline_note, doubts, on_one_scale, presumed_baseline, with_signal_checked
from breastdce.io.volumes.series import find_volumes
from breastdce.io.volumes.single import volume_suffix
from breastdce.options import Also, series_and_paths
from breastdce.progress import Progress, ProgressCallback
from breastdce.settings import THICKEST_3D_STEP_MM

HEADER_SHARE = 0.6  # of the time that reading takes


def read_exam(
    paths: Paths,
    *,
    series: Listed = None,
    drop: Listed = (),
    times_s: Listed = None,
    fill_missing: bool = False,
    has_baseline: bool | None = None,
    also: Sequence[Also] | Also = (),
    progress: ProgressCallback | None = None,
) -> Exam:
    """Read a DICOM study, a zip, a 4D file, or a list or folder of 3D files.

    Phases keep their stored pixel type, unless a rescale applies: then they are float32. Lists can also be given as
    text, such as "0, 90, 180".

    Args:
        paths: One path or several.
        series: Series numbers or UIDs, or the letter of a candidate that `inspect` lists.
        drop: Phases to leave out, counted from 0 as `inspect` lists them.
        times_s: The start of each phase, instead of what the headers say.
        fill_missing: Interpolate missing slices instead of refusing the phase.
        has_baseline: Whether the first phase is pre-contrast, instead of what the input suggests.
        also: Other images for `correct` to align, such as T2 or diffusion: series numbers or UIDs, or paths.
        progress: Takes the fraction done and a message; returning False cancels.

    Raises:
        InputError: The input is ambiguous, incomplete or damaged. The message says how to go on.
    """
    options = ReadOptions.of(series, drop, times_s, fill_missing, has_baseline)
    report = Progress(progress)
    with ExitStack() as open_zips:
        found = _find(paths, options, open_zips, report.part(0, HEADER_SHARE, "Reading headers"))
        plan = _plan(found, options)
        kept = [found.phases[index] for index in plan.kept]
        sizes = [phase.grid.voxel_count * phase.voxel_bytes for phase in kept]
        limits.check_memory(sum(sizes) + 2 * max(sizes), "Reading this exam")
        assert found.load is not None
        loaded = found.load(plan.kept, report.part(HEADER_SHARE, 1, "Reading images"))
        companions = _companions(found, plan.kept, also)
    for image in loaded.phases:
        if same_but_for_rounding(kept[0].grid, Grid.of(image)):
            kept[0].grid.place(image)
    sources, notes = tuple(phase.source for phase in kept), (*plan.notes, *loaded.notes)
    exam = Exam(loaded.phases, plan.times_s, found.study, sources, notes, dicom=loaded.dicom, companions=companions)
    exam = replace(exam, has_geometry=not is_placeholder(Grid.of(exam.phases[0])))
    exam = on_one_scale(exam, plan.kept) if found.scaled_by_series else exam
    exam = with_signal_checked(exam, plan.kept, options.has_baseline, plan.presumed_baseline)
    if not found.may_hold_strangers:
        return exam
    is_presumed = options.has_baseline is None and plan.presumed_baseline is not False and not plan.kept[0]
    against = doubts(exam.phases, plan.kept, found.ordered_by_names and is_presumed)
    if against and not options.series:
        raise InputError(against[0])
    return replace(exam, notes=(*exam.notes, *against))


def inspect(
    paths: Paths,
    *,
    series: Listed = None,
    drop: Listed = (),
    times_s: Listed = None,
    fill_missing: bool = False,
    has_baseline: bool | None = None,
    progress: ProgressCallback | None = None,
) -> Inspection:
    """What `read_exam` would make of the same arguments, with little more than the headers read.

    An ambiguous or incomplete study is described, with the message in `Inspection.problem`. Only input with nothing
    to describe raises `InputError`.
    """
    options = ReadOptions.of(series, drop, times_s, fill_missing, has_baseline)
    with ExitStack() as open_zips:
        found = _find(paths, options, open_zips, Progress(progress, label="Reading headers"))
    try:
        plan, problem = _plan(found, options), ""
    except InputError as error:
        kept = [index for index in range(len(found.phases)) if index not in options.drop]
        plan, problem = _Plan(kept, _times(found, kept, None), found.clock, list(found.notes), None), error.message
    times = dict(zip(plan.kept, plan.times_s or (), strict=False))
    phases = tuple(
        PhaseInfo(
            index,
            phase.label,
            phase.grid.shape,
            tuple(phase.grid.spacing_mm.tolist()),
            times.get(index),
            dropped=index not in plan.kept,
            problem=phase.problem,
        )
        for index, phase in enumerate(found.phases)
    )
    candidates, left_out, notes = tuple(found.candidates), tuple(found.left_out), tuple(plan.notes)
    return Inspection(
        found.format,
        phases,
        plan.clock,
        candidates,
        left_out,
        found.skipped_files,
        notes,
        found.study,
        problem,
        found.others,
    )


def _companions(found: Found, kept: list[int], also: Sequence[Also] | Also) -> tuple[Companion, ...]:
    series, paths = series_and_paths(also)
    if series and found.companions is None:
        raise InputError(f"The exam is not DICOM, so it has no series {series[0]}. Name the image's file.", also=None)
    wanted = ReadOptions.of(series, None, None, False, None).series
    in_study = found.companions(kept, wanted) if wanted and found.companions else []
    return uniquely_named([*in_study, *read_files(paths, found.study)])


def _find(paths: Paths, options: ReadOptions, open_zips: ExitStack, progress: Progress) -> Found:
    """DICOM comes first. Volume files beside a DICOM exam are what was made from it."""
    listing = list_files(paths, open_zips)
    volume_count = sum(bool(volume_suffix(file.name)) for file in listing.files)
    found = find_dicom([file for file in listing.files if not volume_suffix(file.name)], options, progress)
    if volume_count and not (found and found.candidates):
        found = find_volumes(listing, options)
    elif found:
        found = replace(found, skipped_files=found.skipped_files + volume_count)
    else:
        raise InputError(
            f"The input holds {counted(len(listing.files), 'file')}, but no DICOM, NIfTI, NRRD or MetaImage image. "
            "Give a study's folder or zip, a 4D file, or one 3D file for each phase."
        )
    note = f"Folders or zips that could not be opened: {len(listing.unopened)}. Check that no phase is lost."
    return replace(found, notes=[*found.notes, note]) if listing.unopened else found


@dataclass(frozen=True)
class _Plan:
    kept: list[int]  # indices into the phases that were found
    times_s: list[float] | None
    clock: str
    notes: list[str]
    presumed_baseline: bool | None


def _plan(found: Found, options: ReadOptions) -> _Plan:
    if found.problem:
        raise InputError(found.problem)
    notes = list(found.notes)
    kept = _kept(found, options, notes)
    _check_grids(found, kept, notes)
    times_s = _times(found, kept, options.times_s)
    if times_s is None:
        order = " Their order is that of the names." * found.ordered_by_names
        text = f"The times of the phases are unknown.{order} Give the times for a true time axis."
        notes.append(Message(text, times_s=None))
    presumed = presumed_baseline(found.phases[kept[0]].after_contrast, bool(kept[0]) or found.baseline_in_doubt)
    if presumed is False and options.has_baseline is None:
        notes.append(baseline_note(kept[0], presumed))
    return _Plan(kept, times_s, "your list" if options.times_s else found.clock, notes, presumed)


def _kept(found: Found, options: ReadOptions, notes: list[str]) -> list[int]:
    count = len(found.phases)
    if options.drop and max(options.drop) >= count:
        raise InputError(f"There is no phase {max(options.drop)} to leave out: they are 0 to {count - 1}.", drop=None)
    kept = [index for index in range(count) if index not in options.drop]
    if options.drop:
        notes.append(f"Left out on request: phase {listed(sorted(options.drop))} of the {count} that were found.")
    if len(kept) > 2 and kept[-1] == count - 1 and found.phases[-1].cut_short:
        notes.append(
            f"The last phase was left out: the scan seems to have stopped early. It {found.phases[-1].problem}"
        )
        kept.pop()
    for index in kept:
        phase = found.phases[index]
        if phase.fillable and options.fill_missing:
            notes.append(f"Phase {index} {phase.problem} Gaps were filled from the neighbouring slices.")
        elif phase.problem:
            export = "Export the series again, fill the gap, or" if phase.fillable else "Or"
            remedies = {"fill_missing": True} if phase.fillable else {}
            raise InputError(f"Phase {index} {phase.problem} {export} leave the phase out.", **remedies, drop=index)
    if len(kept) < 2 <= count:
        raise InputError(f"That leaves {counted(len(kept), 'phase')} of {count}. Keep at least two.", drop=None)
    limits.check_phase_count(len(kept))
    return kept


def _check_grids(found: Found, kept: list[int], notes: list[str]) -> None:
    first = found.phases[kept[0]].grid
    for index in kept:
        limits.check_grid(found.phases[index].grid.shape)
    moved = [index for index in kept if not same_but_for_rounding(first, found.phases[index].grid)]
    for index in moved:
        if (fraction := overlap(first, found.phases[index].grid)) < LEAST_OVERLAP:
            raise InputError(
                f"Phases {kept[0]} and {index} overlap by only {fraction:.0%} in the patient. Check that they belong "
                "to one exam, and leave out the one that does not.",
                drop=None,
            )
    if moved:
        notes.append(f"Phase {listed(moved)}: the grid differs from the first phase's. Results are on the reference's.")
    if is_placeholder(first):
        notes.append(
            "The voxels are exactly 1 mm and start at the origin, as in an array that was saved without its geometry. "
            "So no size, volume or side is given: save the images again with their voxel size and orientation."
        )
    if first.shape[0] == 1:
        notes.append("The exam is a single slice. Only motion in its plane can be corrected, and it has no volumes.")
    elif first.spacing_mm[0] > THICKEST_3D_STEP_MM:
        notes.append(f"Slices are {first.spacing_mm[0]:.3g} mm apart, which limits correction through their plane.")


def _times(found: Found, kept: list[int], given_s: tuple[float, ...] | None) -> list[float] | None:
    """Seconds from the first kept phase. The user may time the kept phases, or all that were found."""
    if given_s and len(given_s) != len(found.phases):
        return typed_times(given_s, len(kept))
    all_s = given_s or found.times_s
    return None if all_s is None else [round(all_s[index] - all_s[kept[0]], 6) for index in kept]
