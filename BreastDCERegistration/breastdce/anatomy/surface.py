"""The cheapest smooth surface through a volume of costs, by dynamic programming along both of its directions."""

from itertools import pairwise

import numpy as np

STEEPEST = 6  # steps in depth from one column to the next
BRANCH_WEIGHT = np.float32(0.2)  # a branch of a tree sums many columns, which would else outweigh its trunk


def cheapest_surface(costs: np.ndarray, stiffness: float) -> np.ndarray:
    """The depth, in steps, at each column of `costs`, which is `[row, column, depth]`.

    A difference of n steps between neighbours costs `stiffness` times n squared. Each
    column takes its best depth on the two trees that run through it: along its row first, and along its column first.
    """
    total = sum(_along(BRANCH_WEIGHT * _along(costs, first, stiffness), 1 - first, stiffness) for first in (0, 1))
    return np.argmin(total, axis=2)


def _along(costs: np.ndarray, axis: int, stiffness: float) -> np.ndarray:
    """For each depth of each column, the cost of the best path through it along `axis`, less that of the very best."""
    lines = np.moveaxis(costs, axis, 0)
    both = np.stack([lines, lines[::-1]], axis=1)
    for last, this in pairwise(both):
        best = last.copy()
        for step in range(1, STEEPEST + 1):
            np.minimum(best[..., step:], last[..., :-step] + stiffness * step**2, out=best[..., step:])
            np.minimum(best[..., :-step], last[..., step:] + stiffness * step**2, out=best[..., :-step])
        this += best - best.min(axis=-1, keepdims=True)
    through = both[:, 0] + both[::-1, 1] - lines
    return np.moveaxis(through - through.min(axis=-1, keepdims=True), 0, axis)
