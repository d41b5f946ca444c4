"""The stored format, and what users stored with earlier releases."""

import io
import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from breastdce import JobOptions, measure, read_result, run_job
from breastdce.analysis import Selection, analyse, figures
from breastdce.correction.result import Edit
from breastdce.errors import InputError, Message
from breastdce.exam import Companion, Contrast, DicomSource, PhaseSource, SourceSlice
from breastdce.facade import packed, record_of, unpacked
from breastdce.job import write_result
from breastdce.output import read_summary
from cohorts import tiny
from corrections import block_exam, corrected

TESTING = Path(__file__).parents[1]
array = sitk.GetArrayFromImage


def full_record(note="", place="here"):
    dicom = [DicomSource({}, (SourceSlice("1.2", "1.3", 2, (0.0, 1.0, 2.0)),), 7)] * 3
    exam = block_exam(notes=(Message(note, drop=2),), sources=(PhaseSource(3, note, 60.0),) * 3, dicom=tuple(dicom))
    correction = corrected(exam, missing={1: np.s_[:2]}, unreliable=[2], shift_lps=(1, 2, 3))
    point = Selection.point(correction.grid, (0, 0, 0))
    t2 = Companion([exam.phases[0]], (Contrast("t2", series_number=2),))
    correction = replace(
        correction,
        exam=replace(correction.exam, companions=(t2,)),
        companions=correction.phases[1:2],
        edits=(Edit("rejected", point, place),),
    )
    return record_of(correction, analyse(correction, curves_at={place: point}))


@given(st.text(max_size=9), st.sampled_from(["array", "before", "乳房"]))
def test_a_record_gives_back_what_it_took(note, place):
    record = full_record(note, place)
    again = unpacked(packed(record))
    exam = record.correction.exam
    without_images = replace(exam, phases=(), companions=(replace(exam.companions[0], images=()),))
    assert without_images == replace(again.correction.exam, times_s=(0, 90, 450))
    (edit,) = again.correction.edits
    assert (edit.kind, edit.name) == ("rejected", place) and edit.voxels.equals(record.correction.edits[0].voxels)
    assert again.correction.exam.notes[0].options == {"drop": 2}
    assert again.correction.verdicts == record.correction.verdicts
    assert figures(again.analysis) == figures(record.analysis)
    assert again.analysis.curves[place].after == record.analysis.curves[place].after
    results = [(*each.correction.phases, *each.correction.companions) for each in (record, again)]
    for ours, theirs in zip(*results, strict=True):
        assert_array_equal(ours.valid(), theirs.valid())
        assert ours.motion.to_itk().GetParameters() == theirs.motion.to_itk().GetParameters()


def test_the_keys_are_the_documented_ones_and_name_no_code():
    text, keys = np.load(io.BytesIO(packed(full_record())))["record"].tobytes().decode(), set()
    content = json.loads(text)
    del content["settings"], content["analysis"]["settings"], content["analysis"]["regions"][0]["type_percents"]
    del content["analysis"]["regions"][0]["withheld"]
    json.loads(json.dumps(content), object_hook=keys.update)
    tables = [line for line in (TESTING.parent / "docs/format.md").read_text("utf-8").splitlines() if line[:1] == "|"]
    assert keys - {"here", "drop", "t2"} | {"settings", "type_percents", "withheld"} == set(
        re.findall(r"`([a-z_\d]+)`", "".join(tables))
    )
    assert "breastdce" not in text


@pytest.fixture
def format_1(tmp_path):
    shutil.unpack_archive(TESTING / "format_1" / "folder.zip", tmp_path / "old")
    return tmp_path / "old"


def test_a_folder_of_format_1_opens_whole(format_1):
    result, summary = read_result(format_1), read_summary(format_1)
    assert summary["format_version"] == 1 and result.exam.times_s == [0, 90, 450]
    assert summary["settings"].items() <= result.settings.as_dict().items()
    for index, (phase, stated) in enumerate(zip(result.phases, summary["phases"], strict=True)):
        assert (phase.verdict.kind, phase.verdict.reason) == (stated["verdict"], stated["reason"])
        assert_array_equal(array(result.exam.phases[index]), array(sitk.ReadImage(format_1 / stated["image"])))
        saved = sitk.ReadTransform(format_1 / stated["transform"])
        assert_allclose(result.transforms[index].GetParameters(), saved.GetParameters(), atol=1e-5)
    last = result.phases[2]
    images = {"consistency": last.consistency.error_mm.image(), "deenhanced": result.deenhanced(2)}
    for name, image in (images | {"volume_change": last.volume_change_percent().image()}).items():
        assert_allclose(array(image), array(sitk.ReadImage(format_1 / f"maps/{name}_phase_02.nii.gz")), atol=1e-3)


def test_a_folder_of_format_1_can_be_written_again_in_format_2(format_1):
    old = read_result(format_1)
    exam = replace(old.exam, phases=list(old.exam.phases))
    summary = write_result(replace(old, exam=exam, original=exam), format_1, overwrite=True)
    assert summary["format_version"] == 2 and read_result(format_1).verdicts == old.verdicts
    assert {"washout", "plateau", "persistent"} <= {region["curve_type"] for region in summary["analysis"]["regions"]}


def test_a_folder_of_format_1_is_measured_again_and_keeps_what_the_user_changed(format_1):
    (format_1 / "tables" / "regions.csv").write_text("my notes")
    box = [(70, -40, -5), (100, -10, 25)]
    summary = measure(format_1, tumour_box_lps=box)
    assert summary["format_version"] == 2 and summary["analysis"]["tumour_volume"]["after"]["volume_ml"] > 2
    assert [path.read_text() for path in (format_1 / "changed").glob("*regions.csv")] == ["my notes"]
    assert len(read_result(format_1).exam.phases) == 3


@pytest.fixture(params=[False, True], ids=["nii", "gz"])
def phase_file(request, tmp_path):
    options = JobOptions(analyse=False, compress=request.param)
    return tmp_path / run_job(tiny(oblique_degrees=15).exam, tmp_path, options)["phases"][1]["image"]


def test_a_phase_that_was_saved_again_with_other_axes_comes_back_as_it_was(phase_file, tmp_path):
    expected = array(read_result(tmp_path).exam.phases[1])
    sitk.WriteImage(sitk.DICOMOrient(sitk.ReadImage(phase_file), "AIR"), phase_file)
    assert_array_equal(array(read_result(tmp_path).exam.phases[1]), expected)


def test_a_phase_that_was_cropped_or_truncated_is_refused(phase_file, tmp_path):
    sitk.WriteImage(sitk.ReadImage(phase_file)[1:], phase_file)
    with pytest.raises(InputError, match="no longer on the result's grid"):
        read_result(tmp_path).exam.phases[1]
    phase_file.write_bytes(phase_file.read_bytes()[:-2])
    with pytest.raises(InputError, match="damaged"):
        read_result(tmp_path).exam.phases[1]
