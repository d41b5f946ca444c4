import re
from base64 import b64decode
from dataclasses import replace
from html import unescape
from io import BytesIO

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from breastdce import BreastDCEError
from breastdce.analysis import COLOURS, CurveType, Selection, analyse
from breastdce.exam import PhaseSource, Study
from breastdce.report import write_picture, write_report
from breastdce.report.charts import Axis, curve_chart
from browser import printed
from corrections import block_exam, corrected

STUDY = Study("1.2.840.99.7", "2021-03-04", "Doe^Jane", "ID4711")
MARKUP = "<script>document.body.remove()</script>\"'&amp;{{ 7*7 }}"


@pytest.fixture
def report(tmp_path):
    def written(correction, *, identify=False, **options):
        write_report(correction, analyse(correction, **options), tmp_path / "report.html", identify=identify)
        return (tmp_path / "report.html").read_text(encoding="utf-8")

    return written


def figure(page, caption):
    return next(part for part in re.findall("<figure>.*?</figure>", page, re.S) if f'aria-label="{caption}' in part)


def pixels(part):
    return np.asarray(Image.open(BytesIO(b64decode(re.search('base64,([^"]*)', part)[1]))).convert("RGB"))


def test_the_verdict_comes_first_and_the_page_needs_no_other_file(report):
    page = report(corrected(block_exam()))
    assert re.findall('<section id="(.*?)"', page)[:2] == ["verdict", "projections"]
    assert all(address.startswith("data:image/png") for address in re.findall('(?:href|src)="(.*?)"', page))
    assert not re.search(r"<script|<link|url\(|https?:|UNRELIABLE|\bnan\b", re.sub('base64,[^"]*', "", page))
    assert "0.64 ml" in page
    assert "at least 4 of 26 neighbours" in page


def test_name_and_id_appear_only_on_request(report):
    correction = corrected(block_exam(study=STUDY))
    assert not re.search(r"Doe|Jane|ID4711|1\.2\.840\.99", re.sub('base64,[^"]*', "", report(correction)))
    assert "<bdi>Doe Jane</bdi>, ID <bdi>ID4711</bdi>" in report(correction, identify=True)


def test_exams_with_no_study_uid_are_still_told_apart(report):
    pages = (report(corrected(block_exam(signals))) for signals in ((100, 250, 200), (90, 250, 200)))
    assert len({re.search(r"Images <b>#(\w{8})</b>", page)[1] for page in pages}) == 2


def test_every_printed_page_names_the_study_and_text_stays_text(report, tmp_path):
    sources = [PhaseSource(number, MARKUP) for number in (5, 6, 9)]
    study = replace(STUDY, patient_name=MARKUP + "\udcff")
    correction = corrected(block_exam(study=study, sources=sources, notes=[MARKUP]), unreliable=[2])
    page = report(correction, identify=True, curves_at={MARKUP: Selection.point(correction.grid, (22, 0, 1))})
    assert "<script" not in page
    assert unescape(page).count(MARKUP) == 4
    pages, pictures = printed(tmp_path / "report.html")
    assert len(pages) >= 3
    assert pictures >= page.count("<image")
    for text in pages:
        assert text.startswith(MARKUP)
        for fact in ("2021-03-04", "Series 5, 6, 9", STUDY.code, "UNRELIABLE: phase 2"):
            assert fact in text[:200]


@pytest.mark.parametrize("orientation", ["LPS", "RAS", "RAI", "PLI", "AIL", "PSR", "LIP", "SRA"])
def test_left_and_right_are_correct_on_any_grid(report, orientation):
    exam = block_exam()
    exam = replace(exam, phases=[sitk.DICOMOrient(phase, orientation) for phase in exam.phases])
    page = report(corrected(exam, shift_lps=(2, 2, 0)))
    shown = figure(page, "After correction, axial")
    assert re.findall(r'class="edge \w+">(\w+)', shown) == ["R", "L", "A", "P"]
    assert np.flatnonzero(pixels(shown).any((0, 2))).tolist() == list(range(60, 68))
    assert float(re.search(r'class="number" style="left: ([\d.]+)', shown)[1]) > 75
    assert "Region 1, left breast" in page
    if orientation[2] in "LR":
        assert '<b class="side">LEFT</b>' in figure(page, "Subtraction after")
    tail_x, _, head_x, _ = map(float, re.split("[ ,]", re.search('d="M(.*?)"', figure(page, "How the tissue"))[1])[:4])
    assert head_x > tail_x  # to the patient's left, or in a sagittal view to the back


def test_no_data_is_drawn_as_such(report):
    page = report(corrected(block_exam(), original=block_exam(), missing={1: np.s_[:, :, :20]}))
    for caption in ("After correction, axial", "Subtraction after correction"):
        red, green, blue = pixels(figure(page, caption)).T.astype(int)
        assert np.flatnonzero(((red > green) & (blue > green)).all(1)).tolist() == list(range(20))
        assert "no data" in figure(page, caption)
    assert "no data" not in figure(page, "Before correction, axial")


def test_what_uses_an_unreliable_phase_is_flagged(report):
    page = report(corrected(block_exam(), unreliable=[2]))
    assert "Do not trust the correction of phase 2." in page
    assert "UNRELIABLE" not in figure(page, "After correction, axial")  # of phase 1
    assert "UNRELIABLE" in figure(page, "Curve types")
    assert 'class="cross"' in figure(page, "Enhancement")
    for title in ("Enhancing regions", "Functional tumour volume", "Region 1, left breast", "Phase 2"):
        assert f'{title} <b class="verdict unreliable">' in page


def test_curves_lie_on_the_true_time_axis_or_else_count_phases():
    for times_s, label, shares in (
        ((0, 60, 600), "Time from the injection (min)", 1 / 3),
        (None, "Phase (times unknown)", 0.5),
    ):
        analysis = analyse(corrected(block_exam(times_s=times_s)))
        chart = curve_chart(analysis.regions[0].curve, analysis)
        first, second, third = (right for right, _, _ in chart.lines[1].dots)
        assert (chart.x.label, (second - first) / (third - first)) == (label, pytest.approx(shares, abs=0.001))


@given(st.lists(st.floats(-1e6, 1e6).map(lambda value: round(value, 6)), max_size=5))
def test_an_axis_holds_its_data_with_few_ticks(data):
    axis = Axis.over("", data, 0, 100)
    assert 2 <= len(axis.values) <= 8
    assert all(-10 <= axis.place(value) <= 100 for value in data)


@pytest.mark.parametrize("exam", [block_exam((100, 250), None), block_exam(has_baseline=False)])
def test_a_report_without_kinetics_says_why(report, exam):
    correction = corrected(exam)
    page = report(correction, curves_at={"Here": Selection.point(correction.grid, (22, 0, 1))})
    assert "only one phase after contrast" in page or "no usable pre-contrast phase" in page
    assert "wash out" not in page


def test_the_picture_shows_before_on_the_left_and_after_on_the_right(tmp_path):
    correction = corrected(block_exam(), original=block_exam((100, 100, 100)), missing={1: np.s_[:, :, :20]})
    write_picture(correction, tmp_path / "picture.png")
    before, after = np.split(np.asarray(Image.open(tmp_path / "picture.png")), 2, axis=1)
    assert (after == 255).all(-1).sum() > (before == 255).all(-1).sum() + 2000
    assert (np.abs(after - np.array(COLOURS[CurveType.NO_DATA])) < 10).all(-1).any()
    with pytest.raises(BreastDCEError, match="Cannot write"):
        write_picture(correction, tmp_path / "absent" / "picture.png")
