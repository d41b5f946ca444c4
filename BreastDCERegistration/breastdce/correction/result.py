"""What a correction returns. Full-size maps are made when asked for, so a long series stays small."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import SimpleITK as sitk

from breastdce.anatomy.region import Anatomy, BreastRegion
from breastdce.correction.verdict import Verdict
from breastdce.errors import InputError
from breastdce.exam import Contrast, Exam
from breastdce.image.grid import Grid
from breastdce.image.map import MAP_VOXEL_MM, Map, deenhanced
from breastdce.image.selection import Selection
from breastdce.settings import Settings
from breastdce.transform.protocol import Transform


@dataclass(frozen=True, eq=False)
class Consistency:
    """How far a point lands from its start after the forward and the backward motion (Hayton 1999, section 9.3)."""

    error_mm: Map
    mean_mm: float  # over the breast, as is the histogram
    histogram_counts: np.ndarray
    histogram_edges_mm: np.ndarray


@dataclass(frozen=True, eq=False)
class PhaseResult:
    motion: Transform  # as applied: zero for the reference and for a still phase
    verdict: Verdict
    packed_valid: np.ndarray  # `numpy.packbits` of the voxels that hold data
    consistency: Consistency | None = None  # None for the reference
    enhancement: Map | None = None  # with `deenhance`: eta of Zheng 2007, so that 1 means doubled signal

    def valid(self) -> np.ndarray:
        """Which voxels of the corrected phase hold data. The others were outside the field of view, or not numbers."""
        return self.motion.grid.unpacked(self.packed_valid)

    def volume_change_percent(self) -> Map:
        """How much larger the tissue was in the acquired phase than it is in the corrected one."""
        grid = self.motion.grid.coarsened(MAP_VOXEL_MM)
        return Map(grid, 100 * (self.motion.volume_ratio(grid) - 1))


@dataclass(frozen=True, eq=False)
class Edit:
    """One of the reader's changes to the list of regions. Every later analysis keeps to it."""

    kind: Literal["drawn", "rejected", "named"]
    voxels: Selection
    name: str = ""


@dataclass(frozen=True, eq=False)
class Correction:
    """A whole exam, corrected."""

    original: Exam  # as acquired
    exam: Exam  # every phase on the reference's grid, in its own pixel type
    phases: list[PhaseResult]
    anatomy: Anatomy
    settings: Settings
    companions: Sequence[PhaseResult] = ()  # one for each of the exam's
    edits: Sequence[Edit] = ()

    def contrasts(self) -> Iterator[tuple[Contrast, PhaseResult]]:
        """Each image of the companions, and how it was aligned."""
        for companion, result in zip(self.exam.companions, self.companions, strict=True):
            yield from ((contrast, result) for contrast in companion.contrasts)

    def also(self, name: str) -> sitk.Image:
        """One of those images, such as "t2", on the reference's grid."""
        for companion in self.exam.companions:
            if name in (names := [contrast.name for contrast in companion.contrasts]):
                return companion.images[names.index(name)]
        raise InputError(f"The exam has no image called {name!r}.")

    @property
    def breast(self) -> BreastRegion:
        return self.anatomy.breasts

    @property
    def grid(self) -> Grid:
        return self.phases[0].motion.grid

    @property
    def transforms(self) -> list[sitk.Transform]:
        """For each phase, the transform from a point of the reference to the same tissue in that phase."""
        return [phase.motion.to_itk() for phase in self.phases]

    @property
    def verdicts(self) -> list[Verdict]:
        return [phase.verdict for phase in self.phases]

    def acquired(self, index: int) -> sitk.Image:
        """A phase with its motion left in, but on the reference's grid and with 0 for voxels that are not numbers."""
        image = self.original.phases[index]
        values = sitk.GetArrayViewFromImage(image)
        if is_masked := values.dtype.kind == "f" and not np.isfinite(values).all():
            values = np.nan_to_num(values, posinf=0, neginf=0)
        # ITK is given copies. While it shares an image, another thread's look at that image can move its voxels.
        if not Grid.of(image).matches(self.grid):
            return sitk.Resample(Grid.of(image).image(values), self.exam.phases[index], interpolator=sitk.sitkLinear)
        return self.grid.image(values) if is_masked or image.GetOrigin() != tuple(self.grid.origin_lps) else image

    def acquired_valid(self, index: int) -> np.ndarray | None:
        """Which voxels of `acquired(index)` hold data, or None if all do."""
        image = self.original.phases[index]
        values, grid = sitk.GetArrayViewFromImage(image), Grid.of(image)
        if grid.matches(self.grid):
            return None if values.dtype.kind != "f" or np.isfinite(values).all() else np.isfinite(values)
        placed = sitk.Resample(
            grid.image(np.isfinite(values)), self.exam.phases[index], interpolator=sitk.sitkNearestNeighbor
        )
        return sitk.GetArrayFromImage(placed).view(bool)

    def deenhanced(self, index: int) -> sitk.Image | None:
        """With `deenhance`, a corrected phase with the uptake divided out."""
        enhancement = self.phases[index].enhancement
        return None if enhancement is None else deenhanced(self.exam.phases[index], enhancement, self.grid)
