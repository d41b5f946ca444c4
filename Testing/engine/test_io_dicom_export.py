"""Exports are valid, are accepted by an archive, and read back with the right values and geometry."""

import os
import shutil
import socket
import subprocess
import time
from dataclasses import replace

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from numpy.testing import assert_allclose, assert_array_equal

from breastdce.anatomy.region import Anatomy
from breastdce.correction.result import Correction, PhaseResult
from breastdce.correction.verdict import Verdict
from breastdce.errors import Cancelled, InputError, OutputError
from breastdce.exam import Exam
from breastdce.image.grid import Grid
from breastdce.image.map import Map
from breastdce.io import inspect, read_exam
from breastdce.io.dicom.read.times import clock_s
from breastdce.io.dicom_export import write_dicom
from breastdce.settings import Settings
from breastdce.transform.bspline import SplineField
from scanners import GRID, TIMES_S, VALUES, Form, assert_known, images_of, save, write_study

# dcmtk would wait after every file, and pynetdicom installs programs of the same names.
ENVIRONMENT = os.environ | {"TCP_NODELAY": "1", "PATH": os.defpath}
needs_tools = pytest.mark.skipif(
    not all(map(shutil.which, ["dciodvfy", "dcentvfy", "storescp", "storescu"])), reason="needs dicom3tools and dcmtk"
)


def correction_of(exam, unreliable=(), valid=True):
    """As if nothing had moved. `valid` is that of the last phase."""
    grid, count = Grid.of(exam.phases[0]), len(exam.phases)
    kinds = ["unreliable" if n in unreliable else "corrected" if n else "reference" for n in range(count)]
    masks = [np.packbits(np.ones(grid.shape, bool) & (valid if n == count - 1 else True)) for n in range(count)]
    phases = [PhaseResult(SplineField.zero(grid), Verdict(kinds[n], "Just so."), masks[n]) for n in range(count)]
    anatomy = Anatomy(Map(grid, np.ones(grid.shape, np.uint8), nearest_neighbour=True))
    return Correction(exam, exam, phases, anatomy, Settings())


def files(series):
    return sorted(series.folder.iterdir())


def header(series, index=0):
    return pydicom.dcmread(files(series)[index])


def named(written, words):
    (series,) = [each for each in written if words in each.description]
    return series


def read_back(series):
    return sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(series.folder)))


def validator_errors(written, sources=()):
    """Of the first file of each series alone, and of all together with some of their sources."""
    commands = [["dciodvfy", files(series)[0]] for series in written]
    commands.append(["dcentvfy", *sources, *(path for series in written for path in files(series)[:3])])
    runs = [subprocess.run(command, capture_output=True, text=True, errors="replace") for command in commands]
    kinds = ["SCImage" if "report" in series.description else "MRImage" for series in written]
    assert all(kind in run.stderr for kind, run in zip(kinds, runs, strict=False))
    return [line for run in runs for line in run.stderr.splitlines() if line.startswith(("Error", "Abort"))]


def received_by_an_archive(folder, inbox):
    """Sends every file to a receiver of our own on this computer."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = str(probe.getsockname()[1])
    inbox.mkdir()
    with subprocess.Popen(["storescp", "--output-directory", inbox, port], env=ENVIRONMENT) as receiver:
        try:
            send = ["storescu", "--scan-directories", "--recurse", "127.0.0.1", port, folder]
            for _ in range(100):
                if subprocess.run(send, capture_output=True, env=ENVIRONMENT).returncode == 0:
                    break
                time.sleep(0.1)
        finally:
            receiver.terminate()
    return len(list(inbox.iterdir()))


def test_values_geometry_and_references(tmp_path):
    images = images_of(Form("ge", "pre_apart", clock="trigger"))
    source = pydicom.dcmread(save(tmp_path / "study", images)[7])
    valid = np.indices(GRID.shape)[0] > 0
    written = write_dicom(correction_of(read_exam(tmp_path / "study"), valid=valid), tmp_path / "Выход, 1")
    assert len(written) == len({each.series_number for each in written}) == 4 + 3 + 3
    for phase, series in enumerate(written[:4]):
        assert_array_equal(sitk.GetArrayFromImage(read_back(series)), VALUES[phase])
        assert Grid.of(read_back(series)).matches(GRID)
    assert [clock_s("", header(each).AcquisitionTime) - clock_s("", "091507") for each in written[:4]] == TIMES_S
    difference = (VALUES[3].astype(int) - VALUES[0]) * valid
    assert difference.min() < 0
    assert_array_equal(sitk.GetArrayFromImage(read_back(named(written, "ph3 SUB"))), difference)
    ours = header(written[1], 2)
    assert ours.SeriesDescription == "MoCo-DCE ph1 corrected: Ph1/Ax VIBRANT"
    assert ours.SourceImageSequence[0].ReferencedSOPInstanceUID == source.SOPInstanceUID
    assert all(
        ours[key].value == source[key].value for key in ("PatientName", "StudyInstanceUID", "FrameOfReferenceUID")
    )
    assert not any(element.is_private for element in ours.iterall())
    assert len({header(each).WindowWidth for each in written[:4]}) == 1
    for view, axis in [("axial", 0), ("coronal", 1), ("sagittal", 2)]:
        projection = sitk.ReadImage(files(named(written, f"MIP {view}"))[2])
        values = sitk.GetArrayFromImage(projection)
        points = Grid.of(projection).index_to_lps(np.indices(values.shape).reshape(3, -1).T)
        rays = np.delete(np.round(GRID.lps_to_index(points)).astype(int), axis, axis=1)
        assert_array_equal(values.ravel(), difference.max(axis).clip(0)[tuple(rays.T)])


def test_exports_are_never_taken_for_acquisitions_and_a_rerun_replaces_nothing(tmp_path):
    correction = correction_of(read_exam(write_study(tmp_path)))
    written = write_dicom(correction, tmp_path / "out") + write_dicom(correction, tmp_path / "out")
    headers = [pydicom.dcmread(path) for series in written for path in files(series)]
    assert len({each.SOPInstanceUID for each in headers}) == len(headers) == 2 * (7 * 5 + 9)
    assert len({each.SeriesInstanceUID for each in headers}) == len({each.SeriesNumber for each in headers}) == 20
    assert_known(read_exam(tmp_path))
    assert {item.reason for item in inspect(tmp_path).left_out} == {"our own export"}
    with pytest.raises(InputError, match="only series that breastdce exported"):
        read_exam(tmp_path / "out")
    assert_known(read_exam(tmp_path / "out", series=[each.series_number for each in written[:4]]))


def test_an_unreliable_phase_is_left_out_or_marked(tmp_path):
    exam = read_exam(write_study(tmp_path / "study"))
    *without, notice = write_dicom(correction_of(exam, [2]), tmp_path / "a")
    assert notice.description == "MoCo-DCE UNRELIABLE report"
    assert {pydicom.dcmread(path).TemporalPositionIdentifier for each in without for path in files(each)} == {1, 2, 4}
    for series in write_dicom(correction_of(exam, [2]), tmp_path / "b", include_unreliable=True)[:-1]:
        for each in map(pydicom.dcmread, files(series)):
            marks = ["UNRELIABLE" in text for text in (each.SeriesDescription, each.ImageType, each.ImageComments)]
            assert marks == [each.TemporalPositionIdentifier == 3] * 3
    assert len(write_dicom(correction_of(exam, [0]), tmp_path / "c")) == 3 + 1
    assert len(write_dicom(correction_of(replace(exam, has_baseline=False)), tmp_path / "d")) == 4


@pytest.mark.parametrize(("signal", "factor"), [(1, 1), (2.5, 1), (0.0013, 1000), (80, 1), (12345.6, 0.001)])
def test_one_stated_scale_keeps_the_values(tmp_path, signal, factor):
    values = VALUES * np.float32(signal)
    exam = replace(read_exam(write_study(tmp_path / "study")), phases=[GRID.image(each) for each in values])
    written = write_dicom(correction_of(exam), tmp_path / "out")
    assert_allclose([sitk.GetArrayFromImage(read_back(each)) for each in written[:4]], values * factor, atol=0.51)
    assert all((f" x{factor:g}:" in each.description) == (factor != 1) for each in written[:4])
    subtraction = named(written, "ph1 SUB")
    stated = float(header(subtraction).DerivationDescription.split("signal x ")[1].split(". ")[0])
    assert_allclose(sitk.GetArrayFromImage(read_back(subtraction)), (values[1] - values[0]) * stated, atol=0.51)


def test_other_input_needs_the_study_that_it_came_from(tmp_path):
    study = write_study(tmp_path / "study")
    turned = Exam([sitk.DICOMOrient(GRID.image(values), "RAS") for values in VALUES[[0, 2]]], [0, 300])
    with pytest.raises(InputError, match=r"\(study\)"):
        write_dicom(correction_of(turned), tmp_path / "a")
    written = write_dicom(correction_of(turned), tmp_path / "a", study=study)
    assert header(written[1]).SourceImageSequence[0].ReferencedSOPInstanceUID == "2.25.220"
    assert_known(replace(turned, phases=[sitk.DICOMOrient(read_back(each), "LPS") for each in written[:2]]), (0, 2))


@pytest.mark.parametrize("from_dicom", [False, True])
@pytest.mark.parametrize("strangers", [{0, 1, 2, 3}, {2}])
def test_images_are_never_filed_under_a_study_that_does_not_hold_them(tmp_path, from_dicom, strangers):
    study = write_study(tmp_path / "study")
    phases = [GRID.image(values[:, ::-1] if n in strangers else values) for n, values in enumerate(VALUES)]
    exam = replace(read_exam(study), phases=phases) if from_dicom else Exam(phases)
    with pytest.raises(InputError, match="another patient"):
        write_dicom(correction_of(exam), tmp_path / "out", study=study)
    assert not (tmp_path / "out").exists()


def test_the_right_one_of_two_patients_in_a_folder_is_found(tmp_path):
    other = {"PatientID": "OTHER", "StudyInstanceUID": "2.25.999"}
    save(tmp_path / "in" / "a", [each.changed(each.pixels[::-1], **other) for each in images_of(Form())], Form())
    write_study(tmp_path / "in" / "b")
    exam = Exam([GRID.image(values) for values in VALUES])
    assert header(write_dicom(correction_of(exam), tmp_path / "out", study=tmp_path / "in")[0]).PatientID == "ID-4711"


def test_cancelling_and_a_bad_folder_leave_nothing(tmp_path):
    correction = correction_of(read_exam(write_study(tmp_path / "study")))
    with pytest.raises(Cancelled):
        write_dicom(correction, tmp_path / "out", progress=lambda fraction, message: fraction < 0.6)
    assert not list((tmp_path / "out").iterdir())
    (tmp_path / "file").touch()
    with pytest.raises(OutputError, match="Cannot write DICOM"):
        write_dicom(correction, tmp_path / "file" / "out")


@needs_tools
@pytest.mark.parametrize("source", ["classic", "enhanced", "japanese", "not_dicom", "ispy1-1002", "duke-153"])
def test_validators_and_an_archive_accept_it(tmp_path, request, source):
    study, sources = tmp_path / "study", []
    if source in ("ispy1-1002", "duke-153"):
        study = request.getfixturevalue("real_study")(source)
    else:
        form = Form("philips", "one_series", "file_per_series", scaling="philips") if source == "enhanced" else Form()
        text = {
            "SpecificCharacterSet": ["", "ISO 2022 IR 87"],
            "PatientName": "Yamada^Hana=山田^花",
            "SeriesDescription": "乳房" * 30,
            "PatientAge": "0Y",
        }
        sources = save(
            study, [image.changed(**text if source == "japanese" else {}) for image in images_of(form)], form
        )[:1]
    exam = Exam([GRID.image(values) for values in VALUES], list(TIMES_S)) if source == "not_dicom" else read_exam(study)
    written = write_dicom(
        correction_of(exam, [2]), tmp_path / "out", include_unreliable=True, study=None if exam.dicom else study
    )
    assert validator_errors(written, sources) == []
    assert received_by_an_archive(tmp_path / "out", tmp_path / "inbox") == sum(each.file_count for each in written)
    again = read_exam(tmp_path / "inbox", series=[each.series_number for each in written[: len(exam.phases)]])
    assert again.times_s == (exam.times_s and pytest.approx(exam.times_s, abs=1e-3))
    for ours, theirs, series in zip(again.phases, exam.phases, written, strict=False):
        for image in (ours, read_back(series)):
            assert np.abs(sitk.GetArrayViewFromImage(image) - sitk.GetArrayViewFromImage(theirs)).max() < 1e-3
            assert Grid.of(image).matches(Grid.of(theirs))
    if source == "enhanced":
        assert header(written[1]).SourceImageSequence[0].ReferencedFrameNumber == exam.dicom[1].slices[0].frame_number
        assert (header(written[1]).ScanningSequence, header(written[1]).EchoTime) == ("GR", 1.7)
    if source == "japanese":
        assert header(written[0]).PatientName == text["PatientName"]


def test_series_are_not_built_in_an_owner_only_folder(tmp_path):
    """On Windows they would keep its permissions."""
    correction, modes = correction_of(read_exam(write_study(tmp_path / "study"))), set()
    (out := tmp_path / "out").mkdir()
    write_dicom(correction, out, progress=lambda *_: modes.update(each.stat().st_mode for each in out.iterdir()))
    assert modes == {out.stat().st_mode}
