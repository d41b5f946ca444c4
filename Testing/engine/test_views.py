from itertools import permutations, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from scipy.spatial.transform import Rotation

from breastdce import BreastDCEError, views
from breastdce.analysis.tissue import Breast
from breastdce.analysis.turntable import Turntable
from breastdce.image.grid import Grid
from breastdce.image.map import Map
from corrections import AXIAL, grid_of

TILT = Rotation.from_rotvec([0.1, -0.15, 0.2]).as_matrix()
ORIENTATIONS = [np.eye(3)[:, order] * signs for order in permutations(range(3)) for signs in product((1, -1), repeat=3)]
EDGES = {"axial": "RLAP", "coronal": "RLSI", "sagittal": "APSI"}


def points_of(grid):
    return grid.index_to_lps(np.moveaxis(np.indices(grid.shape), 0, -1))


@pytest.mark.parametrize("view", EDGES)
def test_every_orientation_is_hung_as_radiologists_expect(view):
    for axes in ORIENTATIONS:
        grid = grid_of((4, 5, 6), (3, 2, 1), TILT @ axes)
        hanging = views.Hanging.of(grid, view)
        assert "".join(hanging.edges.values()) == EDGES[view]
        for coordinate in range(3):
            turned = hanging.turn(points_of(grid)[..., coordinate])
            assert_allclose(turned, points_of(hanging.grid)[..., coordinate], atol=1e-9)


def test_a_strongly_oblique_edge_gets_two_letters():
    grid = grid_of(axes_lps=Rotation.from_euler("z", 35, degrees=True).as_matrix() @ AXIAL)
    assert views.Hanging.of(grid, "axial").edges == {"left": "RA", "right": "LP", "top": "AL", "bottom": "PR"}


def test_the_acquired_view_is_that_of_the_slices_or_of_the_only_slice():
    assert views.acquired_view(grid_of()) == "axial"
    assert views.acquired_view(grid_of(axes_lps=np.eye(3))) == "sagittal"
    assert views.telling_views(grid_of((9, 1, 9))) == ["coronal"]


@given(st.data(), st.sampled_from([np.uint8, np.int16, np.uint16]))
def test_a_subtraction_never_wraps_round(data, dtype):
    pre, post = (data.draw(arrays(dtype, (2, 3, 2))) for _ in range(2))
    valid = data.draw(arrays(bool, pre.shape))
    assert_array_equal(views.subtraction(pre, post, valid), (post.astype(int) - pre) * valid)


@pytest.mark.parametrize(("view", "axis"), [("axial", 0), ("coronal", 1), ("sagittal", 2)])
def test_a_projection_takes_the_brightest_wanted_voxel_with_data(view, axis):
    rng, grid = np.random.default_rng(0), grid_of((40, 90, 100))
    values, valid, within = rng.normal(size=grid.shape), rng.random(grid.shape) > 0.5, rng.random(grid.shape) > 0.5
    flat = views.projection(values, grid, view, valid, within)
    assert flat.grid.shape == flat.values.shape
    assert_array_equal(flat.values.squeeze(), np.where(valid & within, values, 0).max(axis).clip(0))
    assert_array_equal(flat.no_data.squeeze(), (valid & within).sum(axis) < (~valid & within).sum(axis))


def test_quadrants_put_the_pre_contrast_image_top_left_and_bottom_right():
    for axes in ORIENTATIONS:
        grid = grid_of((6, 8, 10), (1, 1, 1), axes)
        split = views.quadrants(np.zeros(grid.shape), np.ones(grid.shape), grid, (1, -1, 0), "axial")
        x, y, _ = np.moveaxis(points_of(grid), -1, 0)
        assert_array_equal(split, (x > 1) != (y > -1))


def test_checkerboard_squares_are_sized_in_millimetres():
    grid = grid_of((4, 6, 12), (5, 2, 1))
    board = views.checkerboard(np.zeros(grid.shape), np.ones(grid.shape), grid, square_mm=6)
    k, j, i = np.indices(grid.shape)
    assert_array_equal(board, (5 * k // 6 + j // 3 + i // 6) % 2)
    with pytest.raises(BreastDCEError, match="above 0"):
        views.checkerboard(board, board, grid, 0)


def test_a_profile_follows_a_ramp_and_ends_with_the_data():
    grid = grid_of((10, 20, 30), axes_lps=TILT @ AXIAL)
    x_mm = points_of(grid)[..., 0]
    profile = views.line_profile(x_mm, grid, (-5, 0, 0), (45, 0, 0), valid=np.abs(x_mm - 5) > 1)
    assert profile.distance_mm[-1] == 50
    at_mm = profile.distance_mm - 5
    assert profile.has_data[at_mm < 2].all()
    assert not profile.has_data[(np.abs(at_mm - 5) < 1) | (at_mm > 16)].any()
    assert_allclose(profile.values[at_mm < 2], at_mm[at_mm < 2], atol=1e-5)


def test_a_surface_holds_the_voxels_around_its_centre():
    grid = grid_of((5, 21, 21))
    values = np.arange(grid.voxel_count, dtype=np.int16).reshape(grid.shape)
    patch = views.surface(values, grid, (8, 0, 0.4), "axial", width_mm=8)
    assert_array_equal(patch.values[:, :7], values[2, 6:15, 14:])
    assert patch.has_data[:, :7].all()
    assert not patch.has_data[:, 7:].any()
    assert_allclose(patch.points_lps[4, 4], (8, 0, 0))


@given(
    st.tuples(*[st.integers(20, 120)] * 3), st.sampled_from([1.1, 2.0, 3.7]), st.sampled_from(list(views.SCREENS_LPS))
)
def test_a_turning_projection_has_no_empty_line(shape, slice_mm, view):
    grid = Grid(shape, np.array([slice_mm, 0.8, 0.8]), np.zeros(3), np.eye(3)[:, ::-1])
    everywhere = Breast((slice(None),) * 3, grid, Map(grid, np.ones(shape, bool)))
    drawn = Turntable(np.ones(shape, np.float32), everywhere).projected(views.SCREENS_LPS[view]) > 0
    assert drawn[ndimage.find_objects(drawn.view(np.uint8))[0]].all()
