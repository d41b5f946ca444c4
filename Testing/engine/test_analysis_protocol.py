"""What should not change a figure, on exams whose every figure is known."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st

import breastdce
import figure_cases
import figures
from breastdce.analysis import AnalysisSettings, Curve, Selection, analyse, choose_phases, dictation, maps, tables
from breastdce.analysis.size import axes_mm, surface_mm
from breastdce.exam import Exam
from breastdce.phantom import LesionDesign, anatomy, make_phantom
from breastdce.report import write_report
from corrections import LESION, block_exam, corrected, grid_of

DEFAULTS = AnalysisSettings()


def scaled(exam, gains):
    return replace(exam, phases=[phase * gain for phase, gain in zip(exam.phases, gains, strict=True)])


@settings(max_examples=8)
@given(
    baselines=st.integers(1, 3),
    gain=st.sampled_from([0.6, 0.85, 1, 1.15, 2]),
    late_only=st.booleans(),
    wait_s=st.sampled_from([0, 1400, None]),
)
def test_baselines_gain_and_waiting_change_no_figure(baselines, gain, late_only, wait_s):
    times_s = None if wait_s is None else [*range(0, 90 * baselines, 90), *(np.array([0, 90, 360]) + 300 + wait_s)]
    exam = block_exam([100] * baselines + [250, 240, 200], times_s, np.float32)
    found = analyse(corrected(scaled(exam, [1] * baselines + [1 if late_only else gain] * 2 + [gain])))
    (region,) = found.regions
    assert (found.protocol.baselines, region.curve_type) == (baselines, "washout")
    assert (region.initial_percent, region.volume_ml, found.tumour.after.volume_ml) == pytest.approx(
        (150, 0.64, 0.64), 0.01
    )
    assert any("gain" in note for note in found.warnings) == (gain != 1)
    assert wait_s is None or found.timing.since_injection_s[baselines - 1 :] == (0, 45, 135, 405)


def test_the_user_can_give_the_injection_and_the_baselines():
    exam = block_exam((100, 100, 250, 200), (0, 60, 180, 480))
    found = analyse(corrected(exam), settings=AnalysisSettings(injection_s=150))
    assert found.timing.since_injection_s[2:] == (180, 480)
    assert analyse(corrected(exam), settings=AnalysisSettings(baselines=1)).protocol.baselines == 1


def test_a_failed_injection_is_named():
    phantom = make_phantom(1, phases=3, times_s=(0, 1, 2), motion_mm=3, shape=(30, 70, 124), spacing_mm=(3, 2.5, 2.5))
    found = analyse(breastdce.correct(replace(phantom.exam, times_s=(0, 90, 450))))
    assert not found.regions and "injection has failed" in found.warnings[0]


@pytest.mark.parametrize(
    ("signal", "kind"),
    [
        ((100, 220, 260, 246, 239, 234, 230, 227, 224), "washout"),  # from a peak at 90 s
        ((100, 150, 166, 162, 155, 150, 145, 141, 138), "washout"),  # after a medium rise
        ((100, 140, 190, 230, 232, 233, 233, 232, 231), "plateau"),  # after a wash-in that bends late
        ((100, 130, 170, 190, 205, 215, 225, 232, 240), "persistent"),
    ],
)
def test_curve_types_follow_bi_rads_and_tumour_volume_the_trials(signal, kind):
    times_s = (0, *range(90, 520, 60))
    timing = choose_phases(9, times_s, DEFAULTS)
    assert (timing.phases, timing.trial_phases) == ([0, 2, 8], [0, 3, 8])
    assert str(Curve(signal, times_s).curve_type(timing, DEFAULTS)) == kind


@pytest.mark.parametrize(("late", "noise", "kind"), [(180, 0, "washout"), (180, 8, "washout"), (250, 15, "plateau")])
def test_the_worst_curve_is_one_that_noise_cannot_explain(late, noise, kind):
    grid, values = grid_of(), np.full((3, 24, 48, 84), 100.0)
    values[1:, 7:17, 14:34, 54:74] = 250
    values[2, 10:14, 20:27, 60:67] = late
    values += np.random.default_rng(0).normal(0, noise, values.shape)
    found = analyse(corrected(Exam(list(map(grid.image, values)), (0, 90, 450))))
    (region,) = found.regions
    assert (region.curve_type, str(region.curve.after.curve_type(found.timing, DEFAULTS))) == (kind, "plateau")


def test_an_ultrafast_series_has_wash_in_figures_and_no_delayed_type(tmp_path):
    signal = [100, 100, 100, 110, 150, 210, 240, 250, 255]
    correction = corrected(block_exam(signal, range(0, 45, 5)))
    found = analyse(correction, settings=AnalysisSettings(injection_s=5))
    (region,) = found.regions
    assert (region.time_to_enhancement_s, region.max_slope_percent_s) == pytest.approx((13.75, 12), abs=0.7)
    assert (region.curve_type, found.tumour) == ("none", None)
    assert "ends before the delayed phase" in region.withheld["curve_type"]
    images = {name: sitk.GetArrayFromImage(image) for name, image in maps(correction, found)}
    assert images["max_slope"][LESION] == pytest.approx(region.max_slope_percent_s)
    assert images["time_to_enhancement"][LESION] == pytest.approx(region.time_to_enhancement_s)
    assert not {"ser", "curve_types"} & set(images)
    write_report(correction, found, tmp_path / "report.html")


@cache
def phantom_and_analysis(**options):
    phantom = make_phantom(
        2, phases=3, motion_mm=0, lesions=(LesionDesign("washout"), LesionDesign("plateau")), **options
    )
    return phantom, analyse(breastdce.correct(phantom.exam))


@pytest.mark.parametrize("options", [{}, {"fat_suppression": "off", "coil_falloff": 0.6}], ids=str)
def test_each_lesion_has_its_size_and_place(options):
    phantom, found = phantom_and_analysis(**options)
    assert found.protocol.fat_suppressed == (not options)
    for lesion, region, quadrant, clocks in zip(
        phantom.lesions, found.regions, ("upper outer", "lower inner"), ((1, 2), (4, 5)), strict=True
    ):
        assert (region.side, region.place.quadrant) == (lesion.side, quadrant)
        assert region.place.depth in (["middle"] if lesion.side == "left" else ["middle", "posterior"])  # at 0.58, 0.64
        assert region.place.clock in clocks
        assert region.axes_mm == pytest.approx(lesion.diameter_mm * np.array([1 / 0.9, 1, 0.9]), abs=1.5)
        assert region.volume_ml == pytest.approx(lesion.volume_ml, rel=0.1)
        wall_mm = lesion.centre_lps[0] ** 2 / 530 - lesion.centre_lps[1]
        assert region.place.wall_mm == pytest.approx(0.95 * wall_mm - lesion.diameter_mm / 1.8, abs=3)
        assert dictation(region, found).startswith(f"{lesion.side.capitalize()} breast, {quadrant} quadrant, ")
    assert found.tumour.after.volume_ml == pytest.approx(phantom.lesions[0].volume_ml, rel=0.3)


def test_marked_background_is_reported_and_swallows_no_lesion(monkeypatch):
    monkeypatch.setitem(anatomy.TISSUES, "gland", (1.0, 0.75, 1.3))
    phantom, found = phantom_and_analysis(noise=0.031)
    assert [region.curve_type for region in found.regions] == ["washout", "plateau"]
    assert [breast.background_percent for breast in found.breasts] == pytest.approx([75, 75], abs=15)
    assert found.tumour.after.volume_ml < 1.5 * phantom.lesions[0].volume_ml


@settings(max_examples=10)
@given(st.lists(st.floats(6, 30), min_size=3, max_size=3), st.integers(0, 99))
def test_the_longest_diameter_of_any_ellipsoid(axes, seed):
    grid, axes = grid_of((24, 48, 48), (2, 1, 1)), np.sort(axes)[::-1]
    share = figure_cases.ellipsoid(grid, np.array([11.3, 23.6, 24.1]), axes, np.random.default_rng(seed))
    assert axes_mm(surface_mm(share, grid))[0] == pytest.approx(axes[0], abs=2)


def test_a_size_that_cannot_be_known_is_withheld_with_its_cause(tmp_path):
    exam = block_exam()
    cut, unplaced = replace(exam, phases=[phase[:66] for phase in exam.phases]), replace(exam, has_geometry=False)
    for given_exam, cause in ((cut, "edge of the field"), (unplaced, "no voxel size")):
        found = analyse(correction := corrected(given_exam))
        (row,) = {name: rows for name, _, rows in tables(correction, found)}["regions"]
        assert (row["volume_ml"], row["diameter_mm"], row["curve_type"]) == (None, None, "washout")
        assert cause in row["withheld"]
        write_report(correction, found, tmp_path / "report.html")


def test_boxes_count_each_voxel_once_and_omit_boxes_none():
    correction = corrected(block_exam())
    boxes = [Selection.cuboid(correction.grid, (x, 0, 0), (12, 30, 30)) for x in (16, 24)]
    found = analyse(correction, tumour=boxes, omit=[Selection.cuboid(correction.grid, (30, 0, 0), (10, 30, 30))])
    parts = {name: rows for name, _, rows in tables(correction, found)}["tumour_parts"]
    assert [(row["place"], row["volume_ml"]) for row in parts[:2]] == [("box 1", 0.32), ("box 2", 0.24)]
    assert (parts[0]["corner_1_l_mm"], parts[0]["corner_2_l_mm"], parts[0]["ser_to_1.75_ml"]) == (10, 22, 0.32)
    assert found.tumour.after.volume_ml == pytest.approx(0.56)


def test_a_few_exams_of_the_benchmark(real_data):
    counts = sum(
        (figures.measured(figure_cases.make_case(name, 200))[0] for name in ("NACT_18", "NACT_44", "ISPY1_1034")),
        figures.Counter(),
    )
    assert counts["listed"] == counts["lesions"] == counts["right type"] == counts["right diameter"] >= 3
    assert not counts["chest"]


def test_an_unreliable_phase_that_no_figure_needs_makes_no_peak():
    exam = block_exam((100, 200, 200, 300, 200), (0, 90, 180, 270, 450))
    found = analyse(corrected(exam, unreliable=[3]))
    assert (found.regions[0].curve_type, found.kinetics_unreliable) == ("plateau", False)
    assert analyse(corrected(exam)).regions[0].curve_type == "washout"


def test_a_lesion_in_the_midline_has_no_side():
    exam = block_exam()
    middle = [corrected(exam).grid.image(np.roll(sitk.GetArrayFromImage(phase), -22, 2)) for phase in exam.phases]
    (region,) = analyse(corrected(replace(exam, phases=middle))).regions
    assert (region.side, region.withheld["side"]) == (None, "it lies in the midline")


def test_the_demo_lists_its_three_lesions_and_no_vein():
    found = analyse(breastdce.correct(make_phantom().exam))
    assert [region.curve_type for region in found.regions] == ["washout", "plateau", "persistent"]
