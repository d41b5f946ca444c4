"""Aligning another contrast or another visit, alone and as part of a job."""

from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

import breastdce
from breastdce.analysis import analyse
from breastdce.cli import main
from breastdce.errors import InputError
from breastdce.exam import Companion, Contrast
from breastdce.image.grid import Grid
from breastdce.io import inspect
from breastdce.output import read_summary
from cohorts import other_contrast, placed_elsewhere, save_3d, visit
from dicom_studies import write_series
from real_data import labels

PHANTOM = visit(20, 10)
PRE = PHANTOM.exam.phases[0]
array = sitk.GetArrayFromImage


def mapped(transform, points_lps):
    return np.array([transform.TransformPoint(point) for point in points_lps.tolist()])


def error_mm(transform, truth):
    points_lps = PHANTOM.grid.index_to_lps(np.argwhere(PHANTOM.labels > 0)[::100])
    return np.linalg.norm(mapped(transform, points_lps) - mapped(truth, points_lps), axis=1).mean()


@settings(max_examples=4)
@given(st.tuples(*[st.floats(-150, 150)] * 3), st.floats(-10, 10), st.booleans())
def test_an_image_is_found_wherever_its_header_puts_it(shift_mm, degrees, is_reversed):
    moving, truth = placed_elsewhere(
        other_contrast(PHANTOM) if is_reversed else PHANTOM.motion_free.phases[1], shift_mm, degrees
    )
    found = breastdce.align(PRE, sitk.DICOMOrient(moving, "ASL"))
    assert found.verdict.kind == "corrected" and error_mm(found.transform, truth) < (0.6 if is_reversed else 0.2)


def test_another_patient_is_unreliable():
    found = breastdce.align(PRE, visit(20, 10, seed=5).exam.phases[0])
    assert found.verdict.kind == "unreliable" and "different patients" in found.verdict.reason


def test_one_real_breast_is_found_among_two_and_the_other_is_refused(real_study):
    pre, early = (sitk.BinShrink(each, (2, 2, 2)) for each in breastdce.read_exam(real_study("duke-153")).phases[:2])
    one, truth = placed_elsewhere(pre[:112])
    found, point_lps = breastdce.align(early, one), early.TransformIndexToPhysicalPoint((65, 60, 40))
    assert found.verdict.kind == "corrected" and "right breast" in found.verdict.reason
    assert np.linalg.norm(np.subtract(found.transform.TransformPoint(point_lps), truth.TransformPoint(point_lps))) < 4
    mirrored = Grid.of(one).image(array(pre[112:])[..., ::-1])
    assert [breastdce.align(one, other).verdict.kind for other in (pre[112:], mirrored)] == ["unreliable"] * 2


@pytest.mark.parametrize(
    ("name", "series", "limit_mm"), [("ispy1-1002", 2, 0.5), ("ispy1-1002", 5, 1), ("duke-153", 26, 0.5)]
)
def test_a_known_motion_hardly_changes_the_answer_on_a_real_exam(real_study, name, series, limit_mm):
    exam = breastdce.read_exam(real_study(name), also=series)
    image = max(exam.companions[0].images, key=lambda each: array(each).mean())
    moved, motion = placed_elsewhere(image, (6, -7, 4), 0)
    first, second = (breastdce.align(exam.phases[0], each) for each in (image, moved))
    points_lps = Grid.of(exam.phases[0]).index_to_lps(np.argwhere((array(labels(name)) > 0) & first.valid)[::500])
    ends_lps = mapped(first.transform, points_lps)
    assert [first.verdict.kind, second.verdict.kind] == ["corrected"] * 2
    assert np.linalg.norm(mapped(second.transform, points_lps) - mapped(motion, ends_lps), axis=1).mean() < limit_mm
    assert np.linalg.norm(ends_lps - points_lps, axis=1).mean() < 4.5  # fat's edge drawn onto the skin gives 6 mm


def adc_of(image):
    """1000 in the body, and masked with 0 outside it."""
    return sitk.Cast(image > 100, sitk.sitkUInt16) * 1000


def test_a_study_brings_its_t2_its_diffusion_with_the_adc_and_its_dixon_partners(tmp_path):
    times, (t2, truth) = ["100000", "100130", "100730"], placed_elsewhere(other_contrast(PHANTOM), (3, -4, 2), 1)
    for number, kind in ((5, "W"), (6, "F")):
        write_series(
            tmp_path / "in", PHANTOM.exam.phases, number, "dyn", times, image_type=f"ORIGINAL\\PRIMARY\\{kind}"
        )
    write_series(tmp_path / "in", [t2], 2, "tse", ["095000"], ScanningSequence="SE", RepetitionTime=4000)
    write_series(tmp_path / "in", [t2], 3, "ep2d", ["095500"], ScanningSequence="EP", DiffusionBValue=800)
    write_series(tmp_path / "in", [adc_of(t2)], 4, "ep2d", ["095500"], image_type="DERIVED\\PRIMARY\\DIFFUSION\\ADC")
    assert sorted(inspect(tmp_path / "in").others) == ["2", "3", "4", "6"]
    run = CliRunner().invoke(
        main, ["correct", str(tmp_path / "in"), "-o", str(tmp_path / "out"), "--also", "2,3", "--also", "6"]
    )
    assert run.exit_code == 0, run.output
    summary, result = read_summary(tmp_path / "out"), breastdce.read_result(tmp_path / "out")
    names = [each["name"] for each in summary["also"]]
    assert sorted(names) == ["adc", "dwi_b800", "t1_fat_phase_0", "t1_fat_phase_1", "t1_fat_phase_2", "t2"]
    assert error_mm(sitk.ReadTransform(tmp_path / "out/also/t2.tfm"), truth) < 0.6
    assert (tmp_path / "out/also/adc.tfm").read_text() == (tmp_path / "out/also/dwi_b800.tfm").read_text()
    assert set(np.unique(array(result.also("adc")).round(2))) == {0, 1000}
    assert np.array_equal(array(result.also("t1_fat_phase_2")), array(result.exam.phases[2]))
    lesion = summary["analysis"]["regions"][0]
    expected = 900 - array(PRE)[PHANTOM.labels == PHANTOM.lesions[0].label].mean()
    assert lesion["mean_adc"] == 1000 and lesion["mean_t2"] == pytest.approx(expected, rel=0.04)
    assert breastdce.measure(tmp_path / "out")["analysis"]["regions"] == summary["analysis"]["regions"]
    for wanted, cause in ((5, "holds phases"), (99, "no series 99")):
        with pytest.raises(InputError, match=cause):
            breastdce.read_exam(tmp_path / "in", also=wanted)


def test_an_image_that_cannot_be_aligned_is_marked_and_gives_no_mean(tmp_path):
    sitk.WriteImage(other_contrast(visit(20, 10, seed=5)), tmp_path / "Jane Doe T2.nii.gz")
    words = ["correct", save_3d(tmp_path / "in", PHANTOM.exam.phases), "-o", tmp_path / "out"]
    assert CliRunner().invoke(main, map(str, [*words, "--also", tmp_path / "Jane Doe T2.nii.gz"])).exit_code == 3
    summary = read_summary(tmp_path / "out")
    assert summary["also"][0]["image"] == "also/t2_UNRELIABLE.nii.gz" and "Jane" not in str(summary)
    lesion = summary["analysis"]["regions"][0]
    assert lesion["mean_t2"] is None and "mean_t2: the image could not be aligned" in lesion["withheld"]


def test_a_lesion_outside_a_slab_has_no_mean():
    centre = round(PHANTOM.grid.lps_to_index(PHANTOM.lesions[0].centre_lps)[0])
    slab = Companion([PRE[:, :, :centre] if centre > 20 else PRE[:, :, centre:]], [Contrast("t1")])
    first = analyse(breastdce.correct(replace(PHANTOM.exam, companions=[slab]))).regions[0]
    assert first.means == {"t1": None} and first.withheld["mean_t1"] == "the image does not cover it"
