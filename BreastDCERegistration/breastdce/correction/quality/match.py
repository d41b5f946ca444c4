"""How well two phases line up, window by window, judged from the images alone.

No method's own cost is used, so a method cannot vouch for itself. Images are compared by the fine detail of their
logarithm, which neither coil shading nor a change of gain alters, and tissue that enhances strongly is left out.

Let f and m be that detail in the fixed and the moved image, <> a Gaussian window's mean, and n the noise's variance:

    observed     r = <f m> / s, with the structure s = sqrt(<f f> <m m>)
    correlation  r s / (s - n)
    mismatch     (w - <f m> - 2 n) / (w + 2 n) and at least 0, with the weaker structure w = min(<f f>, <m m>).
                 Motion loses structure that both should have; what only one has is a ghost, noise or uptake.
    shift        d solves <grad(f) grad(f)'> d = <grad(f) (m / g - f)>, with the gain g = sqrt(<m m> / <f f>)
    proven shift sqrt(|d|^2 - 4 var(d)), the larger of two windows' estimates
"""

from dataclasses import dataclass

import numpy as np

from breastdce.image.grid import Grid
from breastdce.image.separable import along_axes, blurred, gaussian_matrix, interpolated
from breastdce.transform.protocol import cofactors

DETAIL_MM = 4.0  # what is smoother than this Gaussian is ignored
WINDOW_MM = 7.0  # the sigma of each window, and the distance between windows
STRONG_UPTAKE = 0.2  # the rise in log signal at which a voxel counts half
BROAD_WINDOW_MM = 14.0
FAINTEST_DETAIL = 0.003  # in log signal; two images that are flatter than this agree
UPTAKE_BLUR_MM = 2.0
AIR_PERCENTILE, NOISE_PERCENTILE = 5, 20  # the darkest voxels are air, and the best matched windows hold only noise
DAMPING, NOISE_DAMPING = 0.02, 0.1  # of the normal equations' trace and of the noise: no evidence means no shift
# A broad window averages a little of the motion away. A narrow one sees more, but uptake misleads it more.
BROAD_WEIGHT, NARROW_WEIGHT = 1.2, 0.5
_IDENTITY = np.eye(3, dtype=np.float32)[:, :, None, None, None]
_PAIRS = [(row, column) for row in range(3) for column in range(row + 1)]


@dataclass(frozen=True, eq=False)
class Match:
    """Maps on the grid of the images."""

    correlation: np.ndarray  # as it would be without noise
    observed: np.ndarray  # the correlation as it is
    mismatch: np.ndarray  # 0 where the same structures lie in both images, or none in either; 1 where unrelated ones do
    shift_mm: np.ndarray  # how far the structures still lie apart; it saturates at about a voxel
    proven_shift_mm: np.ndarray  # as much of it as neither noise nor uptake explains


class Matcher:
    """The fixed image, prepared for comparison inside `tissue`."""

    def __init__(self, fixed: np.ndarray, grid: Grid, tissue: np.ndarray) -> None:
        self._grid, self._tissue, self._windows = grid, tissue, grid.coarsened(WINDOW_MM)
        axes = zip(self._windows.positions_mm, grid.positions_mm, strict=True)
        self._pooling = [gaussian_matrix(at_mm, from_mm, WINDOW_MM) for at_mm, from_mm in axes]
        self._log = self._logarithm(fixed)
        smooth = blurred(self._log, grid, DETAIL_MM)
        self._detail = self._log - smooth
        air_noise = np.mean(self._detail[smooth <= np.percentile(smooth, AIR_PERCENTILE)] ** 2)
        self._air_noise = air_noise if air_noise > (FAINTEST_DETAIL / 3) ** 2 else np.inf  # some scanners blank the air
        self._gradients = [
            np.gradient(self._detail, step_mm, axis=axis) if grid.shape[axis] > 1 else np.zeros_like(fixed)
            for axis, step_mm in enumerate(grid.spacing_mm.tolist())
        ]

    def match(self, moved: np.ndarray, valid: np.ndarray, *, moved_is_later: bool) -> Match:
        """Fit `moved = gain * fixed(x + shift)` in each window."""
        log = self._logarithm(moved)
        sign = 1 if moved_is_later else -1
        change = sign * (log - self._log)
        uptake = np.maximum(change - np.median(change[self._tissue]), 0)
        calm = 1 / (1 + blurred((uptake / STRONG_UPTAKE) ** 2, self._grid, UPTAKE_BLUR_MM) ** 2)
        log -= sign * (1 - calm) * uptake  # or its blur would show as detail in the tissue around it
        detail, weight = log - blurred(log, self._grid, DETAIL_MM), calm * (self._tissue & valid)

        def pooled(values: np.ndarray) -> np.ndarray:
            return along_axes(values, self._pooling)

        fixed, gradients = weight * self._detail, [weight * gradient for gradient in self._gradients]
        share = pooled(weight) + 1e-6
        fixed2, moved2, both = pooled(fixed * self._detail), pooled(weight * detail * detail), pooled(fixed * detail)
        fixed2, moved2, both = (moment + FAINTEST_DETAIL**2 * share for moment in (fixed2, moved2, both))
        observed, gain = both / (np.sqrt(fixed2) * np.sqrt(moved2)), np.sqrt(moved2 / fixed2)
        left = np.maximum(moved2 * (1 - observed), 0) / share  # with a perfect match, the variance of the noise
        noise = np.percentile(left[share >= 0.5 * share.max()], NOISE_PERCENTILE) + FAINTEST_DETAIL**2
        structure = np.sqrt(fixed2 * moved2) / share
        weaker = np.minimum(fixed2, moved2) / share
        mismatch = np.maximum(weaker - both / share - 2 * noise, 0) / (weaker + 2 * noise)
        # In an unrelated image all that is left passes for noise, so here the air must bear the noise out.
        correlation = observed * structure / np.maximum(structure - min(noise, 2 * self._air_noise), structure / 2)

        normal = np.empty((3, 3, *share.shape), np.float32)
        for row, column in _PAIRS:
            normal[row, column] = normal[column, row] = pooled(gradients[row] * self._gradients[column])
        score = np.stack([pooled(gradient * detail) / gain - pooled(gradient * self._detail) for gradient in gradients])
        normal += (DAMPING * np.trace(normal) + NOISE_DAMPING * noise) * _IDENTITY
        normal, score = normal / (left + noise), score / (left + noise)
        shift_mm, narrow_mm = self._shift_mm(normal, score, WINDOW_MM)
        normal, score = (blurred(each, self._windows, BROAD_WINDOW_MM) for each in (normal, score))
        _, broad_mm = self._shift_mm(normal, score, BROAD_WINDOW_MM)
        maps = [
            correlation,
            observed,
            mismatch,
            shift_mm,
            np.maximum(BROAD_WEIGHT * broad_mm, NARROW_WEIGHT * narrow_mm),
        ]
        return Match(*interpolated(np.stack(maps), self._windows, self._grid))

    def _shift_mm(self, normal: np.ndarray, score: np.ndarray, window_mm: float) -> tuple[np.ndarray, np.ndarray]:
        """The length of the least-squares shift, and what is left of it beyond the reach of noise."""
        minors = cofactors(normal)
        inverse = minors / (minors[0] * normal[0]).sum(0)
        length2 = ((inverse * score).sum(1) ** 2).sum(0)
        voxels = np.clip(2 * np.sqrt(np.pi) * window_mm / self._grid.spacing_mm, 1, self._grid.shape).prod()
        variance = sum(inverse[axis, axis] for axis in range(3) if self._grid.shape[axis] > 1) / voxels
        return np.sqrt(length2), np.sqrt(np.maximum(length2 - 4 * variance, 0))

    def _logarithm(self, values: np.ndarray) -> np.ndarray:
        """Offset by the typical signal, so that noise in dark fat is not magnified."""
        values = np.maximum(values, 0)
        return np.log1p(values / np.float32(np.median(values[self._tissue]) + 1e-20))
