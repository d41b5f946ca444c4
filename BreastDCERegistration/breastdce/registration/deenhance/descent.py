"""The Gauss-Newton step that Zheng's two registrations, by NMI and by SSD, have in common."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from breastdce.image.grid import Grid
from breastdce.registration.optimize.bending import BendingEnergy
from breastdce.registration.optimize.data_term import Blocks, DataTerm
from breastdce.registration.optimize.solver import solve
from breastdce.transform.bspline import SplineField

SOLVER_ITERATIONS = 20
BLOCKS_PER_KNOT = {1: 4, 3: 2}  # by degree: a linear spline changes faster within a block


class Misfit(NamedTuple):
    """The integral of `weight * (residual + gradients . step)**2` over the grid."""

    gradients: np.ndarray
    residual: np.ndarray
    weight: np.ndarray


def image_gradient(values: np.ndarray, grid: Grid, field: SplineField) -> np.ndarray:
    """The image's gradient `(3, k, j, i)` per mm, and zero along axes where `field` moves nothing."""
    gradients = np.zeros((3, *grid.shape), np.float32)
    for axis, step_mm in enumerate(grid.spacing_mm.tolist()):
        if not field.axes[axis].slicewise:
            gradients[axis] = np.gradient(values, step_mm, axis=axis)
    return gradients


def descend(field: SplineField, grid: Grid, misfits: Iterable[Misfit], bending: float) -> SplineField:
    """The step that minimises the misfits plus the bending energy."""
    blocks = Blocks(grid, field, BLOCKS_PER_KNOT[field.axes[-1].degree])
    hessians, gradients = zip(*(blocks.normal_equations(*misfit) for misfit in misfits), strict=True)
    data = DataTerm(field, blocks.centres_mm, np.sum(hessians, 0), np.sum(gradients, 0))
    return solve(field, [data, BendingEnergy(field, bending / grid.spacing_mm.prod())], SOLVER_ITERATIONS)
