"""Placing one image rigidly on another, capturing the rest by local mutual information, and refining it."""

from dataclasses import dataclass, replace

import numpy as np

from breastdce.anatomy.region import BREASTS, Anatomy, Part
from breastdce.image.grid import FEWEST_VOXELS_FOR_MOTION, Grid
from breastdce.image.map import MAP_VOXEL_MM, Map
from breastdce.image.pyramid import BASE_MM, Level, Pyramid
from breastdce.image.separable import blurred
from breastdce.progress import Progress
from breastdce.registration.aligning.agreement import correlations
from breastdce.registration.aligning.contrast import ContrastModel
from breastdce.registration.aligning.placement import likely_shifts_mm
from breastdce.registration.bayesian.recipe import Scale, search
from breastdce.registration.combined import recipe as combined
from breastdce.registration.combined.refinement import GaussNewton, Refinement
from breastdce.settings import Settings
from breastdce.settings.bayesian import BayesianSettings
from breastdce.transform.bspline import SplineField
from breastdce.transform.folding import unfolded
from breastdce.transform.rigid import Rigid
from breastdce.transform.warp import resample, warp

WORKING_MM = 1.0
SLICE_SIGMA = 0.35  # of a slice's profile, in slice steps
SKIN_BLUR_MM, MOST_AIR = 4.0, 0.03  # so that tissue is deep from about 7 mm under the skin
ONE_CONTRAST, LIKE_CONTRAST = 0.68, 0.3  # mean correlations
CAPTURE = replace(combined.CAPTURE, window_mm=42, symmetric=False)
RECAPTURE = Scale(voxel_mm=4, window_mm=28, node_mm=20, reach_mm=12, knot_mm=36, smoothness=1e4, symmetric=False)
DEEP_CAPTURE = replace(RECAPTURE, voxel_mm=3, window_mm=36, node_mm=24, reach_mm=9, knot_mm=50)
INFORMATION = BayesianSettings(similarity="mi", iterations=3)
COARSE = Refinement(voxel_mm=3, knot_mm=36, steps=4, iterations=14, alignment=0, slack=3)
MIDDLE = Refinement(voxel_mm=3, knot_mm=26, steps=4, iterations=14, alignment=0, slack=1.7)
FINE = Refinement(voxel_mm=2, knot_mm=26, steps=10, iterations=20, alignment=0, slack=6)
SAME_CONTRAST = [combined.MIDDLE, replace(combined.FINE, voxel_mm=1.25, knot_mm=10)]


@dataclass(frozen=True, eq=False)
class Placed:
    """Two images on one grid and at one sharpness, of which the moving one has been moved by `rigid`."""

    fixed: Pyramid
    moving: Pyramid
    rigid: Rigid


class Aligner:
    """Aligns images to one fixed image."""

    def __init__(self, fixed: Pyramid, anatomy: Anatomy) -> None:
        self._fixed, grid = fixed, fixed.level(MAP_VOXEL_MM).grid
        deep = blurred(anatomy.mask([Part.AIR], grid), grid, SKIN_BLUR_MM) < MOST_AIR
        self._deep = Map(grid, (deep & ~anatomy.mask([Part.INSIDE], grid)).astype(np.float32))
        self._inner = Map(grid, deep & anatomy.mask(BREASTS.values(), grid))

    def placed(self, moving: Pyramid, reach_mm: float, progress: Progress) -> Placed:
        """No place is tried beyond `reach_mm` from where the headers put the image."""
        fixed, rigid = self._fixed, Rigid(np.eye(3), np.zeros(3))
        if min(*fixed.grid.shape, *moving.grid.shape) >= FEWEST_VOXELS_FOR_MOTION:
            shifts_mm, tried = likely_shifts_mm(fixed, moving, reach_mm) or [rigid.shift_mm], []
            for done, shift_mm in enumerate(shifts_mm):
                progress(done / len(shifts_mm), "Placing")
                tried.append(self._tried(_placed(fixed, moving, Rigid(np.eye(3), shift_mm), MAP_VOXEL_MM)))
            rigid = max(tried, key=lambda each: each[0])[1]
        return _placed(fixed, moving, rigid, WORKING_MM)

    def motions(self, pair: Placed, progress: Progress) -> tuple[SplineField, SplineField]:
        """From the fixed image to the placed one, and a coarse fit of the way back.

        Between unlike contrasts the skin must not steer. It is bright where fat is suppressed and hardly shows where
        fat is bright, so the edge of the fat would be drawn onto it.
        """
        fixed, moving = pair.fixed, pair.moving
        forward = _coarse(fixed, moving, RECAPTURE)
        likeness = np.ma.filled(self.agreement(pair, forward).values.mean(), 0)
        progress(0.2, "Aligning")
        if likeness > LIKE_CONTRAST:
            backward = _coarse(moving, fixed, RECAPTURE)
        else:
            forward, backward = (_coarse(*way, DEEP_CAPTURE, self._deep) for way in ((fixed, moving), (moving, fixed)))
        if likeness > ONE_CONTRAST:
            fit, schedule = GaussNewton(fixed, moving, Settings()), SAME_CONTRAST
        else:
            fit, schedule = GaussNewton(fixed, moving, Settings(), self._deep, ContrastModel), [FINE]
        return unfolded(fit.run(forward, schedule, progress.part(0.4, 1))), backward

    def agreement(self, pair: Placed, motion: SplineField) -> Map:
        """The local correlation in the deep tissue of the breasts that both images show. Elsewhere it is masked."""
        fixed = pair.fixed.level(MAP_VOXEL_MM)
        moved, valid = warp(pair.moving.level(MAP_VOXEL_MM), motion)
        where = (valid * fixed.valid > 0.9) & (self._inner.on(fixed.grid) > 0.5)
        return Map(fixed.grid, np.ma.array(correlations(fixed.values, moved, where, fixed.grid), mask=~where))

    def _tried(self, pair: Placed) -> tuple[float, Rigid]:
        motion = _coarse(pair.fixed, pair.moving, CAPTURE)
        found, grid = self.agreement(pair, motion), pair.fixed.grid.coarsened(2 * MAP_VOXEL_MM)
        seen, values = Map(found.grid, ~np.ma.getmaskarray(found.values)), np.ma.compressed(found.values)
        score = float(np.square(values).sum() / max(len(values), 1) ** 0.75)
        return score, Rigid.nearest(pair.rigid.after(motion), grid, seen.on(grid))


def _coarse(fixed: Pyramid, moving: Pyramid, scale: Scale, within: Map | None = None) -> SplineField:
    steering = fixed
    if within is not None:
        level = fixed.level(BASE_MM)
        valid = (within.on(level.grid) > 0.5) & (level.valid > 0.5)
        steering = Pyramid(level.values, level.grid, valid, slicewise=fixed.slicewise)
    start = replace(search(steering, moving, [scale], INFORMATION, Progress()), grid=fixed.grid)
    return GaussNewton(fixed, moving, Settings(), within, ContrastModel).run(start, [COARSE, MIDDLE], Progress())


def _placed(fixed: Pyramid, moving: Pyramid, rigid: Rigid, voxel_mm: float) -> Placed:
    """Each is blurred to the other's slice thickness, or one would hold detail that the other cannot show."""
    first, second = fixed.level(voxel_mm), moving.level(voxel_mm)
    grid, motion = first.grid, rigid.after(SplineField.zero(first.grid))
    values, valid = resample(_no_sharper(second, grid), second.grid, motion)
    if not second.whole:
        valid &= resample(second.valid, second.grid, motion)[0] > 0.5
    slicewise = grid.shape[0] < FEWEST_VOXELS_FOR_MOTION
    own = Pyramid(
        _no_sharper(first, second.grid), grid, None if first.whole else first.valid > 0.5, slicewise=slicewise
    )
    return Placed(own, Pyramid(values, grid, None if valid.all() else valid, slicewise=slicewise), rigid)


def _no_sharper(level: Level, other: Grid) -> np.ndarray:
    squares_mm2 = (level.grid.axes_lps.T @ other.axes_lps) ** 2 @ other.spacing_mm**2 - level.grid.spacing_mm**2
    sigmas_mm = SLICE_SIGMA * np.sqrt(np.maximum(squares_mm2, 0))
    is_sharper = (sigmas_mm > level.grid.spacing_mm / 3).any()
    return blurred(level.values, level.grid, sigmas_mm) if is_sharper else level.values
