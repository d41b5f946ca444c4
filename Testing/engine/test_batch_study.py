"""A study's masks, boxes and visits go in, and its tables and dataset come out."""

import csv
from types import SimpleNamespace

import numpy as np
import pytest
import SimpleITK as sitk
from click.testing import CliRunner
from distributed import Client

from breastdce import JobOptions, Settings, job, read_result, run_batch
from breastdce.cli import main
from breastdce.image.grid import Grid
from breastdce.io import write_nifti
from cohorts import save_3d, tiny, two_visits, visit, with_hopeless_last_phase


def table(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def ball(grid, centre_lps, radius_mm):
    points = grid.index_to_lps(np.moveaxis(np.indices(grid.shape), 0, -1).reshape(-1, 3))
    return grid.image((np.linalg.norm(points - centre_lps, axis=1) < radius_mm).reshape(grid.shape).astype(np.uint8))


def centre_of(mask):
    return Grid.of(mask).index_to_lps(np.argwhere(sitk.GetArrayFromImage(mask)).mean(0))


@pytest.fixture(scope="module")
def client():
    """Its worker is in this process."""
    local = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with Client(processes=False, n_workers=1, threads_per_worker=1, set_as_default=False, **local) as own:
        yield own


@pytest.fixture(scope="module")
def collection(tmp_path_factory):
    """Laid out as MAMA-MIA is. The last case has no mask."""
    home, phantom = tmp_path_factory.mktemp("collection"), tiny()
    (masks := home / "segmentations/expert").mkdir(parents=True)
    cases = {"DUKE_001": phantom.exam.phases, "ISPY2_02": with_hopeless_last_phase(), "NACT_03": phantom.exam.phases}
    for case, phases in cases.items():
        (home / "images" / case).mkdir(parents=True)
        for index, image in enumerate(phases):
            write_nifti(image, home / f"images/{case}/{case}_{index:04}.nii.gz")
    for case in list(cases)[:2]:
        write_nifti(ball(phantom.grid, phantom.lesions[0].centre_lps, 12), masks / f"{case.lower()}.nii.gz")
    words = [
        "batch",
        home / "images",
        "-o",
        home / "out",
        "--masks",
        masks,
        "--drawn-on",
        1,
        "--dataset",
        "--workers",
        1,
    ]
    return SimpleNamespace(home=home, masks=masks, out=home / "out", run=CliRunner().invoke(main, map(str, words)))


def test_one_command_gives_the_table_and_the_dataset(collection):
    out = collection.out
    exams = {row["exam"]: row for row in table(out / "cohort.csv")}
    assert [row["status"] for row in exams.values()] == ["failed", "unreliable", "corrected"]
    assert "no files named for NACT_03" in exams["NACT_03"]["message"]
    for top, case in (("dataset", "DUKE_001"), ("dataset-unreliable", "ISPY2_02")):
        assert {path.relative_to(out / top).as_posix() for path in (out / top).rglob("*.gz")} == {
            *(f"images/{case}/{case}_{index:04}.nii.gz" for index in range(3)),
            *(f"{kind}/{case}.nii.gz" for kind in ("masks", "anatomy")),
        }
    result = read_result(out / exams["DUKE_001"]["folder"])
    written = sitk.ReadImage(out / "dataset/images/DUKE_001/DUKE_001_0002.nii.gz")
    assert sitk.Hash(written) == sitk.Hash(result.exam.phases[2])
    carried, anatomy = (sitk.ReadImage(out / f"dataset/{kind}/DUKE_001.nii.gz") for kind in ("masks", "anatomy"))
    assert all(Grid.of(each).matches(result.grid) for each in (carried, anatomy))
    here, there = (centre_of(each) for each in (carried, sitk.ReadImage(collection.masks / "duke_001.nii.gz")))
    assert np.linalg.norm(result.phases[1].motion.to_itk().TransformPoint(here) - there) < 0.5
    assert np.linalg.norm(here - there) > 1
    (row,) = [each for each in table(out / "lesions.csv") if (each["exam"], each["kind"]) == ("DUKE_001", "drawn")]
    assert row["tumour_volume_ml"] == exams["DUKE_001"]["tumour_volume_ml"] and float(row["tumour_volume_ml"]) > 0
    assert row["verdict"] == "corrected" and row["thresholds"]
    assert (out / "index.html").read_text("utf-8").count("thumbnail.jpg") == 2


def test_other_thresholds_measure_again_without_registering(collection, client, monkeypatch):
    monkeypatch.setattr(job, "correct", None)
    options = JobOptions(Settings().changed({"analysis.enhancement_percent": 20}))
    study = {"masks": collection.masks, "drawn_on": 1, "dataset": True, "scheduler": client}
    cohort = run_batch(collection.home / "images", collection.out, options, **study)
    assert [exam.status for exam in cohort.exams] == ["failed", "unreliable", "corrected"] and not cohort.reused
    assert {float(row["set_enhancement_percent"]) for row in table(collection.out / "lesions.csv")} == {20}
    assert run_batch(collection.home / "images", collection.out, options, **study).reused == 2


def test_a_list_gives_a_box_and_an_earlier_visit(tmp_path, client):
    for name, exam in zip("ab", two_visits(), strict=True):
        save_3d(tmp_path / name, exam.phases)
    box = ",".join(f"{at:.1f}" for side in (-7, 7) for at in np.add(visit(20, 10).lesions[1].centre_lps, side))
    (tmp_path / "list.csv").write_text(f"Case;Path;Box;Earlier visit\nfirst;a;{box};\nnext;b;;FIRST\n")
    run_batch(tmp_path / "list.csv", tmp_path / "out", scheduler=client)
    exams = {row["exam"]: row for row in table(tmp_path / "out/cohort.csv")}
    assert float(exams["first"]["tumour_volume_ml"]) == pytest.approx(np.pi / 6, rel=0.25)
    assert float(exams["next"]["tumour_volume_change_percent"]) == -100
    changes = [(row["exam"], row["earlier"], row["status"]) for row in table(tmp_path / "out/changes.csv")]
    assert changes == [("next", "box 1", "vanished"), ("next", "region 1", "paired")]
