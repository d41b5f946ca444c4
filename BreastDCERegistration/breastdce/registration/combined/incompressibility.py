"""The prior that tissue keeps its volume, and that enhancing tissue changes only as its surroundings do."""

from operator import call

import numpy as np

from breastdce.image.map import Map
from breastdce.image.separable import Separable, along_axes, transposed
from breastdce.transform.bspline import SplineField
from breastdce.transform.protocol import cofactors

F32 = np.float32

WEIGHT_PER_ML = 2e4
AIR_WEIGHT = 0.1  # relative to that of tissue, as is the next
LESION_WEIGHT = 2.5
YIELD = 0.005  # where the images show more change than this all around, the weight gives way
LESION_YIELD = 0.014
YIELD_SIGMA_MM = 18.0
OVERALL_SHARE = 0.5  # how much change in the image as a whole counts towards yielding
UNIFORMITY_PER_ML = 1e5  # against a change of volume that the surroundings do not share; it never gives way
PLAIN_UNIFORMITY = 0.02  # in tissue that does not enhance, relative to that
SURROUNDINGS_SIGMA_MM = 12.0


class Incompressibility:
    """A term for the solver on `change`, the Jacobian determinant less one.

    Uptake can only fake a change of volume inside the enhancing tissue, while real compression is shared by the
    tissue around it. So `change` may rise where the images insist, but it may not differ from its local mean.
    """

    def __init__(self, field: SplineField, tissue: Map, enhancing: Map, strength: float) -> None:
        knots_mm = np.array([0 if axis.slicewise else axis.knot_mm for axis in field.axes])
        grid = field.grid.coarsened(knots_mm)
        at_mm = grid.positions_mm
        onto_probes = field.averaging(at_mm, tissue.grid.positions_in(field.grid), 0.3 * knots_mm)
        share, lesion = along_axes(np.array([tissue.values, enhancing.values]), onto_probes)
        jacobian = field.jacobian(at_mm)
        slopes, around = [field.bases(at_mm, a) for a in range(3)], field.averaging(at_mm, at_mm, SURROUNDINGS_SIGMA_MM)
        self._slopes, self._from_slopes = [*map(Separable, slopes)], [*map(Separable, map(transposed, slopes))]
        self._around, self._from_around = Separable(around), Separable(transposed(around))
        self._cofactors = np.ascontiguousarray(cofactors(jacobian).swapaxes(0, 1))  # [along, component]
        change = (self._cofactors[0] * jacobian[:, 0]).sum(0) - 1

        squares = share * change**2
        seen = along_axes(squares, field.averaging(at_mm, at_mm, YIELD_SIGMA_MM))
        seen += OVERALL_SHARE * squares.sum() / (share.sum() + F32(1e-6))
        weight = (share + AIR_WEIGHT) / (1 + seen / YIELD**2)
        weight += LESION_WEIGHT * lesion / (1 + (seen / LESION_YIELD**2) ** 2)
        self._weight = F32(strength * WEIGHT_PER_ML * grid.voxel_ml) * weight
        self._uniformity = F32(strength * UNIFORMITY_PER_ML * grid.voxel_ml) * (PLAIN_UNIFORMITY + lesion)

        self.gradient = self._force(change)
        stiffness = self._cofactors**2 * (self._weight + self._uniformity)
        self.diagonal = np.sum([along_axes(stiffness[a], [m.T**2 for m in slopes[a]]) for a in range(3)], 0)

    def apply(self, step: np.ndarray) -> np.ndarray:
        gradients = np.array([slope(step) for slope in self._slopes])
        return self._force(np.einsum("ab...,ab...->...", self._cofactors, gradients))

    def _force(self, change: np.ndarray) -> np.ndarray:
        uneven = self._uniformity * (change - self._around(change))
        pressure = self._weight * change + uneven - self._from_around(uneven)
        across, down, along = map(call, self._from_slopes, self._cofactors * pressure)
        return across + down + along
