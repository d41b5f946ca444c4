"""Aligning another contrast or another visit, and saying whether to trust it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from breastdce._runtime.threads import serial_blas
from breastdce.anatomy.finder import find_anatomy
from breastdce.anatomy.region import Anatomy, stated
from breastdce.correction import quality
from breastdce.correction.result import Consistency
from breastdce.correction.verdict import Verdict, sided
from breastdce.image.map import Map
from breastdce.image.pyramid import Pyramid
from breastdce.progress import Progress, ProgressCallback
from breastdce.registration.aligning.recipe import Aligner
from breastdce.registration.pair import Registration, check_memory, pyramid_of, region_mask, resampled
from breastdce.registration.volume import ImageLike, Volume, as_image
from breastdce.transform.bspline import SplineField

ASTRAY_MM = 7.0  # a fit that is put off by this much shows how well the images agree by chance
LEAST_AGREEMENT, ABOVE_CHANCE = 0.3, 1.5  # the root mean square of the local correlations
WORST_ROUND_TRIP_MM = 5.0  # the median
LEAST_ML, LEAST_SHARE = 40.0, 0.15  # a breast is judged if the images share either of these

TOO_LITTLE = "The two images have too little of a breast in common."
UNLIKE = "Inside the {}, the two images do not match. They may be of different patients or different breasts."
UNSURE = "In the {}, aligning there and back misses by {:.0f} mm."


@dataclass(frozen=True, eq=False, kw_only=True)
class Alignment(Registration):
    """What `align` returns. `corrected` is the moving image on the fixed grid."""

    verdict: Verdict  # "corrected" or "unreliable"
    consistency: Consistency


def align(
    fixed: ImageLike,
    moving: ImageLike,
    *,
    spacing: Sequence[float] | None = None,
    region: ImageLike | None = None,
    progress: ProgressCallback | None = None,
) -> Alignment:
    """Bring `moving`, another contrast or another visit of the same patient, onto `fixed`.

    The two may have any grids and lie anywhere. `spacing`, `region` and `progress` are as for `register`.
    """
    names, report = ("The fixed image", "The moving image"), Progress(progress)
    images = [as_image(image, spacing, name) for image, name in zip((fixed, moving), names, strict=True)]
    check_memory(images, kept=True)
    first, second = map(Volume.of, images, names)
    with serial_blas():
        whole, mask = pyramid_of(first, False), region_mask(region, first)
        steering = whole if mask is None else pyramid_of(first, False, mask)
        motion, consistency, verdict = aligned(
            steering, pyramid_of(second, False), find_anatomy(whole), report.part(0, 0.9)
        )
        corrected, valid = resampled(second, first, motion, fixed)
    report(1, "Done")
    return Alignment(motion, corrected, valid, verdict=verdict, consistency=consistency)


def aligned(
    fixed: Pyramid, moving: Pyramid, anatomy: Anatomy, progress: Progress, reach_mm: float = math.inf
) -> tuple[SplineField, Consistency, Verdict]:
    """Each image is on its own grid. `anatomy` is the fixed one's."""
    aligner = Aligner(fixed, anatomy)
    pair = aligner.placed(moving, reach_mm, progress.part(0, 0.3))
    forward, backward = aligner.motions(pair, progress.part(0.3, 0.95))
    consistency = quality.consistency(forward, backward, anatomy.breasts)
    offsets_mm = np.diag(np.float32(ASTRAY_MM) * np.greater(fixed.grid.shape, 1))[:, :, None, None, None]
    astray = [forward.with_coefficients(forward.coefficients + offset) for offset in offsets_mm if offset.any()]
    found, *by_chance = (aligner.agreement(pair, each) for each in (forward, *astray))
    motion = replace(pair.rigid.after(forward), grid=fixed.grid)
    return motion, consistency, _verdict(motion, found, by_chance, consistency, anatomy)


def _verdict(
    motion: SplineField, found: Map, by_chance: Sequence[Map], consistency: Consistency, anatomy: Anatomy
) -> Verdict:
    grid, moves = found.grid, []
    lengths_mm = np.linalg.norm(motion.on(grid), axis=0)
    for side, breast in anatomy.breasts.sides.items():
        inside, name = breast.on(grid) > 0.5, sided(stated(side), "breast")
        seen = inside & ~np.ma.getmaskarray(found.values)
        if seen.sum() <= min(LEAST_ML / grid.voxel_ml, LEAST_SHARE * inside.sum()):
            continue
        agreement, *chances = (np.ma.filled(np.square(each.values[seen]).mean(), 0) for each in (found, *by_chance))
        round_trip_mm = np.median(consistency.error_mm.on(grid)[seen])
        middle_lps = tuple(grid.index_to_lps(np.argwhere(seen).mean(0)).tolist())
        if agreement < max(LEAST_AGREEMENT**2, ABOVE_CHANCE**2 * np.mean(chances)):
            return Verdict("unreliable", UNLIKE.format(name), worst_lps=middle_lps)
        if round_trip_mm > WORST_ROUND_TRIP_MM:
            return Verdict("unreliable", UNSURE.format(name, round_trip_mm), worst_lps=middle_lps)
        moves.append(f"{lengths_mm[seen].mean():.1f} mm in the {name}")
    if not moves:
        return Verdict("unreliable", TOO_LITTLE)
    return Verdict("corrected", f"It was moved by {' and '.join(moves)}, and its inner structure then matches.")
