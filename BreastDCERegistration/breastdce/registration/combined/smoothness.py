"""The prior that motion is smooth, stiff where the motion found so far is plain and lax where it is not."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from breastdce._runtime.compiled import kernel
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
    scratch = np.empty(values.shape[1], F32)
    for component in range(3):
        for stencil in range(len(taps)):
            start, stop = -offsets[stencil, 0], values.shape[1]
            for tap in range(MOST_TAPS):
                stop = min(stop, values.shape[1] - offsets[stencil, tap])
            difference, weight = scratch[: stop - start], weights[stencil, start:stop]
            difference.fill(0)
            for tap in range(MOST_TAPS):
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
            for tap in range(MOST_TAPS):
                factor, target = taps[stencil, tap], out[component, start + offsets[stencil, tap] :]
                for i in range(len(difference) if factor else 0):
                    target[i] += factor * difference[i]


@kernel
def _add_diagonal(offsets: np.ndarray, taps: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    """Of the matrix D' w D."""
    for stencil in range(len(taps)):
        for tap in range(MOST_TAPS):
            offset = offsets[stencil, tap]
            source, target = weights[stencil, max(-offset, 0) :], out[max(offset, 0) :]
            for i in range(len(out) - abs(offset)):
                target[i] += taps[stencil, tap] ** 2 * source[i]
