"""The prior that motion is smooth, stiff where the motion found so far is plain and lax where it is not."""

from __future__ import annotations

import math
from functools import lru_cache

import numpy as np

from breastdce.bspline import SplineAxis, SplineField
from breastdce.compiled import kernel
from breastdce.result import Map
from breastdce.separable import along_axes, gaussian_matrix

F32 = np.float32
T = dict(bend=0.5, floor=2e-4, spread=12.0, mix=0.2, b1=0.0, b2=0.0)


class Smoothness:
    def __init__(self, field: SplineField, tissue: Map, lax: float) -> None:
        self._offsets, self._taps, fits, orders = _stencils(field.axes)
        coefficients, shape = field.coefficients, field.coefficients.shape[1:]
        third = (orders == 3)[:, None] * fits
        squares = np.zeros(math.prod(shape), F32)
        _differences(coefficients.reshape(3, -1), self._offsets, self._taps, third, True, squares.reshape(1, -1))
        squares = squares.reshape(shape)
        at_mm = tissue.grid.positions_in(field.grid)
        share = along_axes(tissue.values, [gaussian_matrix(a.knots_mm, at, 0.4 * a.knot_mm * (not a.slicewise)) for a, at in zip(field.axes, at_mm, strict=True)])
        overall = (squares * share).sum() / (share.sum() + 1e-6)
        local = along_axes(squares, [gaussian_matrix(a.knots_mm, a.knots_mm, T["spread"] * (not a.slicewise)) for a in field.axes])
        node_ml = math.prod(axis.knot_mm for axis in field.axes) / 1000
        stiffness = F32(T["bend"] * node_ml) / (local.ravel() + F32((lax * T["floor"]) ** 2 + T["mix"] * overall))
        self._weights = third * stiffness + (orders == 1)[:, None] * fits * F32(T["b1"] * node_ml)
        self.gradient = self.apply(coefficients)
        diagonal = np.zeros(2 * len(stiffness), F32)
        for offsets, taps, weights in zip(self._offsets, self._taps, self._weights, strict=True):
            for offset, tap in zip(offsets[taps != 0], taps[taps != 0], strict=True):
                diagonal[len(stiffness) // 2 + offset :][: len(stiffness)] += tap**2 * weights
        self.diagonal = diagonal[len(stiffness) // 2 :][: len(stiffness)].reshape(shape)

    def apply(self, step: np.ndarray) -> np.ndarray:
        out = np.zeros_like(step)
        _differences(step.reshape(3, -1), self._offsets, self._taps, self._weights, False, out.reshape(3, -1))
        return out


@lru_cache(maxsize=16)
def _stencils(axes: tuple[SplineAxis, ...]) -> tuple[np.ndarray, ...]:
    """Each first and third difference as offsets and taps in the flattened lattice, where it fits, and its order."""
    shape = [axis.count for axis in axes]
    stencils = []
    for orders in np.ndindex(4, 4, 4):
        if sum(orders) not in (1, 3) or any(order and axis.slicewise for order, axis in zip(orders, axes, strict=True)):
            continue
        taps, fits = np.sqrt(math.factorial(sum(orders)) / math.prod(map(math.factorial, orders))), True
        for order, axis in zip(orders, axes, strict=True):
            taps = np.multiply.outer(taps, np.diff(np.eye(order + 1), order, axis=0)[0] / axis.knot_mm**order)
            fits = np.logical_and.outer(fits, np.pad(np.ones(axis.count - order, bool), (order // 2, order - order // 2)))
        offsets = (np.array(list(np.ndindex(taps.shape))) - np.array(orders) // 2) @ [shape[1] * shape[2], shape[2], 1]
        stencils.append((np.pad(offsets, (0, 8 - taps.size)), np.pad(taps.ravel(), (0, 8 - taps.size)), fits.ravel(), sum(orders)))
    offsets, taps, fits, orders = map(np.array, zip(*stencils, strict=True))
    return offsets, taps.astype(F32), fits.astype(F32), orders


@kernel
def _differences(
    values: np.ndarray, offsets: np.ndarray, taps: np.ndarray, weights: np.ndarray, square: bool, out: np.ndarray
) -> None:
    """With D a stencil and w its weights, add w (D v)**2 to `out[0]` if `square`, and else D' w D v to `out`."""
    scratch = np.empty(values.shape[1], F32)
    for component in range(3):
        for stencil in range(len(taps)):
            start, stop = -offsets[stencil, 0], values.shape[1] - offsets[stencil].max()
            difference, weight = scratch[: stop - start], weights[stencil, start:stop]
            difference.fill(0)
            for tap in range(8):
                factor, source = taps[stencil, tap], values[component, start + offsets[stencil, tap] :]
                for i in range(len(difference) if factor else 0):
                    difference[i] += factor * source[i]
            if square:
                target = out[0, start:]
                for i in range(len(difference)):
                    target[i] += weight[i] * difference[i] * difference[i]
                continue
            for i in range(len(difference)):
                difference[i] *= weight[i]
            for tap in range(8):
                factor, target = taps[stencil, tap], out[component, start + offsets[stencil, tap] :]
                for i in range(len(difference) if factor else 0):
                    target[i] += factor * difference[i]
