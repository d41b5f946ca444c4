"""A turn and a shift, and a spline field that follows one."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from breastdce.image.grid import Grid
from breastdce.transform.bspline import SplineField


@dataclass(frozen=True, eq=False)
class Rigid:
    """`turn @ x + shift_mm`, for x in millimetres along a grid's axes from its first voxel."""

    turn: np.ndarray
    shift_mm: np.ndarray

    @classmethod
    def nearest(cls, field: SplineField, grid: Grid, weights: np.ndarray) -> Rigid:
        """To `field`, by least squares with `weights` on `grid`."""
        at_mm = np.array(np.meshgrid(*grid.positions_in(field.grid), indexing="ij"))
        starts, ends, weights = (
            at_mm.reshape(3, -1).T,
            (at_mm + field.on(grid)).reshape(3, -1).T,
            weights.ravel() + 1e-6,
        )
        start, end = (np.average(points, 0, weights) for points in (starts, ends))
        turn = Rotation.align_vectors(ends - end, starts - start, weights)[0].as_matrix()
        return cls(turn, end - turn @ start)

    def after(self, field: SplineField) -> SplineField:
        """`field`, and then this. B-splines reproduce a linear map exactly."""
        knots_mm = np.array(np.meshgrid(*(axis.knots_mm for axis in field.axes), indexing="ij"))
        ends_mm = np.tensordot(self.turn, knots_mm + field.coefficients, 1) + self.shift_mm[:, None, None, None]
        return field.with_coefficients((ends_mm - knots_mm).astype(np.float32))
