"""Regularised least squares on a spline field, shared by every method.

A method states its energy as a list of terms, each a quadratic about the current field, and `solve` takes the
step to their common minimum. For a term that is not truly quadratic, that is one Gauss-Newton step.
"""

from collections.abc import Sequence
from operator import methodcaller
from typing import Protocol

import numpy as np

from breastdce._runtime.threads import in_parallel
from breastdce.transform.bspline import SplineField

PARALLEL_UNKNOWNS = 10_000  # with fewer, handing a term to another thread costs more than applying it


class Term(Protocol):
    """The energy `2 gradient . step + step . apply(step)`. Arrays are shaped like the field's coefficients."""

    gradient: np.ndarray
    diagonal: np.ndarray  # of the matrix behind `apply`; it may leave out axes along which it is constant

    def apply(self, step: np.ndarray) -> np.ndarray: ...


def solve(field: SplineField, terms: Sequence[Term], iterations: int = 30) -> SplineField:
    """The field that minimises the sum of the terms, by preconditioned conjugate gradients."""
    diagonal = np.zeros_like(field.coefficients) + sum(term.diagonal for term in terms)
    scaling = 1 / (diagonal + np.float32(1e-6 * diagonal.mean() + 1e-20))
    scaling[field.slicewise] = 0
    residual = -sum((term.gradient for term in terms), np.zeros_like(scaling))
    step, direction = np.zeros_like(residual), residual * scaling
    size = first_size = np.vdot(residual, direction)
    run = in_parallel if step.size > PARALLEL_UNKNOWNS else map
    for _ in range(iterations):
        response = sum(run(methodcaller("apply", direction), terms))
        curvature = np.vdot(direction, response)
        if not (size > 1e-10 * first_size and curvature > 0):
            break
        step += size / curvature * direction
        residual -= size / curvature * response
        scaled = residual * scaling
        size, last_size = np.vdot(residual, scaled), size
        direction = scaled + size / last_size * direction
    return field.with_coefficients(field.coefficients + step)
