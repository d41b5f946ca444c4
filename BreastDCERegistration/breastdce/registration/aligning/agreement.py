"""How well the fine structure of two images agrees, whatever their contrast."""

import numpy as np

from breastdce.image.grid import Grid
from breastdce.image.separable import along_axes, blurred, gaussian_matrix, interpolated

DETAIL_MM, WINDOW_MM = 4.0, 7.0


def correlations(fixed: np.ndarray, moved: np.ndarray, where: np.ndarray, grid: Grid) -> np.ndarray:
    """Around each voxel, over those in `where`. Detail is evened out first, so that no one edge decides."""
    inside, windows = where.astype(np.float32), grid.coarsened(WINDOW_MM)
    share = blurred(inside, grid, DETAIL_MM) + np.float32(1e-3)

    def detail(values: np.ndarray) -> np.ndarray:
        values = inside * (values - blurred(inside * values, grid, DETAIL_MM) / share)
        variance = blurred(values**2, grid, DETAIL_MM) / share
        return values / np.sqrt(variance + np.float32(1e-20 + 0.05 * variance.mean()))

    one, other = detail(fixed), detail(moved)
    pooling = [
        gaussian_matrix(*at_mm, WINDOW_MM) for at_mm in zip(windows.positions_mm, grid.positions_mm, strict=True)
    ]
    both, first, second = along_axes(np.array([one * other, one**2, other**2]), pooling)
    return interpolated(both / np.sqrt((first + 0.01) * (second + 0.01)), windows, grid)
