"""Our own image code beside the library call that could replace it: python benchmarks/libraries.py

The image has 60 x 256 x 256 voxels. Everything runs on one thread.
"""

import os

import numba
import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from breastdce._runtime.threads import serial_blas
from breastdce.analysis.tumour import block_sums
from breastdce.image import interpolation
from breastdce.image.grid import Grid
from breastdce.image.neighbours import local_maximum
from breastdce.image.selection import bounds
from breastdce.image.separable import blurred
from breastdce.transform.bspline import SplineField, spline_axes
from breastdce.transform.warp import resample
from timing import seconds

OPTIONS = {"fastmath": True, "error_model": "numpy"}


@numba.njit(inline="always", **OPTIONS)
def weights(t):
    one, six = np.float32(1), np.float32(6)
    first, last = (one - t) ** 3 / six, t**3 / six
    second = np.float32(2 / 3) - t * t + t**3 / np.float32(2)
    return first, second, one - first - second - last, last


@numba.njit(inline="always", **OPTIONS)
def blend_without_llvm(flat, start, per_slice, per_row, tk, tj, ti):
    across, down, (a, b, c, d), total = weights(tk), weights(tj), weights(ti), np.float32(0)
    for k in range(4):
        for j in range(4):
            at = np.uint64(start + k * per_slice + j * per_row)
            row = a * flat[at] + b * flat[at + np.uint64(1)] + c * flat[at + np.uint64(2)] + d * flat[at + np.uint64(3)]
            total += across[k] * down[j] * row
    return total


def row(name, ours_s, library, theirs_s):
    print(f"| {name} | {1000 * ours_s:.1f} | {library} | {theirs_s / ours_s:.1f} |", flush=True)


def main():
    os.environ["BREASTDCE_THREADS"] = "1"
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
    rng, grid = np.random.default_rng(0), Grid((60, 256, 256), np.array([2, 0.8, 0.8]), np.zeros(3), np.eye(3))
    values, field = rng.random(grid.shape, np.float32), SplineField.zero(grid, spline_axes(grid, 30))
    field = field.with_coefficients(rng.standard_normal(field.coefficients.shape, np.float32))
    index, mask = np.indices(grid.shape) + field.on(grid) / grid.spacing_mm[:, None, None, None], values > 0.999

    print("| Ours | ms | In its place | Times as long |\n| --- | --- | --- | --- |")
    for name, ours, library, theirs in (
        ("`blurred`", lambda: blurred(values, grid, 4), "gaussian_filter", [values, 4 / grid.spacing_mm]),
        ("`local_maximum`", lambda: local_maximum(values, (1, 2, 2)), "maximum_filter", [values, (3, 5, 5)]),
        ("`block_sums`", lambda: block_sums(values), "uniform_filter", [values, 3]),
        ("`bounds`", lambda: bounds(mask), "find_objects", [mask.view(np.uint8)]),
        ("`resample`", lambda: resample(values, grid, field), "map_coordinates", [values, index]),
    ):
        row(name, ours_s := seconds(ours), f"scipy's `{library}`", seconds(getattr(ndimage, library), *theirs))
    image = grid.image(values)
    row("", ours_s, "ITK's `Resample`", seconds(sitk.Resample, image, field.to_itk(), sitk.sitkBSpline, repeats=1))
    expected = resample(values, grid, field)[0]
    interpolation._blend = blend_without_llvm
    interpolation._read = numba.njit(**OPTIONS)(interpolation._read.py_func)
    np.testing.assert_allclose(resample(values, grid, field)[0], expected, atol=1e-3)
    row("", ours_s, "the same in numba, without our LLVM code", seconds(resample, values, grid, field))


if __name__ == "__main__":
    with serial_blas():
        main()
