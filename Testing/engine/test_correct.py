"""`correct`: whole exams and long series."""

from itertools import pairwise

import numpy as np
import pytest
import SimpleITK as sitk
from numpy.testing import assert_array_equal
from scipy import ndimage

from breastdce import BreastDCEError, Exam, Settings, correct
from breastdce.phantom import HARD_CASES, TINY, make_phantom
from local_pushes import flowed

array = sitk.GetArrayFromImage
ONE_BREAST = {"shape": (36, 72, 72), "spacing_mm": (2.5, 1.7, 1.7), "breasts": "left"}


def errors_mm(phantom, result):
    return np.array([phantom.errors_mm(phase.motion, n).mean() for n, phase in enumerate(result.phases)])


def test_a_corrected_exam_matches_the_motion_free_one():
    phantom, seen = make_phantom(1, noise=0, **ONE_BREAST), []
    result = correct(phantom.exam, progress=lambda fraction, message: seen.append(fraction))
    assert [str(verdict) for verdict in result.verdicts] == ["reference", "corrected", "corrected", "corrected"]
    assert result.exam.times_s == phantom.exam.times_s
    assert result.transforms[0].TransformPoint((10.0, -20.0, 5.0)) == (10, -20, 5)
    assert_array_equal(array(result.exam.phases[0]), array(phantom.exam.phases[0]))
    for index in (1, 2, 3):
        where, truth = (phantom.labels > 0) & result.phases[index].valid(), array(phantom.motion_free.phases[index])
        before, after = (np.abs(array(e.phases[index]) - truth)[where].mean() for e in (phantom.exam, result.exam))
        assert after < 0.3 * before
    assert all(a <= b + 1e-9 for a, b in pairwise(seen))


@pytest.mark.parametrize("jerk_mm", [3, 8, 20])
def test_a_jerk_does_not_leak_and_error_does_not_drift(jerk_mm):
    phantom = make_phantom(jerk_mm, phases=7, jerk_phase=3, jerk_mm=jerk_mm, **ONE_BREAST)
    series, pairs = (correct(phantom.exam, settings=Settings(series_aware=aware)) for aware in (True, False))
    assert (errors_mm(phantom, series) - errors_mm(phantom, pairs)).max() < 0.05


def test_motion_after_a_still_phase_is_found_afresh():
    exam = make_phantom(3, phases=3, motion_mm=[0, 2], **ONE_BREAST).exam
    series, pairs = (correct(exam, settings=Settings(series_aware=aware)) for aware in (True, False))
    assert [str(verdict) for verdict in series.verdicts] == ["reference", "still", "corrected"]
    assert_array_equal(series.phases[2].motion.coefficients, pairs.phases[2].motion.coefficients)


def test_a_hopeless_phase_does_not_spoil_the_next():
    phantom = make_phantom(2, phases=4, **ONE_BREAST)
    phases = list(phantom.exam.phases)
    phases[2] = phantom.grid.image(np.random.default_rng(0).permutation(array(phases[2])))
    result = correct(phases)
    assert [str(verdict) for verdict in result.verdicts] == ["reference", "corrected", "unreliable", "corrected"]
    assert errors_mm(phantom, result)[3] < 0.25


def test_with_a_later_reference_missing_tissue_is_never_uptake():
    phantom = make_phantom(4, phases=3, motion_mm=10, **ONE_BREAST)
    result = correct(phantom.exam, reference=1)
    assert [str(verdict) for verdict in result.verdicts] == ["corrected", "reference", "corrected"]
    pre, reference, late = map(array, result.exam.phases)
    assert_array_equal(reference, array(phantom.exam.phases[1]))
    for index, subtraction in ((0, reference - pre), (2, late - pre)):
        missing = ~result.phases[index].valid()
        assert missing.any()
        assert subtraction[missing].max() <= 0


def test_an_array_with_time_first_gives_the_images_result():
    images = make_phantom(5, **TINY).exam.phases
    spacing = images[0].GetSpacing()[::-1]
    result = correct(np.array([array(image) for image in images]), spacing=spacing)
    assert np.abs(array(result.exam.phases[-1]) - array(correct(images).exam.phases[-1])).mean() < 1


def test_bad_exams_are_refused_before_any_work():
    first, second = make_phantom(**TINY | {"phases": 2}).exam.phases
    for exam, options, cause in [
        ([first], {}, "only one phase"),
        ([first, second, second * 0], {}, "Phase 2 is blank"),
        ([first, second], {"reference": 2}, "phases are 0 to 1"),
        (Exam([first, second], [0]), {}, "one time for each"),
        ("study", {}, "read_exam"),
    ]:
        with pytest.raises(BreastDCEError, match=cause):
            correct(exam, progress=lambda *_: pytest.fail("work began"), **options)


def test_a_sliding_wall_does_not_drag_the_breast_and_its_transform_gives_the_image():
    phantom = make_phantom(3, phases=2, **HARD_CASES["sliding"])
    result = correct(phantom.exam, settings=Settings(bias_compensation=False))
    motion, valid = result.phases[1].motion, result.phases[1].valid()
    error_mm = np.linalg.norm(motion.on(phantom.grid) - phantom.displacement_mm(1), axis=0)
    assert np.percentile(error_mm[(phantom.labels > 0) & valid], 99) < 0.7
    assert motion.volume_ratio(phantom.grid).min() > 0
    again = sitk.Resample(
        phantom.exam.phases[1], result.exam.phases[0], result.transforms[1], sitk.sitkBSpline, 0, sitk.sitkFloat32
    )
    gaps = np.abs(sitk.GetArrayFromImage(again).clip(0) - sitk.GetArrayFromImage(result.exam.phases[1]))
    assert np.percentile(gaps[3:-3, 3:-3, 3:-3][valid[3:-3, 3:-3, 3:-3]], 99.9) < 8  # of a gland at 400


@pytest.mark.parametrize("radius_mm", [9, 16])
def test_a_lesion_that_moved_within_a_still_breast_is_not_still(radius_mm):
    phantom = make_phantom(2, phases=2, shape=(40, 80, 80), spacing_mm=(2.0, 1.5, 1.5), breasts="left", motion_mm=0)
    grid, (pre, post) = phantom.grid, phantom.exam.phases
    points_mm = np.moveaxis(np.indices(grid.shape), 0, -1) * grid.spacing_mm
    centre_mm = grid.lps_to_index(phantom.lesions[0].centre_lps) * grid.spacing_mm
    index = flowed(points_mm, centre_mm, np.array([0, 3.0, 0]), radius_mm) / grid.spacing_mm
    pushed = ndimage.map_coordinates(sitk.GetArrayFromImage(post), np.moveaxis(index, -1, 0), float, mode="nearest")
    assert str(correct([pre, grid.image(pushed.astype(np.float32))]).verdicts[1]) != "still"


def test_a_small_crop_of_unrelated_tissue_is_unreliable():
    one, other = (make_phantom(seed, phases=2, motion_mm=0).exam.phases[0] for seed in (1, 2))
    crop = np.s_[132:152, 30:50, 20:28]
    other.CopyInformation(one)
    assert str(correct([one[crop], other[crop]]).verdicts[1]) == "unreliable"
