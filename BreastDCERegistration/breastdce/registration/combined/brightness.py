"""How the brightness of two images compares, cell by cell."""

import numpy as np

from breastdce.registration.combined.cells import Cells, Moments
from breastdce.registration.optimize.data_term import Blocks

F32 = np.float32

AIR = 0.1  # of the brightest tissue's signal
FAINT = 0.3  # of the typical signal; added to the base of each uptake, so that noise in air is none
CLEAR_TAIL = 1.5  # one tail of the ratios must be this much longer than the other to show which image came later
ALLOWED_DARKENING = 0.04, 0.02  # of a cell's own signal, for coil shading, and of the typical one, for noise
DARKENING_PER_ML = 2e4
GROSS_DARKENING = 0.3  # of the typical signal; beyond this the force no longer grows


class Brightness:
    def __init__(self, moments: Moments, cells: Cells) -> None:
        self._cells, self._whole = cells, moments.count > 0.99 * cells.voxels_each
        fixed, moved = np.abs(moments.signals) / (moments.count + F32(1e-3))
        self.tissue = fixed > AIR * moments.percentile(fixed, 99)
        typical = F32(fixed.sum(where=self.tissue) / (self.tissue.sum() + 1e-3) + 1e-20)
        self._fixed, self._moved = fixed / typical, moved / typical
        ratios = np.maximum(self._moved, 1e-6) / np.maximum(self._fixed, 1e-6)
        self._ratios = moments.percentile(ratios, [1, 10, 50, 90, 99], where=self.tissue, otherwise=1)
        self.usual_ratio: np.float32 = self._ratios[2]
        # How far the brighter image lies above the darker one, as a fraction of it, beyond what is usual.
        levelled = self._moved / self.usual_ratio
        self.uptake = np.abs(levelled - self._fixed) / (np.minimum(levelled, self._fixed) + FAINT)

    def darkening(self, priority: np.ndarray, blocks: Blocks) -> tuple[np.ndarray | float, np.ndarray | float]:
        """The normal equations of a penalty on tissue that is darker in the enhanced image.

        Contrast only brightens, so such tissue is out of place, however broad and plain it is: the one thing that
        the local offset must not explain away. Zero if neither image is clearly the enhanced one.
        """
        lowest, low, usual, high, highest = self._ratios
        up, down = np.log(highest / usual), np.log(usual / lowest)
        if max(up, down) <= CLEAR_TAIL * min(up, down):
            return 0, 0
        sign, unenhanced_ratio = (1, low) if up > down else (-1, high)
        moved, grid = self._moved / unenhanced_ratio, self._cells.grid
        residual = np.minimum(
            sign * (moved - self._fixed) + ALLOWED_DARKENING[0] * self._fixed + ALLOWED_DARKENING[1], 0
        )
        gradient = np.zeros((3, *grid.shape), F32)
        for axis in np.flatnonzero(self._cells.sloped & (np.array(grid.shape) > 1)):
            gradient[axis] = np.gradient(moved, F32(sign * grid.spacing_mm[axis]), axis=axis)
        weight = F32(DARKENING_PER_ML * grid.voxel_ml) * priority / (1 + (residual / GROSS_DARKENING) ** 2)
        return blocks.normal_equations(gradient, residual, weight * ((residual < 0) & self._whole))
