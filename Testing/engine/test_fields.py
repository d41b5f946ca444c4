"""Grids, spline fields, interpolation and resampling."""

import weakref

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from scipy.spatial.transform import Rotation

from breastdce._runtime.threads import background, in_parallel
from breastdce.image.grid import Grid
from breastdce.image.pyramid import Pyramid
from breastdce.image.separable import along_axes, gaussian_matrix
from breastdce.transform.bspline import SplineAxis, SplineField, spline_axes
from breastdce.transform.folding import unfolded
from breastdce.transform.warp import resample, sample

seeds = st.integers(0, 10**6)


def oblique_grid(rng, shape=(9, 14, 17)):
    axes = Rotation.from_rotvec(rng.normal(size=3)).as_matrix() * rng.choice([-1, 1], 3)
    return Grid(shape, rng.uniform(0.7, 3, 3), rng.uniform(-100, 100, 3), axes)


def random_field(rng, grid, size_mm=1.0, knot_mm=9.0, **options):
    field = SplineField.zero(grid, spline_axes(grid, knot_mm, **options))
    coefficients = size_mm * rng.standard_normal(field.coefficients.shape, np.float32)
    coefficients[field.slicewise] = 0
    return field.with_coefficients(coefficients)


def linear_field(grid, matrix, shift_mm=(0, 0, 0), **options):
    field = SplineField.zero(grid, spline_axes(grid, 10, **options))
    knots = np.array(np.meshgrid(*(axis.knots_mm for axis in field.axes), indexing="ij"))
    return field.with_coefficients(np.float32(np.tensordot(matrix, knots, 1) + np.reshape(shift_mm, (3, 1, 1, 1))))


@given(seeds)
def test_a_grid_places_voxels_where_itk_does(seed):
    rng = np.random.default_rng(seed)
    grid, index = oblique_grid(rng), rng.uniform(0, 8, 3)
    image = grid.image(np.zeros(grid.shape, np.uint8))
    assert_allclose(image.TransformContinuousIndexToPhysicalPoint(index[::-1].tolist()), grid.index_to_lps(index))
    assert_allclose(grid.lps_to_index(grid.index_to_lps(index)), index)
    assert Grid.of(image).matches(grid)
    assert Grid.of(image[2:9:3, 1:, ::2]).matches(grid.cropped(np.s_[::2, 1:, 2:9:3]))
    assert_allclose(grid.coarsened(4).extent_mm, grid.extent_mm)


@given(seeds, st.sampled_from([(3, 5, 6), (40, 90, 100)]), st.floats(0.4, 1.6))
def test_separable_products_equal_the_plain_sum(seed, shape, zoom):
    values = np.random.default_rng(seed).random(shape, np.float32)
    matrices = [gaussian_matrix(np.linspace(0, n, int(n * zoom)), np.arange(n), 1.0) for n in shape]
    assert_allclose(
        along_axes(values, matrices), np.einsum("ak,bj,ci,kji->abc", *matrices, values, optimize=True), atol=1e-5
    )


@given(seeds, st.tuples(*[st.integers(1, 20)] * 3))
def test_interpolation_equals_scipys_cubic_spline(seed, shape):
    rng = np.random.default_rng(seed)
    values, index = rng.random(shape, np.float32), rng.random((3, 50)) * (np.array(shape)[:, None] - 1)
    assert_allclose(sample(values, index), ndimage.map_coordinates(values, index, mode="mirror"), atol=2e-5)


@pytest.mark.parametrize("degree", [1, 2, 3])
def test_basis_functions_sum_to_one_even_at_the_knots(degree):
    axis = SplineAxis(60.0, 10.0, degree)
    at_mm = np.linspace(0, 60, 25)
    assert_allclose(axis.basis(at_mm).sum(1), 1, atol=1e-6)
    assert_allclose(axis.basis(at_mm, 1) @ axis.knots_mm, 1, atol=1e-5)


@given(seeds, st.sampled_from([1, 3]), st.booleans(), st.sampled_from([1, 2, 9]))
def test_a_saved_transform_moves_every_voxel_as_the_field_does(tmp_path_factory, seed, degree, slicewise, depth):
    rng = np.random.default_rng(seed)
    grid = oblique_grid(rng, (depth, 14, 17))
    field, path = random_field(rng, grid, degree=degree, slicewise=slicewise), tmp_path_factory.mktemp("t") / "t.tfm"
    sitk.WriteTransform(field.to_itk(), path)
    like = grid.image(np.zeros(grid.shape, np.uint8))
    geometry = like.GetSize(), like.GetOrigin(), like.GetSpacing(), like.GetDirection()
    found = sitk.TransformToDisplacementField(sitk.ReadTransform(path), sitk.sitkVectorFloat64, *geometry)
    misses_mm = np.abs(sitk.GetArrayFromImage(found) - np.tensordot(field.on(grid), grid.axes_lps, (0, 1)))
    assert misses_mm.max() < (1e-3 if degree == 3 else 0.25)  # a linear spline's corners, here very sharp, are rounded
    assert misses_mm.mean() < 0.02 and sitk.ReadTransform(path).GetName() == "BSplineTransform"


@given(seeds)
def test_a_linear_field_keeps_its_volume_ratio_through_a_refit(seed):
    rng = np.random.default_rng(seed)
    grid, matrix = oblique_grid(rng), rng.uniform(-0.2, 0.2, (3, 3))
    field = linear_field(grid, matrix).refitted(spline_axes(grid, 6.5))
    assert_allclose(field.volume_ratio(grid), np.linalg.det(np.eye(3) + matrix), atol=1e-3)


@given(seeds, st.floats(3, 30))
def test_the_guard_leaves_no_fold(seed, size_mm):
    rng = np.random.default_rng(seed)
    grid = oblique_grid(rng)
    assert unfolded(random_field(rng, grid, size_mm)).volume_ratio(grid).min() > 0


def test_the_guard_leaves_a_sound_field_alone():
    rng = np.random.default_rng(0)
    field = random_field(rng, oblique_grid(rng))
    assert unfolded(field) is field


@given(seeds)
def test_resampling_between_grids_equals_itks(seed):
    rng = np.random.default_rng(seed)
    fixed, other = oblique_grid(rng), oblique_grid(rng, (24, 24, 24))
    centre_lps = fixed.index_to_lps([4, 7, 8])
    moving = Grid(
        other.shape, other.spacing_mm, other.origin_lps + centre_lps - other.index_to_lps([12] * 3), other.axes_lps
    )
    values, field = 10 + rng.random(moving.shape, np.float32), random_field(rng, fixed)
    moved, inside = resample(values, moving, field)
    like = fixed.image(moved)
    expected = sitk.GetArrayFromImage(sitk.Resample(moving.image(values), like, field.to_itk(), sitk.sitkBSpline))
    assert np.mean(inside != (expected > 0)) < 0.002
    assert np.median(np.abs(moved - expected)[inside]) < 1e-4


@pytest.mark.parametrize("kind", [np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64])
def test_overshoot_neither_goes_negative_nor_wraps(kind):
    grid, top = Grid((4, 8, 16), np.ones(3), np.zeros(3), np.eye(3)), np.iinfo(kind).max
    step = np.zeros(grid.shape, kind)
    step[..., 8:] = top
    moved, inside = resample(step, grid, linear_field(grid, np.zeros((3, 3)), (0, 0, 1.4)))
    assert moved.dtype == kind
    assert moved[..., :6].min() == 0
    assert moved[..., :6].max() < 0.05 * top
    assert moved[..., 7:].min() > 0.9 * top
    assert_array_equal(inside[0, 0], np.arange(16) + 1.4 < 15.5)


@pytest.mark.parametrize("soft", [False, True])
def test_levels_keep_a_ramp_in_place(soft):
    grid = Grid((20, 100, 120), np.array([4, 0.8, 0.7]), np.zeros(3), np.eye(3))
    ramp = lambda g: sum(np.meshgrid(*g.positions_mm, indexing="ij", sparse=True))  # noqa: E731
    for voxel_mm in (1.25, 3, 6):
        level, inner = Pyramid(ramp(grid), grid).level(voxel_mm, soft=soft), np.s_[3:-3, 3:-3, 3:-3]
        assert_allclose(level.values[inner], ramp(level.grid)[inner], atol=0.03)


def test_threads_keep_the_order_and_pass_on_a_failure(monkeypatch):
    monkeypatch.setenv("BREASTDCE_THREADS", "5")
    assert in_parallel(lambda n: sum(in_parallel(abs, range(n))), range(40)) == [n * (n - 1) // 2 for n in range(40)]
    with pytest.raises(ZeroDivisionError):
        in_parallel(lambda n: 1 / (n - 17), range(40))


@pytest.mark.parametrize("threads", ["1", "2"])
def test_background_jobs_run_in_turn_and_their_failure_is_not_lost(monkeypatch, threads):
    monkeypatch.setenv("BREASTDCE_THREADS", threads)
    done = []
    with pytest.raises(ZeroDivisionError), background() as start:
        for number in range(5):
            start(done.append, number)
        start(divmod, 1, 0)
    assert done == [0, 1, 2, 3, 4]


def test_the_results_of_background_jobs_do_not_pile_up():
    with background() as start:
        results = [weakref.ref(start(np.zeros, 3).result()) for _ in range(5)]
        assert [each() for each in results[:3]] == [None] * 3


@given(seeds)
def test_a_few_points_are_sampled_as_in_the_whole_image(seed):
    rng = np.random.default_rng(seed)
    values, index = rng.random((50, 60, 70), np.float32), rng.uniform(-5, 75, (3, 1)) + rng.uniform(0, 4, (3, 9))
    whole = ndimage.map_coordinates(values, index.clip(0, np.subtract(values.shape, 1)[:, None]), mode="mirror")
    assert_allclose(sample(values, index.astype(np.float32)), whole, atol=1e-4)
