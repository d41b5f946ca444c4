"""Every form that holds the information reads as the known exam, with no option."""

import itertools
import tempfile
from dataclasses import replace
from pathlib import Path

import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st

from breastdce.errors import Message
from breastdce.io import read_exam
from scanners import CLOCKS, EXTRAS, LAYOUTS, PACKINGS, SCALINGS, SYNTAXES, VENDORS, Form, assert_known, write_study


def check(folder, form):
    exam = read_exam(write_study(Path(folder, "study"), form))
    assert_known(exam, timed=form.is_timed)
    assert exam.has_baseline
    return exam


@pytest.mark.parametrize(("vendor", "layout", "packing"), list(itertools.product(VENDORS, LAYOUTS, PACKINGS)))
def test_layouts(tmp_path, vendor, layout, packing):
    exam = check(tmp_path, Form(vendor, layout, packing))
    assert exam.notes == ()
    assert exam.phases[0].GetPixelID() == sitk.sitkUInt16
    assert [source.duration_s for source in exam.sources] == pytest.approx([55] * 4)
    assert (exam.study.patient_name, exam.study.date) == ("Müller Zoë", "2024-02-29")


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("clock", CLOCKS)
def test_clocks(tmp_path, clock, layout):
    form = Form("ge", layout, clock=clock)
    exam = check(tmp_path, form)
    assert any("times_s" in Message(note).options for note in exam.notes) != form.is_timed


@pytest.mark.parametrize("packing", ["classic", "file_per_series"])
@pytest.mark.parametrize("syntax", SYNTAXES)
def test_transfer_syntaxes(tmp_path, syntax, packing):
    check(tmp_path, Form("philips", "pre_apart", packing, scaling="philips", syntax=syntax))


@pytest.mark.parametrize("scaling", SCALINGS)
def test_scalings(tmp_path, scaling):
    exam = check(tmp_path, Form("philips", scaling=scaling))
    assert exam.phases[0].GetPixelID() == (sitk.sitkUInt16 if scaling in ("none", "overlay_bits") else sitk.sitkFloat32)


@pytest.mark.parametrize("numbering", ["by_volume", "downwards", "by_position"])
def test_instance_numbers_order_repeats_when_nothing_else_does(tmp_path, numbering):
    check(tmp_path, Form("ge", "one_series", clock="absent", numbering=numbering))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("extra", EXTRAS)
def test_other_content(tmp_path, extra, layout):
    check(tmp_path, Form(layout=layout, extras=(extra,)))


@pytest.mark.parametrize("syntax", ["explicit", "implicit", "rle"])
def test_no_preamble_in_a_zip(tmp_path, syntax):
    check(tmp_path, Form(syntax=syntax, preamble=False, zipped=True))


def possible(form):
    """The nearest form that a scanner could write and that still holds the order of the phases."""
    if form.scaling == "philips":
        form = replace(form, vendor="philips")
    if form.clock == "content":  # an Enhanced file has one ContentTime for all its frames
        form = replace(form, packing="classic")
    if form.numbering == "arbitrary" and form.clock in ("absent", "all_equal"):
        form = replace(form, vendor="philips")
    if form.packing != "classic":  # a file cannot hold a frame twice
        form = replace(form, extras=tuple(extra for extra in form.extras if extra != "copied_files"))
    return form


FORMS = st.builds(
    Form,
    *(st.sampled_from(list(options)) for options in (VENDORS, LAYOUTS, PACKINGS, CLOCKS, SCALINGS, SYNTAXES)),
    numbering=st.sampled_from(["by_volume", "downwards", "by_position", "arbitrary"]),
    extras=st.lists(st.sampled_from(list(EXTRAS)), max_size=2, unique=True).map(tuple),
    preamble=st.booleans(),
    zipped=st.booleans(),
).map(possible)


@settings(max_examples=40)
@given(FORMS)
def test_any_combination(form):
    with tempfile.TemporaryDirectory() as folder:
        check(folder, form)
