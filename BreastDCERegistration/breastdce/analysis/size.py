"""A region's three axes."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import ConvexHull
from scipy.spatial.distance import cdist

from breastdce.image.grid import Grid
from breastdce.image.selection import Selection

MOST_CORNERS = 1500


def surface_mm(filled: np.ndarray, grid: Grid) -> np.ndarray:
    """The outermost points where half of a voxel is filled, in mm along the grid's axes."""
    above, points = np.pad(filled, 1).astype(float) - (0.5 - 1e-4), []
    for step in np.eye(3, dtype=int):
        onwards = np.roll(above, -step, (0, 1, 2))
        crossed = (above > 0) != (onwards > 0)
        points.append(np.argwhere(crossed) + np.outer(above[crossed] / (above[crossed] - onwards[crossed]), step))
    return corners_of((np.concatenate(points) - 1) * grid.spacing_mm * np.greater(grid.shape, 1), grid)


def extent_mm(pieces: Sequence[Selection], diameters_mm: Sequence[float], grid: Grid) -> float:
    """The longest distance across all of several lesions."""
    if len(pieces) == 1:
        return diameters_mm[0]
    starts_mm = (each.corner * grid.spacing_mm * np.greater(grid.shape, 1) for each in pieces)
    points_mm = [surface_mm(each.mask, grid) + start for each, start in zip(pieces, starts_mm, strict=True)]
    return max(*diameters_mm, axes_mm(corners_of(np.concatenate(points_mm), grid))[0])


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
