"""Zheng 2007: register by NMI, then divide the uptake out and register by SSD, in turn.

The paper warps the pre-contrast image I onto the post-contrast one J. Here the fixed image stays put, whichever of
the two it is, and the map lies on its grid.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator

import numpy as np

from breastdce.errors import SettingsError
from breastdce.image.map import Map
from breastdce.image.pyramid import Level, Pyramid
from breastdce.progress import Progress
from breastdce.registration.combined.brightness import AIR
from breastdce.registration.deenhance.alternation import alternate
from breastdce.registration.deenhance.enhancement import estimate_enhancement
from breastdce.registration.deenhance.nmi import register_by_nmi
from breastdce.registration.method import Estimate
from breastdce.settings import Settings
from breastdce.settings.deenhance import DeenhanceSettings
from breastdce.transform.bspline import SplineField, spline_axes
from breastdce.transform.folding import unfolded
from breastdce.transform.warp import warp

# Coarse to fine: the working voxel in mm, and the distance between control points as a multiple of the final one.
START_LEVELS = ((6.0, 3.0), (4.0, 2.0), (3.0, 1.5))
NMI_STEPS = 8
FINAL_SWEEPS = 2


def estimate(
    fixed: Pyramid, moving: Pyramid, settings: Settings, progress: Progress, *, rough: bool = False
) -> Estimate:
    """`rough` stays at one coarser resolution, and makes no map."""
    if rough:
        return Estimate(_last(fields(fixed, moving, settings.deenhance, progress, rough=True)))
    motion = _last(fields(fixed, moving, settings.deenhance, progress.part(0, 0.6)))
    return Estimate(motion, enhancement_map(fixed, moving, motion, settings.deenhance, progress.part(0.6, 1)))


def fields(
    fixed: Pyramid, moving: Pyramid, settings: DeenhanceSettings, progress: Progress, *, rough: bool = False
) -> Iterator[SplineField]:
    """The motion after the NMI start, and then after each round."""
    finest_mm = _finest_mm(fixed, settings)
    refining = [(finest_mm * 4 / 3, 1.5)] if rough else [(2 * finest_mm, 1.5), (finest_mm, 1.0)]
    starting = [level for level in START_LEVELS if level[0] >= finest_mm]
    if not settings.rounds:
        starting, refining = starting + refining, []
    shares = np.cumsum([0] + [1 / voxel_mm**2 for voxel_mm, _ in starting + refining])
    parts = (progress.part(*shares[index : index + 2] / shares[-1]) for index in range(len(shares) - 1))

    field = SplineField.zero(fixed.grid)
    for voxel_mm, coarseness in starting:
        field = _respaced(field, settings, coarseness, fixed.slicewise)
        pair = fixed.level(voxel_mm), moving.level(voxel_mm)
        field = unfolded(
            register_by_nmi(*pair, field, bending=settings.start_bending, steps=NMI_STEPS, progress=next(parts))
        )
    yield field
    backwards = _is_backwards(fixed, moving, field)
    bending = settings.bending * (finest_mm / settings.voxel_mm) ** 2  # each pixel has the same say at either size
    for voxel_mm, coarseness in refining:
        start = _respaced(field, settings, coarseness, fixed.slicewise)
        pair = fixed.level(voxel_mm), moving.level(voxel_mm)
        for field in alternate(*pair, start, settings, next(parts), bending=bending, backwards=backwards):
            yield field


def enhancement_map(
    fixed: Pyramid, moving: Pyramid, motion: SplineField, settings: DeenhanceSettings, progress: Progress
) -> Map:
    """The warped image over the fixed one, less one, at the finest working resolution. It is 0 in air."""
    voxel_mm, backwards = _finest_mm(fixed, settings), _is_backwards(fixed, moving, motion)
    level = fixed.level(voxel_mm)
    warped, inside = warp(moving.level(voxel_mm), motion)
    plain, enhanced = (warped, level.values) if backwards else (level.values, warped)
    eta = estimate_enhancement(
        Level(level.grid, plain, inside), enhanced, settings, progress, slicewise=fixed.slicewise, sweeps=FINAL_SWEEPS
    ).eta()
    return Map(level.grid, 1 / (1 + eta) - 1 if backwards else eta, nearest_neighbour=True)


def _last(motions: Iterator[SplineField]) -> SplineField:
    return unfolded(deque(motions, maxlen=1).pop())


def _finest_mm(fixed: Pyramid, settings: DeenhanceSettings) -> float:
    return settings.voxel_mm / 2 if fixed.grid.shape[0] == 1 else settings.voxel_mm


def _is_backwards(fixed: Pyramid, moving: Pyramid, motion: SplineField) -> bool:
    """Whether the fixed image is the more enhanced.

    Uptake only brightens, but so does a change of gain. So the brighter image is not taken for the enhanced one if
    the other has the places that stand out.
    """
    first = fixed.level(START_LEVELS[-1][0])
    second, inside = warp(moving.level(START_LEVELS[-1][0]), motion)
    weight = first.valid * inside
    tissue = (first.values > AIR * max(np.percentile(first.values, 99), 0)) & (second > 0) & (weight > 0.9)
    if np.vdot(first.values - second, weight) <= 0 or not tissue.any():
        return False
    lowest, usual, highest = np.percentile(np.log(second[tissue] / first.values[tissue]), [0.1, 50, 99.9])
    return bool(highest - usual <= usual - lowest)


def _respaced(field: SplineField, settings: DeenhanceSettings, coarseness: float, slicewise: bool) -> SplineField:
    knot_mm = np.full(3, settings.knot_mm)
    if settings.control_points:
        if settings.control_points <= settings.degree:
            raise SettingsError(
                f"A spline of degree {settings.degree} needs at least {settings.degree + 1} control points. "
                "Raise deenhance.control_points, or set it to 0."
            )
        knot_mm = field.grid.extent_mm / (settings.control_points - settings.degree)
    return field.refitted(spline_axes(field.grid, coarseness * knot_mm, settings.degree, slicewise=slicewise))
