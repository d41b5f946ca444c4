"""The chest wall, as the cheapest smooth surfaces behind the skin.

Its front is first sought from front to back, near the surface that the skin around the breasts rests on. A chest's
cross-section is fitted to that, and the front is sought again along rays to that chest's axis, so that it can run
round the ribs into the axillae. Its back is sought along the same rays.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import ndimage

from breastdce.anatomy.body import Body
from breastdce.anatomy.cues import Cues
from breastdce.anatomy.frame import PatientFrame
from breastdce.anatomy.rays import RAY_GAP_MM, Rays

F32 = np.float32

HALF_WIDTH_MM, HALF_DEPTH_MM, SQUARENESS = 138.0, 105.0, 2.6  # a chest's outline, as a superellipse
NARROWING = 0.12  # mm of half width for each mm towards the head
FIT_TOLERANCE_MM = 6.0
FOLLOWING_MM = 12.0  # over which the first surface bends the fitted chest
UNBROKEN_EDGE = 1.1
THICKNESS_MM, THICKNESS_AT_SIDE_MM = 20.0, 12.0

# Costs for each mm from the guess, against the reward of 1 for a full edge.
BEFORE_REST, BEHIND_REST, FROM_CHEST, OUTSIDE_AT_SIDE, FROM_THICKNESS = 0.015, 0.006, 0.01, 0.02, 0.025
THIN_BREAST = 3.0  # the cost of a wall that lies nearer to a mound's skin than to its base


@dataclass(frozen=True, eq=False)
class Wall:
    height_mm: np.ndarray  # of each voxel, outwards from the front of the wall
    is_inside: np.ndarray  # behind its back
    midline_mm: float  # x of the chest's axis
    front_mm: float  # y of the wall in the midline
    clarity: float  # the mean strength of its edge, from 0 to 1.6


def find_wall(body: Body, cues: Cues, midlines_mm: np.ndarray) -> Wall:
    """The chest's axis lies at one of `midlines_mm`."""
    frame = cues.frame
    z_mm, x_mm = _spaced(frame.z_mm[0], frame.z_mm[-1]), _spaced(frame.x_mm[0], frame.x_mm[-1])
    y_mm, edge = _seen_from_front(body, cues, z_mm, x_mm)
    midline_mm, fronts_mm = _fitted_chest(y_mm, edge, z_mm, x_mm, midlines_mm)
    axis_mm = np.array([midline_mm, fronts_mm.mean() + HALF_DEPTH_MM])

    def polar(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.arctan2(x - axis_mm[0], axis_mm[1] - y), np.hypot(x - axis_mm[0], axis_mm[1] - y).astype(F32)

    corners, _ = polar(frame.x_mm[[0, -1], None], np.array([0, min(frame.y_mm[-1], axis_mm[1] + 30)]))
    angles = _spaced(*(HALF_DEPTH_MM * end for end in (corners.min(), corners.max()))) / HALF_DEPTH_MM
    ways, starts_mm = np.array([-np.sin(angles), np.cos(angles)]), np.repeat(axis_mm[:, None], len(angles), 1)
    radii_mm = (np.abs(ways.T / [HALF_WIDTH_MM, HALF_DEPTH_MM]) ** SQUARENESS).sum(1) ** (-1 / SQUARENESS)
    radii_mm = radii_mm - np.outer(fronts_mm - fronts_mm.mean(), ways[1].clip(0))
    radii_mm -= NARROWING * np.outer(z_mm - z_mm.mean(), ways[0] ** 2)
    found_angles, found_mm = polar(x_mm, y_mm)
    on_rays = partial(_on_rays, angles, np.maximum.accumulate(found_angles, axis=1))
    # Beside the chest, the first surface counts only as far as its edge runs on unbroken from the midline.
    doubt = 1 - on_rays(_is_unbroken(edge, x_mm, midline_mm), 0)
    weights = on_rays(edge + 0.1, 0) * (1 - doubt * (1 - ways[1].clip(0) ** 4))
    total, weight = (
        ndimage.gaussian_filter(each, FOLLOWING_MM / RAY_GAP_MM)
        for each in ((on_rays(found_mm) - radii_mm) * weights, weights)
    )
    radii_mm += total / (weight + 0.03)
    sideways = (doubt * ways[0] ** 2)[..., None].astype(F32)

    rays = Rays(cues, z_mm, starts_mm, ways, -radii_mm, (-30, 40))
    prior = FROM_CHEST * np.abs(rays.offsets_mm) + OUTSIDE_AT_SIDE * sideways * np.maximum(-rays.offsets_mm, 0)
    front_mm, _ = rays.front_of_wall(prior, sideways)
    rays = Rays(cues, z_mm, starts_mm, ways, front_mm, (7.5, 40))
    usual_mm = THICKNESS_MM + (THICKNESS_AT_SIDE_MM - THICKNESS_MM) * sideways
    back_mm = rays.back_of_wall(FROM_THICKNESS * np.abs(rays.offsets_mm - usual_mm))

    voxel_angles, voxel_radii_mm = polar(frame.x_mm[:, None], frame.y_mm)
    front, back = (voxel_radii_mm + _at_voxels(each, z_mm, angles, frame, voxel_angles) for each in (front_mm, back_mm))
    return Wall(front, back < 0, midline_mm, float(fronts_mm.mean()), float(edge.mean()))


def _spaced(first_mm: float, last_mm: float) -> np.ndarray:
    return np.linspace(first_mm, last_mm, int((last_mm - first_mm) / RAY_GAP_MM) + 1, dtype=F32)


def _seen_from_front(body: Body, cues: Cues, z_mm: np.ndarray, x_mm: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    columns = np.ix_(
        *(np.round(at / step).astype(int) for at, step in zip((z_mm, x_mm), cues.frame.spacing_mm, strict=False))
    )
    rest_mm, mound_mm = body.rest_mm[columns], np.maximum(body.rest_mm - body.skin_mm, 0)[columns]
    backwards = np.repeat([[0.0], [1.0]], len(x_mm), axis=1)
    rays = Rays(cues, z_mm, np.array([x_mm, 0 * x_mm]), backwards, rest_mm, (-30, 60))
    before_mm = np.maximum(-rays.offsets_mm, 0)
    prior = BEFORE_REST * before_mm + BEHIND_REST * np.maximum(rays.offsets_mm - 8, 0)
    return rays.front_of_wall(prior + THIN_BREAST * np.clip(before_mm / (mound_mm[..., None] + 15) - 0.25, 0, 1))


def _fitted_chest(
    y_mm: np.ndarray, edge: np.ndarray, z_mm: np.ndarray, x_mm: np.ndarray, midlines_mm: np.ndarray
) -> tuple[float, np.ndarray]:
    """The midline, and how far back the chest begins there at each z, by robust least squares."""
    powers = np.vander((z_mm - z_mm.mean()) / 100, 3, increasing=True)
    weights, fits = (edge + 0.02) / (edge + 0.02).sum(), []
    for midline_mm in midlines_mm.tolist():
        across = np.minimum(np.abs(x_mm - midline_mm) / HALF_WIDTH_MM, 0.98)
        fronts_mm = y_mm - HALF_DEPTH_MM * (1 - (1 - across**SQUARENESS) ** (1 / SQUARENESS))
        trusted = weights
        for _ in range(3):
            normal = (powers.T * trusted.sum(1)) @ powers + np.diag([1e-6, 0.01, 0.01]) * trusted.sum()
            curve_mm = powers @ np.linalg.solve(normal, powers.T @ (trusted * fronts_mm).sum(1))
            misses = ((fronts_mm - curve_mm[:, None]) / FIT_TOLERANCE_MM) ** 2
            trusted = weights / (1 + misses)
        fits.append(((weights * np.log1p(misses)).sum(), midline_mm, curve_mm))
    return min(fits, key=lambda fit: fit[0])[1:]


def _is_unbroken(edge: np.ndarray, x_mm: np.ndarray, midline_mm: float) -> np.ndarray:
    is_clear, middle = ndimage.gaussian_filter(edge, 1.0) > UNBROKEN_EDGE, np.searchsorted(x_mm, midline_mm)
    right, left = is_clear[:, :middle][:, ::-1], is_clear[:, middle:]
    return np.hstack([np.logical_and.accumulate(right, axis=1)[:, ::-1], np.logical_and.accumulate(left, axis=1)])


def _on_rays(
    angles: np.ndarray, found_angles: np.ndarray, values: np.ndarray, beyond: float | None = None
) -> np.ndarray:
    """From the columns of the first surface to the rays. Those that miss it take `beyond`, or its nearest value."""
    beyond = beyond if values.shape[1] > 1 else None
    return np.array([np.interp(angles, at, row, beyond, beyond) for at, row in zip(found_angles, values, strict=True)])


def _at_voxels(
    values: np.ndarray, z_mm: np.ndarray, angles: np.ndarray, frame: PatientFrame, voxel_angles: np.ndarray
) -> np.ndarray:
    """From `[z, ray]` to `[z, x, y]`, linearly."""
    by_slice = np.array([np.interp(frame.z_mm, z_mm, ray) for ray in values.T], F32).T
    fine = np.linspace(angles[0], angles[-1], 8 * len(angles))
    by_angle = np.array([np.interp(fine, angles, row) for row in by_slice], F32)
    return by_angle[:, np.searchsorted(fine, voxel_angles).clip(max=len(fine) - 1)]
