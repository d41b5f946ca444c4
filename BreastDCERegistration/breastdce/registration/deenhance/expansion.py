"""Labelling a grid by alpha-expansion, with the energy of Zheng 2007, Eq 3 to 6."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from breastdce._runtime.compiled import kernel
from breastdce._runtime.threads import in_parallel, thread_count
from breastdce.progress import Progress
from breastdce.registration.deenhance.max_flow import minimum_cut

UNLABELLED = -1  # a voxel that takes no part: it has no cost and is nobody's neighbour
COST_UNIT = 2.0**-12  # costs are whole multiples of this, so that cuts are exact
TILE_VOXELS = 1 << 15  # a graph of this size stays in the processor's cache
TILES_PER_REPORT = 8  # for each thread

Box = tuple[slice, ...]


@dataclass(frozen=True, eq=False)
class Energy:
    """The cost of giving each voxel one of `levels` (the paper's eta'), given the `observed` values (its C')."""

    observed: np.ndarray  # float32 (k, j, i)
    levels: np.ndarray  # float32
    boundary_weights: np.ndarray  # lambda 1, for neighbours along each axis
    step_weights: np.ndarray  # lambda 2, likewise

    @property
    def linked_axes(self) -> list[int]:
        weights = self.boundary_weights + self.step_weights
        return [axis for axis, count in enumerate(self.observed.shape) if count > 1 and weights[axis] > 0]

    def pair_costs(self) -> np.ndarray:
        """Eq 5 and 6 as `[axis, label, label]`, in cost units.

        Rounding up keeps the triangle inequality, which expansion needs. The costs are even, so they can be halved.
        """
        step = np.abs(self.levels[:, None] - self.levels).astype(float)
        costs = np.multiply.outer(self.boundary_weights, step > 0) + np.multiply.outer(
            self.step_weights, step / (step + 1)
        )
        return 2 * np.ceil(costs / (2 * COST_UNIT)).astype(np.int32)


def sweep(labels: np.ndarray, energy: Energy, progress: Progress, *, staggered: bool = False) -> None:
    """Let each level expand once. `labels` is int8, and is changed in place; its energy never rises.

    A large grid is cut into tiles, coloured like a chessboard. Tiles of one colour share no neighbours, so they
    are solved side by side while the others hold still. A `staggered` sweep has its seams in other places.
    """
    pair_costs = energy.pair_costs()

    def solve(box: Box) -> None:
        tile = Tile(labels, energy, pair_costs, box)
        for level in range(len(energy.levels)):
            tile.expand(level)
        labels[box] = tile.labels()

    spans = _spans(labels.shape, energy.linked_axes, staggered)
    for colour in (0, 1):
        places = [place for place in np.ndindex(*map(len, spans)) if sum(place) % 2 == colour]
        boxes = [tuple(along[index] for along, index in zip(spans, place, strict=True)) for place in places]
        boxes = [box for box in boxes if labels[box].max() != UNLABELLED]
        batch = TILES_PER_REPORT * thread_count()
        for done in range(0, len(boxes), batch):
            progress((colour + done / len(boxes)) / 2)
            in_parallel(solve, boxes[done : done + batch])


def _spans(shape: tuple[int, ...], linked_axes: list[int], staggered: bool) -> list[list[slice]]:
    """How each axis is cut into tiles."""
    edge = TILE_VOXELS ** (1 / max(len(linked_axes), 1))
    spans = []
    for axis, count in enumerate(shape):
        pieces = max(1, round(count / edge))
        seams = np.arange(0.5 if staggered and pieces > 1 else 1, pieces) * count // pieces
        if axis == 0 and axis not in linked_axes:
            seams = np.arange(1, count)
        spans.append([slice(*ends) for ends in pairwise([0, *seams.astype(int).tolist(), count])])
    return spans


class Tile:
    """A box of voxels that may change their labels, inside a rim of voxels that may not."""

    def __init__(self, labels: np.ndarray, energy: Energy, pair_costs: np.ndarray, box: Box) -> None:
        axes = energy.linked_axes
        rims = [int(axis in axes) for axis in range(3)]
        wanted = [(part.start - rim, part.stop + rim) for part, rim in zip(box, rims, strict=True)]
        there = tuple(slice(max(start, 0), stop) for start, stop in wanted)
        missing = [(max(-start, 0), max(stop - n, 0)) for (start, stop), n in zip(wanted, labels.shape, strict=True)]
        self._labels = np.pad(labels[there], missing, constant_values=UNLABELLED)
        self._observed = np.pad(energy.observed[there], missing).ravel()
        self._inner = tuple(slice(rim, count - rim) for rim, count in zip(rims, self._labels.shape, strict=True))
        movable = np.zeros(self._labels.shape, bool)
        movable[self._inner] = self._labels[self._inner] != UNLABELLED
        self._movable = movable.ravel()
        self._steps = np.array([sign * movable.strides[axis] for axis in axes for sign in (1, -1)], np.int64)
        self._levels, self._pair_costs = energy.levels, pair_costs[np.repeat(axes, 2).astype(int)]
        self._supply = np.zeros(movable.size, np.int32)
        self._capacity = np.zeros((movable.size, len(self._steps)), np.int32)

    def labels(self) -> np.ndarray:
        return self._labels[self._inner]

    def expand(self, level: int) -> None:
        """Switch to `level` the set of voxels that lowers the energy most."""
        labels, graph = self._labels.ravel(), (self._supply, self._capacity, self._steps)
        _expansion_graph(labels, self._movable, self._observed, self._levels, self._pair_costs, level, *graph)
        labels[minimum_cut(*graph)[1]] = level


@kernel
def _expansion_graph(
    labels: np.ndarray,
    movable: np.ndarray,
    observed: np.ndarray,
    levels: np.ndarray,
    pair_costs: np.ndarray,
    level: int,
    supply: np.ndarray,
    capacity: np.ndarray,
    steps: np.ndarray,
) -> None:
    """Fill in the graph whose cuts cost what the move does, but for a constant. The source's side switches."""
    for node in range(len(labels)):
        if not movable[node]:
            continue
        label = labels[node]
        misfit, new_misfit = abs(levels[label] - observed[node]), abs(levels[level] - observed[node])
        gain = int(misfit / (misfit + 1) / COST_UNIT) - int(new_misfit / (new_misfit + 1) / COST_UNIT)  # Eq 4
        for direction in range(len(steps)):
            other = node + steps[direction]
            beside, shared = labels[other], 0
            if beside != UNLABELLED:
                saved = pair_costs[direction, label, beside] - pair_costs[direction, level, beside]
                if movable[other]:  # what it costs when just one of the two switches, beyond each one's own share
                    shared = (pair_costs[direction, label, level] - saved) >> 1
                gain += saved + shared
            capacity[node, direction] = shared
        supply[node] = gain
