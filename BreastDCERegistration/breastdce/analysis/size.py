"""A region's three axes."""

import numpy as np
from scipy.spatial import ConvexHull
from scipy.spatial.distance import cdist
from skimage import measure

from breastdce.image.grid import Grid

MOST_CORNERS = 1500


def surface_mm(filled: np.ndarray, grid: Grid) -> np.ndarray:
    """The outermost points where half of a voxel is filled, in mm along the grid's axes."""
    index = measure.marching_cubes(np.pad(filled, 1), 0.5 - 1e-4)[0].astype(float) - 1
    return corners_of(index * grid.spacing_mm * np.greater(grid.shape, 1), grid)


def corners_of(points_mm: np.ndarray, grid: Grid) -> np.ndarray:
    corners = ConvexHull(points_mm[:, np.greater(grid.shape, 1)], qhull_options="QJ").vertices
    return points_mm[corners[:: len(corners) // MOST_CORNERS + 1]]


def axes_mm(points_mm: np.ndarray) -> tuple[float, ...]:
    """The longest diameter, the widest across it, and the width across both."""
    lengths_mm = []
    for _ in range(3):
        one, other = divmod(int(cdist(points_mm, points_mm, "sqeuclidean").argmax()), len(points_mm))
        chord = points_mm[one] - points_mm[other]
        lengths_mm.append(float(np.linalg.norm(chord)))
        points_mm = points_mm - np.outer(points_mm @ chord, chord) / max(chord @ chord, 1e-12)
    return tuple(lengths_mm)
