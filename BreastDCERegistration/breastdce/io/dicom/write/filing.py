"""The study that an export is filed under, and each phase's place in it."""

import datetime
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import SimpleITK as sitk

from breastdce._runtime.paths import Paths
from breastdce.errors import InputError
from breastdce.exam import DicomSource, Exam
from breastdce.image.grid import Grid
from breastdce.io.dicom.read.sources import OF_STUDY
from breastdce.io.dicom.read.times import DAY_S, clock_s, date_of
from breastdce.io.dicom.write.derived import new_uid
from breastdce.io.reading import inspect, read_exam

SAME_IMAGE_CORRELATION = 0.9999
SAMPLES_PER_AXIS = 24


def filed_sources(exam: Exam, study: Paths | None, reference: int) -> list[DicomSource]:
    """For each phase, what its images inherit. The study and frame of reference are the reference phase's."""
    sources = own_sources(exam, study)
    of_reference = sources[reference].header
    shared = {key: of_reference.get(key, "") for key in (*OF_STUDY, "PositionReferenceIndicator")}
    shared |= {key: of_reference.get(key) or new_uid() for key in ("StudyInstanceUID", "FrameOfReferenceUID")}
    starts = _starts(sources[0].header, exam.times_s) if exam.times_s is not None else [{}] * len(sources)
    return [replace(each, header=each.header | shared | start) for each, start in zip(sources, starts, strict=True)]


def own_sources(exam: Exam, study: Paths | None) -> list[DicomSource]:
    """The DICOM images that the phases are. Refuses a `study` that is not shown to hold them, voxel for voxel."""
    if study is None:
        if len(exam.dicom) == len(exam.phases):
            return list(exam.dicom)
        text = "The exam was not read from DICOM, so the export has no patient or study to belong to."
        raise InputError(f"{text} Name the DICOM study.", study=None)
    numbers = [source.series_number for source in exam.sources if source.series_number is not None]
    for series in [candidate.key for candidate in inspect(study).candidates] + [numbers] * bool(numbers):
        with suppress(InputError):  # that set is incomplete, or not in this study
            theirs = read_exam(study, series=series, fill_missing=True)
            matches = [_same_image(phase, theirs.phases) for phase in exam.phases]
            if theirs.dicom and None not in matches:
                return [theirs.dicom[match or 0] for match in matches]
    raise InputError(
        "The phases are not images of that DICOM study, so the export could go to another patient. Name the study "
        "that they were converted from. Images that were filtered, moved or resampled since cannot be matched.",
        study=None,
    )


def _same_image(image: sitk.Image, others: Sequence[sitk.Image]) -> int | None:
    grid = Grid.of(image)
    sparse = grid.cropped(tuple(slice(None, None, count // SAMPLES_PER_AXIS + 1) for count in grid.shape))
    points = sparse.image(np.zeros(sparse.shape, np.uint8))
    samples = [
        sitk.GetArrayFromImage(sitk.Resample(each, points, interpolator=sitk.sitkNearestNeighbor)).ravel()
        for each in (image, *others)
    ]
    with np.errstate(all="ignore"):
        correlations = np.nan_to_num(np.corrcoef(samples)[0, 1:])
    return int(np.argmax(correlations)) if correlations.max() > SAME_IMAGE_CORRELATION else None


def _starts(first: dict[str, str], times_s: Sequence[float]) -> list[dict[str, str]]:
    """Acquisition times that differ as the phases' times do, wherever those came from.

    They count from the first phase's acquisition time or, without one, from the study's.
    """
    origin_s = clock_s("", first.get("AcquisitionTime", ""))
    origin_s = clock_s("", first.get("StudyTime", "")) or 0.0 if origin_s is None else origin_s
    day = date_of(first.get("AcquisitionDate", "")) or date_of(first.get("StudyDate", ""))
    starts = []
    for time_s in times_s:
        days, rest_s = divmod(origin_s + time_s - times_s[0], DAY_S)
        time = (datetime.datetime.min + datetime.timedelta(seconds=rest_s)).strftime("%H%M%S.%f")
        date = (day + datetime.timedelta(days)).isoformat().replace("-", "") if day else ""
        starts.append({"AcquisitionDate": date, "AcquisitionTime": time})
    return starts
