"""Bringing an exam's other acquisitions, such as T2 and diffusion, onto the corrected exam."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import SimpleITK as sitk

from breastdce.anatomy.region import Anatomy
from breastdce.correction.alignment import aligned
from breastdce.correction.result import PhaseResult
from breastdce.exam import Companion
from breastdce.image.pyramid import Pyramid
from breastdce.progress import Progress
from breastdce.registration.pair import pyramid_of
from breastdce.registration.volume import Volume, as_image
from breastdce.transform.bspline import SplineField

REACH_MM = 40.0  # within one exam, the patient stays in the coil
LEFT_IN_PLACE = " It is left where its header puts it."


def brought_along(
    companion: Companion, reference: Pyramid, anatomy: Anatomy, phases: Sequence[PhaseResult], progress: Progress
) -> tuple[Companion, PhaseResult]:
    """Its images on the reference's grid, and how they got there."""
    names = [f"The image {contrast.name}" for contrast in companion.contrasts]
    volumes = [
        Volume.of(as_image(image, None, name), name) for image, name in zip(companion.images, names, strict=True)
    ]
    are_maps = [contrast.is_map for contrast in companion.contrasts]
    if companion.phase is None:
        _, steering = max(zip(are_maps, volumes, strict=True), key=lambda each: (not each[0], each[1].values.mean()))
        motion, consistency, verdict = aligned(reference, pyramid_of(steering, False), anatomy, progress, REACH_MM)
        if verdict.kind == "unreliable":
            motion, verdict = SplineField.zero(reference.grid), replace(verdict, reason=verdict.reason + LEFT_IN_PLACE)
        result = PhaseResult(motion, verdict, np.empty(0), consistency)
    else:
        result = replace(phases[companion.phase], enhancement=None)
    images: list[sitk.Image] = []
    valid = np.ones(reference.grid.shape, bool)
    for volume, is_map in zip(volumes, are_maps, strict=True):
        moved = volume.moved(result.motion, linear=is_map)
        images.append(moved.image(moved.valid))
        valid &= True if moved.valid is None else moved.valid
    return replace(companion, images=images), replace(result, packed_valid=np.packbits(valid))
