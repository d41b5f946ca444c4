"""Operations that act on one axis at a time, written as three small matrices and run by BLAS."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np

from breastdce._runtime.threads import in_parallel, slabs
from breastdce.image.grid import Grid

Matrices = Sequence[np.ndarray]
"""One float32 matrix for each of the axes k, j and i, shaped (samples out, samples in)."""
Bands = list[tuple[slice, slice, np.ndarray]]

BAND_ROWS = 32
SMALL = 1 << 18  # values


def along_axes(values: np.ndarray, matrices: Matrices) -> np.ndarray:
    """Apply one matrix along each of the last three axes, and return float32."""
    across, down, along = matrices
    if values.size * max(1, len(across) * len(down) * len(along) // math.prod(values.shape[-3:])) < SMALL:
        return _small(values.astype(np.float32, copy=False), across, down, along)
    if across.shape[0] > across.shape[1]:  # the step between slices costs least where the slices are smallest
        return _within_slices(_between_slices(values, across), _bands(down), _bands(along))
    return _between_slices(_within_slices(values, _bands(down), _bands(along)), across)


def _small(values: np.ndarray, across: np.ndarray, down: np.ndarray, along: np.ndarray) -> np.ndarray:
    """The solver makes thousands of calls on small arrays, where cutting up the work costs more than it saves."""
    stack = values.shape[:-3]
    count = math.prod(stack)
    if across.shape[0] < across.shape[1]:  # each product also turns the axes, so that the next is one product too
        for matrix in (across, down, along):
            values = values.reshape(count, matrix.shape[1], -1).swapaxes(1, 2) @ matrix.T
    else:
        for matrix in (along, down, across):
            values = matrix @ values.reshape(count, -1, matrix.shape[1]).swapaxes(1, 2)
    return values.reshape(*stack, len(across), len(down), len(along)).astype(np.float32, copy=False)


def _bands(matrix: np.ndarray) -> Bands:
    """Runs of rows, each with the columns in which it is not zero. Skipping the rest keeps the work linear."""
    bands = []
    for first in range(0, len(matrix), BAND_ROWS):
        rows = slice(first, min(first + BAND_ROWS, len(matrix)))
        used = np.flatnonzero(matrix[rows].any(0))
        columns = slice(used[0], used[-1] + 1) if len(used) else slice(0, 1)
        bands.append((rows, columns, np.ascontiguousarray(matrix[rows, columns], np.float32)))
    return bands


def _within_slices(values: np.ndarray, down: Bands, along: Bands) -> np.ndarray:
    stack = values.reshape(-1, *values.shape[-2:])
    height, width = down[-1][0].stop, along[-1][0].stop
    out = np.empty((len(stack), height, width), np.float32)

    def apply_down(source: np.ndarray, target: np.ndarray) -> np.ndarray:
        for rows, columns, block in down:
            np.matmul(block, source[:, columns], out=target[:, rows])
        return target

    def apply_along(source: np.ndarray, target: np.ndarray) -> np.ndarray:
        lines, target_lines = source.reshape(-1, source.shape[2]), target.reshape(-1, width)
        for rows, columns, block in along:
            np.matmul(lines[:, columns], block.T, out=target_lines[:, rows])
        return target

    def apply(slab: slice) -> None:
        part = np.ascontiguousarray(stack[slab], np.float32)
        if height < stack.shape[1]:  # the step along rows is the slower one, so it gets the fewer rows
            apply_along(apply_down(part, np.empty((len(part), height, part.shape[2]), np.float32)), out[slab])
        else:
            apply_down(apply_along(part, np.empty((*part.shape[:2], width), np.float32)), out[slab])

    in_parallel(apply, slabs(len(stack), max(stack[0].size, out[0].size)))
    return out.reshape(*values.shape[:-2], height, width)


def _between_slices(values: np.ndarray, across: np.ndarray) -> np.ndarray:
    flat, bands = values.reshape(-1, values.shape[-3], values.shape[-2] * values.shape[-1]), _bands(across)
    out = np.empty((len(flat), len(across), flat.shape[2]), np.float32)

    def apply(part: slice) -> None:
        for rows, columns, block in bands:
            np.matmul(block, flat[:, columns, part].astype(np.float32, copy=False), out=out[:, rows, part])

    in_parallel(apply, slabs(flat.shape[2], len(flat) * max(across.shape)))
    return out.reshape(*values.shape[:-3], len(across), *values.shape[-2:])


def by_slab(values: np.ndarray, matrices: Matrices) -> Callable[[slice], np.ndarray]:
    """`along_axes`, as a function that gives any run of its slices, for results too large to hold at once."""
    across, down, along = matrices[0], _bands(matrices[1]), _bands(matrices[2])
    return lambda slab: _within_slices(_between_slices(values, across[slab]), down, along)


def transposed(matrices: Matrices) -> Matrices:
    return [matrix.T for matrix in matrices]


def gaussian_matrix(at_mm: np.ndarray, from_mm: np.ndarray, sigma_mm: float) -> np.ndarray:
    """Gaussian-weighted means, at `at_mm`, of samples at `from_mm`. A sigma of zero picks the nearest sample."""
    return _gaussian_matrix(np.asarray(at_mm, float).tobytes(), np.asarray(from_mm, float).tobytes(), float(sigma_mm))


@lru_cache(maxsize=128)  # each step of a fit asks for the same matrices
def _gaussian_matrix(packed_at_mm: bytes, packed_from_mm: bytes, sigma_mm: float) -> np.ndarray:
    at_mm, from_mm = np.frombuffer(packed_at_mm), np.frombuffer(packed_from_mm)
    squares = (at_mm[:, None] - from_mm) ** 2
    weights = np.exp((squares.min(1, keepdims=True) - squares) / max(2 * sigma_mm**2, 1e-12))
    weights[weights < 1e-4] = 0  # denormal numbers would slow the products down
    weights = (weights / weights.sum(1, keepdims=True)).astype(np.float32)
    weights.flags.writeable = False
    return weights


def blur_matrices(grid: Grid, sigma_mm: float | np.ndarray) -> Matrices:
    """A Gaussian blur that does not darken the border."""
    return list(map(gaussian_matrix, grid.positions_mm, grid.positions_mm, np.broadcast_to(sigma_mm, 3)))


def blurred(values: np.ndarray, grid: Grid, sigma_mm: float | np.ndarray) -> np.ndarray:
    return along_axes(values, blur_matrices(grid, sigma_mm))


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
