"""What the child process does. Each task reads `REQUEST` in the current folder, and writes its results there.

The heavy parts of the engine are imported inside the tasks, since `inspect` runs before they are installed, and the
panel imports this module for its file names.
"""

from __future__ import annotations

import io
import zlib
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

from breastdce import analysis
from breastdce.analysis.phases import WHENS, Phases
from breastdce.correction.result import Correction
from breastdce.errors import InputError
from breastdce.exam import Exam
from breastdce.image.grid import Grid
from breastdce.io.dicom.identity import with_identity, without_identity
from breastdce.io.dicom.read.sources import export_sources
from breastdce.output import archive
from breastdce.progress import Progress, ProgressCallback

REQUEST, ANSWER, RECORD = "request.npz", "answer.npz", "record.zlib"


def compile(progress: ProgressCallback) -> None:
    from breastdce import warmup

    warmup.compile_all(progress)


def inspect(progress: ProgressCallback) -> None:
    from breastdce.io import inspect

    request = archive.load(Path(REQUEST))
    archive.save(inspect(request["paths"], **request["reading"], progress=progress), Path(ANSWER))


def correct(progress: ProgressCallback) -> None:
    """The calls that the command line makes, with files for the panel in place of the result folder."""
    from breastdce import warmup
    from breastdce.correction import whole_exam as correction

    request, step = archive.load(Path(REQUEST)), Progress(progress)
    exam = _exam(request, step.part(0, 0.1))
    with warmup.on_first_compile(lambda: step(0.1, "Compiling, which happens only once")):
        result = correction.correct(
            exam, settings=request["settings"], region=request["region"], progress=step.part(0.1, 0.85)
        )
    found = analysis.analyse(result, progress=step.part(0.85, 0.93))
    step(0.93, "Handing over the results")
    phases = Phases(result, keep=())
    valid: dict[str, list[np.ndarray | None]] = {when.title(): [] for when in WHENS}
    for phase, transform in enumerate(result.transforms):
        for when in WHENS:
            values, hasData = phases.get(phase, when)
            archive.save([result.grid, values], Path(f"{when.title()}{phase}.npz"))
            valid[when.title()].append(None if hasData is None else np.packbits(hasData))
        if (image := result.deenhanced(phase)) is not None:
            archive.save([result.grid, sitk.GetArrayViewFromImage(image)], Path(f"Deenhanced{phase}.npz"))
        sitk.WriteTransform(transform, f"Transform{phase}.h5")
    archive.save(replace(exam, phases=[]), Path(ANSWER))
    Path(RECORD).write_bytes(packRecord(valid, result, found))


def analyse(progress: ProgressCallback) -> None:
    request = archive.load(Path(REQUEST))
    result = _correction(request["record"])
    result = replace(
        result,
        original=replace(result.original, times_s=request["times"]),
        exam=replace(result.exam, times_s=request["times"]),
        settings=replace(result.settings, analysis=request["settings"]),
    )
    found = analysis.analyse(result, progress=progress)
    Path(RECORD).write_bytes(packRecord(request["record"]["valid"], result, found))


def export(progress: ProgressCallback) -> None:
    """Write `request["target"]`, which the panel moves into place once it is whole."""
    request = archive.load(Path(REQUEST))
    result, target, what = _correction(request["record"]), request["target"], request["what"]
    known, study = request["known"], request["study"]
    if request["findIdentity"]:
        known = with_identity(result.original, study)
    if known:
        original, exam = (
            replace(each, study=known.study, dicom=known.dicom) for each in (result.original, result.exam)
        )
        result = replace(result, original=original, exam=exam)
    if what == "dicom":
        from breastdce.io.dicom_export import write_dicom

        unreliable, study = request["includeUnreliable"], None if result.original.dicom else study
        write_dicom(result, target, include_unreliable=unreliable, study=study, progress=progress)
    elif what == "results":
        from breastdce.job import write_result
        from breastdce.options import JobOptions

        tumour, traced = (request[key] and _mask(request[key], result.grid) for key in ("tumour", "traced"))
        segments = [] if traced is None else [traced]
        options = JobOptions(tumour_mask=tumour, segments=segments, identify=request["identify"])
        write_result(result, target, options, progress=progress)
    else:
        places = {"Chosen place": request["traced"]} if request["traced"] else {}
        found = analysis.analyse(result, tumour=request["tumour"], curves_at=places, progress=progress)
        if what == "report":
            from breastdce.report import write_report

            write_report(result, found, target, identify=request["identify"])
        else:
            from breastdce.tables import write_csv

            target.mkdir()
            for name, columns, rows in analysis.tables(result, found):
                write_csv(target / f"{name}.csv", rows, columns)


def _mask(selection: analysis.Selection, grid: Grid) -> sitk.Image:
    return grid.cropped(selection.box).image(selection.mask)


def _exam(request: dict[str, Any], progress: Progress) -> Exam:
    from breastdce.io import read_exam
    from breastdce.io.signal import check_signal, shows_uptake

    if "paths" in request:
        return read_exam(request["paths"], **request["reading"], progress=progress)
    exam, baseline = request["exam"], request["hasBaseline"]
    phases = _images("Input", len(exam.sources))
    notes = (*exam.notes, *check_signal(phases, range(len(phases))))
    with suppress(InputError):  # only an export needs the files, and it will ask for them
        exam = replace(exam, dicom=export_sources(request["dicomFiles"]))
    return replace(
        exam, phases=phases, notes=notes, has_baseline=shows_uptake(phases) if baseline is None else baseline
    )


def _images(role: str, count: int) -> list[sitk.Image]:
    return [grid.image(values) for grid, values in (archive.load(Path(f"{role}{n}.npz")) for n in range(count))]


def _correction(record: dict[str, Any]) -> Correction:
    bare, count = record["correction"], len(record["correction"].phases)
    acquired = _images("Before", count)
    for phase, packed in enumerate(record["valid"]["Before"]):
        if packed is not None:  # in an acquired phase, the engine knows a voxel with no data by its being NaN
            values = sitk.GetArrayFromImage(acquired[phase]).astype(np.float32)
            values.ravel()[np.unpackbits(packed, count=values.size) == 0] = np.nan
            acquired[phase] = bare.grid.image(values)
    corrected = replace(bare.exam, phases=_images("After", count))
    return replace(bare, original=replace(bare.original, phases=acquired), exam=corrected)


def packRecord(valid: dict[str, Any], result: Correction, found: analysis.Analysis) -> bytes:
    """Everything but the images and the patient's identity, small enough to live in the scene."""
    original, exam = (without_identity(replace(each, phases=[])) for each in (result.original, result.exam))
    content = io.BytesIO()
    archive.save(
        {"valid": valid, "correction": replace(result, original=original, exam=exam), "analysis": found}, content
    )
    return zlib.compress(content.getvalue(), 1)
