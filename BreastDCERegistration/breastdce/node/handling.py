"""Deciding what a settled study needs, and doing it. This runs in a process of its own, which may crash or leak."""

import shutil
import warnings
from collections.abc import Sequence
from dataclasses import replace
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np

from breastdce.errors import BreastDCEError, OutputError
from breastdce.io import read_exam
from breastdce.io.dicom.read.frames import Frame, quietly
from breastdce.io.dicom.read.kinds import OUR_PREFIX
from breastdce.io.dicom.read.sources import dicom_source, study_in, tags_of
from breastdce.io.dicom.study import scan
from breastdce.io.dicom.write.captures import write_captures
from breastdce.io.dicom.write.derived import ascii_text, uids_from
from breastdce.io.files import File
from breastdce.job import run_job
from breastdce.node.studies import NOTICE, RESULT, StudyFolder, flush, name_for
from breastdce.options import JobOptions
from breastdce.output.folder import is_current
from breastdce.output.reader import first_doubt, read_summary
from breastdce.progress import Progress
from breastdce.report.sheets import notice_sheets

NOTICE_NUMBER = 4999
FAILED = "The motion correction of this study FAILED. Read the original images."
UNEXPECTED = "breastdce failed unexpectedly ({}). `breastdce --debug correct` on this study shows where."
LATE = (
    "A series that could be a phase arrived after the results were sent, so those lack it. Do not rely on their curves "
    "and figures. Send the whole study again."
)

Changes = dict[str, Any]
"""To a `StudyState`."""


def handle(
    study: StudyFolder, files: Sequence[Path], options: JobOptions, stamp: str, problem: str, answer: Connection
) -> None:
    """With a `problem`, it is only announced. What may pass by itself, such as a full disk, is answered as waiting."""
    warnings.simplefilter("ignore")  # they may quote a header into the log
    try:
        answer.send(_failed(study, files, problem) if problem else _corrected(study, files, options, stamp))
    except (OutputError, OSError) as error:
        answer.send({"status": "waiting", "message": getattr(error, "message", str(error))[:]})


def _corrected(study: StudyFolder, files: Sequence[Path], options: JobOptions, stamp: str) -> Changes:
    earlier, names, result = study.state, {file.stem for file in files}, study.path / RESULT
    seen = sorted({*earlier.seen, *names})
    nothing_new: Changes = {"status": "done", "message": "", "seen": seen}
    if earlier.phases:
        fresh = _frames([file for file in files if file.stem not in set(earlier.seen)])
        if not any(not frame.kind.exclusion and _protocol(frame) in earlier.protocols for frame in fresh):
            return nothing_new
        if not names.issuperset(earlier.phases):
            return _failed(study, files, LATE)
    try:
        exam = read_exam(files, **options.reading)
        phases = sorted({name_for(each.instance_uid) for source in exam.dicom for each in source.slices})
        if phases == earlier.phases:
            return nothing_new
        if not is_current(result, stamp):
            run_job(exam, result, replace(options, **JobOptions().reading), overwrite=True, made_from=stamp)
    except (OutputError, OSError):
        raise
    except BreastDCEError as error:
        return _failed(study, files, error.message[:])
    except Exception as error:  # its own words may name the patient
        return _failed(study, files, UNEXPECTED.format(type(error).__name__))
    for path in result.rglob("*"):  # the received images are deleted on the strength of these
        flush(path)
    summary, firsts = read_summary(result), [name_for(source.slices[0].instance_uid) for source in exam.dicom]
    return {
        "status": "sending",
        "outbox": RESULT,
        "message": first_doubt(summary),
        "date": exam.study.date,
        "verdict": summary["verdict"],
        "seen": seen,
        "phases": phases,
        "protocols": sorted(set(map(_protocol, _frames([file for file in files if file.stem in firsts])))),
    }


def _failed(study: StudyFolder, files: Sequence[Path], cause: str) -> Changes:
    """A page in the study says so, once for each cause."""
    if not (frames := _frames(files[:50]) or _frames(files[50:])):
        return {"status": "ignored", "message": "It holds no MR image that can be read."}
    with quietly():
        (tags,) = tags_of(frames[:1])
        header, date = dicom_source(tags, [], 0).header, study_in(tags).date
    changes: Changes = {"status": "failed", "message": cause, "date": date}
    if (key := name_for(cause)) in (notified := study.state.notified):
        return changes
    shutil.rmtree(folder := study.path / NOTICE, ignore_errors=True)
    folder.mkdir()
    pages, number = map(np.asarray, notice_sheets(FAILED, cause)), NOTICE_NUMBER - len(notified)
    uids = uids_from(f"{study.path.name} {key}")
    write_captures(pages, header, number, f"{OUR_PREFIX} FAILED", ascii_text(cause), folder / f"{number}_FAILED", uids)
    return changes | {"outbox": NOTICE, "notified": [*notified, key]}


def _frames(files: Sequence[Path]) -> list[Frame]:
    with quietly():
        return scan([File(str(file)) for file in files], Progress())[0]


def _protocol(frame: Frame) -> str:
    return name_for(repr((frame.protocol, frame.kind.dixon)))
