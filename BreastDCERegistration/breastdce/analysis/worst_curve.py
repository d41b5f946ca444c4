"""The most suspicious curve in a region, which BI-RADS asks for. Noise alone would give one somewhere."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from breastdce.analysis.kinetics import DELAYED_TYPES, CurveType, delayed_type
from breastdce.analysis.time_curves import Curve, pooled
from breastdce.analysis.timing import Timing
from breastdce.image.grid import Grid
from breastdce.image.selection import Selection, widened
from breastdce.settings.analysis import AnalysisSettings

BLOCK_MM, LEAST_FILLED = 4.0, 0.75
SHARED_NOISE = 1.5  # scanners interpolate, so a block's mean is this much noisier than that of independent voxels
SPARE_SIGMAS = 1.0
LEAST_ERROR = 0.03  # of the signal, from interpolation and motion


class WorstSpot(NamedTuple):
    kind: CurveType  # that of the mean curve, or a worse one that some block shows beyond doubt
    block: Selection | None = None  # the one that washes out most, or rises least


def worst_spot(
    voxels: np.ndarray,
    core: Selection,
    curve: Curve,
    grid: Grid,
    noise: float,
    timing: Timing,
    settings: AnalysisSettings,
) -> WorstSpot:
    """`voxels` is `[phase, voxel]`, and `curve` their mean."""
    mean_type = curve.curve_type(timing, settings)
    if mean_type not in DELAYED_TYPES or timing.late is None:
        return WorstSpot(mean_type)
    size = np.minimum(
        np.maximum(2 * np.round(BLOCK_MM / grid.spacing_mm / 2 - 0.45) + 1, (1, 3, 3)), grid.shape
    ).astype(int)
    signal = pooled(voxels, timing)
    rows = np.array([signal[: timing.baselines].mean(0), signal[curve.turn(timing, settings)], signal[timing.late]])
    seen, boxes = ~np.isnan(rows).any(0), np.zeros((4, *core.mask.shape), np.float32)
    boxes[:, core.mask] = np.where(seen, [*rows, seen], 0)
    *sums, filled = ndimage.uniform_filter(boxes, (1, *size), mode="constant")
    blocks = filled >= LEAST_FILLED
    pre, early, late = (each[blocks] / filled[blocks] for each in sums)
    if not (enhancing := (100 * (early - pre) >= settings.initial_percent * pre) & (early > 0)).any():
        return WorstSpot(mean_type)
    error = SHARED_NOISE * noise * np.sqrt(2 / (size.prod() * filled[blocks]))
    sigmas = np.sqrt(2 * np.log(1 + blocks.sum() / size.prod())) + SPARE_SIGMAS
    at_best = late + sigmas * error + LEAST_ERROR * early
    types = delayed_type(pre, early, at_best, settings)[enhancing]
    centre = np.argwhere(blocks)[enhancing][(at_best[enhancing] / early[enhancing]).argmin()] + core.corner
    box = widened(tuple(slice(at, at + 1) for at in centre.tolist()), size // 2, grid.shape)
    return WorstSpot(CurveType(max(int(types.max()), mean_type)), Selection.in_box(box, core.on(box)))
