"""One exam, from its files to a complete result folder."""

import os
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import SimpleITK as sitk

from breastdce import analysis, io, report
from breastdce._runtime.paths import PathLike, user_path
from breastdce._runtime.threads import serial_blas
from breastdce.correction.result import Correction
from breastdce.correction.whole_exam import check_phases, correct
from breastdce.errors import InputError, OutputError, SettingsError
from breastdce.exam import Exam
from breastdce.image.grid import Grid
from breastdce.io.dicom.write.filing import own_sources
from breastdce.io.dicom_export import write_dicom
from breastdce.options import JobOptions, Mask
from breastdce.output import layout, maps, writer
from breastdce.output.folder import staged
from breastdce.output.summary import write_summary
from breastdce.progress import Progress, ProgressCallback

Source: TypeAlias = Exam | PathLike | Sequence[PathLike]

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
    clock, step = _Clock(), Progress(progress)
    with _working_in(folder, overwrite, [*_paths(source), *options.files], made_from) as staging:
        with clock.timing("reading"):
            exam = _exam(source, options, step.part(0, 0.1))
            region, outline = (None if mask is None else _mask(mask) for mask in (options.region, options.outline))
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
        return _write(correction, store, places, staging, options, step.part(0.75, 1), clock)


def write_result(
    correction: Correction,
    folder: PathLike,
    options: JobOptions = DEFAULTS,
    *,
    overwrite: bool = False,
    progress: ProgressCallback | None = None,
) -> dict[str, Any]:
    """Write a `correction` with its own settings. `folder`, `options`, `overwrite`, `progress`: see `run_job`."""
    options = replace(options, settings=correction.settings)
    with _working_in(folder, overwrite, options.files) as staging:
        places = _checked_places(correction.original, options, staging)
        store = writer.PhaseStore(staging, len(correction.phases), correction.grid)
        for index, image in enumerate(correction.exam.phases):
            store[index] = image
        return _write(correction, store, places, staging, options, Progress(progress), _Clock())


class _Clock:
    def __init__(self) -> None:
        self._start = time.perf_counter()
        self._stages: dict[str, float] = {}

    @contextmanager
    def timing(self, stage: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self._stages[stage] = round(time.perf_counter() - start, 2)

    def seconds(self) -> dict[str, float]:
        return self._stages | {"total": round(time.perf_counter() - self._start, 2)}


@dataclass(frozen=True)
class _Places:
    """Where the user wants measurements."""

    tumour: analysis.Selection | None
    curves_at: dict[str, analysis.Selection]


@contextmanager
def _working_in(folder: PathLike, overwrite: bool, inputs: list[Path], made_from: str = "") -> Iterator[Path]:
    try:
        with (
            serial_blas(),
            staged(user_path(folder), overwrite=overwrite, inputs=inputs, made_from=made_from) as staging,
        ):
            yield staging
    except MemoryError:
        raise InputError("This exam does not fit in memory. Close other programs, or use a larger machine.") from None


def _paths(source: Source) -> list[Path]:
    if isinstance(source, Exam):
        return []
    return [user_path(path) for path in ([source] if isinstance(source, str | os.PathLike) else source)]


def _exam(source: Source, options: JobOptions, progress: Progress) -> Exam:
    if not isinstance(source, Exam):
        return io.read_exam(source, **options.reading, progress=progress)
    if not all(np.array_equal(value, DEFAULTS.reading[name]) for name, value in options.reading.items()):
        raise SettingsError("Series, dropped phases and times are choices for reading files. Give them to read_exam.")
    return source


def _mask(mask: Mask) -> sitk.Image:
    return mask if isinstance(mask, sitk.Image) else io.read_image(user_path(mask))


def _checked_places(exam: Exam, options: JobOptions, staging: Path) -> _Places:
    """Refuse now whatever would otherwise stop the job after the registration."""
    check_phases(exam, options.settings)
    if options.dicom:
        own_sources(exam, options.dicom_study)
    if options.analyse:
        analysis.choose_phases(len(exam.phases), exam.times_s, options.settings.analysis)
    reference = exam.phases[options.settings.reference]
    least_bytes = len(exam.phases) * sitk.GetArrayViewFromImage(reference).nbytes
    if (free_bytes := shutil.disk_usage(staging).free) < least_bytes:
        raise OutputError(
            f"The disk of {staging.parent} has {free_bytes / 1e6:.0f} MB free, and the corrected phases alone take "
            f"{least_bytes / 1e6:.0f} MB. Free some space, or choose another folder."
        )
    grid, tumour = Grid.of(reference), None
    if options.tumour_box_lps is not None:
        corners = np.array(options.tumour_box_lps, float)
        tumour = analysis.Selection.cuboid(grid, corners.mean(0), np.ptp(corners, axis=0))
    elif options.tumour_mask is not None:
        tumour = analysis.Selection.segment(grid, _mask(options.tumour_mask))
    curves_at = {f"Point {n}": analysis.Selection.point(grid, at) for n, at in enumerate(options.points_lps, 1)}
    for number, segment in enumerate(options.segments, 1):  # by number, since a file's name may name the patient
        curves_at[f"Segment {number}"] = analysis.Selection.segment(grid, _mask(segment))
    return _Places(tumour, curves_at)


def _write(
    correction: Correction,
    store: writer.PhaseStore,
    places: _Places,
    staging: Path,
    options: JobOptions,
    progress: Progress,
    clock: _Clock,
) -> dict[str, Any]:
    found = None
    if options.analyse:
        with clock.timing("analysing"):
            found = analysis.analyse(
                correction, tumour=places.tumour, curves_at=places.curves_at, progress=progress.part(0, 0.2)
            )
        with clock.timing("maps"):
            maps.write_maps(correction, found, staging, options.compress, progress.part(0.2, 0.55, "Writing maps"))
            maps.write_tables(correction, found, staging)
        with clock.timing("report"):
            progress(0.55, "Writing the report")
            report.write_report(correction, found, staging / layout.REPORT, identify=options.identify)
    if options.picture:
        report.write_picture(correction, staging / layout.PICTURE)
    if options.dicom:
        with clock.timing("dicom"):
            write_dicom(
                correction,
                staging / layout.DICOM,
                include_unreliable=options.dicom_unreliable,
                study=options.dicom_study,
                progress=progress.part(0.75, 0.95),
            )
    with clock.timing("phases"):
        files = writer.write_phases(correction, store, staging, options.compress, progress.part(0.95, 1, "Writing"))
    progress(1, "Finishing")
    return write_summary(correction, found, files, options, clock.seconds(), staging)
