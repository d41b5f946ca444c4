"""What the headers of an input say, in the same form for every format, before any phase is loaded."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import SimpleITK as sitk

from breastdce.exam import Companion, DicomSource, PhaseSource, Study
from breastdce.image.grid import Grid
from breastdce.progress import Progress


@dataclass(frozen=True)
class Candidate:
    """A set of phases that could be the exam."""

    key: str  # the letter that chooses it
    label: str
    chosen: bool = False
    patient: str = field(default="", repr=False)  # the patient's ID; for the screen only


@dataclass(frozen=True)
class LeftOut:
    """A series or file that is not part of the exam."""

    label: str
    reason: str


@dataclass(frozen=True)
class FoundPhase:
    label: str  # for the screen only: it may be a file's name
    grid: Grid
    voxel_bytes: int
    source: PhaseSource = PhaseSource()
    problem: str = ""  # why it cannot be read, worded to follow "Phase 3 "
    fillable: bool = False  # the problem is missing slices
    cut_short: bool = False  # the problem is that the scan stopped early
    after_contrast: bool = False  # the headers say so


@dataclass(frozen=True)
class PhaseImages:
    phases: list[sitk.Image]
    notes: Sequence[str] = ()
    dicom: Sequence[DicomSource] = ()


@dataclass(frozen=True)
class Found:
    format: str = "DICOM"
    phases: Sequence[FoundPhase] = ()  # in time order
    load: Callable[[Sequence[int], Progress], PhaseImages] | None = None  # takes indices into `phases`
    companions: Callable[[Sequence[int], Sequence[str]], list[Companion]] | None = None  # those indices, and series
    others: dict[str, str] = field(default_factory=dict)  # series that could be aligned too: labels, by number or UID
    times_s: Sequence[float] | None = None
    clock: str = ""  # where the times came from
    study: Study = Study()
    candidates: Sequence[Candidate] = ()
    left_out: Sequence[LeftOut] = ()
    skipped_files: int = 0  # those that are not images
    notes: Sequence[str] = ()
    baseline_in_doubt: bool = False  # the pre-contrast phase may be missing
    may_hold_strangers: bool = False  # no header vouches that the phases are of one scan
    ordered_by_names: bool = False  # nor for their order
    scaled_by_series: bool = False  # each series has a scale of its own, which the headers no longer give
    problem: str = ""  # why no exam can be read


def letter(index: int) -> str:
    """A, B, ... Z, AA, AB: the key of a candidate."""
    return (letter(index // 26 - 1) if index >= 26 else "") + chr(ord("A") + index % 26)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def listed(items: Sequence[object], most: int = 8) -> str:
    """The first few, for a message."""
    rest = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(str(item) for item in items[:most]) + rest


def size_text(shape: Sequence[int]) -> str:
    return " x ".join(str(count) for count in reversed(shape))
