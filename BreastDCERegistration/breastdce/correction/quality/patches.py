"""Whether the tissue in and around an enhancing region lines up, by searching for small patches of it.

A least-squares shift sees only about a voxel, and leaves uptake out. So a lesion that has moved by itself, within
a breast that lay still, shows only in this: its patch of the reference matches clearly better somewhere else.
"""

import numpy as np
from scipy import fft

from breastdce.image.grid import Grid
from breastdce.image.pyramid import BASE_MM, Pyramid
from breastdce.image.separable import blurred
from breastdce.transform.protocol import Transform
from breastdce.transform.warp import sample

F32 = np.float32

DETAIL_MM, SCALE_MM = 2.5, 3.0  # what is finer than the first is compared, scaled to one strength over the second
WINDOW_MM = 4.5  # the sigma of a patch
REACH_MM = 9.0
CHANCE_SIGMAS = 2.5  # some shift scores this well even where uptake has left nothing to match
MOST_PATCHES, APART_MM = 7, (6.0, 9.0)  # in one region; at least the first from one another, and best the second


def largest_lead(fixed: Pyramid, moving: Pyramid, motion: Transform | None, region_lps: np.ndarray) -> float:
    """How much better a patch of the region correlates after a further shift, at the most."""
    reference, acquired = fixed.level(BASE_MM), moving.level(BASE_MM)
    grid, leads = reference.grid, []
    reach, half = (np.ceil(mm / grid.spacing_mm).astype(int) for mm in (REACH_MM, 2.2 * WINDOW_MM))
    reach = np.minimum(reach, np.array(grid.shape) - 1) * [not fixed.slicewise, 1, 1]
    for centre in np.round(grid.lps_to_index(_centres_lps(region_lps))).astype(int):
        low, high = np.maximum(centre - half - reach, 0), np.minimum(centre + half + reach + 1, grid.shape)
        box = tuple(map(slice, low, high))
        local, moved = grid.cropped(box), acquired.values[box]
        if motion is not None:
            index = np.mgrid[box] + motion.on(local) / grid.spacing_mm[:, None, None, None]
            moved = sample(acquired.values, index.astype(F32))
        profiles = [
            np.exp(-(((at - at[middle]) / WINDOW_MM) ** 2) / 2)
            for at, middle in zip(local.positions_mm, centre - low, strict=True)
        ]
        weight = np.einsum("k,j,i->kji", *profiles).astype(F32) * reference.valid[box]
        scores = _correlations(_unit_detail(reference.values[box], local), _unit_detail(moved, local), weight, reach)
        leads.append(scores.max() - max(scores[tuple(reach)], CHANCE_SIGMAS * scores.std()))
    return float(max(leads))


def _centres_lps(region_lps: np.ndarray) -> np.ndarray:
    centres = [region_lps[np.linalg.norm(region_lps - region_lps.mean(0), axis=1).argmin()]]
    while len(centres) < MOST_PATCHES:
        apart_mm = np.linalg.norm(region_lps[:, None] - centres, axis=2).min(1)
        if apart_mm.max() < APART_MM[0]:
            break
        centres.append(region_lps[np.abs(apart_mm - APART_MM[1]).argmin()])
    return np.array(centres)


def _unit_detail(values: np.ndarray, grid: Grid) -> np.ndarray:
    detail = values - blurred(values, grid, DETAIL_MM)
    variance = blurred(detail**2, grid, SCALE_MM)
    return detail / np.sqrt(variance + np.median(variance) + F32(1e-20))


def _correlations(fixed: np.ndarray, moved: np.ndarray, weight: np.ndarray, reach: np.ndarray) -> np.ndarray:
    """For each shift of `moved` by up to `reach` voxels."""
    shape = [fft.next_fast_len(int(count), real=True) for count in fixed.shape + reach]
    lags = np.ix_(*(np.arange(-far, far + 1) for far in reach))
    products, squares = (
        fft.irfftn(fft.rfftn(first, shape).conj() * fft.rfftn(second, shape), shape)[lags]
        for first, second in ((weight * fixed, moved), (weight, moved**2))
    )
    squares = np.maximum(squares, 0.5 * squares[tuple(reach)])  # a shift out of the image leaves few voxels
    return products / np.sqrt((squares + 1e-6) * ((weight * fixed**2).sum() + 1e-6))
