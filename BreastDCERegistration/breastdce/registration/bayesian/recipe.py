"""Hayton, Brady, Smith and Moore 1999: local similarity, Bayesian relaxation and a spline fit, from coarse to fine.

docs/bayesian.md lists where we depart from the paper.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from breastdce.image.pyramid import Pyramid
from breastdce.progress import Progress
from breastdce.registration.bayesian import relaxation
from breastdce.registration.bayesian.lattice import Lattice
from breastdce.registration.bayesian.peaks import subvoxel_peaks
from breastdce.registration.bayesian.scores import comparable, scores_of
from breastdce.registration.bayesian.spline_fit import fitted
from breastdce.registration.coarse_to_fine import Stage, coarse_to_fine
from breastdce.registration.method import Estimate
from breastdce.settings import Settings
from breastdce.settings.bayesian import BayesianSettings
from breastdce.transform.bspline import SplineField
from breastdce.transform.folding import unfolded

KNOT_GROWTH = 0.6  # knot spacing grows with this power of the scale's size
SMOOTHNESS_GROWTH = 2.5  # and the weight of bending with this one
FLAT_SHRINK = 2 / 3  # within a slice the voxels are smaller, so nodes and knots can be closer too


@dataclass(frozen=True)
class Scale:
    voxel_mm: float
    window_mm: float
    node_mm: float
    reach_mm: float
    knot_mm: float
    smoothness: float
    subvoxel_passes: int = 0  # after the search proper, each with a reach of one voxel
    symmetric: bool = True  # also score with the images' roles swapped, which doubles the work


def estimate(
    fixed: Pyramid, moving: Pyramid, settings: Settings, progress: Progress, *, coarse_only: bool = False
) -> Estimate:
    scales = _scales(settings.bayesian, FLAT_SHRINK if _is_flat(fixed) else 1)
    scales = scales[:-1] if coarse_only and len(scales) > 1 else scales
    return Estimate(search(fixed, moving, scales, settings.bayesian, progress))


def most_probable_motion(
    scores: np.ndarray, lattice: Lattice, settings: BayesianSettings, progress: Progress
) -> np.ndarray:
    """Table 1, after step 1 has made the `scores`. Returns the index of a candidate displacement for each node."""
    posterior = prior = relaxation.log_priors(scores)  # steps 2 and 3: Eq 4, and its logarithm
    for iteration in range(settings.iterations):  # steps 4 and 5: Eq 7, normalised again
        progress(iteration / settings.iterations, "Weighing neighbours")
        posterior = relaxation.updated(prior, posterior, lattice, settings.sigma_vox, settings.epsilon_vox)
    return relaxation.most_probable(posterior)  # step 6: Eq 8


def search(
    fixed: Pyramid, moving: Pyramid, scales: Sequence[Scale], settings: BayesianSettings, progress: Progress
) -> SplineField:
    """Table 2: at each scale, Table 1 and a spline fit find the motion that the coarser scales left."""
    slicewise = fixed.slicewise

    def refine(scale: Scale, field: SplineField, progress: Progress) -> SplineField:
        voxel_mm = scale.voxel_mm / 2 if _is_flat(fixed) else scale.voxel_mm  # for as many voxels in a flat window
        pair = comparable(fixed.level(voxel_mm), moving.level(voxel_mm), slicewise, settings.flatten)
        reaches_mm = [scale.reach_mm, *[0] * scale.subvoxel_passes]
        for reach_mm, share in zip(reaches_mm, progress.parts([1] * len(reaches_mm)), strict=True):
            lattice = Lattice.over(
                pair[0].grid, node_mm=scale.node_mm, window_mm=scale.window_mm, reach_mm=reach_mm, slicewise=slicewise
            )
            scores = scores_of(*pair, field, lattice, settings.similarity, scale.symmetric, share.part(0, 0.7))
            best = most_probable_motion(scores, lattice, settings, share.part(0.7, 0.85))
            share(0.85, "Fitting the spline")
            field = unfolded(fitted(field, lattice, *subvoxel_peaks(scores, best, lattice), scale.smoothness))
        return field

    stages = [
        Stage(np.maximum(scale.knot_mm, 2 * fixed.grid.spacing_mm), scale.voxel_mm**-2, partial(refine, scale))
        for scale in scales
    ]
    return coarse_to_fine(SplineField.zero(fixed.grid), stages, progress, slicewise=slicewise)


def _is_flat(image: Pyramid) -> bool:
    """Whether windows are squares, not cubes."""
    return image.slicewise or min(image.grid.shape) == 1


def _scales(settings: BayesianSettings, shrink: float) -> list[Scale]:
    """The coarsest comes first and covers the whole range. Each other covers a voxel of the one before."""
    scales: list[Scale] = []
    for coarser in reversed(range(settings.scales)):
        size = settings.scale_ratio**coarser
        scales.append(
            Scale(
                voxel_mm=settings.voxel_mm * size,
                window_mm=settings.window_mm * size,
                node_mm=settings.node_spacing_mm * shrink * size,
                reach_mm=min(scales[-1].voxel_mm, settings.search_mm) if scales else settings.search_mm,
                knot_mm=settings.knot_spacing_mm * shrink * size**KNOT_GROWTH,
                smoothness=settings.smoothness * shrink**3 * size**SMOOTHNESS_GROWTH,
                subvoxel_passes=settings.subvoxel_passes,
            )
        )
    return scales
