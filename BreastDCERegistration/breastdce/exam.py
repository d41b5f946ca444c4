"""An exam: its phases, their times, and where they came from."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from hashlib import sha256
from itertools import pairwise
from numbers import Real

import SimpleITK as sitk

from breastdce.errors import InputError


@dataclass(frozen=True)
class Study:
    """What DICOM says about the exam. The name, ID and UID identify a patient: write them only on request."""

    uid: str = field(default="", repr=False)
    date: str = ""  # as YYYY-MM-DD
    patient_name: str = field(default="", repr=False)
    patient_id: str = field(default="", repr=False)
    stored_code: str = ""  # a result folder holds only this of the UID

    @property
    def code(self) -> str:
        """A short hash that tells exams apart and names nobody; "" without a UID."""
        return sha256(self.uid.encode(errors="replace")).hexdigest()[:8] if self.uid else self.stored_code


@dataclass(frozen=True)
class PhaseSource:
    """Where one phase came from."""

    series_number: int | None = None
    description: str = ""  # the series description; empty for other formats, whose file names can name the patient
    duration_s: float | None = None


@dataclass(frozen=True)
class SourceSlice:
    """One DICOM image that a phase was read from."""

    class_uid: str
    instance_uid: str
    frame_number: int | None  # counted from 1; None in a single-frame file
    position_lps: tuple[float, ...]


@dataclass(frozen=True)
class DicomSource:
    """What a DICOM export needs from one phase's files, so that they need not be opened again."""

    header: dict[str, str]  # by keyword; the stored bytes, one character each, in the header's own character set
    slices: tuple[SourceSlice, ...]
    last_series_number: int  # the highest that the study is known to use


@dataclass(frozen=True)
class Contrast:
    """One image of a `Companion`."""

    name: str  # such as "t2", "dwi_b800" or "adc"; no other image of the exam has it, and it is safe in a file's name
    is_map: bool = False  # computed, as ADC is, so that it must not steer or ring
    series_number: int | None = None


@dataclass(frozen=True)
class Companion:
    """Another acquisition of the same exam, such as T2 or diffusion. Its images share one grid and one motion."""

    images: Sequence[sitk.Image]
    contrasts: Sequence[Contrast]  # one for each image
    phase: int | None = None  # the phase that it was acquired with, as a Dixon partner is


@dataclass(frozen=True)
class Exam:
    """Phases in time order, pre-contrast first."""

    phases: Sequence[sitk.Image]  # 3D and scalar
    times_s: Sequence[float] | None = None  # from the start of the first phase to the start of each; None if unknown
    study: Study = Study()
    sources: Sequence[PhaseSource] = ()  # one for each phase, or none
    notes: Sequence[str] = ()  # what the user should know about the input; no paths, names or IDs
    has_baseline: bool = True  # False if the first phase is not pre-contrast, so enhancement cannot be measured
    dicom: Sequence[DicomSource] = field(default=(), repr=False)  # one for each phase, or none; identifies the patient
    has_geometry: bool = True  # False if the files hold no voxel size, so that no size can be given
    companions: Sequence[Companion] = ()

    def without_images(self) -> "Exam":
        return replace(self, phases=(), companions=tuple(replace(each, images=()) for each in self.companions))

    @property
    def laterality(self) -> str:
        """DICOM's "L" or "R" if it says that the exam is of one breast, and else ""."""
        stated = {each.header.get(key, "").strip() for each in self.dicom for key in ("Laterality", "ImageLaterality")}
        return side if (side := "".join(stated)) in ("L", "R") else ""

    def __post_init__(self) -> None:
        times_s = () if self.times_s is None else self.times_s
        if not all(isinstance(time_s, Real) and math.isfinite(time_s) for time_s in times_s):
            raise InputError(f"The times are {times_s}. Give a number for each phase, or none at all.", times_s=None)
        if any(later <= earlier for earlier, later in pairwise(times_s)):
            shown = ", ".join(f"{time_s:g}" for time_s in times_s)
            raise InputError(f"The times must rise from each phase to the next, but they are {shown} s.", times_s=None)
