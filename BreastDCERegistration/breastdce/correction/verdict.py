"""What is said about each corrected phase."""

from dataclasses import dataclass
from typing import Literal

VerdictKind = Literal["reference", "still", "corrected", "unreliable"]


@dataclass(frozen=True)
class BreastFigures:
    """The measurements behind a verdict, for one breast or axilla."""

    side: str | None  # the patient's "left" or "right", if that is known
    mean_motion_mm: float
    p99_motion_mm: float
    artefact_before: float  # dark signal in the subtraction, in percent of the breast's typical signal
    artefact_after: float
    mean_consistency_mm: float
    enhancing_volume_change_percent: float | None  # None where nothing enhances


@dataclass(frozen=True)
class Verdict:
    kind: VerdictKind
    reason: str  # in plain words; for an unreliable phase it says where
    breasts: tuple[BreastFigures, ...] = ()
    worst_lps: tuple[float, float, float] | None = None  # for an unreliable phase, the place to look at
    axillae: tuple[BreastFigures, ...] = ()  # those that are in view

    def __str__(self) -> str:
        return self.kind


def sided(side: str | None, part: str) -> str:
    """Such as "left breast", or "breast" if the side is not known."""
    return f"{side} {part}" if side else part


def phase_name(index: int, count: int, detail: str = "", *, unreliable: bool = False) -> str:
    """Names sort in time order, marked or not."""
    digits = max(2, len(str(count - 1)))
    return f"phase_{index:0{digits}}{detail}" + name_mark(unreliable)


def companion_name(name: str, verdict: Verdict) -> str:
    return name + name_mark(verdict.kind == "unreliable")


def name_mark(unreliable: bool) -> str:
    return "_UNRELIABLE" if unreliable else ""
