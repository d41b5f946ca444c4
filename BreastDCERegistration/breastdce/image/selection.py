"""The voxels that a user points at: a point, a box or a segment."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
import SimpleITK as sitk
from numpy.typing import ArrayLike

from breastdce.errors import InputError
from breastdce.image.grid import Grid
from breastdce.image.masks import inside
from breastdce.image.neighbours import local_maximum

Box = tuple[slice, ...]


@dataclass(frozen=True, eq=False)
class Selection:
    """Some voxels of a grid."""

    corner: tuple[int, ...]  # the index of `mask[0, 0, 0]` in the grid
    mask: np.ndarray  # boolean

    @classmethod
    def in_box(cls, box: Box, mask: np.ndarray) -> Selection:
        return cls(tuple(part.start for part in box), mask)

    @classmethod
    def whole(cls, box: Box) -> Selection:
        return cls.in_box(box, np.ones([part.stop - part.start for part in box], bool))

    @classmethod
    def point(cls, grid: Grid, point_lps: ArrayLike) -> Selection:
        """The 3 x 3 voxels of `grid` around `point_lps`: BI-RADS wants a curve to rest on more than one or two."""
        index = np.round(grid.lps_to_index(point_lps))
        if not ((index >= 0) & (index < grid.shape)).all():
            raise InputError("The point lies outside the image. Place it in the breast; coordinates are LPS in mm.")
        return cls.whole(widened(tuple(slice(at, at + 1) for at in index.astype(int).tolist()), (0, 1, 1), grid.shape))

    @classmethod
    def cuboid(
        cls, grid: Grid, centre_lps: ArrayLike, size_mm: ArrayLike, axes_lps: ArrayLike | None = None
    ) -> Selection:
        """The voxels of `grid` in a box of `size_mm` around `centre_lps`, along the columns of `axes_lps` or LPS."""
        centre, axes = np.asarray(centre_lps, float), np.eye(3) if axes_lps is None else np.asarray(axes_lps, float)
        half_mm = np.broadcast_to(np.asarray(size_mm, float), 3) / 2
        if not (np.isfinite(centre).all() and np.isfinite(half_mm).all() and (half_mm > 0).all()):
            raise InputError("The box needs a centre and three sizes above 0, all in mm.")
        corners = grid.lps_to_index(centre + (2 * np.array(list(np.ndindex(2, 2, 2))) - 1) * half_mm @ axes.T)
        first = np.clip(np.floor(corners.min(0)), 0, grid.shape).astype(int)
        last = np.clip(np.ceil(corners.max(0)) + 1, 0, grid.shape).astype(int)
        box = tuple(map(slice, first.tolist(), last.tolist()))
        steps_mm, start_mm = axes.T @ (grid.axes_lps * grid.spacing_mm), axes.T @ (grid.origin_lps - centre)
        k, j, i = np.ogrid[box]
        mask = np.ones(last - first, bool)
        for step, start, half in zip(steps_mm, start_mm, half_mm, strict=True):
            mask &= np.abs(start + step[0] * k + step[1] * j + step[2] * i) <= half + 1e-4
        return cls.trimmed(box, mask, "box")

    @classmethod
    def segment(cls, grid: Grid, mask: np.ndarray | sitk.Image) -> Selection:
        """The voxels other than zero in `mask`: an array on `grid`, or an image on any grid."""
        return cls.trimmed(tuple(slice(0, count) for count in grid.shape), inside(mask, grid, "The segment"), "segment")

    @classmethod
    def trimmed(cls, box: Box, mask: np.ndarray, what: str) -> Selection:
        if not mask.any():
            raise InputError(f"The {what} holds no voxel of the image. Check that it was drawn on this exam.")
        inner = bounds(mask)
        return cls.in_box(shifted(inner, box), mask[inner].copy())

    @classmethod
    def union(cls, selections: Sequence[Selection]) -> Selection:
        axes = zip(*(each.box for each in selections), strict=True)
        box = tuple(slice(min(part.start for part in parts), max(part.stop for part in parts)) for parts in axes)
        return cls.in_box(box, reduce(np.logical_or, (each.on(box) for each in selections)))

    def without(self, others: Iterable[Selection]) -> Selection:
        """It may be left empty."""
        return Selection(self.corner, reduce(np.logical_and, (~each.on(self.box) for each in others), self.mask))

    def equals(self, other: Selection) -> bool:
        return self.corner == other.corner and np.array_equal(self.mask, other.mask)

    def share_in(self, other: Selection) -> float:
        return float(other.on(self.box)[self.mask].mean())

    def grown(self, grid: Grid, margin_mm: float) -> Selection:
        reach = np.round(margin_mm / grid.spacing_mm).astype(int)
        box = widened(self.box, reach, grid.shape)
        return Selection.in_box(box, local_maximum(self.on(box), reach))

    @property
    def box(self) -> Box:
        return tuple(slice(start, start + count) for start, count in zip(self.corner, self.mask.shape, strict=True))

    def of(self, values: np.ndarray) -> np.ndarray:
        """The selected voxels of an array on the grid."""
        return values[self.box][self.mask]

    def on(self, box: Box) -> np.ndarray:
        """The mask within any box of the grid."""
        mask = np.zeros([part.stop - part.start for part in box], bool)
        offsets = np.subtract(self.corner, [part.start for part in box])
        first = np.clip(offsets, 0, mask.shape)
        last = np.clip(offsets + self.mask.shape, first, mask.shape)
        mask[tuple(map(slice, first, last))] = self.mask[tuple(map(slice, first - offsets, last - offsets))]
        return mask

    def corners_lps(self, grid: Grid) -> np.ndarray:
        """Two opposite ones of a box along the grid's axes, if it fills one, and else along the patient's."""
        if not self.mask.all():
            points_lps = grid.index_to_lps(self.indices())
            return np.array([points_lps.min(0), points_lps.max(0)])
        return grid.index_to_lps(np.array([(part.start - 0.5, part.stop - 0.5) for part in self.box]).T)

    def indices(self) -> np.ndarray:
        """`(voxels, 3)`, in the order of `of`."""
        return np.argwhere(self.mask) + self.corner


def bounds(mask: np.ndarray) -> Box:
    """The smallest box around a mask that is not empty."""
    plane = np.logical_or.reduce(mask)
    used = map(np.flatnonzero, (mask.any((1, 2)), plane.any(1), plane.any(0)))
    return tuple(slice(int(along[0]), int(along[-1]) + 1) for along in used)


def widened(box: Box, margin_vox: ArrayLike, shape: tuple[int, ...]) -> Box:
    margins = np.broadcast_to(np.ceil(margin_vox), 3).astype(int).tolist()
    return tuple(
        slice(max(part.start - margin, 0), min(part.stop + margin, count))
        for part, margin, count in zip(box, margins, shape, strict=True)
    )


def shifted(inner: Box, outer: Box) -> Box:
    """The box that picks `values[outer][inner]` from `values`."""
    return tuple(
        slice(base.start + part.start, base.start + part.stop) for part, base in zip(inner, outer, strict=True)
    )
