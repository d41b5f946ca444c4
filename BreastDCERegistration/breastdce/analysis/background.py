"""The rise in signal that the breast would show with no lesion in it.

Normal gland enhances everywhere alike, in proportion to its own signal. Suppressed fat may drift, but smoothly. What
is left over is a lesion, a vessel or skin.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from breastdce.image.grid import Grid
from breastdce.image.map import Map
from breastdce.image.separable import blurred

F32 = np.float32

SKIN_MM, UNDER_SKIN_MM = (1.5, 4.0), (5.0, 12.0)  # the second layer is mostly fat, even in a dense breast
BRIGHT_SKIN, DARK_GLAND = 1.2, 0.8  # against that fat
FAT_MM = 12.0
LEAST_CONTRAST = 1.8  # between fat and gland
VOTE_MM, LEAST_VOTE_ML, FEWEST_VOTES = 12.0, 0.15, 8
LEAST_SPREAD_MM = 55.0  # anything smaller is a mass, and no background
HIGHEST_CEILING, MOST_TAKEN_OFF = 1.0, 0.8  # what enhances much more is always listed
MARKED = 0.5
DRIFT_MM, MOST_DRIFT = 7.0, 1.5  # the second is in units of the fat's own signal
DARK_FAT = 0.5  # of the gland's signal. Where fat is brighter, a lesion could pass for it.


@dataclass(frozen=True, eq=False)
class Tissue:
    """Fat and gland before contrast."""

    fat: Map  # the signal of each, under the coil's shading
    gland: Map
    fat_suppressed: bool | None  # None if the image does not show it

    @classmethod
    def of(cls, pre: np.ndarray, grid: Grid, shading: np.ndarray, depth_mm: np.ndarray, inside: np.ndarray) -> Tissue:
        """If the fat under the skin is suppressed, then the skin or the gland is much brighter."""
        even = pre / shading
        deep = _or_else(inside & (depth_mm > UNDER_SKIN_MM[0]), inside)
        layer = _or_else(deep & (depth_mm < UNDER_SKIN_MM[1]), deep)
        fat = max(float(np.median(even[layer])), 1e-10)
        skin = np.median(even[_or_else(inside & (depth_mm > SKIN_MM[0]) & (depth_mm < SKIN_MM[1]), layer)]) / fat
        low, high = (np.percentile(even[deep], [2, 98]) / fat).tolist()
        suppressed = True if high > LEAST_CONTRAST or skin > BRIGHT_SKIN else False if low < DARK_GLAND else None
        ratio = float(np.clip(low, 0.3, 1 / LEAST_CONTRAST)) if not suppressed else max(high, LEAST_CONTRAST)
        local = np.full(grid.shape, fat, F32)
        for _ in range(1 if ratio > 1 else 3):  # bright fat follows the shading better than any stiff field
            is_fat = deep & ((even / local - 1) / F32(ratio - 1) < 0.4)
            local += _mean_nearby(even - local, is_fat, grid, FAT_MM)
        gland = shading * F32(fat * ratio) if ratio > 1 else shading * local * F32(ratio)
        return cls(
            Map(grid, shading * np.maximum(local, F32(fat / 10))), Map(grid, np.maximum(gland, 1e-20)), suppressed
        )

    def parts(self, pre: np.ndarray, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
        """The share of each voxel that is gland, and the part of its signal that is not fat's."""
        fat, gland = (each.values if grid is each.grid else each.on(grid) for each in (self.fat, self.gland))
        share = np.clip((pre - fat) / (gland - fat + F32(1e-30)), 0, 1)
        return share, np.maximum(pre - (1 - share) * fat, 0)


class Uptake(NamedTuple):
    """Of normal gland, as fractions of its signal."""

    typical: float
    of_water: float  # against the part of the signal that is not fat's
    ceiling: float  # of the brightest
    calm: float  # of the least enhancing

    def without_tumour(self, others: Sequence[Uptake]) -> Uptake:
        """Marked uptake that spares much of the gland, and that no other breast shares, is a large tumour's."""
        is_shared = any(other.typical > self.typical / 2 for other in others)
        is_tumour = self.typical > MARKED and self.calm < self.typical / 4 and not is_shared
        return Uptake(*[self.calm] * 4) if is_tumour else self


@dataclass(frozen=True, eq=False)
class Background:
    """Of one phase."""

    tissue: Tissue
    uptake: Map  # of the gland, as a fraction of its signal
    drift: Map  # the rise of pure fat

    def excess(self, pre: np.ndarray, post: np.ndarray, grid: Grid) -> np.ndarray:
        """The rise beyond the background's. It is in proportion to the share of a voxel that a lesion fills."""
        share, water = self.tissue.parts(pre, grid)
        uptake, drift = (each.values if grid is each.grid else each.on(grid) for each in (self.uptake, self.drift))
        return post - pre - uptake * water - drift * (1 - share)


def gland_votes(gland: np.ndarray, grid: Grid) -> np.ndarray | None:
    """A block's number for each voxel of the mask, or 0 if the block holds little. So a mass has few votes.

    None if the gland is no more than a mass.
    """
    index = np.argwhere(gland)
    _, blocks = np.unique((index * grid.spacing_mm // VOTE_MM).astype(int) @ [10**6, 10**3, 1], return_inverse=True)
    thickness = min(1, grid.shape[0] * grid.spacing_mm[0] / VOTE_MM)
    votes = np.bincount(blocks) * grid.voxel_ml > LEAST_VOTE_ML * thickness
    if (
        votes.sum() < FEWEST_VOTES
        or np.median(np.ptp(index[votes[blocks]], axis=0) * grid.spacing_mm) < LEAST_SPREAD_MM
    ):
        return None
    return (votes.cumsum() * votes)[blocks]


def gland_uptake(rise: np.ndarray, water: np.ndarray, signal: np.ndarray, blocks: np.ndarray) -> Uptake:
    """From voxels of gland."""
    ratio, counts = rise / signal, np.bincount(blocks)[1:]
    means, squares, rises, waters = (np.bincount(blocks, each)[1:] / counts for each in (ratio, ratio**2, rise, water))
    spreads = np.sqrt(np.maximum(squares - means**2, 0))
    calm, typical = np.percentile(means, [15, 50]).clip(0).tolist()
    median, high = np.percentile(means + spreads, [50, 80]).clip(0).tolist()
    ceiling = min(high, 2 * median + 0.15, HIGHEST_CEILING)
    of_water = float(np.clip(np.median(rises / np.maximum(waters, 1e-20)), 0, min(1.2 * ceiling, MOST_TAKEN_OFF)))
    return Uptake(typical, of_water, ceiling, calm)


def fat_drift(rise: np.ndarray, is_fat: np.ndarray, tissue: Tissue) -> Map:
    grid, fat = tissue.fat.grid, tissue.fat.values
    is_dark = is_fat & (fat < DARK_FAT * tissue.gland.values)
    return Map(grid, _mean_nearby(np.minimum(np.maximum(rise, -fat), MOST_DRIFT * fat), is_dark, grid, DRIFT_MM))


def _mean_nearby(values: np.ndarray, where: np.ndarray, grid: Grid, sigma_mm: float) -> np.ndarray:
    """It falls to 0 far from `where`."""
    return blurred(values * where, grid, sigma_mm) / (blurred(where, grid, sigma_mm) + F32(0.02))


def _or_else(mask: np.ndarray, otherwise: np.ndarray) -> np.ndarray:
    return mask if mask.any() else otherwise
