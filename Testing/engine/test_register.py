"""`register` with the default method."""

from itertools import pairwise

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

import breastdce
from breastdce import BreastDCEError, Cancelled, Settings, register
from breastdce.phantom import HARD_CASES, TINY, make_phantom

array = sitk.GetArrayFromImage
PAIR = TINY | {"phases": 2}


def lesion_volume_change(phantom, motion):
    return abs(motion.volume_ratio(phantom.grid)[phantom.labels > 1].mean() - 1)


def shifted_texture(shape, shift_vox, seed=0):
    texture = 500 + 3000 * ndimage.gaussian_filter(np.random.default_rng(seed).standard_normal(shape), 1.5)
    return np.float32(texture), np.float32(ndimage.shift(texture, shift_vox, mode="mirror"))


@pytest.fixture(scope="module")
def tiny():
    phantom = make_phantom(3, **PAIR)
    return phantom, *phantom.exam.phases, register(*phantom.exam.phases)


@pytest.mark.parametrize("case", HARD_CASES)
def test_hard_cases_are_recovered_with_no_fold_and_no_shrinking(case):
    phantom = make_phantom(21, phases=2, **HARD_CASES[case])
    motion = register(*phantom.exam.phases).motion
    assert phantom.errors_mm(motion).mean() < 0.35
    assert lesion_volume_change(phantom, motion) < 0.015
    assert motion.volume_ratio(phantom.grid).min() > 0


@settings(max_examples=8)
@given(st.integers(0, 999), st.sampled_from(["axial", "sagittal"]), st.floats(0, 25), st.sampled_from(["on", "off"]))
def test_motion_is_recovered_on_any_grid(seed, plane, oblique_degrees, fat_suppression):
    options = {"shape": (32, 64, 64), "spacing_mm": (3.0, 1.7, 1.9), "breasts": "left", "phases": 2}
    phantom = make_phantom(
        seed, plane=plane, oblique_degrees=oblique_degrees, fat_suppression=fat_suppression, **options
    )
    assert phantom.errors_mm(register(*phantom.exam.phases).motion).mean() < 0.35


def test_uptake_alone_moves_nothing():
    phantom = make_phantom(5, phases=2, motion_mm=0)
    motion = register(*phantom.exam.phases).motion
    assert phantom.errors_mm(motion).max() < 0.15
    assert lesion_volume_change(phantom, motion) < 0.002


def test_small_motion_is_not_mistaken_for_none():
    phantom = make_phantom(6, phases=2, motion_mm=1.0)
    assert phantom.errors_mm(register(*phantom.exam.phases).motion).mean() < 0.08


def test_a_lesion_follows_real_compression():
    phantom = make_phantom(7, phases=2, compression=0.1)
    ratio = register(*phantom.exam.phases).motion.volume_ratio(phantom.grid)
    slopes = np.array([np.gradient(part, *phantom.grid.spacing_mm) for part in phantom.displacement_mm(1)])
    truth = np.linalg.det(np.moveaxis(slopes, (0, 1), (-2, -1)) + np.eye(3))
    lesions = [phantom.labels == lesion.label for lesion in phantom.lesions]
    assert max(abs(truth[lesion].mean() - 1) for lesion in lesions) > 0.05
    assert_allclose(
        [ratio[lesion].mean() for lesion in lesions], [truth[lesion].mean() for lesion in lesions], atol=0.02
    )


def test_the_transform_reproduces_the_corrected_image(tiny):
    _, pre, post, pair = tiny
    expected = array(sitk.Resample(post, pre, pair.transform, sitk.sitkBSpline, 0, sitk.sitkFloat32)).clip(0)
    inner = ndimage.binary_erosion(pair.valid)
    assert pair.corrected.GetPixelID() == post.GetPixelID()
    assert_allclose(array(pair.corrected)[inner], expected[inner], atol=0.6)
    assert not pair.valid.all()
    assert not array(pair.corrected)[~pair.valid].any()


def test_results_repeat_on_any_number_of_threads_and_inputs_stay(monkeypatch):
    phases = make_phantom(2, phases=2).exam.phases
    before, results = [array(phase) for phase in phases], []
    for threads in ("1", "3"):
        monkeypatch.setenv("BREASTDCE_THREADS", threads)
        results.append(register(*phases))
    assert_array_equal(results[0].motion.coefficients, results[1].motion.coefficients)
    assert_array_equal(array(results[0].corrected), array(results[1].corrected))
    assert_array_equal([array(phase) for phase in phases], before)


@pytest.mark.parametrize(("pre_scale", "post_scale"), [(1e-12, 1e-12), (1e-6, 1e-6), (1e6, 1e6), (1, 0.5), (1, 3)])
def test_the_intensity_scale_does_not_matter(tiny, pre_scale, post_scale):
    phantom, pre, post, pair = tiny
    scaled = register(sitk.Cast(pre, sitk.sitkFloat64) * pre_scale, sitk.Cast(post, sitk.sitkFloat32) * post_scale)
    assert_allclose(phantom.errors_mm(scaled.motion).mean(), phantom.errors_mm(pair.motion).mean(), atol=0.03)


def test_a_phase_on_a_reversed_and_cropped_grid_gives_the_same_motion(tiny):
    phantom, pre, post, pair = tiny
    other = register(pre, sitk.PermuteAxes(sitk.Flip(post, [True, False, True]), [1, 0, 2])[1:, :, :])
    assert phantom.errors_mm(other.motion).mean() < phantom.errors_mm(pair.motion).mean() + 0.05
    assert other.corrected.GetDirection() == pre.GetDirection()


@pytest.mark.parametrize("method", ["combined", "bayesian", "deenhance"])
@pytest.mark.parametrize("shape", [(64, 72), (1, 64, 72), (2, 64, 72), (3, 64, 72), (5, 64, 72), (64, 1, 72)])
def test_arrays_and_thin_volumes(shape, method):
    shift_vox = [0 if count < 8 else 1.5 if count == 64 else -2 for count in shape]
    spacing = [1.0 if count > 8 else 3.0 for count in shape]
    pair = register(*shifted_texture(shape, shift_vox), method, spacing=spacing)
    centre = pair.corrected.TransformIndexToPhysicalPoint([count // 2 for count in shape[::-1]])
    assert_allclose(np.subtract(pair.transform.TransformPoint(centre), centre), shift_vox[::-1], atol=0.3)
    assert pair.valid.shape == shape


def test_voxels_that_are_not_numbers_are_masked(tiny):
    phantom, pre, post, _ = tiny
    first, second = np.float32(array(pre)), np.float32(array(post))
    first[4:7, 20:24, 20:24], second[10:14, 20:26, 24:30], second[0, 0, 0] = np.nan, np.nan, np.inf
    pair = register(phantom.grid.image(first), phantom.grid.image(second))
    assert np.isfinite(array(pair.corrected)).all()
    assert not pair.valid[4:7, 20:24, 20:24].any()
    assert 100 < (~pair.valid[7:17, 15:31, 19:35]).sum() < 300
    assert phantom.errors_mm(pair.motion).mean() < 0.4


def test_only_the_region_steers():
    pre, left = shifted_texture((16, 48, 96), (0, 2, 0))
    post, region = np.where(np.arange(96) < 40, left, pre), np.broadcast_to(np.arange(96) < 30, pre.shape)
    motion = register(pre, post, spacing=(2, 1, 1), region=region).motion
    assert_allclose(motion.on(motion.grid)[1, 8, 24, [15, 80]], 2, atol=0.3)


def test_progress_rises_and_cancels(tiny):
    _, pre, post, _ = tiny
    seen = []
    register(pre, post, progress=lambda fraction, message: seen.append(fraction))
    assert seen[-1] == 1
    assert all(a <= b + 1e-9 for a, b in pairwise(seen))
    with pytest.raises(Cancelled):
        register(pre, post, progress=lambda fraction, message: fraction < 0.5)


def far_away(image):
    moved = sitk.Image(image)
    moved.SetOrigin((900, 0, 0))
    return moved


@pytest.mark.parametrize(
    ("spoil", "options", "cause"),
    [
        (lambda post: post * 0, {}, "blank"),
        (lambda post: sitk.Cast(post, sitk.sitkFloat32) * np.nan, {}, "blank"),
        (far_away, {}, "field of view"),
        (array, {}, "give `spacing`"),
        (lambda post: post[:3, :3, :], {}, "only 3 x 3"),
        (lambda post: sitk.Compose(post, post), {}, "more than one value"),
        (lambda post: "post.nii", {}, "read_exam"),
        (sitk.Image, {"method": "demons"}, "combined, bayesian, deenhance"),
        (sitk.Image, {"region": np.zeros(TINY["shape"])}, "region holds no voxel"),
    ],
)
def test_bad_input_names_its_cause(tiny, spoil, options, cause):
    _, pre, post, _ = tiny
    with pytest.raises(BreastDCEError, match=cause):
        register(pre, spoil(post), **options)


def test_settings_take_text_and_refuse_nonsense():
    changed = Settings().changed({"combined.knot_mm": " 20", "bias_compensation": "Off", "method": "Bayesian"})
    assert (changed.combined.knot_mm, changed.bias_compensation, changed.method) == (20.0, False, "bayesian")
    assert Settings().changed(changed.as_dict()) == changed
    for name, value, cause in [("combined.knot", 9, "Try combined.knot_mm"), ("combined.knot_mm", "nan", "from 7")]:
        with pytest.raises(BreastDCEError, match=cause):
            Settings().changed({name: value})


def test_a_real_exam_keeps_its_lesion_and_gets_no_worse(real_data, real_study):
    pre, _, post = breastdce.read_exam(real_study("ispy1-1002")).phases
    labels = array(sitk.ReadImage(real_data / "exams" / "ispy1-1002" / "labels.nii.gz"))
    pair = register(pre, post)

    def darkness(image):
        difference = ndimage.gaussian_filter(np.float32(array(image)) - array(pre), (0.5, 1.3, 1.3))
        return np.mean(np.minimum(difference[(labels > 0) & ndimage.binary_erosion(pair.valid, iterations=3)], 0) ** 2)

    assert darkness(pair.corrected) <= darkness(post)
    assert pair.motion.volume_ratio(pair.motion.grid)[labels == 2].mean() == pytest.approx(1, abs=0.01)
