import subprocess
import sys

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

from breastdce import BreastDCEError
from breastdce.image.grid import Grid
from breastdce.phantom import HARD_CASES, TINY, LesionDesign, enhancement, make_phantom


def tiny(seed=0, **options):
    return make_phantom(seed, **TINY | options)


def arrays(exam):
    return np.array([sitk.GetArrayFromImage(phase) for phase in exam.phases], float)


def largest_motion_mm(phantom, phase):
    return np.linalg.norm(phantom.displacement_mm(phase), axis=0)[phantom.labels > 0].max()


def volume_ratio(phantom, phase):
    slopes = np.array([np.gradient(part, *phantom.grid.spacing_mm) for part in phantom.displacement_mm(phase)])
    return np.linalg.det(np.moveaxis(slopes, (0, 1), (3, 4)) + np.eye(3))[1:-1, 1:-1, 1:-1]


def test_the_seed_decides_everything():
    assert_array_equal(arrays(tiny(1).exam), arrays(tiny(1).exam))
    assert np.abs(arrays(tiny(1).exam) - arrays(tiny(2).exam)).mean() > 10


def test_the_twin_differs_by_motion_alone():
    phantom = tiny(motion_mm=[0, 3, 0])
    same = (arrays(phantom.exam) == arrays(phantom.motion_free)).all((1, 2, 3))
    assert same.tolist() == [True, True, False, True]


@settings(max_examples=8)
@given(
    seed=st.integers(0, 1000),
    plane=st.sampled_from(["axial", "sagittal"]),
    degrees=st.floats(-25, 25),
    slices=st.sampled_from([1, 16]),
    compression=st.sampled_from([0, 0.15]),
)
def test_the_true_displacement_leads_back_to_the_twin(seed, plane, degrees, slices, compression):
    options = {"plane": plane, "oblique_degrees": degrees, "compression": compression, "coil_falloff": 0, "noise": 0}
    phantom = make_phantom(
        seed, shape=(slices, 70, 76), spacing_mm=(1.0, 1.2, 1.1), breasts="right", phases=2, **options
    )
    assert Grid.of(phantom.exam.phases[1]).matches(phantom.grid)
    moved, still = arrays(phantom.exam)[1], arrays(phantom.motion_free)[1]
    index = np.indices(moved.shape) + phantom.displacement_mm(1) / phantom.grid.spacing_mm[:, None, None, None]
    undone = ndimage.map_coordinates(moved, index, mode="nearest")
    mask = phantom.in_view(1) & (phantom.labels > 0)
    assert np.abs(undone - still)[mask].mean() < 0.1 * np.abs(moved - still)[mask].mean()


@pytest.mark.parametrize("motion_mm", [2, 25])
def test_motion_has_its_size_and_keeps_volume(motion_mm):
    phantom = tiny(phases=2, motion_mm=motion_mm)
    assert largest_motion_mm(phantom, 1) == pytest.approx(motion_mm, rel=0.08)
    assert_allclose(volume_ratio(phantom, 1), 1, atol=0.01)


def test_compression_changes_volume():
    assert np.abs(volume_ratio(tiny(phases=2, compression=0.1), 1) - 1).max() == pytest.approx(0.1, abs=0.005)


def test_a_jerk_moves_one_phase_of_a_drifting_series():
    calm, jerked = tiny(phases=40), tiny(phases=40, jerk_phase=20, jerk_mm=5)
    assert largest_motion_mm(calm, 2) < 0.6 * largest_motion_mm(calm, 39)
    for phase, jerk_mm in ((19, 0), (20, 5), (21, 0)):
        apart_mm = np.linalg.norm(jerked.displacement_mm(phase) - calm.displacement_mm(phase), axis=0)
        assert_allclose(apart_mm, jerk_mm, atol=1e-3)


def test_the_chest_slides_behind_a_still_breast():
    phantom = tiny(phases=2, **HARD_CASES["sliding"])
    assert largest_motion_mm(phantom, 1) < 1e-3
    assert np.linalg.norm(phantom.displacement_mm(1), axis=0)[:, -1].min() > 9.9


def test_lesions_have_their_volumes_and_curves():
    phantom = make_phantom(shape=(40, 90, 96), spacing_mm=1.3, breasts="left", motion_mm=0, noise=0)
    phases, times_s = arrays(phantom.exam), phantom.exam.times_s
    assert times_s == [0, 90, 270, 450]
    late_change = {}
    for lesion in phantom.lesions:
        mask = phantom.labels == lesion.label
        assert mask.sum() * phantom.grid.voxel_ml == pytest.approx(lesion.volume_ml, rel=0.04)
        curve = phases[:, ndimage.binary_erosion(mask, iterations=2)].mean(1)
        assert_allclose(curve / curve[0] - 1, [enhancement(lesion.curve, time_s) for time_s in times_s], atol=0.01)
        late_change[lesion.curve] = curve[3] / curve[1] - 1
    assert late_change == pytest.approx({"washout": -0.23, "plateau": 0, "persistent": 0.33}, abs=0.01)


def test_coil_and_gain_multiply_the_moved_tissue():
    flat, shaded = tiny(noise=0, coil_falloff=0), tiny(noise=0, coil_falloff=0.6, gain=1.5)
    assert_allclose(arrays(shaded.exam)[3], 1.5 * shaded.coil_gain * arrays(flat.exam)[3], atol=1.5)
    assert np.percentile(shaded.coil_gain[shaded.labels > 0], [5, 100]) == pytest.approx([0.4, 1], abs=0.06)


@pytest.mark.parametrize("name", HARD_CASES)
def test_each_hard_case_changes_the_exam(name):
    assert np.abs(arrays(tiny(phases=2, **HARD_CASES[name]).exam) - arrays(tiny(phases=2).exam)).max() > 100


@pytest.mark.parametrize(
    "options",
    [
        {"phases": 1},
        {"times_s": [0, 60]},
        {"motion_mm": [1, 2]},
        {"lesions": [LesionDesign()] * 4},
        {"coil_falloff": 1},
        {"jerk_phase": 4},
        {"jerk_phase": 0},
    ],
)
def test_impossible_designs_are_refused(options):
    with pytest.raises(BreastDCEError):
        tiny(**options)


def test_it_needs_only_what_slicer_has():
    code = (
        "import sys; sys.modules.update(numba=None, skimage=None, matplotlib=None, threadpoolctl=None);"
        "from breastdce.phantom import TINY, make_phantom; print(len(make_phantom(**TINY).exam.phases))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "4"
