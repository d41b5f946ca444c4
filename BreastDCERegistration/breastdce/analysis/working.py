"""The breasts and axillae in voxels of about 1.5 mm, where noise is low, with their background enhancement."""

import numpy as np
from scipy import special

from breastdce.analysis.background import UNDER_SKIN_MM, Background, Tissue, fat_drift, gland_uptake, gland_votes
from breastdce.analysis.kinetics import Signals
from breastdce.analysis.tissue import Breast, noise_of
from breastdce.anatomy.region import AXILLAE, BREASTS, UNKNOWN_SIDE, Anatomy, Part, among
from breastdce.correction.shading import estimate_bias
from breastdce.image.grid import Grid
from breastdce.image.map import Map
from breastdce.image.neighbours import local_maximum, nearest
from breastdce.image.pyramid import BASE_MM, Pyramid
from breastdce.image.separable import blurred

GLAND_RANGE = (0.6, 1.5)  # `signal` is held within this of the gland's, since a ratio in dark fat means little
DEPTH_BLUR_MM, AIR_SHARES = 4.5, (1e-3, 0.9)
MOST_UPTAKE = 1.2  # gland that enhances more is listed as a region
SUSPECT_RISE = 0.5  # tissue that rises by this much, and no further, is vessel or lesion


class Working:
    def __init__(self, signals: Signals, grid: Grid, anatomy: Anatomy) -> None:
        """`signals.valid` need cover only the first two; the late phase may be 0 where it has no data."""
        self.exam_grid = grid
        self.field = field = Breast.of(anatomy.breasts_and_axillae, grid)
        first = Pyramid(signals.pre[field.box], field.grid)
        self.grid, self.pre = first.level(BASE_MM).grid, first.level(BASE_MM).values
        self.posts = [
            Pyramid(each[field.box], field.grid).level(BASE_MM).values
            for each in (signals.early, signals.late)
            if each is not None
        ]
        self.labels = nearest(anatomy.labels.values, anatomy.labels.grid, self.grid)
        self.seen = np.ones(self.grid.shape, bool)
        if signals.valid is not None:
            self.seen = ~local_maximum(~nearest(signals.valid[field.box], field.grid, self.grid), (0, 1, 1))
        self.depth_mm = self._depth_mm()
        self.breasts = among(self.labels, BREASTS.values())
        inside = self.breasts if self.breasts.any() else ~self.breasts
        shading = estimate_bias(first, anatomy.breasts).on(self.grid)
        typical = np.median(shading[inside])
        self.tissue = Tissue.of(self.pre, self.grid, np.clip(shading / typical, 0.3, 3), self.depth_mm, inside)
        self.noise = noise_of((self.posts[0] - self.pre)[::2, ::4], (inside & self.seen)[::2, ::4])
        self._find_background(anatomy.has_sides)

    def _depth_mm(self) -> np.ndarray:
        """Below the skin, up to about 15 mm. Blurring a smooth edge is far quicker than a distance transform."""
        air = blurred(self.labels == Part.AIR, self.grid, DEPTH_BLUR_MM)
        is_near, sigmas = (air > AIR_SHARES[0]) & (air < AIR_SHARES[1]), special.ndtri(np.array(AIR_SHARES, np.float32))
        sigmas = np.where(air <= AIR_SHARES[0], *sigmas)
        sigmas[is_near] = special.ndtri(air[is_near])
        return np.asarray(0.75 - DEPTH_BLUR_MM * sigmas, np.float32)

    def _find_background(self, has_sides: bool) -> None:
        grid, pre, early = self.grid, self.pre, self.posts[0]
        share, water = self.tissue.parts(pre, grid)
        deep = self.seen & (self.depth_mm > UNDER_SKIN_MM[0])
        gland = deep & self.breasts & (share > 0.6) & ~local_maximum(self.labels >= Part.CHEST_WALL, (2, 2, 2))
        self.signal = np.clip(pre, *(limit * self.tissue.gland.values for limit in GLAND_RANGE))
        if len(self.posts) > 1:
            gland &= ~local_maximum((early > (1 + SUSPECT_RISE) * pre) & (self.posts[1] < 1.05 * early), (1, 1, 1))
        is_fat = deep & (share < 0.3) & (self.labels < Part.CHEST_WALL)
        sides = {side: among(self.labels, [BREASTS[side], AXILLAE[side]]) for side in BREASTS}
        sides = sides if has_sides else {UNKNOWN_SIDE: sides["left"] | sides["right"]}
        voters = {side: (gland & mask, gland_votes(gland & mask, grid)) for side, mask in sides.items()}
        self.backgrounds, self.uptakes = [], dict[str, float]()
        self.typical, self.ceiling = np.zeros((2, *grid.shape), np.float32)
        for post in self.posts:
            drift, uptake = fat_drift(post - pre, is_fat, self.tissue), np.zeros(grid.shape, np.float32)
            rise = post - pre - drift.values * (1 - share)
            measured = {
                side: gland_uptake(rise[voxels], water[voxels], self.signal[voxels], blocks)
                for side, (voxels, blocks) in voters.items()
                if blocks is not None
            }
            for side, own in measured.items():
                found = own.without_tumour([other for other in measured.values() if other is not own])
                around = local_maximum(sides[side], (2, 2, 2))
                if post is early and found.typical < MOST_UPTAKE:
                    self.uptakes[side] = self.typical[around] = found.typical
                    self.ceiling[around] = found.ceiling
                uptake[around] = found.of_water * (side in self.uptakes)
            self.backgrounds.append(Background(self.tissue, Map(grid, uptake), drift))
