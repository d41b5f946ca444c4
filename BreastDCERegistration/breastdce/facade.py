"""The one module through which a host program, such as Slicer, uses more of the engine than its public names.

The host holds the images itself, and a `Record` of the rest. All this needs only numpy, scipy, SimpleITK and pydicom.
"""

import io
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from breastdce._runtime.limits import check_phase_count
from breastdce.analysis import Analysis
from breastdce.analysis.carrying import carried_from
from breastdce.analysis.drawing import lesion_at, parts_of
from breastdce.analysis.gauge import Gauge
from breastdce.analysis.notes import no_tumour_volume
from breastdce.analysis.tissue import Breast
from breastdce.analysis.turntable import Turntable
from breastdce.analysis.whole_exam import analysed_again
from breastdce.anatomy.outline import with_outline
from breastdce.anatomy.region import Part
from breastdce.correction.result import Correction, Edit
from breastdce.correction.verdict import Verdict, sided
from breastdce.errors import InputError, OutputError, SettingsError, worded
from breastdce.exam import Companion, Exam, PhaseSource, Study
from breastdce.image.grid import Grid
from breastdce.image.map import MAP_VOXEL_MM, Map
from breastdce.image.placement import is_placeholder, overlap
from breastdce.io import Inspection, inspect, names, phase_rules, selection
from breastdce.io.companions import grouped, named_contrast
from breastdce.io.contrasts import can_be_companion, uniquely_named
from breastdce.io.dicom.identity import with_identity, without_identity
from breastdce.io.dicom.read.sources import describe_volumes, export_sources
from breastdce.io.dicom.read.times import date_of
from breastdce.io.options import Listed, typed_times
from breastdce.io.outsiders import strangers
from breastdce.io.resemblance import Thumbnail
from breastdce.io.scans import Scan
from breastdce.io.selection import Item
from breastdce.io.signal import presumed_baseline, with_signal_checked
from breastdce.options import series_and_paths
from breastdce.output.record import Record, read_record, write_record
from breastdce.progress import Progress, ProgressCallback
from breastdce.sending import Destination
from breastdce.settings import METHODS, PAPERS
from breastdce.settings.fields import Group

__all__ = [
    "MAP_VOXEL_MM",
    "METHODS",
    "PAPERS",
    "Breast",
    "Companion",
    "Correction",
    "Destination",
    "Edit",
    "Gauge",
    "Grid",
    "Group",
    "InputError",
    "Inspection",
    "Item",
    "Listed",
    "Map",
    "OutputError",
    "Part",
    "PhaseSource",
    "Progress",
    "ProgressCallback",
    "Record",
    "Scan",
    "SettingsError",
    "Study",
    "Thumbnail",
    "Turntable",
    "Verdict",
    "analysed_again",
    "can_be_companion",
    "carried_from",
    "check_phase_count",
    "checked_exam",
    "date_of",
    "describe_volumes",
    "grouped",
    "inspect",
    "lesion_at",
    "named_contrast",
    "names",
    "no_tumour_volume",
    "opened",
    "overlap",
    "packed",
    "parts_of",
    "phase_rules",
    "presumed_baseline",
    "record_of",
    "restored",
    "selection",
    "series_and_paths",
    "sided",
    "strangers",
    "typed_times",
    "uniquely_named",
    "unpacked",
    "with_identity",
    "with_outline",
    "worded",
]


def checked_exam(exam: Exam, files: Sequence[Sequence[str]], stated: bool | None, presumed: bool | None) -> Exam:
    """Phases that the host has loaded, as `read_exam` would give them. `files` are the DICOM files of each, or none."""
    with suppress(InputError):  # only an export needs the files, and it will ask for them
        exam = replace(exam, dicom=export_sources(files))
    exam = replace(exam, has_geometry=not is_placeholder(Grid.of(exam.phases[0])))
    return with_signal_checked(exam, range(len(exam.phases)), stated, presumed)


def opened(folder: Path, progress: Progress) -> tuple[Correction, Analysis]:
    """A result folder, in which each lesion of the user's mask becomes one that the reader has drawn."""
    from breastdce.reopening import analysed, reopened, stored_places  # only the child process has its packages

    correction = reopened(folder)
    places = stored_places(folder, correction)
    masks = dict(places.masks)
    drawn = [Edit("drawn", voxels, f"Label {label}") for label, voxels in masks.pop("tumour", [])]
    correction = replace(correction, edits=(*correction.edits, *drawn))
    return correction, analysed(correction, replace(places, masks=masks), progress)


def record_of(correction: Correction, analysis: Analysis) -> Record:
    masks = map(correction.acquired_valid, range(len(correction.phases)))
    return Record(correction, analysis, [None if mask is None else np.packbits(mask) for mask in masks])


def packed(record: Record) -> bytes:
    """Without the patient's identity."""
    correction, file = replace(record.correction, exam=without_identity(record.correction.exam)), io.BytesIO()
    write_record(replace(record, correction=correction), file)
    return file.getvalue()


def unpacked(content: bytes) -> Record:
    return read_record(io.BytesIO(content))


def restored(
    record: Record,
    exam: Exam,
    acquired: Sequence[np.ndarray],
    corrected: Sequence[np.ndarray],
    also: Callable[[str], np.ndarray],
) -> Correction:
    """The correction of `exam`, with its images again. In an acquired phase, a voxel with no data becomes NaN.

    `also` gives each of the other images by its name.
    """
    grid, originals = record.correction.grid, []
    for values, bits in zip(acquired, record.acquired_valid, strict=True):
        if bits is not None:
            values = np.where(grid.unpacked(bits), values.astype(np.float32), np.float32("nan"))
        originals.append(grid.image(values))
    companions = [replace(each, images=[grid.image(also(c.name)) for c in each.contrasts]) for each in exam.companions]
    whole = replace(exam, phases=list(map(grid.image, corrected)), companions=companions)
    return replace(record.correction, original=replace(exam, phases=originals), exam=whole)
