"""One exam, from its files to a complete result folder."""

import os
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

from breastdce import io, report
from breastdce._runtime.paths import PathLike, user_path
from breastdce._runtime.process import MANY_VOXELS, make_room_for
from breastdce._runtime.threads import background
from breastdce.analysis import Analysis
from breastdce.analysis.images import kinetic_maps, label_maps, motion_maps, subtractions
from breastdce.analysis.phases import FEW_PHASES, MOST_SHOWN, shown_phases
from breastdce.analysis.timing import check_settings
from breastdce.correction.result import Correction, PhaseResult
from breastdce.correction.whole_exam import check_phases, correct
from breastdce.errors import OutputError, SettingsError
from breastdce.exam import Exam
from breastdce.image.grid import Grid
from breastdce.io.dicom.write.filing import own_sources
from breastdce.io.dicom_export import write_dicom
from breastdce.options import JobOptions
from breastdce.output import layout, maps, writer
from breastdce.output.summary import write_summary
from breastdce.output.working import Clock, working_in
from breastdce.places import Places, mask_image
from breastdce.progress import Progress, ProgressCallback

type Source = Exam | PathLike | Sequence[PathLike]

DEFAULTS = JobOptions()


def run_job(
    source: Source,
    folder: PathLike,
    options: JobOptions = DEFAULTS,
    *,
    overwrite: bool = False,
    progress: ProgressCallback | None = None,
    made_from: str = "",
) -> dict[str, Any]:
    """Read, correct, analyse and write one exam, and return the content of its summary.json.

    Args:
        source: An `Exam`, or the paths that `read_exam` takes.
        folder: Gets all the results or none.
        options: What to read, measure and write.
        overwrite: Whether earlier results there may be replaced.
        progress: As for `register`.
        made_from: The stamp by which a batch recognises the result later.
    """
    clock, step = Clock(), Progress(progress)
    with working_in(
        folder, overwrite=overwrite, inputs=[*_paths(source), *options.files], made_from=made_from
    ) as staging:
        with clock.timing("reading"):
            exam = _exam(source, options, step.part(0, 0.1))
            region, outline = (None if mask is None else mask_image(mask) for mask in (options.region, options.outline))
            places = _checked_places(exam, options, staging)
        with clock.timing("correcting"):
            store = writer.PhaseStore(staging, len(exam.phases), Grid.of(exam.phases[options.settings.reference]))
            correction = correct(
                exam,
                settings=options.settings,
                region=region,
                outline=outline,
                progress=step.part(0.1, 0.75),
                store=store,
            )
        return _write(_in_memory(correction), store, places, staging, options, step.part(0.75, 1), clock)


def write_result(
    correction: Correction,
    folder: PathLike,
    options: JobOptions = DEFAULTS,
    *,
    overwrite: bool = False,
    progress: ProgressCallback | None = None,
    made_from: str = "",
) -> dict[str, Any]:
    """Write a `correction` with its own settings.

    `folder`, `options`, `overwrite`, `progress` and `made_from` are as for `run_job`.
    """
    options = replace(options, settings=correction.settings)
    with working_in(folder, overwrite=overwrite, inputs=options.files, made_from=made_from) as staging:
        places = _checked_places(correction.original, options, staging)
        store = writer.PhaseStore(staging, len(correction.phases), correction.grid)
        for index, image in enumerate(correction.exam.phases):
            store[index] = image
        return _write(_in_memory(correction), store, places, staging, options, Progress(progress), Clock())


def _paths(source: Source) -> list[Path]:
    if isinstance(source, Exam):
        return []
    return [user_path(path) for path in ([source] if isinstance(source, str | os.PathLike) else source)]


def _exam(source: Source, options: JobOptions, progress: Progress) -> Exam:
    if not isinstance(source, Exam):
        return io.read_exam(source, **options.reading, progress=progress)
    if not all(np.array_equal(value, DEFAULTS.reading[name]) for name, value in options.reading.items()):
        raise SettingsError(
            "Series, dropped phases, times and other images are choices for reading. Give them to read_exam."
        )
    return source


def _checked_places(exam: Exam, options: JobOptions, staging: Path) -> Places:
    """Refuse now whatever would otherwise stop the job after the registration."""
    check_phases(exam, options.settings)
    if options.dicom:
        own_sources(exam, options.dicom_study)
    if options.analyse:
        check_settings(exam, options.settings.analysis)
    reference = exam.phases[options.settings.reference]
    least_bytes = len(exam.phases) * sitk.GetArrayViewFromImage(reference).nbytes
    if (free_bytes := shutil.disk_usage(staging).free) < least_bytes:
        raise OutputError(
            f"The disk of {staging.parent} has {free_bytes / 1e6:.0f} MB free, and the corrected phases alone take "
            f"{least_bytes / 1e6:.0f} MB. Free some space, or choose another folder."
        )
    return Places.of(options, Grid.of(reference), len(exam.phases))


def _in_memory(correction: Correction) -> Correction:
    """A few phases are read once for all that is made of them. One that was kept as acquired is there already."""
    stored, acquired = correction.exam.phases, correction.original.phases
    if len(stored) > FEW_PHASES:
        return correction
    make_room_for(correction.grid.voxel_count)
    phases = [
        correction.acquired(n)
        if isinstance(stored, writer.PhaseStore) and _is_as_acquired(phase, acquired[n])
        else stored[n]
        for n, phase in enumerate(correction.phases)
    ]
    return replace(correction, exam=replace(correction.exam, phases=phases))


def _is_as_acquired(phase: PhaseResult, acquired: sitk.Image) -> bool:
    is_unmoved = phase.verdict.kind in ("reference", "still") and Grid.of(acquired).matches(phase.motion.grid, 1e-6)
    return is_unmoved and bool(phase.valid().all())


def _write(
    correction: Correction,
    store: writer.PhaseStore,
    places: Places,
    staging: Path,
    options: JobOptions,
    progress: Progress,
    clock: Clock,
) -> dict[str, Any]:
    found, places = None, places.carried(correction)
    maps.write_masks(places.images(correction.grid), staging)
    with background() as start:
        start(writer.write_correction, correction, staging)
        if options.analyse:
            found = _write_analysis(correction, places, staging, options, progress.part(0, 0.75), clock)
        if options.picture:
            report.write_picture(correction, staging / layout.PICTURE)
        if options.dicom:
            with clock.timing("dicom"):
                write_dicom(
                    correction,
                    staging / layout.DICOM,
                    include_unreliable=options.dicom_unreliable,
                    study=options.dicom_study,
                    analysis=found,
                    progress=progress.part(0.75, 0.95),
                )
    with clock.timing("phases"):
        files = writer.write_phases(correction, store, staging, options.compress, progress.part(0.95, 1, "Writing"))
    progress(1, "Finishing")
    return write_summary(correction, found, files, options, clock.seconds(), staging)


def _write_analysis(
    correction: Correction, places: Places, staging: Path, options: JobOptions, progress: Progress, clock: Clock
) -> Analysis:
    """In a usual exam, the subtractions need not wait for the analysis."""
    later, is_large = range(1, len(correction.phases)), correction.grid.voxel_count > MANY_VOXELS
    with maps.writing_meanwhile(staging, progress.part(0.8, 0.8, "Writing maps"), in_turn=is_large) as (write, finish):
        write(motion_maps(correction))
        if is_usual := len(later) <= MOST_SHOWN and not is_large:
            write(subtractions(correction, later, later))
        with clock.timing("analysing"):
            found = places.analysis(correction, progress.part(0, 0.5))
        make_room_for(correction.grid.voxel_count)
        if not is_usual:
            write(subtractions(correction, later, shown_phases(correction, found.timing)))
        kinetic = kinetic_maps(correction, found)
        for share in [kinetic] if is_large else ([each] for each in kinetic):
            write(share)
        write(label_maps(correction, found))
        with clock.timing("report"):
            progress(0.5, "Writing the report")
            maps.write_tables(correction, found, staging)
            thumbnail = staging / layout.THUMBNAIL
            report.write_report(
                correction, found, staging / layout.REPORT, identify=options.identify, thumbnail=thumbnail
            )
        with clock.timing("maps"):
            finish()
    return found
