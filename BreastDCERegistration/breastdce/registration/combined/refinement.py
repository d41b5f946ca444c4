"""Gauss-Newton steps on a model of two images, under the priors of smoothness and incompressibility."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np

from breastdce._runtime.threads import side_by_side
from breastdce.image.map import Map
from breastdce.image.pyramid import Pyramid
from breastdce.progress import Progress
from breastdce.registration.coarse_to_fine import Stage, coarse_to_fine
from breastdce.registration.combined.incompressibility import Incompressibility
from breastdce.registration.combined.smoothness import Smoothness
from breastdce.registration.combined.uptake import UptakeModel
from breastdce.registration.optimize.solver import solve
from breastdce.settings import Settings
from breastdce.transform.bspline import SplineField

MOST_STEPS, NOISE_MM = 12, 0.1


@dataclass(frozen=True)
class Refinement:
    """A few Gauss-Newton steps at one resolution."""

    voxel_mm: float
    knot_mm: float
    steps: int
    iterations: int  # of the solver, in each step
    alignment: float  # how far the images can be taken to be aligned already, from 0 to 1
    slack: float  # loosens the smoothness prior, which would otherwise stiffen before the motion is found
    settled_mm: float = 0.0  # with this, the number of steps follows their size

    def is_done(self, steps_mm: Sequence[float]) -> bool:
        """Given how far each step so far has moved any tissue.

        Steps shrink as a fit settles. They grow where the prior is yielding to a local motion, such as a lesion's own.
        """
        if not self.settled_mm:
            return len(steps_mm) >= self.steps
        if len(steps_mm) < 2 or steps_mm[-1] > max(steps_mm[0], NOISE_MM):
            return len(steps_mm) >= MOST_STEPS
        return len(steps_mm) >= self.steps or steps_mm[-1] < self.settled_mm


class GaussNewton:
    tissue: Map  # where the last step saw some

    def __init__(
        self,
        fixed: Pyramid,
        moving: Pyramid,
        settings: Settings,
        priority: Map | None = None,
        model: type[UptakeModel] = UptakeModel,
    ) -> None:
        self._model = lru_cache(maxsize=1)(partial(model, fixed, moving, priority))
        self._slicewise, self._settings = fixed.slicewise, settings.combined

    def run(self, start: SplineField, schedule: list[Refinement], progress: Progress) -> SplineField:
        stages = [Stage(each.knot_mm, each.steps / each.voxel_mm**2, partial(self._refine, each)) for each in schedule]
        return coarse_to_fine(start, stages, progress, slicewise=self._slicewise)

    def _refine(self, refinement: Refinement, field: SplineField, progress: Progress) -> SplineField:
        steps_mm: list[float] = []
        while not refinement.is_done(steps_mm):
            progress(min(len(steps_mm) / refinement.steps, 1))
            data_term, self.tissue, enhancing = self._model(refinement.voxel_mm).linearised(field, refinement.alignment)
            priors = side_by_side(
                partial(Smoothness, field, self.tissue, self._settings.smoothness, refinement.slack),
                partial(Incompressibility, field, self.tissue, enhancing, self._settings.volume_keeping),
            )
            field, last = solve(field, [data_term, *priors], refinement.iterations), field
            change = field.with_coefficients(field.coefficients - last.coefficients)
            # The share counts twice, so that a block at the skin does not set the maximum.
            steps_mm.append(float((self.lengths_mm(change) * self.tissue.values).max()) if refinement.settled_mm else 0)
        return field

    def lengths_mm(self, field: SplineField) -> np.ndarray:
        """Of the motion in each block, times its share of tissue."""
        return np.linalg.norm(field.on(self.tissue.grid), axis=0) * self.tissue.values
