"""A result folder with what is needed to analyse it again: its phases, before and after, and the user's places."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from itertools import count, takewhile
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

from breastdce._runtime.threads import in_parallel
from breastdce.analysis import Analysis
from breastdce.analysis.phases import FEW_PHASES
from breastdce.correction.result import Correction
from breastdce.errors import InputError, Message
from breastdce.exam import Exam
from breastdce.io.found import listed
from breastdce.options import JobOptions
from breastdce.output import layout, read_result, read_summary
from breastdce.output.recovered import RecoveredPhases
from breastdce.places import Places
from breastdce.progress import ProgressCallback

NOT_KEPT = "The folder does not hold phase {} as acquired, so figures before correction are missing. Give the input."


def reopened(folder: Path, original: Exam | None = None) -> Correction:
    """Without the `original`, the phases as acquired are those that the folder can give back."""
    correction = read_result(folder, original)
    exam = correction.exam
    if len(exam.phases) <= FEW_PHASES:
        exam = replace(exam, phases=in_parallel(exam.phases.__getitem__, range(len(exam.phases))))
    correction = replace(correction, exam=exam)
    if original is None:
        return replace(correction, original=replace(exam, phases=RecoveredPhases(correction, folder)))
    _check_same(correction)
    return correction


def analysed(correction: Correction, places: Places, progress: ProgressCallback) -> Analysis:
    acquired = correction.original.phases
    recovered = acquired if isinstance(acquired, RecoveredPhases) else None
    with recovered.reading_ahead() if recovered else nullcontext():
        found = places.analysis(correction, progress)
    notes = (
        [Message(NOT_KEPT.format(listed(recovered.missing)), original=None)] if recovered and recovered.missing else []
    )
    return replace(found, notes=(*notes, *found.notes), warnings=(*notes, *found.warnings))


def stored_places(folder: Path, correction: Correction) -> Places:
    options = with_earlier(JobOptions(correction.settings), read_summary(folder)["options"], folder)
    return Places.of(options, correction.grid, len(correction.phases))


def with_earlier(asked: JobOptions, earlier: Mapping[str, Any], folder: Path) -> JobOptions:
    """With each kind of place that is not asked for as it was. The folder's masks are on the corrected exam already."""

    def stored(kind: str) -> Sequence[Path]:
        paths = (folder / layout.MASKS / f"{kind}_{number}.nii.gz" for number in count(1))
        return list(takewhile(Path.is_file, paths))

    kept: dict[str, Any] = {
        "omit_box_lps": earlier.get("omit_box_lps") if asked.omit_box_lps is None else asked.omit_box_lps,
        "points_lps": asked.points_lps if len(asked.points_lps) else earlier["points_lps"],
        "segments": asked.segments or stored("segment"),
        "carry": asked.carry or stored("carried"),
    }
    if asked.tumour_box_lps is None and asked.tumour_mask is None:
        tumour = folder / layout.MASKS / "tumour.nii.gz"
        has_mask = earlier["tumour_mask"] and tumour.is_file()
        kept |= {"tumour_box_lps": earlier["tumour_box_lps"], "tumour_mask": tumour if has_mask else None}
    return replace(asked, **kept)


def _check_same(correction: Correction) -> None:
    index = correction.settings.reference
    given, stored = map(sitk.GetArrayFromImage, (correction.acquired(index), correction.exam.phases[index]))
    if not np.allclose(given[correction.phases[index].valid()], stored[correction.phases[index].valid()]):
        raise InputError("The result was made from other images than these. Give the exam that it was made from.")
