"""The prior that tissue keeps its volume, and that enhancing tissue changes only as its surroundings do."""

from __future__ import annotations

import numpy as np

from breastdce.bspline import SplineField, cofactors
from breastdce.result import Map
from breastdce.separable import along_axes, gaussian_matrix, transposed

F32 = np.float32
T = dict(vol=20000.0, vfloor=0.007, vmix=0.5, vspread=18.0, air=0.1, protect=2.5, relax=0.25, vgrad=1e5, vg0=0.05, vb=12.0, vs=0.7)


class VolumeKeeping:
    def __init__(self, field: SplineField, tissue: Map, enhancing: Map) -> None:
        flat = np.array([axis.slicewise for axis in field.axes])
        knots_mm = np.array([axis.knot_mm for axis in field.axes]) * ~flat
        grid = field.grid.coarsened(T["vs"] * knots_mm)
        at_mm = grid.positions_mm
        onto = list(map(gaussian_matrix, at_mm, tissue.grid.positions_in(field.grid), 0.3 * knots_mm))
        share, uptake = along_axes(np.array([tissue.values, enhancing.values]), onto)
        self._slopes = [field.bases(at_mm, axis) for axis in range(3)]
        jacobian = field.jacobian(at_mm)
        self._cofactors = np.ascontiguousarray(cofactors(jacobian).swapaxes(0, 1))
        change = (self._cofactors[0] * jacobian[:, 0]).sum(0) - 1
        squares = share * change**2
        local = along_axes(squares, list(map(gaussian_matrix, at_mm, at_mm, T["vspread"] * ~flat)))
        seen = (local + F32(T["vmix"] * squares.sum() / (share.sum() + 1e-6))) / F32(T["vfloor"] ** 2)
        self._firmness = F32(T["vol"] * grid.voxel_ml) * ((share + F32(T["air"])) / (1 + seen) + F32(T["protect"]) * uptake / (1 + (F32(T["relax"]) * seen) ** 2))
        self._evenness = F32(T["vgrad"] * grid.voxel_ml) * (F32(T["vg0"]) + uptake)
        self._around = list(map(gaussian_matrix, at_mm, at_mm, T["vb"] * ~flat))
        self.gradient = self._push(change)
        stiffness = self._cofactors**2 * (self._firmness + F32(0.7) * self._evenness)
        self.diagonal = sum(along_axes(stiffness[axis], [m.T**2 for m in self._slopes[axis]]) for axis in range(3))

    def apply(self, step: np.ndarray) -> np.ndarray:
        slopes = np.array([along_axes(step, matrices) for matrices in self._slopes])
        return self._push(np.einsum("ab...,ab...->...", self._cofactors, slopes))

    def _push(self, change: np.ndarray) -> np.ndarray:
        uneven = self._evenness * (change - along_axes(change, self._around))
        pressure = self._firmness * change + uneven - along_axes(uneven, transposed(self._around))
        first, second, third = map(along_axes, self._cofactors * pressure, map(transposed, self._slopes))
        return first + second + third
