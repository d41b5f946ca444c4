"""The default method."""

from __future__ import annotations

from breastdce.bspline import SplineField, spline_axes
from breastdce.methods import Estimate
from breastdce.progress import Progress
from breastdce.pyramid import Pyramid
from breastdce.settings import Settings
from breastdce.stages.folding import unfolded
from breastdce.stages.search import search
from breastdce.stages.smoothness import Smoothness
from breastdce.stages.solver import solve
from breastdce.stages.uptake import UptakeModel
from breastdce.stages.volume_keeping import VolumeKeeping

# voxel, knot, steps, detail, mix, lax, distrust
T = dict(search=2, cg=20, levels=((3, 24, 3, 2, 0.3, 4, 3), (3, 18, 3, 1.5, 0.5, 2, 3), (1.5, 14, 4, 1.5, 0.65, 1, 0)))


def estimate(
    fixed: Pyramid, moving: Pyramid, settings: Settings, progress: Progress, *, rough: bool = False
) -> Estimate:
    field = search(fixed, moving, scales=T["search"]) if T["search"] else SplineField.zero(fixed.grid)
    levels = T["levels"][: -1 if rough else None]
    for done, (voxel_mm, knot_mm, steps, detail, mix, lax, distrust) in enumerate(levels):
        progress(done / len(levels))
        field = field.refitted(spline_axes(fixed.grid, knot_mm, slicewise=fixed.slicewise))
        model = UptakeModel(fixed.level(voxel_mm), voxel_mm, detail, slicewise=fixed.slicewise)
        for _ in range(steps):
            seen = model.compare(moving.level(voxel_mm), field, mix, distrust)
            terms = [seen.term, Smoothness(field, seen.tissue, lax), VolumeKeeping(field, seen.tissue, seen.enhancing)]
            field = solve(field, terms, T["cg"])
    return Estimate(unfolded(field))
