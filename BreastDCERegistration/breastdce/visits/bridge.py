"""Taking points and voxels from one visit to the other."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from breastdce.analysis import Selection
from breastdce.image.grid import Grid
from breastdce.image.map import MAP_VOXEL_MM
from breastdce.image.selection import widened
from breastdce.transform.protocol import Transform

INVERSION_STEPS = 30
MOST_PROBES = 3000

Mapping3D = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True, eq=False)
class Way:
    """From one grid to another. Both functions take `(points, 3)` in LPS."""

    source: Grid
    target: Grid
    there: Mapping3D
    back: Mapping3D

    @classmethod
    def of(cls, motion: Transform, target: Grid) -> "Way":
        coarse = motion.grid.coarsened(MAP_VOXEL_MM)
        vectors_lps = np.tensordot(coarse.axes_lps, motion.on(coarse), 1)

        def there(points_lps: np.ndarray) -> np.ndarray:
            index = coarse.lps_to_index(points_lps).T
            steps = [ndimage.map_coordinates(each, index, order=1, mode="nearest") for each in vectors_lps]
            return points_lps + np.transpose(steps)

        def back(points_lps: np.ndarray) -> np.ndarray:
            guess = points_lps - vectors_lps.mean((1, 2, 3))
            for _ in range(INVERSION_STEPS):
                miss = there(guess) - points_lps
                guess = guess - 0.8 * miss
                if np.abs(miss).max() < 0.02:
                    break
            return guess

        return cls(motion.grid, target, there, back)

    def reversed(self) -> "Way":
        return Way(self.target, self.source, self.back, self.there)

    def share_seen(self, voxels: Selection, valid: np.ndarray | None) -> float:
        """How much of it arrives where the target has data."""
        index = np.rint(self._probes(voxels)).astype(int)
        inside = ((index >= 0) & (index < self.target.shape)).all(1)
        return float((inside if valid is None else valid[tuple(index[inside].T)]).sum() / len(index))

    def carried(self, voxels: Selection) -> Selection:
        """It is empty if it lies outside the target."""
        probes, last = self._probes(voxels), np.array(self.target.shape) - 1
        low, high = (np.clip(end, 0, last).astype(int).tolist() for end in (probes.min(0), probes.max(0) + 1))
        margin = 2 * max(self.source.spacing_mm.max(), MAP_VOXEL_MM) / self.target.spacing_mm
        box = widened(tuple(map(slice, low, high)), margin, self.target.shape)
        own = np.mgrid[box]
        index = self.source.lps_to_index(self.back(self.target.index_to_lps(own.reshape(3, -1).T))) - voxels.corner
        share = ndimage.map_coordinates(voxels.mask.astype(np.float32), index.T, order=1, mode="grid-constant")
        return Selection.in_box(box, share.reshape(own.shape[1:]) >= 0.5)

    def _probes(self, voxels: Selection) -> np.ndarray:
        """Where some of its voxels arrive, as indices. Those at its surface always do."""
        surface = Selection(voxels.corner, voxels.mask & ~ndimage.binary_erosion(voxels.mask))
        inner = voxels.indices()
        indices = np.concatenate([inner[:: len(inner) // MOST_PROBES + 1], surface.indices()])
        return self.target.lps_to_index(self.there(self.source.index_to_lps(indices)))
