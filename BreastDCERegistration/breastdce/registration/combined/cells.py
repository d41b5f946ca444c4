"""Sums over small cells of voxels, which hold all that the uptake model needs from two images."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from breastdce._runtime.compiled import kernel
from breastdce._runtime.threads import in_parallel, slabs
from breastdce.image.grid import FEWEST_VOXELS_FOR_MOTION, Grid

F32 = np.float32
SUMS = 18
SAMPLE_CELLS = 20_000


class Moments:
    """Sums over the valid voxels of each cell. f and m are the detail of the fixed and the moved image."""

    def __init__(self, sums: np.ndarray) -> None:
        self.count = sums[0]
        self.products = sums[:4]  # the count, f f, f m and m m
        self.signals = sums[4:6]  # the fixed and the moved image themselves
        self.gradient_by_fixed = sums[6:9]  # f times the gradient of f, per mm
        self.gradient_by_moved = sums[9:12]  # m times the gradient of f
        self.gradient_products = sums[12:]  # products of gradients: kk, jj, ii, kj, ki and ji

    def percentile(
        self, values: np.ndarray, percent: ArrayLike, *, where: np.ndarray | bool = True, otherwise: float = 0
    ) -> Any:
        """Of a value that each cell has, over an even sample of those that hold data."""
        chosen = values[(self.count > 0.5) & where]
        sample = chosen[:: 1 + len(chosen) // SAMPLE_CELLS] if len(chosen) else [otherwise]
        return np.percentile(sample, np.asarray(percent)).astype(F32)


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
    """Each step runs along a whole row, so that the compiler can use vector instructions."""
    dk, dj, di, depth, height, width = (
        layout[0, 0],
        layout[0, 1],
        layout[0, 2],
        layout[1, 0],
        layout[1, 1],
        layout[1, 2],
    )
    length = sums.shape[3] * width
    line, weighted, mixed = np.empty((SUMS, length), F32), np.empty((6, length), F32), np.empty((3, length), F32)
    for layer in range(first, stop):
        for band in range(sums.shape[2]):
            line.fill(0)
            for k in range(dk + layer * depth, dk + (layer + 1) * depth):
                for j in range(dj + band * height, dj + (band + 1) * height):
                    share, f_row, m_row = valid[k, j, di:], f[k, j, di:], m[k, j, di:]
                    for axis in range(3):
                        a, b, c = dk * (axis == 0), dj * (axis == 1), di * (axis == 2)
                        f_next, f_last = f[k + a, j + b, di + c :], f[k - a, j - b, di - c :]
                        m_next, m_last = m[k + a, j + b, di + c :], m[k - a, j - b, di - c :]
                        scale = per_mm[axis]
                        for i in range(length):
                            gradient = scale * (f_next[i] - f_last[i])
                            weighted[axis, i] = share[i] * gradient
                            mixed[axis, i] = gradient + mix * (scale * (m_next[i] - m_last[i]) - gradient)
                    for i in range(length):
                        weighted[3, i], weighted[4, i] = share[i] * f_row[i], share[i] * m_row[i]
                    for i in range(length):
                        line[0, i] += share[i]
                    _add(line[1], weighted[3], f_row)
                    _add(line[2], weighted[3], m_row)
                    _add(line[3], weighted[4], m_row)
                    _add(line[4], share, fixed[k, j, di:])
                    _add(line[5], share, moved[k, j, di:])
                    for axis in range(3):
                        _add(line[6 + axis], weighted[axis], f_row)
                        _add(line[9 + axis], weighted[axis], m_row)
                        _add(line[12 + axis], weighted[axis], mixed[axis])
                        _add(line[15 + axis], weighted[axis // 2], mixed[(axis + 3) // 2])
            for entry in range(SUMS):
                out = sums[entry, layer, band]
                if width == 2:  # the usual case, spelt out because a fixed stride compiles to much faster code
                    for cell in range(len(out)):
                        out[cell] = line[entry, 2 * cell] + line[entry, 2 * cell + 1]
                else:
                    out.fill(0)
                    for offset in range(width):
                        for cell in range(len(out)):
                            out[cell] += line[entry, width * cell + offset]


@kernel
def _add(total: np.ndarray, left: np.ndarray, right: np.ndarray) -> None:
    for i in range(len(total)):
        total[i] += left[i] * right[i]
