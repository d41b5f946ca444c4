"""Letting the breast slide along the chest wall, which one smooth field cannot follow.

The tissue before the wall and that behind it each get a field of their own. Each place near the wall then takes the
one that matches the images better there, and the two are joined into one spline with close control points. The seam
lies a little inside the wall, and widens wherever it would open a gap or fold.
"""

from collections.abc import Callable

import numpy as np

from breastdce.anatomy.finder import find_anatomy
from breastdce.anatomy.region import BREASTS, Part
from breastdce.image.grid import Grid
from breastdce.image.map import MAP_VOXEL_MM, Map
from breastdce.image.neighbours import local_maximum
from breastdce.image.pyramid import BASE_MM, Pyramid
from breastdce.image.separable import along_axes, blurred
from breastdce.transform.bspline import SplineField, spline_axes
from breastdce.transform.warp import warp

F32 = np.float32

LEAST_SHEAR, LEAST_SHEARED_SHARE = 0.2, 0.1  # what a smooth field shows in so much of the wall if it spans a slide
MOST_SHEAR_BEFORE = 0.65  # in the rest of the breast, as a share of that: a push shears the breast too
NEAR_WALL_MM = 12.0
DETAIL_MM, WINDOW_MM = 2.5, 4.0
ANATOMY_WEIGHT, ANATOMY_REACH_MM = 0.04, 14.0  # against a misfit of up to 1; farther from the wall, anatomy decides
SIDEWAYS = 0.7  # the slope of the wall
SEAM_DEPTH_MM, SEAM_KNOT_MM = 3.0, 2.5
VOLUME_RATIOS = 0.4, 2.0  # of the seam
MOST_WIDENINGS = 12
WORST_MISFIT = 1.02  # against the smooth field's. Fat has little detail, so the two may match it equally well.

Fit = Callable[[SplineField | None, Map], SplineField]
"""Finds a field from the tissue in a mask alone: coarsely, or else finely from a start."""


def with_sliding(smooth: SplineField, fixed: Pyramid, moving: Pyramid, fit: Fit) -> SplineField:
    """`smooth` itself, unless the wall has slid and two fields match the breast as well."""
    if (fixed.slicewise and fixed.grid.shape[0] > 1) or not _spans_a_slide(smooth, fixed, moving):
        return smooth
    contest, anatomy = _Contest(fixed, moving), fixed.derived(find_anatomy)
    grid = contest.grid
    by_anatomy = ~anatomy.mask([Part.CHEST_WALL, Part.INSIDE], grid)
    share = blurred(by_anatomy, grid, ANATOMY_REACH_MM)
    leaning = ANATOMY_WEIGHT * (2 * blurred(by_anatomy, grid, 2.0) - 1) + (2 * share - 1) ** 9
    is_unsure = _faces_sideways(share, grid) & (share < 0.95)  # the wall is less plain beside the chest
    front, back, is_front, evidence = None, smooth, by_anatomy, np.zeros(grid.shape, F32)
    for _ in range(2):
        steering = local_maximum(is_front, _reach(BASE_MM, grid)) & ~(is_unsure & (evidence < ANATOMY_WEIGHT))
        front, back = fit(front, Map(grid, steering)), fit(back, Map(grid, ~is_front))
        evidence = blurred(contest.misfit(back) - contest.misfit(front), grid, WINDOW_MM)
        is_front = evidence + leaning > 0
    assert front is not None
    joined = _joined(front, back, Map(grid, local_maximum(is_front, _reach(SEAM_DEPTH_MM, grid))))
    if joined is None:
        return smooth
    near = _near_surface(by_anatomy, grid) & anatomy.mask(BREASTS.values(), grid)
    joined_misfit, smooth_misfit = (contest.misfit(field)[near].sum() for field in (joined, smooth))
    return joined if joined_misfit < WORST_MISFIT * smooth_misfit else smooth


def has_seam(field: SplineField) -> bool:
    return any(axis.knot_mm == SEAM_KNOT_MM and not axis.slicewise for axis in field.axes)


def _reach(distance_mm: float, grid: Grid) -> np.ndarray:
    return np.round(distance_mm / grid.spacing_mm).astype(int)


def _near_surface(mask: np.ndarray, grid: Grid) -> np.ndarray:
    return np.abs(blurred(mask, grid, NEAR_WALL_MM) - 0.5) < 0.35


def _faces_sideways(share: np.ndarray, grid: Grid) -> np.ndarray:
    gradient = np.zeros((3, *grid.shape), F32)
    for axis in np.flatnonzero(np.greater(grid.shape, 1)):
        gradient[axis] = np.gradient(share, F32(grid.spacing_mm[axis]), axis=axis)
    sideways, backwards, _ = np.abs(np.tensordot(grid.axes_lps.astype(F32), gradient, 1))
    return sideways > SIDEWAYS * backwards


def _spans_a_slide(field: SplineField, fixed: Pyramid, moving: Pyramid) -> bool:
    """The anatomy is not looked for unless there is shear somewhere. For this rough test, either image's will do."""
    level = fixed.level(2 * MAP_VOXEL_MM)
    grid, jacobian = level.grid, field.jacobian(level.grid.positions_mm)
    strain = np.einsum("ca...,cb...->ab...", jacobian, jacobian) - np.eye(3, dtype=F32)[:, :, None, None, None]
    shear = np.sqrt((strain**2).sum((0, 1)) / 2)
    if np.mean(shear[level.values > 0.1 * np.percentile(level.values, 99)] > LEAST_SHEAR) < 0.01:
        return False
    anatomy = (moving if moving.has_derived(find_anatomy) else fixed).derived(find_anatomy)
    behind, air = anatomy.mask([Part.CHEST_WALL, Part.INSIDE], grid), anatomy.mask([Part.AIR], grid)
    near = _near_surface(behind, grid) & ~air
    if anatomy.problem or not near.any() or not (rest := ~(behind | air | near)).any():
        return False
    at_wall, before = (np.percentile(shear[where], 100 * (1 - LEAST_SHEARED_SHARE)) for where in (near, rest))
    return at_wall > LEAST_SHEAR and before < MOST_SHEAR_BEFORE * at_wall


class _Contest:
    """How badly a field matches the fine detail of the two images, from 0 to 1 in each voxel."""

    def __init__(self, fixed: Pyramid, moving: Pyramid) -> None:
        self.grid, self._moving = fixed.level(BASE_MM).grid, moving.level(BASE_MM)
        self._detail = self._unit_detail(fixed.level(BASE_MM).values)

    def misfit(self, field: SplineField) -> np.ndarray:
        moved, valid = warp(self._moving, field)
        return np.minimum((self._unit_detail(moved) - self._detail) ** 2 / 2, 1) * valid + (1 - valid) / 2

    def _unit_detail(self, values: np.ndarray) -> np.ndarray:
        detail = values - blurred(values, self.grid, DETAIL_MM)
        variance = blurred(detail**2, self.grid, DETAIL_MM)
        return detail / np.sqrt(variance + np.median(variance[::2, ::2, ::2]) + F32(1e-20))


def _joined(front: SplineField, back: SplineField, is_front: Map) -> SplineField | None:
    """None if no seam is wide enough."""
    axes = spline_axes(front.grid, SEAM_KNOT_MM, slicewise=front.slicewise[0])
    knots_mm, grid = [axis.knots_mm for axis in axes], front.grid.coarsened(SEAM_KNOT_MM / 1.5)
    behind, jump = back.refitted(axes), front.refitted(axes).coefficients - back.refitted(axes).coefficients
    share = along_axes(is_front.values, behind.averaging(knots_mm, is_front.grid.positions_mm, 1.0))
    onto_knots, around = (
        behind.averaging(knots_mm, at_mm, 1.5 * SEAM_KNOT_MM) for at_mm in (grid.positions_mm, knots_mm)
    )
    for _ in range(MOST_WIDENINGS):
        field = behind.with_coefficients(behind.coefficients + share * jump)
        ratio = field.volume_ratio(grid)
        strained = (ratio < VOLUME_RATIOS[0]) | (ratio > VOLUME_RATIOS[1])
        if not strained.any():
            return field
        share += np.minimum(30 * along_axes(strained, onto_knots), 1) * (along_axes(share, around) - share)
    return field if ratio.min() > 0.1 else None
