"""The most suspicious curve in a region, which BI-RADS asks for. Noise alone would give one somewhere."""

import numpy as np
from scipy import ndimage

from breastdce.analysis.kinetics import DELAYED_TYPES, CurveType, delayed_type
from breastdce.analysis.selection import Selection
from breastdce.analysis.time_curves import Curve, pooled
from breastdce.analysis.timing import Timing
from breastdce.image.grid import Grid
from breastdce.settings.analysis import AnalysisSettings

BLOCK_MM, LEAST_FILLED = 4.0, 0.75
SHARED_NOISE = 1.5  # scanners interpolate, so a block's mean is this much noisier than that of independent voxels
SPARE_SIGMAS = 1.0
LEAST_ERROR = 0.03  # of the signal, from interpolation and motion


def worst_type(
    voxels: np.ndarray,
    core: Selection,
    curve: Curve,
    grid: Grid,
    noise: float,
    timing: Timing,
    settings: AnalysisSettings,
) -> CurveType:
    """That of the mean `curve`, or a worse one that some block shows beyond doubt. `voxels` is `[phase, voxel]`."""
    mean_type = curve.curve_type(timing, settings)
    if mean_type not in DELAYED_TYPES[1:] or timing.late is None:
        return mean_type
    size = np.minimum(
        np.maximum(2 * np.round(BLOCK_MM / grid.spacing_mm / 2 - 0.45) + 1, (1, 3, 3)), grid.shape
    ).astype(int)
    signal = pooled(voxels, timing)
    rows = np.array([signal[: timing.baselines].mean(0), signal[curve.turn(timing, settings)], signal[timing.late]])
    seen, boxes = ~np.isnan(rows).any(0), np.zeros((4, *core.mask.shape), np.float32)
    boxes[:, core.mask] = np.where(seen, [*rows, seen], 0)
    *sums, filled = ndimage.uniform_filter(boxes, (1, *size), mode="constant")
    if not (blocks := filled >= LEAST_FILLED).any():
        return mean_type
    pre, early, late = (each[blocks] / filled[blocks] for each in sums)
    error = SHARED_NOISE * noise * np.sqrt(2 / (size.prod() * filled[blocks]))
    sigmas = np.sqrt(2 * np.log(1 + blocks.sum() / size.prod())) + SPARE_SIGMAS
    types = delayed_type(pre, early, late + sigmas * error + LEAST_ERROR * early, settings)[
        100 * (early - pre) >= settings.initial_percent * pre
    ]
    return CurveType(max(int(types.max(initial=0)), mean_type))
