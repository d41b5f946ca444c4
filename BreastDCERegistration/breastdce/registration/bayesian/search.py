"""Hayton's search from coarse to fine: Tables 1 and 2 of Hayton 1999."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from breastdce.errors import SettingsError
from breastdce.image.pyramid import Level, Pyramid
from breastdce.image.separable import blurred
from breastdce.progress import Progress
from breastdce.registration.bayesian import relaxation
from breastdce.registration.bayesian.lattice import Lattice
from breastdce.registration.bayesian.peaks import summits
from breastdce.registration.bayesian.similarity import similarities
from breastdce.registration.optimize.bending import BendingEnergy
from breastdce.registration.optimize.data_term import DataTerm
from breastdce.registration.optimize.solver import solve
from breastdce.settings.bayesian import BayesianSettings
from breastdce.transform.bspline import SplineField, spline_axes
from breastdce.transform.folding import unfolded
from breastdce.transform.warp import warp

FLATTENING_VOX, LEAST_FLATTENING_MM = 1.5, 8.0  # the sigma over which brightness and contrast are evened out
FAINT = 0.02  # contrast below this share of bright tissue's signal is not amplified
WIDEST_RATIO = 2.0  # of the two images' bright signal; what is beyond it is taken for a change of gain
OUTLIER_VOX = 2.0  # a node that the spline misses by this much counts half
SOLVER_STEPS = 20
MOST_SCORES = 1 << 26  # at once, or else eight for each voxel of the image


@dataclass(frozen=True)
class Scale:
    """One round of Table 2."""

    voxel_mm: float
    window_mm: float
    node_mm: float
    reach_mm: float
    knot_mm: float
    smoothness: float
    subvoxel_passes: int = 0  # after the search proper, each with a reach of one voxel
    both_ways: bool = True  # also score with the images' roles swapped, which doubles the work

    @property
    def work(self) -> float:
        """Roughly in proportion to the time of one pass."""
        return self.voxel_mm**-2


_START = Scale(voxel_mm=6, window_mm=30, node_mm=24, reach_mm=25, knot_mm=36, smoothness=1e4, both_ways=False)
_START_SETTINGS = BayesianSettings(similarity="ncc", iterations=3)


def search(fixed: Pyramid, moving: Pyramid, progress: Progress | None = None) -> SplineField:
    """A quick first estimate of motion up to 25 mm, good to two or three millimetres, for a method to start from."""
    return through_scales(fixed, moving, (_START,), _START_SETTINGS, progress or Progress())


def is_flat(image: Pyramid) -> bool:
    """Whether windows are squares, not cubes."""
    return image.slicewise or min(image.grid.shape) == 1


def through_scales(
    fixed: Pyramid, moving: Pyramid, scales: tuple[Scale, ...], settings: BayesianSettings, progress: Progress
) -> SplineField:
    """Search at each scale in turn for the motion that the coarser ones left."""
    field, done = SplineField.zero(fixed.grid), 0.0
    total = sum((1 + scale.subvoxel_passes) * scale.work for scale in scales)
    for scale in scales:
        # A window within one slice needs smaller voxels to hold as many of them.
        voxel_mm = scale.voxel_mm / 2 if is_flat(fixed) else scale.voxel_mm
        still, moved = _comparable(fixed.level(voxel_mm), moving.level(voxel_mm), fixed.slicewise, settings.flatten)
        knot_mm = np.maximum(scale.knot_mm, 2 * fixed.grid.spacing_mm)
        field = field.refitted(spline_axes(fixed.grid, knot_mm, slicewise=fixed.slicewise))
        for reach_mm in (scale.reach_mm, *[0] * scale.subvoxel_passes):
            lattice = Lattice.over(
                still.grid,
                node_mm=scale.node_mm,
                window_mm=scale.window_mm,
                reach_mm=reach_mm,
                slicewise=fixed.slicewise,
            )
            _check_size(lattice, fixed)
            share = progress.part(done / total, min((done + scale.work) / total, 1))
            residual_mm, weight = _residual_motion(still, moved, field, lattice, settings, scale.both_ways, share)
            field = unfolded(_fitted(field, lattice, residual_mm, weight, scale.smoothness))
            done += scale.work
    return field


def _check_size(lattice: Lattice, image: Pyramid) -> None:
    count = lattice.nodes.voxel_count * math.prod(lattice.candidates)
    if count > max(MOST_SCORES, 8 * image.grid.voxel_count):
        raise SettingsError(
            f"The bayesian settings ask for {count:,} similarity scores at once, which is too many. "
            "Raise bayesian.scales or bayesian.node_spacing_mm, or lower bayesian.search_mm."
        )


def _comparable(fixed: Level, moving: Level, slicewise: bool, flatten: bool) -> tuple[Level, Level]:
    """Both images in the unit that `similarities` expects.

    Coil shading stays put while tissue moves, and the skin's edge outweighs the texture beside it. Flattening, a
    local form of the bias correction that section 8 allows at this point, keeps both from holding the search back.
    """
    grid = fixed.grid
    sigma_mm = max(FLATTENING_VOX * grid.spacing_mm[1:].min(), LEAST_FLATTENING_MM) * np.array([not slicewise, 1, 1])
    bright, moving_bright = (
        np.percentile(np.abs(level.values[::2, ::2, ::2]), 99) or np.abs(level.values).max() or 1
        for level in (fixed, moving)
    )
    ratio = moving_bright / bright
    gain = ratio / np.clip(ratio, 1 / WIDEST_RATIO, WIDEST_RATIO)

    def prepared(level: Level, unit: float) -> Level:
        values = level.values / np.float32(unit)
        if not flatten:
            return Level(grid, values / np.float32(FAINT), level.valid)
        values -= blurred(values, grid, sigma_mm)
        values /= np.sqrt(blurred(values**2, grid, sigma_mm) + np.float32(FAINT**2))
        return Level(grid, values, level.valid)

    return prepared(fixed, bright), prepared(moving, gain * bright)


def _residual_motion(
    fixed: Level,
    moving: Level,
    field: SplineField,
    lattice: Lattice,
    settings: BayesianSettings,
    both_ways: bool,
    progress: Progress,
) -> tuple[np.ndarray, np.ndarray]:
    """Table 1, between the fixed image and the moving one as `field` corrects it. Returns what `summits` does."""
    warped, inside = warp(moving, field)
    # A voxel counts only if its next neighbours are data too; otherwise the border would attract the search.
    around = np.where((lattice.radius > 0) & (np.array(warped.shape) > 2), 3, 1)
    usable = ndimage.minimum_filter(inside * fixed.valid > 0.5, around, mode="constant")
    scores = similarities(fixed.values, warped, usable, lattice, settings.similarity, progress.part(0, 0.35))
    if both_ways:
        # What enters a window on one side differs from what leaves on the other, which tilts the scores by a
        # fraction of a voxel. With the images' roles swapped the tilt is the opposite, so the sum has none.
        swapped = similarities(warped, fixed.values, usable, lattice, settings.similarity, progress.part(0.35, 0.7))
        halves = np.float32(0.5) * (scores.any((0, 1, 2)) & swapped.any((0, 1, 2)))
        scores = halves * (scores + swapped[::-1, ::-1, ::-1])
    posterior = prior = relaxation.log_priors(scores)
    for iteration in range(settings.iterations):
        progress(0.7 + 0.15 * iteration / settings.iterations, "Weighing neighbours")
        posterior = relaxation.updated(prior, posterior, lattice, settings.sigma_vox, settings.epsilon_vox)
    progress(0.85, "Fitting the spline")
    return summits(scores, relaxation.most_probable(posterior), lattice)


def _fitted(
    field: SplineField, lattice: Lattice, residual_mm: np.ndarray, weight: np.ndarray, smoothness: float
) -> SplineField:
    """Eq 11 and 12 for the whole motion, fitted twice so that the second fit can discount stray nodes."""
    if not weight.any():
        return field
    nodes = lattice.nodes
    at_mm = nodes.positions_in(field.grid)
    step_mm = np.einsum("ab...,b...->a...", field.jacobian(at_mm), residual_mm)  # u(x + d) + d - u(x), to first order
    target_mm = field.on(nodes) + step_mm
    weight = weight * np.float32(nodes.spacing_mm.prod())
    for refit in (False, True):
        miss_mm = field.on(nodes) - target_mm
        trust = 1 / (1 + refit * (miss_mm**2).sum(0) / np.float32(OUTLIER_VOX * lattice.grid.spacing_mm[1:].min()) ** 2)
        data = DataTerm(field, at_mm, trust * weight, trust * np.einsum("ab...,b...->a...", weight, miss_mm))
        field = solve(field, [data, BendingEnergy(field, smoothness)], SOLVER_STEPS)
    return field
