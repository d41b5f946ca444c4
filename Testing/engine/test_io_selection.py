"""Names, strangers and converters never change the phases, their order or their times in silence."""

import itertools
import json
import re
import shutil
import subprocess

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from breastdce import Exam
from breastdce.batch.discovery import find_exams
from breastdce.errors import InputError
from breastdce.image.grid import Grid
from breastdce.io import inspect, read_exam, write_nifti
from scanners import GRID, LAYOUTS, TIMES_S, VALUES, VENDORS, Form, assert_known, images_of, save, write_study
from scanners.checks import changed, moved, noted, refusal
from scanners.forms import PHILIPS_SCALE_SLOPE, another_series, at

WORDS = "ax dyn 3d vibrant pas +C sub loc t2 orig moco nofs mip Nachkontrast fl3d tra roi serie"
NAMES = st.lists(st.sampled_from(WORDS.split()), min_size=1, max_size=3).map(" ".join)
OTHER_PATIENT = np.random.default_rng(1).integers(200, 300, GRID.shape).astype(np.uint16)
STRANGERS = {
    "another patient": OTHER_PATIENT,
    "T2": (600 - VALUES[0]) * (VALUES[0] > 9),
    "subtraction": np.maximum(VALUES[1].astype(np.int16) - VALUES[0].astype(np.int16), 0),
    "mask": (VALUES[1] > 500).astype(np.uint8),
}


def write(folder, volumes, **sidecars):
    folder.mkdir(exist_ok=True)
    for name, values in volumes.items():
        if values.ndim == 4:
            sitk.WriteImage(sitk.JoinSeries(list(map(GRID.image, values)), 0, 140), folder / f"{name}.nii")
        else:
            write_nifti(GRID.image(values), folder / f"{name}.nii")
    for name, fields in sidecars.items():
        (folder / f"{name}.json").write_text(json.dumps(fields))
    return folder


def every_way(folder):
    """As a folder, as a shell's list, and as the batch finds it."""
    (entry,) = find_exams(folder)
    return folder, sorted(folder.glob("*.nii")), entry.paths


@pytest.mark.parametrize(
    "volumes",
    [
        dict(zip(["d_2020_501", "d_2020_501_t90000", "d_2020_501_t180000", "d_2020_501_t270000"], VALUES, strict=True)),
        dict(zip(["ax_3d_pre", "1st_ax_dyn", "2nd_ax_dyn", "3rd_ax_dyn"], VALUES, strict=True)),
        dict(zip(["ax_dyn_pre", "ax_dyn_1st_pas", "ax_dyn_2nd_pass", "ax_dyn_3rd_pass"], VALUES, strict=True)),
        dict(zip(["zero", "dyn_1", "dyn_2", "dyn_3"], VALUES, strict=True)),
        dict(zip(["dyn_loc", "dyn_1", "dyn_2", "dyn_3"], VALUES, strict=True)),
        dict(zip(["dce_a", "dce_b", "dce_c", "dce_d"], VALUES, strict=True)),
        {"Ax_Vibrant_2020_4": VALUES[0], "Ax_Vibrant_+C_2020_5": VALUES[1:]},
    ],
)
def test_a_phase_is_not_lost_for_its_name(tmp_path, volumes):
    for paths in every_way(write(tmp_path, volumes)):
        exam = read_exam(paths)
        assert_known(exam, timed=False)
        assert exam.has_baseline


@pytest.mark.parametrize(
    ("name", "values", "reason"),
    [
        ("Smith", OTHER_PATIENT, "other anatomy"),
        ("difference", STRANGERS["subtraction"], "other anatomy|another scale"),
        ("dyn_2 (1)", VALUES[2], "copy"),
        ("test scan", VALUES[0] + 1, "second scan from before"),
    ],
)
def test_what_could_have_been_a_phase_is_in_the_notes_but_not_by_name(tmp_path, name, values, reason):
    write(tmp_path, {f"dyn_{number}": each for number, each in enumerate(VALUES)} | {name: values})
    for paths in every_way(tmp_path):
        exam = read_exam(paths)
        assert_known(exam, timed=False)
        assert noted(exam, f"could have been a phase: image file . of 5.*({reason})")
        assert name not in " ".join(exam.notes)
    assert [each.label for each in inspect(tmp_path).left_out] == [f"{name}.nii"]


@pytest.mark.parametrize("stranger", ["another patient", "T2"])
@pytest.mark.parametrize("place", [0, 2, 4])
def test_a_stranger_named_like_the_phases_stops_the_run(tmp_path, stranger, place):
    write(tmp_path, {f"dyn_{n}": each for n, each in enumerate(np.insert(VALUES, place, STRANGERS[stranger], axis=0))})
    with pytest.raises(InputError, match=f"Phase {place} shows other anatomy.*drop='{place}'"):
        read_exam(tmp_path)
    assert_known(read_exam(tmp_path, drop=place), timed=False)
    assert noted(read_exam(tmp_path, series="A"), f"Phase {place} shows other anatomy")


def test_a_later_phase_with_no_place_in_the_order_stops_the_run_with_the_choices(tmp_path):
    write(tmp_path, dict(zip(["dyn_0", "dyn_1", "dyn_2", "extra"], VALUES, strict=True)))
    refusal(tmp_path, "image file 4 of 4.*nothing says when.*A: 3 phases.*B: 4 phases")
    assert_known(read_exam(tmp_path, series="B"), timed=False)
    assert_known(without := read_exam(tmp_path, series="A"), (0, 1, 2), timed=False)
    assert noted(without, "could have been a phase")


def test_names_that_give_no_order_or_a_wrong_one_stop_the_run(tmp_path):
    write(tmp_path / "words", dict(zip(["apple", "zebra", "lime", "fig"], VALUES, strict=True)))
    refusal(tmp_path / "words", "Nothing says in which order")
    listed = [tmp_path / "words" / f"{name}.nii" for name in ("apple", "zebra", "lime", "fig")]
    assert_known(read_exam(listed), timed=False)
    write(tmp_path / "numbers", dict(zip(["im_4", "im_1", "im_2", "im_3"], VALUES, strict=True)))
    with pytest.raises(InputError, match="Phase 3 shows less contrast agent than phase 0"):
        read_exam(tmp_path / "numbers")


def test_a_listed_phase_is_kept_whatever_its_name(tmp_path):
    names = ["pre", "post roi", "post_2", "post_3"]
    write(tmp_path, dict(zip(names, VALUES, strict=True)))
    assert_known(read_exam([tmp_path / f"{name}.nii" for name in names]), timed=False)


@pytest.mark.parametrize("key", ["FrameTimesStart", "VolumeTiming"])
def test_a_sidecar_outranks_the_headers_mean_step(tmp_path, key):
    assert_known(read_exam(write(tmp_path, {"dyn": VALUES}, dyn={key: TIMES_S})))


@pytest.mark.parametrize("content", ['{"FrameTimesStart": [0, 240,]}', '{"ConversionSoftware": "dcm2niix"}', "[]"])
def test_a_converters_mean_step_is_withheld(tmp_path, content):
    (write(tmp_path, {"dyn": VALUES}) / "dyn.json").write_text(content)
    assert_known(exam := read_exam(tmp_path), timed=False)
    assert noted(exam, "step of 140 s was not used")


@pytest.mark.parametrize(
    "stamp",
    [
        lambda t: {"AcquisitionTime": at(t, "%H:%M:%S.%f", "2024-02-29 23:55:30")},
        lambda t: {"AcquisitionTime": f"9:{int(t // 60)}:7.250000"},
        lambda t: {"AcquisitionDateTime": at(t, "%Y-%m-%dT%H:%M:%S")},
        lambda t: {"TriggerDelayTime": 1000 * t} if t else {},
    ],
)
def test_sidecars_order_and_time_files_of_any_name(tmp_path, stamp):
    names = ["d", "b9", "zz", "a"]
    sidecars = {name: stamp(time_s) for name, time_s in zip(names, TIMES_S, strict=True)}
    write(tmp_path, dict(zip(names, VALUES, strict=True)), **sidecars)
    write(tmp_path, {"e": VALUES[1] + 1}, e={"ImageType": ["DERIVED", "PRIMARY", "SUB"]})
    assert_known(read_exam(shutil.make_archive(tmp_path, "zip", tmp_path)))


def is_clean_or_refused(folder, timed):
    try:
        exam = read_exam(folder)
    except InputError as error:
        return bool(error.message.options)  # it names a way on
    assert_known(exam, timed=timed)
    return exam.has_baseline


@settings(max_examples=60)
@given(st.lists(NAMES, min_size=7, max_size=7, unique=True), st.sets(st.sampled_from(list(STRANGERS)), max_size=3))
def test_files_renamed_at_random_among_strangers(tmp_path_factory, names, strangers):
    volumes = {f"{name} {number}": values for number, (name, values) in enumerate(zip(names, VALUES, strict=False))}
    volumes |= {name: STRANGERS[stranger] for name, stranger in zip(names[4:], sorted(strangers), strict=False)}
    folder = write(tmp_path_factory.mktemp("files"), volumes)
    assert is_clean_or_refused(folder, timed=False) or re.search("one phase|by its name", inspect(folder).problem)


FORMS = st.builds(
    Form,
    vendor=st.sampled_from(list(VENDORS)),
    layout=st.sampled_from(LAYOUTS),
    clock=st.sampled_from(["acquisition", "trigger", "absent"]),
    extras=st.sets(st.sampled_from(["subtractions", "projections", "diffusion", "other_scans"])).map(tuple),
)


def renamed(form, names):
    numbers = sorted({image.tags["SeriesNumber"] for image in images_of(form)})
    titles = dict(zip(numbers, itertools.cycle(names)))
    return [image.changed(SeriesDescription=titles[image.tags["SeriesNumber"]]) for image in images_of(form)]


@settings(max_examples=60)
@given(FORMS, st.lists(NAMES, min_size=1, max_size=7))
def test_series_renamed_at_random_among_strangers(tmp_path_factory, form, names):
    images = renamed(form, names)
    images += [image.changed(OTHER_PATIENT[image.k]) for image in another_series(images[-5:], 70, PatientID="other")]
    assert is_clean_or_refused(write_study(tmp_path_factory.mktemp("series"), form, images), form.is_timed)


@pytest.mark.skipif(not shutil.which("dcm2niix"), reason="dcm2niix is not installed")
@settings(max_examples=60)
@given(FORMS, st.lists(NAMES, min_size=1, max_size=7), st.sampled_from(["%f_%p_%t_%s", "%d", "%s", "%z_%s"]))
def test_studies_converted_by_dcm2niix(tmp_path_factory, form, names, pattern):
    study, folder = (tmp_path_factory.mktemp(name) for name in ("study", "converted"))
    write_study(study, form, renamed(form, names))
    subprocess.run(["dcm2niix", "-f", pattern, "-o", folder, study], capture_output=True, check=True)
    try:
        exam = read_exam(folder)
    except InputError as error:
        assert error.message.options or "one phase" in str(error) or "by its name" in str(error)
        return
    phases = [
        sitk.Resample(image, GRID.image(VALUES[0]), sitk.Transform(), sitk.sitkNearestNeighbor) for image in exam.phases
    ]
    assert_known(Exam(phases, exam.times_s), timed=exam.times_s is not None)
    assert exam.times_s or noted(exam, "times of the phases are unknown")
    assert exam.times_s or (form.layout, form.clock) != ("series_per_phase", "acquisition")


@pytest.mark.parametrize("name", ["with sub", "ax loc", "t2", "dyn orig", "dyn nofs"])
@pytest.mark.parametrize("phase", [0, 2])
@pytest.mark.parametrize("form", [Form(), Form(clock="absent")])
def test_a_word_in_its_description_does_not_lose_a_series(tmp_path, form, phase, name):
    save(tmp_path, changed(images_of(form), [phase], SeriesDescription=name))
    assert_known(read_exam(tmp_path), timed=form.is_timed)


def test_a_series_that_lies_like_the_phases_is_named_in_the_notes(tmp_path):
    save(tmp_path, changed(images_of(Form()), [2], SeriesDescription="repeat", FlipAngle=15))
    assert noted(read_exam(tmp_path), 'series 10 "repeat" could be a phase.*acquired otherwise')


@pytest.mark.parametrize(("slope", "tolerance"), [(1.6, 0.01), (2.0, 0), (3.0, 0.01)])
def test_philips_series_without_their_scale_slope_are_put_on_one_scale(tmp_path, slope, tolerance):
    images = [i.changed(RescaleSlope=2.0 if i.phase else slope) for i in images_of(Form("philips", "pre_apart"))]
    for image in images:
        del image.tags[PHILIPS_SCALE_SLOPE]
    save(tmp_path, images)
    exam = read_exam(tmp_path)
    assert_allclose([sitk.GetArrayFromImage(image) for image in exam.phases], slope * VALUES, rtol=tolerance + 1e-6)
    assert noted(exam, "lack Philips' scale slope")


@pytest.mark.parametrize("flip", [1, -1])
def test_placeholder_geometry_is_named(tmp_path, flip):
    grid = Grid(GRID.shape, np.ones(3), np.zeros(3), np.diag([flip, flip, 1])[:, ::-1].astype(float))
    for number, values in enumerate(VALUES):
        write_nifti(grid.image(values), tmp_path / f"{number}.nii")
    assert noted(read_exam(tmp_path), "saved without its geometry")


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("gap", "tags"), [(20.4, {}), (20, {}), (1.5, {"StackID": "2"})])
def test_each_of_two_slabs_is_a_candidate(tmp_path, layout, gap, tags):
    images = images_of(Form(layout=layout))
    second = moved(another_series(images, 0, **tags), range(4), GRID.axes_lps[:, 0] * 2.5 * (4 + gap))
    for first, other in zip(images, second, strict=True):
        first.tags["InstanceNumber"] += (first.tags["InstanceNumber"] - 1) // 5 * 5
        other.tags |= {
            "InstanceNumber": first.tags["InstanceNumber"] + 5,
            "SeriesInstanceUID": first.tags["SeriesInstanceUID"],
        }
    save(tmp_path, images + second)
    refusal(tmp_path, "2 dynamic exams.*A: .*the slab.*B: .*the slab")
    assert_known(read_exam(tmp_path, series="A"))
    assert_array_equal([sitk.GetArrayFromImage(i) for i in read_exam(tmp_path, series="B").phases], VALUES // 2)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("scrambled", ["series per file", "study per series", "both per file"])
def test_uids_that_an_anonymiser_scrambled(tmp_path, layout, scrambled):
    images = images_of(Form(layout=layout))
    for number, image in enumerate(images):
        if "file" in scrambled:
            image.tags["SeriesInstanceUID"] = f"2.25.7{number}"
        if scrambled != "series per file":
            image.tags["StudyInstanceUID"] = f"2.25.8{number if 'file' in scrambled else image.tags['SeriesNumber']}"
    save(tmp_path, images)
    (entry,) = find_exams(tmp_path)
    assert_known(read_exam(entry.paths))


def test_single_scans_of_two_days_are_not_joined(tmp_path):
    images = images_of(Form())[:10]
    save(tmp_path, changed(images, [1], StudyInstanceUID="2.25.5", AcquisitionDate="20240301"))
    refusal(tmp_path, "No dynamic series")


def test_frames_half_a_second_apart_keep_their_times(tmp_path):
    save(tmp_path, [i.changed(AcquisitionTime=at(0.5 * i.phase)) for i in images_of(Form(layout="one_series"))])
    assert read_exam(tmp_path).times_s == [0, 0.5, 1, 1.5]


def test_a_series_past_the_limit_can_be_cut_down(tmp_path):
    sitk.WriteImage(sitk.JoinSeries([GRID.image(VALUES[n % 4, :1]) for n in range(1321)]), tmp_path / "long.nii")
    refusal(tmp_path, "1321 phases, past the limit.*drop")
    assert len(read_exam(tmp_path, drop="40-1320").phases) == 40
