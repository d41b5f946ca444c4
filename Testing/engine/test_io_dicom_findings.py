"""The overlay, the lesions, their figures and the report, as DICOM."""

import csv
import shutil
import subprocess

import highdicom as hd
import numpy as np
import pydicom
import pytest

from breastdce import JobOptions, measure, run_job
from breastdce.io.dicom.write.lesions import MEASURES
from cohorts import visit
from dicom_studies import write_exam


@pytest.fixture(scope="module", params=[(20,), (20, 10)], ids=["one lesion", "two"])
def phantom(request):
    return visit(*request.param)


@pytest.fixture(scope="module")
def out(tmp_path_factory, phantom):
    home = tmp_path_factory.mktemp("findings")
    for phase in write_exam(home / "in", phantom.exam.phases):
        for path in phase:
            data = pydicom.dcmread(path)
            data.PatientName = "Anonymous"  # highdicom warns of such a name
            data.save_as(path)
    run_job(home / "in", home / "out", JobOptions(dicom=True))
    return home / "out"


def files(out, name):
    return sorted(out.glob(f"dicom/*_{name}/*.dcm"))


def regions(out):
    with (out / "tables/regions.csv").open(encoding="utf-8-sig", newline="") as table:
        return list(csv.DictReader(table))


@pytest.mark.parametrize("name", ["curve_types", "lesions", "measurements", "report"])
def test_each_object_is_valid(out, name):
    said = subprocess.run(["dciodvfy", files(out, name)[0]], capture_output=True, text=True).stderr.splitlines()
    assert said and not [line for line in said if line.startswith(("Error", "Abort"))]


def test_the_segments_lie_on_the_lesions(out, phantom):
    segments = hd.seg.segread(files(out, "lesions")[0])
    assert len(regions(out)) == segments.number_of_segments == len(phantom.lesions)
    for number, (row, lesion) in enumerate(zip(regions(out), phantom.lesions, strict=True), 1):
        volume = segments.get_volume(segment_numbers=[number], combine_segments=True)
        points = volume.map_indices_to_reference(np.argwhere(volume.array))
        assert np.linalg.norm(points.mean(0) - lesion.centre_lps) < 1
        assert len(points) * np.prod(volume.spacing) / 1000 == pytest.approx(float(row["volume_ml"]), rel=0.25)


def test_the_report_has_the_tables_figures(out):
    groups = hd.sr.srread(files(out, "measurements")[0]).content.get_volumetric_roi_measurement_groups()
    for group, row in zip(groups, regions(out), strict=True):
        told = {column: group.get_measurements(name=code) for column, (code, _) in MEASURES.items()}
        assert {column: each[0].value for column, each in told.items() if each} == {
            column: float(row[column]) for column in MEASURES if row[column]
        }
        assert group.referenced_segment.referenced_segment_numbers == [int(row["rank"])]
        assert group.get_qualitative_evaluations()[0].value.meaning == row["curve_type"] == "washout"


def test_the_overlay_is_red_on_a_lesion_that_washes_out(out, phantom):
    depth, *place = np.round(phantom.grid.lps_to_index(phantom.lesions[0].centre_lps)).astype(int)
    red, green, blue = pydicom.dcmread(files(out, "curve_types")[depth]).pixel_array[*place]
    assert red > 200 and green == blue < 80


def test_measuring_again_renews_them(out, phantom, tmp_path):
    shutil.copytree(out, again := tmp_path / "again")
    corners = [np.add(phantom.lesions[0].centre_lps, side) for side in (-20, 0)]
    measure(again, omit_box_lps=corners)
    (report,), (earlier,) = files(again, "measurements"), files(out, "measurements")
    group = hd.sr.srread(report).content.get_volumetric_roi_measurement_groups()[0]
    told_ml = group.get_measurements(name=MEASURES["tumour_volume_ml"][0])[0].value
    assert told_ml == float(regions(again)[0]["tumour_volume_ml"]) < float(regions(out)[0]["tumour_volume_ml"])
    new, old = pydicom.dcmread(report), pydicom.dcmread(earlier)
    assert new.StudyInstanceUID == old.StudyInstanceUID and new.SeriesNumber > old.SeriesNumber
    assert len(list(again.glob("dicom/*/*"))) == len(list(out.glob("dicom/*/*")))
