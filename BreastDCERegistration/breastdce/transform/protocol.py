"""What warping, verdicts and measurements ask of a motion. Only a method's own stages need to know its form."""

from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np
import SimpleITK as sitk

from breastdce.image.grid import Grid

Positions = Sequence[np.ndarray]
"""A lattice of points: for each axis, millimetres from the first voxel of the transform's grid."""


class Transform(Protocol):
    """Takes each point x of the fixed image to the same tissue at x + u(x) in the moving one.

    Displacements are `(3, k, j, i)`, in mm along the grid's axes. A grid that is passed in has the same axes.
    """

    grid: Grid  # of the fixed image

    @property
    def is_identity(self) -> bool: ...

    @property
    def slicewise(self) -> list[bool]:
        """For each axis, whether its slices move each on its own, and not along it."""

    def at(self, at_mm: Positions) -> np.ndarray: ...

    def jacobian(self, at_mm: Positions) -> np.ndarray:
        """`(3, 3, k, j, i)`: the derivative of each component of x + u(x) along each axis."""

    def to_itk(self) -> sitk.Transform:
        """As a transform that ITK and Slicer load."""

    def on(self, grid: Grid) -> np.ndarray:
        return self.at(grid.positions_in(self.grid))

    def by_slab(self, grid: Grid) -> Callable[[slice], np.ndarray]:
        """`on`, as a function that gives any run of slices."""
        return lambda slab: self.on(grid.cropped((slab, slice(None), slice(None))))

    def volume_ratio(self, grid: Grid) -> np.ndarray:
        """The Jacobian determinant: tissue volume in the moving image over that in the fixed one."""
        jacobian = self.jacobian(grid.positions_in(self.grid))
        return (cofactors(jacobian)[0] * jacobian[0]).sum(0)


def cofactors(jacobian: np.ndarray) -> np.ndarray:
    """The derivative of the determinant by each entry, for matrices stacked as `(3, 3, ...)`."""
    out = np.empty_like(jacobian)
    for row, column in np.ndindex(3, 3):
        below, last, right, far = (row + 1) % 3, (row + 2) % 3, (column + 1) % 3, (column + 2) % 3
        out[row, column] = jacobian[below, right] * jacobian[last, far] - jacobian[below, far] * jacobian[last, right]
    return out
