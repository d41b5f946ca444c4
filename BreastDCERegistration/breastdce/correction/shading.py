"""The coil's shading, estimated from one image."""

import numpy as np
from scipy import linalg, ndimage

from breastdce.anatomy.region import BreastRegion
from breastdce.image.map import MAP_VOXEL_MM, Map
from breastdce.image.pyramid import Pyramid
from breastdce.image.separable import Matrices, along_axes, transposed
from breastdce.registration.optimize.bending import BendingEnergy
from breastdce.transform.bspline import SplineField, spline_axes

KNOT_MM = 80.0
MOST_SPANS = 5
STIFFNESS = 1e5  # the weight of bending; a field that can follow a mass of gland takes it for shading
PAIR_DISTANCES_MM = (6.0, 15.0)
SAME_TISSUE = (0.3, 0.2, 0.12, 0.08, 0.06)  # for each round, the unexplained log ratio at which a pair counts a quarter


def estimate_bias(reference: Pyramid, breast: BreastRegion) -> Map:
    """The shading B, up to a constant factor, on a coarse grid. It is flat where the image gives no evidence.

    Two nearby voxels of one tissue differ by the shading alone, whereas fat and gland differ by a step. So log B is
    a stiff spline fitted to the log ratios of pairs of breast voxels, and the pairs that it fails to explain count
    less in each round. It does not matter which tissue is the bright one.
    """
    level = reference.level(MAP_VOXEL_MM)
    grid = level.grid
    inside = (breast.both.on(grid) > 0.5) & (level.values > 0) & (level.valid > 0.99)
    inside = ndimage.minimum_filter(inside, 3)  # the outermost voxels hold skin and air
    spline = SplineField.zero(grid, spline_axes(grid, np.maximum(KNOT_MM, grid.extent_mm / MOST_SPANS)))
    bases, coefficients = spline.bases(grid.positions_mm), spline.coefficients[0]
    if inside.any():
        (box,) = ndimage.find_objects(inside.view(np.uint8))
        logs = np.log(np.where(inside, level.values, 1)[box])
        box_bases = [basis[part] for basis, part in zip(bases, box, strict=True)]
        lags = np.maximum(np.round(np.divide.outer(PAIR_DISTANCES_MM, grid.spacing_mm)), 1).astype(int)
        pairs = [
            _Pairs(logs, inside[box], box_bases, axis, lag)
            for (_, axis), lag in np.ndenumerate(lags)
            if lag < logs.shape[axis]
        ]
        units = np.eye(coefficients.size, dtype=np.float32)
        bending = BendingEnergy(spline, STIFFNESS / grid.spacing_mm.prod()).apply(
            units.reshape(-1, *coefficients.shape)
        )
        prior = bending.reshape(units.shape).astype(float) + (1e-3 + 1e-6 * bending.max()) * units
        for tolerance in SAME_TISSUE:
            matrix, right = prior.copy(), np.zeros(len(prior))
            for group in pairs:
                group.add_normal_equations(coefficients, tolerance, matrix, right)
            coefficients = linalg.solve(matrix, right, assume_a="sym").reshape(coefficients.shape).astype(np.float32)
    return Map(grid, np.exp(np.clip(along_axes(coefficients, bases), -10, 10)))


class _Pairs:
    """All pairs of voxels that lie `lag` apart along one axis."""

    def __init__(self, logs: np.ndarray, inside: np.ndarray, bases: Matrices, axis: int, lag: int) -> None:
        near, far = ((slice(None),) * axis + (part,) for part in (slice(None, -lag), slice(lag, None)))
        self._log_ratios, self._inside = logs[far] - logs[near], inside[far] & inside[near]
        self._bases = [basis[lag:] - basis[:-lag] if index == axis else basis for index, basis in enumerate(bases)]
        self._products = [np.einsum("va,vb->abv", basis, basis).reshape(-1, len(basis)) for basis in self._bases]

    def add_normal_equations(
        self, coefficients: np.ndarray, tolerance: float, matrix: np.ndarray, right: np.ndarray
    ) -> None:
        """Add this group's weighted least squares, with weights that fall as the present fit misses a pair."""
        misses = (self._log_ratios - along_axes(coefficients, self._bases)) / np.float32(tolerance)
        weights = self._inside / (1 + misses**2) ** 2
        sums = along_axes(weights, self._products).reshape(np.repeat(coefficients.shape, 2))
        matrix += sums.transpose(0, 2, 4, 1, 3, 5).reshape(matrix.shape)
        right += along_axes(weights * self._log_ratios, transposed(self._bases)).ravel()
