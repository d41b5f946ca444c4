"""Helping a reader draw: a lesion from one click, and one lesion cut into its parts."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from breastdce.analysis.kinetics import RISE_SIGMAS, Signals
from breastdce.analysis.outline import without_stalks
from breastdce.anatomy.region import Anatomy, Part
from breastdce.errors import InputError
from breastdce.image.grid import Grid
from breastdce.image.selection import Selection, widened
from breastdce.image.separable import blurred

REACHES_MM = (20, 40, 70)  # the search widens while the lesion touches its edge
SMOOTHING_MM, AIM_MM, LEAST_RISE = 0.7, 2.0, 0.2
LEAST_PART = 0.05  # of the largest; a smaller piece joins its neighbour
NECK_STEP_MM = 0.5


def lesion_at(point_lps: ArrayLike, signals: Signals, anatomy: Anatomy, grid: Grid) -> Selection:
    """What enhances around a point, down to halfway between its own uptake and that of its surroundings."""
    aim = Selection.point(grid, point_lps).grown(grid, AIM_MM / 2)
    for reach_mm in REACHES_MM:
        box = widened(aim.box, reach_mm / grid.spacing_mm, grid.shape)
        part, own = signals.cropped(box), grid.cropped(box)
        tissue = ~anatomy.mask([Part.AIR, Part.INSIDE], own) & part.measurable()
        rise = blurred(part.early - part.pre, own, SMOOTHING_MM) * tissue
        peak = int(np.where(aim.on(box), rise, -np.inf).argmax())
        level = rise.flat[peak]
        if level <= max(RISE_SIGMAS / 2 * signals.noise, LEAST_RISE * part.pre.flat[peak]):
            raise InputError("The tissue there does not enhance. Click on the lesion, or draw it in Segment Editor.")
        around = max(np.percentile(rise[tissue], 30), 0)
        for _ in range(3):
            mask = _piece_at(peak, rise >= min((level + around) / 2, rise.flat[peak]))
            body = without_stalks(mask, own)
            mask = _piece_at(peak, body) if body.flat[peak] else mask
            inside = ndimage.binary_erosion(mask, border_value=1)
            level = np.percentile(rise[inside], 60) if inside.any() else rise[mask].max()
        found = Selection.trimmed(box, mask, "lesion")
        room = widened(found.box, 1, grid.shape)
        if all(a.start >= b.start and a.stop <= b.stop for a, b in zip(room, box, strict=True)):
            return found
    raise InputError("The enhancement there has no edge nearby. Draw the lesion in Segment Editor.")


def parts_of(lesion: Selection, grid: Grid) -> list[Selection]:
    """Its separate pieces, or else the parts on each side of its narrowest neck. No voxel is lost."""
    deep = [(int(count > 1),) * 2 for count in grid.shape]
    depth_mm = ndimage.distance_transform_edt(np.pad(lesion.mask, deep), grid.spacing_mm)
    depth_mm = depth_mm[tuple(slice(1, -1) if pad else slice(None) for pad, _ in deep)]
    for level_mm in np.arange(0, depth_mm.max(), NECK_STEP_MM):
        cores, _ = ndimage.label(depth_mm > level_mm, np.ones((3, 3, 3)))
        sizes = np.bincount(cores.ravel())[1:]
        if len(kept := 1 + np.flatnonzero(sizes >= LEAST_PART * sizes.max())) > 1:
            _, nearest = ndimage.distance_transform_edt(~np.isin(cores, kept), grid.spacing_mm, return_indices=True)
            return [Selection.trimmed(lesion.box, lesion.mask & (cores[tuple(nearest)] == n), "part") for n in kept]
    raise InputError("This lesion is one body with no neck. Cut it in Segment Editor, and then split it.")


def _piece_at(voxel: int, mask: np.ndarray) -> np.ndarray:
    labels, _ = ndimage.label(mask)
    return labels == labels.flat[voxel]
