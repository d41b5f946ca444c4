"""Gauss-Newton steps on a model of two images, under the priors of smoothness and incompressibility."""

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


@dataclass(frozen=True)
class Refinement:
    """A few Gauss-Newton steps at one resolution."""

    voxel_mm: float
    knot_mm: float
    steps: int  # at the most
    iterations: int  # of the solver, in each step
    alignment: float  # how far the images can be taken to be aligned already, from 0 to 1
    slack: float  # loosens the smoothness prior, which would otherwise stiffen before the motion is found
    settled_mm: float = 0.0  # the steps end once one after the first has moved hardly any tissue further than this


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
        for step in range(refinement.steps):
            progress(step / refinement.steps)
            data_term, self.tissue, enhancing = self._model(refinement.voxel_mm).linearised(field, refinement.alignment)
            priors = side_by_side(
                partial(Smoothness, field, self.tissue, self._settings.smoothness, refinement.slack),
                partial(Incompressibility, field, self.tissue, enhancing, self._settings.volume_keeping),
            )
            field, last = solve(field, [data_term, *priors], refinement.iterations), field
            change = field.with_coefficients(field.coefficients - last.coefficients)
            if 0 < step < refinement.steps - 1 and self.largest_mm(change) < refinement.settled_mm:
                break
        return field

    def largest_mm(self, field: SplineField) -> float:
        """Of the motion of all but a very little of the tissue."""
        return float(np.percentile(np.linalg.norm(field.on(self.tissue.grid), axis=0) * self.tissue.values, 99.5))
