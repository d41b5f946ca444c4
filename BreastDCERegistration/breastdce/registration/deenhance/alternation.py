"""De-enhancing and registering in turn, at one resolution (Zheng 2007, section 2.4)."""

from collections.abc import Iterator

import numpy as np

from breastdce.image.pyramid import Level
from breastdce.image.separable import along_axes, gaussian_matrix, interpolated
from breastdce.progress import Progress
from breastdce.registration.deenhance.descent import Misfit, descend, image_gradient
from breastdce.registration.deenhance.enhancement import Enhancement, estimate_enhancement
from breastdce.settings.deenhance import DeenhanceSettings
from breastdce.transform.bspline import SplineField
from breastdce.transform.warp import warp

MAP_COARSENESS = 2.3  # a map as fine as the images would explain misregistration away as uptake
MAP_BLUR_VOX = 0.45
EDGE_STEP = 0.06  # a voxel counts half where the map changes by this share from one of its voxels to the next
LEAST_NOISE = 1e-3  # as a share of the signal, so that equal images get a finite weight
SSD_STEPS = 2


def alternate(
    fixed: Level,
    moving: Level,
    field: SplineField,
    settings: DeenhanceSettings,
    progress: Progress,
    *,
    bending: float,
    backwards: bool,
) -> Iterator[SplineField]:
    """The field after each round, until it settles. With `backwards`, the fixed image is the more enhanced one."""
    for done in range(settings.rounds):
        report = progress.part(done / settings.rounds, (done + 1) / settings.rounds)
        warped, inside = warp(moving, field)
        plain = Level(fixed.grid, warped if backwards else fixed.values, inside * fixed.valid)
        enhanced = fixed.values if backwards else warped
        enhancement = _coarse_enhancement(plain, enhanced, settings, report.part(0, 0.3), field.axes[0].slicewise)
        if not enhancement.tissue.any():
            return
        deenhanced, weight = _deenhanced(plain, enhanced, enhancement, field)
        target, source = (deenhanced, plain.values) if backwards else (plain.values, deenhanced)
        last, field = (
            field,
            _register_by_ssd(Level(fixed.grid, target, weight), source, field, bending, report.part(0.3, 1)),
        )
        yield field
        moved_mm = np.linalg.norm(field.on(enhancement.grid) - last.on(enhancement.grid), axis=0)
        if moved_mm[enhancement.tissue].mean() < settings.tolerance_mm:
            return


def _coarse_enhancement(
    plain: Level, enhanced: np.ndarray, settings: DeenhanceSettings, progress: Progress, slicewise: bool
) -> Enhancement:
    fine = plain.grid
    grid = fine.coarsened(MAP_COARSENESS * fine.spacing_mm * [not slicewise, 1, 1])
    sigmas_mm = MAP_BLUR_VOX * grid.spacing_mm * np.not_equal(grid.shape, fine.shape)
    shrink = list(map(gaussian_matrix, grid.positions_mm, fine.positions_mm, sigmas_mm))
    coarse = Level(grid, along_axes(plain.values, shrink), along_axes(plain.valid, shrink))
    return estimate_enhancement(coarse, along_axes(enhanced, shrink), settings, progress, slicewise=slicewise, sweeps=1)


def _deenhanced(
    plain: Level, enhanced: np.ndarray, enhancement: Enhancement, field: SplineField
) -> tuple[np.ndarray, np.ndarray]:
    """Eq 7, and each voxel's weight in the SSD.

    The weight is low where the map steps, since a coarse map cannot say just where the edge of a lesion lies. Air
    gets the median of the tissue, so that the map has no step of its own at the skin.
    """
    coarse = enhancement.grid
    gain = 1 + enhancement.eta(in_air=np.median(enhancement.eta()[enhancement.tissue]))
    steps = image_gradient(np.log(gain), coarse, field) * coarse.spacing_mm.reshape(3, 1, 1, 1)
    confidence = 1 / (1 + (steps**2).sum(0) / EDGE_STEP**2)
    gain, confidence, tissue = (
        interpolated(part, coarse, plain.grid) for part in (gain, confidence, enhancement.tissue)
    )
    deenhanced, weight = enhanced / gain, plain.valid * confidence
    tissue *= weight
    variance = np.vdot(tissue, (deenhanced - plain.values) ** 2 + (LEAST_NOISE * plain.values) ** 2) / tissue.sum()
    return deenhanced, weight / variance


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
        gradients = image_gradient((target.values + warped) / 2, grid, field)
        field = descend(field, grid, [Misfit(gradients, warped - target.values, target.valid)], bending)
    return field
