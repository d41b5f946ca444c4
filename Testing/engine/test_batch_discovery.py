"""Finding the exams in a folder tree."""

import shutil
import struct

import pytest
import SimpleITK as sitk

from breastdce import BreastDCEError, JobOptions, read_exam
from breastdce.batch.discovery import find_exams
from breastdce.io import write_nifti
from breastdce.io.files import RESULT_MARKER
from breastdce.output.layout import MANIFEST
from cohorts import save_3d, save_4d
from scanners import GRID, VALUES, Form, assert_known, images_of, save, write_study

PHASES = [GRID.image(values) for values in VALUES]
MASK = GRID.image(VALUES[1] > 500)


def study(number, **choices):
    return [
        image.changed(
            StudyInstanceUID=f"2.25.{number}",
            SeriesInstanceUID=f"{image.tags['SeriesInstanceUID']}.{number}",
            SOPInstanceUID=f"{image.tags['SOPInstanceUID']}.{number}",
        )
        for image in images_of(Form(**choices))
    ]


def save_by_series(folder, images):
    for phase in range(len(VALUES)):
        save(folder / f"series {phase}", [image for image in images if image.phase == phase])


def found(root):
    entries = find_exams(root)
    assert len({entry.folder_name.lower() for entry in entries}) == len(entries)
    return {entry.name: entry for entry in entries}


def assert_all_known(entries):
    for entry in entries.values():
        exam = read_exam(entry.paths)
        assert_known(exam, timed=exam.times_s is not None, position_mm=1e-3)


def test_every_kind_of_exam_at_any_depth(tmp_path):
    save_by_series(tmp_path / "archive/patient/2019", study(1))
    save_by_series(tmp_path / "archive/patient/2020", study(2))
    write_study(tmp_path / "packed", Form(zipped=True), study(3))
    write_study(tmp_path / "enhanced", Form(packing="file_per_volume"), study(4, packing="file_per_volume"))
    save_4d(tmp_path / "flat/a.nii.gz", PHASES)
    save_4d(tmp_path / "flat/b.nrrd", PHASES)
    save_3d(tmp_path / "x/y/z", PHASES)
    for folder in ("x/y/z", "flat", "archive/patient/2019"):
        write_nifti(MASK, tmp_path / folder / "tumour_mask.nii")
        write_nifti(PHASES[0], tmp_path / folder / "t2.nii")
        (tmp_path / folder / "notes.txt").write_text("no image")
    save_3d(tmp_path / ".Trash/old", PHASES)
    (save_3d(tmp_path / "results/exam/corrected", PHASES).parents[1] / MANIFEST).write_text("{}")
    (tmp_path / "x/loop").symlink_to(tmp_path)
    entries = found(tmp_path)
    assert sorted(entries) == [
        *("archive/patient/2019", "archive/patient/2020", "enhanced", "flat/a.nii.gz", "flat/b.nrrd"),
        *("packed.zip", "x/y/z"),
    ]
    assert_all_known(entries)
    assert MANIFEST == RESULT_MARKER


def test_a_root_that_is_one_study(tmp_path):
    save_by_series(tmp_path / "only", study(1))
    assert [(entry.name, entry.paths) for entry in find_exams(tmp_path / "only")] == [("only", (tmp_path / "only",))]


def test_studies_that_share_folders_are_parted(tmp_path):
    save(tmp_path / "dump", [image for number in (1, 2, 3) for image in study(number)])
    (tmp_path / "dump/D0/DICOMDIR").write_bytes(b"")
    entries = found(tmp_path)
    assert sorted(read_exam(entry.paths).study.uid for entry in entries.values()) == ["2.25.1", "2.25.2", "2.25.3"]
    assert_all_known(entries)


def test_a_study_that_came_as_a_zip_for_each_series_is_one_exam(tmp_path):
    save_by_series(tmp_path / "download", study(1))
    for series in list((tmp_path / "download").iterdir()):
        shutil.make_archive(str(series), "zip", series)
        shutil.rmtree(series)
    entries = found(tmp_path)
    assert list(entries) == ["download"]
    assert_all_known(entries)


def test_a_copied_study_is_another_exam_but_a_copied_series_is_not(tmp_path):
    save_by_series(tmp_path / "site a/exam", study(1))
    shutil.copytree(tmp_path / "site a", tmp_path / "site b")
    shutil.copytree(tmp_path / "site a/exam/series 1", tmp_path / "site a/exam/series 1 copy")
    entries = found(tmp_path)
    assert sorted(entries) == ["site a/exam", "site b/exam"]
    assert_all_known(entries)


def test_numbered_cases_in_one_folder_are_parted(tmp_path):
    for case in (1, 2):
        for index, image in enumerate(PHASES):
            write_nifti(image, tmp_path / f"case{case}_{index:04}.nii.gz")
    entries = found(tmp_path)
    assert sorted(entries) == ["case1_0000.nii.gz", "case2_0000.nii.gz"]
    assert_all_known(entries)


def test_broken_exams_are_listed_so_that_they_get_explained(tmp_path):
    save_4d(tmp_path / "flat/good.nii", PHASES)
    header = bytearray((tmp_path / "flat/good.nii").read_bytes())
    (tmp_path / "flat/cut.nii").write_bytes(header[:900])
    struct.pack_into("<h", header, 42, 30000)
    (tmp_path / "flat/huge.nii").write_bytes(header)
    (tmp_path / "flat/empty.nii.gz").write_bytes(b"")
    (tmp_path / "half.zip").write_bytes(b"PK")
    save_3d(tmp_path / "lonely", PHASES[:1])
    (tmp_path / "garbled").mkdir()
    (tmp_path / "garbled/1.dcm").write_bytes(b"garbage")
    entries = found(tmp_path)
    assert_all_known({"good": entries.pop("flat/good.nii")})
    assert sorted(entries) == [
        *("flat/cut.nii", "flat/empty.nii.gz", "flat/huge.nii", "garbled", "half.zip", "lonely/dce_0.nii")
    ]
    for entry in entries.values():
        with pytest.raises(BreastDCEError):
            read_exam(entry.paths)


def test_the_fingerprint_follows_files_and_options_and_nothing_else(tmp_path):
    save_by_series(tmp_path / "dicom", study(1))
    save_4d(tmp_path / "detached.nhdr", PHASES)
    entries = found(tmp_path)

    def prints(**options):
        return [entries[name].fingerprint(JobOptions(**options))[0] for name in ("dicom", "detached.nhdr")]

    first = prints()
    (tmp_path / "dicom/.DS_Store").write_text("opened in Finder")
    assert prints() == first
    assert len({prints(**each)[0] for each in ({}, {"dicom": True}, {"region": MASK}, {"region": sitk.Not(MASK)})}) == 4
    (tmp_path / "detached.raw").write_bytes((tmp_path / "detached.raw").read_bytes()[::-1])
    next((tmp_path / "dicom").rglob("I*")).unlink()
    assert not set(prints()) & set(first)
