"""NIfTI, NRRD and MetaImage files, written by other libraries, and our NIfTI writer, read by them."""

import gzip
import shutil
import tempfile
from pathlib import Path

import nibabel
import nrrd
import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.transform import Rotation

from breastdce.errors import InputError
from breastdce.image.grid import Grid
from breastdce.io import inspect, read_exam, read_image, write_nifti
from scanners import GRID, TIMES_S, VALUES, assert_known

STEPS_LPS = (GRID.axes_lps * GRID.spacing_mm)[:, ::-1]  # columns i, j, k
TO_RAS = np.diag([-1, -1, 1, 1]) @ np.block([[STEPS_LPS, GRID.origin_lps[:, None]], [np.array([0, 0, 0, 1])]])


def nifti(values=VALUES, kind=nibabel.Nifti1Image, step=1, unit="sec", **options):
    image = kind(values.T, TO_RAS, **options)
    image.header["pixdim"][4] = step
    image.header.set_xyzt_units("mm", unit)
    return image


def phase_files(folder, names, values=VALUES):
    for name, volume in zip(names, values, strict=True):
        (folder / name).parent.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory() as plain:  # on Windows, ITK cannot write to every path that we read
            path = Path(plain, "".join(["phase", *Path(name).suffixes[-2 if name.lower().endswith(".gz") else -1 :]]))
            sitk.WriteImage(GRID.image(volume), path, useCompression=name.endswith("2.mha"))
            shutil.copyfile(path, folder / name)
    return [folder / name for name in names]


@pytest.mark.parametrize("kind", [nibabel.Nifti1Image, nibabel.Nifti2Image])
@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz"])
def test_4d_nifti(tmp_path, name, order, kind):
    header = kind.header_class(endianness=order)
    header.set_data_dtype(np.uint16)
    nibabel.save(nifti(kind=kind, header=header), tmp_path / name)
    exam = read_exam(tmp_path / name)
    assert_known(exam, timed=False)
    assert exam.phases[0].GetPixelID() == sitk.sitkUInt16


@pytest.mark.parametrize(
    ("step", "unit", "second_s"),
    [(90, "sec", 90), (7500, "msec", 7.5), (1, "sec", None), (0.0045, "sec", None), (4.5, "msec", None)],
)
def test_nifti_times_count_only_if_plausible(tmp_path, step, unit, second_s):
    nibabel.save(nifti(step=step, unit=unit), tmp_path / "a.nii")
    assert read_exam(tmp_path / "a.nii").times_s == (second_s and [n * second_s for n in range(4)])


def test_nifti_scale_applies_and_a_zipped_file_may_have_any_name(tmp_path):
    image = nifti((VALUES.astype(np.int16) - 100) * 4)
    image.header.set_slope_inter(0.25, 100)
    (tmp_path / "A.NII").write_bytes(gzip.compress(image.to_bytes()))
    assert_known(read_exam(tmp_path / "A.NII"), timed=False)


def test_nifti_forms(tmp_path):
    sheared, shifted = TO_RAS.copy(), TO_RAS.copy()
    sheared[0, 2] += 0.5
    shifted[0, 3] += 9

    def read(sform, qform):
        image = nifti()
        image.set_sform(sform, code=int(sform is not None))
        image.set_qform(qform, code=int(qform is not None))
        (tmp_path / "a.nii").write_bytes(image.to_bytes())
        exam = read_exam(tmp_path / "a.nii")
        assert_known(exam, timed=False, position_mm=0.02)
        axes = Grid.of(exam.phases[0]).axes_lps
        assert_allclose(axes.T @ axes, np.eye(3), atol=1e-9)
        return " ".join(exam.notes)

    assert "form" not in read(None, TO_RAS) + read(TO_RAS.round(4), None) + read(TO_RAS, TO_RAS)
    assert "The sform was used" in read(TO_RAS, shifted)
    assert "The qform was used" in read(sheared, TO_RAS)
    with pytest.raises(InputError, match="sheared"):
        read(sheared, None)


def write_nrrd(path, time_first, space="left-posterior-superior", **fields):
    signs = np.array([1 if word in ("left", "posterior", "superior") else -1 for word in space.split("-")])
    place = 0 if time_first else 3
    header = {
        "space": space,
        "space origin": GRID.origin_lps * signs,
        "space directions": np.insert(STEPS_LPS.T * signs, place, np.nan, axis=0),
        "kinds": np.insert(np.array(["domain"] * 3), place, "list").tolist(),
    }
    nrrd.write(str(path), np.moveaxis(VALUES.T, 3, place), header | fields)
    return path


@pytest.mark.parametrize("time_first", [True, False])
@pytest.mark.parametrize(
    ("name", "encoding", "space"),
    [
        ("a.nrrd", "raw", "left-posterior-superior"),
        ("a.seq.nrrd", "gzip", "right-anterior-superior"),
        ("A.NRRD", "gzip", "left-anterior-superior"),
        ("a.nrrd", "ascii", "left-posterior-superior"),
        ("a.nhdr", "gzip", "left-posterior-superior"),
    ],
)
def test_4d_nrrd(tmp_path, name, encoding, space, time_first):
    axis = 0 if time_first else 3
    fields = {f"axis {axis} index values": "10 250 310 430", "units": np.insert([""] * 3, axis, "s").tolist()}
    assert_known(read_exam(write_nrrd(tmp_path / name, time_first, space, encoding=encoding, **fields)))


@pytest.mark.parametrize(
    ("fields", "timed"),
    [
        (
            {
                "MultiVolume.FrameLabels": "0.0,240000.0,300000.0,420000.0,",
                "MultiVolume.FrameIdentifyingDICOMTagUnits": "ms",
            },
            True,
        ),
        ({"MultiVolume.FrameLabels": "5,10,15,20", "MultiVolume.FrameIdentifyingDICOMTagUnits": "deg"}, False),
        ({"axis 0 index values": "0 4 5 7", "units": ["min", "", "", ""]}, True),
        ({"axis 0 index values": "0 1 2 3", "units": ["s", "", "", ""]}, False),
        ({"axis 0 index values": "pre post%201 post%202 post%203"}, False),
    ],
)
def test_nrrd_times(tmp_path, fields, timed):
    assert_known(read_exam(write_nrrd(tmp_path / "a.nrrd", True, **fields)), timed=timed)


@pytest.mark.parametrize("name", ["a.nii.gz", "a.nrrd", "a.mha", "a.mhd"])
@pytest.mark.parametrize("join", [sitk.JoinSeries, sitk.Compose])
def test_series_as_itk_writes_them(tmp_path, name, join):
    sitk.WriteImage(join([GRID.image(values) for values in VALUES]), tmp_path / name)
    assert_known(read_exam(tmp_path / name), timed=False)


@pytest.mark.parametrize(
    "names",
    [
        ["dce_1.nii", "dce_2.nii", "dce_10.nii", "dce_11.nii"],
        ["pre.nrrd", "post1.nrrd", "post2.nrrd", "post10.nrrd"],
        ["T1_PreContrast.mha", "T1_early.mha", "T1_peak.mha", "T1_delayed.mha"],
        ["sub-01_dce_0.mha", "sub-01_dce_1.mha", "sub-01_dce_2.mha", "sub-01_dce_3.mha"],
        ["t1/image.nii", "t2/image.nii", "t3/image.nii", "t10/image.nii"],
    ],
)
def test_3d_files_in_a_folder_a_zip_and_a_shells_order(tmp_path, names):
    folder = tmp_path / "Исследование 1, 乳房"
    folder.mkdir()
    paths = phase_files(folder, names)
    mask = (VALUES[1] > 400).astype(np.uint8)
    paths += phase_files(folder, ["tumour.nii", "breast_mask.nii", "subtraction.nii"], [mask, VALUES[0], VALUES[1]])
    (folder / "notes.txt").write_text("seen")
    for given_paths in (folder, shutil.make_archive(folder, "zip", folder), sorted(map(str, paths))):
        assert_known(read_exam(given_paths), timed=False)
    assert {item.label for item in inspect(folder).left_out} == {"tumour.nii", "breast_mask.nii", "subtraction.nii"}


def test_a_list_keeps_the_users_order(tmp_path):
    paths = phase_files(tmp_path, ["x3.nii", "x1.nii", "x4.nii", "x2.nii"])
    assert_known(read_exam(paths, times_s=TIMES_S))


def test_pre_contrast_beside_a_4d_file_and_another_scan(tmp_path):
    phase_files(tmp_path, ["dce_pre.nii", "t2.nii"], VALUES[[0, 3]])
    nibabel.save(nifti(VALUES[1:]), tmp_path / "dce_post.nii")
    assert_known(read_exam(tmp_path), timed=False)


def test_two_exams_in_one_folder_are_never_merged(tmp_path):
    phase_files(tmp_path, ["case7_0.nii", "case7_1.nii", "case8_0.nii", "case8_1.nii"])
    with pytest.raises(InputError, match=r"2 sets of phases.*series='A'") as raised:
        read_exam(tmp_path)
    assert "case7" not in str(raised.value)
    assert_known(read_exam(tmp_path, series="b"), phases=(2, 3), timed=False)


def test_2d_files_become_volumes_of_one_slice(tmp_path):
    for number, name in enumerate(["a0.nii", "a1.nrrd", "a2.mha"]):
        image = sitk.GetImageFromArray(VALUES[number, 2])
        image.SetSpacing([1.1, 0.9])
        sitk.WriteImage(image, tmp_path / name)
    exam = read_exam(sorted(tmp_path.iterdir()))
    assert_array_equal([sitk.GetArrayFromImage(image) for image in exam.phases], VALUES[:3, 2:3])
    assert_allclose([image.GetSpacing() for image in exam.phases], [(1.1, 0.9, 1)] * 3)
    assert any("single slice" in note for note in exam.notes)


def test_nan_is_counted_and_a_blank_phase_refused(tmp_path):
    values = VALUES.astype(np.float32)
    values[1, 0, 0, :3] = np.nan, np.inf, -np.inf
    values[2] = 7
    nibabel.save(nifti(values), tmp_path / "a.nii")
    with pytest.raises(InputError, match=r"Phase 2 is blank.*drop=2"):
        read_exam(tmp_path)
    assert "Phase 1 has NaN or infinity in 3 voxels. They are masked." in read_exam(tmp_path, drop=2).notes


@pytest.mark.parametrize("name", ["p{}.nii", "p{}.nii.gz", "p{}.nrrd", "p{}.mha"])
@pytest.mark.parametrize("length", [0, 30, -100])
def test_a_truncated_file_is_named_by_its_phase_and_can_be_dropped(tmp_path, name, length):
    path = phase_files(tmp_path, [name.format(number) for number in range(4)])[2]
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(InputError, match=r"[Pp]hase 2 .*(truncated|damaged)"):
        read_exam(tmp_path)
    assert_known(read_exam(tmp_path, drop=[2]), phases=(0, 1, 3), timed=False)


@given(
    angles=st.tuples(*[st.sampled_from([0, 17, 90, -90, 180, 133])] * 3),
    mirrored=st.booleans(),
    dtype=st.sampled_from(["u1", "i2", "u2", "i4", "f4", "f8"]),
    name=st.sampled_from(["ü, 乳.nii", "a.nii.gz"]),
)
def test_what_we_write_others_read(tmp_path_factory, angles, mirrored, dtype, name):
    axes = Rotation.from_euler("xyz", angles, degrees=True).as_matrix() * [1, 1, -1 if mirrored else 1]
    grid = Grid((3, 4, 5), GRID.spacing_mm, GRID.origin_lps, axes)
    values = np.random.default_rng(0).integers(0, 200, grid.shape).astype(dtype)
    path = tmp_path_factory.mktemp("written") / name
    write_nifti(grid.image(values), path)
    plain = shutil.copy(path, path.with_name(f"plain{''.join(path.suffixes)}"))  # for ITK on Windows
    for image in (read_image(path), sitk.ReadImage(plain)):
        assert_array_equal(sitk.GetArrayFromImage(image), values, strict=True)
        assert Grid.of(image).matches(grid)
    header = nibabel.load(path).header
    assert_allclose(header.get_qform(), header.get_sform(), atol=2e-3)


def test_a_large_image_is_one_gzip_stream(tmp_path):
    values = np.random.default_rng(0).integers(0, 9, (40, 200, 200)).astype(np.int16)
    write_nifti(sitk.GetImageFromArray(values), tmp_path / "a.nii.gz")
    assert gzip.decompress((tmp_path / "a.nii.gz").read_bytes())[352:] == values.tobytes()
    assert (tmp_path / "a.nii.gz").stat().st_size < values.nbytes / 2


NRRD_HEADER = (
    "NRRD0004\ntype: ushort\ndimension: 4\nspace: left-posterior-superior\nsizes: 36 32 5 4\nendian: little\n"
    "space directions: (1.5,0,0) (0,1.5,0) (0,0,2) none\nkinds: domain domain domain list\nencoding: gzip\n"
)
STORED = VALUES.astype("<u2").tobytes()


@pytest.mark.parametrize(
    ("header", "data"),
    [
        (NRRD_HEADER.replace("little", "BIG"), gzip.compress(VALUES.astype(">u2").tobytes())),
        (NRRD_HEADER + "byte skip: -1\n", gzip.compress(bytes(352) + STORED)),
        (NRRD_HEADER + "line skip: 1\n", b"skip me\n" + gzip.compress(STORED)),
        (NRRD_HEADER + "space:=right-anterior-superior\n", gzip.compress(STORED)),
    ],
    ids=["endian in capitals", "byte skip", "line skip", "a key named space"],
)
@pytest.mark.parametrize("form", ["attached", "detached", "detached in a zip"])
def test_rare_but_legal_nrrd(tmp_path, header, data, form):
    (folder := tmp_path / "in").mkdir()
    if form == "attached":
        (folder / "a.nrrd").write_bytes(header.encode() + b"\n" + data)
    else:
        (folder / "a.nhdr").write_text(header + "data file: voxels.gz\n")
        (folder / "voxels.gz").write_bytes(data)
    exam = read_exam(shutil.make_archive(folder, "zip", folder) if "zip" in form else folder)
    assert_array_equal([sitk.GetArrayFromImage(image) for image in exam.phases], VALUES)
    assert exam.phases[0].TransformIndexToPhysicalPoint((2, 2, 2)) == (3, 3, 4)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("gzip", "bzip2", "bzip2"),
        ("endian", 'space units: "cm" "cm" "cm"\nendian', "other units than mm"),
        ("space directions: (1.5,0,0) (0,1.5,0) (0,0,2) none\n", "", "no voxel size"),
        ("list", "RGBA-color", "colour"),
    ],
)
def test_nrrd_that_itk_would_misread_is_refused(tmp_path, old, new, cause):
    (tmp_path / "a.nrrd").write_bytes(NRRD_HEADER.replace(old, new).encode() + b"\n" + gzip.compress(STORED))
    with pytest.raises(InputError, match=cause):
        read_exam(tmp_path)


@given(sform_code=st.integers(0, 4), qform_code=st.integers(0, 2), unit=st.sampled_from(["mm", "unknown", "micron"]))
def test_a_nifti_lies_where_itk_puts_it(tmp_path_factory, sform_code, qform_code, unit):
    image, path = nibabel.Nifti1Image(VALUES[0].T, None), tmp_path_factory.mktemp("forms") / "a.nii"
    image.set_qform(np.diag([2, 3, 4, 1]), qform_code)
    image.set_sform(TO_RAS * [10, 10, 10, 1], sform_code)
    image.header.set_xyzt_units(unit)
    nibabel.save(image, path)
    assert Grid.of(read_image(path)).matches(Grid.of(sitk.ReadImage(path)))


def test_names_that_only_look_like_other_scans_are_phases(tmp_path):
    phase_files(tmp_path, ["t0.nii", "t1.nii", "t2.nii", "t3.nii"])
    assert_known(read_exam(tmp_path), timed=False)
