"""What the images say about where the chest wall lies."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from breastdce.anatomy.body import Body, before_first
from breastdce.anatomy.frame import PatientFrame
from breastdce.image.neighbours import local_maximum

F32 = np.float32

SKIN_MM = 4.5  # edges this near to the air are skin, not muscle
FAT_LAYER_MM = 6.0, 11.0  # under the skin
BRIGHT_FAT = 0.72  # of the brightest tissue nearby. Suppressed fat gave up to 0.67, and plain fat 0.75 or more.
FAINT = 0.08  # of the breast's bright signal; added before the logarithm, so that noise has no edges
BREAST_BRIGHT = {True: 0.65, False: 0.8}  # of it too: gland if fat is suppressed, or else fat; muscle is darker
STRONG_UPTAKE = 0.55
THINNEST_ORGAN_MM, ORGAN_DEPTH_MM = 9.0, 30.0  # heart and liver are thicker, and reach farther behind the skin's rest


@dataclass(frozen=True, eq=False)
class Cues:
    frame: PatientFrame
    body: np.ndarray  # with all that lies behind its front, since lung is as dark as air
    deep: np.ndarray  # the body, less its skin
    log_signal: np.ndarray  # before contrast
    breast_like: np.ndarray  # from 0 to 1: too bright for muscle, or enhancing as a tumour does
    organs: np.ndarray  # heart, liver and the great vessels, by their uptake
    fat_is_dark: bool

    @classmethod
    def of(cls, body: Body, baseline: np.ndarray, brightest: np.ndarray | None) -> Cues:
        """`brightest` is the highest signal of each voxel over the phases, at the baseline's gain."""
        frame, behind_mm = body.frame, body.frame.y_mm - body.rest_mm[..., None]
        whole = body.mask | (~before_first(body.mask) & (behind_mm > -10))
        deep = frame.blurred(whole, SKIN_MM / 1.9) > 0.97
        front = (deep & (behind_mm < 0))[::2, ::2, ::2]
        bright = F32(np.percentile(body.smooth[::2, ::2, ::2][front] if front.any() else body.smooth, 98) + 1e-20)
        fat_is_dark = _fat_brightness(baseline, whole, behind_mm, frame) < BRIGHT_FAT
        log_signal = np.log(np.maximum(baseline / bright, 0) + F32(FAINT))
        breast_like = np.clip((body.smooth / bright - F32(BREAST_BRIGHT[fat_is_dark] - FAINT)) / F32(0.13), 0, 1)
        organs = np.zeros_like(whole)
        if brightest is not None:
            enhancing = whole & (brightest - body.smooth > STRONG_UPTAKE * (body.smooth + F32(0.2) * bright))
            organs = _organs(enhancing, behind_mm, frame)
            masses = frame.blurred(enhancing & ~local_maximum(organs, frame.reach(6.0)), 2.5) > 0.6
            breast_like = np.maximum(breast_like * ~organs, 3 * masses, dtype=F32)
        return cls(frame, whole, deep, log_signal, breast_like, organs, fat_is_dark)


def _fat_brightness(values: np.ndarray, body: np.ndarray, behind_mm: np.ndarray, frame: PatientFrame) -> float:
    """The tissue just under the breasts' skin, against the brightest near it: the skin itself, if fat is suppressed."""
    steps = np.maximum(frame.reach(3.0), 1)
    coarse, spacing_mm = tuple(slice(None, None, step) for step in steps), frame.spacing_mm * steps
    depth_mm = ndimage.distance_transform_edt(body[coarse], spacing_mm)
    layer = (behind_mm[coarse] < 0) & (depth_mm > FAT_LAYER_MM[0]) & (depth_mm < FAT_LAYER_MM[1])
    smooth = frame.blurred(values, 1.5)
    nearby = local_maximum(local_maximum(smooth, steps // 2)[coarse], np.round(9 / spacing_mm).astype(int))
    return float(np.median(smooth[coarse][layer] / (nearby[layer] + 1e-20))) if layer.any() else 0.0


def _organs(enhancing: np.ndarray, behind_mm: np.ndarray, frame: PatientFrame) -> np.ndarray:
    thick = frame.blurred(enhancing & (behind_mm > -5), THINNEST_ORGAN_MM / 2) > 0.6
    parts, count = ndimage.label(thick)
    is_organ = np.bincount(parts[thick & (behind_mm > ORGAN_DEPTH_MM)], minlength=count + 1) > 0
    return enhancing & local_maximum(is_organ.take(parts), frame.reach(4.0))
