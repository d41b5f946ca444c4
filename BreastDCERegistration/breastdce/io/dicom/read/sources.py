"""What the headers say about the study and each phase, for display and for the export."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from breastdce._runtime.paths import PathLike
from breastdce.errors import InputError
from breastdce.exam import DicomSource, PhaseSource, SourceSlice, Study
from breastdce.io.dicom.read.frames import Frame, NoFrames, frame_tags, quietly, read_frames, read_tags
from breastdce.io.dicom.read.tags import Tags
from breastdce.io.dicom.read.times import acquisition_date_and_time, date_of, elapsed_s
from breastdce.io.dicom.read.vendors import vendor_of
from breastdce.io.files import File
from breastdce.io.scans import Scan

# The only attributes that an export inherits. Private ones, icons, value ranges and scales are thereby left behind.
_STUDY_KEYWORDS = (
    "SpecificCharacterSet PatientName PatientID IssuerOfPatientID PatientBirthDate PatientSex PatientAge PatientSize "
    "PatientWeight PatientIdentityRemoved DeidentificationMethod StudyInstanceUID StudyDate StudyTime StudyID "
    "StudyDescription AccessionNumber ReferringPhysicianName InstitutionName TimezoneOffsetFromUTC"
)
_PHASE_KEYWORDS = (
    "FrameOfReferenceUID PositionReferenceIndicator PatientPosition BodyPartExamined Laterality ImageLaterality "
    "ScanningSequence SequenceVariant ScanOptions MRAcquisitionType RepetitionTime EchoTime EchoTrainLength "
    "InversionTime FlipAngle MagneticFieldStrength ImagedNucleus SequenceName SliceThickness ContrastBolusAgent "
    "LossyImageCompression"
)
OF_STUDY, OF_PHASE = _STUDY_KEYWORDS.split(), _PHASE_KEYWORDS.split()


def tags_of(frames: Sequence[Frame]) -> list[Tags]:
    """The full attributes of a few frames. A file that holds several of them is read once."""
    files = {file: dict(frame_tags(read_tags(file))) for file in {frame.file for frame in frames}}
    return [files[frame.file][frame.index] for frame in frames]


def study_in(tags: Tags) -> Study:
    date = date_of(tags.text("StudyDate"))
    name = " ".join(tags.text("PatientName").split("=")[0].replace("^", " ").split())
    return Study(tags.text("StudyInstanceUID"), date.isoformat() if date else "", name, tags.text("PatientID"))


def stated_duration_s(tags: Tags) -> float | None:
    """Of one phase or, with some makers, of the whole series."""
    for name, unit_s in (("AcquisitionDuration", 1.0), *vendor_of(tags).duration, ("FrameAcquisitionDuration", 1e-3)):
        if (duration := tags.number(name)) and duration > 0:
            return duration * unit_s
    return None


def dicom_source(tags: Tags, frames: Iterable[Frame], last_series_number: int) -> DicomSource:
    """`tags` are those of the frame that was acquired first."""
    header = {keyword: tags.raw(keyword).decode("latin-1") for keyword in OF_STUDY + OF_PHASE if keyword in tags}
    if names := tags.character_set:
        header["SpecificCharacterSet"] = names if isinstance(names, str) else "\\".join(names)
    header["AcquisitionDate"], header["AcquisitionTime"] = acquisition_date_and_time(tags)
    header = {key: value for key, value in _classic_equivalents(tags).items() if value} | header
    slices = tuple(
        SourceSlice(
            frame.class_uid, frame.instance_uid, None if frame.index is None else frame.index + 1, frame.position_lps
        )
        for frame in frames
    )
    return DicomSource(header, slices, last_series_number)


def _classic_equivalents(tags: Tags) -> dict[str, str]:
    """The classic MR attributes that an Enhanced header states in other words."""
    echo_ms = tags.number("EffectiveEchoTime")
    return {
        "ScanningSequence": {"GRADIENT": "GR", "SPIN": "SE", "BOTH": "SE\\GR"}.get(tags.text("EchoPulseSequence"), ""),
        "SequenceVariant": "SP" if tags.text("Spoiling") not in ("", "NONE") else "",
        "ScanOptions": "FS" if tags.text("SpectrallySelectedSuppression") == "FAT" else "",
        "EchoTime": f"{echo_ms:.8g}" if echo_ms else "",
        "ImageLaterality": tags.text("FrameLaterality"),
    }


@dataclass(frozen=True)
class VolumeFacts:
    """What one file says about a volume that another program has loaded."""

    study: Study
    source: PhaseSource
    start_s: float | None  # from the first volume that has an acquisition time
    scan: Scan


def describe_volumes(files_of_volumes: Iterable[Sequence[PathLike]]) -> list[VolumeFacts | None]:
    """From the first file of each volume, so it is quick. None where that is not a readable MR image."""
    facts: list[VolumeFacts | None] = []
    origin_s = None
    with quietly():
        for paths in files_of_volumes:
            frames = _frames_in(paths[:1])
            if not frames:
                facts.append(None)
                continue
            first, (tags,) = frames[0], tags_of(frames[:1])
            start_s = first.stamps.acquisition
            origin_s = start_s if origin_s is None else origin_s
            start_s = None if start_s is None else elapsed_s(start_s, origin_s or 0.0)
            source = PhaseSource(first.series.number, first.series.description)
            scan = Scan(first.kind, first.protocol, *first.series[-2:], first.series.study, start_s)
            facts.append(VolumeFacts(study_in(tags), source, start_s, scan))
    return facts


def export_sources(files_of_volumes: Iterable[Sequence[PathLike]]) -> tuple[DicomSource, ...]:
    """`Exam.dicom` for volumes that another program has loaded. It reads the header of every file."""
    with quietly():
        volumes = [_frames_in(paths) for paths in files_of_volumes]
        if not all(volumes):
            raise InputError("The DICOM files of a phase can no longer be read. Import the study again.")
        last = max((frames[0].series.number or 0 for frames in volumes), default=0)
        return tuple(dicom_source(tags_of([earliest(frames)])[0], frames, last) for frames in volumes)


def earliest(frames: Sequence[Frame]) -> Frame:
    since_s = frames[0].stamps.acquisition or 0.0
    return min(frames, key=lambda frame: elapsed_s(frame.stamps.acquisition or 0.0, since_s))


def _frames_in(paths: Sequence[PathLike]) -> list[Frame]:
    read = (read_frames(File(str(Path(path)))) for path in paths)
    return [frame for frames in read if not isinstance(frames, NoFrames) for frame in frames]
