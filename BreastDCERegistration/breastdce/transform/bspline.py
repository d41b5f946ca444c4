"""Displacement fields made of tensor-product B-splines (Hayton 1999, Eq 9 and 10)."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import SimpleITK as sitk

from breastdce.image.grid import FEWEST_VOXELS_FOR_MOTION, Grid
from breastdce.image.separable import Matrices, along_axes, by_slab, gaussian_matrix
from breastdce.transform.protocol import Positions, Transform

CUBIC_PER_LINEAR_KNOT = 5  # a saved cubic spline rounds off each corner of a linear one within a fifth of a span


@dataclass(frozen=True)
class SplineAxis:
    """Evenly spaced control points, centred on an image axis and reaching past both of its ends."""

    extent_mm: float
    knot_mm: float
    degree: int
    slicewise: bool = False  # one control point on each slice, tied to no other; nothing moves along this axis

    @property
    def count(self) -> int:
        return math.ceil(self.extent_mm / self.knot_mm - 1e-6) + self.degree

    @property
    def knots_mm(self) -> np.ndarray:
        return self.extent_mm / 2 + (np.arange(self.count) - (self.count - 1) / 2) * self.knot_mm

    def basis(self, at_mm: np.ndarray, derivative: int = 0) -> np.ndarray:
        """The weight, or its derivative per mm, of each control point (columns) at each position (rows)."""
        return self._basis(np.asarray(at_mm, float).tobytes(), derivative)

    @lru_cache(maxsize=256)  # noqa: B019  (axes are small values, and each step of a fit asks for the same matrices)
    def _basis(self, packed_mm: bytes, derivative: int) -> np.ndarray:
        at_mm = np.frombuffer(packed_mm)
        if derivative > self.degree or (derivative and self.slicewise):
            return np.zeros((len(at_mm), self.count), np.float32)
        if derivative == self.degree:  # it jumps at each knot, so take the side towards the middle
            at_mm = at_mm + np.where(at_mm < self.extent_mm / 2, 1e-6, -1e-6) * self.knot_mm
        reach = (self.degree + 1) / 2
        t = (at_mm[:, None] - self.knots_mm) / self.knot_mm
        power = self.degree - derivative
        total = np.zeros_like(t)
        for index in range(self.degree + 2):  # a B-spline is a signed sum of shifted one-sided powers
            shifted = t + reach - index
            total += (-1) ** index * math.comb(self.degree + 1, index) * np.where(shifted > 0, shifted**power, 0)
        total[t > reach] = 0
        weights = (total / (math.factorial(power) * self.knot_mm**derivative)).astype(np.float32)
        weights.flags.writeable = False
        return weights

    def fit_from(self, other: SplineAxis) -> np.ndarray:
        """The matrix that turns control values on `other` into the closest ones on this axis."""
        if other == self:
            return np.eye(self.count, dtype=np.float32)
        probes_mm = np.linspace(0, self.extent_mm, 4 * max(self.count, other.count))
        basis = self.basis(probes_mm).astype(float)
        calm = 1e-3 * np.diff(np.eye(self.count), 2, axis=0)  # settles the outermost points, which see little data
        return np.linalg.solve(basis.T @ basis + calm.T @ calm, basis.T @ other.basis(probes_mm)).astype(np.float32)


def spline_axes(
    grid: Grid, knot_mm: float | np.ndarray, degree: int = 3, *, slicewise: bool = False
) -> tuple[SplineAxis, ...]:
    """Axes that cover `grid`. With `slicewise`, each slice has a 2D spline of its own."""
    axes = []
    for axis, (extent, step, knot) in enumerate(
        zip(grid.extent_mm.tolist(), grid.spacing_mm.tolist(), np.broadcast_to(knot_mm, 3).tolist(), strict=True)
    ):
        flat = grid.shape[axis] < FEWEST_VOXELS_FOR_MOTION or (slicewise and axis == 0)
        axes.append(SplineAxis(extent, step, 1, slicewise=True) if flat else SplineAxis(extent, knot, degree))
    return tuple(axes)


@dataclass(frozen=True, eq=False)
class SplineField(Transform):
    grid: Grid
    axes: tuple[SplineAxis, ...]
    coefficients: np.ndarray  # float32 (3, *control points), in mm along k, j and i

    @classmethod
    def zero(cls, grid: Grid, axes: tuple[SplineAxis, ...] | None = None) -> SplineField:
        axes = axes or spline_axes(grid, np.maximum(grid.extent_mm, 1))
        return cls(grid, axes, np.zeros((3, *(axis.count for axis in axes)), np.float32))

    def with_coefficients(self, coefficients: np.ndarray) -> SplineField:
        return replace(self, coefficients=coefficients)

    def refitted(self, axes: tuple[SplineAxis, ...]) -> SplineField:
        """The closest field on other control points."""
        matrices = [new.fit_from(old) for new, old in zip(axes, self.axes, strict=True)]
        return SplineField(self.grid, axes, along_axes(self.coefficients, matrices))

    def bases(self, at_mm: Positions, along: int | None = None) -> Matrices:
        """The matrices that evaluate the field on a lattice, or its derivative `along` one axis."""
        return [axis.basis(at_mm[index], int(index == along)) for index, axis in enumerate(self.axes)]

    def averaging(self, at_mm: Positions, from_mm: Positions, sigma_mm: float | np.ndarray) -> Matrices:
        """Gaussian means on one lattice of values on another, which do not mix slices that the field keeps apart."""
        sigmas_mm = np.where(self.slicewise, 0, sigma_mm)
        return list(map(gaussian_matrix, at_mm, from_mm, sigmas_mm))

    @property
    def is_identity(self) -> bool:
        return not self.coefficients.any()

    @property
    def slicewise(self) -> list[bool]:
        return [axis.slicewise for axis in self.axes]

    def at(self, at_mm: Positions) -> np.ndarray:
        return along_axes(self.coefficients, self.bases(at_mm))

    def by_slab(self, grid: Grid) -> Callable[[slice], np.ndarray]:
        return by_slab(self.coefficients, self.bases(grid.positions_in(self.grid)))

    def jacobian(self, at_mm: Positions) -> np.ndarray:
        gradients = np.stack([along_axes(self.coefficients, self.bases(at_mm, axis)) for axis in range(3)], axis=1)
        for axis in range(3):
            gradients[axis, axis] += 1
        return gradients

    def to_itk(self) -> sitk.Transform:
        """Always a cubic B-spline, the one form that ITK and Slicer interpolate alike."""
        axes, matrices = zip(*map(_cubic, self.axes, self.grid.positions_mm, self.grid.spacing_mm), strict=True)
        vectors_lps = np.tensordot(self.grid.axes_lps, along_axes(self.coefficients, matrices), 1)
        origin_lps = self.grid.origin_lps + self.grid.axes_lps @ [axis.knots_mm[0] for axis in axes]
        lattice = Grid(vectors_lps.shape[1:], np.array([axis.knot_mm for axis in axes]), origin_lps, self.grid.axes_lps)
        return sitk.BSplineTransform([lattice.image(component) for component in vectors_lps], 3)


def _cubic(axis: SplineAxis, voxels_mm: np.ndarray, step_mm: float) -> tuple[SplineAxis, np.ndarray]:
    """A cubic axis, and the matrix onto it. It has a point to spare at each end: ITK gives no motion at the edge."""
    knot_mm = axis.knot_mm if axis.degree == 3 else max(axis.knot_mm / CUBIC_PER_LINEAR_KNOT, float(step_mm))
    wider = _PaddedAxis(axis.extent_mm, knot_mm, 3)
    if axis.slicewise:  # interpolate the values at the voxels, with the outermost control points repeated
        repeat = np.pad(np.eye(len(voxels_mm)), ((1, 1), (0, 0)), "edge")
        matrix = repeat @ np.linalg.solve(wider.basis(voxels_mm)[:, 1:-1] @ repeat, axis.basis(voxels_mm))
    else:
        matrix = SplineAxis(axis.extent_mm, knot_mm, 3).fit_from(axis)
    return wider, np.pad(matrix, ((1, 1), (0, 0)), "edge").astype(np.float32)


class _PaddedAxis(SplineAxis):
    @property
    def count(self) -> int:
        return super().count + 2
