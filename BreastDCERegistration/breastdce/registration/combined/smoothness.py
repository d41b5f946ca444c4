"""The prior that motion is smooth, stiff where the motion found so far is plain and lax where it is not."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from breastdce._runtime.compiled import inlined, kernel
from breastdce._runtime.lanes import LANES, load, store, zeros
from breastdce.image.map import Map
from breastdce.image.separable import along_axes
from breastdce.transform.bspline import SplineAxis, SplineField

F32 = np.float32
MOST_TAPS = 8
OVERALL_SHARE = 0.2  # how much roughness in the image as a whole loosens each place


@dataclass(frozen=True)
class Roughness:
    """Squared derivatives of one order, penalised as a square below `floor` and as a logarithm above it."""

    order: int
    weight_per_ml: float
    floor: float
    sigma_mm: float  # over which they are averaged first


# Third derivatives leave turning, shearing and bending free. First ones keep the field from running away where the
# images say nothing, and hold it at a plain shift when that is all they show.
THIRD_DERIVATIVES = Roughness(order=3, weight_per_ml=1.0, floor=2e-4, sigma_mm=12)
FIRST_DERIVATIVES = Roughness(order=1, weight_per_ml=0.15, floor=2e-3, sigma_mm=15)


class Smoothness:
    """A term for the solver on differences of the control points, reweighted from the current field."""

    def __init__(self, field: SplineField, tissue: Map, strength: float, slack: float) -> None:
        self._offsets, self._taps, fits, orders = _stencils(field.axes)
        shape, knots_mm = field.coefficients.shape[1:], [axis.knots_mm for axis in field.axes]
        sizes_mm = np.array([axis.knot_mm for axis in field.axes])
        share = along_axes(
            tissue.values, field.averaging(knots_mm, tissue.grid.positions_in(field.grid), 0.4 * sizes_mm)
        )
        self._weights = np.zeros_like(fits)
        for kind in (THIRD_DERIVATIVES, FIRST_DERIVATIVES):
            own, squares = orders == kind.order, np.zeros(shape, F32)
            stencils = self._offsets[own], self._taps[own], fits[own]
            _differences(field.coefficients.reshape(3, -1), *stencils, True, squares.reshape(1, -1))
            seen = along_axes(squares, field.averaging(knots_mm, knots_mm, kind.sigma_mm))
            seen += OVERALL_SHARE * (squares * share).sum() / (share.sum() + F32(1e-6)) + (slack * kind.floor) ** 2
            weight = F32(strength * kind.weight_per_ml * sizes_mm.prod() / 1000)
            self._weights[own] = fits[own] * (weight / seen.ravel())
        self.gradient = self.apply(field.coefficients)
        self.diagonal = np.zeros(shape, F32)
        _add_diagonal(self._offsets, self._taps, self._weights, self.diagonal.reshape(-1))

    def apply(self, step: np.ndarray) -> np.ndarray:
        out = np.zeros(step.shape, F32)
        _differences(step.reshape(3, -1), self._offsets, self._taps, self._weights, False, out.reshape(3, -1))
        return out


@lru_cache(maxsize=16)
def _stencils(axes: tuple[SplineAxis, ...]) -> tuple[np.ndarray, ...]:
    """For each mixed difference: its offsets and taps in the flattened control points, where it fits, and its order."""
    strides = [axes[1].count * axes[2].count, axes[2].count, 1]
    stencils = []
    for orders in np.ndindex(4, 4, 4):
        along = list(zip(orders, axes, strict=True))
        if sum(orders) in (THIRD_DERIVATIVES.order, FIRST_DERIVATIVES.order) and not any(
            n and axis.slicewise for n, axis in along
        ):
            repeats = math.factorial(sum(orders)) / math.prod(map(math.factorial, orders))
            taps = np.einsum(
                "k,j,i->kji", *(np.diff(np.eye(n + 1), n, axis=0)[0] / axis.knot_mm**n for n, axis in along)
            )
            fits = np.pad(np.ones([axis.count - n for n, axis in along]), [(n // 2, n - n // 2) for n in orders])
            offsets = (np.array(list(np.ndindex(taps.shape))) - np.array(orders) // 2) @ strides
            spare = (0, MOST_TAPS - taps.size)
            stencils.append(
                (np.pad(offsets, spare), np.pad(repeats**0.5 * taps.ravel(), spare), fits.ravel(), sum(orders))
            )
    offsets, taps, fits, total_orders = map(np.array, zip(*stencils, strict=True))
    return offsets, taps.astype(F32), fits.astype(F32), total_orders


@kernel
def _differences(
    values: np.ndarray, offsets: np.ndarray, taps: np.ndarray, weights: np.ndarray, square: bool, out: np.ndarray
) -> None:
    """With D a stencil and w its weights, add w (D v)**2 to `out[0]` if `square`, and else D' w D v to `out`."""
    size, margin = values.shape[1], np.abs(offsets).max()
    room = size + 2 * margin + LANES
    padded, weighted = np.zeros((3, room), F32), np.zeros((3, room), F32)
    for component in range(3):
        for i in range(size):
            padded[component, np.uint64(margin + i)] = values[component, i]
    for stencil in range(len(taps)):
        for i in range(0, size, LANES):
            a, b, c = _stencil(padded, margin + i, offsets, taps, stencil, 1)
            weight = load(weights, stencil * size + i, size - i)
            if square:
                store(out, i, load(out, i, size - i) + weight * (a * a + b * b + c * c), size - i)
            else:
                for component, difference in enumerate((a, b, c)):
                    store(weighted, component * room + margin + i, weight * difference, LANES)
        for i in range(0, 0 if square else size, LANES):
            for component, force in enumerate(_stencil(weighted, margin + i, offsets, taps, stencil, -1)):
                store(out, component * size + i, load(out, component * size + i, size - i) + force, size - i)


@inlined
def _stencil(
    values: np.ndarray, at: int, offsets: np.ndarray, taps: np.ndarray, stencil: int, way: int
) -> tuple[Any, Any, Any]:
    """A run of each component's differences or, if `way` is -1, of their transpose."""
    a = b = c = zeros()
    for tap in range(MOST_TAPS):
        factor = taps[stencil, tap]
        if factor != 0:
            start = at + way * offsets[stencil, tap]
            a += factor * load(values, start, LANES)
            b += factor * load(values, start + values.shape[1], LANES)
            c += factor * load(values, start + 2 * values.shape[1], LANES)
    return a, b, c


@kernel
def _add_diagonal(offsets: np.ndarray, taps: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    """Of the matrix D' w D."""
    for stencil in range(len(taps)):
        for tap in range(MOST_TAPS):
            offset = offsets[stencil, tap]
            source, target = weights[stencil, max(-offset, 0) :], out[max(offset, 0) :]
            for i in range(len(out) - abs(offset)):
                target[i] += taps[stencil, tap] ** 2 * source[i]
