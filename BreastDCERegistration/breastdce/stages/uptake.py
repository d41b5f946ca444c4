"""What two images say about the motion between them, once uptake has been allowed for."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from breastdce.bspline import SplineField, cofactors
from breastdce.pyramid import Level
from breastdce.result import Map
from breastdce.separable import along_axes, gaussian_matrix, blurred
from breastdce.stages.cells import Cells
from breastdce.stages.data_term import Blocks, DataTerm
from breastdce.warp import warp

F32 = np.float32
T = dict(gp=1.5, nf=0.3, dof=4.0, win=1.5, wwin=1.0, distrust=0.0, dk=400.0, tol=0.04, tol0=0.02, dq=10, cell=2, rel0=0.0, up=0.4, eig=0.0, hs=1.0)


@dataclass(frozen=True, eq=False)
class Evidence:
    term: DataTerm
    tissue: Map
    enhancing: Map


class UptakeModel:
    def __init__(self, fixed: Level, voxel_mm: float, detail_vox: float, *, slicewise: bool) -> None:
        self._fixed = fixed
        self._cells = cells = Cells(fixed.grid, T["cell"] * voxel_mm, slicewise=slicewise)
        self._detail_mm = cells.sloped * np.maximum(detail_vox * voxel_mm, 0.5 * fixed.grid.spacing_mm)
        self._window_mm = cells.sloped * np.maximum(T["win"] / 1.5 * detail_vox * voxel_mm, 0.5 * fixed.grid.spacing_mm)
        self._detail = fixed.values - blurred(fixed.values, fixed.grid, self._detail_mm)

    def compare(self, moving: Level, field: SplineField, mix: float, distrust: float = 0) -> Evidence:
        cells, grid = self._cells, self._cells.grid
        moved, valid = warp(moving, field)
        if not self._fixed.whole:
            valid *= self._fixed.valid
        detail = blurred(moved, self._fixed.grid, self._detail_mm)
        np.subtract(moved, detail, out=detail)
        sums = cells.moments((self._fixed.values, moved), (self._detail, detail), valid, mix)

        count = sums.count + F32(1e-3)
        before, after = sums.signals / count
        few = np.s_[::2, ::2, ::2]
        tissue = before > 0.1 * np.percentile(before[few], 99)
        typical = before[tissue].mean()
        ratio = np.log(np.maximum(after[few], 0.01 * typical) / np.maximum(before[few], 0.01 * typical))[tissue[few]]
        lowest, low, middle, high, highest = np.percentile(ratio, [1, T["dq"], 50, 100 - T["dq"], 99]).astype(F32)
        usual = np.exp(middle)

        local = blurred(sums.products[:3], grid, self._window_mm)
        ff, fm = local[1:] / (local[0] + F32(1e-3))
        noise = F32(np.percentile(ff[few][sums.count[few] > 0], 20) + 1e-4 * ff.mean())
        prior = F32(T["gp"]) * noise
        gain = np.clip((fm + usual * prior) / (ff + prior), usual / 3, usual * 3)
        squares = np.maximum(sums.products[3] - gain * (2 * sums.products[2] - gain * sums.products[1]), 0)
        around = blurred(squares, grid, self._window_mm * T["wwin"]) / (local[0] + F32(1e-3))
        dof = F32(T["dof"])
        weight = gain * (dof + 1) / (dof * (around + F32(T["nf"]) * noise * usual**2 + F32(T["rel0"]) * ff * usual**2) + squares / count)
        after = after / usual
        uptake = np.abs(after - before) / (np.maximum(np.minimum(before, after), 0) + F32(0.3) * typical)
        if distrust:
            weight /= 1 + F32(distrust) * blurred(uptake**2, grid, self._window_mm)

        blocks = Blocks(grid, field)
        sums.slope_by_moved[...] -= gain * sums.slope_by_fixed
        sums.sums[9:] *= weight
        sums.sums[7], sums.sums[8] = tissue, uptake > T["up"]
        pooled = blocks.sums(sums.sums[7:])
        gradient, hessian = pooled[2:5], F32(T["hs"]) * usual * _positive(pooled[5:])
        jacobian = field.jacobian(blocks.centres_mm)
        back = cofactors(jacobian)
        back /= np.maximum((back[0] * jacobian[0]).sum(0), F32(0.3))

        sign = 1 if highest - middle > 1.5 * (middle - lowest) else -1 if middle - lowest > 1.5 * (highest - middle) else 0
        if sign and T["dk"]:
            after = after / (np.exp((low if sign > 0 else high) - middle) * typical)
            before = before / typical
            short = np.minimum(sign * (after - before) + F32(T["tol"]) * before + F32(T["tol0"]), 0)
            slope = np.zeros((3, *grid.shape), F32)
            for axis in range(3):
                if cells.sloped[axis] and grid.shape[axis] > 1:
                    slope[axis] = np.gradient(after, F32(sign * grid.spacing_mm[axis]), axis=axis)
            w = F32(T["dk"] * grid.voxel_ml / 0.027) * (short < 0) * (sums.count > 0.99 * cells.voxels_each) / (1 + (short / F32(0.3)) ** 2)
            dark = blocks.normal_equations(slope, short, w)
            hessian, gradient = hessian + dark[0], gradient + dark[1]

        hessian = np.einsum("ac...,bc...->ab...", np.einsum("ab...,bc...->ac...", back, hessian), back)
        gradient = np.einsum("ab...,b...->a...", back, gradient)
        shares = pooled[:2] / F32(np.prod(blocks.sizes))
        return Evidence(DataTerm(field, blocks.centres_mm, hessian, gradient), *(Map(blocks.grid, s) for s in shares))


def _positive(entries: np.ndarray) -> np.ndarray:
    """Symmetric matrices from their six entries, each raised along its diagonal until no eigenvalue is negative."""
    mean = entries[:3].mean(0)
    (a, b, c), (d, e, f) = entries[:3] - mean, entries[3:]
    radius = np.sqrt((a * a + b * b + c * c + 2 * (d * d + e * e + f * f)) / 6) + F32(1e-10)
    determinant = a * (b * c - f * f) - d * (d * c - f * e) + e * (d * f - b * e)
    angle = np.arccos(np.clip(determinant / (2 * radius**3), -1, 1)) / 3
    entries[:3] -= np.minimum(mean + 2 * radius * np.cos(angle + F32(2 * np.pi / 3)), 0)
    return entries[[[0, 3, 4], [3, 1, 5], [4, 5, 2]]]
