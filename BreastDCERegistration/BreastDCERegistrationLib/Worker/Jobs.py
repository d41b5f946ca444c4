"""What the child process does, in the work folder. It calls what the command line calls.

`breastdce` imports its heavy parts on first use, so `Inspect` works on DICOM before they are installed.
"""

from dataclasses import replace
from functools import singledispatch
from pathlib import Path

import numpy as np
import SimpleITK as sitk

import breastdce
from breastdce import Exam, analysis, facade
from breastdce.facade import Correction, Inspection, Progress, Record
from breastdce.io.dicom_export import write_dicom
from BreastDCERegistrationLib.Worker import Messages
from BreastDCERegistrationLib.Worker.Messages import AFTER, BEFORE, SIDES, FileInput, SentExam, imageFile

HERE = Path()


@singledispatch
def answer(request: object, progress: Progress) -> object:
    raise TypeError(request)


@answer.register
def _compile(request: Messages.Compile, progress: Progress) -> None:
    breastdce.warmup.compile_all(progress)


@answer.register
def _inspect(request: Messages.Inspect, progress: Progress) -> Inspection:
    return facade.inspect(**vars(request.source), progress=progress)


@answer.register
def _correct(request: Messages.Correct, progress: Progress) -> tuple[bytes, Exam]:
    exam = _exam(request.source, progress.part(0, 0.1))
    with breastdce.warmup.on_first_compile(lambda: progress(0.1, "Compiling, which happens only once")):
        share = progress.part(0.1, 0.85)
        result = breastdce.correct(
            exam, settings=request.settings, region=request.region, outline=request.outline, progress=share
        )
    record = facade.record_of(result, analysis.analyse(result, progress=progress.part(0.85, 0.93)))
    progress(0.93, "Handing over the results")
    for phase, transform in enumerate(result.transforms):
        images = {
            BEFORE: result.acquired(phase),
            AFTER: result.exam.phases[phase],
            "Deenhanced": result.deenhanced(phase),
        }
        for role, image in images.items():
            if image is not None:
                np.save(imageFile(HERE, role, phase), sitk.GetArrayViewFromImage(image))
        sitk.WriteTransform(transform, f"Transform{phase}.h5")
    return facade.packed(record), replace(exam, phases=[])


@answer.register
def _analyse(request: Messages.Analyse, progress: Progress) -> bytes:
    record = facade.unpacked(request.record)
    result = _restored(record, replace(record.correction.exam, times_s=request.timesS))
    result = replace(result, settings=replace(result.settings, analysis=request.settings))
    return facade.packed(replace(record, correction=result, analysis=analysis.analyse(result, progress=progress)))


@answer.register
def _export(request: Messages.Export, progress: Progress) -> None:
    record, target = facade.unpacked(request.record), request.target
    exam = record.correction.exam
    known = facade.with_identity(exam, request.study) if request.findIdentity else request.known or exam
    result = _restored(record, replace(exam, study=known.study, dicom=known.dicom))
    if request.what == "dicom":
        study = None if known.dicom else request.study
        write_dicom(result, target, include_unreliable=request.includeUnreliable, study=study, progress=progress)
    elif request.what == "results":
        box = _corners(request.tumour, result) if request.tumour and request.isBox else None
        tumour = _mask(request.tumour, result) if request.tumour and not box else None
        segments = [_mask(request.traced, result)] if request.traced else []
        options = breastdce.JobOptions(
            tumour_box_lps=box, tumour_mask=tumour, segments=segments, identify=request.identify
        )
        breastdce.job.write_result(result, target, options, progress=progress)
    else:
        places = {"Chosen place": request.traced} if request.traced else {}
        chosen = [request.tumour] if request.tumour else []
        boxes, drawn = (chosen, []) if request.isBox else ([], chosen)
        found = analysis.analyse(result, tumour=boxes, drawn=drawn, curves_at=places, progress=progress)
        if request.what == "report":
            breastdce.report.write_report(result, found, target, identify=request.identify)
        else:
            target.mkdir()
            for name, columns, rows in analysis.tables(result, found):
                breastdce.tables.write_csv(target / f"{name}.csv", rows, columns)


def _mask(selection: analysis.Selection, result: Correction) -> sitk.Image:
    return result.grid.cropped(selection.box).image(selection.mask)


def _corners(selection: analysis.Selection, result: Correction) -> list[list[float]] | None:
    """None for a box that is turned against the patient's axes, which only a mask can hold."""
    corners = selection.corners_lps(result.grid)
    again = analysis.Selection.cuboid(result.grid, corners.mean(0), np.ptp(corners, axis=0) + 1e-3)
    return corners.tolist() if np.array_equal(again.indices(), selection.indices()) else None


def _exam(source: FileInput | SentExam, progress: Progress) -> Exam:
    if isinstance(source, FileInput):
        return breastdce.read_exam(**vars(source), progress=progress)
    phases = [grid.image(np.load(imageFile(HERE, "Input", phase))) for phase, grid in enumerate(source.grids)]
    exam = replace(source.exam, phases=phases)
    return facade.checked_exam(exam, source.dicomFiles, source.statedBaseline, source.presumedBaseline)


def _restored(record: Record, exam: Exam) -> Correction:
    phases = range(len(record.correction.phases))
    return facade.restored(record, exam, *([np.load(imageFile(HERE, side, n), "r") for n in phases] for side in SIDES))
