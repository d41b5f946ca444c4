"""The patient's own axes. In this package arrays are turned to `[z, x, y]`: upwards, leftwards and backwards."""

import numpy as np

from breastdce.image.grid import Grid
from breastdce.image.separable import along_axes, gaussian_matrix


class PatientFrame:
    """The swaps and flips of axes that bring a grid closest to the patient's z, x and y."""

    def __init__(self, grid: Grid, *, back_to_front: bool = False) -> None:
        """With `back_to_front`, the header is taken to have y the wrong way round."""
        along = np.abs(grid.axes_lps)
        y = int(along[1].argmax())
        x = max((axis for axis in range(3) if axis != y), key=lambda axis: along[0, axis])
        self._order = [3 - x - y, x, y]
        signs = grid.axes_lps[[2, 0, 1], self._order] * [1, 1, -1 if back_to_front else 1]
        self._flips = tuple(axis for axis, sign in zip(self._order, signs, strict=True) if sign < 0)
        self.grid, self.spacing_mm = grid, grid.spacing_mm[self._order]
        self.z_mm, self.x_mm, self.y_mm = (grid.positions_mm[axis].astype(np.float32) for axis in self._order)

    def turned(self, values: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(np.flip(values, self._flips).transpose(self._order))

    def on_grid(self, values: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(np.flip(values.transpose(np.argsort(self._order)), self._flips))

    def lps_of(self, index: tuple[int, ...]) -> np.ndarray:
        own = np.array(index)[np.argsort(self._order)]
        own[list(self._flips)] = (np.array(self.grid.shape) - 1 - own)[list(self._flips)]
        return self.grid.index_to_lps(own)

    def reach(self, distance_mm: float) -> np.ndarray:
        """In voxels, along each axis."""
        return np.round(distance_mm / self.spacing_mm).astype(int)

    def blurred(self, values: np.ndarray, sigma_mm: float | tuple[float, ...]) -> np.ndarray:
        at_mm = self.z_mm, self.x_mm, self.y_mm
        return along_axes(values, list(map(gaussian_matrix, at_mm, at_mm, np.broadcast_to(sigma_mm, 3))))
