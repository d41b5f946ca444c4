"""Operations that act on one axis at a time, written as three small matrices and run by BLAS."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from breastdce.geometry import Grid
from breastdce.threads import in_parallel, slabs

Matrices = Sequence[np.ndarray]
"""One float32 matrix for each of the axes k, j and i, shaped (samples out, samples in)."""


def along_axes(values: np.ndarray, matrices: Matrices) -> np.ndarray:
    """Apply one matrix along each of the last three axes, and return float32."""
    across, down, along = matrices
    if across.shape[0] > across.shape[1]:  # the step between slices costs least where the slices are smallest
        return _within_slices(_between_slices(values, across), down, along)
    return _between_slices(_within_slices(values, down, along), across)


def _within_slices(values: np.ndarray, down: np.ndarray, along: np.ndarray) -> np.ndarray:
    stack = values.reshape(-1, *values.shape[-2:])
    out = np.empty((len(stack), len(down), len(along)), np.float32)

    def apply(slab: slice) -> None:
        rows = stack[slab].astype(np.float32, copy=False).reshape(-1, stack.shape[2]) @ along.T
        np.matmul(down, rows.reshape(-1, stack.shape[1], len(along)), out=out[slab])

    in_parallel(apply, slabs(len(stack), max(stack[0].size, out[0].size)))
    return out.reshape(*values.shape[:-2], *out.shape[1:])


def _between_slices(values: np.ndarray, across: np.ndarray) -> np.ndarray:
    columns = values.reshape(-1, values.shape[-3], values.shape[-2] * values.shape[-1])
    out = np.empty((len(columns), len(across), columns.shape[2]), np.float32)

    def apply(part: slice) -> None:
        np.matmul(across, columns[..., part].astype(np.float32, copy=False), out=out[..., part])

    in_parallel(apply, slabs(columns.shape[2], len(columns) * max(across.shape)))
    return out.reshape(*values.shape[:-3], len(across), *values.shape[-2:])


def by_slab(values: np.ndarray, matrices: Matrices) -> Callable[[slice], np.ndarray]:
    """`along_axes`, as a function that gives any run of its slices, for results too large to hold at once."""
    across, down, along = matrices
    return lambda slab: _within_slices(_between_slices(values, across[slab]), down, along)


def transposed(matrices: Matrices) -> Matrices:
    return [matrix.T for matrix in matrices]


def gaussian_matrix(at_mm: np.ndarray, from_mm: np.ndarray, sigma_mm: float) -> np.ndarray:
    """Gaussian-weighted means, at `at_mm`, of samples at `from_mm`. A sigma of zero picks the nearest sample."""
    squares = (at_mm[:, None] - from_mm) ** 2
    weights = np.exp((squares.min(1, keepdims=True) - squares) / max(2 * sigma_mm**2, 1e-12))
    weights[weights < 1e-4] = 0  # denormal numbers would slow the products down
    return (weights / weights.sum(1, keepdims=True)).astype(np.float32)


def blurred(values: np.ndarray, grid: Grid, sigma_mm: float | np.ndarray) -> np.ndarray:
    """A Gaussian blur that does not darken the border. Meant for working grids and boxes, not whole images."""
    widths = zip(grid.positions_mm, np.broadcast_to(sigma_mm, 3), strict=True)
    return along_axes(values, [gaussian_matrix(at, at, sigma) for at, sigma in widths])


def linear_matrices(grid: Grid, onto: Grid) -> Matrices:
    """The matrices that interpolate linearly from one grid onto another with the same axes."""
    matrices = []
    for at_mm, count, step_mm in zip(onto.positions_in(grid), grid.shape, grid.spacing_mm, strict=True):
        index = np.clip(at_mm / step_mm, 0, count - 1)
        matrices.append(np.clip(1 - np.abs(index[:, None] - np.arange(count)), 0, None).astype(np.float32))
    return matrices


def interpolated(values: np.ndarray, grid: Grid, onto: Grid) -> np.ndarray:
    """Linear interpolation from one grid onto another with the same axes, such as a coarse map onto the image."""
    return along_axes(values, linear_matrices(grid, onto))
