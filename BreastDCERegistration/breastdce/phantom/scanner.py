"""Imaging the phantom. What the scanner adds stays put while the tissue moves through it."""

import math
from collections.abc import Callable

import numpy as np

from breastdce._runtime.threads import in_parallel
from breastdce.image.grid import Grid
from breastdce.phantom.anatomy import GLAND_SIGNAL, Patient

FAT_SUPPRESSED, FAT_BRIGHT = 0.25, 2.2  # against the gland's signal
THICKEST_SAMPLE_MM = 3.0  # a thicker slice is the mean of several planes
_PIECE_VOXELS = 1 << 15


def over_grid(grid: Grid, function: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """Call `function` on the `(3, n)` LPS positions of all voxels, a few rows at a time. Returns `(..., k, j, i)`."""
    slices, rows, columns = grid.shape
    along_row = (grid.axes_lps[:, 2:] * grid.positions_mm[2]).astype(np.float32)
    starts = grid.index_to_lps(np.indices((slices, rows, 1)).reshape(3, -1).T).T.astype(np.float32)
    pieces = np.array_split(starts, min(slices * rows, math.ceil(grid.voxel_count / _PIECE_VOXELS)), axis=1)
    parts = in_parallel(lambda piece: function((piece[:, :, None] + along_row[:, None]).reshape(3, -1)), pieces)
    return np.concatenate(parts, axis=-1).reshape(*parts[0].shape[:-1], slices, rows, columns)


def coil_gain(anatomy: Patient, points: np.ndarray) -> np.ndarray:
    """One at the nipple, and less by the design's fall-off at the base of the breast."""
    length_mm, (x_mm, base_y_mm, _) = float(anatomy.radii_mm[1]), anatomy.bases["left"].tolist()
    sideways = np.sin(points[0] * (np.pi / 2 / x_mm)) ** 2 - 1
    distance = (points[1] - base_y_mm) / length_mm + 1 - 0.15 * sideways
    return np.exp(math.log(1 - anatomy.design.coil_falloff) * distance)


def acquire(
    anatomy: Patient, phase: int, to_first_phase: Callable[[np.ndarray], np.ndarray], rng: np.random.Generator
) -> np.ndarray:
    """One phase, as int16."""
    design, grid = anatomy.design, anatomy.grid
    time_s, heart_size = design.phase_times_s[phase], 1 + design.heartbeat * rng.uniform(-1, 1)
    planes = math.ceil(grid.spacing_mm[0] / THICKEST_SAMPLE_MM) if grid.shape[0] > 1 else 1
    offsets = np.outer((np.arange(planes) + 0.5) / planes - 0.5, grid.axes_lps[:, 0] * grid.spacing_mm[0])

    def measure(points: np.ndarray) -> np.ndarray:
        fat = _fat_signal(anatomy, points)
        samples = [
            anatomy.signal(to_first_phase(points + offset[:, None]), time_s, fat, heart_size)
            for offset in offsets.astype(np.float32)
        ]
        return np.mean(samples, axis=0) * coil_gain(anatomy, points)

    signal, heart = over_grid(grid, measure)
    if design.ghosts:  # phase encoding runs front to back, which lays the ghosts over the breast
        axis = 1 if design.plane == "axial" else 2
        for fraction in (0.25, 0.5, 0.75):
            signal += design.ghosts * rng.uniform(-1, 1) * np.roll(heart, round(fraction * grid.shape[axis]), axis)
    if design.noise:
        real, imaginary = design.noise * GLAND_SIGNAL * rng.standard_normal((2, *grid.shape), np.float32)
        signal = np.sqrt((signal + real) ** 2 + imaginary**2)
    return np.rint(np.abs(signal) * (design.gain if phase else 1)).astype(np.int16)


def _fat_signal(anatomy: Patient, points: np.ndarray) -> np.ndarray:
    suppression = anatomy.design.fat_suppression
    if suppression != "failed":
        return np.full(points.shape[1], FAT_SUPPRESSED if suppression == "on" else FAT_BRIGHT, np.float32)
    patch = anatomy.bases[anatomy.design.sides[0]] + anatomy.radii_mm * [0.6, -0.3, 0.3]
    distance2 = ((points - patch.astype(np.float32)[:, None]) ** 2).sum(0) / float(0.7 * anatomy.radii_mm[0]) ** 2
    return FAT_SUPPRESSED + (FAT_BRIGHT - FAT_SUPPRESSED) / (1 + distance2**3)
