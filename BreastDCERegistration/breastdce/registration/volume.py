"""One phase as the engine works on it: checked, three-dimensional and finite."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import SimpleITK as sitk

from breastdce._runtime import limits
from breastdce.errors import InputError
from breastdce.image.background import shared_blank, shifted_air
from breastdce.image.grid import Grid
from breastdce.image.map import Map
from breastdce.image.placement import LEAST_OVERLAP
from breastdce.image.pyramid import Pyramid
from breastdce.transform.bspline import SplineField
from breastdce.transform.protocol import Transform
from breastdce.transform.warp import resample, resample_linearly

ImageLike = sitk.Image | np.ndarray

FEWEST_VOXELS_ACROSS = 8
GAP_FILL_MM = 4.0


def as_image(given: ImageLike, spacing: Sequence[float] | None, name: str) -> sitk.Image:
    """A 3D scalar image. An array needs its voxel size in mm, in the order of its own axes."""
    if isinstance(given, np.ndarray):
        if given.ndim not in (2, 3) or given.dtype.kind not in "iuf":
            raise InputError(f"{name} is a {given.ndim}D array of {given.dtype}. Give a 2D or 3D array of numbers.")
        if spacing is None or np.shape(spacing) != (given.ndim,) or not all(0 < step < np.inf for step in spacing):
            raise InputError(
                f"{name} is an array, so give `spacing`: the voxel size in mm along its {given.ndim} axes."
            )
        native = np.float32 if given.dtype == np.float16 else given.dtype.newbyteorder("=")
        given = sitk.GetImageFromArray(given.astype(native, copy=False), isVector=False)
        given.SetSpacing([float(step) for step in spacing[::-1]])
    elif not isinstance(given, sitk.Image):
        raise InputError(f"{name} is a {type(given).__name__}. Give an image or an array; `read_exam` reads files.")
    elif spacing is not None:
        raise InputError(f"{name} is an image with a spacing of its own. `spacing` is for arrays only.")
    if given.GetDimension() > 3 or given.GetNumberOfComponentsPerPixel() > 1:
        raise InputError(f"{name} has more than one value in each voxel. Give each phase as a scalar 3D image.")
    image = sitk.JoinSeries([given]) if given.GetDimension() == 2 else given
    limits.check_grid(image.GetSize()[::-1])
    return image


@dataclass(frozen=True, eq=False)
class Volume:
    values: np.ndarray  # in the image's own type; where there is no data, a smooth stand-in
    grid: Grid
    valid: np.ndarray | None = None  # where there is data; None for everywhere
    owner: sitk.Image | None = None  # keeps alive the memory that `values` looks at
    air: float = 0.0  # below zero in a normalised image
    fill: float = 0.0  # what is written where there is no data

    @classmethod
    def of(cls, image: sitk.Image, name: str) -> Volume:
        """Refuses an image that cannot be registered, and masks voxels that are not numbers."""
        values, grid, valid = sitk.GetArrayViewFromImage(image), Grid.of(image), None
        if sorted(grid.shape)[1] < FEWEST_VOXELS_ACROSS:
            size = " x ".join(map(str, image.GetSize()))
            raise InputError(f"{name} has only {size} voxels. It needs {FEWEST_VOXELS_ACROSS} along two axes.")
        if not np.allclose(grid.axes_lps.T @ grid.axes_lps, np.eye(3), atol=0.01):
            raise InputError(f"{name} has axes that are not at right angles. Resample it onto a regular grid first.")
        lowest, highest = values.min(), values.max()
        if not np.isfinite([lowest, highest]).all():
            valid = np.isfinite(values)
            lowest, highest = values.min(where=valid, initial=np.inf), values.max(where=valid, initial=-np.inf)
        if not lowest < highest:
            raise InputError(f"{name} is blank: it holds no image. Export it again, or leave this phase out.")
        air = shifted_air(values) if lowest < 0 else 0.0
        return cls(values if valid is None else _filled(values, grid, valid, air), grid, valid, image, air, air)

    def blank_shared_with(self, other: Volume) -> np.ndarray | None:
        """For `without`: see `background.shared_blank`."""
        return shared_blank(self.values, other.values, self.grid) if self.grid.matches(other.grid) else None

    def without(self, blank: np.ndarray | None) -> Volume:
        """With no data in `blank`, if it holds nothing but one value there."""
        if blank is None or blank.shape != self.values.shape:
            return self
        fill = self.values.flat[blank.argmax()]
        if (blank & (self.values != fill)).any():
            return self
        valid = ~blank if self.valid is None else self.valid & ~blank
        air = self.air and shifted_air(self.values * valid)  # it may be only the padding that lies below zero
        return replace(self, values=_filled(self.values, self.grid, valid, air), valid=valid, air=air, fill=float(fill))

    def moved(self, motion: Transform, gain: Map | None = None, *, linear: bool = False) -> Volume:
        """Moved back onto the grid of `motion`. With no motion and one grid, the voxels stay exactly as they are.

        A `linear` result is float32, and lies between the values around it.
        """
        if gain is None and motion.is_identity and self.grid.matches(motion.grid):
            return replace(self, grid=motion.grid)
        values, valid = (resample_linearly if linear else partial(resample, gain=gain))(self.values, self.grid, motion)
        if self.valid is not None:
            valid &= resample(self.valid.astype(np.float32), self.grid, motion)[0] > 0.75
        return replace(self, values=values, grid=motion.grid, valid=None if valid.all() else valid, owner=None)

    def onto(self, grid: Grid, name: str) -> Volume:
        """On another grid, where it lies in the patient. Refuses if the two hardly overlap."""
        placed = self.moved(SplineField.zero(grid))
        own_ml = (self.grid.voxel_count if self.valid is None else self.valid.sum()) * self.grid.voxel_ml
        other_ml = grid.voxel_count * grid.voxel_ml
        if placed.valid is not None and placed.valid.sum() * grid.voxel_ml < LEAST_OVERLAP * min(own_ml, other_ml):
            raise InputError(
                f"{name} has data in only {placed.valid.mean():.0%} of the reference's field of view. "
                "Check that both belong to one exam and that their positions are right."
            )
        return placed

    def image(self, valid: np.ndarray | None, fill: np.ndarray | None = None) -> sitk.Image:
        """As an image that holds `fill`, by default its own, wherever `valid` is false."""
        if valid is None:
            return self.grid.image(self.values)
        values = self.values.copy()
        np.copyto(values, self.fill if fill is None else fill, casting="unsafe", where=~valid)
        return self.grid.image(values)


def valid_in_both(first: np.ndarray | None, second: np.ndarray | None) -> np.ndarray | None:
    return second if first is None else first if second is None else first & second


def _filled(values: np.ndarray, grid: Grid, valid: np.ndarray, air: float) -> np.ndarray:
    """Put the mean of the data nearby into each gap, so that the gap has no edge to register or to ring."""
    filled = np.where(valid, values, values.dtype.type(air))
    level = Pyramid(filled, grid, valid, air=air).level(GAP_FILL_MM)
    nearby = Map(level.grid, air + level.values / np.maximum(level.valid, 1e-3))
    np.copyto(filled, nearby.on(grid), casting="unsafe", where=~valid)
    return filled
