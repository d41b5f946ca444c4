"""A region's outline in the image's own voxels, and its volume to a fraction of one."""

import numpy as np
from scipy import ndimage

from breastdce.analysis.kinetics import Signals
from breastdce.analysis.outline import Outline, without_stalks
from breastdce.analysis.tissue import refined
from breastdce.analysis.working import Working
from breastdce.anatomy.region import AXILLAE, Part
from breastdce.image.grid import Grid
from breastdce.image.neighbours import local_maximum, nearest
from breastdce.image.selection import Selection, shifted, widened
from breastdce.image.separable import blurred

CLEAR_SIGMAS, SMOOTHING_MM = 6.0, 0.8  # a fainter region is blurred before it is outlined
ROOT_MM, SPARE_MM = 3.0, 0.3
LARGEST_ROOT_ML = 0.15
CORE = 0.75  # of the typical excess


def outlined(piece: Selection, signals: Signals, working: Working) -> Outline | None:
    """At half of the excess in its inside, where a voxel is half lesion. `piece` is on the working grid."""
    field, around = working.field, widened(piece.box, 1, working.grid.shape)
    inner = refined(around, working.grid, field.grid)
    grid, box = field.grid.cropped(inner), shifted(inner, field.box)
    near = nearest(piece.on(around) & (working.labels[around] != Part.INSIDE), working.grid.cropped(around), grid)
    part = signals.cropped(box)
    near = near if part.valid is None else near & part.valid
    excess = working.backgrounds[0].excess(part.pre, part.early, grid)
    bright = near & (excess > 0.5 * np.percentile(excess[near], 95)) if near.any() else near
    if not bright.any():
        return None
    if part.late is not None and part.late[bright].all():
        # Voxels picked for a high early signal would owe it partly to noise, and seem to wash out.
        late = working.backgrounds[1].excess(part.pre, part.late, grid)
        weight = np.float32(np.clip(late[bright].mean() / excess[bright].mean(), 0, 1))
        excess = (excess + weight * late) / (1 + weight)
    smooth = excess if excess[bright].mean() > CLEAR_SIGMAS * signals.noise else blurred(excess, grid, SMOOTHING_MM)
    mask = without_stalks(near & (2 * smooth >= np.percentile(smooth[bright], 60)), grid)
    if not mask.any():
        return None
    inside = ndimage.binary_erosion(mask, border_value=1)
    level = np.percentile(smooth[inside], 60) if inside.sum() >= 4 else np.percentile(smooth[mask], 90)
    mask = without_stalks(near & (2 * smooth >= level), grid)
    inside, reach = ndimage.binary_erosion(mask, border_value=1), ndimage.binary_dilation(mask)
    core = inside | (mask & (smooth >= CORE * level))
    if level <= 0 or not core.any():
        return None
    shares = np.clip(excess / level, -0.3, 1.3)[reach & ~inside]  # noise cancels only if it is not clipped away
    return Outline(
        Selection.trimmed(box, mask, "region"),
        Selection.trimmed(box, core, "region"),
        box,
        np.where(
            _without_roots(mask, ~near & (2 * smooth >= level), grid),
            smooth / level,
            np.clip(smooth / level, 0, 0.49) * reach,
        ),
        float(inside.sum() + shares.sum(dtype=float)) * grid.voxel_ml,
        float(excess[mask].sum(dtype=float)),
        bool(np.isin(piece.of(working.labels), list(AXILLAE.values())).mean() > 0.5),
        bool(piece.of(working.breasts).mean() > 0.9),
    )


def _without_roots(mask: np.ndarray, beyond: np.ndarray, grid: Grid) -> np.ndarray:
    """A part too thin for a small ball, which leads on to uptake `beyond` the region, is the root of a vessel."""
    deep = [(int(count > 1),) * 2 for count in mask.shape]
    depth_mm = ndimage.distance_transform_edt(np.pad(ndimage.binary_fill_holes(mask), deep), grid.spacing_mm)
    radius_mm = min(ROOT_MM, 0.6 * depth_mm.max())
    reached = ndimage.distance_transform_edt(depth_mm < radius_mm, grid.spacing_mm) <= radius_mm + SPARE_MM
    thin = mask & ~reached[tuple(slice(1, -1) if pad else slice(None) for pad, _ in deep)]
    parts, _ = ndimage.label(thin)
    is_root = np.bincount(parts.ravel(), local_maximum(beyond, (2, 2, 2)).ravel()) > 0
    is_root &= np.bincount(parts.ravel()) * grid.voxel_ml < LARGEST_ROOT_ML
    return mask & ~(thin & is_root[parts])
