"""Telling the body from the air around it, and finding the surface that the breasts rest on."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from breastdce.anatomy.frame import PatientFrame
from breastdce.image.neighbours import local_maximum

SMOOTHING_MM = 2.0
AIR_PERCENTILE = 12  # of the front half of the image
OVER_AIR, OVER_RANGE = 1.25, 0.03  # tissue is this many times the air, plus this share of the bright signal
GLOW, GLOW_MM = 0.4, 6.0  # this near to bright skin, what is fainter than this share of it is blur or ghosting
GAP_MM = 3.5  # half the narrowest gap in the skin through which air could reach into the body
GHOST_MM = 7.0  # half the width of what is too narrow, seen from the front, to be more than a ghost or a nipple
BLANK, SURELY_SKIN, NO_AIR = 0.005, 0.25, 0.6  # levels before the patient, as shares of the bright signal
WIDEST_BREAST_MM = 170.0
LEAST_MOUND_MM = 10.0
BEHIND_SKIN = 0.96  # the share of the skin that lies before the resting surface
CHEST_CURVATURES = 1 / 500, 1 / 1500  # per mm, across the chest and along it


@dataclass(frozen=True, eq=False)
class Body:
    frame: PatientFrame
    smooth: np.ndarray  # the image, without most of its noise
    tissue: np.ndarray  # what is clearly brighter than air
    mask: np.ndarray  # all that the air before the patient does not reach

    @classmethod
    def of(cls, values: np.ndarray, frame: PatientFrame) -> Body:
        """Suppressed fat may be as dark as air, but it has skin on it."""
        smooth = frame.blurred(values, SMOOTHING_MM)
        bright = float(np.percentile(smooth[::2, ::2, ::2], 99))
        air = _air_level(smooth, bright)
        if air > NO_AIR * bright:
            return cls(frame, smooth, *[np.ones(values.shape, bool)] * 2)
        tissue = _large_parts(smooth > OVER_AIR * air + OVER_RANGE * bright)
        solid = tissue & (values - air > GLOW * (local_maximum(smooth, frame.reach(GLOW_MM)) - air))
        solid = _large_parts(solid & (frame.blurred(solid, SMOOTHING_MM) > 0.3))
        gap = frame.reach(GAP_MM)
        before = before_first(local_maximum(solid, (*gap[:2], 0)))
        near = local_maximum(smooth > (1 + OVER_AIR) / 2 * air + OVER_RANGE * bright, gap)
        beside = before_first(near, 1) & before[:, :1] | before_first(near[:, ::-1], 1)[:, ::-1] & before[:, -1:]
        mask = solid | ~(local_maximum(before, (*gap[:2], 0)) | local_maximum(beside, gap))
        narrow = (*frame.reach(GHOST_MM)[:2], 0)
        bulk = local_maximum(~local_maximum(~mask, narrow), narrow)
        return cls(frame, smooth, tissue, mask & local_maximum(bulk, frame.reach(GHOST_MM)) if bulk.any() else mask)

    @cached_property
    def skin_mm(self) -> np.ndarray:
        """`[z, x]`: how far back the body begins."""
        return self.frame.y_mm[self.mask.argmax(2)]

    @cached_property
    def seen(self) -> np.ndarray:
        """`[z, x]`: where skin is seen from the front, with air before it."""
        return self.mask.any(2) & ~self.mask[..., 0]

    @cached_property
    def rest_mm(self) -> np.ndarray:
        """`[z, x]`: a surface, curved like a chest, just behind nearly all of the skin, by quantile regression."""
        seen = self.seen if self.seen.any() else ~self.seen
        z, x = (np.indices(seen.shape) - np.argwhere(seen).mean(0)[:, None, None]) * self.frame.spacing_mm[
            :2, None, None
        ]
        terms = np.stack([np.ones_like(x), x, z, x * x, z * z], -1)
        usual, stiffness = np.array([0, 0, 0, *CHEST_CURVATURES]), np.diag([0, 1.0, 3.0, 1e5, 3e5])
        known, heights_mm = (each[seen][:: seen.sum() // 3000 + 1] for each in (terms, self.skin_mm))
        weights = np.ones(len(known))
        for _ in range(30):
            weighted = known.T * (weights / len(weights))
            fit = np.linalg.solve(weighted @ known + stiffness, weighted @ heights_mm + stiffness @ usual)
            behind_mm = heights_mm - known @ fit
            weights = np.where(behind_mm > 0, BEHIND_SKIN, 1 - BEHIND_SKIN) / np.maximum(np.abs(behind_mm), 1)
        rest_mm = terms @ fit
        foremost = self.mask.any(2) & (self.skin_mm <= np.percentile(self.skin_mm[seen], 10))
        return (rest_mm + max(self._neck_mm() - np.median(rest_mm[foremost]), 0)).astype(np.float32)

    def _neck_mm(self) -> float:
        """How far back a breast has air on both sides. Skin that runs straight back is not seen from the front."""
        mask, (_, x_step_mm, y_step_mm) = self.mask, self.frame.spacing_mm
        is_free = ~mask[:, 0] & ~mask[:, -1] & (mask.sum(1) * x_step_mm < WIDEST_BREAST_MM)
        is_free &= 2 * (mask & self.tissue).sum(1) >= mask.sum(1)  # where the signal has faded, nothing is known
        rows = np.asarray(mask.any(1))
        foremost = np.argsort(np.where(rows.any(1), rows.argmax(1), rows.shape[1]))[: max(1, len(mask) // 4)]
        is_free &= rows | ~np.logical_or.accumulate(rows, axis=1)
        return float(np.median(np.logical_and.accumulate(is_free[foremost], axis=1).sum(1)) * y_step_mm)

    @cached_property
    def prominence(self) -> float:
        """The area in mm2 of skin that stands out from the resting surface, each part weighted by its sharpness."""
        mound = self.seen & (self.rest_mm - self.skin_mm > LEAST_MOUND_MM)
        at, reach = self.mask.argmax(2)[..., None], max(self.frame.reach(3.0)[2], 1)
        outer, inner = (
            np.take_along_axis(self.smooth, np.clip(at + step, 0, self.mask.shape[2] - 1), 2)[..., 0][mound]
            for step in (-reach, reach)
        )
        steps = np.clip((inner - outer) / (np.percentile(self.smooth[::2, ::2, ::2], 99) + 1e-20), 0, 0.5)
        return float(steps.sum() * self.frame.spacing_mm[:2].prod())


def before_first(mask: np.ndarray, axis: int = 2) -> np.ndarray:
    """The voxels that come before all of the mask on their line along an axis."""
    count = mask.shape[axis]
    first = np.where(mask.any(axis, keepdims=True), mask.argmax(axis, keepdims=True), count)
    return np.arange(count, dtype=np.int16).reshape(-1, *[1] * (mask.ndim - 1 - axis)) < first.astype(np.int16)


def _air_level(smooth: np.ndarray, bright: float) -> float:
    """The mean of the noise before the patient. Scanners blank parts of the field, or all of the air."""
    front = smooth[::2, ::2, : max(smooth.shape[2] // 2, 1)]
    inner = front[tuple(slice(count // 10, count - count // 10) for count in front.shape)]
    level = min(np.percentile(inner, AIR_PERCENTILE), np.percentile(front, 2.5 * AIR_PERCENTILE))
    if level < BLANK * bright:
        before_skin = before_first(local_maximum(front > SURELY_SKIN * bright, (1, 1, 1)))
        noise = front[before_skin & (front > BLANK * bright)]
        level = np.median(noise) if noise.size > 0.2 * before_skin.sum() else 0
    return max(float(level), 0.0)


def _large_parts(mask: np.ndarray) -> np.ndarray:
    parts, _ = ndimage.label(mask)
    own, large = parts[mask], np.zeros_like(mask)
    sizes = np.bincount(own, minlength=1)
    large[mask] = (sizes >= 0.1 * sizes.max()).take(own)
    return large
