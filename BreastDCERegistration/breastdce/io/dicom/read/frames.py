"""The 2D images in a DICOM file, classic or Enhanced, described by their headers."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, BinaryIO, NamedTuple

from pydicom import uid
from pydicom.filereader import read_partial

from breastdce.io.dicom.read.kinds import Kind, kind_of, not_t1_weighted
from breastdce.io.dicom.read.tags import Tags
from breastdce.io.dicom.read.times import Stamps, stamps_of
from breastdce.io.dicom.read.vendors import Vendor, vendor_of
from breastdce.io.files import File
from breastdce.io.scans import ScanSettings, suppresses_fat

ENHANCED_CLASSES = (uid.EnhancedMRImageStorage, uid.LegacyConvertedEnhancedMRImageStorage)
MR_CLASSES = (uid.MRImageStorage, *ENHANCED_CLASSES)
PLAIN_SYNTAXES = (uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian, "")
LOSSY_SYNTAXES = (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit, uid.JPEGLSNearLossless)
MOSAIC = "a Siemens mosaic, which is not read"
_PIXEL_DATA, _UNSTATED_LENGTH = 0x7FE00010, 0xFFFFFFFF
_FIRST_GROUPS = (b"\x02\x00", b"\x08\x00")  # how a file without a preamble starts
_FUNCTIONAL_GROUPS = (
    "UnassignedSharedConvertedAttributesSequence",
    "UnassignedPerFrameConvertedAttributesSequence",
    "PixelMeasuresSequence",
    "PlanePositionSequence",
    "PlaneOrientationSequence",
    "FrameContentSequence",
    "PixelValueTransformationSequence",
    "MRImageFrameTypeSequence",
    "MREchoSequence",
    "MRTimingAndRelatedParametersSequence",
    "MRModifierSequence",
    "MRDiffusionSequence",
    "CardiacSynchronizationSequence",
    "TemporalPositionSequence",
    "FrameAnatomySequence",
)


class Series(NamedTuple):
    patient_id: str
    patient_name: str
    study_uid: str
    uid: str
    number: int | None
    description: str

    @property
    def study(self) -> tuple[str, str, str]:
        return self.patient_id, self.patient_name, self.study_uid

    def __str__(self) -> str:
        return f"series {'?' if self.number is None else self.number}" + f' "{self.description}"' * bool(
            self.description
        )


class Plane(NamedTuple):
    shape: tuple[int, int]
    spacing_mm: tuple[float, ...]  # between rows, then between columns
    orientation: tuple[float, ...]  # along a row, then down a column
    thickness_mm: float


class Pixels(NamedTuple):
    """How a file stores its frames."""

    syntax: str
    plain: range | None  # the bytes that hold plain little-endian pixels; None if pydicom must decode them
    bits_allocated: int
    bits_stored: int
    signed: bool
    lossy: bool


@dataclass(slots=True, eq=False)
class Frame:
    file: File
    index: int | None  # within a multi-frame file
    class_uid: str
    instance_uid: str
    series: Series
    kind: Kind
    protocol: ScanSettings
    plane: Plane
    position_lps: tuple[float, ...]
    frame_of_reference: str
    stack_id: str
    temporal_index: int | None
    acquisition_number: int | None
    instance_number: int | None
    stamps: Stamps
    pixels: Pixels
    truncated: bool
    slope: float
    intercept: float
    scale_slope: float | None

    def rescale(self, by_scale_slope: bool) -> tuple[float, float]:
        """Slope and intercept. Philips scales each series anew for display, and its scale slope undoes that."""
        divisor = self.slope * self.scale_slope if by_scale_slope and self.scale_slope else 1.0
        return self.slope / divisor, self.intercept / divisor


class NoFrames(NamedTuple):
    """A file that gives no frames. With no reason it is not DICOM, or is DICOM's own index."""

    reason: str = ""
    series: Series | None = None
    damaged: bool = False
    unrecognised: File | None = None  # the file, if nothing in it says that it is DICOM


@contextmanager
def quietly() -> Iterator[None]:
    """pydicom warns of every oddity in a file, quoting its values."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


def read_frames(file: File) -> list[Frame] | NoFrames:
    claims_dicom = file.name.lower().endswith((".dcm", ".ima")) and not file.name.startswith(".")
    series = None
    try:
        with file.open() as stream:
            start = stream.read(132)
            wiped = not any(start) and re.fullmatch(r"[A-Za-z_.]*\d[\d._-]*", file.name) is not None
            claims_dicom |= wiped or start[128:] == b"DICM"
            if start[128:] != b"DICM" and start[:2] not in _FIRST_GROUPS:
                raise ValueError("not DICOM")
            stream.seek(0)
            tags, meta, pixel_bytes = _header(stream)
        class_uid, syntax = (str(meta.get(name) or "") for name in ("MediaStorageSOPClassUID", "TransferSyntaxUID"))
        class_uid = class_uid if class_uid in MR_CLASSES else tags.text("SOPClassUID") or class_uid
        if class_uid == uid.MediaStorageDirectoryStorage:
            return NoFrames()
        series = series_of(tags) if "SeriesNumber" in tags or "Rows" in tags else None
        if reason := _not_an_mr_image(tags, class_uid, has_pixels=pixel_bytes is not None):
            return NoFrames(reason, series)
        pixels = _pixels(tags, syntax, pixel_bytes or range(0), file.size)
        frames = [
            _frame(file, index, own, series or series_of(tags), class_uid, pixels) for index, own in frame_tags(tags)
        ]
        if len(frames) < (tags.integer("NumberOfFrames") or 1):
            raise EOFError
    except Exception:  # a damaged file or zip raises errors of every class
        return NoFrames("damaged", series, damaged=True) if claims_dicom else NoFrames(unrecognised=file)
    placed = [frame for frame in frames if frame]
    return placed or NoFrames("it has no position in the patient", series, damaged=class_uid in ENHANCED_CLASSES)


def read_tags(file: File) -> Tags:
    """The header of a file that gave frames."""
    with file.open() as stream:
        return _header(stream)[0]


def _header(stream: BinaryIO) -> tuple[Tags, Any, range | None]:
    """The attributes before the pixels, the file meta information, and where the pixels are said to lie."""
    places = []

    def at_pixels(tag: int, vr: str | None, length: int) -> bool:
        if int(tag) < _PIXEL_DATA:
            return False
        places.append(range(stream.tell(), stream.tell() + length) if tag == _PIXEL_DATA else None)
        return True

    dataset = read_partial(stream, at_pixels, force=True)
    return Tags.of(dataset), dataset.file_meta, places[-1] if places else None


def series_of(tags: Tags) -> Series:
    description = "".join(filter(str.isprintable, tags.text("SeriesDescription") or tags.text("ProtocolName")))
    return Series(
        tags.text("PatientID"),
        tags.text("PatientName"),
        tags.text("StudyInstanceUID"),
        tags.text("SeriesInstanceUID"),
        tags.integer("SeriesNumber"),
        description[:64],
    )


def frame_tags(tags: Tags) -> list[tuple[int | None, Tags]]:
    """Each frame's index and attributes: its own functional groups over the shared ones over the file's."""
    groups = tags.items("PerFrameFunctionalGroupsSequence")
    if not groups:
        return [(None, tags)]
    vendor = vendor_of(tags)
    shared = tags.under(
        *(macro for group in tags.items("SharedFunctionalGroupsSequence") for macro in _macros(group, vendor))
    )
    return [(index, shared.under(*_macros(group, vendor))) for index, group in enumerate(groups)]


def _macros(group: Tags, vendor: Vendor) -> list[Tags]:
    """A maker's own group repeats standard attributes with other values, so only its private ones are taken."""
    private = [item.only_private() for name in vendor.frame_group for item in group.items(name)[:1]]
    return private + [item for name in _FUNCTIONAL_GROUPS for item in group.items(name)[:1]]


def _not_an_mr_image(tags: Tags, class_uid: str, has_pixels: bool) -> str:
    """The reason, or "". Raises for a header that breaks off and may be that of an MR image."""
    modality = tags.text("Modality")
    if modality not in ("MR", "OT", "") and class_uid not in MR_CLASSES:
        return f"not an MR image but {modality}"
    if not (has_pixels and tags.integer("Rows") and tags.integer("BitsAllocated")):
        if class_uid in MR_CLASSES or not class_uid:
            raise EOFError
        return "it holds no image"
    if tags.integer("SamplesPerPixel") not in (1, None) or tags.text("PhotometricInterpretation") == "PALETTE COLOR":
        return "a colour picture"
    if "MOSAIC" in tags.words("ImageType"):
        return MOSAIC
    if class_uid in ENHANCED_CLASSES:
        return ""
    if (tags.integer("NumberOfFrames") or 1) > 1 and "PerFrameFunctionalGroupsSequence" not in tags:
        return "its frames have no positions in the patient"
    return "" if tags.integer("BitsAllocated") in (8, 16, 32) else "its pixels are not of 8, 16 or 32 bits"


def _pixels(tags: Tags, syntax: str, stated: range, file_size: int) -> Pixels:
    is_plain = syntax in PLAIN_SYNTAXES and len(stated) != _UNSTATED_LENGTH
    plain = range(stated.start, min(stated.stop, file_size)) if is_plain else None
    allocated = tags.integer("BitsAllocated") or 0
    stored = min(tags.integer("BitsStored") or allocated, allocated)
    lossy = tags.text("LossyImageCompression") == "01" or syntax in LOSSY_SYNTAXES
    return Pixels(syntax, plain, allocated, stored, bool(tags.integer("PixelRepresentation")), lossy)


def _frame(file: File, index: int | None, tags: Tags, series: Series, class_uid: str, pixels: Pixels) -> Frame | None:
    position, orientation = tags.numbers("ImagePositionPatient"), tags.numbers("ImageOrientationPatient")
    spacing = tags.numbers("PixelSpacing")
    if (len(position), len(orientation), len(spacing)) != (3, 6, 2):
        return None
    vendor = vendor_of(tags)
    shape = (tags.integer("Rows") or 0, tags.integer("Columns") or 0)
    thickness_mm = abs(tags.number("SpacingBetweenSlices") or tags.number("SliceThickness") or 1.0)
    end = ((index or 0) + 1) * shape[0] * shape[1] * pixels.bits_allocated // 8
    return Frame(
        file,
        index,
        class_uid,
        tags.text("SOPInstanceUID"),
        _shared(series),
        _kind_in(tags, vendor, series.description),
        _shared(_protocol(tags, vendor)),
        _shared(Plane(shape, spacing, orientation, thickness_mm)),
        position,
        tags.text("FrameOfReferenceUID"),
        tags.text("StackID"),
        tags.integer("TemporalPositionIndex", "TemporalPositionIdentifier"),
        tags.integer("AcquisitionNumber"),
        tags.integer("InstanceNumber"),
        _shared(stamps_of(tags, vendor)),
        _shared(pixels),
        truncated=pixels.plain is not None and end > len(pixels.plain),
        slope=tags.number("RescaleSlope") or 1.0,
        intercept=tags.number("RescaleIntercept") or 0.0,
        scale_slope=tags.number(*vendor.scale_slope) or None,
    )


@lru_cache(maxsize=64, typed=True)
def _shared(value: Any) -> Any:
    """One object for equal values. Neighbouring frames differ in little, and there can be 200,000 of them."""
    return value


def _kind_in(tags: Tags, vendor: Vendor, description: str) -> Kind:
    image_type = (tags.words("FrameType") or tags.words("ImageType")) + tags.words("ComplexImageComponent")
    image_type += [word for name in vendor.image_type for word in tags.words(name)]
    if tags.number(*vendor.component):
        image_type.append("PHASE")
    scanning = tags.words("ScanningSequence") + ["EP"] * (tags.text("EchoPlanarPulseSequence") == "YES")
    scanning += ["GR"] * (tags.text("EchoPulseSequence") == "GRADIENT")
    weighting = not_t1_weighted(scanning, tags.number("RepetitionTime"), tags.number("DiffusionBValue"))
    return kind_of(tuple(image_type), description, tags.integer("EchoNumbers") or 1, weighting)


def _protocol(tags: Tags, vendor: Vendor) -> ScanSettings:
    sequences = (tags.text(name) for name in (*vendor.sequence_name, "SequenceName", "PulseSequenceName"))
    options = [*tags.words("ScanOptions"), tags.text("SpectrallySelectedSuppression")]
    return ScanSettings(
        next(filter(None, sequences), ""),
        tags.text("MRAcquisitionType"),
        tags.number("RepetitionTime"),
        tags.number("EffectiveEchoTime", "EchoTime"),
        tags.number("FlipAngle"),
        suppresses_fat(options),
    )
