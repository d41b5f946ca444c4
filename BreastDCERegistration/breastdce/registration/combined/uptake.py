"""What two images say about the motion between them, once uptake has been allowed for.

Like Zheng 2007 we take the uptake out before comparing, but by a local offset and gain in place of a graph-cut map.
Let f and m be the detail of the fixed and the warped image: each less its Gaussian blur, which is the offset. With <>
a local mean, r the usual ratio of the images, n the noise's variance and v = DEGREES_OF_FREEDOM:

    gain       g = (<f m> + r GAIN_PRIOR n) / (<f f> + GAIN_PRIOR n)
    residual   e = m - g f
    variance   s = (v (<e e> + r^2 (LEAST_MISFIT n + MODEL_ERROR <f f>)) + e^2) / (v + 1)      a Student-t weight
    weight     w = priority / (1 + UPTAKE_DISCOUNT <uptake^2>) / s
    energy     E(d) = sum of w (e + g grad(f) . d)^2, for a step d of the motion

Sums are kept for cells of about 2 x 2 x 2 voxels, so each step reads the voxels once.
"""

import numpy as np

from breastdce._runtime.threads import in_parallel, side_by_side
from breastdce.image.map import Map
from breastdce.image.pyramid import Pyramid
from breastdce.image.separable import Separable, blur_matrices
from breastdce.registration.combined.brightness import Brightness
from breastdce.registration.combined.cells import Cells, Moments
from breastdce.registration.optimize.data_term import Blocks, DataTerm, products, symmetric
from breastdce.transform.bspline import SplineAxis, SplineField
from breastdce.transform.protocol import cofactors
from breastdce.transform.warp import warp

F32 = np.float32

CELL_VOX = 2
OFFSET_VOX = 1.3  # the sigma of the local offset; what is finer than this is the detail that gets registered
WINDOW_VOX = 2.1  # the sigma of the local gain and of the local misfit
GAIN_PRIOR = 6.0  # detail needs this many times the noise's variance to move the gain halfway from the usual one
WIDEST_GAIN = 3.0
LEAST_MISFIT = 0.3  # of the noise's variance
MODEL_ERROR = 0.02  # of the detail's variance: no edge is trusted to be matched better than this
DEGREES_OF_FREEDOM = 4.0  # of the Student-t weights
UPTAKE_DISCOUNT = 4.0  # how fast the weight falls with the squared uptake nearby
NOISE_PERCENTILE = 20  # the plainest fifth of the image shows the noise
LEAST_DETERMINANT = 0.3  # keeps the inverse Jacobian finite near a fold
ENHANCING = 0.4  # uptake above this marks tissue whose volume is guarded


class UptakeModel:
    """Two images at one resolution. Either may be the more enhanced, and their intensity scales may differ."""

    def __init__(self, fixed: Pyramid, moving: Pyramid, priority: Map | None, voxel_mm: float) -> None:
        """`priority` scales the weight of each place, if they are not to count alike."""
        self._fixed, self._moving = fixed.level(voxel_mm, soft=True), moving.level(voxel_mm, soft=True)
        grid = self._fixed.grid
        self._cells = Cells(grid, CELL_VOX * voxel_mm, slicewise=fixed.slicewise)
        self._offset, self._window = (
            Separable(blur_matrices(on, self._cells.sloped * np.maximum(width * voxel_mm, grid.spacing_mm / 2)))
            for on, width in ((grid, OFFSET_VOX), (self._cells.grid, WINDOW_VOX))
        )
        self._fixed_detail, self._blocks = self._detail(self._fixed.values), dict[tuple[SplineAxis, ...], Blocks]()
        self._priority = F32(1) if priority is None else priority.on(self._cells.grid)

    def linearised(self, field: SplineField, alignment: float) -> tuple[DataTerm, Map, Map]:
        """The energy about `field`, and the shares of each block that are tissue and that enhance strongly.

        For `alignment`, see the `mix` of `Cells.moments`.
        """
        moments, blocks = self._moments(field, alignment), self._blocks_of(field)

        brightness, near = side_by_side(lambda: Brightness(moments), lambda: self._window(moments.products[:3]))
        (gain, precision), confidence = side_by_side(
            lambda: self._fit(moments, near, brightness.usual_ratio),
            lambda: self._priority / (1 + UPTAKE_DISCOUNT * self._window(brightness.uptake**2)),
        )
        weight = gain * precision * confidence
        hessian, gradient, shares = side_by_side(
            lambda: without_negative_curvature(blocks.sums(weight * moments.gradient_products)),
            lambda: blocks.sums(weight * (moments.gradient_by_moved - gain * moments.gradient_by_fixed)),
            lambda: blocks.sums(np.array([brightness.tissue, brightness.uptake > ENHANCING])),
        )
        # The products of gradients took the share `alignment` from the moved image, on its own intensity scale.
        hessian *= brightness.usual_ratio / (1 - alignment + alignment * brightness.usual_ratio)
        term = data_term(field, blocks, hessian, gradient)
        tissue, enhancing = (Map(blocks.grid, share / F32(np.prod(blocks.sizes))) for share in shares)
        return term, tissue, enhancing

    def _moments(self, field: SplineField, alignment: float) -> Moments:
        moved, valid = warp(self._moving, field)
        if not self._fixed.whole:
            valid *= self._fixed.valid
        details = self._fixed_detail, self._detail(moved)
        return self._cells.moments((self._fixed.values, moved), details, valid, alignment)

    def _blocks_of(self, field: SplineField) -> Blocks:
        if field.axes not in self._blocks:
            self._blocks[field.axes] = Blocks(self._cells.grid, field)
        return self._blocks[field.axes]

    def _detail(self, values: np.ndarray) -> np.ndarray:
        detail, offset = np.empty_like(values), self._offset
        in_parallel(lambda s: np.subtract(values[s], offset.slices(values, s), out=detail[s]), offset.slabs(values))
        return detail

    def _fit(self, moments: Moments, near: np.ndarray, usual: np.float32) -> tuple[np.ndarray, np.ndarray]:
        """For each cell: the gain from fixed to moved detail, and one over the variance of what that leaves.

        `near` holds the local means of the first three of `moments.products`.
        """
        count, fixed_fixed, fixed_moved, moved_moved = moments.products
        count_near = near[0] + F32(1e-3)
        variance, covariance = near[1:] / count_near
        noise = F32(moments.percentile(variance, NOISE_PERCENTILE) + 1e-4 * variance.mean() + 1e-30)
        gain = (covariance + usual * GAIN_PRIOR * noise) / (variance + GAIN_PRIOR * noise)
        np.clip(gain, usual / WIDEST_GAIN, usual * WIDEST_GAIN, out=gain)

        squares = np.maximum(moved_moved - gain * (2 * fixed_moved - gain * fixed_fixed), 0)
        expected = self._window(squares) / count_near + usual**2 * (LEAST_MISFIT * noise + MODEL_ERROR * variance)
        spread = (DEGREES_OF_FREEDOM * expected + squares / (count + F32(1e-3))) / (DEGREES_OF_FREEDOM + 1)
        return gain, 1 / spread


def data_term(field: SplineField, blocks: Blocks, hessian: np.ndarray, gradient: np.ndarray) -> DataTerm:
    """Gradients were taken on the fixed grid, but the field steps in the moving image, where tissue has turned."""
    jacobian = field.jacobian(blocks.centres_mm)
    turn = cofactors(jacobian)
    turn /= np.maximum((turn[0] * jacobian[0]).sum(0), LEAST_DETERMINANT)  # the inverse, transposed
    half_turned = np.stack([products(turn, column) for column in hessian], axis=1)
    hessian = np.array([products(turn, row) for row in half_turned])
    return DataTerm(field, blocks.centres_mm, hessian, products(turn, gradient))


def without_negative_curvature(entries: np.ndarray) -> np.ndarray:
    """Symmetric matrices from their six entries, each raised along its diagonal until no eigenvalue is negative."""
    mean = entries[:3].mean(0)
    (a, b, c), (d, e, f) = entries[:3] - mean, entries[3:]
    # The trigonometric solution of the characteristic cubic, many times faster than a library call for each matrix.
    radius = np.sqrt((a * a + b * b + c * c + 2 * (d * d + e * e + f * f)) / 6) + F32(1e-10)
    determinant = a * (b * c - f * f) - d * (d * c - f * e) + e * (d * f - b * e)
    angle = np.arccos(np.clip(determinant / (2 * radius**3), -1, 1)) / 3
    entries[:3] -= np.minimum(mean + 2 * radius * np.cos(angle + F32(2 * np.pi / 3)), 0)
    return symmetric(entries)
