"""B-spline registration by normalised mutual information: the conventional method that starts Zheng 2007.

NMI is (H(fixed) + H(warped)) / H(fixed, warped), over the whole image. It is raised by Fisher scoring: the gradient of
NMI at each voxel comes from the joint histogram, and the mean square of that gradient stands in for the curvature. Each
step is then a least-squares problem, and a few of them do the work of hundreds of steps along the gradient.
"""

import numpy as np
from scipy import ndimage
from scipy.special import entr

from breastdce.image.pyramid import Level
from breastdce.progress import Progress
from breastdce.registration.deenhance.descent import Misfit, descend, image_gradient
from breastdce.transform.bspline import SplineField
from breastdce.transform.warp import warp

BINS = 128
TOP_PERCENTILE = 99.8  # brighter voxels share the last bin


def register_by_nmi(
    fixed: Level, moving: Level, field: SplineField, *, bending: float, steps: int, progress: Progress
) -> SplineField:
    """Improve `field`.

    Each step is the mean of moving the warped image one way and the fixed image the other. Either alone would
    distort even two equal images, to sharpen their histogram. Steps overshoot where the images match exactly,
    so a start that they only made worse is kept.
    """
    fixed_bin, moving_bin = _bin_width(fixed.values), _bin_width(moving.values)
    columns = _binned(fixed.values, fixed_bin)
    fixed_gradient = image_gradient(fixed.values / fixed_bin, fixed.grid, field)
    start, reached = field, []
    for done in range(steps):
        progress(done / steps)
        warped, weight = warp(moving, field)
        weight *= fixed.valid
        rows = _binned(warped, moving_bin)
        cells = rows * BINS + columns
        counts = np.bincount(cells.ravel(), weight.ravel(), BINS * BINS).reshape(BINS, BINS)
        if counts.sum() < 1:
            break
        reached.append(_nmi(counts / counts.sum()))
        warped_gradient = image_gradient(warped / moving_bin, fixed.grid, field)
        score, information = _score_and_information(counts)
        counter_score, counter_information = _score_and_information(counts.T)
        misfits = [
            Misfit(fixed_gradient, score.take(cells), weight * information.take(rows)),
            Misfit(warped_gradient, (-counter_score.T).take(cells), weight * counter_information.take(columns)),
        ]
        field = descend(field, fixed.grid, misfits, 2 * bending)
    return start if reached and reached[-1] < reached[0] else field


def _nmi(joint: np.ndarray) -> float:
    return (entr(joint.sum(0)).sum() + entr(joint.sum(1)).sum()) / max(entr(joint).sum(), 1e-12)


def _bin_width(values: np.ndarray) -> np.float32:
    return np.float32(max(np.percentile(values, TOP_PERCENTILE), 1e-3 * values.max(), 1e-20) / (BINS - 1))


def _binned(values: np.ndarray, width: np.float32) -> np.ndarray:
    return np.clip(values / width + np.float32(0.5), 0, BINS - 1).astype(np.intp)


def _score_and_information(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each cell, how many bins along its row NMI would move a voxel; and for each row, the curvature of NMI."""
    parzen = BINS / np.clip(4 * np.cbrt(counts.sum()), 16, BINS)  # the fewer the voxels, the wider the window
    joint = ndimage.gaussian_filter(counts / counts.sum(), parzen) + 1e-3 / BINS**2
    score = ndimage.gaussian_filter(_nmi(joint) * np.log(joint) - np.log(joint.sum(0)), parzen, order=(0, 1))
    squares, members = ndimage.gaussian_filter1d([(counts * score**2).sum(1), counts.sum(1)], parzen)
    information = squares / (members + 1e-9) + 1e-3 / BINS**2
    return (score / information[:, None]).astype(np.float32), information.astype(np.float32)
