"""Writing one derived series as classic MR Image Storage, a file per slice (DICOM PS3.3, A.4)."""

from __future__ import annotations

import datetime
import struct
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydicom import config
from pydicom.uid import ExplicitVRLittleEndian, MRImageStorage, generate_uid
from pydicom.valuerep import validate_value

from breastdce import __version__
from breastdce.exam import SourceSlice
from breastdce.image.grid import Grid
from breastdce.io.dicom.read.kinds import OUR_TOKEN
from breastdce.io.dicom.read.tags import public

IMPLEMENTATION_UID = "2.25.217413597386512097431928404862913550176"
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
_ITEM = b"\xfe\xff\x00\xe0"
_LONGEST_TEXT = 0xFFFE

Encoded = dict[int, bytes]  # data elements by tag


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


def write_series(series: DerivedSeries, volumes: Iterable[DerivedVolume], folder: Path) -> int:
    """Returns the number of files. What does not change from slice to slice is encoded once."""
    folder.mkdir()
    of_series, count = _of_series(series), 0
    for volume in volumes:
        shared = _inherited(volume.header) | of_series | _of_volume(volume)
        for k, sources in enumerate(volume.sources):
            count += 1
            instance_uid, position_lps = new_uid(), volume.grid.index_to_lps([k, 0, 0])
            elements = shared | _encoded(
                SOPInstanceUID=instance_uid,
                InstanceNumber=count,
                PixelData=volume.values[k].tobytes(),
                ImagePositionPatient=_decimals(position_lps),
                SliceLocation=_decimals([position_lps @ volume.grid.axes_lps[:, 0]]),
                **({"SourceImageSequence": [_reference(source) for source in sources]} if sources else {}),
            )
            with (folder / f"{count:04}.dcm").open("xb") as file:
                file.writelines([_file_header(instance_uid), _joined(elements)])
    return count


def _of_series(series: DerivedSeries) -> Encoded:
    now = datetime.datetime.now()
    date, time = now.strftime("%Y%m%d"), now.strftime("%H%M%S")
    low, high = series.window
    return _encoded(
        ImageType=["DERIVED", "SECONDARY", series.image_type, OUR_TOKEN, *["UNRELIABLE"] * series.unreliable],
        SOPClassUID=MRImageStorage,
        Modality="MR",
        SeriesInstanceUID=new_uid(),
        SeriesNumber=series.number,
        SeriesDescription=series.description,
        SeriesDate=date,
        SeriesTime=time,
        ContentDate=date,
        ContentTime=time,
        Manufacturer="BreastDCERegistration",
        ManufacturerModelName="breastdce",
        SoftwareVersions=__version__,
        DerivationDescription=series.derivation,
        DerivationCodeSequence=[_code(*step) for step in series.steps],
        NumberOfTemporalPositions=series.phase_count,
        WindowCenter=_decimals([(low + high) / 2]),
        WindowWidth=_decimals([max(high - low, 1)]),
    )


def _of_volume(volume: DerivedVolume) -> Encoded:
    grid = volume.grid
    return _encoded(
        TemporalPositionIdentifier=volume.phase + 1,
        AcquisitionNumber=volume.phase + 1,
        ImageComments=volume.comment,
        ImageOrientationPatient=_decimals([*grid.axes_lps[:, 2], *grid.axes_lps[:, 1]]),
        PixelSpacing=_decimals(grid.spacing_mm[1:]),
        SpacingBetweenSlices=_decimals(grid.spacing_mm[:1]),
        SamplesPerPixel=1,
        PhotometricInterpretation="MONOCHROME2",
        Rows=grid.shape[1],
        Columns=grid.shape[2],
        BitsAllocated=16,
        BitsStored=16,
        HighBit=15,
        PixelRepresentation=int(volume.values.dtype.kind == "i"),
    )


def _inherited(source: Mapping[str, str]) -> Encoded:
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
    if "DeidentificationMethod" not in header:
        header.pop("PatientIdentityRemoved", None)
    return _encoded(**header)


def _is_valid(keyword: str, text: str) -> bool:
    """Anonymisers leave malformed ages, dates and numbers, for which an archive may refuse a file."""
    vr = public(keyword)[1]
    try:
        for value in text.split("\\") if vr in ("AS", "CS", "DA", "DS", "IS", "TM") else ():
            validate_value(vr, value, config.RAISE)
    except ValueError:
        return False
    return bool(text)


def _file_header(instance_uid: str) -> bytes:
    meta = _joined(
        _encoded(
            FileMetaInformationVersion=b"\0\1",
            MediaStorageSOPClassUID=MRImageStorage,
            MediaStorageSOPInstanceUID=instance_uid,
            TransferSyntaxUID=ExplicitVRLittleEndian,
            ImplementationClassUID=IMPLEMENTATION_UID,
        )
    )
    return bytes(128) + b"DICM" + _joined(_encoded(FileMetaInformationGroupLength=len(meta))) + meta


def _reference(source: SourceSlice) -> Encoded:
    return _encoded(
        ReferencedSOPClassUID=source.class_uid,
        ReferencedSOPInstanceUID=source.instance_uid,
        PurposeOfReferenceCodeSequence=[_code(*_SOURCE_IMAGE)],
        **({"ReferencedFrameNumber": source.frame_number} if source.frame_number else {}),
    )


def _code(value: str, meaning: str) -> Encoded:
    return _encoded(CodeValue=value, CodingSchemeDesignator="DCM", CodeMeaning=meaning)


def _encoded(**values: Any) -> Encoded:
    """Elements in Explicit VR Little Endian (PS3.5, 7.1.2). As bytes, they can be reused from file to file."""
    elements = {}
    for keyword, value in values.items():
        tag, vr = public(keyword)
        vr = vr[-2:]  # "OB or OW" for pixels, which here have 16 bits
        if vr == "SQ":
            value = b"".join(_ITEM + struct.pack("<I", len(item)) + item for item in map(_joined, value))
        elif vr in ("US", "UL"):
            value = struct.pack("<H" if vr == "US" else "<I", value)
        elif vr not in ("OB", "OW"):
            value = ("\\".join(value) if isinstance(value, list) else str(value)).encode("latin-1", "replace")
            value = value[:_LONGEST_TEXT] + (b"\0" if vr == "UI" else b" ") * (len(value[:_LONGEST_TEXT]) % 2)
        layout = "<HH2s2xI" if vr in ("SQ", "OB", "OW") else "<HH2sH"
        elements[tag] = struct.pack(layout, tag >> 16, tag & 0xFFFF, vr.encode(), len(value)) + value
    return elements


def _joined(elements: Encoded) -> bytes:
    return b"".join(elements[tag] for tag in sorted(elements))


def _decimals(values: Iterable[float]) -> list[str]:
    """A decimal string holds 16 characters at most."""
    return [f"{round(float(value), 10) + 0.0:.10g}" for value in values]
