"""Quick look-ups among neighbouring voxels."""

from collections.abc import Iterable

import numpy as np

from breastdce.image.grid import Grid


def nearest(values: np.ndarray, grid: Grid, onto: Grid) -> np.ndarray:
    """The nearest voxel's value at each voxel of a grid with the same axes."""
    axes = list(enumerate(onto.positions_in(grid)))
    for axis, at_mm in axes[:: 1 if onto.voxel_count < grid.voxel_count else -1]:  # the last is slow, so on few rows
        index = np.round(at_mm / grid.spacing_mm[axis]).astype(int).clip(0, values.shape[axis] - 1)
        values = values.take(index, axis) if axis else values[index]  # `take` would first copy a cropped image
    return values


def local_maximum(values: np.ndarray, reach_vox: Iterable[int]) -> np.ndarray:
    """A maximum filter. benchmarks/libraries.py shows how much faster it is than scipy's.

    The padded image is one flat line, in which each pass doubles the width of the window along an axis.
    """
    reaches = [int(reach) for reach in reach_vox]
    lowest = False if values.dtype == bool else -np.inf if values.dtype.kind == "f" else np.iinfo(values.dtype).min
    padded = np.full(shape := np.add(values.shape, 2 * np.array(reaches)), lowest, values.dtype)
    padded[tuple(slice(reach, reach + count) for reach, count in zip(reaches, values.shape, strict=True))] = values
    line, spare = padded.ravel(), np.full(padded.size, lowest, values.dtype)
    for reach, stride in zip(reaches, padded.strides, strict=True):
        width = 1
        while more := min(width, 2 * reach + 1 - width):
            shift = more * stride // padded.itemsize
            np.maximum(line[:-shift], line[shift:], out=spare[:-shift])
            line, spare, width = spare, line, width + more
    del spare, padded
    return line.reshape(shape)[tuple(map(slice, values.shape))].copy()
