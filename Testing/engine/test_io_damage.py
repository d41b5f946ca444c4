"""Seeded damage: each input reads correctly or raises our own error. And the stated limits."""

import gzip
import random
import struct
import subprocess
import sys
import zipfile
from contextlib import suppress
from types import SimpleNamespace

import numpy as np
import pytest
import SimpleITK as sitk

from breastdce._runtime import limits
from breastdce.errors import InputError
from breastdce.io import inspect, read_exam, write_nifti
from scanners import GRID, SYNTAXES, VALUES, Form, assert_known, images_of, save, write_study

TRIALS = 8


def cut(data, chance):
    return data[: chance.randrange(len(data))]


def garbled(data, chance):
    """Half of the time in the header, which is the smaller part of a file."""
    start = chance.randrange(chance.choice([min(1400, len(data)), len(data)]))
    run = chance.choice([chance.randbytes(chance.randint(1, 8)), bytes(40), b"\xff" * 4])
    return (data[:start] + run + data[start + len(run) :])[: len(data)]


def each_damaged(paths, damage, seed):
    chance = random.Random(seed)
    for _ in range(TRIALS):
        path = chance.choice(paths)
        sound = path.read_bytes()
        path.write_bytes(damage(sound, chance))
        yield
        path.write_bytes(sound)


@pytest.mark.parametrize("packing", ["classic", "file_per_volume"])
@pytest.mark.parametrize("syntax", SYNTAXES)
def test_damaged_dicom(tmp_path, syntax, packing):
    form = Form("philips", "pre_apart", packing, syntax=syntax)
    paths = save(tmp_path, images_of(form), form)
    for _ in each_damaged(paths, cut, syntax + packing):
        with suppress(InputError):
            assert_known(read_exam(tmp_path))
    for _ in each_damaged(paths, garbled, syntax + packing):  # DICOM has no checksum, so a value may change unseen
        with suppress(InputError):
            exam = read_exam(tmp_path)
            assert {image.GetSize() for image in exam.phases} == {GRID.shape[::-1]}
            assert len(exam.phases) == 4 or exam.notes


@pytest.mark.parametrize(
    ("syntax", "sound", "broken"),
    [
        ("jpeg_lossless", b"\xff\xc4", b"\xff\x00"),
        ("jpeg_lossless", b"\x28\0\0\1US\2\0\x10", b"\x28\0\0\1US\2\0\x20"),
        ("jpeg_ls", b"\x28\0\x10\0US\2\0\x20", b"\x28\0\x10\0US\2\0\x40"),
        ("jpeg_ls", b"\x28\0\x10\0US\2\0\x20", b"\x28\0\x10\0US\2\0\x10"),
    ],
)
def test_compressed_data_that_would_crash_or_fool_a_decoder(tmp_path, syntax, sound, broken):
    for path in save(tmp_path, images_of(Form())[:10], Form(syntax=syntax)):
        path.write_bytes(path.read_bytes().replace(sound, broken, 1))
    with pytest.raises(InputError, match="Phase 0 has a damaged"):
        read_exam(tmp_path)


@pytest.mark.parametrize("damage", [cut, garbled])
def test_a_damaged_zip(tmp_path, damage):
    path = write_study(tmp_path / "study", Form(zipped=True))
    for _ in each_damaged([path], damage, 0):
        with suppress(InputError):
            assert_known(read_exam(path))


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz", "a.nrrd", "a.mha"])
def test_damaged_volume_files(tmp_path, name):
    path = tmp_path / name
    sitk.WriteImage(sitk.JoinSeries([GRID.image(values) for values in VALUES]), path, useCompression=True)
    for seed in range(4):
        for _ in each_damaged([path], cut, seed):
            with suppress(InputError):
                assert_known(read_exam(path), timed=False)
        for _ in each_damaged([path], garbled, seed):
            with suppress(InputError):
                exam = read_exam(path)
                assert name == "a.nii" or np.array_equal([sitk.GetArrayFromImage(i) for i in exam.phases], VALUES)


@pytest.mark.parametrize(
    ("dim", "pattern"),
    [
        ((5000, 9, 9, 2), "limit of 4096"),
        ((2048, 2048, 2048, 2), "536,870,912"),
        ((9, 9, 9, 1001), "limit of 1000"),
        ((1024, 1024, 512, 1000), "GB of memory"),
    ],
)
def test_a_header_that_claims_too_much(tmp_path, dim, pattern):
    path = tmp_path / "a.nii"
    write_nifti(GRID.image(VALUES[0]), path)
    data = bytearray(path.read_bytes())
    struct.pack_into("<5h", data, 40, 4, *dim)
    path.write_bytes(gzip.compress(data))
    with pytest.raises(InputError, match=pattern):
        read_exam(path)


def test_dicom_that_claims_too_much(tmp_path):
    for path in save(tmp_path, images_of(Form()), Form(syntax="rle")):
        path.write_bytes(path.read_bytes().replace(b"\x28\0\x10\0US\2\0\x20\0", b"\x28\0\x10\0US\2\0\xff\xff"))
    with pytest.raises(InputError, match="limit of 4096"):
        read_exam(tmp_path)


def test_file_count_and_zip_size(tmp_path, monkeypatch):
    path = write_study(tmp_path / "study", Form(zipped=True))
    monkeypatch.setattr(limits, "MOST_FILES", 19)
    with pytest.raises(InputError, match="more than 19 files"):
        inspect(path)
    monkeypatch.setattr(limits, "MOST_UNPACKED_ZIP_BYTES", 1000)
    with pytest.raises(InputError, match="The zip unpacks to"):
        inspect(path)


def test_a_containers_share_of_memory_counts(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "CONTROL_GROUP", tmp_path)
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=500 * limits.GB))
    (tmp_path / "memory.max").write_text("max\n")
    limits.check_memory(100 * limits.GB, "This")
    (tmp_path / "memory.max").write_text(f"{100 * limits.GB}\n")
    with pytest.raises(InputError, match=r"This needs about 100\.0 GB of memory"):
        limits.check_memory(100 * limits.GB, "This")


def test_a_zip_writes_nothing_whatever_its_members_are_called(tmp_path):
    paths = save(tmp_path / "study", images_of(Form()))
    (tmp_path / "in").mkdir()
    with zipfile.ZipFile(tmp_path / "in" / "a.zip", "w") as archive:
        for number, path in enumerate(paths):
            archive.writestr(["../{}", f"{tmp_path}/{{}}", "a/../../{}"][number % 3].format(number), path.read_bytes())
    before = sorted(tmp_path.rglob("*"))
    assert_known(read_exam(tmp_path / "in" / "a.zip"))
    assert sorted(tmp_path.rglob("*")) == before


def test_headers_need_only_what_slicer_ships(tmp_path):
    write_study(tmp_path)
    script = (
        "import sys; sys.modules.update(dict.fromkeys(['numba', 'skimage', 'psutil', 'gdcm', 'nibabel', 'nrrd']));"
        "from breastdce import io; print(len(io.inspect(sys.argv[1]).phases))"
    )
    assert subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True, text=True).stdout == "4\n"


@pytest.mark.parametrize(("syntax", "damage"), [("jpeg_lossless", b"\xff\xd9" * 4), ("rle", b"\x81\x07" * 120)])
def test_a_decoders_warning_is_an_error(tmp_path, syntax, damage):
    path = save(tmp_path, images_of(Form())[:10], Form(syntax=syntax))[0]
    content = path.read_bytes()
    path.write_bytes(content[:-300] + damage + content[len(damage) - 300 :])
    with pytest.raises(InputError, match="Phase 0 has a damaged"):
        read_exam(tmp_path)
