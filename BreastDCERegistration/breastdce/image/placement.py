"""Checking where headers put their voxels."""

from collections.abc import Sequence

import numpy as np

from breastdce.image.grid import Grid

MOST_SKEW = 0.005  # the cosine between two axes that rounding explains; more is true shear
SMALLEST_VOXEL_MM, LARGEST_VOXEL_MM = 1e-3, 1e3
FARTHEST_MM = 1e6
POSITION_ROUNDING_MM = 0.11  # older scanners write positions with one decimal
LEAST_OVERLAP = 0.5  # of the smaller of two fields of view


def square_grid(shape: Sequence[int], steps_lps: np.ndarray, origin_lps: np.ndarray) -> Grid | None:
    """The grid whose k, j and i steps are the columns of `steps_lps`; None if they are sheared or make no sense."""
    with np.errstate(all="ignore"):
        spacing_mm = np.linalg.norm(steps_lps, axis=0)
    sized = np.all((spacing_mm >= SMALLEST_VOXEL_MM) & (spacing_mm <= LARGEST_VOXEL_MM))
    if not (sized and np.all(np.abs(origin_lps) <= FARTHEST_MM)):
        return None
    axes = steps_lps / spacing_mm
    skew = np.abs(axes.T @ axes - np.eye(3)).max()
    if skew > MOST_SKEW:
        return None
    if skew > 1e-9:
        left, _, right = np.linalg.svd(axes)
        axes = left @ right  # the nearest matrix with perpendicular columns
    return Grid(tuple(int(count) for count in shape), spacing_mm, np.array(origin_lps, float), axes)


def same_but_for_rounding(first: Grid, second: Grid) -> bool:
    corners = np.array(list(np.ndindex(2, 2, 2))) * (np.array(first.shape) - 1)
    apart_mm = np.abs(first.index_to_lps(corners) - second.index_to_lps(corners)).max()
    return first.shape == second.shape and apart_mm <= min(POSITION_ROUNDING_MM, first.spacing_mm.min() / 4)


def is_placeholder(grid: Grid) -> bool:
    """Whether it is what libraries write when they are given no geometry."""
    is_unit = (grid.spacing_mm == 1).all() and (np.abs(grid.axes_lps[:, ::-1]) == np.eye(3)).all()
    return bool(is_unit and not grid.origin_lps.any())


def overlap(first: Grid, second: Grid) -> float:
    """The fraction of the smaller field of view that lies inside the other."""
    return max(_fraction_inside(first, second), _fraction_inside(second, first))


def _fraction_inside(inner: Grid, outer: Grid) -> float:
    samples = (np.indices((6, 6, 6)).reshape(3, -1).T + 0.5) / 6 * inner.shape - 0.5
    index = outer.lps_to_index(inner.index_to_lps(samples))
    return float(np.all((index >= -0.5) & (index <= np.array(outer.shape) - 0.5), axis=1).mean())
