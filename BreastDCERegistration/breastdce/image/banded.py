"""The kernel behind `separable`. Its matrices are zero but for a band, and BLAS would spend its time on the zeros."""

import numpy as np

from breastdce._runtime.compiled import inlined, kernel
from breastdce._runtime.lanes import LANES, load, store, zeros

F32, U64 = np.float32, np.uint64
ROWS = 4  # are worked out at once, so that each run that is loaded is used four times


@kernel
def bands(across: np.ndarray, down: np.ndarray, along: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For `apply`. `along` is transposed."""
    return _band(across, 1), _band(down, ROWS), _band(along.T, LANES)


@inlined
def _band(matrix: np.ndarray, rows: int) -> np.ndarray:
    """For each group of so many rows, the first column that is not zero and the one after the last."""
    band = np.empty((-(-len(matrix) // rows), 2), np.int64)
    for group in range(len(band)):
        first, stop = matrix.shape[1], 0
        for row in range(group * rows, min((group + 1) * rows, len(matrix))):
            for column in range(matrix.shape[1]):
                is_used = matrix[row, column] != 0
                first, stop = min(first, column if is_used else first), max(stop, (column + 1) * is_used)
        band[group, 0], band[group, 1] = first, stop
    return band


@kernel
def apply(
    stack: np.ndarray,
    skipped: int,
    across: np.ndarray,
    down: np.ndarray,
    along: np.ndarray,
    across_band: np.ndarray,
    down_band: np.ndarray,
    along_band: np.ndarray,
    first: int,
    stop: int,
    out: np.ndarray,
    to: int,
) -> None:
    """Write slices `first` to `stop` of each result into `out`, from its slice `to` on.

    `stack` lacks its first `skipped` slices, which those do not need. `along` is transposed.
    """
    (count, depth, height, width), (_, slices, rows, columns) = stack.shape, out.shape
    area = height * width
    planes, lines = np.empty((ROWS, area), F32), np.empty((ROWS, width), F32)
    for index in range(count):
        for k in range(first, stop, ROWS):
            deep, low, high = min(ROWS, stop - k), across.shape[1], 0
            for own in range(deep):
                low, high = min(low, across_band[k + own, 0]), max(high, across_band[k + own, 1])
            source = (index * depth - skipped) * area
            for at in range(0, area, LANES):
                _tile(across, k, deep, low, high, stack, source + at, area, area - at, planes, at)
            for own in range(deep):
                for j in range(0, rows, ROWS):
                    tall, low, high = min(ROWS, rows - j), down_band[j // ROWS, 0], down_band[j // ROWS, 1]
                    for i in range(0, width, LANES):
                        _tile(down, j, tall, low, high, planes, own * area + i, width, width - i, lines, i)
                    target = ((index * slices + to + k - first + own) * rows + j) * columns
                    for i in range(0, columns, LANES):
                        low, high = along_band[i // LANES, 0], along_band[i // LANES, 1]
                        _tile(lines, 0, tall, low, high, along, i, columns, columns - i, out, target + i)


@inlined
def _tile(
    left: np.ndarray,
    row: int,
    rows: int,
    low: int,
    high: int,
    right: np.ndarray,
    start: int,
    pitch: int,
    count: int,
    out: np.ndarray,
    to: int,
) -> None:
    """`left[row:row + rows, low:high] @ right[low:high, :count]`, for up to `ROWS` rows and `LANES` columns.

    `right` begins at `start` and `out` at `to`, and the rows of both are `pitch` apart.
    """
    second, third, fourth = min(1, rows - 1), min(2, rows - 1), rows - 1
    a = b = c = d = zeros()
    for inner in range(low, high):
        run = load(right, start + inner * pitch, count)
        a += left[U64(row), U64(inner)] * run
        b += left[U64(row + second), U64(inner)] * run
        c += left[U64(row + third), U64(inner)] * run
        d += left[U64(row + fourth), U64(inner)] * run
    store(out, to, a, count)
    store(out, to + second * pitch, b, count)
    store(out, to + third * pitch, c, count)
    store(out, to + fourth * pitch, d, count)
