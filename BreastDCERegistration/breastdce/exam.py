"""An exam: its phases, their times, and where they came from."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import SimpleITK as sitk


@dataclass(frozen=True)
class Study:
    """What DICOM says about the exam. The name, ID and UID identify a patient: write them only on request."""

    uid: str = field(default="", repr=False)
    date: str = ""  # as YYYY-MM-DD
    patient_name: str = field(default="", repr=False)
    patient_id: str = field(default="", repr=False)


@dataclass(frozen=True)
class PhaseSource:
    """Where one phase came from."""

    series_number: int | None = None
    description: str = ""  # the series description; empty for other formats, whose file names can name the patient
    duration_s: float | None = None


@dataclass(frozen=True)
class Exam:
    """Phases in time order, pre-contrast first."""

    phases: Sequence[sitk.Image]  # 3D and scalar
    times_s: Sequence[float] | None = None  # from the start of the first phase to the start of each; None if unknown
    study: Study = Study()
    sources: Sequence[PhaseSource] = ()  # one for each phase, or none
    notes: Sequence[str] = ()  # what the user should know about the input; no paths, names or IDs
