"""Grids of voxels in the patient.

The convention, for the whole engine: arrays are indexed `[k, j, i]`, and every triple (shape, spacing, position,
displacement) follows that order unless its name ends in `lps`. The world is LPS in millimetres. A displacement
`u` lives on the fixed grid, in millimetres along its axes, and `warped(x) = moving(x + u(x))`.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk
from numpy.typing import ArrayLike

SAME_POSITION_VOX = 0.02  # headers round positions; grids whose corners agree this closely are one grid
FEWEST_VOXELS_FOR_MOTION = 4  # an axis with fewer shows too little to tell motion along it


@dataclass(frozen=True, eq=False)
class Grid:
    """Where the voxels of an array lie. A single slice is a grid of depth one."""

    shape: tuple[int, ...]
    spacing_mm: np.ndarray
    origin_lps: np.ndarray  # the centre of voxel [0, 0, 0]
    axes_lps: np.ndarray  # columns: the unit directions of k, j and i

    @classmethod
    def of(cls, image: sitk.Image) -> Grid:
        """The grid of a 3D image."""
        axes_lps = np.reshape(image.GetDirection(), (3, 3))[:, ::-1]
        return cls(image.GetSize()[::-1], np.array(image.GetSpacing()[::-1]), np.array(image.GetOrigin()), axes_lps)

    def image(self, values: np.ndarray) -> sitk.Image:
        """A copy of `values`, shaped `[k, j, i]` or `[k, j, i, component]`, as an image on this grid."""
        values = values.view(np.uint8) if values.dtype == bool else values
        return self.place(sitk.GetImageFromArray(values, isVector=values.ndim == 4))

    def unpacked(self, bits: np.ndarray) -> np.ndarray:
        """The mask on this grid that `numpy.packbits` made `bits` of."""
        return np.unpackbits(bits, count=self.voxel_count).view(bool).reshape(self.shape)

    def place(self, image: sitk.Image) -> sitk.Image:
        """Give an image of this shape this grid's position, and return it."""
        image.SetSpacing(self.spacing_mm[::-1].tolist())
        image.SetOrigin(self.origin_lps.tolist())
        image.SetDirection(self.axes_lps[:, ::-1].ravel().tolist())
        return image

    @property
    def extent_mm(self) -> np.ndarray:
        """From the first voxel's centre to the last one's, along each axis."""
        return (np.array(self.shape) - 1) * self.spacing_mm

    @property
    def voxel_count(self) -> int:
        return math.prod(self.shape)

    @property
    def voxel_ml(self) -> float:
        return abs(float(np.linalg.det(self.axes_lps * self.spacing_mm))) / 1000

    @property
    def positions_mm(self) -> list[np.ndarray]:
        """For each axis, the distance of each voxel from the first."""
        return [np.arange(count) * step for count, step in zip(self.shape, self.spacing_mm, strict=True)]

    def index_to_lps(self, index: ArrayLike) -> np.ndarray:
        """`(..., 3)` voxel indices, whole or not, as points in the patient."""
        return (np.asarray(index) * self.spacing_mm) @ self.axes_lps.T + self.origin_lps

    def lps_to_index(self, lps: ArrayLike) -> np.ndarray:
        return (np.asarray(lps) - self.origin_lps) @ np.linalg.inv(self.axes_lps * self.spacing_mm).T

    def matches(self, other: Grid, within_vox: float = SAME_POSITION_VOX) -> bool:
        """Whether the two are one grid, but for rounding."""
        corners = np.array(list(np.ndindex(2, 2, 2))) * (np.array(self.shape) - 1)
        offsets = other.lps_to_index(self.index_to_lps(corners)) - corners
        return self.shape == other.shape and bool(np.abs(offsets).max() <= within_vox)

    def coarsened(self, voxel_mm: ArrayLike) -> Grid:
        """The grid with the same corners and voxels of about `voxel_mm`. Axes that are coarser already stay so."""
        wanted = np.maximum(
            np.round(self.extent_mm / np.maximum(voxel_mm, self.spacing_mm)) + 1, FEWEST_VOXELS_FOR_MOTION
        )
        shape = np.minimum(wanted, self.shape).astype(int)
        spacing_mm = np.where(shape < self.shape, self.extent_mm / np.maximum(shape - 1, 1), self.spacing_mm)
        return Grid(tuple(shape.tolist()), spacing_mm, self.origin_lps, self.axes_lps)

    def cropped(self, box: tuple[slice, ...]) -> Grid:
        """The grid of `values[box]`."""
        spans = [range(count)[part] for count, part in zip(self.shape, box, strict=True)]
        spacing_mm = self.spacing_mm * [span.step for span in spans]
        origin_lps = self.index_to_lps([span.start for span in spans])
        return Grid(tuple(len(span) for span in spans), spacing_mm, origin_lps, self.axes_lps)

    def positions_in(self, other: Grid) -> list[np.ndarray]:
        """`positions_mm`, but measured from the first voxel of `other`, a grid with the same axes."""
        offset_mm = other.lps_to_index(self.origin_lps) * other.spacing_mm
        return [positions + offset for positions, offset in zip(self.positions_mm, offset_mm, strict=True)]
