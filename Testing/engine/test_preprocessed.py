"""Exams that were rescaled, normalised, padded or masked before they reach us, as public cohorts are."""

import numpy as np
import pytest
import SimpleITK as sitk
from numpy.testing import assert_array_equal
from scipy import ndimage

from breastdce import analysis, correct, register
from breastdce.image.background import shared_blank, shifted_air
from breastdce.phantom import make_phantom

array = sitk.GetArrayFromImage
METHODS = ["combined", "bayesian", "deenhance"]
PAIR = {"shape": (36, 72, 72), "spacing_mm": (2.5, 1.7, 1.7), "breasts": "left", "phases": 2}


@pytest.fixture(scope="module")
def moved():
    phantom = make_phantom(11, motion_mm=8, **PAIR)
    return phantom, *(np.float32(array(phase)) for phase in phantom.exam.phases)


def images(phantom, *values):
    return [phantom.grid.image(each) for each in values]


@pytest.mark.parametrize("method", METHODS)
def test_gain_and_normalising_change_neither_error_nor_lesion_volume(moved, method):
    phantom, pre, post = moved

    def figures(*pair):
        motion = register(*images(phantom, *pair), method).motion
        return phantom.errors_mm(motion).mean(), motion.volume_ratio(phantom.grid)[phantom.labels > 1].mean()

    plain_mm, plain_ratio = figures(pre, post)
    for pair in [
        (pre, 0.6 * post),
        (pre, 0.02 * post),
        (pre, 4 * post),
        (pre - 1024, post - 1024),
        [(values - pre.mean()) / pre.std() for values in (pre, post)],
        [(values - values.mean()) / values.std() for values in (pre, post)],
    ]:
        found_mm, ratio = figures(*pair)
        assert found_mm < 1.25 * plain_mm and ratio == pytest.approx(plain_ratio, abs=0.02)


def test_shifted_values_are_corrected_but_give_no_enhancement_figures(moved):
    phantom, pre, post = moved
    result = correct(images(phantom, np.int16(pre - 1024), np.int16(post - 1024)))
    assert str(result.verdicts[1]) == "corrected" and "normalised" in result.exam.notes[0]
    assert not analysis.analyse(result).has_baseline
    missing = ~result.phases[1].valid()
    assert missing.any() and array(result.exam.phases[1])[missing].max() < -1000


def test_noise_about_zero_is_no_shift(moved):
    _, pre, _ = moved
    assert shifted_air(pre + np.random.default_rng(0).normal(0, 0.1 * np.percentile(pre, 99), pre.shape)) == 0


@pytest.mark.parametrize("fill", [0, -1024])
@pytest.mark.parametrize("cut", ["padded", "masked"])
def test_an_edge_that_stays_put_neither_holds_the_fit_back_nor_looks_like_uptake(moved, cut, fill):
    phantom, pre, post = moved
    kept = ndimage.binary_dilation(phantom.labels > 0)
    if cut == "padded":
        kept = np.pad(np.ones((26, 52, 44), bool), ((5, 5), (10, 10), (14, 14)))
    pair = [np.where(kept, values, np.float32(fill)) for values in (pre, post)]
    result = correct(images(phantom, *pair))
    valid = result.phases[1].valid()
    assert (
        str(result.verdicts[1]) == "corrected" and phantom.errors_mm(result.phases[1].motion, where=valid).mean() < 0.3
    )
    assert_array_equal(array(result.exam.phases[0]), pair[0])
    assert not valid[~kept].any() and (array(result.exam.phases[1])[~valid] == fill).all()


@pytest.mark.parametrize("reference", [0, 1])
def test_a_masked_still_exam_passes_through(reference):
    phantom = make_phantom(12, motion_mm=0, **PAIR)
    pair = [array(phase) * (phantom.labels > 0) for phase in phantom.exam.phases]
    result = correct(images(phantom, *pair), reference=reference)
    assert str(result.verdicts[1 - reference]) == "still"
    assert_array_equal([array(phase) for phase in result.exam.phases], pair)


def test_a_small_part_kept_among_voxels_that_are_not_numbers_is_no_lack_of_overlap(moved):
    phantom, pre, post = moved
    kept = np.pad(np.ones((22, 44, 44), bool), ((7, 7), (14, 14), (14, 14)))
    assert kept.mean() < 0.25
    pair = register(*images(phantom, *(np.where(kept, values, np.nan) for values in (pre, post))))
    assert phantom.errors_mm(pair.motion, where=pair.valid).mean() < 0.5


def test_air_that_is_blanked_in_each_phase_keeps_its_edge(moved):
    phantom, pre, post = moved
    for share in (0.05, 0.3):
        pair = [
            values * (ndimage.gaussian_filter(values, 1) > share * np.percentile(pre, 99)) for values in (pre, post)
        ]
        assert shared_blank(*pair, phantom.grid) is None


@pytest.mark.parametrize("motion_mm", [0, 0.3, 1])
def test_skin_in_noiseless_air_is_no_cut(motion_mm):
    phantom = make_phantom(13, motion_mm=motion_mm, noise=0, **PAIR)
    assert shared_blank(*map(array, phantom.exam.phases), phantom.grid) is None
