"""Changing the anatomy that was found: carrying it to another phase, and putting a user's outline in its place."""

from dataclasses import replace

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from breastdce.anatomy.region import BREASTS, Anatomy, Part
from breastdce.errors import InputError
from breastdce.image.grid import Grid
from breastdce.image.masks import inside
from breastdce.transform.protocol import Transform

NAME = "The outline"
GIVEN = "The outline of the breasts is the one that was given."


def carried(anatomy: Anatomy, motion: Transform) -> Anatomy:
    """Onto the fixed image of `motion`, from its moving one."""
    grid, labels = anatomy.labels.grid, anatomy.labels.values
    steps = motion.on(grid) / grid.spacing_mm.astype(np.float32)[:, None, None, None]
    index = np.rint(steps + np.indices(grid.shape, np.float32)).astype(np.int32)
    nipples_lps = {}
    for side, point_lps in anatomy.nipples_lps.items():
        at = target = grid.lps_to_index(point_lps)
        for _ in range(5):
            at = target - steps[(slice(None), *np.clip(np.rint(at).astype(int), 0, np.array(grid.shape) - 1))]
        nipples_lps[side] = tuple(grid.index_to_lps(at).round(1).tolist())
    moved = labels.ravel()[np.ravel_multi_index(tuple(index), grid.shape, "clip")]
    return replace(anatomy, labels=replace(anatomy.labels, values=moved), nipples_lps=nipples_lps)


def with_outline(found: Anatomy, outline: sitk.Image | np.ndarray, reference: Grid) -> Anatomy:
    """`outline` is a mask of the breasts, or a label map in which some label is past a breast's."""
    if isinstance(outline, np.ndarray):
        inside(outline, reference, NAME)  # which checks its shape
        outline = reference.image(outline.reshape(reference.shape))
    grid, values = found.labels.grid, sitk.GetArrayViewFromImage(outline)
    mask = inside(outline, grid, NAME)
    present = set(np.unique(values[(values > 0) | (values < 0)]).tolist())
    is_labelled = len(present) > 1 and present <= set(Part)
    if is_labelled:
        labels = sum(inside(outline == int(part), grid, NAME) * np.uint8(part) for part in present)
    else:
        labels = _with_breasts(found.labels.values, mask, grid)
    if not np.isin(labels, list(BREASTS.values())).any():
        raise InputError(f"{NAME} holds no breast of the reference phase. Draw it on this exam.", outline=None)
    return replace(
        found,
        labels=replace(found.labels, values=np.asarray(labels, np.uint8)),
        problem="",
        notes=(GIVEN, *found.notes),
    )


def _with_breasts(labels: np.ndarray, mask: np.ndarray, grid: Grid) -> np.ndarray:
    """Each voxel of the mask takes the side of the nearest breast that was found. The rest of those becomes wall."""
    was_breast = np.isin(labels, list(BREASTS.values()))
    nearest = ndimage.distance_transform_edt(~was_breast, grid.spacing_mm, return_distances=False, return_indices=True)
    return np.where(mask, labels[tuple(nearest)], np.where(was_breast, np.uint8(Part.CHEST_WALL), labels))
