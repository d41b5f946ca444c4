from functools import cache

import numpy as np
import pytest
import SimpleITK as sitk
from numpy.testing import assert_allclose, assert_array_equal

import breastdce
from breastdce.errors import Cancelled, SettingsError
from breastdce.image.grid import Grid
from breastdce.image.pyramid import Pyramid
from breastdce.phantom import TINY, make_phantom
from breastdce.progress import Progress
from breastdce.registration.bayesian import recipe as bayesian
from breastdce.registration.combined.recipe import CAPTURE, CAPTURE_SETTINGS
from breastdce.settings import Settings
from breastdce.settings.bayesian import SIMILARITIES, BayesianSettings

SLICE = {"shape": (1, 128, 144), "spacing_mm": (5.0, 1.0, 1.0), "breasts": "left"}


@cache
def phantom_of(**options):
    return make_phantom(3, phases=2, **options)


def pyramids(phantom, slicewise=False):
    return [Pyramid(sitk.GetArrayFromImage(phase), phantom.grid, slicewise=slicewise) for phase in phantom.exam.phases]


def found(pre, post, **changes):
    settings = Settings(bayesian=BayesianSettings(**changes))
    return breastdce.register(pre, post, "bayesian", settings=settings).motion


def test_a_volume_is_registered_below_the_voxel_on_an_oblique_grid():
    phantom = phantom_of(**TINY, motion_mm=8, oblique_degrees=20)
    motion = found(*phantom.exam.phases)
    assert phantom.errors_mm(motion).mean() < 0.5
    assert motion.volume_ratio(phantom.grid).min() > 0


@pytest.mark.parametrize("similarity", SIMILARITIES)
def test_every_measure_registers_a_slice(similarity):
    phantom = phantom_of(**SLICE, motion_mm=10)
    motion = found(*phantom.exam.phases, similarity=similarity)
    assert phantom.errors_mm(motion).mean() < 0.5
    assert not motion.coefficients[0].any()


@pytest.mark.parametrize("seed", range(2))
def test_25_mm_is_captured(seed):
    phantom = make_phantom(seed, phases=2, motion_mm=25, shape=(36, 60, 60), spacing_mm=2.5, breasts="left")
    assert (
        phantom.errors_mm(bayesian.search(*pyramids(phantom), [CAPTURE], CAPTURE_SETTINGS, Progress())).mean() < 4
    )  # well within a voxel of the 6 mm level
    assert (
        phantom.errors_mm(bayesian.estimate(*pyramids(phantom), Settings(), Progress(), coarse_only=True).motion).mean()
        < 1
    )


def test_thick_slices_each_get_their_own_motion():
    pre, post = (sitk.GetArrayFromImage(phase)[0] for phase in phantom_of(**SLICE, motion_mm=0).exam.phases)
    shifts = (-9, 0, 6)
    moved = np.array([np.roll(post, shift, 1) for shift in shifts])
    images = [sitk.GetImageFromArray(values) for values in (np.array([pre] * 3), moved)]
    for image in images:
        image.SetSpacing((1, 1, 8))
    motion = found(*images)
    assert_allclose(motion.on(motion.grid)[:, :, 40:90, 50:90].mean((2, 3)), [[0] * 3, [0] * 3, shifts], atol=0.2)


@pytest.mark.parametrize("slices", [2, 3])
def test_a_thin_slab_is_registered_in_3d(slices):
    phantom = make_phantom(1, phases=2, motion_mm=0, **SLICE | {"shape": (slices, 128, 144), "spacing_mm": (2, 1, 1)})
    pre, post = map(sitk.GetArrayFromImage, phantom.exam.phases)
    motion = found(phantom.grid.image(pre), phantom.grid.image(np.roll(post, 7, 2)))
    assert_allclose(motion.on(phantom.grid)[1:, phantom.labels > 0].mean(1), [0, 7], atol=0.3)


def test_a_small_region_alone_steers_the_fit():
    phantom = phantom_of(**SLICE, motion_mm=0)
    pre, post = map(sitk.GetArrayFromImage, phantom.exam.phases)
    moved, region = np.roll(post, -5, 2), np.zeros(pre.shape, bool)
    moved[:, 35:95, 45:110] = np.roll(post, 8, 2)[:, 35:95, 45:110]
    region[:, 50:80, 58:88] = True
    pair = Pyramid(pre, phantom.grid, region), Pyramid(moved, phantom.grid)
    motion = bayesian.estimate(*pair, Settings(), Progress()).motion
    assert_allclose(motion.on(phantom.grid)[:, region].mean(1), [0, 0, 8], atol=0.3)


def test_identical_images_give_no_motion():
    pre = phantom_of(**TINY, motion_mm=8, oblique_degrees=20).exam.phases[0]
    motion = found(pre, pre)
    assert np.linalg.norm(motion.on(motion.grid), axis=0).max() < 0.1


def test_the_result_depends_neither_on_threads_nor_on_the_unit_of_intensity(monkeypatch):
    pre, post = (sitk.Cast(phase, sitk.sitkFloat32) for phase in phantom_of(**SLICE, motion_mm=10).exam.phases)
    monkeypatch.setenv("BREASTDCE_THREADS", "1")
    alone = found(pre, post)
    monkeypatch.setenv("BREASTDCE_THREADS", "3")
    assert_array_equal(found(pre / 2**20, post / 2**20).coefficients, alone.coefficients)


@pytest.mark.parametrize("shape", [(1, 4, 4), (2, 2, 2), (2, 40, 3), (30, 1, 30), (3, 33, 31)])
@pytest.mark.parametrize("step_mm", [0.05, 1, 30])
def test_odd_images_give_a_finite_field_that_does_not_fold(shape, step_mm):
    grid = Grid(shape, np.full(3, float(step_mm)), np.zeros(3), np.eye(3))
    noise = np.random.default_rng(0).normal(0, 50, (2, *shape))
    for pair in (noise, 0 * noise, (noise[0], 0 * noise[1])):
        motion = bayesian.estimate(*(Pyramid(values, grid) for values in pair), Settings(), Progress()).motion
        assert motion.volume_ratio(grid).min() > 0


@pytest.mark.parametrize(
    "change",
    [
        {"search_mm": 8},
        {"scales": 2},
        {"scale_ratio": 1.5},
        {"voxel_mm": 2.5},
        {"window_mm": 15},
        {"node_spacing_mm": 5},
        {"iterations": 0},
        {"sigma_vox": 0.3},
        {"epsilon_vox": 0},
        {"knot_spacing_mm": 25},
        {"smoothness": 100},
        {"subvoxel_passes": 1},
        {"flatten": False},
    ],
    ids=lambda change: next(iter(change)),
)
def test_each_setting_takes_effect_and_still_registers(change):
    phantom = phantom_of(**SLICE, motion_mm=6)
    usual, changed = found(*phantom.exam.phases), found(*phantom.exam.phases, **change)
    assert np.abs(usual.on(phantom.grid) - changed.on(phantom.grid)).max() > 0.01
    assert phantom.errors_mm(changed).mean() < 1


def test_settings_that_would_exhaust_memory_are_refused():
    with pytest.raises(SettingsError, match=r"bayesian\.scales"):
        found(*phantom_of(**TINY, motion_mm=8, oblique_degrees=20).exam.phases, scales=1, node_spacing_mm=1)


def test_progress_rises_in_small_steps_and_can_cancel():
    pair, fractions = pyramids(phantom_of(**SLICE, motion_mm=6)), []
    bayesian.estimate(*pair, Settings(), Progress(lambda fraction, _: fractions.append(fraction)))
    steps = np.diff([0, *fractions, 1])
    assert steps.min() >= 0
    assert steps.max() < 0.1
    with pytest.raises(Cancelled):
        bayesian.estimate(*pair, Settings(), Progress(lambda fraction, _: fraction < 0.5))
