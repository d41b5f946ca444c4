"""What earlier processing has done to the background of an exam: shifted it below zero, or blanked it."""

from __future__ import annotations

import math

import numpy as np

from breastdce.geometry import Grid

SQUARE_VOX, MOST_SLICES = 4, 12
LEAST_SHIFT = 0.05  # of the range of signal; noise and the overshoot of interpolation stay above this
LINES_PER_AXIS = 1000
LEAST_RUN_VOX = 3
BRIGHT = 0.1  # of the range of signal
LEAST_CUT_MM2 = 1000.0
CUT_OVER_MOVED = 10


def block_means(values: np.ndarray) -> np.ndarray:
    """Means of small squares spread through the image, which noise and slight motion hardly change."""
    depth, rows, columns = values.shape
    side = min(SQUARE_VOX, rows, columns)
    squares = values[:: depth // MOST_SLICES + 1, : rows - rows % side, : columns - columns % side]
    with np.errstate(all="ignore"):
        means = np.mean([squares[:, j::side, i::side] for j in range(side) for i in range(side)], 0, np.float32)
    return np.nan_to_num(means.ravel(), posinf=0, neginf=0)


def shifted_air(values: np.ndarray) -> float:
    """The value of air in an image that was normalised to lie partly below zero, as MR signal never does; else 0."""
    air, bright = np.percentile(block_means(values), [2, 99])
    return float(air) if air < -LEAST_SHIFT * (bright - air) else 0.0


def shared_blank(first: np.ndarray, second: np.ndarray, grid: Grid) -> np.ndarray | None:
    """Where two phases were padded or masked alike, if that cuts through tissue.

    Such an edge stays put while the tissue moves, and would hold the fit back. Air that a scanner blanks in each
    phase is no such case: its edge is dark, or else moves with the skin.
    """
    pairs = [(_lines(first, axis), _lines(second, axis)) for axis in range(3)]
    a, b = (np.concatenate([pair[which].ravel() for pair in pairs]) for which in (0, 1))
    flat = (a[2:] == a[1:-1]) & (a[2:] == a[:-2]) & (b[2:] == b[1:-1]) & (b[2:] == b[:-2])
    if not flat.any():
        return None
    fills = _commonest(a[2:][flat]), _commonest(b[2:][flat])
    air, top = np.percentile(a[np.isfinite(a)], [1, 99])
    cut_mm2 = moved_mm2 = 0.0
    for axis, (one, other) in enumerate(pairs):
        each_mm2 = grid.voxel_count / one.size * grid.spacing_mm.prod() / grid.spacing_mm[axis]
        in_one, in_other, bright = one == fills[0], other == fills[1], one > air + BRIGHT * (top - air)
        rim = _rim(in_one & in_other)
        cut_mm2 += each_mm2 * np.count_nonzero(rim & bright & ~in_one & ~in_other)
        moved_mm2 += each_mm2 * np.count_nonzero(rim & bright & (in_one != in_other))
    if cut_mm2 < max(LEAST_CUT_MM2, CUT_OVER_MOVED * moved_mm2):
        return None
    return (first == fills[0]) & (second == fills[1])


def _lines(values: np.ndarray, axis: int) -> np.ndarray:
    """An even sample of the lines along one axis, as rows."""
    turned = np.moveaxis(values, axis, -1)
    step = math.isqrt(turned[..., 0].size // LINES_PER_AXIS) + 1
    return turned[::step, ::step].reshape(-1, turned.shape[-1])


def _commonest(values: np.ndarray) -> np.generic:
    kinds, counts = np.unique(values, return_counts=True)
    return kinds[counts.argmax()]


def _rim(blank: np.ndarray) -> np.ndarray:
    """In each row, the voxels just before and after a run of blank ones."""
    rim = np.zeros_like(blank)
    if blank.shape[1] > LEAST_RUN_VOX:
        runs = np.logical_and.reduce(np.lib.stride_tricks.sliding_window_view(blank, LEAST_RUN_VOX, axis=1), axis=-1)
        rim[:, LEAST_RUN_VOX:] |= runs[:, :-1]
        rim[:, :-LEAST_RUN_VOX] |= runs[:, 1:]
    return rim & ~blank
