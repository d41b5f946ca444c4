"""The maps that a verdict rests on, in a coarse box round the breasts."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from skimage import measure

from breastdce._runtime.threads import in_parallel, side_by_side
from breastdce.anatomy.region import BreastRegion
from breastdce.correction.quality.match import Match, Matcher
from breastdce.correction.quality.patches import largest_lead
from breastdce.correction.result import Consistency
from breastdce.image.grid import Grid
from breastdce.image.map import MAP_VOXEL_MM
from breastdce.image.pyramid import Pyramid
from breastdce.image.separable import interpolated
from breastdce.transform.protocol import Transform
from breastdce.transform.warp import sample

ENHANCING = 0.5  # of the earlier signal; lower than a reader's threshold, since coarse voxels dilute a small lesion
SMALLEST_REGION_ML = 0.05
MOST_SEARCHED, SMALLEST_SEARCHED_ML = 6, 1.2
VOLUME_VOXEL_MM = 6.0
EDGE_VOX = 2


@dataclass(frozen=True, eq=False)
class Evidence:
    grid: Grid
    sides: dict[str, np.ndarray]
    seen: np.ndarray  # the breast, where both phases hold data after correction
    lost: np.ndarray  # the breast, where only the reference does
    regions: np.ndarray  # the enhancing regions, numbered from 1
    displacement_mm: np.ndarray
    motion_mm: np.ndarray
    round_trip_mm: np.ndarray
    volume_ratio: np.ndarray
    dark_before: np.ndarray  # signal lost in the later phase, in percent of the breast's typical signal
    dark_after: np.ndarray
    before: Match
    after: Match
    lead: Callable[[np.ndarray, bool], float]  # of a region's mask, after correction or before; see `patches`

    @property
    def breast(self) -> np.ndarray:
        return self.seen | self.lost

    def by_region(self, values: np.ndarray) -> np.ndarray:
        """The mean of a map in each enhancing region."""
        return np.asarray(ndimage.mean(values, self.regions, np.arange(self.regions.max()) + 1))

    def worst_patch(self, *, after: bool) -> tuple[float, np.ndarray]:
        """The largest lead in the largest regions, and that region. Smaller ones are mostly bits of vessel."""
        volumes_ml = np.bincount(self.regions.ravel())[1:] * self.grid.voxel_ml
        searched = [n for n in np.argsort(-volumes_ml)[:MOST_SEARCHED] if volumes_ml[n] >= SMALLEST_SEARCHED_ML]
        regions = [self.regions == number + 1 for number in searched]
        leads = in_parallel(lambda region: (self.lead(region, after), region), regions)
        return max(leads, key=lambda pair: pair[0], default=(0.0, self.seen))


def gather(
    fixed: Pyramid,
    moving: Pyramid,
    forward: Transform,
    consistency: Consistency,
    breast: BreastRegion,
    moving_is_later: bool,
) -> Evidence:
    reference, acquired = fixed.level(MAP_VOXEL_MM), moving.level(MAP_VOXEL_MM)
    sides = {side: mask.on(reference.grid) > 0.5 for side, mask in breast.sides.items()}
    inside = np.logical_or.reduce(list(sides.values()))
    box = tuple(slice(max(part.start - 2, 0), part.stop + 2) for part in ndimage.find_objects(inside.view(np.uint8))[0])
    grid, inside = reference.grid.cropped(box), inside[box]

    displacement_mm = forward.on(grid)
    index = np.mgrid[tuple(slice(part.start, part.start + n) for part, n in zip(box, grid.shape, strict=True))]
    index = (index + displacement_mm / grid.spacing_mm[:, None, None, None]).astype(np.float32)
    first, before, after = reference.values[box], acquired.values[box], sample(acquired.values, index)
    valid = ((index >= -0.5) & (index <= np.reshape(acquired.grid.shape, (3, 1, 1, 1)) - 0.5)).all(0)
    if not acquired.whole:
        valid &= sample(acquired.valid, index) > 0.9
    usable = inside & (reference.valid[box] > 0.9)
    usable = usable if usable.any() else inside
    seen, typical = usable & valid, float(np.median(np.abs(first[usable]))) + 1e-20

    matcher, sign = Matcher(first, grid, usable), 1 if moving_is_later else -1
    earlier, later = (first, after)[::sign]
    coarse = grid.coarsened(np.where(forward.slicewise, 0, VOLUME_VOXEL_MM))
    match_before, match_after, regions, volume_ratio = side_by_side(
        lambda: matcher.match(before, acquired.valid[box] > 0.9, moved_is_later=moving_is_later),
        lambda: matcher.match(after, valid, moved_is_later=moving_is_later),
        lambda: _enhancing_regions(earlier, later, seen, grid),
        lambda: interpolated(forward.volume_ratio(coarse), coarse, grid),
    )
    return Evidence(
        grid,
        {side: mask[box] for side, mask in sides.items()},
        seen,
        usable & ~valid,
        regions,
        displacement_mm,
        np.linalg.norm(displacement_mm, axis=0),
        consistency.error_mm.on(grid),
        volume_ratio,
        np.maximum(sign * (first - before), 0) * (100 / typical) * (acquired.valid[box] > 0.9),
        np.maximum(sign * (first - after), 0) * (100 / typical),
        match_before,
        match_after,
        lambda region, after: largest_lead(
            fixed, moving, forward if after else None, grid.index_to_lps(np.argwhere(region))
        ),
    )


def _enhancing_regions(earlier: np.ndarray, later: np.ndarray, seen: np.ndarray, grid: Grid) -> np.ndarray:
    """What gains much more signal than the breast as a whole, away from the skin."""
    if not seen.any():
        return np.zeros(grid.shape, np.int32)
    typical = np.median(earlier[seen])
    gain = np.median(later[seen]) / typical if typical > 0 else 1
    enhancing = later > gain * (earlier + ENHANCING * np.maximum(earlier, typical))
    inner = np.zeros_like(seen)  # at the edge of the field, tissue comes and goes
    inner[tuple(slice(EDGE_VOX, -EDGE_VOX) if count > 6 * EDGE_VOX else slice(None) for count in seen.shape)] = True
    regions = measure.label(enhancing & ndimage.binary_erosion(seen, border_value=1) & inner, connectivity=1)
    large = np.bincount(regions.ravel()) >= max(2, SMALLEST_REGION_ML / grid.voxel_ml)
    return measure.label(regions * large[regions], connectivity=1)
