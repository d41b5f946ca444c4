"""Missing and damaged files get a message that names the cause, and never shift or lose a phase."""

import numpy as np
import pytest
import SimpleITK as sitk
from numpy.testing import assert_allclose, assert_array_equal

from breastdce.errors import InputError
from breastdce.io import inspect, read_exam
from scanners import GRID, TIMES_S, VALUES, Form, assert_known, images_of, save
from scanners.checks import noted, refusal
from scanners.forms import (
    another_series,
)


@pytest.mark.parametrize(
    "form",
    [
        Form(),
        Form(layout="one_series", clock="per_slice"),
        Form("philips", "pre_apart", numbering="arbitrary"),
        Form(layout="one_series", clock="absent"),
        Form(layout="one_series", clock="absent", numbering="by_position"),
        Form(layout="one_series", packing="file_per_series"),
    ],
)
@pytest.mark.parametrize(("phase", "k"), [(0, 0), (1, 4), (2, 0), (2, 2), (3, 4)])
def test_a_missing_slice_is_named_and_shifts_nothing(tmp_path, form, phase, k):
    save(tmp_path, [image for image in images_of(form) if (image.phase, image.k) != (phase, k)], form)
    position = GRID.index_to_lps([k, 0, 0])[2]
    refusal(tmp_path, rf"Phase {phase} .*4 of its 5 slices; missing.*slice {k + 1} \(position {position:.1f} mm\)")
    timed = form.is_timed and not (form.clock == "per_slice" and k == 0)
    exam = read_exam(tmp_path, drop=[phase], times_s=None if timed else TIMES_S)
    assert_known(exam, [other for other in range(4) if other != phase])


def test_filling_interpolates_a_gap_and_invents_no_end(tmp_path):
    save(tmp_path, [image for image in images_of(Form()) if (image.phase, image.k) not in [(1, 2), (2, 0)]])
    exam = read_exam(tmp_path, fill_missing=True)
    assert_allclose(sitk.GetArrayFromImage(exam.phases[1])[2], VALUES[1, [1, 3]].mean(0), atol=0.5)
    assert_array_equal(sitk.GetArrayFromImage(exam.phases[2]), VALUES[2, 1:])
    assert_allclose(exam.phases[2].GetOrigin(), GRID.index_to_lps([1, 0, 0]), atol=1e-4)
    assert noted(exam, "Phase 1 .*filled")


def test_a_slice_missing_from_every_phase_is_still_a_gap(tmp_path):
    save(tmp_path, [image for image in images_of(Form()) if image.k != 1])
    refusal(tmp_path, "Phase 0 .*slice 2 ")


@pytest.mark.parametrize("syntax", ["explicit", "jpeg_2000"])
@pytest.mark.parametrize("length", [0, 200, 700, -40])
def test_a_truncated_slice(tmp_path, syntax, length):
    form = Form(layout="one_series", syntax=syntax)
    path = save(tmp_path, images_of(form), form)[-1]
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(InputError, match=r"Phase 3 .*(truncated|unreadable).*slice 5 .*drop=3"):
        read_exam(tmp_path)


@pytest.mark.parametrize("form", [Form(), Form("ge", "one_series", clock="per_slice"), Form(packing="file_per_volume")])
def test_a_short_last_phase_is_left_out(tmp_path, form):
    save(tmp_path, [image for image in images_of(form) if image.phase < 3 or image.k < 2], form)
    exam = read_exam(tmp_path)
    assert_known(exam, (0, 1, 2))
    assert noted(exam, "last phase was left out")


def test_a_damaged_file_that_may_be_a_whole_phase_stops_the_reading(tmp_path):
    form = Form(packing="file_per_volume")
    path = save(tmp_path, images_of(form), form)[0]
    path.write_bytes(path.read_bytes()[:400])
    refusal(tmp_path, "may hold a phase")


@pytest.mark.parametrize("name", ["IM{}", "{}f3a9c{}", "1.2.840.{}", "dyn {}"])
@pytest.mark.parametrize("kept", [132, 5000, None], ids=["marker", "header", "all"])
@pytest.mark.parametrize("phase", [0, 3])
def test_so_does_one_that_no_longer_looks_like_dicom(tmp_path, name, kept, phase):
    form, words = Form(packing="file_per_volume"), ["pre", "early", "middle", "late"]
    for number, path in enumerate(dict.fromkeys(save(tmp_path, images_of(form), form))):
        content = bytearray(path.read_bytes())
        if number == phase:
            content[:kept] = np.random.default_rng(phase).bytes(len(content[:kept]))
        path.unlink()
        path.with_name(name.format(words[number] if "dyn" in name else number, 7 * number)).write_bytes(content)
    refusal(tmp_path, "1 DICOM file could not be read.*may hold a phase")


@pytest.mark.parametrize("length", [0, 300])
def test_so_does_a_series_of_which_every_file_is_cut_off(tmp_path, length):
    for path in save(tmp_path, images_of(Form()))[:5]:
        path.write_bytes(path.read_bytes()[:length])
    refusal(tmp_path, "5 DICOM files could not be read.*may hold a phase")


def test_other_files_beside_whole_phases_are_no_loss(tmp_path):
    form = Form(packing="file_per_volume")
    first = save(tmp_path, images_of(form), form)[0]
    for name, size in {"letter.pdf": first.stat().st_size, "README": 90, "LOCKFILE": 0, f"._{first.name}": 99}.items():
        first.with_name(name).write_bytes(b"x" * size)
    first.with_name("LATEST").symlink_to("nowhere")
    assert_known(read_exam(tmp_path))
    assert inspect(tmp_path).skipped_files == 4 + first.with_name("LATEST").is_symlink()  # Wine makes no links


def test_stray_files_are_counted(tmp_path):
    folder = tmp_path / "Étude 1, 乳腺"
    first = save(folder, images_of(Form()))[0]
    for name, content in {
        "._I1": b"\0\5\26\7" * 99,
        "Thumbs.db": b"",
        "DICOMDIR": b"\x08\0 junk",
        "a.zip": b"?",
    }.items():
        (folder / name).write_bytes(content)
    (folder / "half.dcm").write_bytes(first.read_bytes()[:300])
    (folder / "earlier result").mkdir()
    (folder / "earlier result" / ".breastdce.json").touch()
    save(folder / "earlier result", another_series(images_of(Form()), 70))
    assert_known(read_exam(folder / "DICOMDIR"))
    assert inspect(folder).skipped_files == 3
    assert noted(inspect(folder), "1 DICOM file could not be read")
