"""Where one image's anatomy lies in another, wherever their headers put them.

Edges are compared by their direction alone (Haber and Modersitzki 2006), which no contrast changes. Skin and chest
wall decide most. Every shift is tried at once, by FFT.
"""

import numpy as np
from scipy import fft, ndimage

from breastdce.image.grid import Grid
from breastdce.image.pyramid import Pyramid
from breastdce.image.separable import along_axes, gaussian_matrix
from breastdce.transform.bspline import SplineField
from breastdce.transform.warp import resample

F32 = np.float32
EDGE_VOXEL_MM, STEP_MM, POOLING_MM = 4.0, 8.0, 6.0
FAINT_EDGE = 0.06  # in log signal for each voxel
LEAST_OVERLAP = 0.3  # of the edges in the image that has fewer
RIVAL, MOST_RIVALS, APART_MM = 0.6, 3, 30.0  # a lesser peak is tried too if it has this share of the best score


def likely_shifts_mm(fixed: Pyramid, moving: Pyramid, reach_mm: float) -> list[np.ndarray]:
    """From a point of `fixed` to the same anatomy in `moving`, along the fixed axes. The likeliest comes first."""
    axes_lps = fixed.grid.axes_lps
    (first, first_origin), (second, second_origin) = (_edges(image, axes_lps) for image in (fixed, moving))
    shape = [fft.next_fast_len(a + b - 1, real=True) for a, b in zip(first.shape[1:], second.shape[1:], strict=True)]
    one, other = (fft.rfftn(each, shape, (1, 2, 3)) for each in (first, second))
    one = one.conj()
    products = [(one[2:] * other[2:]).sum(0), one[1] * other[0], one[0] * other[1]]
    agreement, in_first, in_second = fft.irfftn(np.array(products), shape, (1, 2, 3))
    shared = np.sqrt(np.maximum(in_first, 1e-3) * np.maximum(in_second, 1e-3))
    overlap = np.minimum(shared / min(first[1].sum(), second[1].sum()), 1)
    lags = [
        np.where(np.arange(n) < own, np.arange(n), np.arange(n) - n)
        for n, own in zip(shape, second.shape[1:], strict=True)
    ]
    shifts_mm = STEP_MM * np.stack(np.meshgrid(*lags, indexing="ij"), -1) + (second_origin - first_origin) @ axes_lps
    allowed = (overlap > LEAST_OVERLAP) & (np.linalg.norm(shifts_mm, axis=-1) <= reach_mm)
    score = np.where(allowed, agreement / shared * np.sqrt(overlap), 0)
    is_peak = score == ndimage.maximum_filter(score, 2 * round(APART_MM / STEP_MM) + 1, mode="wrap")
    is_peak &= score > RIVAL * max(score.max(), 0)
    return list(shifts_mm[is_peak][np.argsort(-score[is_peak])][:MOST_RIVALS])


def _edges(image: Pyramid, axes_lps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """On a coarse grid with these axes: where there is data, how much edge, and its direction; and the origin."""
    level = image.level(EDGE_VOXEL_MM)
    corners_mm = (
        level.grid.index_to_lps(np.array(list(np.ndindex(2, 2, 2))) * (np.array(level.grid.shape) - 1)) @ axes_lps
    )
    shape = tuple((np.ptp(corners_mm, axis=0) // EDGE_VOXEL_MM + 2).astype(int).tolist())
    grid = Grid(shape, np.full(3, EDGE_VOXEL_MM), axes_lps @ corners_mm.min(0), axes_lps)
    values, valid = resample(level.values, level.grid, SplineField.zero(grid))
    if not level.whole:
        valid &= resample(level.valid, level.grid, SplineField.zero(grid))[0] > 0.9
    values = np.maximum(values, 0)
    gradient = np.array(np.gradient(np.log1p(values / F32(0.1 * np.percentile(values, 99) + 1e-20))))
    k, j, i = gradient * valid / np.sqrt((gradient**2).sum(0) + F32(FAINT_EDGE**2) * 9)
    # The five free parts of the direction's outer product, less its trace, scaled so that their dot product is its own.
    parts = [
        (k * k - j * j) / 2**0.5,
        (k * k + j * j - 2 * i * i) / 6**0.5,
        *(2**0.5 * np.array([k * j, k * i, j * i])),
    ]
    pooling = [gaussian_matrix(np.arange(0, at[-1] + 1, STEP_MM), at, POOLING_MM) for at in grid.positions_mm]
    valid_share, *directions = along_axes(np.array([valid, *parts], F32), pooling)
    return np.array([valid_share, np.square(directions).sum(0), *directions]), grid.origin_lps
