"""Smooth values that are kept on a coarse grid, and made full-size when asked for."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk

from breastdce.image.grid import Grid
from breastdce.image.separable import Matrices, along_axes, by_slab, linear_matrices

MAP_VOXEL_MM = 3.0  # the motion is smooth, so maps of it lose nothing at this size


@dataclass(frozen=True, eq=False)
class Map:
    """Values on the reference grid, or on a coarsened form of it."""

    grid: Grid
    values: np.ndarray
    nearest_neighbour: bool = False  # it holds a few distinct levels, which interpolation must not blend

    def on(self, grid: Grid) -> np.ndarray:
        """Interpolated onto a grid with the same axes."""
        return along_axes(self.values, self._matrices(grid))

    def by_slab(self, grid: Grid) -> Callable[[slice], np.ndarray]:
        """`on`, as a function that gives any run of slices."""
        return by_slab(self.values, self._matrices(grid))

    def _matrices(self, grid: Grid) -> Matrices:
        matrices = linear_matrices(self.grid, grid)
        return (
            [np.eye(m.shape[1], dtype=m.dtype)[m.argmax(1)] for m in matrices] if self.nearest_neighbour else matrices
        )

    def image(self, grid: Grid | None = None) -> sitk.Image:
        """As an image on its own grid, or on another with the same axes."""
        return self.grid.image(self.values) if grid is None else grid.image(self.on(grid))


def deenhanced(corrected: sitk.Image, enhancement: Map, grid: Grid) -> sitk.Image:
    """Zheng 2007, Eq 7."""
    values = sitk.GetArrayViewFromImage(corrected).reshape(grid.shape)
    return grid.image(np.divide(values, 1 + enhancement.on(grid), dtype=np.float32))
