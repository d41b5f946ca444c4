"""The loop that every method runs: each stage refines the motion of the one before, on closer control points."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from breastdce.progress import Progress
from breastdce.transform.bspline import SplineField, spline_axes


class Stage(NamedTuple):
    knot_mm: float | np.ndarray
    work: float  # in proportion to its time
    refine: Callable[[SplineField, Progress], SplineField]


def coarse_to_fine(
    field: SplineField, stages: Sequence[Stage], progress: Progress, *, slicewise: bool, degree: int = 3
) -> SplineField:
    for stage, share in zip(stages, progress.parts([stage.work for stage in stages]), strict=True):
        field = stage.refine(field.refitted(spline_axes(field.grid, stage.knot_mm, degree, slicewise=slicewise)), share)
    return field
