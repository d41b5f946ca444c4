"""Masks that users give."""

import numpy as np
import SimpleITK as sitk

from breastdce.errors import InputError
from breastdce.image.grid import Grid


def inside(mask: np.ndarray | sitk.Image, grid: Grid, name: str) -> np.ndarray:
    """The voxels of `grid` where an array on it, or an image on any grid, is a number other than zero."""
    if isinstance(mask, sitk.Image):
        mask = sitk.JoinSeries([mask]) if mask.GetDimension() == 2 else mask
        if mask.GetDimension() != 3:
            raise InputError(f"{name} is not a 3D image. Export it as a label map.")
        own = Grid.of(mask)
        layers = sitk.GetArrayViewFromImage(mask).reshape(*own.shape, -1)
        marked = np.asarray(((layers > 0) | (layers < 0)).any(-1))
        if own.matches(grid):
            return marked
        like = grid.place(sitk.Image(grid.shape[::-1], sitk.sitkUInt8))
        mask = sitk.GetArrayFromImage(sitk.Resample(own.image(marked), like, interpolator=sitk.sitkNearestNeighbor))
    if np.squeeze(mask).shape != tuple(count for count in grid.shape if count > 1):
        raise InputError(f"{name} has the shape {mask.shape}, and the image {grid.shape}. Resample it.")
    return ((mask > 0) | (mask < 0)).reshape(grid.shape)
