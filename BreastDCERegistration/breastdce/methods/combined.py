"""The default method."""

from __future__ import annotations

import numpy as np

from breastdce.bspline import SplineField, spline_axes
from breastdce.methods import Estimate
from breastdce.progress import Progress
from breastdce.pyramid import Pyramid
from breastdce.separable import blurred
from breastdce.settings import Settings
from breastdce.stages.bending import BendingEnergy
from breastdce.stages.data_term import Blocks, DataTerm
from breastdce.stages.folding import unfolded
from breastdce.stages.solver import solve
from breastdce.warp import warp

F32 = np.float32


def estimate(
    fixed: Pyramid, moving: Pyramid, settings: Settings, progress: Progress, *, rough: bool = False
) -> Estimate:
    field = SplineField.zero(fixed.grid)
    levels = ((6, 36, 6), (4, 24, 6), (2.5, 16, 4))[: 2 if rough else 3]
    for done, (voxel_mm, knot_mm, steps) in enumerate(levels):
        progress(done / len(levels))
        level = fixed.level(voxel_mm)
        grid = level.grid
        field = field.refitted(spline_axes(fixed.grid, knot_mm, slicewise=fixed.slicewise))
        blocks, sigma_mm = Blocks(grid, field), 2 * voxel_mm
        detail = level.values - blurred(level.values, grid, sigma_mm)
        variance = blurred(detail**2, grid, sigma_mm)
        noise = F32(np.percentile(variance, 20) + 1e-4 * variance.mean())
        slopes = [
            np.gradient(detail, grid.spacing_mm[a], axis=a) if grid.shape[a] > 1 else 0 * detail for a in range(3)
        ]
        for _ in range(steps):
            moved, inside = warp(moving.level(voxel_mm), field)
            moved = moved - blurred(moved, grid, sigma_mm)
            gain = np.clip((blurred(moved * detail, grid, sigma_mm) + 4 * noise) / (variance + 4 * noise), 0.4, 3)
            residual = moved - gain * detail
            spread = 4 * (blurred(residual**2, grid, sigma_mm) + F32(0.3) * noise)
            weight = 5 * inside * level.valid / (spread + residual**2)
            equations = blocks.normal_equations(np.array(slopes, F32) * gain, residual, weight)
            field = solve(field, [DataTerm(field, blocks.centres_mm, *equations), BendingEnergy(field, 100)], 20)
    return Estimate(unfolded(field))
