"""Where in the image the breasts lie, and how bright and noisy they are."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from breastdce.anatomy.region import BreastRegion, stated
from breastdce.image.grid import Grid
from breastdce.image.map import Map
from breastdce.image.neighbours import local_maximum, nearest
from breastdce.image.selection import Box, bounds, widened

MARGIN_MM = 10.0
LEAST_NOISE = 0.015  # of the bright signal: interpolation and residual motion disturb even an image with no noise
NOISE_LAG_VOX = 3  # scanners interpolate their images, so closer voxels share their noise
SAMPLED_ROWS = 1000


@dataclass(frozen=True, eq=False)
class Breast:
    """The breasts within a box of the reference grid. Work that stays in the box skips most of the chest and air."""

    box: Box
    grid: Grid  # of the box
    outline: Map  # boolean and coarse, with the gaps that dark fat leaves closed

    @classmethod
    def of(cls, region: BreastRegion, grid: Grid) -> Breast:
        both = region.both
        outline = ~local_maximum(~local_maximum(both.values, (1, 1, 1)), (1, 1, 1))
        if not outline.any():
            outline = ~outline
        box = refined(widened(bounds(outline), MARGIN_MM / both.grid.spacing_mm, outline.shape), both.grid, grid)
        return cls(box, grid.cropped(box), Map(both.grid, outline))

    def mask(self, grid: Grid, margin_vox: int = 0) -> np.ndarray:
        """The outline, widened by some of its own voxels, on a grid with the same axes."""
        return nearest(local_maximum(self.outline.values, (margin_vox,) * 3), self.outline.grid, grid)

    def projected(self, grid: Grid) -> np.ndarray:
        """What a projection looks through: the breasts and a little around them."""
        return self.mask(grid, margin_vox=1)

    @cached_property
    def projected_box(self) -> np.ndarray:
        return self.projected(self.grid)

    def outside_ml(self, mask: np.ndarray) -> float:
        """How much of the breast lies outside a mask on the reference grid."""
        inside = self.mask(self.grid)
        return int(np.count_nonzero(np.greater(inside, mask[self.box], out=inside))) * self.grid.voxel_ml

    def sampled_rows(self, *phases: np.ndarray) -> list[np.ndarray]:
        """Some rows of the box from each phase, as float32, and last the same rows of the breast's mask."""
        step = max(1, round((self.grid.shape[0] * self.grid.shape[1] / SAMPLED_ROWS) ** 0.5))
        rows = (*(slice(min(step // 2, count - 1), None, step) for count in self.grid.shape[:2]), slice(None))
        inside = self.mask(self.grid.cropped(rows))
        return [*(phase[self.box][rows].astype(np.float32) for phase in phases), inside | (not inside.any())]

    def bright(self, pre: np.ndarray) -> float:
        """The 95th percentile of the signal in the breast."""
        values, inside = self.sampled_rows(pre)
        return float(np.percentile(values[inside], 95))

    def noise(self, pre: np.ndarray, post: np.ndarray) -> float:
        """The standard deviation of the noise in one phase."""
        before, after, inside = self.sampled_rows(pre, post)
        return max(noise_of(after - before, inside), LEAST_NOISE * self.bright(pre))


def side_at(region: BreastRegion, point_lps: np.ndarray, margin_mm: float = 0.0) -> str | None:
    """The breast that a point lies in, or is nearer to by `margin_mm`; None if its side is not known."""

    def distance_mm(side: str) -> float:
        grid, inside = region.sides[side].grid, region.sides[side].values
        offsets_mm = (2 * np.argwhere(inside[::2, ::2, ::2]) - grid.lps_to_index(point_lps)) * grid.spacing_mm
        return float(np.sqrt((offsets_mm**2).sum(1).min(initial=np.inf)))

    (near_mm, side), *others = sorted((distance_mm(side), side) for side in region.sides)
    return None if others and others[0][0] - near_mm < margin_mm else stated(side)


def noise_of(subtraction: np.ndarray, inside: np.ndarray) -> float:
    """The noise of one phase, from the median step along the rows of a subtraction, which has few edges."""
    steps = (subtraction[..., NOISE_LAG_VOX:] - subtraction[..., :-NOISE_LAG_VOX])[inside[..., NOISE_LAG_VOX:]]
    return float(np.median(np.abs(steps))) / (2 * 0.6745) if len(steps) else 0.0


def refined(box: Box, coarse: Grid, fine: Grid) -> Box:
    """A box of a coarsened grid, as a box of the grid that it came from."""
    steps = (coarse.spacing_mm / fine.spacing_mm).tolist()
    return tuple(
        slice(round(part.start * step), round((part.stop - 1) * step) + 1)
        for part, step in zip(box, steps, strict=True)
    )
