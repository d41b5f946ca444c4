"""Operations that act on one axis at a time, written as three small matrices."""

import math
import sys
from collections.abc import Callable, Sequence
from functools import cache, lru_cache, partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

from breastdce._runtime.process import MANY_VOXELS
from breastdce._runtime.threads import SLAB_VOXELS, in_parallel, slabs
from breastdce.image.grid import Grid

Matrices = Sequence[np.ndarray]
"""One float32 matrix for each of the axes k, j and i, shaped (samples out, samples in)."""

WIDE_VOX = 2.5  # a sigma


class Separable:
    """Matrices that are ready to be applied along the last three axes of any real array. Results are float32."""

    def __init__(self, matrices: Matrices) -> None:
        across, down, along = matrices
        self._shape, self._takes = zip(across.shape, down.shape, along.shape, strict=True)
        self._matrices = tuple(np.array(matrix, np.float32, order="C") for matrix in (across, down, along.T))
        self._bands = _kernels() and _kernels().bands(*self._matrices)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """On all cores."""
        if not self._bands or max(values.size, math.prod(values.shape[:-3] + self._shape)) < SLAB_VOXELS:
            return self.slices(values, slice(0, self._shape[0]))
        out = np.empty((*values.shape[:-3], *self._shape), np.float32)
        in_parallel(lambda slab: self._write(values, slab, out, slab.start), self.slabs(values))
        return out

    def slices(self, values: np.ndarray, slab: slice) -> np.ndarray:
        """A run of the result's slices, on the calling thread."""
        across, down, along = self._matrices
        if not self._bands:
            return down @ np.moveaxis(np.tensordot(across[slab], values.astype(np.float32), (1, -3)), 0, -3) @ along
        out = np.empty((*values.shape[:-3], len(across[slab]), *self._shape[1:]), np.float32)
        self._write(values, slab, out, 0)
        return out

    def slabs(self, values: np.ndarray) -> list[slice]:
        """Runs of the result's slices that are worth a thread each."""
        # Neighbouring slabs convert some slices twice, so deep ones save time. Those of a large image cost memory.
        depth, rows = self._shape[0], 4 if _is_ready(values) or values.size > MANY_VOXELS else 16
        work = max(values.size // depth, math.prod((*values.shape[:-3], *self._shape[1:])))
        return [
            slice(rows * part.start, min(rows * part.stop, depth)) for part in slabs(-(-depth // rows), rows * work)
        ]

    def _write(self, values: np.ndarray, slab: slice, out: np.ndarray, to: int) -> None:
        if values.shape[-3:] != self._takes:  # the kernel would read past its end
            raise ValueError(f"Matrices for {self._takes} do not fit an array of {values.shape}.")
        (first, stop, _), low = slab.indices(self._shape[0]), 0
        if not _is_ready(values):
            low, high = int(self._bands[0][slab, 0].min()), self._bands[0][slab, 1].max()
            values = np.array(values[..., low:high, :, :], np.float32, order="C")
        outs = out.reshape(-1, *out.shape[-3:])
        stack = values.reshape(len(outs), *values.shape[-3:])
        _kernels().apply(stack, low, *self._matrices, *self._bands, first, stop, outs, to)


def _is_ready(values: np.ndarray) -> bool:
    return values.dtype == np.float32 and values.flags.carray


@cache
def _kernels() -> Any:
    """None in Slicer's own Python, which does without numba. It only draws, and plain products are quick enough."""
    return None if "slicer" in sys.modules or not find_spec("numba") else import_module("breastdce.image.banded")


def along_axes(values: np.ndarray, matrices: Matrices) -> np.ndarray:
    return Separable(matrices)(values)


def by_slab(values: np.ndarray, matrices: Matrices) -> Callable[[slice], np.ndarray]:
    """`along_axes`, as a function that gives any run of its slices, for results too large to hold at once."""
    return partial(Separable(matrices).slices, values)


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
    """A wide blur goes by way of a coarse lattice, which gives the same to a thousandth in a third of the time."""
    sigmas_mm = np.broadcast_to(sigma_mm, 3)
    if grid.voxel_count < SLAB_VOXELS or np.median(sigmas_mm / grid.spacing_mm) < WIDE_VOX:
        return along_axes(values, blur_matrices(grid, sigma_mm))
    there, back = zip(*map(_blur_in_halves, grid.positions_mm, sigmas_mm, grid.spacing_mm), strict=True)
    return along_axes(along_axes(values, there), back)


def _blur_in_halves(at_mm: np.ndarray, sigma_mm: float, step_mm: float) -> tuple[np.ndarray, np.ndarray]:
    if sigma_mm < 2 * step_mm:
        return gaussian_matrix(at_mm, at_mm, sigma_mm), gaussian_matrix(at_mm, at_mm, 0)
    lattice_mm = np.arange(-2 * sigma_mm, at_mm[-1] + 2.8 * sigma_mm, 0.8 * sigma_mm)
    there = np.exp(-(((lattice_mm[:, None] - at_mm) / sigma_mm) ** 2))
    there[there < 1e-4] = 0
    return there, there.T / (there.sum(1) @ there)[:, None]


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
