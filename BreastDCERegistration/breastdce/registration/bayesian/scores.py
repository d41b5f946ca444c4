"""Preparing two images for the similarity measure, and scoring them both ways round."""

import math

import numpy as np
from scipy import ndimage

from breastdce.errors import SettingsError
from breastdce.image.pyramid import Level
from breastdce.image.separable import blurred
from breastdce.progress import Progress
from breastdce.registration.bayesian.lattice import Lattice
from breastdce.registration.bayesian.similarity import similarities
from breastdce.transform.protocol import Transform
from breastdce.transform.warp import warp

FLATTENING_VOX, LEAST_FLATTENING_MM = 1.5, 8.0  # the sigma over which brightness and contrast are evened out
FAINT = 0.02  # contrast below this share of bright tissue's signal is not amplified
WIDEST_RATIO = 2.0  # of the two images' bright signal; what is beyond it is taken for a change of gain
MOST_SCORES, MOST_SCORES_PER_VOXEL = 1 << 26, 8  # at once: whichever allows more


def comparable(fixed: Level, moving: Level, slicewise: bool, flatten: bool) -> tuple[Level, Level]:
    """Both images in the unit that `similarities` expects.

    Coil shading stays put while tissue moves, and the skin's edge outweighs the texture beside it. Flattening, a
    local form of the bias correction that section 8 allows at this point, keeps both from holding the search back.
    """
    grid = fixed.grid
    sigma_mm = max(FLATTENING_VOX * grid.spacing_mm[1:].min(), LEAST_FLATTENING_MM) * np.array([not slicewise, 1, 1])
    bright, moving_bright = (
        np.percentile(np.abs(level.values[::2, ::2, ::2]), 99) or np.abs(level.values).max() or 1
        for level in (fixed, moving)
    )
    ratio = moving_bright / bright
    gain = ratio / np.clip(ratio, 1 / WIDEST_RATIO, WIDEST_RATIO)

    def prepared(level: Level, unit: float) -> Level:
        values = level.values / np.float32(unit)
        if not flatten:
            return Level(grid, values / np.float32(FAINT), level.valid)
        values -= blurred(values, grid, sigma_mm)
        values /= np.sqrt(blurred(values**2, grid, sigma_mm) + np.float32(FAINT**2))
        return Level(grid, values, level.valid)

    return prepared(fixed, bright), prepared(moving, gain * bright)


def scores_of(
    fixed: Level, moving: Level, motion: Transform, lattice: Lattice, measure: str, symmetric: bool, progress: Progress
) -> np.ndarray:
    """S(r, u) between the fixed image and the moving one as `motion` corrects it.

    What enters a window on one side differs from what leaves on the other, which tilts the scores by a fraction of a
    voxel. With the images' roles swapped the tilt is the opposite, so the `symmetric` mean of both has none.
    """
    count = lattice.nodes.voxel_count * math.prod(lattice.candidates)
    if count > max(MOST_SCORES, MOST_SCORES_PER_VOXEL * motion.grid.voxel_count):
        raise SettingsError(
            f"The bayesian settings ask for {count:,} similarity scores at once, which is too many. "
            "Raise bayesian.scales or bayesian.node_spacing_mm, or lower bayesian.search_mm."
        )
    warped, inside = warp(moving, motion)
    # A voxel counts only if its next neighbours are data too; otherwise the border would attract the search.
    around = np.where((lattice.radius > 0) & (np.array(warped.shape) > 2), 3, 1)
    usable = ndimage.minimum_filter(inside * fixed.valid > 0.5, around, mode="constant")
    scores = similarities(fixed.values, warped, usable, lattice, measure, progress.part(0, 0.5))
    if not symmetric:
        return scores
    swapped = similarities(warped, fixed.values, usable, lattice, measure, progress.part(0.5, 1))
    return np.float32(0.5) * (scores.any((0, 1, 2)) & swapped.any((0, 1, 2))) * (scores + swapped[::-1, ::-1, ::-1])
