"""Comparing two visits."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from click.testing import CliRunner

import breastdce
from breastdce.analysis import Selection, analyse
from breastdce.cli import main
from breastdce.errors import InputError
from breastdce.output import read_summary
from breastdce.visits import Visit, compare_visits
from cohorts import two_visits, visit

SHRUNK_PERCENT = 100 * ((14 / 20) ** 3 - 1)


def seen(exam, **places):
    result = breastdce.correct(exam)
    return Visit(result, analyse(result, **places))


@cache
def visits():
    return tuple(map(seen, two_visits()))


def test_folders_are_put_in_order_and_measured_by_one_rule(tmp_path):
    earlier, later = two_visits()
    first = breastdce.run_job(earlier, tmp_path / "a")
    breastdce.run_job(
        later, tmp_path / "b", breastdce.JobOptions(breastdce.Settings().changed({"analysis.enhancement_percent": 20}))
    )
    run = CliRunner().invoke(main, ["compare", str(tmp_path / "b"), str(tmp_path / "a"), "-o", str(tmp_path / "out")])
    assert run.exit_code == 0 and "other order" in run.output and "different thresholds" in run.output
    summary = read_summary(tmp_path / "out")
    shrunk, gone = summary["lesions"]
    assert summary["earlier"]["date"] == "2020-01-02" and (shrunk["status"], gone["status"]) == ("paired", "vanished")
    assert shrunk["earlier_tumour_volume_ml"] == first["analysis"]["tumour_volume"]["after"]["volume_ml"]
    assert shrunk["tumour_volume_change_percent"] == pytest.approx(SHRUNK_PERCENT, abs=4)
    assert (
        shrunk["diameter_change_percent"] == pytest.approx(-30, abs=5) and gone["tumour_volume_change_percent"] == -100
    )
    assert (tmp_path / "out/report.html").read_text("utf-8").count("<image") == 10
    with pytest.raises(InputError, match="holds a comparison"):
        breastdce.compare(tmp_path / "a", tmp_path / "out", tmp_path / "again")
    with pytest.raises(InputError, match="given twice"):
        breastdce.compare(tmp_path / "a", tmp_path / "a", tmp_path / "again")


def test_a_shrunken_lesion_is_not_stretched_back():
    found = compare_visits(*visits())
    lesion = found.later.analysis.regions[0].voxels.grown(found.later.grid, 3)
    assert lesion.of(found.motion.volume_ratio(found.later.grid)).mean() == pytest.approx(1, abs=0.03)


def dated(one, date):
    exam = replace(one.correction.exam, study=replace(one.correction.exam.study, date=date))
    return replace(one, correction=replace(one.correction, exam=exam))


def test_a_lesion_that_outgrows_its_mask_is_counted_whole_and_another_is_new():
    large, small = visits()
    drawn = replace(small, analysis=analyse(small.correction, drawn=[small.analysis.regions[0].voxels]))
    grown, new = compare_visits(dated(drawn, "2019-01-01"), large).changes
    assert (grown.status, grown.earlier.names, new.status) == ("paired", ("drawn lesion 1",), "new")
    assert grown.later.tumour_ml == pytest.approx(large.analysis.tumour.after.volume_ml, rel=0.02)


def test_a_box_is_carried_forward():
    earlier, later = visits()
    box = Selection.cuboid(earlier.grid, earlier.analysis.regions[0].centre_lps, 30)
    change = compare_visits(replace(earlier, analysis=analyse(earlier.correction, tumour=box)), later).changes[0]
    assert change.earlier.names == ("box 1",) and change.tumour_percent == pytest.approx(SHRUNK_PERCENT, abs=4)
    assert change.later.within.mask.sum() == pytest.approx(box.mask.sum(), rel=0.06)


def test_nothing_is_called_vanished_that_was_not_seen():
    earlier, later = visits()[0], two_visits()[1]
    at = round(earlier.grid.lps_to_index(earlier.analysis.regions[1].centre_lps)[0])
    kept = slice(at + 2, None) if at < earlier.grid.shape[0] / 2 else slice(at - 2)
    cropped = seen(replace(later, phases=[each[:, :, kept] for each in later.phases]))
    assert "does not show" in compare_visits(earlier, cropped).changes[1].withheld["comparison"]
    noise = np.random.default_rng(0).normal(0, 5, (3, *earlier.grid.shape)).astype(np.float32)
    flat = [visits()[1].grid.image(np.abs(visits()[1].signals.pre + each)) for each in noise]
    changes = compare_visits(earlier, seen(replace(later, phases=flat))).changes
    assert {each.status for each in changes} == {"not compared"} and "injection" in changes[0].in_words()


def test_another_patient_is_not_compared():
    found = compare_visits(visits()[0], seen(visit(14, seed=5).exam))
    assert found.verdict.kind == "unreliable" and [each.tumour_percent for each in found.changes] == [None] * 3
