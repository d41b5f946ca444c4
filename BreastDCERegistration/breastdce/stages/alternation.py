"""De-enhancing and registering in turn, at one resolution (Zheng 2007, section 2.4)."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from breastdce.bspline import SplineField
from breastdce.progress import Progress
from breastdce.pyramid import BLUR_VOX, Level
from breastdce.separable import along_axes, gaussian_matrix, interpolated
from breastdce.settings.deenhance import DeenhanceSettings
from breastdce.stages.descent import descend, slopes_of
from breastdce.stages.enhancement import Enhancement, estimate_enhancement
from breastdce.warp import warp

MAP_COARSENESS = 2.3  # a map as fine as the images would explain misregistration away as uptake
EDGE_STEP = 0.06  # a voxel counts half where the map changes by this share from one of its voxels to the next
MOMENTUM = 0.7
SSD_STEPS = 2


def alternate(
    fixed: Level,
    moving: Level,
    field: SplineField,
    settings: DeenhanceSettings,
    progress: Progress,
    *,
    backwards: bool,
) -> Iterator[SplineField]:
    """The field after each round. With `backwards`, the fixed image is the more enhanced one.

    Each map takes up part of the misregistration that is left, so a round goes only part of the way. The next one
    therefore starts a little further along the same path.
    """
    start = field
    for done in range(settings.rounds):
        report = progress.part(done / settings.rounds, (done + 1) / settings.rounds)
        warped, inside = warp(moving, start)
        plain, enhanced = (warped, fixed.values) if backwards else (fixed.values, warped)
        valid = inside * fixed.valid
        enhancement = _coarse_enhancement(
            Level(fixed.grid, plain, valid), enhanced, field, settings, report.part(0, 0.5)
        )
        if not enhancement.tissue.any():
            return
        gain, trust = _gain_and_trust(enhancement, field)
        deenhanced = enhanced / interpolated(gain, enhancement.grid, fixed.grid)  # Eq 7
        target, source = (deenhanced, plain) if backwards else (plain, deenhanced)
        weight = valid * interpolated(trust, enhancement.grid, fixed.grid)
        tissue = interpolated(enhancement.tissue, enhancement.grid, fixed.grid)
        weight /= _mean_square(source - target, weight * tissue) + np.float32(1e-6) * _mean_square(plain, tissue)
        improved = _register_by_ssd(
            Level(fixed.grid, target, weight), source, start, settings.bending, report.part(0.5, 1)
        )
        yield improved
        change = improved.coefficients - field.coefficients
        moved_mm = np.linalg.norm(field.with_coefficients(change).on(enhancement.grid), axis=0)
        if moved_mm[enhancement.tissue].mean() < settings.tolerance_mm:
            return
        field, start = improved, improved.with_coefficients(improved.coefficients + np.float32(MOMENTUM) * change)


def _coarse_enhancement(
    plain: Level, enhanced: np.ndarray, field: SplineField, settings: DeenhanceSettings, progress: Progress
) -> Enhancement:
    fine, slicewise = plain.grid, field.axes[0].slicewise
    grid = fine.coarsened(MAP_COARSENESS * fine.spacing_mm * [not slicewise, 1, 1])
    sigmas_mm = BLUR_VOX * grid.spacing_mm * np.not_equal(grid.shape, fine.shape)
    shrink = [gaussian_matrix(*axis) for axis in zip(grid.positions_mm, fine.positions_mm, sigmas_mm, strict=True)]
    coarse = Level(grid, along_axes(plain.values, shrink), along_axes(plain.valid, shrink))
    return estimate_enhancement(coarse, along_axes(enhanced, shrink), settings, progress, slicewise=slicewise, sweeps=1)


def _gain_and_trust(enhancement: Enhancement, field: SplineField) -> tuple[np.ndarray, np.ndarray]:
    """1 + eta, and how far to believe it: a coarse map cannot say just where the edge of a lesion lies.

    Air gets the median of the tissue, so that the map makes no edge of its own at the skin.
    """
    gain = 1 + enhancement.eta(in_air=np.median(enhancement.eta()[enhancement.tissue]))
    per_mm = slopes_of(np.log(gain), enhancement.grid, field)
    steps = per_mm * enhancement.grid.spacing_mm.astype(np.float32).reshape(3, 1, 1, 1)
    return gain, 1 / (1 + (steps**2).sum(0) / np.float32(EDGE_STEP**2))


def _mean_square(values: np.ndarray, weight: np.ndarray) -> np.float32:
    return np.vdot(weight * values, values) / (weight.sum() + np.float32(1e-20))


def _register_by_ssd(
    target: Level, source: np.ndarray, start: SplineField, bending: float, progress: Progress
) -> SplineField:
    """Improve `start`, by which `source` is warped already. `target.valid` weighs the squared differences."""
    grid, field, warped = target.grid, start, source
    level = Level(grid, source, np.ones_like(source))
    for done in range(SSD_STEPS):
        progress(done / SSD_STEPS)
        if done:
            warped, _ = warp(level, field.with_coefficients(field.coefficients - start.coefficients))
        slopes = slopes_of((target.values + warped) / 2, grid, field)
        field = descend(field, grid, slopes, warped - target.values, target.valid, bending)
    return field
