"""What the images say about the motion, as a term for the solver."""

import numpy as np

from breastdce._runtime.compiled import kernel
from breastdce._runtime.lanes import LANES, load, store, zeros
from breastdce._runtime.threads import in_parallel, slabs
from breastdce.image.grid import Grid
from breastdce.image.separable import Separable, along_axes, transposed
from breastdce.transform.bspline import SplineField
from breastdce.transform.protocol import Positions

F32 = np.float32


class Blocks:
    """A working grid cut into blocks so small that a step of the field is nearly constant within each."""

    def __init__(self, grid: Grid, field: SplineField, per_knot: float = 2) -> None:
        sizes = [max(1, round(a.knot_mm / per_knot / s)) for a, s in zip(field.axes, grid.spacing_mm, strict=True)]
        self.of_voxel = [np.arange(count) // size for count, size in zip(grid.shape, sizes, strict=True)]
        self.centres_mm = [
            np.bincount(block, at_mm) / np.bincount(block)
            for block, at_mm in zip(self.of_voxel, grid.positions_in(field.grid), strict=True)
        ]
        self.shape, self.sizes = tuple(len(centres) for centres in self.centres_mm), sizes
        origin_lps = grid.index_to_lps((np.array(sizes) - 1) / 2)
        self.grid = Grid(self.shape, grid.spacing_mm * sizes, origin_lps, grid.axes_lps)  # the last may be cut short
        self._summing = Separable([np.arange(block[-1] + 1)[:, None] == block for block in self.of_voxel])

    def sums(self, values: np.ndarray) -> np.ndarray:
        """The sum of `values` over each block."""
        return self._summing(values)

    def normal_equations(
        self, gradient: np.ndarray, residual: np.ndarray, weight: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each block's share of the sum of `weight * (residual + gradient . step)**2`, as `DataTerm` takes it.

        `gradient` is `(3, k, j, i)`, per mm. All arrays are float32 and contiguous.
        """
        sums = np.empty((9, *self.shape), F32)
        depth, height, width = self.sizes
        in_parallel(
            lambda part: _pool(gradient, residual, weight, depth, height, width, part.start, part.stop, sums),
            slabs(self.shape[0], depth * residual[0].size),
        )
        return symmetric(sums[:6]), sums[6:]


class DataTerm:
    """The energy `2 gradient . step + step . hessian . step`, summed over a lattice of points.

    `hessian` is `(3, 3, k, j, i)` and `gradient` is `(3, k, j, i)`.
    """

    def __init__(self, field: SplineField, at_mm: Positions, hessian: np.ndarray, gradient: np.ndarray) -> None:
        bases = field.bases(at_mm)
        self._onto_points, self._onto_knots = Separable(bases), Separable(transposed(bases))
        self._hessian = np.ascontiguousarray(hessian, F32)
        self.gradient = self._onto_knots(gradient)
        self.diagonal = along_axes(hessian[[0, 1, 2], [0, 1, 2]], [basis.T**2 for basis in bases])

    def apply(self, step: np.ndarray) -> np.ndarray:
        return self._onto_knots(products(self._hessian, self._onto_points(step)))


def products(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """`(a, b, ...)` times `(b, ...)`, at each place. Both are float32 and contiguous."""
    out = np.empty((len(matrices), *vectors.shape[1:]), F32)
    _multiply(matrices.reshape(-1), vectors.reshape(len(vectors), -1), out.reshape(len(out), -1))
    return out


@kernel
def _multiply(matrices: np.ndarray, vectors: np.ndarray, out: np.ndarray) -> None:
    columns, size = vectors.shape
    for row in range(len(out)):
        for i in range(0, size, LANES):
            total = zeros()
            for column in range(columns):
                at = column * size + i
                total += load(matrices, row * columns * size + at, size - i) * load(vectors, at, size - i)
            store(out, row * size + i, total, size - i)


def symmetric(entries: np.ndarray) -> np.ndarray:
    """`(3, 3, ...)` matrices from their entries kk, jj, ii, kj, ki and ji."""
    return entries[[[0, 3, 4], [3, 1, 5], [4, 5, 2]]]


@kernel
def _pool(
    gradient: np.ndarray,
    residual: np.ndarray,
    weight: np.ndarray,
    depth: int,
    height: int,
    width: int,
    first: int,
    stop: int,
    sums: np.ndarray,
) -> None:
    """Sum the six distinct products of gradients, and the three of gradient and residual, over layers of blocks."""
    slices, rows, columns = residual.shape
    line = np.empty((9, columns), F32)
    for layer in range(first, stop):
        for band in range(sums.shape[2]):
            line.fill(0)
            for k in range(layer * depth, min((layer + 1) * depth, slices)):
                for j in range(band * height, min((band + 1) * height, rows)):
                    for entry in range(9):
                        left = gradient[(0, 1, 2, 0, 0, 1, 0, 1, 2)[entry], k, j]
                        right = gradient[(0, 1, 2, 1, 2, 2)[entry], k, j] if entry < 6 else residual[k, j]
                        for i in range(columns):
                            line[entry, i] += weight[k, j, i] * left[i] * right[i]
            for entry in range(9):
                for block in range(sums.shape[3]):
                    total = F32(0)
                    for i in range(block * width, min((block + 1) * width, columns)):
                        total += line[entry, i]
                    sums[entry, layer, band, block] = total
