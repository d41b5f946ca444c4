"""The local similarity of two images at every node, for every candidate displacement (Hayton 1999, section 5).

The kernels see flat arrays and lists of offsets, so a slice and a volume are the same to them. A node's *patch* is
the part of the moving image that its window can reach.
"""

import numpy as np
from scipy.special import xlogy

from breastdce._runtime import compiled
from breastdce._runtime.threads import in_parallel, slabs
from breastdce.progress import Progress
from breastdce.registration.bayesian.lattice import Lattice
from breastdce.settings.bayesian import SIMILARITIES

_MI, _NMI, _NCC, _L1, _L2 = range(len(SIMILARITIES))

BINS = 8  # for each image; a window has too few voxels to fill more, and the kernel packs exactly this many
BINNED_DEVIATIONS = 2.0  # the bins cover this many standard deviations on either side of the local mean
FAINTEST = 0.35  # a window whose standard deviation is below this is blank
FEWEST_SHARE, FEWEST_VOXELS = 0.2, 9  # usable in a window: as a share of those in the fullest, and at all
_PARTS_PER_REPORT = 128
_SHARES = 32  # a moving voxel is split between its two nearest bins in this many parts


def similarities(
    fixed: np.ndarray, moving: np.ndarray, usable: np.ndarray, lattice: Lattice, measure: str, progress: Progress
) -> np.ndarray:
    """S(r, u), shaped `(*candidates, *nodes)`. It is zero for every u at a node that has nothing to compare.

    The images are float32 on `lattice.grid`, scaled so that faint but useful contrast is about 1. Only the fixed
    voxels that are `usable` count. Beyond its border, the moving image repeats its outermost voxels.
    """
    margin = lattice.half_window + lattice.radius
    count, fixed_mean, fixed_deviation = _local_statistics(fixed, usable, lattice, lattice.half_window)
    _, moving_mean, moving_deviation = _local_statistics(moving, usable, lattice, margin)
    active = np.flatnonzero((count >= max(FEWEST_SHARE * count.max(), FEWEST_VOXELS)) & (fixed_deviation > FAINTEST))
    ranges = np.stack([*_bin_range(fixed_mean, fixed_deviation), *_bin_range(moving_mean, moving_deviation)], -1)
    ranges = ranges.reshape(-1, 4)[active]

    padding = np.stack([margin, margin], 1)
    nodes = [np.arange(n)[part] for n, part in zip(fixed.shape, lattice.box, strict=True)]
    fixed = np.pad(np.where(usable, fixed, np.float32("nan")), padding, constant_values=np.nan)
    moving = np.pad(moving, padding, "edge")
    corners = _offsets(nodes, fixed.shape)[active]  # padding puts the corner of a node's patch where the node was
    patch = _offsets([np.arange(n) for n in 2 * margin + 1], fixed.shape)
    shifts = _offsets([np.arange(n) for n in lattice.candidates], 2 * margin + 1)
    window = _offsets([np.arange(n) for n in 2 * lattice.half_window + 1], 2 * margin + 1)
    shares = min(_SHARES, 0xFFFF // len(window))
    counts = np.arange(shares * len(window) + 1)
    n_log_n = xlogy(counts, counts).astype(np.float32)
    out = np.zeros((len(shifts), count.size), np.float32)

    def score(part: slice) -> None:
        found = np.empty((len(corners[part]), len(shifts)), np.float32)
        inputs = fixed.ravel(), moving.ravel(), corners[part], patch, window, shifts, SIMILARITIES.index(measure)
        if measure in ("mi", "nmi"):
            _information(*inputs, ranges[part], shares, n_log_n, found)
        else:
            _correlation(*inputs, found)
        out[:, active[part]] = found.T

    parts = slabs(len(active), len(window) * len(shifts) // 32)  # a comparison costs far less than a voxel's work
    for first in range(0, len(parts), _PARTS_PER_REPORT):
        progress(first / len(parts), "Comparing windows")
        in_parallel(score, parts[first : first + _PARTS_PER_REPORT])
    return out.reshape(*lattice.candidates, *count.shape)


def _local_statistics(
    values: np.ndarray, usable: np.ndarray, lattice: Lattice, half_width: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The number, mean and standard deviation of the usable voxels around each node."""
    kept = values * usable
    count, total, squares = (lattice.sums(part, half_width) for part in (usable, kept, kept * values))
    mean = total / np.maximum(count, 1)
    return count, mean, np.sqrt(np.maximum(squares / np.maximum(count, 1) - mean**2, 0))


def _bin_range(mean: np.ndarray, deviation: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The intensity at the middle of the first bin, and the bins per unit of intensity."""
    reach = BINNED_DEVIATIONS * np.maximum(deviation, FAINTEST)
    return mean - reach, (BINS - 1) / (2 * reach)


def _offsets(indices: list[np.ndarray], shape: tuple[int, ...] | np.ndarray) -> np.ndarray:
    """The flat positions of a lattice of voxels. Unsigned, which spares the kernels the test for negative indices."""
    return np.ravel_multi_index(np.ix_(*indices), tuple(shape)).ravel().astype(np.uint64)


@compiled.kernel
def _information(
    fixed: np.ndarray,
    moving: np.ndarray,
    corners: np.ndarray,
    patch: np.ndarray,
    window: np.ndarray,
    shifts: np.ndarray,
    measure: int,
    ranges: np.ndarray,
    shares: int,
    n_log_n: np.ndarray,
    out: np.ndarray,
) -> None:
    """Mutual information (Eq 2), or the normalised form less one, so that both are zero for unrelated windows.

    A row of the joint histogram is eight 16-bit counters in two 64-bit words. Each voxel of the patch is turned into
    such a row once, and the window is sorted by fixed bin, so that a histogram costs two additions for each voxel.
    """
    rows = np.empty((len(patch), 2), np.uint64)
    members = np.empty((BINS, len(window)), np.uint64)
    sizes = np.empty(BINS, np.int64)
    counter = np.uint64(0xFFFF)
    unmoved = shifts[len(shifts) // 2]
    for node in range(len(corners)):
        for voxel in range(len(patch)):
            position = (moving[corners[node] + patch[voxel]] - ranges[node, 2]) * ranges[node, 3]
            parts = int(min(max(position, 0.0), BINS - 1.0) * shares + 0.5)
            lower = min(int((parts + 0.5) / shares), BINS - 2)
            upper_parts = parts - lower * shares
            rows[voxel, 0] = rows[voxel, 1] = 0
            rows[voxel, lower >> 2] = np.uint64(shares - upper_parts) << np.uint64(16 * (lower & 3))
            rows[voxel, (lower + 1) >> 2] += np.uint64(upper_parts) << np.uint64(16 * ((lower + 1) & 3))
        for row in range(BINS):
            sizes[row] = 0
        for voxel in window:
            value = fixed[corners[node] + patch[voxel + unmoved]]
            if value == value:  # NaN marks a voxel that is not usable
                row = int(min(max((value - ranges[node, 0]) * ranges[node, 1], 0.0), BINS - 1.0) + 0.5)
                members[row, sizes[row]] = voxel
                sizes[row] += 1
        total, fixed_sum = 0, 0.0
        for row in range(BINS):
            total += shares * sizes[row]
            fixed_sum += n_log_n[shares * sizes[row]]

        for candidate in range(len(shifts)):
            shift = shifts[candidate]
            all_dark = all_bright = np.uint64(0)
            joint_sum = moving_sum = np.float32(0)
            for row in range(BINS):
                dark = bright = np.uint64(0)
                for member in range(sizes[row]):
                    voxel = members[row, member] + shift
                    dark += rows[voxel, 0]
                    bright += rows[voxel, 1]
                all_dark += dark
                all_bright += bright
                for bit in range(0, 64, 16):
                    joint_sum += (
                        n_log_n[(dark >> np.uint64(bit)) & counter] + n_log_n[(bright >> np.uint64(bit)) & counter]
                    )
            for bit in range(0, 64, 16):
                moving_sum += (
                    n_log_n[(all_dark >> np.uint64(bit)) & counter] + n_log_n[(all_bright >> np.uint64(bit)) & counter]
                )
            # An entropy is (N log N - the sum of n log n over the bins) / N.
            shared = max(n_log_n[total] + joint_sum - fixed_sum - moving_sum, 0.0)
            out[node, candidate] = shared / (total if measure == _MI else max(n_log_n[total] - joint_sum, 1.0))


@compiled.kernel
def _correlation(
    fixed: np.ndarray,
    moving: np.ndarray,
    corners: np.ndarray,
    patch: np.ndarray,
    window: np.ndarray,
    shifts: np.ndarray,
    measure: int,
    out: np.ndarray,
) -> None:
    """The measures of section 5.1: rectified normalised cross-correlation, or 1 / (1 + E) for the L1 or L2 error."""
    members, values = np.empty(len(window), np.uint64), np.empty(len(window), np.float32)
    unmoved = shifts[len(shifts) // 2]
    for node in range(len(corners)):
        size, fixed_sum, fixed_squares = 0, 0.0, 0.0
        for voxel in window:
            value = fixed[corners[node] + patch[voxel + unmoved]]
            if value == value:
                members[size], values[size] = corners[node] + patch[voxel], value
                size += 1
                fixed_sum += value
                fixed_squares += value * np.float64(value)
        fixed_spread = fixed_squares - fixed_sum**2 / size

        for candidate in range(len(shifts)):
            shift = patch[shifts[candidate]]
            moving_sum = moving_squares = products = distance = 0.0
            for member in range(size):
                other = np.float64(moving[members[member] + shift])
                moving_sum += other
                moving_squares += other * other
                products += other * values[member]
                distance += abs(other - values[member])
            if measure == _NCC:
                moving_spread = max(moving_squares - moving_sum**2 / size, size * 0.01)
                covariance = max(products - fixed_sum * moving_sum / size, 0.0)
                out[node, candidate] = covariance / (fixed_spread * moving_spread) ** 0.5
            elif measure == _L1:
                out[node, candidate] = 1 / (1 + distance / size)
            else:
                squares = fixed_squares - 2 * products + moving_squares
                out[node, candidate] = 1 / (1 + squares / size)
