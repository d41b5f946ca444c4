"""The commands, as typed."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from click.testing import CliRunner

from breastdce import Settings, read_exam
from breastdce.cli import main
from breastdce.cli.arguments import job_options
from breastdce.io import write_nifti
from breastdce.output import read_summary
from cohorts import contents, save_3d, save_4d, tiny, with_hopeless_last_phase
from dicom_studies import write_exam
from scanners import Form, images_of, save, write_study


def run(*words):
    return CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)


def assert_refused(result, cause):
    assert result.exit_code == 1
    assert result.stderr.startswith("Error: ") and result.stderr.count("\n") == 1
    assert cause in result.stderr and "unexpectedly" not in result.stderr


def options_of(*words):
    given = main.commands["correct"].make_context("correct", ["in", "-o", "out", *words]).params
    return job_options({name: value for name, value in given.items() if name not in ("inputs", "out", "overwrite")})


def empty_folder(folder):
    folder.mkdir()


def single_phase(folder):
    save(folder, [image for image in images_of(Form()) if image.phase == 0])


def missing_slice(folder):
    save(folder, [image for image in images_of(Form()) if (image.phase, image.k) != (1, 2)])


def truncated_slice(folder):
    path = save(folder, images_of(Form()))[7]
    path.write_bytes(path.read_bytes()[:-500])


def blank_phase(folder):
    save(folder, [image.changed(0 * image.pixels) if image.phase == 2 else image for image in images_of(Form())])


def truncated_file(folder):
    path = save_3d(folder, tiny().exam.phases) / "dce_1.nii"
    path.write_bytes(path.read_bytes()[:5000])


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (empty_folder, "is empty"),
        (single_phase, "only one phase"),
        (missing_slice, "Phase 1"),
        (truncated_slice, "Phase 1"),
        (blank_phase, "Phase 2"),
        (truncated_file, "truncated"),
        (Path, "does not exist"),
    ],
)
def test_bad_input_gets_one_plain_message_and_leaves_nothing(tmp_path, make, cause):
    make(tmp_path / "study")
    assert_refused(run("correct", tmp_path / "study", "-o", tmp_path / "out"), cause)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(("out", "cause"), [("file", "is a file"), ("file/out", "Cannot write"), ("x" * 300, "Cannot")])
def test_an_unwritable_output_is_refused_before_the_input_is_read(tmp_path, out, cause):
    (tmp_path / "file").write_text("mine")
    assert_refused(run("correct", tmp_path / "absent", "-o", tmp_path / out), cause)
    assert (tmp_path / "file").read_text() == "mine"


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--method", "fast"], "one of combined, bayesian, deenhance"),
        (["--set", "analysis.neighbors=3"], "analysis.neighbours"),
        (["--set", "method"], "NAME=VALUE"),
        (["--reference", "7"], "phases are 0 to 2"),
        (["--times", "0,90"], "3 phases, but times for 2. Give one for each (--times)"),
        (["--dicom-unreliable"], "Ask for it (--dicom)"),
        (["--no-analysis", "--point", "1,2,3"], "need the analysis"),
    ],
)
def test_a_wrong_choice_gets_one_plain_message(tmp_path, words, cause):
    assert_refused(run("correct", save_3d(tmp_path / "in", tiny().exam.phases), "-o", tmp_path / "out", *words), cause)


def test_every_setting_is_listed_and_can_be_set():
    listing = run("settings").stdout.splitlines()
    for name, default, entry in Settings().walk():
        assert any(line.startswith(f"{name}=") for line in listing)
        others = [*entry.metadata["choices"], *(entry.metadata["within"] or ()), not default]
        other = type(default)(next(value for value in others if value != default))
        assert options_of("--set", f"{name}={other}").settings.as_dict()[name] == other
    assert options_of().settings == Settings()
    assert options_of("--no-bias-compensation", "--dimensions", "2D").settings == Settings(
        bias_compensation=False, dimensions="2d"
    )


def test_places_are_lps_or_ras():
    words = ["--point", "-1.5,2,3", "--point", "(4, 5, \N{MINUS SIGN}6)", "--tumour-box", "1,2,3,4,5,6"]
    assert options_of(*words).points_lps == ((-1.5, 2, 3), (4, 5, -6))
    assert options_of(*words, "--ras").tumour_box_lps == ((-1, -2, 3), (-4, -5, 6))
    assert run("correct", "in", "-o", "out", "--point", "1,5 2 3").exit_code == 2


def test_correct_takes_the_users_choices_and_any_path(tmp_path):
    phantom, out = tiny(phases=4), tmp_path / "résultats, 乳腺 [1]"
    source = save_4d(tmp_path / "a.nrrd", phantom.exam.phases).rename(tmp_path / "Prüfung 1, 乳.nrrd")
    write_nifti(phantom.grid.image(phantom.labels > 0), tmp_path / "breast.nii")
    centre = np.array(phantom.lesions[0].centre_lps)
    result = run(
        *("correct", source, "-o", out, "--drop", "2", "--times", "0,1:30,7:30", "--reference", "1"),
        *("--region", tmp_path / "breast.nii", "--tumour-box", ",".join(map(str, [*centre - 9, *centre + 9]))),
    )
    assert (result.exit_code, result.stderr) == (0, "") and "Phase 1  reference" in result.stdout
    summary = read_summary(out)
    assert [phase["time_s"] for phase in summary["phases"]] == [0, 90, 450]
    assert summary["analysis"]["tumour_volume"]["after"]["volume_ml"] > 0


def test_an_unreliable_phase_has_its_own_exit_code(tmp_path):
    result = run("correct", save_3d(tmp_path / "in", with_hopeless_last_phase()), "-o", tmp_path / "out")
    assert result.exit_code == 3 and "Phase 2  unreliable" in result.stdout


def test_results_inside_the_study_are_neither_replaced_unasked_nor_read_as_input(tmp_path):
    words = ("correct", save_3d(tmp_path, tiny().exam.phases), "-o", tmp_path / "out", "--no-analysis")
    assert run(*words).exit_code == 0
    first = contents(tmp_path / "out")
    assert_refused(run(*words), "--overwrite")
    assert run(*words, "--overwrite").exit_code == 0
    assert contents(tmp_path / "out") == first
    assert_refused(run("correct", tmp_path / "out/corrected", "-o", tmp_path / "out", "--overwrite"), "the input")


def test_dicom_is_written_only_on_request(tmp_path):
    study, out = write_study(tmp_path / "study"), tmp_path / "out"
    run("correct", study, "-o", out, "--dicom", "--dicom-unreliable", "--series", "4,7")
    exported = [pydicom.dcmread(path) for path in (out / "dicom").rglob("*") if path.is_file()]
    assert {dataset.StudyInstanceUID for dataset in exported} == {read_exam(study).study.uid}
    run("correct", study, "-o", out, "--overwrite", "--no-analysis")
    assert len(read_summary(out)["phases"]) == 4 and not (out / "dicom").exists()


def test_inspect_lists_the_phases_and_fails_as_correct_would(tmp_path):
    result = run("inspect", write_study(tmp_path / "good"), "--drop", "1")
    assert result.exit_code == 0 and "420.0 s" in result.stdout and "left out" in result.stdout
    missing_slice(tmp_path / "bad")
    result = run("inspect", tmp_path / "bad")
    assert_refused(result, "Phase 1")
    assert "series 13" in result.stdout


def test_control_codes_in_a_name_do_not_reach_the_terminal(tmp_path):
    result = CliRunner().invoke(main, ["inspect", str(tmp_path / "a\x1b[2Jb")], color=True)
    assert "a [2Jb" in result.stderr and "\x1b" not in result.stderr


@pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_a_stopped_run_leaves_nothing_that_looks_like_a_result(tmp_path, name):
    words = ["correct", str(save_3d(tmp_path / "in", tiny(phases=12).exam.phases)), "-o", str(tmp_path / "out")]
    with subprocess.Popen(
        [sys.executable, "-m", "breastdce", *words],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a shell's background jobs ignore it
    ) as process:
        while process.poll() is None and not (tmp_path / "out/.incomplete/1.nii").exists():
            time.sleep(0.005)
        process.send_signal(getattr(signal, name))
        assert "Traceback" not in process.communicate()[1]
    assert process.returncode == (-9 if name == "SIGKILL" else 130)
    assert list(tmp_path.glob("out/[!.]*")) == []
    assert run(*words, "--drop", "2-11", "--no-analysis").exit_code == 0
    assert not (tmp_path / "out/.incomplete").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")
@pytest.mark.parametrize(("child", "read_by_parent"), [("pass", 0), ("os._exit(1)", "all")])
def test_headers_that_are_read_ahead_give_the_same_result(tmp_path, child, read_by_parent):
    write_exam(tmp_path / "in", tiny(phases=2).exam.phases)
    (tmp_path / "in" / "notes.txt").write_text("not an image")
    code = f"""
import atexit, os
from breastdce.cli import main
from breastdce.io.dicom import study
read, calls = study.read_frames, []
study.read_frames = lambda file: calls.append(file) or read(file)
os.register_at_fork(after_in_child=lambda: exec({child!r}))
atexit.register(lambda: print(len(calls)))
main(["correct", "in", "-o", "ahead"])
"""
    variables = os.environ | {"BREASTDCE_THREADS": "2"}
    said = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=variables, text=True)
    files = sum(path.is_file() for path in (tmp_path / "in").rglob("*"))
    assert int(said.split()[-1]) == (files if read_by_parent == "all" else read_by_parent)
    assert run("correct", tmp_path / "in", "-o", tmp_path / "plain").exit_code == 0
    assert contents(tmp_path / "ahead") == contents(tmp_path / "plain")


def test_a_real_study_needs_only_its_folder(real_study, tmp_path):
    assert run("correct", real_study("ispy1-1002"), "-o", tmp_path).exit_code == 0
    assert [sitk.ReadImage(path).GetSize() for path in tmp_path.glob("corrected/*")] == [(256, 256, 60)] * 3
