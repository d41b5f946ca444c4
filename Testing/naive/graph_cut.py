"""Plain versions of the max-flow and of the energy that alpha-expansion lowers."""

from itertools import product

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import maximum_flow


def edges(supply, capacity, steps):
    """Tails, heads and capacities, with the source and the sink as the last two nodes."""
    source, sink = len(supply), len(supply) + 1
    tails, directions = np.nonzero(capacity)
    fed, drained = np.flatnonzero(supply > 0), np.flatnonzero(supply < 0)
    return (
        np.concatenate([tails, np.full(len(fed), source), drained]),
        np.concatenate([tails + steps[directions], fed, np.full(len(drained), sink)]),
        np.concatenate([capacity[tails, directions], supply[fed], -supply[drained]]),
    )


def max_flow(supply, capacity, steps):
    tails, heads, sizes = edges(supply, capacity, steps)
    count = len(supply) + 2
    graph = coo_array((sizes, (tails.astype(np.int32), heads.astype(np.int32))), (count, count)).tocsr()
    return maximum_flow(graph, count - 2, count - 1).flow_value


def cut_value(supply, capacity, steps, on_source_side):
    tails, heads, sizes = edges(supply, capacity, steps)
    side = np.append(on_source_side, [True, False])
    return sizes[side[tails] & ~side[heads]].sum()


def energy(labels, terms):
    """Zheng 2007, Eq 3, over the voxels whose label is not negative."""

    def saturated(difference):
        return np.abs(difference) / (np.abs(difference) + 1)

    values = np.where(labels < 0, np.nan, terms.levels.astype(float)[labels])
    total = np.nansum(saturated(values - terms.observed))
    for axis in range(3):
        step = np.diff(values, axis=axis)
        total += terms.boundary_weights[axis] * np.sum(np.abs(step) > 0)
        total += terms.step_weights[axis] * np.nansum(saturated(step))
    return total


def best_expansion_energy(labels, terms, level):
    """The lowest energy over every set of voxels that could switch to `level`."""
    switches = (np.reshape(bits, labels.shape) for bits in product([False, True], repeat=labels.size))
    return min(energy(np.where(switch & (labels >= 0), level, labels), terms) for switch in switches)
