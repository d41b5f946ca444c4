"""Hayton, Brady, Smith and Moore 1999: local similarity, Bayesian relaxation and a spline fit, from coarse to fine."""

from __future__ import annotations

from dataclasses import replace

from breastdce.methods import Estimate
from breastdce.progress import Progress
from breastdce.pyramid import Pyramid
from breastdce.settings import Settings
from breastdce.settings.bayesian import BayesianSettings
from breastdce.stages.search import Scale, through_scales

REACH_VOX = 3  # of every scale but the coarsest, which covers the whole search range
KNOT_GROWTH = 0.6  # knot spacing grows with this power of the scale's size
SMOOTHNESS_GROWTH = 1.5


def estimate(
    fixed: Pyramid, moving: Pyramid, settings: Settings, progress: Progress, *, rough: bool = False
) -> Estimate:
    scales = schedule(settings.bayesian, rough=rough)
    return Estimate(through_scales(fixed, moving, scales, settings.bayesian, progress))


def schedule(settings: BayesianSettings, *, rough: bool = False) -> tuple[Scale, ...]:
    """The rounds of Table 2, and then the passes that settle the motion below the voxel."""
    scales = []
    for coarser in reversed(range(settings.scales)):
        size = settings.scale_ratio**coarser
        voxel_mm = settings.voxel_mm * size
        scales.append(
            Scale(
                voxel_mm=voxel_mm,
                window_mm=settings.window_mm * size,
                node_mm=settings.node_spacing_mm * size,
                reach_mm=min(REACH_VOX * voxel_mm, settings.search_mm) if scales else settings.search_mm,
                knot_mm=settings.knot_spacing_mm * size**KNOT_GROWTH,
                smoothness=settings.smoothness * size**SMOOTHNESS_GROWTH,
            )
        )
    if rough:
        scales = scales[:-1] or scales
    return (*scales, replace(scales[-1], reach_mm=0, passes=settings.subvoxel_passes))
