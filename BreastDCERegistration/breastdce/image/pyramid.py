"""An image at the working resolutions that the stages ask for."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from breastdce.image.grid import Grid
from breastdce.image.separable import along_axes, gaussian_matrix

BLUR_VOX = 0.45  # the anti-aliasing sigma, in voxels of the level
SOFT_BLUR_VOX = 0.55
LEAST_BLUR_VOX = 0.6  # in voxels of the image; a narrower Gaussian would shift what it samples
LEAST_SOFT_BLUR_VOX = 0.65
BASE_MM = 1.5  # the level from which coarse ones are made


@dataclass(frozen=True, eq=False)
class Level:
    grid: Grid
    values: np.ndarray  # float32
    valid: np.ndarray  # float32: the share of each voxel that holds data which may steer the fit

    @cached_property
    def whole(self) -> bool:
        """Whether every voxel is valid."""
        return bool(self.valid.min() > 0.999)


class Pyramid:
    """One image, finite and on the fixed grid. Each level is made on first use and kept; do not change it."""

    def __init__(
        self,
        values: np.ndarray,
        grid: Grid,
        valid: np.ndarray | None = None,
        *,
        slicewise: bool = False,
        air: float = 0,
    ) -> None:
        """`values` has any real type. With `slicewise`, slices are neither merged nor blurred into one another.

        `air` is taken off the levels, so that they are in proportion to the signal.
        """
        self._air = air
        self.values, self.grid, self.valid, self.slicewise = values, grid, valid, slicewise
        self._levels: dict[tuple[float, bool], Level] = {}
        self._derived: dict[Callable[..., Any], Callable[[], Any]] = {}

    def level(self, voxel_mm: float, *, soft: bool = False) -> Level:
        """The image with voxels of about `voxel_mm`; along an axis with larger voxels, as it is.

        A `soft` level is blurred along those axes too. Thick slices sample an edge too sparsely to be interpolated,
        and a fit to a fraction of a voxel would follow the steps that this leaves.
        """
        if (voxel_mm, soft) not in self._levels:
            grid = self.grid.coarsened([0 if self.slicewise else voxel_mm, voxel_mm, voxel_mm])
            sigmas_mm = self._blur_mm(grid, soft)
            if voxel_mm >= 2 * BASE_MM:  # so that the whole image is read once, not once for each level
                base = self.level(BASE_MM)
                source, values, valid, air = base.grid, base.values, None if self.valid is None else base.valid, 0.0
                sigmas_mm = np.sqrt(np.maximum(sigmas_mm**2 - self._blur_mm(source, False) ** 2, 0))
            else:
                source, values, valid, air = self.grid, self.values, self.valid, self._air
            matrices = list(map(gaussian_matrix, grid.positions_mm, source.positions_mm, sigmas_mm))
            valid = np.ones(grid.shape, np.float32) if valid is None else along_axes(valid, matrices)
            values = along_axes(values, matrices)
            self._levels[voxel_mm, soft] = Level(grid, values - np.float32(air) if air else values, valid)
        return self._levels[voxel_mm, soft]

    def derived[Derived](self, make: Callable[[Pyramid], Derived]) -> Derived:
        """`make(self)`, worked out once."""
        if make not in self._derived:
            made = make(self)
            self._derived[make] = lambda: made
        return self._derived[make]()

    def has_derived(self, make: Callable[[Pyramid], Any]) -> bool:
        return make in self._derived

    def provide[Derived](self, make: Callable[[Pyramid], Derived], better: Callable[[], Derived]) -> None:
        """Have `derived(make)` give what the caller works out from more than this image."""
        self._derived[make] = better

    def _blur_mm(self, grid: Grid, soft: bool) -> np.ndarray:
        of_level, of_image = (SOFT_BLUR_VOX, LEAST_SOFT_BLUR_VOX) if soft else (BLUR_VOX, LEAST_BLUR_VOX)
        sigmas_mm = np.maximum(of_level * grid.spacing_mm, of_image * self.grid.spacing_mm)
        untouched = [self.slicewise, False, False] if soft else np.equal(grid.shape, self.grid.shape)
        return np.where(untouched, 0, sigmas_mm)
