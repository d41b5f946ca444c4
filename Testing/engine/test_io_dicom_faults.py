"""Odd and ambiguous studies get a message that names the cause, and the user's choices resolve them."""

import json
import re

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from breastdce.errors import Cancelled, InputError
from breastdce.image.grid import Grid
from breastdce.io import inspect, read_exam
from breastdce.io.dicom.read.sources import describe_volumes, export_sources
from scanners import GRID, LAYOUTS, TIMES_S, VALUES, Form, assert_known, images_of, save, write_study
from scanners.checks import changed, moved, noted, refusal
from scanners.forms import (
    GE_COMPONENT,
    GE_TRANSMIT_GAIN,
    PHILIPS_DYNAMIC_START,
    PHILIPS_SCALE_SLOPE,
    another_series,
    at,
    same_series,
)


@pytest.mark.parametrize(
    ("tags", "label"),
    [
        ({"PatientID": "OTHER", "StudyInstanceUID": "2.25.5"}, "patient 2"),
        ({"StudyInstanceUID": "2.25.5"}, "study 2"),
        ({}, "B:"),
    ],
)
def test_two_exams_are_listed_and_never_merged(tmp_path, tags, label):
    images = images_of(Form(layout="one_series"))
    later = another_series(images, 9, **tags)
    for image in later:
        image.tags["AcquisitionTime"] = at(900 + TIMES_S[image.phase])
    save(tmp_path, images + later)
    refusal(tmp_path, rf"2 dynamic exams.*A: .*4 phases of 36 x 32 x 5.*{label}.*series='A'")
    assert_known(read_exam(tmp_path, series="A"))
    assert_known(read_exam(tmp_path, series=4))
    assert_array_equal(sitk.GetArrayFromImage(read_exam(tmp_path, series="2.25.14.9").phases[1]), VALUES[1] // 2)


@pytest.mark.parametrize("other", ["other_breast", "next_day"])
def test_a_series_per_phase_twice_over(tmp_path, other):
    images = images_of(Form())
    twice = another_series(images, 1, **({"AcquisitionDate": "20240301"} if other == "next_day" else {}))
    save(tmp_path, images + (moved(twice, range(4), [150, 0, 0]) if other == "other_breast" else twice))
    refusal(tmp_path, "2 dynamic exams")
    assert_known(read_exam(tmp_path, series="A"))


def test_the_standard_set_is_chosen_over_the_ultrafast_one_and_says_so(tmp_path):
    images = images_of(Form())
    fast = another_series(images_of(Form(layout="one_series")), 1, lambda image: image.pixels[::2, ::2], " twist")
    fast = [image.changed(AcquisitionTime=at(100 + 5 * image.phase), PixelSpacing=[1.8, 2.2]) for image in fast]
    save(tmp_path, images + fast)
    exam = read_exam(tmp_path)
    assert_known(exam)
    assert noted(exam, "Of 2 dynamic sets, A was chosen.*B: series 5")
    assert "ultrafast" in inspect(tmp_path).left_out[0].reason
    assert read_exam(tmp_path, series="B").times_s == [0, 5, 10, 15]


def test_every_series_that_is_left_out_has_its_reason(tmp_path):
    write_study(tmp_path, Form(layout="one_series", extras=("subtractions", "moco", "other_scans", "phase_images")))
    reasons = {re.search(r"\d+", item.label)[0]: item.reason for item in inspect(tmp_path).left_out}
    expected = {
        "4": "magnitude",
        "5": "subtraction",
        "37": "registered",
        "54": "T1",
        "55": "fat",
        "56": "flip",
        "57": "localiser",
    }
    assert reasons.keys() == expected.keys()
    assert all(word in reasons[number] for number, word in expected.items())


def test_other_dixon_images_and_a_lone_moco_set_can_be_read(tmp_path):
    write_study(tmp_path / "dixon", Form(layout="one_series", extras=("dixon",)))
    key = next(each.key for each in inspect(tmp_path / "dixon").candidates if "(fat)" in each.label)
    assert_array_equal(sitk.GetArrayFromImage(read_exam(tmp_path / "dixon", series=key).phases[2]), VALUES[2] // 2)
    save(tmp_path / "moco", changed(images_of(Form()), range(4), ImageType=["ORIGINAL", "PRIMARY", "MOCO"]))
    assert_known(read_exam(tmp_path / "moco"))


def test_ge_marks_phase_images_only_privately(tmp_path):
    images = images_of(Form("ge", "one_series"))
    save(tmp_path, images + same_series(images, 1, {GE_COMPONENT: 1}), Form(syntax="implicit"))
    assert_known(read_exam(tmp_path))


def test_unmarked_kinds_and_unordered_repeats_are_refused(tmp_path):
    images = images_of(Form(layout="one_series"))
    twice = [*images, *same_series(images, 1)]
    for number, image in enumerate(sorted(twice, key=lambda image: image.phase)):
        image.tags["InstanceNumber"] = number
    save(tmp_path / "kinds", twice)
    refusal(tmp_path / "kinds", "several images of each moment")
    write_study(tmp_path / "unordered", Form(layout="one_series", clock="absent", numbering="arbitrary"))
    refusal(tmp_path / "unordered", "no index, time or numbering")


def test_the_clock_orders_series_whose_numbers_mislead(tmp_path):
    save(tmp_path, [image.changed(SeriesNumber=50 - image.phase) for image in images_of(Form())])
    assert_known(read_exam(tmp_path))
    assert noted(inspect(tmp_path), "first phase is series 50")


def test_invented_times_cannot_overrule_two_countings(tmp_path):
    images = images_of(Form())
    save(tmp_path, [i.changed(AcquisitionNumber=i.phase + 1, AcquisitionTime=at(i.phase * 7 % 4 * 60)) for i in images])
    assert_known(read_exam(tmp_path), timed=False)


def test_scans_that_differ_only_in_name(tmp_path):
    images = changed(images_of(Form()), [0], SeriesDescription="t1_fl3d_tra_pre")
    others = [
        another_series(images[:5], -n, SeriesDescription=name, AcquisitionTime=at(-99 * n))
        for n, name in [(1, "Ax T2"), (2, "shim check")]
    ]
    save(tmp_path / "a", images + others[0] + others[1])
    assert_known(read_exam(tmp_path / "a"))
    save(tmp_path / "b", others[0] + changed(images_of(Form(layout="pre_apart")), [0], SeriesDescription="Ax FS"))
    assert_known(read_exam(tmp_path / "b"))


@pytest.mark.parametrize(("phases", "kept"), [([0], range(1, 4)), ([1, 2, 3], range(4))])
def test_a_thinner_slab_that_was_planned_is_no_fault(tmp_path, phases, kept):
    save(tmp_path, [image for image in images_of(Form()) if image.phase not in phases or image.k in kept])
    assert [image.GetDepth() for image in read_exam(tmp_path).phases] == [
        len(kept) if n in phases else 5 for n in range(4)
    ]


def test_philips_times(tmp_path):
    images = images_of(Form("philips", "one_series", clock="absent"))
    save(
        tmp_path / "a",
        [i.changed(TriggerTime=1000 * TIMES_S[i.phase], AcquisitionTime=at(2 * i.phase)) for i in images],
    )
    assert_known(read_exam(tmp_path / "a"))
    save(tmp_path / "b", changed(images, range(4), TemporalResolution=75000))
    assert read_exam(tmp_path / "b").times_s == [0, 75, 150, 225]
    assert noted(inspect(tmp_path / "b"), "TemporalResolution")
    for image in images:
        image.tags[PHILIPS_DYNAMIC_START] = TIMES_S[image.phase]
    save(tmp_path / "c", images, Form(syntax="implicit"))
    assert_known(read_exam(tmp_path / "c"))


def test_philips_scale_slope_is_used_for_all_phases_or_none(tmp_path):
    images = images_of(Form("philips"))
    for image in images[5:]:
        image.tags[PHILIPS_SCALE_SLOPE] = 3.0
    for image in images[:5]:
        del image.tags[PHILIPS_SCALE_SLOPE]
    save(tmp_path, images)
    exam = read_exam(tmp_path)
    assert_known(exam)
    assert noted(exam, "lack Philips' scale slope")


def test_gain_lossy_data_and_a_lost_temporal_position_are_noted(tmp_path):
    images = [image for image in images_of(Form("ge", "one_series", clock="invented")) if image.phase != 2]
    images = [image.changed(image.pixels * 2, LossyImageCompression="01") if image.phase else image for image in images]
    for image in images:
        image.tags[GE_TRANSMIT_GAIN] = 120 + bool(image.phase)
    save(tmp_path, images)
    exam = read_exam(tmp_path)
    assert_array_equal(sitk.GetArrayFromImage(exam.phases[1]), 2 * VALUES[1])
    assert all(noted(exam, each) for each in ("gain changed", "lossy", "temporal position 3 "))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("slices", [0.4, 0.5, 1])
def test_a_slab_that_was_moved_keeps_its_own_grid(tmp_path, layout, slices):
    shift_mm = GRID.axes_lps @ [2.5 * slices, 3, 0]
    save(tmp_path, moved(images_of(Form(layout=layout)), [2, 3], shift_mm))
    exam = read_exam(tmp_path)
    assert_array_equal([sitk.GetArrayFromImage(image) for image in exam.phases], VALUES)
    assert_allclose(exam.phases[3].GetOrigin(), GRID.origin_lps + shift_mm, atol=1e-4)
    assert noted(exam, "Phase 2, 3: the grid differs")


def test_a_pre_contrast_phase_with_another_matrix_joins_its_namesakes(tmp_path):
    images = images_of(Form())
    save(tmp_path, [i.changed(i.pixels[::2, ::2], PixelSpacing=[1.8, 2.2]) if i.phase == 0 else i for i in images])
    assert [image.GetSize() for image in read_exam(tmp_path).phases] == [(18, 16, 5)] + [(36, 32, 5)] * 3


def test_small_overlap_is_refused(tmp_path):
    save(tmp_path, moved(images_of(Form()), [0], [0, 0, 80]))
    refusal(tmp_path, "Phases 0 and 1 overlap by only 0%")


def test_rounded_positions_give_one_square_grid(tmp_path):
    random = np.random.default_rng(3)
    images = images_of(Form(layout="pre_apart"))
    for image in images:
        image.tags["ImagePositionPatient"] = (
            (image.tags["ImagePositionPatient"] + random.uniform(-0.01, 0.01, 3)).round(1).tolist()
        )
        image.tags["ImageOrientationPatient"] = np.round(image.tags["ImageOrientationPatient"], 3).tolist()
    save(tmp_path, images)
    exam = read_exam(tmp_path)
    assert_known(exam, position_mm=0.15)
    assert all(Grid.of(image).matches(Grid.of(exam.phases[0])) for image in exam.phases)


@pytest.mark.parametrize(("by_mm", "pattern"), [([0.8, 0, 0], "uneven slice steps"), ([0, 2, 0], "shifted sideways")])
def test_uneven_and_sheared_stacks_are_refused(tmp_path, by_mm, pattern):
    images = images_of(Form())
    save(tmp_path, images[:3] + moved(images[3:5], [0], GRID.axes_lps @ by_mm) + images[5:])
    refusal(tmp_path, f"Phase 0 .*{pattern}")


def test_a_single_slice_over_time(tmp_path):
    save(tmp_path, [image for image in images_of(Form(layout="one_series")) if image.k == 2])
    exam = read_exam(tmp_path)
    assert_array_equal([sitk.GetArrayFromImage(image) for image in exam.phases], VALUES[:, 2:3])
    assert (exam.times_s, exam.phases[0].GetSpacing()[2]) == (TIMES_S, pytest.approx(3))


def test_empty_edge_slices_without_times_are_not_copies(tmp_path):
    images = images_of(Form(layout="one_series", clock="absent"))
    save(tmp_path, [image.changed(image.pixels * (image.k > 0)) for image in images])
    assert_array_equal([sitk.GetArrayFromImage(image)[1:] for image in read_exam(tmp_path).phases], VALUES[:, 1:])


def test_the_baseline(tmp_path):
    images = [
        i.changed(SeriesDescription=["dyn pre", "dyn post 1", "dyn post 2", "dyn post 3"][i.phase])
        for i in images_of(Form())
    ]
    save(tmp_path / "named", images[5:])
    assert not read_exam(tmp_path / "named").has_baseline
    assert read_exam(tmp_path / "named", has_baseline=True).has_baseline
    write_study(tmp_path / "plain", Form(layout="one_series"))
    assert not read_exam(tmp_path / "plain", drop=0).has_baseline
    test_scan = another_series(images[:5], -1, lambda image: image.pixels + 1, AcquisitionTime=at(-200))
    save(tmp_path / "two", test_scan + images)
    assert noted(read_exam(tmp_path / "two"), "first 2 phases seem to be pre-contrast")
    exam = read_exam(tmp_path / "two", drop=0)
    assert_known(exam)
    assert exam.has_baseline


def test_a_baseline_that_was_acquired_otherwise_is_not_lost_in_silence(tmp_path):
    save(tmp_path, changed(images_of(Form()), [0], FlipAngle=15))
    exam = read_exam(tmp_path)
    assert noted(exam, "series 4 .* acquired otherwise")
    assert not exam.has_baseline
    assert_known(read_exam(tmp_path, series="4 7 10 13"))


def test_named_series_overrule_our_rules(tmp_path):
    save(tmp_path, changed(images_of(Form(clock="absent")), [1], SeriesDescription="with sub", FlipAngle=30))
    assert len(read_exam(tmp_path).phases) == 3
    assert_known(read_exam(tmp_path, series="4, 13, 7.000000"), (0, 3, 1), timed=False)
    with pytest.raises(InputError, match=r"'99'\. Those with MR images are 4, 7, 10, 13"):
        read_exam(tmp_path, series=[4, 99])
    refusal(tmp_path, "only one phase", series=4)


def test_nothing_to_correct(tmp_path):
    with pytest.raises(InputError, match="empty"):
        read_exam(tmp_path)
    with pytest.raises(InputError, match="does not exist"):
        read_exam(tmp_path / "absent")
    (tmp_path / "letter.txt").write_text("Dear colleague")
    with pytest.raises(InputError, match="1 file, but no DICOM"):
        read_exam(tmp_path)
    save(tmp_path, images_of(Form())[:5])
    refusal(tmp_path, "only one phase")


@pytest.mark.parametrize(
    ("ending", "pattern"), [(b"4.94", "no decoder"), (b"4.51", "JPEG Extended.*pylibjpeg-libjpeg")]
)
def test_a_syntax_that_cannot_be_decoded_is_named(tmp_path, ending, pattern):
    for path in save(tmp_path, images_of(Form())[:10], Form(syntax="jpeg_ls")):
        path.write_bytes(path.read_bytes().replace(b"10008.1.2.4.80", b"10008.1.2." + ending))
    with pytest.raises(InputError, match=f"stored as .*{pattern}"):
        read_exam(tmp_path)


def test_progress_rises_and_cancels(tmp_path):
    write_study(tmp_path)
    fractions = []
    read_exam(tmp_path, progress=lambda fraction, message: fractions.append(fraction))
    assert fractions == sorted(fractions)
    assert fractions[0] == 0 < 0.9 < fractions[-1] <= 1
    with pytest.raises(Cancelled):
        read_exam(tmp_path, progress=lambda fraction, message: fraction < 0.7)


def test_volumes_that_another_program_loaded(tmp_path):
    paths = save(tmp_path, images_of(Form(clock="midnight", extras=("subtractions",))))
    volumes = [paths[start : start + 5] for start in range(20, 40, 5)]
    facts = describe_volumes([*volumes, paths[:5], [tmp_path / "absent"]])
    assert [each.start_s for each in facts[:4]] == TIMES_S
    assert [each and each.scan.kind.exclusion for each in facts] == ["", "", "", "", "a subtraction", None]
    assert [each.slices for each in export_sources(volumes)] == [each.slices for each in read_exam(tmp_path).dicom]


@pytest.mark.parametrize("name", ["ispy1-1002", "duke-153"])
def test_real_studies(real_data, real_study, name):
    folder, exam = real_study(name), read_exam(real_study(name))
    answer = json.loads((real_data / "exams" / name / "exam.json").read_text())["phases"]
    assert exam.times_s == pytest.approx([phase["seconds"] for phase in answer], abs=1)
    assert exam.notes == ()
    for image, phase in zip(exam.phases, answer, strict=True):
        expected = sitk.ReadImage([folder / file for file in phase["files"]])
        assert np.array_equal(sitk.GetArrayViewFromImage(image), sitk.GetArrayViewFromImage(expected))
        assert Grid.of(image).matches(Grid.of(expected))


@given(st.lists(st.sampled_from(["", "ax dyn 1st pas", "ax 3d", "VIBRANT +C", "Nachkontrast"]), min_size=3, max_size=3))
def test_the_names_of_later_phases_do_not_matter(tmp_path_factory, later_names):
    titles = ["ax dyn pre", *(name or "ax dyn 2nd pass" for name in later_names)]
    images = [image.changed(SeriesDescription=titles[image.phase]) for image in images_of(Form())]
    assert_known(read_exam(write_study(tmp_path_factory.mktemp("named"), Form(), images)))


@pytest.mark.parametrize("choices", [{}, {"series": 4}])
def test_a_mosaic_is_never_read_as_one_slice(tmp_path, choices):
    images = [image.changed(ImageType=["ORIGINAL", "PRIMARY", "M", "MOSAIC"]) for image in images_of(Form())]
    with pytest.raises(InputError, match="no series" if choices else "mosaic"):
        read_exam(write_study(tmp_path, Form(), images), **choices)


def test_siemens_xa_keeps_distortion_correction_in_a_private_attribute(tmp_path):
    form = Form(packing="file_per_volume")
    own = [image.changed(ImageType=["ORIGINAL", "PRIMARY", "M", "NONE"]) for image in images_of(form)]
    for path in save(tmp_path, own + another_series(own, 1, suffix=" copy"), form):
        data, item = pydicom.dcmread(path), pydicom.Dataset()
        tokens = ["ORIGINAL", "PRIMARY", "M", "ND" if data.SeriesDescription.endswith("copy") else "DIS2D"]
        item.private_block(0x21, "SIEMENS MR SDI 02", create=True).add_new(0x75, "CS", tokens)
        for group in data.PerFrameFunctionalGroupsSequence:
            group.private_block(0x21, "SIEMENS MR SDI 02", create=True).add_new(0xFE, "SQ", [item])
        data.save_as(path)
    assert_known(read_exam(tmp_path))
