"""The scenarios in desktop/, in the Slicer whose program the variable BREASTDCE_SLICER names."""

import json
import os

import numpy as np
import pytest
import SimpleITK as sitk

import breastdce
from application.desktop.start import MODULE_FILE, run
from breastdce.image.grid import Grid
from breastdce.phantom import make_phantom
from cohorts import save_3d, tiny, two_visits
from dicom_studies import BIRTH_DATE, write_series
from pacs import Archive

pytestmark = pytest.mark.skipif(not os.environ.get("BREASTDCE_SLICER"), reason="BREASTDCE_SLICER names no Slicer")

LARGE, SMALL = (1920, 1080), (1366, 768)
LONG_NAME = "Ax 3D VIBRANT dynamic multiphase fat saturated bilateral breast"


def study_of(folder, patient="P1", **options):
    """The baseline in a series of its own, the later phases in one, and a diffusion series that has more frames."""
    phantom = make_phantom(phases=3, shape=(24, 72, 120), spacing_mm=(4.0, 2.4, 2.4), **options)
    pre, *later = phantom.exam.phases
    write_series(folder, [pre], 3, LONG_NAME, ["100000"], patient)
    write_series(folder, later, 4, LONG_NAME, ["100130", "100730"], patient)
    times = ["101000", "101100", "101200", "101300"]
    write_series(folder, [pre] * 4, 5, "DWI", times, patient, ScanningSequence="EP")
    return folder, phantom


@pytest.fixture(scope="module")
def phantom_study(tmp_path_factory):
    return study_of(tmp_path_factory.mktemp("study"))


@pytest.mark.parametrize(("size", "form"), [(LARGE, "sequence"), (SMALL, "multivolume")])
def test_the_first_result_shows_the_lesion_in_a_tidy_window(tmp_path, phantom_study, size, form):
    study, phantom = phantom_study
    run(tmp_path, "scenarios.first_result", study, size, form, [0, 90, 450], list(phantom.lesions[0].centre_lps), 1)


@pytest.mark.parametrize(
    ("name", "size", "form"),
    [("ispy1-1002", LARGE, "default"), ("ispy1-1002", SMALL, "multivolume"), ("duke-153", LARGE, "default")],
)
def test_a_real_exam_is_loaded_corrected_and_shown_at_its_lesion(tmp_path, real_data, real_study, name, size, form):
    folder = real_data / "exams" / name
    times_s = [phase["seconds"] for phase in json.loads((folder / "exam.json").read_text())["phases"]]
    labels = sitk.ReadImage(folder / "labels.nii.gz")
    lesion = np.argwhere(sitk.GetArrayViewFromImage(labels) == 2)
    centre_lps = Grid.of(labels).index_to_lps(lesion.mean(0)).tolist()
    run(tmp_path, "scenarios.first_result", real_study(name), size, form, times_s, centre_lps, lesion[:, 0].std())


def test_nothing_of_one_patient_shows_beside_the_next(tmp_path, phantom_study):
    second, _ = study_of(tmp_path / "second", "P2", seed=1, plane="sagittal")
    run(tmp_path, "scenarios.next_patient", phantom_study[0], second)


def test_a_dropped_folder_has_its_sample_captions_and_warnings_at_once(tmp_path):
    run(tmp_path, "scenarios.dropped_folder", MODULE_FILE, installed=False)


def test_the_layout_keeps_still_while_the_user_aims(tmp_path, phantom_study):
    run(tmp_path, "scenarios.aiming", phantom_study[0])


def test_a_saved_scene_reopens_without_the_patients_identity_and_still_exports(tmp_path, phantom_study):
    run(tmp_path, "scenarios.saved_scene", phantom_study[0], ["Phantom^P1", BIRTH_DATE])


def test_the_result_is_sent_to_an_archive(tmp_path, phantom_study):
    with Archive() as archive:
        run(tmp_path, "scenarios.sending", phantom_study[0], archive.address)
    assert {"MoCo-DCE lesions", "MoCo-DCE report"} < set(archive.series())


def test_the_self_test_passes_and_every_view_of_its_result_is_drawn(tmp_path):
    run(tmp_path, "scenarios.self_test")


def test_the_users_own_lesion_and_outline_are_used(tmp_path, phantom_study):
    run(tmp_path, "scenarios.own_segments", phantom_study[0])


@pytest.mark.parametrize(("name", "series"), [("ispy1-1002", 2), ("duke-153", 26)])
def test_a_real_exam_is_read_by_mouse_and_keys_with_the_command_lines_numbers(tmp_path, real_study, name, series):
    breastdce.run_job(real_study(name), tmp_path / "out", breastdce.JobOptions(also=series))
    run(tmp_path, "reading.first_lesion", real_study(name), f"series {series}", tmp_path / "out" / "summary.json")


def test_edits_survive_new_thresholds_and_a_saved_scene_and_are_exported(tmp_path, real_study):
    breastdce.run_job(real_study("ispy1-1002"), tmp_path / "out")
    run(tmp_path, "reading.editing", tmp_path / "out")


def test_the_earlier_visit_is_compared_and_takes_a_view(tmp_path):
    folders = [tmp_path / name for name in ("earlier", "later", "changes")]
    for exam, folder in zip(two_visits(), folders, strict=False):
        breastdce.run_job(exam, folder)
    breastdce.compare(*folders)
    run(tmp_path, "reading.two_visits", *folders[:2], folders[2] / "summary.json")


def test_a_batch_is_stepped_through(tmp_path):
    for seed in range(2):
        save_3d(tmp_path / "in" / f"exam {seed}", tiny(seed).exam.phases)
    breastdce.run_batch(tmp_path / "in", tmp_path / "out")
    run(tmp_path, "reading.cohort", tmp_path / "out")
