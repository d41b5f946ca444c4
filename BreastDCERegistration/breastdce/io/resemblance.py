"""What coarse copies of two volumes say: whether they can be phases of one exam, and which has more contrast agent."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import fft, ndimage

from breastdce.image.grid import Grid

VOXEL_MM, FEWEST_VOXELS, MOST_VOXELS = 3.0, 32, 64  # of a thumbnail, along an axis
TISSUE_FRACTION = 0.1  # of the bright signal; darker voxels are air or noise
FARTHEST_SHIFT_MM = 30.0
TEXTURE_SIGMAS_VOX = (0.7, 2.0)
LEAST_CORRELATION = 0.3  # real phases give 0.49 or more with 15 mm of motion, a T2 scan 0.21, another patient 0.09
PLAUSIBLE_GAIN = (0.8, 1.25)  # real exams with one gain give 1.0 to 1.1, and a subtraction 0.1
ENHANCING_SHARE = 0.03  # of the tissue
UNLIKE = "shows other anatomy or another contrast"


@dataclass(frozen=True, eq=False)
class Thumbnail:
    grid: Grid
    values: np.ndarray  # with air at 0

    @classmethod
    def of(cls, grid: Grid, values: np.ndarray) -> Thumbnail:
        shape = np.array(grid.shape)
        steps = np.minimum(np.round(VOXEL_MM / grid.spacing_mm), shape // FEWEST_VOXELS)
        steps = np.maximum(steps, -(-shape // MOST_VOXELS)).astype(int)
        for axis, step in enumerate(steps):
            turned = np.moveaxis(values, axis, 0)[: shape[axis] // step * step]
            with np.errstate(all="ignore"):
                means = turned.reshape(-1, step, *turned.shape[1:]).mean(axis=1, dtype=np.float32)
            values = np.moveaxis(means, 0, axis)
        values = np.nan_to_num(values, posinf=0, neginf=0)
        coarse = Grid(values.shape, grid.spacing_mm * steps, grid.index_to_lps((steps - 1) / 2), grid.axes_lps)
        return cls(coarse, values - min(np.percentile(values, 2), 0))

    def on(self, grid: Grid) -> Thumbnail:
        if grid.matches(self.grid):
            return self
        index = self.grid.lps_to_index(grid.index_to_lps(np.moveaxis(np.indices(grid.shape), 0, -1)))
        return Thumbnail(grid, ndimage.map_coordinates(self.values, np.moveaxis(index, -1, 0), order=1, mode="nearest"))

    @cached_property
    def texture(self) -> np.ndarray:
        """Local detail, of like strength everywhere under the skin, so that no outline or bright organ dominates."""
        fine, coarse = (ndimage.gaussian_filter(self.values, sigma) for sigma in TEXTURE_SIGMAS_VOX)
        inner = ndimage.minimum_filter(tissue_in(self.values), 3)
        detail = np.sign(fine - coarse) * inner
        detail -= inner * detail.sum() / max(inner.sum(), 1)
        return detail / max(float(np.linalg.norm(detail)), 1e-9)


@dataclass(frozen=True)
class Resemblance:
    """Of a second volume to a first, at the best shift."""

    correlation: float  # of their textures
    has_like_gain: bool
    uptake: float  # by how much of the mean signal the second's most changed tissue is brighter; negative if darker
    is_copy: bool

    @classmethod
    def of(cls, first: Thumbnail, second: Thumbnail) -> Resemblance:
        second, grid = second.on(first.grid), first.grid
        reach = np.minimum(FARTHEST_SHIFT_MM // grid.spacing_mm, np.array(grid.shape) // 4).astype(int)
        padded = [fft.next_fast_len(int(count), real=True) for count in grid.shape + reach]
        scores = fft.irfftn(fft.rfftn(first.texture, padded).conj() * fft.rfftn(second.texture, padded), padded)
        scores = scores[np.ix_(*(np.arange(-far, far + 1) for far in reach))]
        shift = np.array(np.unravel_index(scores.argmax(), scores.shape)) - reach
        a = ndimage.uniform_filter(first.values[tuple(slice(max(-by, 0), -by if by > 0 else None) for by in shift)], 3)
        b = ndimage.uniform_filter(second.values[tuple(slice(max(by, 0), by if by < 0 else None) for by in shift)], 3)
        if not (both := tissue_in(a) & tissue_in(b)).any():
            return cls(0.0, has_like_gain=False, uptake=0.0, is_copy=False)
        is_copy = np.array_equal(first.values, second.values)
        has_like_gain = is_plausible(gain_between(a, b)) or is_plausible(gain_between(b, a))
        return cls(float(scores.max()), has_like_gain, _uptake(a[both], b[both]), is_copy)

    @property
    def is_alike(self) -> bool:
        return self.correlation >= LEAST_CORRELATION


def tissue_in(values: np.ndarray) -> np.ndarray:
    return values > TISSUE_FRACTION * max(np.percentile(values, 99), 0)


def gain_between(before: np.ndarray, after: np.ndarray) -> float:
    """The ratio of signal in the quarter of the tissue that enhances least: fat, whether bright or suppressed."""
    tissue = tissue_in(before)
    return float(np.percentile(after[tissue] / before[tissue].astype(float), 25)) if tissue.any() else 1.0


def is_plausible(gain: float) -> bool:
    return PLAUSIBLE_GAIN[0] <= gain <= PLAUSIBLE_GAIN[1]


def _uptake(first: np.ndarray, second: np.ndarray) -> float:
    """Motion brightens as much as it darkens, and so cancels."""
    change = np.sort(second - first) / min(first.mean(), second.mean())
    count = max(round(ENHANCING_SHARE * change.size), 1)
    return float(change[-count:].mean() + change[:count].mean())
