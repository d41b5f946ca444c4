"""Reading an image at displaced positions: `warped(x) = moving(x + u(x))`."""

from weakref import WeakKeyDictionary

import numpy as np
from scipy import ndimage

from breastdce._runtime.threads import in_parallel, slabs
from breastdce.image.grid import Grid
from breastdce.image.interpolation import POLE_REACH, Interpolator
from breastdce.image.map import Map
from breastdce.image.pyramid import Level
from breastdce.transform.protocol import Transform

_prepared: WeakKeyDictionary[Level, Interpolator] = WeakKeyDictionary()  # a level is warped many times


def warp(level: Level, motion: Transform | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A pyramid level moved back by a field, or by its displacements `(3, k, j, i)` in mm on the level's grid.

    The second array is the share of each warped voxel that came from valid data inside the image.
    """
    if level not in _prepared:
        _prepared[level] = Interpolator(level.values)
    interpolator, grid = _prepared[level], level.grid
    displacement_in = (lambda slab: motion[:, slab]) if isinstance(motion, np.ndarray) else motion.by_slab(grid)
    values, inside = out = np.empty((2, *grid.shape), np.float32)
    validity = None if level.whole else Interpolator(level.valid)

    def read(slab: slice) -> None:
        lattice, per_mm = np.eye(3, 4), np.diag(1 / grid.spacing_mm)
        lattice[0, 3], displacement_mm = slab.start, displacement_in(slab)
        interpolator.read(lattice, per_mm, displacement_mm, out[:, slab])
        if validity is not None:
            inside[slab] *= np.clip(validity.read(lattice, per_mm, displacement_mm)[0], 0, 1)

    in_parallel(read, slabs(len(values), 2 * values[0].size))
    return values, inside


def sample(values: np.ndarray, index: np.ndarray) -> np.ndarray:
    """A 3D array read at scattered voxel indices `(3, ...)`. Beyond its border it keeps the border's values."""
    points, last = index.reshape(3, -1), np.array(values.shape) - 1
    low = np.clip(points.min(1, initial=last.max()) - POLE_REACH, 0, last).astype(int)
    near = values[tuple(map(slice, low, np.clip(points.max(1, initial=0) + POLE_REACH, low, last).astype(int) + 1))]
    lattice = np.column_stack([np.zeros((3, 3)), -low])
    return Interpolator(near).read(lattice, np.eye(3), points[:, None, None])[0].reshape(index.shape[1:])


def resample(
    values: np.ndarray, grid: Grid, motion: Transform, gain: Map | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """A whole image on `grid`, moved back onto the grid of `motion` in one interpolation, and multiplied by `gain`.

    Returns the values in their own type, and which voxels lay inside the field of view. Overshoot is clipped: an
    image with no negative values gets none, and integers do not wrap round.
    """
    interpolator, onto = Interpolator(values), motion.grid
    per_mm = np.linalg.solve(grid.axes_lps * grid.spacing_mm, onto.axes_lps)
    moved, inside = np.empty(onto.shape, values.dtype), np.empty(onto.shape, bool)
    is_integer = np.issubdtype(values.dtype, np.integer)
    lowest = min(values.min(), 0)
    highest = np.nextafter(np.float32(np.iinfo(values.dtype).max), np.float32(0)) if is_integer else np.inf
    displacement_in, gain_in = motion.by_slab(onto), gain and gain.by_slab(onto)

    def read(slab: slice) -> None:
        lattice = np.column_stack([per_mm * onto.spacing_mm, grid.lps_to_index(onto.index_to_lps([slab.start, 0, 0]))])
        part, share = interpolator.read(lattice, per_mm, displacement_in(slab))
        if gain_in:
            part *= gain_in(slab)
        np.clip(part, np.float32(lowest), highest, out=part)
        moved[slab] = np.rint(part, out=part) if is_integer else part
        np.greater_equal(share, 0.5, out=inside[slab])

    in_parallel(read, slabs(len(moved), moved[0].size))
    return moved, inside


def resample_linearly(values: np.ndarray, grid: Grid, motion: Transform) -> tuple[np.ndarray, np.ndarray]:
    """As `resample`, for a computed map, which must not ring. Next to a 0, which masks such a map, the result is 0."""
    onto, known = motion.grid, np.where(values != 0, values, np.nan).astype(np.float32)
    moved, inside = np.zeros(onto.shape, np.float32), np.empty(onto.shape, bool)
    displacement_in, sizes = motion.by_slab(onto), np.array(grid.shape)

    def read(slab: slice) -> None:
        own = np.moveaxis(np.mgrid[slab, : onto.shape[1], : onto.shape[2]], 0, -1)
        index = grid.lps_to_index(onto.index_to_lps(own + np.moveaxis(displacement_in(slab), 0, -1) / onto.spacing_mm))
        inside[slab] = seen = (np.abs(index - (sizes - 1) / 2) <= sizes / 2).all(-1)
        moved[slab][seen] = np.nan_to_num(ndimage.map_coordinates(known, index[seen].T, order=1, mode="nearest"))

    in_parallel(read, slabs(len(moved), 8 * moved[0].size))
    return moved, inside
