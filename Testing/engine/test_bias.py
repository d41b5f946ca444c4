import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import breastdce
from breastdce.anatomy.finder import find_anatomy
from breastdce.anatomy.region import BreastRegion
from breastdce.correction.bias import LARGEST_RATIO, compensation
from breastdce.correction.shading import estimate_bias
from breastdce.image.grid import Grid
from breastdce.image.map import MAP_VOXEL_MM, Map
from breastdce.image.pyramid import Pyramid
from breastdce.image.separable import blurred
from breastdce.phantom import make_phantom
from breastdce.settings import Settings
from breastdce.transform.bspline import SplineField

ONE_BREAST = {"shape": (40, 68, 76), "spacing_mm": (2.5, 2.0, 2.0), "breasts": "left", "phases": 2}
GRID = Grid((12, 40, 30), np.array([4.0, 2.0, 2.5]), np.zeros(3), np.eye(3))


def everywhere(grid):
    return BreastRegion({"left": Map(grid, np.ones(grid.shape, bool))})


def falling(grid, per_mm, shift_mm=0.0):
    return np.broadcast_to(np.exp(-per_mm * (grid.positions_mm[1] + shift_mm))[:, None], grid.shape).astype(np.float32)


def ratio_in_the_middle(shift_mm, moving_signal, moving_is_later=True):
    """For tissue of signal 1 that moves along j, through shading that falls by 1 % a millimetre."""
    coarse, motion = GRID.coarsened(MAP_VOXEL_MM), SplineField.zero(GRID)
    motion.coefficients[1] = shift_mm
    fixed, moving = Pyramid(falling(GRID, 0.01), GRID), Pyramid(moving_signal * falling(GRID, 0.01), GRID)
    bias = Map(coarse, falling(coarse, 0.01))
    ratio = compensation(bias, everywhere(GRID), motion, fixed, moving, moving_is_later=moving_is_later)
    return ratio.on(GRID)[6, 20, 15]


@given(st.floats(-35, -3) | st.floats(3, 35))
def test_the_ratio_is_that_of_equation_14_within_bounds(shift_mm):
    expected = np.clip(np.exp(0.01 * shift_mm), 1 / LARGEST_RATIO, LARGEST_RATIO)
    assert ratio_in_the_middle(shift_mm, 2.0) == pytest.approx(expected, rel=2e-3)


@pytest.mark.parametrize("shift_mm", [-0.9, 0, 0.9])
def test_a_change_of_under_one_percent_is_left_out(shift_mm):
    assert ratio_in_the_middle(shift_mm, 2.0) == pytest.approx(1, abs=1e-6)


def test_compensation_does_not_leave_the_later_phase_the_darker():
    assert ratio_in_the_middle(-10, 0.95) == pytest.approx(np.exp(-0.1) / 0.95, rel=2e-3)
    assert ratio_in_the_middle(-10, 0.5) == 1
    assert ratio_in_the_middle(10, 1.05, moving_is_later=False) == pytest.approx(np.exp(0.1) / 1.05, rel=2e-3)
    assert ratio_in_the_middle(10, 0.5, moving_is_later=False) == pytest.approx(np.exp(0.1), rel=2e-3)


@pytest.mark.parametrize("gland", [0.4, 4.0], ids=["bright fat", "suppressed fat"])
@pytest.mark.parametrize("per_mm", [0, 0.01])
def test_a_mass_of_gland_is_not_taken_for_shading(gland, per_mm):
    tissue = np.full(GRID.shape, 100, np.float32)
    tissue[2:10, 2:20, 5:25] *= gland
    bias = estimate_bias(Pyramid(tissue * falling(GRID, per_mm), GRID), everywhere(GRID))
    assert np.ptp(np.log(bias.values / falling(bias.grid, per_mm))) < 0.03


@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 4, 4), (1, 60, 60), (2, 2, 2), (30, 1, 30), (3, 40, 2)])
@pytest.mark.parametrize("step_mm", [0.05, 1, 50])
def test_an_image_with_no_shading_gives_a_flat_field(shape, step_mm):
    grid = Grid(shape, np.full(3, float(step_mm)), np.zeros(3), np.eye(3))
    for value in (0, -5, 300):
        assert_allclose(estimate_bias(Pyramid(np.full(shape, value), grid), everywhere(grid)).values, 1, atol=1e-3)


def test_the_shading_of_a_single_slice_is_found():
    phantom = make_phantom(shape=(1, 128, 144), spacing_mm=(5.0, 1.0, 1.0), breasts="left", coil_falloff=0.6)
    reference = Pyramid(sitk.GetArrayFromImage(phantom.exam.phases[0]), phantom.grid)
    bias, breast = estimate_bias(reference, find_anatomy(reference).breasts).on(phantom.grid), phantom.labels > 0
    assert np.log(bias / phantom.coil_gain)[breast].std() < 0.4 * np.log(phantom.coil_gain[breast]).std()


def enhancement_errors(**options):
    """In percentage points over the breast, without and with compensation. The blur takes out the noise."""
    phantom = make_phantom(1, **ONE_BREAST, motion_mm=10, **options)
    breast = (phantom.labels > 0) & phantom.in_view(1)
    pre, still = (sitk.GetArrayFromImage(phase) * breast for phase in phantom.motion_free.phases)
    for compensate in (False, True):
        correction = breastdce.correct(phantom.exam, settings=Settings(bias_compensation=compensate))
        difference = sitk.GetArrayFromImage(correction.exam.phases[1]) * breast - still
        yield 100 * np.abs(blurred(difference, phantom.grid, 5)[breast] / blurred(pre, phantom.grid, 5)[breast]).mean()


@pytest.mark.parametrize("fat_suppression", ["on", "off"])
def test_compensation_halves_the_error_under_a_steep_coil(fat_suppression):
    plain, compensated = enhancement_errors(coil_falloff=0.6, fat_suppression=fat_suppression)
    assert compensated < plain / 2


@pytest.mark.parametrize("fat_suppression", ["on", "off"])
def test_compensation_adds_less_than_a_point_under_a_flat_coil(fat_suppression):
    plain, compensated = enhancement_errors(coil_falloff=0, fat_suppression=fat_suppression)
    assert compensated < plain + 1
