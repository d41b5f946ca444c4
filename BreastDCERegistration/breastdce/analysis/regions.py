"""Finding enhancing regions, the step that Hayton's abstract names and that motion would otherwise spoil.

The search runs on voxels of about 1.5 mm, where noise is low. A voxel is a candidate if it enhances enough, and half
as much as the brightest voxel near it: a bright vessel would otherwise look twice as wide as it is. Candidates
count where they lie more densely than in any vessel, which parts a mass from the vessels that feed it, or where they
form a small focus that stands alone. What counts gets its outline from the image's own voxels.
"""

import math
from dataclasses import replace

import numpy as np
from skimage import measure

from breastdce.analysis.kinetics import RISE_SIGMAS, Signals
from breastdce.analysis.selection import Selection, shifted, widened
from breastdce.analysis.tissue import Breast, noise_of, refined
from breastdce.analysis.tumour import block_sums
from breastdce.image.grid import Grid
from breastdce.image.neighbours import local_maximum, nearest
from breastdce.image.pyramid import Pyramid
from breastdce.image.separable import blurred
from breastdce.settings.analysis import AnalysisSettings

WORKING_MM = 1.5
NEAR_MM = 3.0
# In suppressed fat, a drift of the scanner is enough for 70 %. So a candidate must also rise by, and reach, these
# fractions of the breast's bright signal.
LEAST_RISE, LEAST_SIGNAL = 0.22, 0.55
SKIN_MM = 4.0  # from the breast's outline, which runs a little outside the skin
LEAST_IN_BREAST = 1 / 3
LONGEST_FOCUS_MM = 14.0
BALL_MM = 4.5  # thicker than the bulges of vessels
# Blurs that join a vessel's beads again, each with the share of the peak down to which a focus is followed.
TRACINGS = ((1.5, 0.25), (2.0, 0.4))


def find_regions(signals: Signals, breast: Breast, settings: AnalysisSettings) -> list[Selection]:
    """The regions, from the one that takes up most contrast to the one that takes up least.

    `signals.valid` need cover only the pre-contrast and the early phase; the late one may be 0 where it has no data.
    """
    search = _Search(signals, breast, settings)
    outlines = [search.outlined(piece) for piece in _pieces(search.wanted_voxels()) if search.lies_in_breast(piece)]
    fewest = 0.8 * _fewest_voxels(breast.grid, settings.region_width_mm)  # less if it falls badly among the voxels
    wide = [each for each in outlines if each.mask.sum() >= fewest]
    return sorted(wide, key=lambda region: -_uptake(signals, region))


class _Search:
    def __init__(self, signals: Signals, breast: Breast, settings: AnalysisSettings) -> None:
        self._signals, self._breast, self._settings = signals, breast, settings
        pre, early = (Pyramid(each[breast.box], breast.grid).level(WORKING_MM) for each in (signals.pre, signals.early))
        self._grid, self._rise = grid, rise = pre.grid, early.values - pre.values
        if signals.valid is not None:
            rise *= ~local_maximum(nearest(~signals.valid[breast.box], breast.grid, grid), (0, 1, 1))
        self._inside = breast.mask(grid)
        self._near_vox = np.round(NEAR_MM / grid.spacing_mm).astype(int)
        noise, bright = noise_of(rise[::2, ::4], self._inside[::2, ::4]), breast.bright(signals.pre)
        self._candidates = (
            (rise * 100 >= pre.values * settings.enhancement_percent)
            & (rise > max(RISE_SIGMAS * noise, LEAST_RISE * bright))
            & (early.values > LEAST_SIGNAL * bright)
            & (rise * 2 >= local_maximum(rise, self._near_vox))
            & breast.mask(grid, margin_vox=3)
            & (breast.skin_depth_mm().on(grid) > SKIN_MM)
        )

    def wanted_voxels(self) -> np.ndarray:
        """The candidates that are worth listing, and the voxels that touch them."""
        grid, candidates = self._grid, self._candidates
        dense = np.logical_or.reduce([blurred(candidates, grid, mm) > least for mm, least in _densities(grid)])
        wanted = candidates & local_maximum(candidates & dense, self._near_vox)
        for piece in _pieces(candidates & ~wanted, _fewest_voxels(grid, self._settings.region_width_mm) / 2):
            if self._is_focus(piece):
                wanted[piece.box] |= piece.mask
        return local_maximum(wanted, (1, 1, 1))

    def _is_focus(self, piece: Selection) -> bool:
        """Whether a small piece is a body of its own, and not one of the beads into which voxels break a vessel."""
        grid = self._grid
        if (grid.spacing_mm * piece.mask.shape).max() > LONGEST_FOCUS_MM:
            return False
        box = widened(piece.box, 2 / 3 * LONGEST_FOCUS_MM / grid.spacing_mm, grid.shape)
        rise = self._rise[box] - np.median(self._rise[box])
        peak = int(np.where(piece.on(box), rise, -np.inf).argmax())
        if rise.flat[peak] <= 0:
            return False
        axes_mm, solidity = _shape_around(peak, rise >= rise.flat[peak] / 2, grid)
        thin_mm, wide_mm, long_mm = axes_mm[[0, -2, -1]]
        voxel_mm = 1.3 * grid.spacing_mm.max()  # the longest side of one, as `_shape_around` measures it
        if wide_mm < 0.9 * self._settings.region_width_mm or long_mm > 2 * max(thin_mm, voxel_mm):
            return False
        if thin_mm >= max(BALL_MM, voxel_mm) and long_mm <= 1.5 * thin_mm and solidity >= 0.75:
            return True  # a solid ball, whether or not a vessel runs into it
        for sigma_mm, share in TRACINGS:
            smooth = blurred(rise, grid.cropped(box), sigma_mm)
            level = smooth.flat[peak]
            if level <= 0 or _shape_around(peak, smooth >= share * level, grid)[0][-1] > LONGEST_FOCUS_MM:
                return False
        return True

    def lies_in_breast(self, piece: Selection) -> bool:
        return bool(piece.of(self._inside).mean() >= LEAST_IN_BREAST)

    def outlined(self, piece: Selection) -> Selection:
        """The voxels of the image that enhance within a piece.

        Voxels picked for a high early signal would owe it partly to noise, and seem to wash out. So the late phase
        has an equal say, and a voxel may also pass on the strength of its neighbours.
        """
        breast, percent = self._breast, self._settings.enhancement_percent
        box = refined(piece.box, self._grid, breast.grid)
        near = nearest(piece.mask, self._grid.cropped(piece.box), breast.grid.cropped(box))
        box = shifted(box, breast.box)
        part = replace(self._signals, noise=0.0).cropped(box)
        around = Signals(block_sums(part.pre), block_sums(part.early))
        mask = near & part.measurable() & (part.enhancing(percent) | around.enhancing(percent))
        rise = part.early - part.pre
        if part.late is not None and part.late[mask].all():
            rise += np.maximum(part.late - part.pre, 0)
        typical = np.percentile(rise[mask], 75) if mask.any() else 0
        return Selection.in_box(box, mask & (2 * rise >= typical))


def _shape_around(voxel: int, mask: np.ndarray, grid: Grid) -> tuple[np.ndarray, float]:
    """The rising axes of the ellipsoid that spreads as the mask's piece at a voxel does, and how well it is filled."""
    labels = measure.label(mask)
    deep = np.greater(grid.shape, 1)  # in a single slice, it is an ellipse
    steps_mm = grid.spacing_mm[deep]
    points_mm = np.argwhere(labels == labels.flat[voxel])[:, deep] * steps_mm
    spread_mm2 = np.cov(points_mm.T, bias=True) + np.diag(steps_mm**2 / 12)
    axes_mm = 2 * np.sqrt((len(steps_mm) + 2) * np.linalg.eigvalsh(spread_mm2))
    return axes_mm, len(points_mm) * steps_mm.prod() / _ellipsoid_size(axes_mm)


def _ellipsoid_size(axes: np.ndarray) -> float:
    """The volume for three axes, and the area for two."""
    return float(axes.prod()) * math.pi / (2 * len(axes))


def _densities(grid: Grid) -> list[tuple[float, float]]:
    """Gaussian sigmas in mm, each with the share of candidates that no vessel reaches there.

    A ball of 7 mm passes the first; a rim 2 mm thick, or clumps that fill a quarter of their space, the second. In
    a single slice a vessel fills more of its surroundings.
    """
    return [(2.0, 0.7), (4.0, 0.4)] if 1 in grid.shape else [(2.0, 0.55), (4.0, 0.21)]


def _pieces(mask: np.ndarray, fewest_voxels: float = 0) -> list[Selection]:
    regions = measure.regionprops(measure.label(mask))
    return [Selection.in_box(region.slice, region.image) for region in regions if region.num_pixels >= fewest_voxels]


def _fewest_voxels(grid: Grid, width_mm: float) -> float:
    """About how many voxels a ball of this width fills, or a disc in a single slice."""
    return _ellipsoid_size(np.maximum(width_mm / grid.spacing_mm, 1)[np.greater(grid.shape, 1)])


def _uptake(signals: Signals, region: Selection) -> float:
    pre, early = (region.of(values).sum(dtype=float) for values in (signals.pre, signals.early))
    return float(early - pre)
