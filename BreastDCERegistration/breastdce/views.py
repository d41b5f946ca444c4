"""Ways of looking at a pair of phases: subtractions, projections, split views, profiles and surfaces.

All need only numpy and scipy. `values`, `pre` and `post` are arrays on `grid`, and `view` is a `View`. `valid` marks
the voxels that hold data in both phases, and None means all of them. The rest is to be drawn as "no data".
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import permutations
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from breastdce._runtime.threads import in_parallel, slabs
from breastdce.errors import InputError
from breastdce.image.grid import Grid

View = Literal["axial", "coronal", "sagittal"]

# Through the screen, down it, and to its right, as radiologists hang each view.
SCREENS_LPS: dict[View, np.ndarray] = {
    "axial": np.array([[0, 0, 1], [0, 1, 0], [1, 0, 0]]),
    "coronal": np.array([[0, 1, 0], [0, 0, -1], [1, 0, 0]]),
    "sagittal": np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]]),
}
OBLIQUE_COSINE = 0.35  # an edge that leans by more than about 20 degrees gets a second letter


@dataclass(frozen=True, eq=False)
class Hanging:
    """A grid's axes, reordered and reversed to come closest to a standard view. No voxel is resampled."""

    grid: Grid  # whose k, j and i run through the screen, down it, and to its right
    axes: tuple[int, ...]  # the original axis behind each of them
    flipped: tuple[int, ...]  # those of them that run against the original

    @classmethod
    def of(cls, grid: Grid, view: View) -> Hanging:
        return cls.along(grid, SCREENS_LPS[view])

    @classmethod
    def along(cls, grid: Grid, directions_lps: np.ndarray) -> Hanging:
        cosines = directions_lps @ grid.axes_lps
        axes = list(max(permutations(range(3)), key=lambda order: np.abs(cosines[range(3), order]).sum()))
        against = cosines[range(3), axes] < 0
        corner = np.zeros(3)
        corner[axes] = against * (np.array(grid.shape)[axes] - 1)
        shape = tuple(grid.shape[axis] for axis in axes)
        axes_lps = grid.axes_lps[:, axes] * np.where(against, -1, 1)
        hung = Grid(shape, grid.spacing_mm[axes], grid.index_to_lps(corner), axes_lps)
        return cls(hung, tuple(axes), tuple(np.flatnonzero(against).tolist()))

    def turn(self, values: np.ndarray) -> np.ndarray:
        """An array on the original grid, seen as one on `self.grid`."""
        return np.flip(values.transpose(self.axes), self.flipped)

    @property
    def edges(self) -> dict[str, str]:
        """The patient's direction at each edge of the screen, such as "R" on the "left"."""
        down, right = self.grid.axes_lps.T[1:]
        return {"left": letters(-right), "right": letters(right), "top": letters(-down), "bottom": letters(down)}


def letters(direction_lps: np.ndarray) -> str:
    strongest = [axis for axis in np.argsort(-np.abs(direction_lps)) if abs(direction_lps[axis]) > OBLIQUE_COSINE]
    return "".join(("LPS" if direction_lps[axis] > 0 else "RAI")[axis] for axis in strongest)


def acquired_view(grid: Grid) -> View:
    """The standard view closest to the slices as they were acquired."""
    across = grid.shape.index(1) if 1 in grid.shape else 0
    return max(SCREENS_LPS, key=lambda view: Hanging.of(grid, view).axes[0] == across)


def telling_views(grid: Grid) -> list[View]:
    """The acquired view, and then the others unless there is only one slice."""
    first = acquired_view(grid)
    return [first] if 1 in grid.shape else [first, *(view for view in SCREENS_LPS if view != first)]


def subtraction_type(pre: np.ndarray, post: np.ndarray) -> type:
    """int16 if that holds `post - pre` exactly, and else float32."""
    small = all(each.dtype.kind in "iu" and 0 <= int(np.bitwise_or.reduce(each, None)) < 2**15 for each in (pre, post))
    return np.int16 if small else np.float32


def subtraction(
    pre: np.ndarray, post: np.ndarray, valid: np.ndarray | None = None, dtype: type | None = None
) -> np.ndarray:
    """`post - pre`, and 0 where there is no data. Its `dtype` is by default the `subtraction_type`."""
    out: np.ndarray = np.empty(pre.shape, dtype or subtraction_type(pre, post))

    def subtract(slab: slice) -> None:
        np.subtract(post[slab], pre[slab], out=out[slab], dtype=out.dtype, casting="unsafe")
        if valid is not None:
            out[slab][~valid[slab]] = 0

    in_parallel(subtract, slabs(len(out), out[0].size))
    return out


@dataclass(frozen=True, eq=False)
class Projection:
    """A maximum intensity projection, one voxel thick, placed at the middle of the volume."""

    grid: Grid
    values: np.ndarray
    no_data: np.ndarray  # rays that have data for less than half of their length


def projection(
    values: np.ndarray, grid: Grid, view: View, valid: np.ndarray | None = None, within: np.ndarray | None = None
) -> Projection:
    """Project along the grid's axis closest to `view`. `within` keeps out what would hide the breast: the heart."""
    axis = Hanging.of(grid, view).axes[0]
    cut = int(axis == 0)  # the work is shared out along an axis that no ray crosses

    def project(slab: slice) -> tuple[np.ndarray, np.ndarray]:
        part = (slice(None),) * cut + (slab,)
        wanted = np.ones(values[part].shape, bool) if within is None else within[part]
        seen = wanted if valid is None else wanted & valid[part]
        brightest = (values[part] * seen).max(axis, keepdims=True, initial=0)
        if np.array_equal(seen, wanted):
            return brightest, np.zeros(brightest.shape, bool)
        return brightest, (2 * seen.view(np.int8) - wanted).sum(axis, np.int16, keepdims=True) < 0

    parts = in_parallel(project, slabs(grid.shape[cut], grid.voxel_count // grid.shape[cut]))
    brightest, no_data = (np.concatenate(pieces, cut) for pieces in zip(*parts, strict=True))
    middle = [slice(None)] * 3
    middle[axis] = slice(grid.shape[axis] // 2, grid.shape[axis] // 2 + 1)
    return Projection(grid.cropped(tuple(middle)), brightest, no_data)


def quadrants(pre: np.ndarray, post: np.ndarray, grid: Grid, centre_lps: ArrayLike, view: View) -> np.ndarray:
    """`pre` at the top left and bottom right of `centre_lps`, and `post` in the other two (Hayton 1999, Fig 8)."""
    hanging = Hanging.of(grid, view)
    centre = grid.lps_to_index(centre_lps)
    index = np.ogrid[tuple(slice(count) for count in grid.shape)]
    below, right = ((index[hanging.axes[n]] > centre[hanging.axes[n]]) != (n in hanging.flipped) for n in (1, 2))
    return np.where(below == right, pre, post)


def checkerboard(pre: np.ndarray, post: np.ndarray, grid: Grid, square_mm: float = 20.0) -> np.ndarray:
    """Cubes of `pre` and `post` in turn, `square_mm` wide, so that every view shows a checkerboard."""
    if not square_mm > 0:
        raise InputError(f"A checkerboard cannot have squares of {square_mm} mm. Give a size above 0.")
    k, j, i = np.meshgrid(*(at // square_mm % 2 == 1 for at in grid.positions_mm), indexing="ij", sparse=True)
    return np.where(k ^ j ^ i, post, pre)


@dataclass(frozen=True, eq=False)
class Profile:
    distance_mm: np.ndarray  # from the start of the line
    values: np.ndarray
    has_data: np.ndarray


def line_profile(
    values: np.ndarray, grid: Grid, start_lps: ArrayLike, end_lps: ArrayLike, valid: np.ndarray | None = None
) -> Profile:
    """The signal from `start_lps` to `end_lps`, at every half voxel (Hayton 1999, Fig 6)."""
    start, end = np.asarray(start_lps, float), np.asarray(end_lps, float)
    length_mm = float(np.linalg.norm(end - start))
    count = int(np.ceil(2 * min(length_mm, 2 * float(grid.extent_mm.sum())) / grid.spacing_mm.min())) + 1
    return Profile(np.linspace(0, length_mm, count), *_sampled(values, grid, np.linspace(start, end, count), valid))


@dataclass(frozen=True, eq=False)
class Surface:
    """A square patch of one slice, to be drawn with its values as heights."""

    points_lps: np.ndarray  # (rows, columns, 3), from the top left of the view
    normal_lps: np.ndarray
    values: np.ndarray  # (rows, columns)
    has_data: np.ndarray


def surface(
    values: np.ndarray,
    grid: Grid,
    centre_lps: ArrayLike,
    view: View,
    width_mm: float = 40.0,
    valid: np.ndarray | None = None,
) -> Surface:
    """A patch of `width_mm` around `centre_lps` (Hayton 1999, Fig 7), at the voxels of the nearest slice."""
    hung = Hanging.of(grid, view).grid
    reach = np.minimum(np.round(width_mm / 2 / hung.spacing_mm), hung.shape).astype(int)
    offsets = np.mgrid[:1, -reach[1] : reach[1] + 1, -reach[2] : reach[2] + 1][:, 0]
    points_lps = hung.index_to_lps(np.round(hung.lps_to_index(centre_lps)) + np.moveaxis(offsets, 0, -1))
    return Surface(points_lps, hung.axes_lps[:, 0], *_sampled(values, grid, points_lps, valid))


def _sampled(
    values: np.ndarray, grid: Grid, points_lps: np.ndarray, valid: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Linear interpolation, with 0 and False at points outside the grid or next to a voxel with no data."""
    from scipy.ndimage import map_coordinates  # slow to import, and most views do without it

    index = grid.lps_to_index(points_lps)
    has_data = ((index >= -0.5) & (index <= np.array(grid.shape) - 0.5)).all(-1)
    index = np.moveaxis(index, -1, 0)
    if valid is not None:
        has_data &= map_coordinates(valid, index, np.float32, order=1, mode="nearest") > 0.999
    return np.where(has_data, map_coordinates(values, index, np.float32, order=1, mode="nearest"), 0), has_data
