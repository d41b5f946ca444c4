"""The files that a job writes, read back as other programs read them."""

import csv
import gc
import json
import weakref
from dataclasses import replace
from pathlib import Path

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from breastdce import BreastDCEError, Cancelled, Exam, JobOptions, Settings, correct, read_result, run_job
from breastdce.correction.verdict import phase_name
from breastdce.image.grid import Grid
from breastdce.job import write_result
from breastdce.output import read_summary
from breastdce.output.writer import PhaseStore, write_transform
from breastdce.transform.bspline import SplineField, spline_axes
from cohorts import contents, tiny, with_hopeless_last_phase
from scanners import write_study

array = sitk.GetArrayFromImage
BARE = JobOptions(analyse=False)


@pytest.fixture(scope="module")
def phantom():
    return tiny(1, shape=(32, 64, 68), spacing_mm=(1.8, 1.5, 1.4), oblique_degrees=15.0, noise=0.0, motion_mm=5.0)


@pytest.fixture(scope="module")
def folder(phantom, tmp_path_factory):
    folder = tmp_path_factory.mktemp("job") / "out"
    run_job(phantom.exam, folder)
    return folder


@pytest.fixture(scope="module")
def correction(phantom):
    return correct(phantom.exam)


def rms(values):
    return np.sqrt(np.mean(np.square(values, dtype=float)))


def test_the_layout(folder):
    assert sorted(path.name for path in folder.glob("[!.]*")) == [
        *("corrected", "correction.npz", "maps", "report.html", "summary.json", "tables", "thumbnail.jpg", "transforms")
    ]
    assert sorted(path.name for path in (folder / "corrected").iterdir()) == [f"phase_0{n}.nii" for n in range(3)]
    assert sorted(path.name for path in (folder / "transforms").iterdir()) == [f"phase_0{n}.tfm" for n in range(3)]
    summary = read_summary(folder)
    assert summary["format_version"] == 2
    assert Settings().changed(summary["settings"]) == Settings()
    assert [(phase["time_s"], phase["verdict"]) for phase in summary["phases"]] == [
        *((0, "reference"), (90, "corrected"), (450, "corrected"))
    ]


@pytest.mark.parametrize("index", [1, 2])
def test_the_image_on_disk_is_the_motion_free_one_and_the_transform_on_disk_reproduces_it(phantom, folder, index):
    written = sitk.ReadImage(folder / f"corrected/phase_0{index}.nii")
    transform = sitk.ReadTransform(folder / f"transforms/phase_0{index}.tfm")
    moved, still = phantom.exam.phases[index], array(phantom.motion_free.phases[index]).astype(float)
    breast = (phantom.labels > 0) & read_result(folder).phases[index].valid()
    assert Grid.of(written).matches(phantom.grid)
    error_before = rms((array(moved) - still)[breast])
    assert rms((array(written) - still)[breast]) < 0.3 * error_before

    again = sitk.Resample(moved, written, transform, sitk.sitkBSpline, outputPixelType=sitk.sitkFloat32)
    assert rms((array(again) - array(written))[breast]) < 0.06 * error_before  # what is left is the coil's shading

    grid, voxels = phantom.grid, np.argwhere(breast)[::37]
    true_lps = grid.index_to_lps(voxels) + (grid.axes_lps @ phantom.displacement_mm(index)[:, *voxels.T]).T
    found_lps = [transform.TransformPoint(point) for point in grid.index_to_lps(voxels).tolist()]
    assert np.linalg.norm(found_lps - true_lps, axis=1).mean() < 0.4


def test_the_reference_is_untouched_and_nibabel_places_it_too(phantom, folder):
    image = nibabel.load(folder / "corrected/phase_00.nii")
    assert_array_equal(np.asarray(image.dataobj).T, array(phantom.exam.phases[0]))
    assert_allclose((image.affine @ [5, 7, 3, 1])[:3] * [-1, -1, 1], phantom.grid.index_to_lps([3, 7, 5]), atol=1e-3)
    assert sitk.ReadTransform(folder / "transforms/phase_00.tfm").TransformPoint((1, 2, 3)) == (1, 2, 3)


def test_every_later_phase_of_a_long_series_has_its_subtraction(tmp_path):
    run_job(tiny(phases=8).exam, tmp_path)
    result = read_result(tmp_path)
    for index in range(1, 8):
        (path,) = tmp_path.glob(f"maps/subtraction_phase_0{index}_after*")
        difference = array(result.exam.phases[index]).astype(int) - array(result.exam.phases[0])
        assert_array_equal(array(sitk.ReadImage(path)), np.where(result.phases[index].valid(), difference, 0))


def test_a_result_reopens_as_the_correction_that_made_it(phantom, folder, correction):
    reopened = read_result(folder, phantom.exam)
    assert reopened.verdicts == correction.verdicts and reopened.settings == correction.settings
    assert list(reopened.exam.times_s) == [0, 90, 450]
    for index, (ours, theirs) in enumerate(zip(reopened.phases, correction.phases, strict=True)):
        assert_array_equal(ours.motion.on(phantom.grid), theirs.motion.on(phantom.grid))
        assert_array_equal(ours.valid(), theirs.valid())
        assert_array_equal(array(reopened.exam.phases[index]), array(correction.exam.phases[index]))
    assert_array_equal(reopened.phases[2].consistency.error_mm.values, correction.phases[2].consistency.error_mm.values)
    assert reopened.exam.phases[-1].GetDirection() == phantom.exam.phases[0].GetDirection()
    assert_array_equal(array(reopened.acquired(1)), array(phantom.exam.phases[1]))


def test_reopening_says_what_is_wrong(phantom, folder, tmp_path):
    with pytest.raises(BreastDCEError, match="no copy of the acquired"):
        read_result(folder).acquired(1)
    with pytest.raises(BreastDCEError, match="another exam"):
        read_result(folder, tiny().exam)
    with pytest.raises(BreastDCEError, match="no finished result"):
        read_result(tmp_path)
    run_job(tiny().exam, tmp_path, BARE)
    for name in ("corrected/phase_01.nii", "correction.npz", "summary.json"):
        (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:1000])
        with pytest.raises(BreastDCEError, match=f"{Path(name).name} is missing or damaged"):
            read_result(tmp_path).exam.phases[1]


def test_a_correction_in_memory_gives_the_same_folder(folder, correction, tmp_path):
    write_result(correction, tmp_path)
    assert contents(tmp_path) == contents(folder)


def test_compressed_phases_hold_the_same_voxels(correction, tmp_path):
    write_result(correction, tmp_path, replace(BARE, compress=True))
    assert sorted(path.name for path in tmp_path.rglob("*.nii*")) == [f"phase_0{n}.nii.gz" for n in range(3)]
    for image in (read_result(tmp_path).exam.phases[1], sitk.ReadImage(tmp_path / "corrected/phase_01.nii.gz")):
        assert_array_equal(array(image), array(correction.exam.phases[1]))


def test_an_unreliable_phase_is_named_so_and_keeps_its_place(tmp_path):
    pre, post, hopeless = with_hopeless_last_phase()
    summary = run_job(Exam([pre, hopeless, post]), tmp_path)
    assert summary["verdict"] == "unreliable"
    for kind in ("corrected", "transforms"):
        assert [path.stem for path in sorted((tmp_path / kind).iterdir())] == [
            *("phase_00", "phase_01_UNRELIABLE", "phase_02")
        ]
    assert all("UNRELIABLE" in path.name for path in tmp_path.glob("maps/*phase_01*") if "before" not in path.name)


@given(st.integers(2, 1000), st.randoms())
def test_names_sort_in_time_order(count, random):
    names = [phase_name(index, count, unreliable=random.random() < 0.5) + ".nii" for index in range(count)]
    assert sorted(names) == names


@pytest.mark.parametrize("identify", [False, True])
def test_no_file_names_the_patient_or_the_source_unless_asked(tmp_path, identify):
    study = write_study(tmp_path / "Smith-Jones")
    summary = run_job(study, tmp_path / "out", JobOptions(identify=identify))
    assert [phase["series_number"] for phase in summary["phases"]] == [4, 7, 10, 13]
    secrets = [b"ID-4711", b"2.25.4711", b"Smith-Jones", tmp_path.name.encode()]
    secrets += ["Müller".encode(), "Müller".encode("latin-1"), json.dumps("Müller")[1:-1].encode()]
    files = [path for path in (tmp_path / "out").rglob("*") if path.is_file()]
    telling = {path.name for path in files if any(secret in path.read_bytes() for secret in secrets)}
    assert telling == ({"report.html"} if identify else set())


def test_voxels_that_are_not_numbers_leave_every_output_finite(tmp_path):
    values = [array(image).astype(np.float32) for image in tiny().exam.phases]
    values[0][9, 20:23, 20:23], values[1][10, 24:28, 24:28], values[2][4, 9, 9] = np.nan, np.nan, np.inf
    run_job(Exam([tiny().grid.image(each) for each in values]), tmp_path)
    images = list(tmp_path.rglob("*.nii*"))
    assert len(images) > 20 and all(np.isfinite(nibabel.load(path).get_fdata()).all() for path in images)
    assert not read_result(tmp_path).phases[1].valid()[9, 21, 21]


def test_curves_and_tumour_volume_are_taken_where_the_user_points(phantom, tmp_path):
    lesion = phantom.lesions[0]
    centre, mask = np.array(lesion.centre_lps), phantom.grid.image(phantom.labels == lesion.label)
    options = JobOptions(tumour_mask=mask, points_lps=[centre], segments=[mask])
    summary = run_job(phantom.motion_free, tmp_path, options)
    with (tmp_path / "tables/curves.csv").open(encoding="utf-8-sig") as file:
        signals = [float(row["signal_after"]) for row in csv.DictReader(file) if row["place"] == "Segment 1"]
    assert_allclose(signals, [array(each)[array(mask) > 0].mean() for each in phantom.motion_free.phases], rtol=1e-4)
    assert summary["analysis"]["tumour_volume"]["after"]["volume_ml"] == pytest.approx(lesion.volume_ml, rel=0.2)
    assert summary["options"]["points_lps"] == [centre.tolist()]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (JobOptions(points_lps=[(900, 0, 0)]), "outside the image"),
        (JobOptions(tumour_box_lps=[(900, 0, 0), (910, 10, 10)]), "holds no voxel"),
        (JobOptions(segments=["absent.nii"]), "absent.nii"),
        (JobOptions(dicom=True), "DICOM"),
        (JobOptions(drop=[1]), "read_exam"),
        (JobOptions(settings=Settings().changed({"analysis.late_phase": 7})), "late"),
    ],
)
def test_what_cannot_work_is_refused_before_the_registration(tmp_path, options, cause):
    reports = []
    with pytest.raises(BreastDCEError, match=cause):
        run_job(tiny().exam, tmp_path / "out", options, progress=lambda *report: reports.append(report))
    assert reports == [] and not (tmp_path / "out").exists()


@pytest.mark.parametrize("at", [0.0, 0.5, 0.85, 1.0])
def test_a_cancelled_job_leaves_nothing(tmp_path, at):
    fractions = []

    def progress(fraction, message):
        fractions.append(fraction)
        return fraction < at

    with pytest.raises(Cancelled):
        run_job(tiny().exam, tmp_path / "out", progress=progress)
    assert_allclose(fractions, sorted(fractions), atol=1e-9)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("room_bytes", [50_000, 120_000])
def test_a_disk_that_fills_up_keeps_the_earlier_results(tmp_path, room_bytes):
    resource = pytest.importorskip("resource")
    run_job(tiny().exam, tmp_path, BARE)
    earlier, limits = contents(tmp_path), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room_bytes, limits[1]))
    try:
        with pytest.raises(BreastDCEError, match="Free some space"):
            run_job(tiny(1).exam, tmp_path, overwrite=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert contents(tmp_path) == earlier


@pytest.mark.parametrize("pixel_type", ["uint8", "int16", "uint16", "int32", "int64", "float32", "float64"])
def test_the_store_keeps_no_image_and_gives_each_back(tmp_path, pixel_type):
    values = (np.arange(tiny().grid.voxel_count) % 200).astype(pixel_type).reshape(tiny().grid.shape)
    store, image = PhaseStore(tmp_path, 2, tiny().grid), tiny().grid.image(values)
    store[1], watched = image, weakref.ref(image)
    del image
    gc.collect()
    assert watched() is None
    assert_array_equal(array(store[-1]), values, strict=True)


@pytest.mark.parametrize(("degree", "slicewise"), [(3, False), (3, True), (1, False)])
def test_itk_reads_each_kind_of_transform(phantom, tmp_path, degree, slicewise):
    field = SplineField.zero(phantom.grid, spline_axes(phantom.grid, 15.0, degree, slicewise=slicewise))
    field = field.with_coefficients(np.random.default_rng(0).normal(0, 2, field.coefficients.shape).astype(np.float32))
    write_transform(field.to_itk(), tmp_path / "a.tfm")
    point = phantom.grid.index_to_lps([11, 30, 41])
    moved = sitk.ReadTransform(tmp_path / "a.tfm").TransformPoint(point.tolist())
    assert_allclose(
        moved - point, phantom.grid.axes_lps @ field.on(phantom.grid)[:, 11, 30, 41], atol=0.05 if degree == 1 else 1e-3
    )
