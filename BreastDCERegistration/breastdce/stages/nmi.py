"""B-spline registration by normalised mutual information: the conventional method that starts Zheng 2007.

NMI is (H(fixed) + H(warped)) / H(fixed, warped), over the whole image. It is raised by Fisher scoring: the slope of
NMI at each voxel comes from the joint histogram, and the mean square of that slope stands in for the curvature. Each
step is then a least-squares problem, and a few of them do the work of hundreds of steps along the gradient.
"""

from __future__ import annotations

import numpy as np
from scipy import ndimage
from scipy.special import entr

from breastdce.bspline import SplineField
from breastdce.progress import Progress
from breastdce.pyramid import Level
from breastdce.stages.descent import descend, slopes_of
from breastdce.warp import warp

BINS = 128
TOP_PERCENTILE = 99.8  # brighter voxels share the last bin


def register_by_nmi(
    fixed: Level, moving: Level, field: SplineField, *, bending: float, steps: int, progress: Progress
) -> SplineField:
    """Improve `field`. Moving the warped image one way is taken as moving the fixed one the other way."""
    fixed_bin, moving_bin = _bin_width(fixed.values), _bin_width(moving.values)
    columns = _binned(fixed.values, fixed_bin)
    slopes = slopes_of(fixed.values / fixed_bin, fixed.grid, field)
    for done in range(steps):
        progress(done / steps)
        warped, weight = warp(moving, field)
        weight *= fixed.valid
        rows = _binned(warped, moving_bin)
        cells = rows * BINS + columns
        counts = np.bincount(cells.ravel(), weight.ravel(), BINS * BINS).reshape(BINS, BINS)
        if counts.sum() < 1:
            break
        score, information = _score_and_information(counts)
        residual = (score / information[:, None]).take(cells)
        field = descend(field, fixed.grid, slopes, residual, weight * information.take(rows), bending)
    return field


def _bin_width(values: np.ndarray) -> np.float32:
    return np.float32(max(np.percentile(values, TOP_PERCENTILE), 1e-3 * values.max(), 1e-20) / (BINS - 1))


def _binned(values: np.ndarray, width: np.float32) -> np.ndarray:
    return np.clip(values / width + np.float32(0.5), 0, BINS - 1).astype(np.intp)


def _score_and_information(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How fast NMI rises, up to a factor, as a voxel moves along a row; and each row's mean square of that."""
    parzen = BINS / np.clip(4 * np.cbrt(counts.sum()), 16, BINS)  # the fewer the voxels, the wider the window
    joint = ndimage.gaussian_filter(counts / counts.sum(), parzen) + 1e-3 / BINS**2
    nmi = (entr(joint.sum(0)).sum() + entr(joint.sum(1)).sum()) / entr(joint).sum()
    score = ndimage.gaussian_filter(nmi * np.log(joint) - np.log(joint.sum(0)), parzen, order=(0, 1))
    squares, members = ndimage.gaussian_filter1d([(counts * score**2).sum(1), counts.sum(1)], parzen)
    information = squares / (members + 1e-9) + 1e-3 / BINS**2
    return score.astype(np.float32), information.astype(np.float32)
