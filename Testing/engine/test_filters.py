"""Our own filters against their definitions, at sizes that end in a part of a run of lanes."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

from breastdce.anatomy.body import before_first
from breastdce.anatomy.surface import cheapest_surface
from breastdce.image import separable
from breastdce.image.grid import Grid
from breastdce.image.neighbours import local_maximum
from breastdce.image.separable import Separable, along_axes, blur_matrices, blurred
from breastdce.registration.optimize.data_term import products

seeds, shapes = st.integers(0, 10**6), st.tuples(*[st.integers(1, 37)] * 3)


def patchy_matrices(rng, outs, ins):
    """With empty rows, and bands that lie anywhere."""
    return [rng.random(size, np.float32) * (rng.random(size) < 0.2) for size in zip(outs, ins, strict=True)]


def plain_sum(values, matrices):
    return np.einsum("ak,bj,ci,...kji->...abc", *matrices, values.astype(float), optimize=True)


@given(seeds, shapes, shapes, st.sampled_from([(), (1,), (2, 3)]), st.sampled_from(["f4", "f8", "i2", "?"]))
def test_any_matrices_on_any_array_give_the_plain_sum(seed, ins, outs, stack, dtype):
    rng = np.random.default_rng(seed)
    values, matrices = rng.integers(0, 3, (*stack, *ins)).astype(dtype), patchy_matrices(rng, outs, ins)
    part, ready = slice(outs[0] // 3, outs[0]), Separable(matrices)
    assert_allclose(ready(values), plain_sum(values, matrices), rtol=1e-5)
    assert_allclose(ready(values[..., ::-1]), plain_sum(values[..., ::-1], matrices), rtol=1e-5)
    assert_array_equal(ready.slices(values, part), ready(values)[..., part, :, :])


@pytest.mark.parametrize("dtype", ["f4", "i2"])
def test_slabs_and_the_products_of_slicers_process_agree(dtype, monkeypatch):
    rng = np.random.default_rng(0)
    values = rng.integers(0, 99, (2, 70, 90, 101)).astype(dtype)
    matrices = [separable.gaussian_matrix(np.arange(0, n, 1.3), np.arange(n), 1.5) for n in values.shape[1:]]
    assert len(Separable(matrices).slabs(values)) > 1
    assert_allclose(along_axes(values, matrices), plain_sum(values, matrices), rtol=1e-5)
    monkeypatch.setattr(separable, "_kernels", lambda: None)
    assert_allclose(along_axes(values, matrices), plain_sum(values, matrices), rtol=1e-5)


def test_matrices_of_another_size_are_refused():
    with pytest.raises(ValueError, match="do not fit"):
        along_axes(np.ones((4, 5, 6)), [np.eye(4), np.eye(5), np.eye(7)])


@given(seeds, st.floats(4, 30), st.sampled_from([0, 1]))
def test_a_wide_blur_is_the_gaussian_one_up_to_the_border(seed, sigma_mm, across):
    grid = Grid((40, 80, 90), np.array([3, 1.5, 1.4]), np.zeros(3), np.eye(3))
    mask = np.zeros(grid.shape, bool)
    mask[tuple(slice(count) for count in np.random.default_rng(seed).integers(1, grid.shape))] = True
    sigmas_mm = sigma_mm * np.array([across, 1, 1])
    assert_allclose(blurred(mask, grid, sigmas_mm), plain_sum(mask, blur_matrices(grid, sigmas_mm)), atol=1e-3)


@given(seeds, shapes, st.tuples(*[st.integers(0, 7)] * 3), st.sampled_from(["f4", "i2", "?"]))
def test_the_local_maximum_is_scipys(seed, shape, reach, dtype):
    values = np.random.default_rng(seed).standard_normal(shape)
    values = values > 2 if dtype == "?" else (100 * values - 500).astype(dtype)
    assert_array_equal(local_maximum(values, reach), ndimage.maximum_filter(values, 2 * np.array(reach) + 1))


@given(seeds, shapes, st.integers(0, 2))
def test_what_lies_before_a_mask(seed, shape, axis):
    mask = np.random.default_rng(seed).random(shape) < 0.05
    assert_array_equal(before_first(mask, axis), mask.cumsum(axis) == 0)


@given(seeds, shapes, st.integers(1, 3), st.integers(1, 9))
def test_a_matrix_times_a_vector_at_each_place(seed, shape, rows, columns):
    *matrices, vectors = np.random.default_rng(seed).random((rows + 1, columns, *shape), np.float32)
    assert_allclose(products(np.array(matrices), vectors), (matrices * vectors).sum(1), rtol=1e-5)


def test_the_cheapest_surface_follows_a_valley_and_bridges_a_pit():
    rows, columns, depths = np.indices((12, 19, 30))
    valley = 5 + rows // 2 + columns // 3
    costs = (depths != valley).astype(np.float32)
    costs[6, 9, 28] = -1
    assert_array_equal(cheapest_surface(costs, 0.06), valley[..., 0])
