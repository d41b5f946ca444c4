"""Where Hayton's search looks: a lattice of nodes, a window around each, and the displacements that each tries."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from breastdce.image.grid import Grid
from breastdce.image.separable import along_axes

WIDEST_HALF_WINDOW = 19  # so that a 16-bit counter can hold all of a window's voxels


@dataclass(frozen=True, eq=False)
class Lattice:
    """Triples count voxels of `grid`. Along an axis where nothing moves, `half_window` and `radius` are zero."""

    grid: Grid
    stride: np.ndarray  # from one node to the next
    half_window: np.ndarray  # from a node to the edge of its window
    radius: np.ndarray  # the largest candidate displacement

    @classmethod
    def over(cls, grid: Grid, *, node_mm: float, window_mm: float, reach_mm: float, slicewise: bool) -> Lattice:
        """With `slicewise`, every slice has nodes of its own, which see that slice alone."""
        shape = np.array(grid.shape)
        moves = (shape > 1) & [not slicewise, True, True]
        stride = np.clip(np.round(node_mm / grid.spacing_mm), 1, np.maximum(shape // 3, 1))
        half_window = np.clip(np.round((window_mm / grid.spacing_mm - 1) / 2), 1, np.minimum(shape, WIDEST_HALF_WINDOW))
        radius = np.clip(np.round(reach_mm / grid.spacing_mm), 1, np.maximum(shape // 2, 1))
        return cls(
            grid, np.where(moves, stride, 1).astype(int), half_window.astype(int) * moves, radius.astype(int) * moves
        )

    @property
    def box(self) -> tuple[slice, ...]:
        """Picks the nodes from an array on `grid`. They are centred on it."""
        return tuple(
            slice((count - 1) % step // 2, count, step)
            for count, step in zip(self.grid.shape, self.stride.tolist(), strict=True)
        )

    @property
    def nodes(self) -> Grid:
        return self.grid.cropped(self.box)

    @property
    def candidates(self) -> tuple[int, ...]:
        """How many displacements are tried along each axis. The middle one is no motion."""
        return tuple((2 * self.radius + 1).tolist())

    def sums(self, values: np.ndarray, half_width: np.ndarray) -> np.ndarray:
        """The sum of `values` over a box around each node."""
        matrices = []
        for count, part, half in zip(self.grid.shape, self.box, half_width, strict=True):
            voxels = np.arange(count)
            matrices.append((np.abs(voxels[part, None] - voxels) <= half).astype(np.float32))
        return along_axes(values, matrices)
