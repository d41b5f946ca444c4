import math
from dataclasses import astuple
from functools import cache

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import breastdce
from breastdce.anatomy.finder import find_anatomy
from breastdce.correction import quality
from breastdce.correction.quality.wording import place_in_words
from breastdce.image.pyramid import Pyramid
from breastdce.image.separable import along_axes
from breastdce.phantom import TINY, anatomy, make_phantom
from breastdce.phantom.scanner import over_grid
from breastdce.settings import METHODS
from breastdce.transform.bspline import SplineField, spline_axes


class Pair:
    """A phantom's two phases and true fields, so that a verdict can be tested without any method."""

    def __init__(self, seed=0, **options):
        options = {"shape": (28, 64, 120), "spacing_mm": (3.0, 2.4, 2.4), "phases": 2} | options
        self.phantom = phantom = make_phantom(seed, **options)
        self.grid = grid = phantom.grid
        self.pre, self.post = map(sitk.GetArrayFromImage, phantom.exam.phases)
        self.anatomy = find_anatomy(Pyramid(self.pre, grid))
        self.breast = self.anatomy.breasts
        self.forward_mm = phantom.displacement_mm(1)
        self.backward_mm = over_grid(grid, lambda at: grid.axes_lps.T @ (phantom.motion.backward(at, 1) - at))

    def field(self, displacement_mm):
        zero = SplineField.zero(self.grid, spline_axes(self.grid, 10))
        fits = [np.linalg.pinv(basis) for basis in zero.bases(self.grid.positions_mm)]
        return zero.with_coefficients(along_axes(np.broadcast_to(displacement_mm, (3, *self.grid.shape)), fits))

    def bump(self, centre_lps, radius_mm, size_mm):
        centre = np.reshape(centre_lps, (3, 1))
        height = over_grid(self.grid, lambda at: np.exp(-((at - centre) ** 2).sum(0) / (2 * radius_mm**2)))
        return np.reshape([0, 0.6, 0.8], (3, 1, 1, 1)) * size_mm * height

    def judged(self, error_mm=0, *, backward_error_mm=None, post=None, valid=None):
        """By default the backward field makes the same error, so that the round trip hides it."""
        backward_error_mm = -error_mm if backward_error_mm is None else backward_error_mm
        forward, backward = self.field(self.forward_mm + error_mm), self.field(self.backward_mm + backward_error_mm)
        fixed, moving = Pyramid(self.pre, self.grid), Pyramid(self.post if post is None else post, self.grid, valid)
        consistency = quality.consistency(forward, backward, self.breast)
        return quality.judge(fixed, moving, forward, consistency, self.anatomy, moving_is_later=True)


pair = cache(Pair)


def along(k, j, i):
    return np.reshape([k, j, i], (3, 1, 1, 1)).astype(float)


def test_true_fields_are_consistent_though_their_sum_is_not_zero():
    case = pair(motion_mm=15)
    found = quality.consistency(case.field(case.forward_mm), case.field(case.backward_mm), case.breast)
    assert found.mean_mm < 0.03
    assert np.linalg.norm(case.forward_mm + case.backward_mm, axis=0)[case.phantom.labels > 0].mean() > 0.3


@pytest.mark.parametrize(("back_mm", "error_mm", "bin_index"), [(-1.9, 1.1, 4), (-4.1, 1.1, 4), (6, 9, 19)])
def test_the_round_trip_of_two_shifts(back_mm, error_mm, bin_index):
    case = pair()
    found = quality.consistency(case.field(along(3, 0, 0)), case.field(along(back_mm, 0, 0)), case.breast)
    assert found.mean_mm == pytest.approx(error_mm, abs=0.01)
    assert np.flatnonzero(found.histogram_counts).tolist() == [bin_index]
    assert_allclose(found.error_mm.values[:-1], error_mm, atol=0.01)
    assert not found.error_mm.values[-1].any()  # it left the field of view


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"motion_mm": 1.5},
        {"compression": 0.12},
        {"noise": 0.2},
        {"noise": 0},
        {"gain": 1.4},
        {"shape": (1, 64, 120)},
    ],
    ids=str,
)
def test_the_true_motion_is_corrected(options):
    assert str(pair(**options).judged()) == "corrected"


def test_noise_is_forgiven_where_the_scanner_blanks_the_air():
    case, clean = Pair(noise=0.2), pair(noise=0)
    case.pre, case.post = case.pre * (clean.pre > 0), case.post * (clean.post > 0)
    assert str(case.judged()) == "corrected"


def test_marked_background_uptake_without_fat_suppression_is_no_mismatch(monkeypatch):
    monkeypatch.setitem(anatomy.TISSUES, "gland", (1.0, 0.7, 0.7))
    assert str(Pair(fat_suppression="off").judged()) == "corrected"


def test_figures_are_for_each_breast():
    case = pair(compression=0.12)
    verdict, x_mm = case.judged(), over_grid(case.grid, lambda at: at[0])
    ratio = case.field(case.forward_mm).volume_ratio(case.grid)
    assert [figures.side for figures in verdict.breasts] == ["left", "right"]
    for figures, half in zip(verdict.breasts, (x_mm > 0, x_mm < 0), strict=True):
        true_mm = np.linalg.norm(case.forward_mm, axis=0)[half & (case.phantom.labels > 0)]
        assert figures.mean_motion_mm == pytest.approx(true_mm.mean(), rel=0.05)
        assert figures.p99_motion_mm == pytest.approx(np.percentile(true_mm, 99), rel=0.05)
        assert figures.artefact_after < 0.2 * figures.artefact_before
        true_percent = 100 * (ratio[half & (case.phantom.labels > 1)].mean() - 1)
        assert figures.enhancing_volume_change_percent == pytest.approx(true_percent, abs=2)


def test_with_no_uptake_there_is_no_volume_change_to_give():
    verdict = pair(times_s=(0, 1), motion_mm=0).judged()
    assert [figures.enhancing_volume_change_percent for figures in verdict.breasts] == [None, None]


@pytest.mark.parametrize("options", [{}, {"noise": 0.2}, {"noise": 0}, {"gain": 1.4}], ids=str)
def test_no_motion_is_still_even_if_the_field_wanders(options):
    case = pair(motion_mm=0, **options)
    verdict = case.judged(case.bump(case.phantom.lesions[0].centre_lps, 25, 1.5))
    assert str(verdict) == "still"
    assert all(side.artefact_after == side.artefact_before and side.p99_motion_mm < 0.5 for side in verdict.breasts)


def test_a_wall_that_slid_behind_a_still_breast_is_not_left_as_it_is():
    assert str(pair(motion_mm=0, sliding_mm=10).judged()) != "still"


@pytest.mark.parametrize("motion_mm", [4, 30])
def test_motion_that_the_field_missed_is_not_still(motion_mm):
    case = pair(motion_mm=motion_mm)
    assert str(case.judged(-case.forward_mm, backward_error_mm=-case.backward_mm)) == "unreliable"


@settings(max_examples=10)
@given(lesion=st.integers(0, 2), radius_mm=st.floats(16, 30), size_mm=st.floats(4, 9))
def test_an_error_at_a_lesion_is_found_and_placed_though_both_fields_agree(lesion, radius_mm, size_mm):
    case = pair()
    lesion = case.phantom.lesions[lesion]
    verdict = case.judged(case.bump(lesion.centre_lps, radius_mm, size_mm))
    assert str(verdict) == "unreliable"
    assert f"{lesion.side} breast" in verdict.reason
    assert math.dist(verdict.worst_lps, lesion.centre_lps) < 1.5 * radius_mm


def test_a_squeezed_lesion_is_named():
    case = pair(compression=0.6)
    assert "changes the volume of enhancing tissue" in case.judged().reason


def test_a_round_trip_that_fails_is_named():
    verdict = pair().judged(backward_error_mm=along(0, 0, 8))
    assert str(verdict) == "unreliable"
    assert "disagree by 8.0 mm" in verdict.reason


def test_scrambled_slices_and_another_patient_are_unreliable():
    case = pair(motion_mm=0)
    assert "slices out of order" in case.judged(post=np.random.default_rng(0).permutation(case.post)).reason
    assert str(case.judged(post=pair(1, motion_mm=0).post)) == "unreliable"


def test_missing_data_is_said_and_too_much_of_it_is_unreliable():
    case = pair()
    valid = np.ones(case.grid.shape, bool)
    valid[:5] = False
    verdict = case.judged(post=case.post * valid, valid=valid)
    assert (str(verdict), "has no data" in verdict.reason) == ("corrected", True)
    valid[..., :60] = False
    verdict = case.judged(post=case.post * valid, valid=valid)
    assert (str(verdict), "right breast" in verdict.reason) == ("unreliable", True)


@pytest.mark.parametrize("motion_mm", [0, 6])
def test_a_still_sliver_does_not_vouch_for_a_missing_breast(motion_mm):
    case = pair(motion_mm=motion_mm)
    valid = np.zeros(case.grid.shape, bool)
    valid[10:16] = True
    assert "missing" in case.judged(post=case.post * valid, valid=valid).reason


def test_a_field_that_leaves_the_image_gives_finite_figures():
    verdict = pair().judged(along(500, 0, 0))
    assert (str(verdict), verdict.breasts) == ("unreliable", ())
    assert np.isfinite(verdict.worst_lps).all()


def test_the_unit_of_the_signal_does_not_matter():
    case, scaled = pair(), Pair()
    scaled.pre, scaled.post = case.pre * 1e-6, case.post * 1e-6
    assert_allclose(astuple(scaled.judged().breasts[0])[1:], astuple(case.judged().breasts[0])[1:], rtol=0.01)


@pytest.mark.parametrize(
    ("point_lps", "words"),
    [
        ((100, 0, 25), "in the upper outer left breast, towards the chest wall"),
        ((-50, -50, -20), "in the lower inner right breast, towards the nipple"),
        ((-73, -22, 0), "in the central right breast"),
    ],
)
def test_places_are_named_as_the_patient_has_them(point_lps, words):
    sides = pair().breast.sides
    grid = sides["left"].grid
    index = tuple(grid.lps_to_index(point_lps).round().astype(int))
    assert place_in_words(index, {side: mask.values for side, mask in sides.items()}, grid) == words


@pytest.mark.parametrize("method", METHODS)
def test_every_method_gets_sound_verdicts(method):
    phases = make_phantom(**TINY, motion_mm=[0, 4, 0]).exam.phases
    phases[3] = make_phantom(1, **TINY).exam.phases[3]
    phases[3].CopyInformation(phases[0])
    result = breastdce.correct(phases, method)
    assert [str(verdict) for verdict in result.verdicts] == ["reference", "still", "corrected", "unreliable"]
    assert_array_equal(sitk.GetArrayFromImage(result.exam.phases[1]), sitk.GetArrayFromImage(phases[1]))


@pytest.mark.parametrize("seed", [3, 4, 5])
def test_another_patient_with_the_same_outline_is_unreliable(seed):
    pre, post = (make_phantom(each, **TINY, phases=2, oblique_degrees=15).exam.phases for each in (0, seed))
    post[1].CopyInformation(pre[0])
    assert str(breastdce.correct([pre[0], post[1]]).verdicts[1]) == "unreliable"


def test_a_later_reference_swaps_what_counts_as_uptake():
    exam = make_phantom(**TINY, motion_mm=[4, 4, 4]).exam
    verdict = breastdce.correct(exam.phases[:2], reference=1).verdicts[0]
    assert str(verdict) == "corrected"
    assert verdict.breasts[0].artefact_after < 0.3 * verdict.breasts[0].artefact_before
    assert abs(verdict.breasts[0].enhancing_volume_change_percent) < 5
