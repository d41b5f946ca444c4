"""How a scan was acquired, whether a DICOM header or a JSON sidecar says so, and what speaks against it as an exam."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from breastdce.io.dicom.read.kinds import Kind

SAME_TIMING = 0.15  # relative; scanners adjust repetition and echo times a little between series
WHOLE_EXAM_PHASES = 3  # two sets this long are two exams, not parts of one
ULTRAFAST_STEP_S = 25.0
_DIXON_ORDER = {"in-phase": 1, "opposed-phase": 2, "fat": 3}
_FAT_SUPPRESSING = {"FS", "SFS", "WE", "FAT"}


class ScanSettings(NamedTuple):
    sequence: str
    dimensions: str  # "2D", "3D" or ""
    repetition_ms: float | None
    echo_ms: float | None
    flip_degrees: float | None
    fat_suppressed: bool

    def difference(self, other: "ScanSettings") -> str:
        """The first thing found in which two scans were not acquired alike, or ""."""
        agreements = {
            "sequence": all(a == b or not a or not b for a, b in zip(self[:2], other[:2], strict=True)),
            "repetition time": alike(self.repetition_ms, other.repetition_ms),
            "echo time": alike(self.echo_ms, other.echo_ms),
            "flip angle": alike(self.flip_degrees, other.flip_degrees, 0.05),
            "fat suppression": self.fat_suppressed == other.fat_suppressed,
        }
        return next((name for name, agrees in agreements.items() if not agrees), "")


@dataclass(frozen=True)
class Scan:
    """What is known of a volume file or a loaded volume besides its voxels."""

    kind: Kind
    protocol: ScanSettings | None = None
    series_number: int | None = None
    description: str = ""
    study: tuple[str, ...] = ()  # whatever identifies the patient and the study
    start_s: float | None = None  # on the clock
    offsets_s: Sequence[float] | None = None  # of each volume from the start
    step_is_a_mean: bool = False  # the file's fourth spacing hides any pause
    has_own_scale: bool = False  # its values cannot be compared with another series'


def suppresses_fat(scan_options: Sequence[str]) -> bool:
    return not _FAT_SUPPRESSING.isdisjoint(scan_options)


def alike(first: float | None, second: float | None, tolerance: float = SAME_TIMING) -> bool:
    """Whether two settings agree, or one is not known."""
    return not first or not second or abs(first - second) <= tolerance * max(first, second)


def drawbacks(
    kind: Kind, protocol: ScanSettings, slice_count: int, phase_count: int, times_s: Sequence[float] | None
) -> dict[str, float]:
    """What speaks against a set of phases, weightiest first."""
    return {
        "it is a single slice": slice_count == 1,
        "it has only two phases": phase_count < WHOLE_EXAM_PHASES,
        "it is a 2D sequence": protocol.dimensions == "2D",
        "it is not the Dixon water image": _DIXON_ORDER.get(kind.dixon, 0),
        "it is ultrafast": bool(times_s and len(times_s) > 1 and np.median(np.diff(times_s)) < ULTRAFAST_STEP_S),
        "the scanner has already registered it": "MOCO" in kind.tokens,
        "it is the unfiltered copy": "ORIG" in kind.tokens,
        "it is a derived copy": "DERIVED" in kind.tokens and not kind.dixon,
        "there is a Dixon water image": not kind.dixon,
        "it is a later echo": kind.echo,
        "it is the copy without distortion correction": "ND" in kind.tokens,
    }
