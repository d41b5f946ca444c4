"""A lesion's voxels, before it is measured."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from breastdce.image.grid import Grid
from breastdce.image.selection import Box, Selection
from breastdce.image.separable import blurred

STALK_MM = 1.3  # the sigma of a blur that a vessel does not survive


@dataclass(frozen=True, eq=False)
class Outline:
    voxels: Selection  # those that it fills by half or more
    core: Selection  # those that it fills well, which give its curve
    box: Box
    filled: np.ndarray  # the share of each voxel in the box that its body fills
    volume_ml: float
    uptake: float = 0.0
    in_axilla: bool = False
    in_breast: bool = True  # nearly all of it

    @classmethod
    def drawn(cls, voxels: Selection, grid: Grid) -> "Outline":
        return cls(voxels, voxels, voxels.box, voxels.mask.astype(np.float32), int(voxels.mask.sum()) * grid.voxel_ml)


def without_stalks(mask: np.ndarray, grid: Grid) -> np.ndarray:
    share = blurred(ndimage.binary_fill_holes(mask), grid, STALK_MM)
    body, faces = mask & ndimage.binary_dilation(share > 0.6 * share.max()), ndimage.generate_binary_structure(3, 1)
    return mask & (body | (ndimage.correlate(body.view(np.uint8), faces, mode="constant") >= 2))  # with its corners
