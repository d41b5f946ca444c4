"""The default method: Hayton's search to capture the motion, then a de-enhanced fit to a fraction of a voxel."""

from dataclasses import replace

import numpy as np

from breastdce.image.map import Map
from breastdce.image.pyramid import BASE_MM, Pyramid
from breastdce.progress import Progress
from breastdce.registration.bayesian.recipe import Scale, search
from breastdce.registration.combined.refinement import GaussNewton, Refinement
from breastdce.registration.combined.sliding import has_seam, with_sliding
from breastdce.registration.method import Estimate
from breastdce.settings import Settings
from breastdce.settings.bayesian import BayesianSettings
from breastdce.transform.bspline import SplineField
from breastdce.transform.folding import unfolded

# A change from the neighbouring phase is followed up to twice that phase's own motion, within these bounds. Beyond
# that it is searched for afresh: the priors have stiffened to the old motion, and would yield too slowly.
FOLLOWED_MM = 0.5, 3.0


# The capture finds motion of up to 25 mm to within two or three.
CAPTURE = Scale(voxel_mm=6, window_mm=30, node_mm=24, reach_mm=25, knot_mm=36, smoothness=1e4, symmetric=False)
CAPTURE_SETTINGS = BayesianSettings(similarity="ncc", iterations=3)
COARSE = Refinement(voxel_mm=3, knot_mm=26, steps=4, iterations=14, alignment=0.3, slack=3)
MIDDLE = replace(COARSE, knot_mm=18, steps=3, alignment=0.6, slack=1.7)
# Its sizes are settings.
FINE = Refinement(voxel_mm=0, knot_mm=0, steps=5, iterations=20, alignment=0.85, slack=1.6, settled_mm=0.35)
CATCH_UP = replace(COARSE, knot_mm=36, steps=2, iterations=28)
FINE_FOLLOWING = replace(FINE, steps=2, iterations=18, slack=1)


def estimate(
    fixed: Pyramid, moving: Pyramid, settings: Settings, progress: Progress, *, coarse_only: bool = False
) -> Estimate:
    progress(0)
    start = search(fixed, moving, [CAPTURE], CAPTURE_SETTINGS, Progress())
    finer = [MIDDLE] if coarse_only else [MIDDLE, _sized(FINE, settings)]
    smooth = GaussNewton(fixed, moving, settings).run(start, [COARSE, *finer], progress.part(0.05, 1))
    return _finished(smooth, fixed, moving, settings, finer, progress)


def follow(
    start: SplineField,
    fixed: Pyramid,
    moving: Pyramid,
    settings: Settings,
    progress: Progress,
    *,
    coarse_only: bool = False,
) -> Estimate:
    """`estimate`, in half the time, from the motion of the neighbouring phase.

    The start sets where the fit begins, not where it ends: no term draws the field towards it, so its errors
    are not handed on.
    """
    if has_seam(start):
        return estimate(fixed, moving, settings, progress, coarse_only=coarse_only)
    fit, rest = GaussNewton(fixed, moving, settings), progress.part(0.1, 1)
    coarse = fit.run(start, [CATCH_UP], progress.part(0, 0.1))
    change = coarse.with_coefficients(coarse.coefficients - start.refitted(coarse.axes).coefficients)
    start_mm, change_mm = (np.percentile(fit.lengths_mm(part), 99.5) for part in (start, change))
    if change_mm > np.clip(2 * start_mm, *FOLLOWED_MM):
        return estimate(fixed, moving, settings, rest, coarse_only=coarse_only)
    field = start.with_coefficients(start.coefficients + change.refitted(start.axes).coefficients)
    smooth = field if coarse_only else fit.run(field, [_sized(FINE_FOLLOWING, settings)], rest)
    finer = [MIDDLE] if coarse_only else [MIDDLE, _sized(FINE, settings)]
    return _finished(smooth, fixed, moving, settings, finer, progress)


def _finished(
    smooth: SplineField,
    fixed: Pyramid,
    moving: Pyramid,
    settings: Settings,
    finer: list[Refinement],
    progress: Progress,
) -> Estimate:
    def fit(start: SplineField | None, mask: Map) -> SplineField:
        progress(1)
        within = GaussNewton(fixed, moving, settings, mask)
        if start is not None:
            return unfolded(within.run(start, finer, Progress()))
        level = fixed.level(BASE_MM)
        masked = Pyramid(level.values, level.grid, mask.values & (level.valid > 0.5), slicewise=fixed.slicewise)
        captured = replace(search(masked, moving, [CAPTURE], CAPTURE_SETTINGS, Progress()), grid=fixed.grid)
        return within.run(captured, [COARSE, MIDDLE], Progress())

    return Estimate(with_sliding(unfolded(smooth), fixed, moving, fit))


def _sized(refinement: Refinement, settings: Settings) -> Refinement:
    return replace(refinement, voxel_mm=settings.combined.voxel_mm, knot_mm=settings.combined.knot_mm)
