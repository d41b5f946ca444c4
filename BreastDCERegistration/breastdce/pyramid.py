"""An image at the working resolutions that the stages ask for."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from breastdce.geometry import Grid
from breastdce.separable import Matrices, along_axes, gaussian_matrix

BLUR_VOX = 0.45  # the anti-aliasing sigma, in voxels of the level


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
        self, values: np.ndarray, grid: Grid, valid: np.ndarray | None = None, *, slicewise: bool = False
    ) -> None:
        """`values` has any real type. With `slicewise`, slices are neither merged nor blurred into one another."""
        self.values, self.grid, self.valid, self.slicewise = values, grid, valid, slicewise
        self._levels: dict[tuple[int, ...], Level] = {}

    def level(self, voxel_mm: float) -> Level:
        """The image with voxels of about `voxel_mm`; along an axis with larger voxels, as it is."""
        grid = self.grid.coarsened([0 if self.slicewise else voxel_mm, voxel_mm, voxel_mm])
        if grid.shape not in self._levels:
            matrices = self._shrinking(grid)
            valid = np.ones(grid.shape, np.float32) if self.valid is None else along_axes(self.valid, matrices)
            self._levels[grid.shape] = Level(grid, along_axes(self.values, matrices), valid)
        return self._levels[grid.shape]

    def _shrinking(self, onto: Grid) -> Matrices:
        sigmas_mm = np.maximum(BLUR_VOX * onto.spacing_mm, 0.6 * self.grid.spacing_mm)
        sigmas_mm[np.equal(onto.shape, self.grid.shape)] = 0
        return [
            gaussian_matrix(*axis) for axis in zip(onto.positions_mm, self.grid.positions_mm, sigmas_mm, strict=True)
        ]
