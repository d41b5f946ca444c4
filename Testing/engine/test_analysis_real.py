"""The analysis and the report on real exams."""

from functools import cache

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from numpy.testing import assert_allclose, assert_array_equal

import breastdce
from breastdce.analysis import Selection, Signals, analyse, percent_enhancement, signal_enhancement_ratio, tumour_volume
from breastdce.image.grid import Grid
from breastdce.report import write_report
from breastdce.settings.analysis import AnalysisSettings
from browser import printed


@pytest.fixture(scope="module")
def real_exam(real_study):
    return cache(lambda name: breastdce.read_exam(real_study(name)))


@pytest.mark.parametrize(("name", "series"), [("ispy1-1002", "3"), ("duke-153", "2, 4, 17")])
def test_the_lesion_is_listed_and_the_report_prints(real_exam, real_data, tmp_path, name, series):
    exam = real_exam(name)
    correction = breastdce.correct(exam)
    analysis = analyse(correction)
    lesion = Selection.segment(correction.grid, sitk.ReadImage(real_data / "exams" / name / "labels.nii.gz") == 2)
    best = max(analysis.regions[:3], key=lambda region: region.voxels.on(lesion.box)[lesion.mask].sum())
    assert best.voxels.on(lesion.box)[lesion.mask].mean() > 0.8
    assert best.voxels.mask.sum() < 2 * lesion.mask.sum()
    assert best.side == "right"
    assert max(region.voxels.mask.sum() for region in analysis.regions) == best.voxels.mask.sum()  # no drift in fat

    write_report(correction, analysis, tmp_path / "report.html")
    pages, pictures = printed(tmp_path / "report.html")
    assert 2 <= len(pages) <= 6
    assert pictures >= 15
    for page in pages:
        assert page.startswith(f"Study date {exam.study.date} Series {series} Study #{exam.study.code}")
        assert exam.study.patient_id not in page
    assert f"{analysis.tumour.after.volume_ml:.2f} ml" in "".join(pages)


def test_the_trials_own_maps_and_volumes_are_reproduced(real_exam, real_study):
    def trial_map(series):
        (folder,) = real_study("ispy1-1002").glob(f"**/{series}.*")
        files = sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder))
        return sitk.GetArrayFromImage(sitk.ReadImage(files)), pydicom.dcmread(files[0])

    exam, (their_ser, header), (their_pe, _) = real_exam("ispy1-1002"), trial_map(31000), trial_map(31001)
    grid, signals = Grid.of(exam.phases[0]), Signals(*map(sitk.GetArrayFromImage, exam.phases))
    pe_threshold, neighbours = (int(item[0x01171019].value) for item in header[0x01171010])
    first, last = (header[tag].value[::-1] for tag in (0x011710A1, 0x011710A2))
    box = Selection.whole(tuple(slice(start, stop + 1) for start, stop in zip(first, last, strict=True)))
    their_ml, their_high_ml = (float(item[0x011710B4].value) for item in header[0x011710B0])

    # The header does not hold the background threshold. The trial's maps show that it was 47; 60 % gives 47.4.
    settings = AnalysisSettings(enhancement_percent=pe_threshold, neighbours=neighbours)
    assert tumour_volume(signals, grid, box, settings).volume_ml == pytest.approx(5.20, abs=0.005)
    ours = tumour_volume(signals, grid, box, settings.changed({"background_percent": 59}))
    assert ours.volume_ml == pytest.approx(their_ml, abs=1e-6)
    assert ours.high_ser_ml == pytest.approx(their_high_ml, abs=4 * grid.voxel_ml)  # four have an SER of exactly 0.9
    assert_array_equal(ours.voxels.on(box.box), their_ser[box.box] > 0)
    assert_array_equal(np.floor(percent_enhancement(signals))[their_pe > 0], their_pe[their_pe > 0])
    assert_allclose(signal_enhancement_ratio(signals).clip(0, 3)[their_ser > 0], their_ser[their_ser > 0], atol=6e-4)


def test_the_maps_of_another_site_are_reproduced(real_exam, real_study):
    def their_map(name):
        (folder,) = real_study("nact-06").glob(f"**/{name}")
        return sitk.GetArrayFromImage(sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder))))

    signals, pe, ser = (
        Signals(*map(sitk.GetArrayFromImage, real_exam("nact-06").phases)),
        *map(their_map, ("image_dce_pe1", "image_dce_ser")),
    )
    assert_array_equal(np.floor(percent_enhancement(signals))[pe > 0], pe[pe > 0])
    assert_allclose(signal_enhancement_ratio(signals).clip(0, 3)[ser > 0], ser[ser > 0], atol=6e-4)


def test_the_real_slice_has_several_baselines_and_a_fast_lesion(real_data):
    analysis = analyse(breastdce.correct(breastdce.read_exam(real_data / "slice" / "dce.nii.gz")))
    assert (analysis.protocol.baselines, analysis.protocol.fat_suppressed, analysis.protocol.gains) == (4, False, ())
    assert analysis.regions[0].diameter_mm == pytest.approx(38, abs=4)
    assert analysis.timing.is_ultrafast and analysis.regions[0].initial_percent > 150
