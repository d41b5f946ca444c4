"""From paths to an exam: find the phases by their headers, apply the user's choices, then load the voxels."""

from __future__ import annotations

from contextlib import ExitStack
from dataclasses import dataclass, replace

from breastdce._runtime import limits
from breastdce.errors import InputError
from breastdce.exam import Exam
from breastdce.image.grid import Grid
from breastdce.image.placement import LEAST_OVERLAP, overlap, same_but_for_rounding
from breastdce.io.dicom.study import find_dicom
from breastdce.io.files import Paths, list_files
from breastdce.io.found import Found, counted, listed
from breastdce.io.inspection import Inspection, PhaseInfo
from breastdce.io.options import Choices, Listed
from breastdce.io.signal import check_signal, shows_uptake
from breastdce.io.volumes.series import find_volumes, volume_suffix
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
        progress: Takes the fraction done and a message; returning False cancels.

    Raises:
        InputError: The input is ambiguous, incomplete or damaged. The message says how to go on.
    """
    choices = Choices.of(series, drop, times_s, fill_missing, has_baseline)
    report = Progress(progress)
    with ExitStack() as open_zips:
        found = _find(paths, choices, open_zips, report.part(0, HEADER_SHARE, "Reading headers"))
        plan = _plan(found, choices)
        kept = [found.phases[index] for index in plan.kept]
        sizes = [phase.grid.voxel_count * phase.voxel_bytes for phase in kept]
        limits.check_memory(sum(sizes) + 2 * max(sizes), "Reading this exam")
        assert found.load is not None
        loaded = found.load(plan.kept, report.part(HEADER_SHARE, 1, "Reading images"))
    for image in loaded.phases:
        if same_but_for_rounding(kept[0].grid, Grid.of(image)):
            kept[0].grid.place(image)
    notes = [*plan.notes, *loaded.notes, *check_signal(loaded.phases, plan.kept)]
    if plan.has_baseline is None:
        plan = replace(plan, has_baseline=shows_uptake(loaded.phases))
        notes.append(_baseline_note(plan.kept[0], bool(plan.has_baseline)))
    elif plan.has_baseline and choices.has_baseline is None and not shows_uptake(loaded.phases):
        notes.append("No later phase is much brighter than the first. If that is not pre-contrast, use --no-baseline.")
    sources = tuple(phase.source for phase in kept)
    return Exam(loaded.phases, plan.times_s, found.study, sources, tuple(notes), bool(plan.has_baseline), loaded.dicom)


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
    """What `read_exam` would make of the same arguments, from the headers.

    An ambiguous or incomplete study is described, with the message in `Inspection.problem`. Only input with nothing
    to describe raises `InputError`.
    """
    choices = Choices.of(series, drop, times_s, fill_missing, has_baseline)
    with ExitStack() as open_zips:
        found = _find(paths, choices, open_zips, Progress(progress, label="Reading headers"))
    try:
        plan, problem = _plan(found, choices), ""
    except InputError as error:
        kept = [index for index in range(len(found.phases)) if index not in choices.drop]
        plan, problem = _Plan(kept, _times(found, kept, None), found.clock, found.notes, None), str(error)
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
        found.format, phases, plan.clock, candidates, left_out, found.skipped_files, notes, found.study, problem
    )


def _find(paths: Paths, choices: Choices, open_zips: ExitStack, progress: Progress) -> Found:
    """DICOM comes first. Volume files beside a DICOM exam are what was made from it."""
    listing = list_files(paths, open_zips)
    volume_count = sum(bool(volume_suffix(file.name)) for file in listing.files)
    found = find_dicom([file for file in listing.files if not volume_suffix(file.name)], choices, progress)
    if volume_count and not (found and found.candidates):
        found = find_volumes(listing, choices)
    elif found:
        found.skipped_files += volume_count
    else:
        raise InputError(
            f"The input holds {counted(len(listing.files), 'file')}, but no DICOM, NIfTI, NRRD or MetaImage image. "
            "Give a study's folder or zip, a 4D file, or one 3D file for each phase."
        )
    if listing.unopened:
        found.notes.append(
            f"Folders or zips that could not be opened: {len(listing.unopened)}. Check that no phase is lost."
        )
    return found


@dataclass(frozen=True)
class _Plan:
    kept: list[int]  # indices into the phases that were found
    times_s: list[float] | None
    clock: str
    notes: list[str]
    has_baseline: bool | None  # None if only the voxels can tell


def _plan(found: Found, choices: Choices) -> _Plan:
    if found.problem:
        raise InputError(found.problem)
    notes = list(found.notes)
    kept = _kept(found, choices, notes)
    _check_grids(found, kept, notes)
    times_s = _times(found, kept, choices.times_s)
    if times_s is None:
        notes.append("The times of the phases are unknown. Give them with --times.")
    has_baseline = choices.has_baseline
    if has_baseline is None and found.phases[kept[0]].after_contrast:
        has_baseline = False
        notes.append(_baseline_note(kept[0], has_baseline))
    elif has_baseline is None and kept[0] == 0 and not found.baseline_in_doubt:
        has_baseline = True
    return _Plan(kept, times_s, "your list" if choices.times_s else found.clock, notes, has_baseline)


def _kept(found: Found, choices: Choices, notes: list[str]) -> list[int]:
    count = len(found.phases)
    if choices.drop and max(choices.drop) >= count:
        raise InputError(f"--drop has phase {max(choices.drop)}, but the phases are numbered 0 to {count - 1}.")
    kept = [index for index in range(count) if index not in choices.drop]
    if choices.drop:
        notes.append(f"Left out on request: phase {listed(sorted(choices.drop))} of the {count} that were found.")
    if len(kept) > 2 and kept[-1] == count - 1 and found.phases[-1].cut_short:
        notes.append(
            f"The last phase was left out: the scan seems to have stopped early. It {found.phases[-1].problem}"
        )
        kept.pop()
    for index in kept:
        phase = found.phases[index]
        if phase.fillable and choices.fill_missing:
            notes.append(f"Phase {index} {phase.problem} Gaps were filled from the neighbouring slices.")
        elif phase.problem:
            export = "Export the series again, fill the gap with --fill-missing, or" if phase.fillable else "Or"
            raise InputError(f"Phase {index} {phase.problem} {export} leave the phase out with --drop {index}.")
    if len(kept) < 2 <= count:
        raise InputError(f"--drop leaves {counted(len(kept), 'phase')} of {count}. Keep at least two.")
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
                "to one exam, and leave out the one that does not with --drop."
            )
    if moved:
        notes.append(f"Phase {listed(moved)}: the grid differs from the first phase's. Results are on the reference's.")
    if first.shape[0] == 1:
        notes.append("The exam is a single slice. Only motion in its plane can be corrected, and it has no volumes.")
    elif first.spacing_mm[0] > THICKEST_3D_STEP_MM:
        notes.append(f"Slices are {first.spacing_mm[0]:.3g} mm apart, which limits correction through their plane.")


def _times(found: Found, kept: list[int], given_s: tuple[float, ...] | None) -> list[float] | None:
    """Seconds from the first kept phase. The user may time the kept phases, or all that were found."""
    if given_s and len(given_s) == len(kept):
        return [time_s - given_s[0] for time_s in given_s]
    if given_s and len(given_s) != len(found.phases):
        raise InputError(f"--times has {counted(len(given_s), 'time')} for {len(kept)} phases. Give one for each.")
    all_s = given_s or found.times_s
    return None if all_s is None else [round(all_s[index] - all_s[kept[0]], 6) for index in kept]


def _baseline_note(index: int, has_baseline: bool) -> str:
    if has_baseline:
        return f"Phase {index} is taken as pre-contrast, since later phases enhance. If it is not, use --no-baseline."
    return (
        f"Phase {index} comes first but does not seem to be pre-contrast, so enhancement is not measured. "
        "Add the pre-contrast phase, or use --baseline if this is it."
    )
