"""From the nodes' displacements to a smooth field (Hayton 1999, section 6.2)."""

import numpy as np

from breastdce.registration.bayesian.lattice import Lattice
from breastdce.registration.optimize.bending import BendingEnergy
from breastdce.registration.optimize.data_term import DataTerm
from breastdce.registration.optimize.solver import solve
from breastdce.transform.bspline import SplineField

OUTLIER_VOX = 2.0  # a node that the spline misses by this much counts half
SOLVER_ITERATIONS = 20


def fitted(
    field: SplineField, lattice: Lattice, residual_mm: np.ndarray, weight: np.ndarray, smoothness: float
) -> SplineField:
    """Eq 11 and 12 for the whole motion, fitted twice so that the second fit can discount stray nodes."""
    if not weight.any():
        return field
    nodes = lattice.nodes
    at_mm = nodes.positions_in(field.grid)
    step_mm = np.einsum("ab...,b...->a...", field.jacobian(at_mm), residual_mm)  # u(x + d) + d - u(x), to first order
    target_mm = field.on(nodes) + step_mm
    weight = weight * np.float32(nodes.spacing_mm.prod())
    for refit in (False, True):
        miss_mm = field.on(nodes) - target_mm
        inlier_weight = 1 / (
            1 + refit * (miss_mm**2).sum(0) / np.float32(OUTLIER_VOX * lattice.grid.spacing_mm[1:].min()) ** 2
        )
        data = DataTerm(
            field, at_mm, inlier_weight * weight, inlier_weight * np.einsum("ab...,b...->a...", weight, miss_mm)
        )
        field = solve(field, [data, BendingEnergy(field, smoothness)], SOLVER_ITERATIONS)
    return field
