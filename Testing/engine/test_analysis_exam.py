import json
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
from numpy.testing import assert_allclose

import breastdce
from breastdce.analysis import CurveType, Selection, Signals, analyse, curve_types, figures, maps, tables, tumour_volume
from breastdce.analysis.phases import PhaseReader
from breastdce.image.grid import Grid
from breastdce.phantom import TINY, LesionDesign, make_phantom
from breastdce.report import write_report
from corrections import LESION, block_exam, corrected


def arrays_of(correction, analysis):
    return {name: sitk.GetArrayFromImage(image) for name, image in maps(correction, analysis)}


def tables_of(correction, analysis):
    return {name: rows for name, _, rows in tables(correction, analysis)}


def test_a_block_gives_its_exact_figures():
    correction = corrected(block_exam(), original=block_exam((100, 160, 200)), shift_lps=(3, 0, 4))
    analysis = analyse(correction)
    (region,) = analysis.regions
    assert (region.side, region.curve_type, region.type_percents["washout"]) == ("left", "washout", 100)
    assert (region.volume_ml, region.peak_percent, region.motion_mm) == pytest.approx((0.64, 150, 5))
    assert region.volume_change_percent == pytest.approx(0, abs=1e-3)
    assert_allclose(region.centre_lps, (22, 0, 1), atol=0.5)
    assert (region.curve.before.signal, region.curve.after.signal) == ((100, 160, 200), (100, 250, 200))
    assert (analysis.tumour.before.volume_ml, analysis.tumour.after.volume_ml) == pytest.approx((0, 0.64))

    expected = {"percent_enhancement": 150, "ser": 1.5, "curve_types": CurveType.WASHOUT, "regions": 1, "tumour": 1}
    expected |= {"subtraction_phase_01_before": 60, "subtraction_phase_01_after": 150}
    images = dict(maps(correction, analysis))
    for name, value in expected.items():
        values = sitk.GetArrayFromImage(images[name])
        assert Grid.of(images[name]).matches(correction.grid)
        assert (values[LESION] == value).all()
        assert np.count_nonzero(values) == values[LESION].size
    projection = images["mip_axial_phase_01_after"]
    assert projection[projection.TransformPhysicalPointToIndex(region.centre_lps)] == 150

    rows = tables_of(correction, analysis)
    assert [(row["time_s"], row["enhancement_after_percent"]) for row in rows["curves"]] == [
        (0, 0),
        (90, 150),
        (450, 100),
    ]
    assert rows["regions"][0]["curve_type_before"] == "persistent"
    assert json.loads(json.dumps(figures(analysis), allow_nan=False))["tumour_volume"]["after"]["volume_ml"] == 0.64


def test_volume_change_is_that_of_the_region():
    correction = corrected(block_exam())
    motion = correction.phases[2].motion
    motion.coefficients[2] = 0.05 * motion.axes[2].knots_mm
    assert analyse(correction).regions[0].volume_change_percent == pytest.approx(5, abs=0.01)


def test_the_users_box_and_places_are_measured():
    correction = corrected(block_exam(times_s=None))
    half = Selection.cuboid(correction.grid, (32, 0, 0), (20, 30, 30))
    analysis = analyse(correction, tumour=half, curves_at={"Fat": Selection.point(correction.grid, (-20, 0, 0))})
    assert analysis.tumour.after.volume_ml == pytest.approx(0.32)
    assert {name: curve.after.signal for name, curve in analysis.curves.items()} == {
        "Fat": (100, 100, 100),
        "Tumour": (100, 250, 200),
    }
    assert {row["time_s"] for row in tables_of(correction, analysis)["curves"]} == {None}


@pytest.mark.parametrize("signal", [0, 100])
def test_blank_or_equal_phases_show_nothing_and_are_not_called_normal(signal, tmp_path):
    exam = block_exam((100, 100, 100), dtype=np.float32)
    correction = corrected(replace(exam, phases=[phase * (signal / 100) for phase in exam.phases]))
    analysis = analyse(correction)
    assert [name for name, values in arrays_of(correction, analysis).items() if values.any()] == ["anatomy"]
    assert "does not mean that the exam is normal" in figures(analysis)["regions_note"]
    write_report(correction, analysis, tmp_path / "report.html")


@pytest.mark.parametrize("phase", [0, 1, 2])
def test_tissue_from_outside_the_field_is_no_data_and_never_enhances(phase):
    gap = np.s_[:, :, :20]
    correction = corrected(block_exam(), original=block_exam(), missing={phase: gap})
    analysis = analyse(correction, tumour=Selection.cuboid(correction.grid, (0, 0, 0), 200))
    images = arrays_of(correction, analysis)
    assert (images["curve_types"][gap] == CurveType.NO_DATA).all()
    assert not any(images[name][gap].any() for name in images if name.startswith(("subtraction", "percent", "ser")))
    assert images[f"no_data_phase_0{phase or 1}_after"][gap].all()
    assert images[f"no_data_mip_axial_phase_0{phase or 1}_after"][gap].all()
    assert len(analysis.regions) == 1
    assert (analysis.tumour.after.volume_ml, analysis.tumour.after.no_data_ml) == pytest.approx((0.64, 46.08))
    assert any("46 ml of the breast has no data" in note for note in analysis.notes)


def test_a_lesion_that_the_late_phase_missed_is_still_listed():
    (region,) = analyse(corrected(block_exam(), missing={2: np.s_[:, :, 50:]})).regions
    assert (region.curve_type, region.type_percents, region.volume_ml) == ("no data", {}, pytest.approx(0.64))


def test_only_what_uses_an_unreliable_phase_is_flagged():
    exam = block_exam((100, 250, 230, 200), times_s=None)
    for unreliable, flagged in ((2, False), (3, True)):
        correction = corrected(exam, unreliable=[unreliable])
        correction.phases[unreliable].motion.coefficients[0] = 9
        analysis = analyse(correction)
        assert analysis.regions[0].motion_mm == pytest.approx(9 * flagged)
        names, rows = arrays_of(correction, analysis), tables_of(correction, analysis)
        assert {f"subtraction_phase_0{unreliable}_after_UNRELIABLE", "subtraction_phase_01_after"} <= set(names)
        assert ("ser_UNRELIABLE" in names) == flagged == rows["regions"][0]["unreliable"]
        assert rows["tumour_volume"][1]["unreliable"] == flagged
        assert [row["phase"] for row in rows["curves"] if row["unreliable"]] == [unreliable]


def test_without_a_baseline_or_a_late_phase_nothing_is_made_up():
    correction = corrected(block_exam(has_baseline=False))
    analysis = analyse(correction, curves_at={"Here": Selection.point(correction.grid, (22, 0, 1))})
    assert (analysis.regions, analysis.tumour) == ((), None)
    assert "percent_enhancement" not in arrays_of(correction, analysis)
    assert [
        (row["signal_after"], row["enhancement_after_percent"]) for row in tables_of(correction, analysis)["curves"]
    ] == [(100, None), (250, None), (200, None)]

    correction = corrected(block_exam((100, 250), (0, 90)))
    analysis = analyse(correction)
    assert (analysis.regions[0].curve_type, analysis.tumour.after.high_ser_ml) == ("none", None)
    assert not {"ser", "curve_types"} & set(arrays_of(correction, analysis))


def test_a_long_series_is_read_sparingly_and_its_report_stays_small(tmp_path):
    reads = Counter()

    class Counted(list):
        def __getitem__(self, index):
            reads[index] += 1
            return super().__getitem__(index)

    correction = corrected(block_exam([100, *range(300, 182, -2)], times_s=range(0, 600, 10)), unreliable=[33])
    correction = replace(correction, exam=replace(correction.exam, phases=Counted(correction.exam.phases)))
    analysis = analyse(correction)
    assert (len(reads), max(reads.values())) == (60, 2)  # for the protocol, and for the curves
    reads.clear()
    write_report(correction, analysis, tmp_path / "report.html")
    assert (len(reads), max(reads.values()), reads[33]) == (7, 1, 1)
    assert (tmp_path / "report.html").stat().st_size < 200_000


def test_correction_restores_tumour_volume_and_curve_types():
    phantom = make_phantom(3, **TINY | {"phases": 3, "noise": 0, "lesions": [LesionDesign("washout", 18)]})
    correction = breastdce.correct(phantom.exam)
    analysis = analyse(correction, tumour=(box := Selection.cuboid(phantom.grid, phantom.lesions[0].centre_lps, 30)))
    truth = Signals(*map(sitk.GetArrayFromImage, phantom.motion_free.phases))
    true_ml = tumour_volume(truth, phantom.grid, box, analysis.settings).volume_ml
    assert analysis.tumour.after.volume_ml == pytest.approx(true_ml, rel=0.03)

    def kept(when):
        types = curve_types(PhaseReader(correction, []).signals([0, 1, 2], when), analysis.settings)
        return (types == curve_types(truth, analysis.settings))[phantom.labels > 1].mean()

    assert kept("after") >= 0.95 > kept("before")


@pytest.mark.parametrize("motion_mm", [(0, 5), (5, 0)])
def test_small_lesions_keep_their_type_when_only_some_phases_are_resampled(motion_mm):
    lesions = [LesionDesign(curve, 5) for curve in ("washout", "plateau", "persistent")]
    phantom = make_phantom(4, **TINY | {"phases": 3, "lesions": lesions, "motion_mm": motion_mm})
    correction = breastdce.correct(phantom.exam)
    assert set(map(str, correction.verdicts)) == {"reference", "still", "corrected"}
    places = {each.curve: Selection.segment(phantom.grid, phantom.labels == each.label) for each in phantom.lesions}
    analysis = analyse(correction, curves_at=places)
    for kind, curve in analysis.curves.items():
        assert str(curve.after.curve_type(analysis.timing, analysis.settings)) == kind


def test_a_moved_phantom_with_no_lesion_lists_none():
    exam = make_phantom(5, **TINY | {"phases": 2, "lesions": ()}).exam
    assert analyse(breastdce.correct(exam)).regions == ()
