"""Users' masks, and measuring a result again."""

import json
import shutil
from dataclasses import replace

import nrrd
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from click.testing import CliRunner
from numpy.testing import assert_array_equal

import breastdce
from breastdce import JobOptions
from breastdce.cli import main
from breastdce.image.grid import Grid
from breastdce.image.masks import inside
from breastdce.io.masks import labels_of, read_mask
from breastdce.phantom import TINY, LesionDesign, make_phantom
from breastdce.phantom.scanner import over_grid
from corrections import grid_of

array = sitk.GetArrayFromImage


@pytest.fixture(scope="module")
def phantom():
    return make_phantom(
        3, **TINY | {"phases": 3, "lesions": [LesionDesign("washout", 16), LesionDesign("plateau", 12)]}
    )


@pytest.fixture(scope="module")
def first_result(phantom, tmp_path_factory):
    breastdce.run_job(phantom.exam, folder := tmp_path_factory.mktemp("result") / "out")
    return folder


@pytest.fixture
def out(first_result, tmp_path):
    return shutil.copytree(first_result, tmp_path / "out")


def drawn_on(phantom, phase):
    def labels(at):
        was = phantom.motion.backward(at, phase)
        return sum(label * (lesion.depth_mm(was) > 0) for label, lesion in zip((3, 7), phantom.lesions, strict=True))

    return phantom.grid.image(over_grid(phantom.grid, labels).astype(np.uint8))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_mask_drawn_on_a_later_phase_is_carried_with_each_label_a_lesion(phantom, out, tmp_path):
    sitk.WriteImage(drawn_on(phantom, 2), mask := tmp_path / "mask.nii.gz")
    said = CliRunner().invoke(main, ["measure", str(out), "--tumour-mask", str(mask), "--drawn-on", "2"])
    assert said.exit_code == 0 and "Tumour volume:" in said.output and "Drawn  2" in said.output
    carried, truth = array(sitk.ReadImage(out / "masks" / "tumour.nii.gz")), array(drawn_on(phantom, 0))
    for label in (3, 7):
        assert (
            (carried[truth == label] == label).mean() > 0.85 > (array(drawn_on(phantom, 2))[truth == label] > 0).mean()
        )
    rows = json.loads((out / "summary.json").read_text())["analysis"]["drawn"]
    assert [row["curve_type"] for row in rows] == ["washout", "plateau"]
    assert [row["volume_ml"] for row in rows] == pytest.approx([each.volume_ml for each in phantom.lesions], rel=0.1)


@pytest.mark.parametrize("reference", [0, 1])
def test_measuring_again_gives_what_the_job_gives_with_no_input(phantom, tmp_path, reference):
    places = {"tumour_mask": drawn_on(phantom, 2), "carry": [drawn_on(phantom, 2)], "drawn_on": 2}
    settings, changes = breastdce.Settings(reference=reference), {"analysis.enhancement_percent": 90}
    direct = breastdce.run_job(phantom.exam, tmp_path / "a", JobOptions(settings.changed(changes), **places))
    breastdce.run_job(phantom.exam, tmp_path / "b", JobOptions(settings))
    again = breastdce.measure(tmp_path / "b", settings=changes, **places)
    assert again | {"seconds": 0} == direct | {"seconds": 0}
    for path, content in contents(tmp_path / "a").items():
        if path.parent.name in ("tables", "maps", "masks") or path.name == "report.html":
            assert (tmp_path / "b" / path.relative_to(tmp_path / "a")).read_bytes() == content, path.name


def test_earlier_places_and_settings_stay_until_they_are_dropped(phantom, out):
    point = phantom.lesions[0].centre_lps
    first = breastdce.measure(out, tumour_mask=drawn_on(phantom, 1), drawn_on=1, settings={"analysis.neighbours": 9})
    second = breastdce.measure(out, points_lps=[point])
    assert second["analysis"]["tumour_volume"] == first["analysis"]["tumour_volume"]
    assert breastdce.measure(out, times_s="0, 2:00, 8:00")["options"]["points_lps"] == [list(point)]
    assert breastdce.read_result(out).exam.times_s == [0, 120, 480]
    assert not breastdce.measure(out, afresh=True)["analysis"]["drawn"]
    assert not (out / "masks").exists() and not (out / "tables" / "drawn_lesions.csv").exists()


def test_a_phase_that_the_folder_lacks_has_no_figures_before_correction(phantom, out):
    (out / "maps" / "subtraction_phase_02_before.nii.gz").unlink()
    summary = breastdce.measure(out)
    assert summary["analysis"]["tumour_volume"]["before"]["volume_ml"] is None and "--input" in summary["notes"][-1]
    assert breastdce.measure(out, original=phantom.exam)["analysis"]["tumour_volume"]["before"]["volume_ml"] > 1


def test_a_refusal_changes_nothing(phantom, out):
    before, other = contents(out), replace(phantom.exam, phases=phantom.exam.phases[::-1])
    for asked, cause in (
        ({"points_lps": [(900, 0, 0)]}, "outside the image"),
        ({"settings": {"method": "bayesian"}}, "no setting of the analysis"),
        ({"tumour_mask": drawn_on(phantom, 1), "drawn_on": 3}, "phases are 0 to 2"),
        ({"tumour_mask": out / "maps" / "regions.nii.gz"}, "replace the input"),
        ({"drawn_on": 1}, "no mask is given"),
        ({"original": other}, "other images"),
    ):
        with pytest.raises(breastdce.BreastDCEError, match=cause):
            breastdce.measure(out, **asked)
    assert contents(out) == before


def test_an_edited_result_that_measuring_keeps_is_still_saved_from_a_later_overwrite(phantom, out):
    path = out / "transforms" / "phase_01.tfm"
    path.write_bytes(edited := path.read_bytes().replace(b"1", b"2"))
    breastdce.measure(out)
    breastdce.run_job(phantom.exam, out, overwrite=True)
    assert [each.read_bytes() for each in (out / "changed").iterdir()] == [edited]


GRID = grid_of((10, 12, 14), (2.2, 1.5, 1.5))
ONE, OTHER = np.zeros((2, *GRID.shape), bool)
ONE[[1, 4], 2:6, 3:9], OTHER[4, 4:9, 5:7] = True, True


def on_grid(path):
    return [inside(image, GRID, "") for _, image in labels_of(read_mask(path))]


def items(**attributes):
    item = pydicom.Dataset()
    item.update(attributes)
    return [item]


@pytest.mark.parametrize("kind", ["BINARY", "FRACTIONAL"])
def test_a_dicom_segmentation_with_gaps_overlaps_and_a_wrong_step(tmp_path, kind):
    frames = [(2, 4, OTHER), (1, 4, ONE), (1, 1, ONE)]
    pixels = np.array([mask[k] for _, k, mask in frames], np.uint8)
    (data,) = items(Modality="SEG", SegmentationType=kind, NumberOfFrames=3, Rows=12, Columns=14, SamplesPerPixel=1)
    data.update({"SOPClassUID": pydicom.uid.SegmentationStorage, "SOPInstanceUID": "2.25.1", "PixelRepresentation": 0})
    data.PhotometricInterpretation, data.BitsAllocated = "MONOCHROME2", 1 if kind == "BINARY" else 8
    data.BitsStored, data.PixelData = (
        data.BitsAllocated,
        pydicom.pixels.pack_bits(pixels) if kind == "BINARY" else (200 * pixels + 20).tobytes(),
    )
    data.SharedFunctionalGroupsSequence = items(
        PlaneOrientationSequence=items(ImageOrientationPatient=[1, 0, 0, 0, 1, 0]),
        PixelMeasuresSequence=items(PixelSpacing=[1.5, 1.5], SliceThickness=2),
    )
    data.PerFrameFunctionalGroupsSequence = [
        items(
            PlanePositionSequence=items(ImagePositionPatient=GRID.index_to_lps([k, 0, 0]).round(3).tolist()),
            SegmentIdentificationSequence=items(ReferencedSegmentNumber=number),
        )[0]
        for number, k, _ in frames
    ]
    data.file_meta = pydicom.dataset.FileMetaDataset(items(TransferSyntaxUID=pydicom.uid.ExplicitVRLittleEndian)[0])
    data.save_as(tmp_path / "seg", enforce_file_format=True)
    assert_array_equal(on_grid(tmp_path / "seg"), [ONE, OTHER])


def test_slicers_segmentation_with_overlapping_segments(tmp_path):
    header = {
        "space": "left-posterior-superior",
        "kinds": ["list", "domain", "domain", "domain"],
        "space directions": [[np.nan] * 3, *np.diag(GRID.spacing_mm[::-1])],
        "space origin": GRID.origin_lps,
    }
    nrrd.write(str(tmp_path / "a.seg.nrrd"), np.array([ONE.T, OTHER.T], np.uint8), header)
    assert_array_equal(on_grid(tmp_path / "a.seg.nrrd"), [ONE, OTHER])


@pytest.mark.parametrize(("system", "sign"), [("LPS", 1), ("RAS", -1)])
def test_slicers_box(tmp_path, system, sign):
    centre = GRID.index_to_lps([4, 6, 5.5]) * [sign, sign, 1]
    box = {
        "coordinateSystem": system,
        "center": centre.tolist(),
        "size": [7.5, 3, 2],
        "orientation": [0, 1, 0, 1, 0, 0, 0, 0, -1],
    }
    (tmp_path / "R.mrk.json").write_text(json.dumps({"markups": [box]}))
    assert_array_equal(on_grid(tmp_path / "R.mrk.json"), [OTHER])


def test_a_file_that_is_no_mask_is_refused(tmp_path):
    (tmp_path / "notes.txt").write_text("tumour at two o'clock")
    with pytest.raises(breastdce.BreastDCEError, match="is no NIfTI"):
        read_mask(tmp_path / "notes.txt")


def test_the_collections_own_segmentations(real_data, real_study):
    duke = labels_of(read_mask(real_data / "exams" / "duke-153" / "segmentation.dcm"))
    assert [array(image).sum() for _, image in duke] == [3605, 4099, 23588, 20967, 64296]
    (path,) = real_study("nact-06").glob("**/mask/*.dcm")
    ((_, image),) = labels_of(read_mask(path))
    grid = Grid.of(breastdce.read_exam(real_study("nact-06")).phases[0])
    assert inside(image, grid, "").sum() == np.count_nonzero(pydicom.dcmread(path).pixel_array)
