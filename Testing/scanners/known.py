"""The exam: four phases on an oblique grid whose three spacings differ, with uneven times."""

import numpy as np
import SimpleITK as sitk
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

from breastdce.image.grid import Grid

TIMES_S = [0.0, 240.0, 300.0, 420.0]
_AXES = Rotation.from_euler("xyz", [12, -7, 20], degrees=True).as_matrix()[:, ::-1]
GRID = Grid((5, 32, 36), np.array([2.5, 0.9, 1.1]), np.array([-20.5, 31.25, -8.0]), _AXES)


def _values():
    random = np.random.default_rng(0)
    tissue = random.integers(200, 300, GRID.shape)
    tissue[:, :3] = 0
    values = np.stack([tissue + random.integers(0, 9, GRID.shape) for _ in TIMES_S]).astype(np.uint16)
    values[:, 1:4, 10:20, 12:24] += np.array([0, 500, 440, 380], np.uint16)[:, None, None, None]
    return values


VALUES = _values()


def assert_known(exam, phases=(0, 1, 2, 3), timed=True, position_mm=1e-4):
    """That `exam` holds these phases of the known one."""
    assert_allclose(
        [sitk.GetArrayFromImage(image) for image in exam.phases], VALUES[list(phases)], rtol=1e-5, atol=1e-3
    )
    corners = np.array(list(np.ndindex(2, 2, 2))) * (np.array(GRID.shape) - 1)
    for image in exam.phases:
        assert_allclose(Grid.of(image).index_to_lps(corners), GRID.index_to_lps(corners), atol=position_mm)
    if timed:
        assert_allclose(exam.times_s, [TIMES_S[phase] - TIMES_S[phases[0]] for phase in phases], atol=1e-3)
    else:
        assert exam.times_s is None
