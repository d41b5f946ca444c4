import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_array_equal
from scipy import ndimage
from scipy.spatial.transform import Rotation

from breastdce import BreastDCEError
from breastdce.analysis import (
    CurveType,
    Selection,
    Signals,
    choose_phases,
    curve_types,
    curves,
    percent_enhancement,
    signal_enhancement_ratio,
    tumour_volume,
)
from breastdce.settings.analysis import AnalysisSettings
from corrections import AXIAL, grid_of

DEFAULTS = AnalysisSettings()
OBLIQUE = Rotation.from_rotvec([0.3, -0.2, 0.5]).as_matrix() @ AXIAL


def voxel(*signals, **options):
    return Signals(*(np.full((1, 1, 1), signal, np.uint16) for signal in signals), **options)


@pytest.mark.parametrize(
    ("signals", "pe", "ser", "kind"),
    [
        ((100, 250, 200), 150, 1.5, "washout"),
        ((100, 200, 300), 100, 0.5, "persistent"),
        ((100, 200, 180), 100, 1.25, "plateau"),  # exactly 10 % is not more than 10 %
        ((100, 200, 220), 100, 1 / 1.2, "plateau"),
        ((30, 51, 51), 70, 1, "plateau"),  # exactly 70 % is enough
        ((100, 149, 149), 49, 1, "none"),
        ((100, 150, 150), 50, 1, "plateau"),
        ((100, 200, 100), 100, 100, "washout"),
        ((100, 200, 50), 100, -2, "washout"),
        ((100, 50, 50), -50, 0, "none"),
        ((100, 100, 100), 0, 0, "none"),
        ((0, 500, 400), 0, 0, "none"),
        ((0, 0, 0), 0, 0, "none"),
        ((30000, 60000, 45000), 100, 2, "washout"),
    ],
)
def test_figures_worked_by_hand(signals, pe, ser, kind):
    assert percent_enhancement(voxel(*signals)).item() == pe
    assert signal_enhancement_ratio(voxel(*signals)).item() == np.float32(ser)
    assert str(CurveType(curve_types(voxel(*signals), DEFAULTS).item())) == kind


def test_the_plateau_can_be_measured_against_the_enhancement():
    assert curve_types(voxel(100, 200, 185), DEFAULTS) == CurveType.PLATEAU
    assert curve_types(voxel(100, 200, 185), AnalysisSettings(plateau_of="enhancement")) == CurveType.WASHOUT


def test_noise_does_not_enhance():
    assert percent_enhancement(voxel(4, 30, 20, noise=2)) == 0
    assert curve_types(voxel(6, 13, 10, noise=2), DEFAULTS) == CurveType.NONE


def test_one_later_phase_has_no_ser():
    with pytest.raises(BreastDCEError, match="two phases after contrast"):
        signal_enhancement_ratio(voxel(100, 200))


@given(arrays(np.float32, (3, 2, 3, 4), elements=st.floats(-1e6, 1e6, width=32)), arrays(bool, (2, 3, 4)))
def test_maps_are_finite_and_show_nothing_without_data(values, valid):
    signals = Signals(*values, valid)
    for result in (percent_enhancement(signals), signal_enhancement_ratio(signals)):
        assert np.isfinite(result).all()
        assert not result[~valid].any()
    assert_array_equal(curve_types(signals, DEFAULTS) == CurveType.NO_DATA, ~valid)


def test_tumour_volume_worked_by_hand():
    grid = grid_of((12, 12, 12), (2.0, 0.5, 1.0), OBLIQUE)  # 1 cubic millimetre a voxel
    pre, early, late = np.full((3, *grid.shape), 100.0)
    early[1:5, 1:5, 1:5], late[1:5, 1:5, 1:5] = 200, 200  # 64 voxels with an SER of 1
    late[1, 1:5, 1:5] = 300  # 16 of them get 0.5
    late[4, 4, 4] = 90  # and one a negative SER
    pre[2, 2, 2] = 59  # one is background
    early[8, 8, 6:10] = 300  # a line has too few neighbours
    valid = np.ones(grid.shape, bool)
    valid[3, 3, 3] = False
    found = tumour_volume(Signals(pre, early, late, valid), grid, Selection.segment(grid, pre), DEFAULTS)
    assert (found.volume_ml, found.high_ser_ml, found.no_data_ml) == pytest.approx((0.061, 0.045, 0.001))
    assert "PE ≥ 70 %; pre-contrast signal ≥ 60 " in found.thresholds
    assert tumour_volume(Signals(pre, early), grid, Selection.segment(grid, pre), DEFAULTS).high_ser_ml is None


@given(st.integers(0, 999), st.integers(0, 14))
def test_tumour_volume_matches_the_rule_applied_to_the_whole_image(seed, neighbours):
    rng, grid = np.random.default_rng(seed), grid_of((7, 8, 9))
    pre, early, late = rng.integers([[[[20]]], [[[60]]], [[[60]]]], [[[[100]]], [[[250]]], [[[250]]]], (3, *grid.shape))
    chosen = np.zeros(grid.shape, bool)
    chosen[2:, 1:6, 3:7] = rng.random((5, 5, 4)) > 0.2
    passes = (100 * pre >= 60 * np.percentile(pre[chosen], 95)) & (100 * (early - pre) >= 70 * pre)
    around = ndimage.convolve(passes.astype(int), np.ones((3, 3, 3), int), mode="constant") - passes
    settings = AnalysisSettings(neighbours=neighbours)
    found = tumour_volume(Signals(pre, early, late), grid, Selection.segment(grid, chosen), settings)
    assert_array_equal(found.voxels.indices(), np.argwhere(chosen & passes & (around >= neighbours) & (late >= pre)))


@given(st.integers(0, 999))
def test_a_box_holds_the_voxels_whose_centres_are_inside(seed):
    rng, grid = np.random.default_rng(seed), grid_of((10, 20, 24), axes_lps=OBLIQUE)
    centre, size_mm, axes = (
        rng.uniform(-5, 5, 3),
        rng.uniform(5, 25, 3),
        Rotation.from_rotvec(rng.normal(size=3)).as_matrix(),
    )
    points = grid.index_to_lps(np.moveaxis(np.indices(grid.shape), 0, -1))
    inside = (np.abs((points - centre) @ axes) <= size_mm / 2 + 1e-4).all(-1)
    assert_array_equal(Selection.cuboid(grid, centre, size_mm, axes).indices(), np.argwhere(inside))


def test_a_segment_may_be_on_another_grid():
    grid, other = grid_of((10, 20, 20)), grid_of((4, 4, 4), (2, 2, 2), -np.eye(3))
    assert Selection.segment(
        grid, other.image(np.ones(other.shape, np.uint8))
    ).mask.sum() * grid.voxel_ml == pytest.approx(0.512)


@pytest.mark.parametrize(
    ("select", "cause"),
    [
        (lambda grid: Selection.point(grid, (500, 0, 0)), "outside the image"),
        (lambda grid: Selection.point(grid, (np.nan, 0, 0)), "outside the image"),
        (lambda grid: Selection.cuboid(grid, (500, 0, 0), 10), "holds no voxel"),
        (lambda grid: Selection.cuboid(grid, (0, 0, 0), (5, 0, 5)), "sizes above 0"),
        (lambda grid: Selection.segment(grid, np.zeros(grid.shape)), "holds no voxel"),
        (lambda grid: Selection.segment(grid, np.ones((2, 2, 2))), "shape"),
    ],
)
def test_a_place_that_misses_the_image_is_refused(select, cause):
    with pytest.raises(BreastDCEError, match=cause):
        select(grid_of())


def test_a_curve_has_a_gap_where_a_phase_has_no_data():
    grid = grid_of((3, 9, 9))
    ramp, gap = np.broadcast_to(np.arange(9.0), grid.shape), np.zeros(grid.shape, bool)
    phases = [(ramp, None), (3 * ramp, ~gap), (ramp, gap), (2 * ramp, None)]
    (curve,) = curves(phases, [Selection.point(grid, (1, 0, 0))], None)
    assert (curve.signal, curve.enhancement_percent, curve.times_s) == ((5, 15, None, 10), (0, 200, None, 100), None)
    assert curve.curve_type(choose_phases(4, None, DEFAULTS), DEFAULTS) == CurveType.WASHOUT
    assert curve.curve_type(choose_phases(3, None, DEFAULTS), DEFAULTS) == CurveType.NO_DATA


@pytest.mark.parametrize(
    ("times_s", "duration_s", "asked", "expected"),
    [
        ([0, 1400, 1490, 1580, 1670, 1760, 1850], None, {}, (2, 5)),  # middles at 45, 135, ... 405 and 495 s: a tie
        ([0, 1400, 1490, 1580, 1670, 1760, 1850], 20, {}, (3, 6)),
        ([0, 90, 270, 450], None, {}, (1, 3)),
        ([0, 60, 70], None, {}, (2, None)),
        ([0, 10, 20, 30], None, {}, (3, None)),
        ([0, 90], None, {}, (1, None)),
        ([0, 90, 180, 270], None, {"early_phase": 3}, (3, None)),
        ([0, 90, 180, 270], None, {"late_phase": 2}, (1, 2)),
    ],
)
def test_early_and_late_phases(times_s, duration_s, asked, expected):
    timing = choose_phases(len(times_s), times_s, AnalysisSettings(**asked), duration_s)
    assert (timing.early, timing.late) == expected


@pytest.mark.parametrize("asked", [{"early_phase": 4}, {"late_phase": 1}, {"early_phase": 3, "late_phase": 2}])
def test_impossible_phases_are_refused(asked):
    with pytest.raises(BreastDCEError, match="phase"):
        choose_phases(4, None, AnalysisSettings(**asked))


def test_what_the_panel_calls_imports_nothing_that_slicer_lacks():
    code = "import sys, breastdce.analysis, breastdce.tables, breastdce.views; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True).stdout.split()
    assert not {"numba", "skimage", "matplotlib", "jinja2", "PIL"} & set(loaded)
