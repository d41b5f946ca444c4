"""Writing one derived series as classic MR Image Storage, a file per slice (DICOM PS3.3, A.4)."""

import datetime
import itertools
import re
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydicom import Dataset, config
from pydicom.charset import convert_encodings
from pydicom.dataelem import RawDataElement
from pydicom.dataset import FileMetaDataset
from pydicom.tag import BaseTag
from pydicom.uid import UID, ExplicitVRLittleEndian, MRImageStorage, generate_uid
from pydicom.valuerep import validate_value

from breastdce import __version__
from breastdce.exam import SourceSlice
from breastdce.image.grid import Grid
from breastdce.io.dicom.read.kinds import OUR_TOKEN
from breastdce.io.dicom.read.sources import OF_STUDY
from breastdce.io.dicom.read.tags import public

IMPLEMENTATION_UID = UID("2.25.217413597386512097431928404862913550176")
RESAMPLING = ("113085", "Spatial resampling")
SUBTRACTION = ("113062", "Pixel by pixel subtraction")
PROJECTION = ("113078", "Maximum intensity projection")
_SOURCE_IMAGE = ("121322", "Source image for image processing operation")
_PRESENT_EVEN_IF_EMPTY = (
    "PatientName PatientID PatientBirthDate PatientSex StudyDate StudyTime StudyID AccessionNumber "
    "ReferringPhysicianName PatientPosition PositionReferenceIndicator ScanOptions MRAcquisitionType RepetitionTime "
    "EchoTime EchoTrainLength SliceThickness"
)
_GATING = {"CG", "PPG"}  # scan options that would call for a TriggerTime
_LONGEST_TEXT = 0xFFFE
MAKER, MODEL = "BreastDCERegistration", "breastdce"

Uids = Callable[[], str]


@dataclass(frozen=True)
class DerivedSeries:
    """What all the images of a series share."""

    number: int
    description: str
    image_type: str  # the third value of ImageType
    steps: Sequence[tuple[str, str]]  # the codes of what was done
    derivation: str  # the same in words
    window: tuple[float, float]  # the darkest and the brightest stored value shown
    unreliable: bool
    phase_count: int


@dataclass(frozen=True, eq=False)
class DerivedVolume:
    """The images of one phase in a series."""

    phase: int
    header: Mapping[str, str]  # inherited, as in `DicomSource`
    grid: Grid
    values: np.ndarray  # of 16 bits
    sources: Sequence[Sequence[SourceSlice]]  # for each slice
    comment: str


def new_uid() -> str:
    """In the UUID form, which needs no registered root."""
    return str(generate_uid(prefix=None))


def uids_from(seed: str) -> Uids:
    """New ones, or with a seed the same ones each time, so that an archive can tell that it has them."""
    numbers = itertools.count()
    return (lambda: f"2.25.{uuid.uuid5(uuid.NAMESPACE_OID, f'{seed} {next(numbers)}').int}") if seed else new_uid


def write_series(series: DerivedSeries, volumes: Iterable[DerivedVolume], folder: Path, uids: Uids) -> int:
    """Returns the number of files."""
    folder.mkdir()
    of_series, count = _of_series(series) | of_our_series(series.number, series.description, uids), 0
    for volume in volumes:
        image = _inherited(volume.header)
        for keyword, value in (of_series | _of_volume(volume)).items():
            setattr(image, keyword, value)
        for k, sources in enumerate(volume.sources):
            count += 1
            position_lps = volume.grid.index_to_lps([k, 0, 0])
            image.SOPInstanceUID, image.InstanceNumber = uids(), count
            image.ImagePositionPatient = decimals(position_lps)
            image.SliceLocation = decimals([position_lps @ volume.grid.axes_lps[:, 0]])
            image.add_new("PixelData", "OW", volume.values[k].tobytes())
            if sources:
                image.SourceImageSequence = [_reference(source) for source in sources]
            image.save_as(folder / f"{count:04}.dcm", enforce_file_format=True)
    return count


def of_our_series(number: int, description: str, uids: Uids) -> dict[str, Any]:
    now = datetime.datetime.now()
    date, time = now.strftime("%Y%m%d"), now.strftime("%H%M%S")
    return {
        "SeriesInstanceUID": uids(),
        "SeriesNumber": number,
        "SeriesDescription": description,
        "SeriesDate": date,
        "SeriesTime": time,
        "ContentDate": date,
        "ContentTime": time,
        "Manufacturer": MAKER,
        "ManufacturerModelName": MODEL,
        "SoftwareVersions": __version__,
    }


def _of_series(series: DerivedSeries) -> dict[str, Any]:
    low, high = series.window
    return {
        "ImageType": ["DERIVED", "SECONDARY", series.image_type, OUR_TOKEN, *["UNRELIABLE"] * series.unreliable],
        "SOPClassUID": MRImageStorage,
        "Modality": "MR",
        "DerivationDescription": series.derivation,
        "DerivationCodeSequence": [_code(*step) for step in series.steps],
        "NumberOfTemporalPositions": series.phase_count,
        "WindowCenter": decimals([(low + high) / 2]),
        "WindowWidth": decimals([max(high - low, 1)]),
    }


def _of_volume(volume: DerivedVolume) -> dict[str, Any]:
    grid = volume.grid
    return {
        "TemporalPositionIdentifier": volume.phase + 1,
        "AcquisitionNumber": volume.phase + 1,
        "ImageComments": volume.comment,
        "ImageOrientationPatient": decimals([*grid.axes_lps[:, 2], *grid.axes_lps[:, 1]]),
        "PixelSpacing": decimals(grid.spacing_mm[1:]),
        "SpacingBetweenSlices": decimals(grid.spacing_mm[:1]),
        "SamplesPerPixel": 1,
        "PhotometricInterpretation": "MONOCHROME2",
        "Rows": grid.shape[1],
        "Columns": grid.shape[2],
        "BitsAllocated": 16,
        "BitsStored": 16,
        "HighBit": 15,
        "PixelRepresentation": int(volume.values.dtype.kind == "i"),
    }


def _inherited(source: Mapping[str, str]) -> Dataset:
    """The source's bytes, so that names match to the letter, with the conditions of the MR modules met."""
    header = dict.fromkeys(_PRESENT_EVEN_IF_EMPTY.split(), "") | {k: v for k, v in source.items() if _is_valid(k, v)}
    scanning = [word for word in header.get("ScanningSequence", "").split("\\") if word in ("SE", "IR", "GR", "EP")]
    header["ScanningSequence"] = "\\".join(scanning) or "RM"
    header.setdefault("SequenceVariant", "NONE")
    header["ScanOptions"] = "\\".join(word for word in header["ScanOptions"].split("\\") if word not in _GATING)
    inversion = header.pop("InversionTime", "")
    if "IR" in scanning:
        header["InversionTime"] = inversion
    if header.get("BodyPartExamined") != "BREAST":
        header.pop("BodyPartExamined", None)  # whether Laterality is allowed depends on the part
    side = header.pop("Laterality", "")
    if "ImageLaterality" not in header:
        header["Laterality"] = side if side in ("L", "R") else ""
    return _dataset(header)


def of_study(source: Mapping[str, str]) -> Dataset:
    """A file that holds nothing yet but the patient and the study."""
    empty = dict.fromkeys(set(_PRESENT_EVEN_IF_EMPTY.split()) & set(OF_STUDY), "")
    return _dataset(empty | {key: text for key, text in source.items() if key in OF_STUDY and _is_valid(key, text)})


def _dataset(header: dict[str, str]) -> Dataset:
    if "DeidentificationMethod" not in header:
        header.pop("PatientIdentityRemoved", None)
    image = Dataset()
    meta = image.file_meta = FileMetaDataset()
    meta.TransferSyntaxUID, meta.ImplementationClassUID = ExplicitVRLittleEndian, IMPLEMENTATION_UID
    for keyword, text in header.items():
        (tag, vr), value = public(keyword), text.encode("latin-1", "replace")[:_LONGEST_TEXT]
        value += (b"\0" if vr == "UI" else b" ") * (len(value) % 2)
        image[tag] = RawDataElement(BaseTag(tag), vr, len(value), value, 0, False, True)
    image.set_original_encoding(False, True, convert_encodings(image.get("SpecificCharacterSet")))
    return image


def _is_valid(keyword: str, text: str) -> bool:
    """Anonymisers leave malformed ages, dates and numbers, for which an archive may refuse a file."""
    vr = public(keyword)[1]
    try:
        for value in text.split("\\") if vr in ("AS", "CS", "DA", "DS", "IS", "TM") else ():
            validate_value(vr, value, config.RAISE)
    except ValueError:
        return False
    return bool(text)


def _reference(source: SourceSlice) -> Dataset:
    item = Dataset()
    item.ReferencedSOPClassUID, item.ReferencedSOPInstanceUID = source.class_uid, source.instance_uid
    item.PurposeOfReferenceCodeSequence = [_code(*_SOURCE_IMAGE)]
    if source.frame_number:
        item.ReferencedFrameNumber = source.frame_number
    return item


def _code(value: str, meaning: str) -> Dataset:
    item = Dataset()
    item.CodeValue, item.CodingSchemeDesignator, item.CodeMeaning = value, "DCM", meaning
    return item


def decimals(values: Iterable[float]) -> list[str]:
    """A decimal string holds 16 characters at most."""
    return [f"{round(float(value), 10) + 0.0:.10g}" for value in values]


def ascii_text(text: str) -> str:
    """It reads alike in any character set, and holds no separator of values."""
    return " ".join(re.sub(r"[^ -\[\]-~]", " ", text.replace("\N{GREATER-THAN OR EQUAL TO}", ">=")).split())
