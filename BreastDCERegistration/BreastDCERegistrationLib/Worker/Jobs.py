"""What the child process does, in the work folder. It calls what the command line calls.

`breastdce` imports its heavy parts on first use, so `Inspect` works on DICOM before they are installed.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import singledispatch
from hashlib import sha256
from pathlib import Path

import numpy as np
import SimpleITK as sitk

import breastdce
from breastdce import Exam, analysis, facade
from breastdce.facade import Correction, Inspection, Progress, Record
from breastdce.io.dicom_export import write_dicom
from BreastDCERegistrationLib.Worker import Messages
from BreastDCERegistrationLib.Worker.Messages import AFTER, ALSO, BEFORE, EARLIER, SIDES, FileInput, SentExam, imageFile

HERE = Path()


@singledispatch
def answer(request: object, progress: Progress) -> object:
    raise TypeError(request)


@answer.register
def _compile(request: Messages.Compile, progress: Progress) -> None:
    breastdce.warmup.compile_all(progress)


@answer.register
def _inspect(request: Messages.Inspect, progress: Progress) -> Inspection:
    choices = {name: value for name, value in vars(request.source).items() if name != "also"}
    return facade.inspect(**choices, progress=progress)


@answer.register
def _correct(request: Messages.Correct, progress: Progress) -> tuple[bytes, Exam]:
    exam = _exam(request.source, progress.part(0, 0.1))
    with breastdce.warmup.on_first_compile(lambda: progress(0.1, "Compiling, which happens only once")):
        share = progress.part(0.1, 0.85)
        result = breastdce.correct(
            exam, settings=request.settings, region=request.region, outline=request.outline, progress=share
        )
    found = analysis.analyse(result, progress=progress.part(0.85, 0.93))
    progress(0.93, "Handing over the results")
    return _handedOver(result, found), exam.without_images()


@answer.register
def _open(request: Messages.Open, progress: Progress) -> tuple[bytes, Exam]:
    result, found = facade.opened(request.folder, progress.part(0, 0.9))
    return _handedOver(result, found), result.exam.without_images()


def _handedOver(result: Correction, found: analysis.Analysis) -> bytes:
    for contrast, _ in result.contrasts():
        np.save(imageFile(HERE, ALSO, contrast.name), sitk.GetArrayFromImage(result.also(contrast.name)))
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
    return facade.packed(facade.record_of(result, found))


@answer.register
def _analyse(request: Messages.Analyse, progress: Progress) -> bytes:
    record = facade.unpacked(request.record)
    result = _restored(record, replace(record.correction.exam, times_s=request.timesS))
    result = replace(result, settings=replace(result.settings, analysis=request.settings))
    if request.anatomy is not None:
        result = replace(result, anatomy=facade.with_outline(result.anatomy, request.anatomy, result.grid))
    found = facade.analysed_again(result, _analysisIn(record), progress=progress)
    return facade.packed(replace(record, correction=result, analysis=found))


@answer.register
def _compare(request: Messages.Compare, progress: Progress) -> Messages.Changes:
    visits, records = breastdce.visits, list(map(facade.unpacked, request.records))
    given = [
        visits.Visit(_restored(each, each.correction.exam, Path(str(n))), _analysisIn(each))
        for n, each in enumerate(records)
    ]
    comparison = visits.compare_visits(*given, progress=progress.part(0, 0.9))
    if isAligned := comparison.verdict.kind != "unreliable":
        np.save(imageFile(HERE, ALSO, EARLIER), comparison.earlier_subtraction[0])
    if request.report:
        visits.write_comparison(comparison, request.report)
    lines = [f"{number}. {change.in_words()}" for number, change in enumerate(comparison.changes, 1)]
    later = int(comparison.earlier is given[0])
    said = [comparison.verdict.reason] * (not isAligned) + [*lines, *comparison.notes]
    return Messages.Changes(later, isAligned, said, visits.change_rows(comparison.changes))


@answer.register
def _export(request: Messages.Export, progress: Progress) -> None:
    record, target = facade.unpacked(request.record), request.target
    exam = record.correction.exam
    known = facade.with_identity(exam, request.study) if request.findIdentity else request.known or exam
    result = _restored(record, replace(exam, study=known.study, dicom=known.dicom))
    own = _analysisIn(record)
    boxes, drawn = list(own.boxes), list[analysis.Selection]()
    if request.tumour:
        boxes, drawn = ([request.tumour], []) if request.isBox else ([], [request.tumour])
    places = {"Chosen place": request.traced} if request.traced else {}

    def analysed() -> analysis.Analysis:
        share = progress.part(0, 0.3)
        return analysis.analyse(result, tumour=boxes, drawn=drawn, omit=own.omit, curves_at=places, progress=share)

    if request.what == "dicom":
        write_dicom(
            result,
            target,
            include_unreliable=request.includeUnreliable,
            study=None if known.dicom else request.study,
            analysis=analysed(),
            seed=_seed(request) if request.sendTo else "",
            progress=progress.part(0.3, 0.7),
        )
        if request.sendTo:
            breastdce.send(target, request.sendTo, progress=progress.part(0.7, 1))
    elif request.what == "results":
        corners, omitted = _corners(boxes, result), _corners(own.omit, result)
        masked = drawn if corners else [*drawn, *boxes]
        options = breastdce.JobOptions(
            tumour_box_lps=corners,
            omit_box_lps=omitted,
            tumour_mask=_mask(analysis.Selection.union(masked), result) if masked else None,
            segments=[_mask(request.traced, result)] if request.traced else [],
            identify=request.identify,
        )
        breastdce.job.write_result(result, target, options, progress=progress)
    elif request.what == "report":
        breastdce.report.write_report(result, analysed(), target, identify=request.identify)
    else:
        target.mkdir()
        for name, columns, rows in analysis.tables(result, analysed()):
            breastdce.tables.write_csv(target / f"{name}.csv", rows, columns)


def _seed(request: Messages.Export) -> str:
    """The same read gets the same UIDs, so that sending it again makes no duplicates."""
    place = request.tumour and request.tumour.indices().tobytes()
    return sha256(request.record + (place or b"") + bytes([request.includeUnreliable, request.isBox])).hexdigest()


def _mask(selection: analysis.Selection, result: Correction) -> sitk.Image:
    return result.grid.cropped(selection.box).image(selection.mask)


def _corners(boxes: Sequence[analysis.Selection], result: Correction) -> list[list[float]] | None:
    """None for no box, or for one that is turned against the patient's axes, which only a mask can hold."""
    pairs = [box.corners_lps(result.grid) for box in boxes]
    again = (analysis.Selection.cuboid(result.grid, pair.mean(0), np.ptp(pair, axis=0) + 1e-3) for pair in pairs)
    return np.concatenate(pairs).tolist() if pairs and all(map(analysis.Selection.equals, again, boxes)) else None


def _analysisIn(record: Record) -> analysis.Analysis:
    assert record.analysis
    return record.analysis


def _exam(source: FileInput | SentExam, progress: Progress) -> Exam:
    if isinstance(source, FileInput):
        return breastdce.read_exam(**vars(source), progress=progress)
    phases = [grid.image(np.load(imageFile(HERE, "Input", phase))) for phase, grid in enumerate(source.grids)]
    companions = [
        replace(
            each, images=[grid.image(np.load(imageFile(HERE, f"Input{n}-", m))) for m in range(len(each.contrasts))]
        )
        for n, (each, grid) in enumerate(source.companions)
    ]
    exam = replace(source.exam, phases=phases, companions=facade.uniquely_named(facade.grouped(companions)))
    return facade.checked_exam(exam, source.dicomFiles, source.statedBaseline, source.presumedBaseline)


def _restored(record: Record, exam: Exam, folder: Path = HERE) -> Correction:
    phases = range(len(record.correction.phases))
    before, after = ([np.load(imageFile(folder, side, n), "r") for n in phases] for side in SIDES)
    return facade.restored(record, exam, before, after, lambda name: np.load(imageFile(folder, ALSO, name)))
