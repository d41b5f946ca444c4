"""What earlier processing has done to the background of an exam: shifted it below zero, or blanked it."""

import math

import numpy as np

from breastdce.image.grid import Grid

SQUARE_VOX, MOST_SLICES = 4, 12
LEAST_SHIFT = 0.05  # of the range of signal; noise and the overshoot of interpolation stay above this
LINES_PER_AXIS = 400
BRIGHT = 0.1  # of the range of signal
ABRUPT = 0.8  # of the next voxel; the outermost voxel of skin is only part filled, and that of a cut is not
LEAST_CUT_MM2, LEAST_CUT_SHARE = 1000.0, 0.15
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
    phase is no such case: its edge is dark or gradual, and moves with the skin.
    """
    pairs = [(_lines(first, axis), _lines(second, axis)) for axis in range(3)]
    a, b = (np.concatenate([pair[which].ravel() for pair in pairs]) for which in (0, 1))
    flat = (a[2:] == a[1:-1]) & (a[2:] == a[:-2]) & (b[2:] == b[1:-1]) & (b[2:] == b[:-2])
    if not flat.any():
        return None
    fills = _commonest(a[2:][flat]), _commonest(b[2:][flat])
    air, top = np.percentile(a[np.isfinite(a)], [1, 99])
    if top == air:
        return None
    areas_mm2 = np.zeros(3)
    for axis, (one, other) in enumerate(pairs):
        each_mm2 = grid.voxel_count / one.size * grid.spacing_mm.prod() / grid.spacing_mm[axis]
        lines = (one - air) / (top - air), one == fills[0], other == fills[1]
        for way in (1, -1):
            areas_mm2 += each_mm2 * _edges(*(each[:, ::way] for each in lines))
    edge_mm2, cut_mm2, moved_mm2 = areas_mm2
    if cut_mm2 < max(LEAST_CUT_MM2, LEAST_CUT_SHARE * edge_mm2, CUT_OVER_MOVED * moved_mm2):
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


def _edges(signal: np.ndarray, blank: np.ndarray, other_blank: np.ndarray) -> np.ndarray:
    """How often a blank run ends at tissue; how often that is a cut; and how often it ends in one phase only."""
    both = blank & other_blank
    ends = both[:, :-4] & both[:, 1:-3] & both[:, 2:-2] & ~both[:, 3:-1]
    outer, inner, moved = (each[ends] for each in (signal[:, 3:-1], signal[:, 4:], (blank != other_blank)[:, 3:-1]))
    edge = np.maximum(outer, inner) > BRIGHT
    return np.count_nonzero([edge, edge & ~moved & (outer > ABRUPT * inner), edge & moved], axis=1)
