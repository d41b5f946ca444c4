"""Compensation for motion through the coil's shading (Hayton 1999, section 8).

The shading B stays put while tissue moves through it, so tissue that has moved by u has changed its signal by the
factor B(x + u) / B(x), which would be read as uptake. Only that ratio is undone (Eq 14): images keep the scanner's
intensity scale, and where nothing moved nothing changes.

It is off by default: fat suppression that fades across the breast looks like shading, but does not dim a lesion.
"""

import numpy as np
from scipy import ndimage

from breastdce.anatomy.region import BreastRegion
from breastdce.image.map import MAP_VOXEL_MM, Map
from breastdce.image.pyramid import Pyramid
from breastdce.transform.protocol import Transform
from breastdce.transform.warp import warp

LARGEST_RATIO = 1.3  # 25 mm of motion through the paper's 60 % fall-off gives about this much
LEAST_CHANGE = 0.01  # anything less is within the error of the motion and of the shading


def compensation(
    bias: Map, breast: BreastRegion, motion: Transform, fixed: Pyramid, moving: Pyramid, *, moving_is_later: bool
) -> Map:
    """The factor B(x) / B(x + u) for the corrected phase, within bounds. `moving` is that phase, uncorrected.

    A phase whose signal would change by under 1 % in nearly all of the breast is left as it is.

    Uptake only brightens. So where the factor would make the later phase darker than the earlier one, the shading
    was overestimated, and the factor goes no further than to make them equal.
    """
    grid = bias.grid
    displacement_mm = motion.on(grid)
    index = np.indices(grid.shape, np.float32) + displacement_mm / grid.spacing_mm[:, None, None, None]
    ratio = bias.values / ndimage.map_coordinates(bias.values, index, order=1, mode="nearest")
    in_breast = ratio[breast.both.on(grid) > 0.5]
    if np.sum(np.abs(in_breast - 1) > LEAST_CHANGE) <= 0.01 * in_breast.size:
        return Map(grid, np.ones_like(ratio))
    moved, _ = warp(moving.level(MAP_VOXEL_MM), displacement_mm)
    levelling = np.divide(fixed.level(MAP_VOXEL_MM).values, moved, out=np.ones_like(moved), where=moved > 0)
    if moving_is_later:
        ratio = np.maximum(ratio, np.minimum(levelling, 1))
    else:
        ratio = np.minimum(ratio, np.maximum(levelling, 1))
    return Map(grid, np.clip(ratio, 1 / LARGEST_RATIO, LARGEST_RATIO))
