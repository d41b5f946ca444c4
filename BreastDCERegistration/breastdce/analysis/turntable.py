"""A maximum intensity projection from any direction that remembers where each pixel came from. It needs no GPU."""

import math

import numpy as np

from breastdce.analysis.tissue import Breast
from breastdce.image.pyramid import Pyramid

VOXEL_MM = 1.2
WIDER = 1.03  # than a voxel. Were a pixel as narrow, rounding would leave a line of them empty here and there.


class Turntable:
    def __init__(self, values: np.ndarray, tissue: Breast) -> None:
        """`values` are on the grid of `tissue`, which is its box."""
        level = Pyramid(values, tissue.grid).level(VOXEL_MM)
        shown = tissue.projected(level.grid) & (level.values > 0)
        shown.flat[0] = True
        order = np.argsort(level.values[shown])  # so that the brightest point of a ray is drawn last
        points_lps = level.grid.index_to_lps(np.argwhere(shown)[order])
        self.centre_lps = (points_lps.min(0) + points_lps.max(0)) / 2
        self._offsets_mm = np.ascontiguousarray((points_lps - self.centre_lps).T, np.float32)
        self._values, self._sources = level.values[shown][order], np.full((1, 1), -1, np.int32)
        self.pixel_mm = WIDER * float(np.median(level.grid.spacing_mm))
        self.size = 2 * int(np.linalg.norm(self._offsets_mm, axis=0).max() / self.pixel_mm) + 7
        self._depth = level.grid.axes_lps[:, level.grid.spacing_mm.argmax()] * level.grid.spacing_mm.max()

    def projected(self, screen_lps: np.ndarray) -> np.ndarray:
        """The rows of `screen_lps` run through the screen, down it, and to its right."""
        self._screen_lps = screen_lps
        to_pixels = (screen_lps[1:] / self.pixel_mm).astype(np.float32)
        places, steps = to_pixels @ self._offsets_mm + np.float32(self.size / 2), to_pixels @ self._depth
        sources = np.full((count := math.ceil(WIDER**0.5 * np.linalg.norm(steps)) or 1, self.size**2), -1, np.int32)
        for own, share in zip(
            sources, (np.arange(count) + 0.5) / count - 0.5, strict=True
        ):  # a thick slice fills its width
            rows, columns = (places + (share * steps).astype(np.float32)[:, None]).astype(np.int32)
            np.put(own, rows * self.size + columns, np.arange(len(rows), dtype=np.int32), "clip")
        self._sources = sources.max(0).reshape(self.size, self.size)
        return np.where(self._sources < 0, 0, self._values[self._sources])

    def point_at(self, row: float, column: float) -> np.ndarray | None:
        """In LPS: the voxel that a pixel of the last projection shows."""
        at = round(row), round(column)
        is_drawn = min(at) >= 0 and max(at) < len(self._sources) and self._sources[at] >= 0
        return self.centre_lps + self._offsets_mm[:, self._sources[at]] if is_drawn else None

    def pixel_of(self, point_lps: np.ndarray) -> np.ndarray:
        """Its row and column in the last projection."""
        return self._screen_lps[1:] @ (point_lps - self.centre_lps) / self.pixel_mm + (self.size - 1) / 2
