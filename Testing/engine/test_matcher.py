"""The verdict's comparison of two images, on textures whose relation is known."""

import numpy as np
import pytest
from scipy import ndimage

from breastdce.correction.quality.match import Matcher
from breastdce.correction.quality.rules import LEAST_CORRELATION
from breastdce.image.grid import Grid

GRID = Grid((24, 30, 36), np.array([3.0, 2.5, 2.0]), np.zeros(3), np.eye(3))
EVERYWHERE, MIDDLE = np.ones(GRID.shape, bool), np.s_[6:-6, 7:-7, 9:-9]


def texture(seed):
    values = ndimage.gaussian_filter(np.random.default_rng(seed).standard_normal(GRID.shape), 3.5 / GRID.spacing_mm)
    return np.float32(100 + 20 * values / values.std())


def matched(moved, fixed=None):
    fixed = texture(0) if fixed is None else fixed
    match = Matcher(fixed, GRID, EVERYWHERE).match(np.float32(moved), EVERYWHERE, moved_is_later=True)
    return {name: float(np.median(values[MIDDLE])) for name, values in vars(match).items()}


@pytest.mark.parametrize("gain", [1, 3, np.linspace(1, 1.5, 36)], ids=["equal", "gain", "shading"])
def test_neither_gain_nor_shading_is_a_difference(gain):
    found = matched(gain * texture(0))
    assert found["correlation"] > 0.99 and found["mismatch"] < 0.01 and found["shift_mm"] < 0.1


@pytest.mark.parametrize("shift_mm", [(0, 0, 0.5), (1, 0, 0), (0.6, -0.8, 0.5)])
def test_a_shift_is_measured(shift_mm):
    found = matched(ndimage.shift(texture(0), shift_mm / GRID.spacing_mm, mode="nearest"))
    assert found["shift_mm"] == pytest.approx(np.linalg.norm(shift_mm), rel=0.25)
    assert found["proven_shift_mm"] == pytest.approx(np.linalg.norm(shift_mm), rel=0.4)


def test_noise_proves_no_shift_and_is_no_mismatch():
    first, second = texture(0) + np.float32(np.random.default_rng(1).normal(0, 3, (2, *GRID.shape)))
    found = matched(second, first)
    assert found["correlation"] > 0.95 and found["mismatch"] < 0.01 and found["proven_shift_mm"] < 0.05


def test_unrelated_images_do_not_correlate():
    assert matched(texture(1))["correlation"] < LEAST_CORRELATION * 2 / 3


def test_uptake_proves_no_shift():
    enhanced = texture(0)
    enhanced[9:15, 12:19, 14:22] *= 3
    assert matched(enhanced)["proven_shift_mm"] < 0.15
