"""The cheapest smooth surface through a volume of costs, by dynamic programming along both of its directions."""

import numpy as np

from breastdce._runtime.compiled import kernel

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
    lines = np.moveaxis(costs, (axis, 2), (0, 1))
    forth, back = (np.array(each, np.float32, order="C") for each in (lines, lines[::-1]))
    for paths in (forth, back):
        _add_best_paths(paths, np.float32(stiffness))
    through = forth + back[::-1] - lines
    return np.moveaxis(through - through.min(axis=1, keepdims=True), (0, 1), (axis, 2))


@kernel
def _add_best_paths(costs: np.ndarray, stiffness: float) -> None:
    """To each of `[column, depth, line]`, add the cost of the best way there from the line's first column."""
    columns, depths, lines = costs.shape
    best, least = np.empty((depths, lines), np.float32), np.empty(lines, np.float32)
    for column in range(1, columns):
        best.fill(np.inf)
        least.fill(np.inf)
        for depth in range(depths):
            for last in range(max(depth - STEEPEST, 0), min(depth + STEEPEST + 1, depths)):
                price = stiffness * np.float32((depth - last) ** 2)
                for line in range(lines):
                    best[depth, line] = min(best[depth, line], costs[column - 1, last, line] + price)
            for line in range(lines):
                least[line] = min(least[line], best[depth, line])
        for depth in range(depths):
            for line in range(lines):
                costs[column, depth, line] += best[depth, line] - least[line]
