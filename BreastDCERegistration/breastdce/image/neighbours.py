"""Quick look-ups among neighbouring voxels."""

from collections.abc import Iterable

import numpy as np

from breastdce.image.grid import Grid


def nearest(values: np.ndarray, grid: Grid, onto: Grid) -> np.ndarray:
    """The nearest voxel's value at each voxel of a grid with the same axes."""
    for axis, at_mm in reversed(list(enumerate(onto.positions_in(grid)))):
        values = values.take(np.round(at_mm / grid.spacing_mm[axis]).astype(int), axis, mode="clip")
    return values


def local_maximum(values: np.ndarray, reach_vox: Iterable[int]) -> np.ndarray:
    """A maximum filter. benchmarks/libraries.py shows how much faster it is than scipy's."""
    for axis, reach in enumerate(reach_vox):
        for _ in range(reach):
            given, values = np.moveaxis(values, axis, 0), values.copy()
            lines = np.moveaxis(values, axis, 0)
            np.maximum(lines[1:], given[:-1], out=lines[1:])
            np.maximum(lines[:-1], given[1:], out=lines[:-1])
    return values
