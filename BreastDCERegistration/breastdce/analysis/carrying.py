"""Carrying a mask from the phase on which it was drawn onto the corrected exam."""

import numpy as np
from scipy import ndimage

from breastdce.correction.result import Correction
from breastdce.errors import InputError, SettingsError
from breastdce.image.selection import Selection, widened


def check_drawn_on(phase: int, count: int) -> None:
    if phase not in range(count):
        raise SettingsError(f"No mask was drawn on phase {phase}: the phases are 0 to {count - 1}.", drawn_on=None)


def carried_from(correction: Correction, phase: int, drawn: Selection) -> Selection:
    """`drawn` is on the reference's grid, but lies where the tissue was in `phase` as acquired."""
    check_drawn_on(phase, len(correction.phases))
    if correction.verdicts[phase].kind == "unreliable":
        raise InputError(
            f"The correction of phase {phase} is unreliable, so a mask cannot be carried from it. Make it the "
            "reference, or draw on another phase.",
            reference=phase,
        )
    motion = correction.phases[phase].motion
    if motion.is_identity:
        return drawn
    grid = motion.grid
    farthest_mm = np.abs(motion.on(grid.coarsened(6.0))).max((1, 2, 3))
    box = widened(drawn.box, farthest_mm / grid.spacing_mm + 2, grid.shape)
    index = np.mgrid[box] + motion.on(grid.cropped(box)) / grid.spacing_mm[:, None, None, None]
    offsets = np.reshape(drawn.corner, (3, 1, 1, 1))
    share = ndimage.map_coordinates(drawn.mask.astype(np.float32), index - offsets, order=1, mode="grid-constant")
    if not (count := round(float(share.sum()))):
        raise InputError("The mask lies in tissue that is outside the reference phase's field of view.")
    mask = np.zeros(share.shape, bool)
    mask.flat[np.argsort(-share, axis=None, kind="stable")[:count]] = True  # a fixed level would shrink a small mask
    return Selection.trimmed(box, mask, "mask")
