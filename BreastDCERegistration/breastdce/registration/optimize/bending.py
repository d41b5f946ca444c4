"""The bending energy of a field (Hayton 1999, Eq 12), as a term for the solver."""

from functools import lru_cache

import numpy as np

from breastdce.image.separable import Separable
from breastdce.transform.bspline import SplineAxis, SplineField

# The order of the derivative along k, j and i, and how often each occurs among the second derivatives.
_SECOND_DERIVATIVES = {(2, 0, 0): 1, (0, 2, 0): 1, (0, 0, 2): 1, (1, 1, 0): 2, (1, 0, 1): 2, (0, 1, 1): 2}


class BendingEnergy:
    """`weight` times the integral, in mm, of the squared second derivatives. A slice counts as its step thick."""

    def __init__(self, field: SplineField, weight: float) -> None:
        parts = []
        for orders, count in _SECOND_DERIVATIVES.items():
            across, down, along = (_gram(axis, order) for axis, order in zip(field.axes, orders, strict=True))
            if across.any() and down.any() and along.any():
                parts.append([np.float32(weight * count) * across, down, along])
        self._parts = [*map(Separable, parts)]
        self.gradient = self.apply(field.coefficients)
        diagonals = (np.einsum("kk,jj,ii->kji", *part) for part in parts)
        self.diagonal = sum(diagonals, np.zeros_like(self.gradient[0]))

    def apply(self, step: np.ndarray) -> np.ndarray:
        return sum((part(step) for part in self._parts), np.zeros_like(step))


@lru_cache(maxsize=256)
def _gram(axis: SplineAxis, order: int) -> np.ndarray:
    """The integrals of products of two basis functions' derivatives, by Gauss-Legendre quadrature."""
    if axis.slicewise:
        return np.eye(axis.count, dtype=np.float32) * np.float32(axis.knot_mm * (order == 0))
    if order > axis.degree:  # a linear spline bends at its knots alone, where differences stand in for derivatives
        differences = np.diff(np.eye(axis.count), order, axis=0) / axis.knot_mm**order
        return (axis.knot_mm * differences.T @ differences).astype(np.float32)
    spans = axis.count - axis.degree
    nodes, weights = np.polynomial.legendre.leggauss(4)
    at_mm = axis.extent_mm / 2 + (np.arange(spans)[:, None] + (nodes + 1 - spans) / 2).ravel() * axis.knot_mm
    basis = axis.basis(at_mm, order)
    return ((basis.T * np.tile(weights, spans) * axis.knot_mm / 2) @ basis).astype(np.float32)
