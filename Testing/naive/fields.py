"""Twins of the kernels behind spline fits."""

import itertools
import math

import numpy as np


def block_sums(values, sizes):
    for axis, size in zip((-3, -2, -1), sizes, strict=True):
        values = np.add.reduceat(values, np.arange(0, values.shape[axis], size), axis)
    return values


def normal_equations(slope, residual, weight, sizes):
    hessian = np.einsum("a...,b...->ab...", slope * weight, slope)
    return block_sums(hessian, sizes), block_sums(slope * weight * residual, sizes)


def cell_moments(fixed, moved, f, m, valid, spacing_mm, sizes, mix):
    slope, moved_slope = np.array(np.gradient(f, *spacing_mm)), np.array(np.gradient(m, *spacing_mm))
    mixed = (1 - mix) * slope + mix * moved_slope
    pairs = [slope[a] * mixed[b] for a, b in ((0, 0), (1, 1), (2, 2), (0, 1), (0, 2), (1, 2))]
    products = valid * np.array([np.ones_like(f), f * f, f * m, m * m, fixed, moved, *slope * f, *slope * m, *pairs])
    inner = [slice(1, 1 + (count - 2) // size * size) for count, size in zip(f.shape, sizes, strict=True)]
    return block_sums(products[:, *inner], sizes)


def roughness(coefficients, knots_mm, order):
    """The sum of all squared differences of one order, each mixed one as often as it occurs."""
    total = 0.0
    for axes in itertools.product(range(3), repeat=order):
        differences = coefficients.astype(float)
        for axis in axes:
            differences = np.diff(differences, axis=axis + 1)
        total += (differences**2).sum() / math.prod(knots_mm[axis] for axis in axes) ** 2
    return total
