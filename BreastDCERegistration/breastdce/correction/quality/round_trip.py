"""The consistency of a forward and a backward registration (Hayton 1999, section 9.3)."""

import numpy as np

from breastdce.anatomy.region import BreastRegion
from breastdce.correction.result import Consistency
from breastdce.image.map import Map
from breastdce.image.separable import interpolated
from breastdce.transform.protocol import Transform
from breastdce.transform.warp import sample

ROUND_TRIP_VOXEL_MM = 4.0
HISTOGRAM_EDGES_MM = np.linspace(0, 5, 21)  # the last bin also counts all that is larger


def consistency(forward: Transform, backward: Transform, breast: BreastRegion) -> Consistency:
    """The length of T2(T1(x)) - x. The paper's integral omits the norm, without which errors would cancel.

    Tissue that left the field of view has no way back. The map is zero there, and the figures leave it out.
    """
    both = breast.both
    grid = forward.grid.coarsened(np.where(forward.slicewise, 0, ROUND_TRIP_VOXEL_MM))
    there_mm = forward.on(grid)
    index = np.indices(grid.shape, np.float32) + there_mm / grid.spacing_mm.astype(np.float32)[:, None, None, None]
    error_mm = np.linalg.norm(there_mm + [sample(back_mm, index) for back_mm in backward.on(grid)], axis=0)
    in_view = ((index >= -0.5) & (index <= np.reshape(grid.shape, (3, 1, 1, 1)) - 0.5)).all(0)
    in_breast = interpolated(both.values, both.grid, grid) > 0.5
    counted_mm = error_mm[in_breast & in_view]
    counts, _ = np.histogram(np.minimum(counted_mm, HISTOGRAM_EDGES_MM[-1]), HISTOGRAM_EDGES_MM)
    mean_mm = float(counted_mm.sum() / max(counted_mm.size, 1))
    return Consistency(Map(grid, error_mm * in_view), mean_mm, counts, HISTOGRAM_EDGES_MM)
