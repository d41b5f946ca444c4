"""The default method: Hayton's search to capture the motion, then a de-enhanced fit to a fraction of a voxel."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from breastdce._runtime.threads import side_by_side
from breastdce.anatomy.finder import find_breast
from breastdce.image.map import Map
from breastdce.image.pyramid import BASE_MM, Pyramid
from breastdce.image.separable import blurred
from breastdce.progress import Progress
from breastdce.registration.bayesian.search import search
from breastdce.registration.combined.incompressibility import VolumeKeeping
from breastdce.registration.combined.smoothness import Smoothness
from breastdce.registration.combined.uptake import UptakeModel
from breastdce.registration.method import Estimate
from breastdce.registration.optimize.solver import solve
from breastdce.settings import Settings
from breastdce.transform.bspline import SplineField, spline_axes
from breastdce.transform.folding import unfolded

CHEST_WEIGHT = 0.1  # of all that is not breast; not 0, since it still guides the tissue beside it
BREAST_MARGIN_MM = 3.0
# A change from the neighbouring phase is followed up to twice that phase's own motion, within these bounds. Beyond
# that it is searched for afresh: the priors have stiffened to the old motion, and would yield too slowly.
FOLLOWED_MM = 0.5, 3.0


@dataclass(frozen=True)
class Stage:
    """A few Gauss-Newton steps at one resolution."""

    voxel_mm: float
    knot_mm: float
    steps: int
    iterations: int  # of the solver, in each step
    alignment: float  # how far the images can be taken to be aligned already, from 0 to 1
    slack: float  # loosens the smoothness prior, which would otherwise stiffen before the motion is found


COARSE = Stage(voxel_mm=3, knot_mm=26, steps=4, iterations=14, alignment=0.3, slack=3)
MIDDLE = replace(COARSE, knot_mm=18, steps=3, alignment=0.6, slack=1.7)  # on the same voxels, so one model serves both
FINE = Stage(voxel_mm=0, knot_mm=0, steps=5, iterations=15, alignment=0.85, slack=1)  # its sizes are settings
CATCH_UP = replace(COARSE, knot_mm=36, steps=2, iterations=28)
FOLLOWING_STEPS, FOLLOWING_ITERATIONS = 2, 18


def estimate(
    fixed: Pyramid, moving: Pyramid, settings: Settings, progress: Progress, *, rough: bool = False
) -> Estimate:
    progress(0)
    for image in (fixed, moving):
        image.level(BASE_MM)  # now, since each of the next two jobs would make it
    field, _ = side_by_side(partial(search, fixed, moving), partial(fixed.derived, _priority))
    model = _model(fixed, moving, COARSE)
    field, _ = _refined(field, model, COARSE, settings, progress.part(0.05, 0.15))
    field, _ = _refined(field, model, MIDDLE, settings, progress.part(0.15, 0.25))
    if not rough:
        stage = _fine(settings)
        field, _ = _refined(field, _model(fixed, moving, stage), stage, settings, progress.part(0.25, 1))
    return Estimate(unfolded(field))


def follow(
    start: SplineField, fixed: Pyramid, moving: Pyramid, settings: Settings, progress: Progress, *, rough: bool = False
) -> Estimate:
    """`estimate`, in half the time, from the motion of the neighbouring phase.

    The start sets where the fit begins, not where it ends: no term draws the field towards it, so its errors
    are not handed on.
    """
    coarse, tissue = _refined(start, _model(fixed, moving, CATCH_UP), CATCH_UP, settings, progress.part(0, 0.1))
    change = coarse.with_coefficients(coarse.coefficients - start.refitted(coarse.axes).coefficients)
    start_mm, change_mm = (
        np.percentile(np.linalg.norm(part.on(tissue.grid), axis=0) * tissue.values, 99.5) for part in (start, change)
    )
    if change_mm > np.clip(2 * start_mm, *FOLLOWED_MM):
        return estimate(fixed, moving, settings, progress.part(0.1, 1), rough=rough)
    field = start.with_coefficients(start.coefficients + change.refitted(start.axes).coefficients)
    if not rough:
        stage = replace(_fine(settings), steps=FOLLOWING_STEPS, iterations=FOLLOWING_ITERATIONS)
        field, _ = _refined(field, _model(fixed, moving, stage), stage, settings, progress.part(0.1, 1))
    return Estimate(unfolded(field))


def _fine(settings: Settings) -> Stage:
    return replace(FINE, voxel_mm=settings.combined.voxel_mm, knot_mm=settings.combined.knot_mm)


def _priority(fixed: Pyramid) -> Map:
    """The breasts come first: the chest wall can slide behind them and the heart beats, and neither may drag them."""
    breast = fixed.derived(find_breast).both
    near = np.minimum(
        3 * blurred(breast.values, breast.grid, np.array([not fixed.slicewise, 1, 1]) * BREAST_MARGIN_MM), 1
    )
    return Map(breast.grid, CHEST_WEIGHT + (1 - CHEST_WEIGHT) * near)


def _model(fixed: Pyramid, moving: Pyramid, stage: Stage) -> UptakeModel:
    return UptakeModel(fixed, moving, stage.voxel_mm, fixed.derived(_priority))


def _refined(
    field: SplineField, model: UptakeModel, stage: Stage, settings: Settings, progress: Progress
) -> tuple[SplineField, Map]:
    """The field after one stage, and where there is tissue."""
    field = field.refitted(spline_axes(field.grid, stage.knot_mm, slicewise=model.slicewise))
    for step in range(stage.steps):
        progress(step / stage.steps)
        seen = model.evidence(field, stage.alignment)
        priors = side_by_side(
            partial(Smoothness, field, seen.tissue, settings.combined.smoothness, stage.slack),
            partial(VolumeKeeping, field, seen.tissue, seen.enhancing, settings.combined.volume_keeping),
        )
        field = solve(field, [seen.term, *priors], stage.iterations)
    return field, seen.tissue
