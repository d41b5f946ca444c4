"""Sums over small cells of voxels, which hold all that the uptake model needs from two images."""

from typing import Any

import numpy as np

from breastdce._runtime.compiled import inlined, kernel
from breastdce._runtime.lanes import LANES, load, store
from breastdce._runtime.threads import in_parallel, slabs
from breastdce.image.grid import FEWEST_VOXELS_FOR_MOTION, Grid

F32 = np.float32
SUMS = 18
SAMPLE_CELLS = 20_000


class Moments:
    """Sums over the valid voxels of each cell. f and m are the detail of the fixed and the moved image."""

    def __init__(self, sums: np.ndarray) -> None:
        self.count, self._has_data = sums[0], sums[0] > 0.5
        self.products = sums[:4]  # the count, f f, f m and m m
        self.signals = sums[4:6]  # the fixed and the moved image themselves
        self.gradient_by_fixed = sums[6:9]  # f times the gradient of f, per mm
        self.gradient_by_moved = sums[9:12]  # m times the gradient of f
        self.gradient_products = sums[12:]  # products of gradients: kk, jj, ii, kj, ki and ji

    def percentile(
        self, values: np.ndarray, percent: float, *, where: np.ndarray | bool = True, otherwise: float = 0
    ) -> Any:
        """Of a value that each cell has, over an even sample of those that hold data."""
        chosen = values[self._has_data & where]
        if not len(chosen):
            return F32(otherwise)
        sample = chosen[:: 1 + len(chosen) // SAMPLE_CELLS]
        return np.partition(sample, rank := round(percent / 100 * (len(sample) - 1)))[rank]


class Cells:
    """Boxes of about two voxels a side. They leave out the outermost voxels, which are blurred from one side only."""

    def __init__(self, grid: Grid, cell_mm: float, *, slicewise: bool) -> None:
        shape = np.array(grid.shape)
        self.sloped = shape >= FEWEST_VOXELS_FOR_MOTION
        self.sloped[0] &= not slicewise
        self._margins = self.sloped.astype(np.int64)
        inner = shape - 2 * self._margins
        self._sizes = np.where(self.sloped, np.clip(np.round(cell_mm / grid.spacing_mm), 1, inner), 1).astype(np.int64)
        self._per_mm = (self._margins / (2 * grid.spacing_mm)).astype(F32)
        origin_lps = grid.index_to_lps(self._margins + (self._sizes - 1) / 2)
        self.grid = Grid(
            tuple((inner // self._sizes).tolist()), grid.spacing_mm * self._sizes, origin_lps, grid.axes_lps
        )
        self.voxels_each = int(self._sizes.prod())

    def moments(
        self,
        images: tuple[np.ndarray, np.ndarray],
        details: tuple[np.ndarray, np.ndarray],
        valid: np.ndarray,
        mix: float,
    ) -> Moments:
        """`images` and `details` are the fixed one, then the moved one.

        In the products of gradients, the second factor takes the share `mix` from the moved image. The two images'
        noise is independent, so it drops out of that share, where it would otherwise pass for structure.
        """
        sums = np.empty((SUMS, *self.grid.shape), F32)
        layout = np.array([self._margins, self._sizes])
        in_parallel(
            lambda part: _sum(*images, *details, valid, layout, self._per_mm, F32(mix), part.start, part.stop, sums),
            slabs(self.grid.shape[0], 2 * int(self._sizes[0]) * valid[0].size),
        )
        return Moments(sums)


@kernel
def _sum(
    fixed: np.ndarray,
    moved: np.ndarray,
    f: np.ndarray,
    m: np.ndarray,
    valid: np.ndarray,
    layout: np.ndarray,
    per_mm: np.ndarray,
    mix: float,
    first: int,
    stop: int,
    sums: np.ndarray,
) -> None:
    dk, dj, di = layout[0, 0], layout[0, 1], layout[0, 2]
    depth, height, width = layout[1, 0], layout[1, 1], layout[1, 2]
    _, rows, columns = fixed.shape
    length, steps = sums.shape[3] * width, (dk * rows * columns, dj * columns, di)
    line = np.empty((SUMS, length + -length % LANES), F32)
    for layer in range(first, stop):
        for band in range(sums.shape[2]):
            line.fill(0)
            for k in range(dk + layer * depth, dk + (layer + 1) * depth):
                for j in range(dj + band * height, dj + (band + 1) * height):
                    for i in range(0, length, LANES):
                        at, left = (k * rows + j) * columns + di + i, length - i
                        share, f_here, m_here = load(valid, at, left), load(f, at, left), load(m, at, left)
                        _add(line, 0, i, share)
                        _add(line, 1, i, share * f_here * f_here)
                        _add(line, 2, i, share * f_here * m_here)
                        _add(line, 3, i, share * m_here * m_here)
                        _add(line, 4, i, share * load(fixed, at, left))
                        _add(line, 5, i, share * load(moved, at, left))
                        across, mixed_across = _gradients(f, m, at, left, steps[0], per_mm[0], mix, share)
                        down, mixed_down = _gradients(f, m, at, left, steps[1], per_mm[1], mix, share)
                        along, mixed_along = _gradients(f, m, at, left, steps[2], per_mm[2], mix, share)
                        for entry, factor in ((6, f_here), (9, m_here)):
                            _add(line, entry, i, across * factor)
                            _add(line, entry + 1, i, down * factor)
                            _add(line, entry + 2, i, along * factor)
                        _add(line, 12, i, across * mixed_across)
                        _add(line, 13, i, down * mixed_down)
                        _add(line, 14, i, along * mixed_along)
                        _add(line, 15, i, across * mixed_down)
                        _add(line, 16, i, across * mixed_along)
                        _add(line, 17, i, down * mixed_along)
            for entry in range(SUMS):
                if width == 2:  # the usual case, spelt out because a fixed stride compiles to much faster code
                    for cell in range(sums.shape[3]):
                        sums[entry, layer, band, cell] = line[entry, 2 * cell] + line[entry, 2 * cell + 1]
                    continue
                for cell in range(sums.shape[3]):
                    sums[entry, layer, band, cell] = line[entry, width * cell]
                for offset in range(1, width):
                    for cell in range(sums.shape[3]):
                        sums[entry, layer, band, cell] += line[entry, np.uint64(width * cell + offset)]


@inlined
def _gradients(
    f: np.ndarray, m: np.ndarray, at: int, count: int, step: int, per_mm: float, mix: float, share: Any
) -> tuple[Any, Any]:
    """Along one axis: that of f times `share`, and that of the mixture of f and m."""
    of_f = per_mm * (load(f, at + step, count) - load(f, at - step, count))
    of_m = per_mm * (load(m, at + step, count) - load(m, at - step, count))
    return share * of_f, of_f + mix * (of_m - of_f)


@inlined
def _add(line: np.ndarray, entry: int, i: int, run: Any) -> None:
    at = entry * line.shape[1] + i
    store(line, at, load(line, at, LANES) + run, LANES)
