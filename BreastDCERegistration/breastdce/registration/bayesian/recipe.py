"""Hayton, Brady, Smith and Moore 1999: local similarity, Bayesian relaxation and a spline fit, from coarse to fine."""

from __future__ import annotations

from breastdce.image.pyramid import Pyramid
from breastdce.progress import Progress
from breastdce.registration.bayesian.search import Scale, is_flat, through_scales
from breastdce.registration.method import Estimate
from breastdce.settings import Settings
from breastdce.settings.bayesian import BayesianSettings

KNOT_GROWTH = 0.6  # knot spacing grows with this power of the scale's size
SMOOTHNESS_GROWTH = 2.5  # and the weight of bending with this one
FLAT_SHRINK = 2 / 3  # within a slice the voxels are smaller, so nodes and knots can be closer too


def estimate(
    fixed: Pyramid, moving: Pyramid, settings: Settings, progress: Progress, *, rough: bool = False
) -> Estimate:
    """Table 2 of the paper. docs/bayesian.md lists where we depart from it."""
    scales = _schedule(settings.bayesian, flat=is_flat(fixed), rough=rough)
    return Estimate(through_scales(fixed, moving, scales, settings.bayesian, progress))


def _schedule(settings: BayesianSettings, *, flat: bool, rough: bool) -> tuple[Scale, ...]:
    """The rounds of Table 2, coarsest first. A rough estimate leaves out the finest, which is most of the work."""
    scales: list[Scale] = []
    shrink = FLAT_SHRINK if flat else 1
    for coarser in reversed(range(settings.scales)):
        size = settings.scale_ratio**coarser
        voxel_mm = settings.voxel_mm * size
        scales.append(
            Scale(
                voxel_mm=voxel_mm,
                window_mm=settings.window_mm * size,
                node_mm=settings.node_spacing_mm * shrink * size,
                # The coarsest scale covers the whole range; each other covers a voxel of the one before.
                reach_mm=min(scales[-1].voxel_mm, settings.search_mm) if scales else settings.search_mm,
                knot_mm=settings.knot_spacing_mm * shrink * size**KNOT_GROWTH,
                smoothness=settings.smoothness * shrink**3 * size**SMOOTHNESS_GROWTH,
                subvoxel_passes=settings.subvoxel_passes,
            )
        )
    return tuple(scales[:-1] if rough and len(scales) > 1 else scales)
