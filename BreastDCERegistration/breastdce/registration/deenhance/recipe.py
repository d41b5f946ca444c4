"""Zheng 2007: register by NMI, then divide the uptake out and register by SSD, in turn.

The paper warps the pre-contrast image I onto the post-contrast one J. Here the fixed image stays put, whichever of
the two it is, and the map lies on its grid.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from breastdce.errors import SettingsError
from breastdce.image.map import Map
from breastdce.image.pyramid import Level, Pyramid
from breastdce.progress import Progress
from breastdce.registration.coarse_to_fine import Stage, coarse_to_fine
from breastdce.registration.deenhance.alternation import alternate
from breastdce.registration.deenhance.enhancement import AIR_SHARE, estimate_enhancement
from breastdce.registration.deenhance.nmi import register_by_nmi
from breastdce.registration.method import Estimate
from breastdce.settings import Settings
from breastdce.settings.deenhance import DeenhanceSettings
from breastdce.transform.bspline import SplineField
from breastdce.transform.folding import unfolded
from breastdce.transform.warp import warp

# The working voxel in mm, and the distance between control points as a multiple of the final one.
START_LEVELS = ((6.0, 3.0), (4.0, 2.0), (3.0, 1.5))
NMI_STEPS = 8
FINAL_SWEEPS = 2


def estimate(
    fixed: Pyramid, moving: Pyramid, settings: Settings, progress: Progress, *, coarse_only: bool = False
) -> Estimate:
    """With `coarse_only` there is no map."""
    own = settings.deenhance
    if own.lambdas_per == "pixel":
        pixel_mm = float(fixed.grid.spacing_mm[1:].mean())
        own = replace(own, lambda1=own.lambda1 * pixel_mm, lambda2=own.lambda2 * pixel_mm)
    motion = motion_of(fixed, moving, own, progress.part(0, 1 if coarse_only else 0.6), coarse_only=coarse_only)
    return Estimate(motion, None if coarse_only else enhancement_map(fixed, moving, motion, own, progress.part(0.6, 1)))


def motion_of(
    fixed: Pyramid,
    moving: Pyramid,
    settings: DeenhanceSettings,
    progress: Progress,
    *,
    coarse_only: bool = False,
    on_round: Callable[[SplineField], object] = lambda field: None,
) -> SplineField:
    """Section 2.4. `on_round` is given the motion after the NMI start, and then after each round."""
    finest_mm = _finest_mm(fixed, settings)
    refining = [(finest_mm * 4 / 3, 1.5)] if coarse_only else [(2 * finest_mm, 1.5), (finest_mm, 1.0)]
    starting = [level for level in START_LEVELS if level[0] >= finest_mm]
    if not settings.rounds:
        starting, refining = starting + refining, []
    bending = settings.bending * (finest_mm / settings.voxel_mm) ** 2  # each pixel has the same say at either size

    def by_nmi(voxel_mm: float, field: SplineField, share: Progress) -> SplineField:
        pair = fixed.level(voxel_mm), moving.level(voxel_mm)
        return unfolded(register_by_nmi(*pair, field, bending=settings.start_bending, steps=NMI_STEPS, progress=share))

    def by_rounds(voxel_mm: float, start: SplineField, share: Progress) -> SplineField:
        field, pair = start, (fixed.level(voxel_mm), moving.level(voxel_mm))
        for field in alternate(*pair, start, settings, share, bending=bending, backwards=backwards):
            on_round(field)
        return field

    knot_mm, run = _knot_mm(fixed, settings), partial(coarse_to_fine, slicewise=fixed.slicewise, degree=settings.degree)
    nmi, rounds = (
        [Stage(coarseness * knot_mm, voxel_mm**-2, partial(refine, voxel_mm)) for voxel_mm, coarseness in levels]
        for refine, levels in ((by_nmi, starting), (by_rounds, refining))
    )
    first, rest = progress.parts([sum(stage.work for stage in stages) for stages in (nmi, rounds)])
    on_round(start := run(SplineField.zero(fixed.grid), nmi, first))
    backwards = _is_backwards(fixed, moving, start)
    return unfolded(run(start, rounds, rest))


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
    tissue = (first.values > AIR_SHARE * max(np.percentile(first.values, 99), 0)) & (second > 0) & (weight > 0.9)
    if np.vdot(first.values - second, weight) <= 0 or not tissue.any():
        return False
    lowest, usual, highest = np.percentile(np.log(second[tissue] / first.values[tissue]), [0.1, 50, 99.9])
    return bool(highest - usual <= usual - lowest)


def _knot_mm(fixed: Pyramid, settings: DeenhanceSettings) -> np.ndarray:
    if not settings.control_points:
        return np.full(3, settings.knot_mm)
    if settings.control_points <= settings.degree:
        raise SettingsError(
            f"A spline of degree {settings.degree} needs at least {settings.degree + 1} control points. "
            "Raise deenhance.control_points, or set it to 0."
        )
    return fixed.grid.extent_mm / (settings.control_points - settings.degree)
