"""A reader's edits, the tools that help to draw them, and the projection that can be turned."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import breastdce
from breastdce.analysis import Selection, analyse, region_rows, regions_note
from breastdce.analysis.drawing import lesion_at, parts_of
from breastdce.analysis.phases import PhaseReader
from breastdce.analysis.tissue import Breast
from breastdce.analysis.turntable import Turntable
from breastdce.correction.result import Edit
from breastdce.errors import InputError
from breastdce.job import write_result
from cohorts import visit
from corrections import block_exam, corrected, grid_of

PHANTOM = visit(20, 10)


@cache
def result():
    correction = breastdce.correct(PHANTOM.exam)
    return correction, analyse(correction)


def test_edits_outlast_new_thresholds_and_a_folder_until_it_is_measured_afresh(tmp_path):
    correction, (first, second) = result()[0], result()[1].regions
    own = Selection.cuboid(correction.grid, np.add(first.centre_lps, (0, 0, 20)), 6)
    edits = Edit("rejected", first.voxels), Edit("named", second.voxels, "<b>"), Edit("drawn", own)
    write_result(replace(correction, edits=edits), tmp_path)
    rows = breastdce.measure(tmp_path, settings={"analysis.initial_percent": 30})["analysis"]["regions"]
    assert [(row["rank"], row["name"], row["is_drawn"]) for row in rows] == [(1, "<b>", False), (2, None, True)]
    assert rows[1]["volume_ml"] == round(own.mask.sum() * correction.grid.voxel_ml, 3)
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "(&lt;b&gt;)" in page and "has edited" in page
    assert len(breastdce.measure(tmp_path, afresh=True)["analysis"]["regions"]) == 2
    assert not breastdce.read_result(tmp_path).edits


def test_a_drawn_edit_has_the_figures_of_the_same_tumour_mask():
    correction, mask = result()[0], Selection.segment(PHANTOM.grid, PHANTOM.labels == PHANTOM.lesions[0].label)
    edited, masked = analyse(replace(correction, edits=[Edit("drawn", mask)])), analyse(correction, drawn=[mask])
    assert len(edited.regions) == 2 and edited.tumour.after.volume_ml == masked.tumour.after.volume_ml
    assert region_rows(edited)[0] == breastdce.analysis.figures(masked)["drawn"][0]


def test_a_list_that_the_reader_emptied_does_not_say_that_nothing_was_found():
    correction, found = result()
    emptied = analyse(replace(correction, edits=[Edit("rejected", each.voxels) for each in found.regions]))
    assert not emptied.regions and emptied.tumour is None and "found no region" not in regions_note(emptied)


@given(st.integers(0, 1), st.tuples(*[st.floats(-0.25, 0.25)] * 3))
def test_a_click_anywhere_in_a_lesion_outlines_it(index, offset):
    (correction, found), lesion = result(), PHANTOM.lesions[index]
    signals = PhaseReader(correction, []).kinetic(found.protocol, [0, 1], "after", found.noise)
    voxels = lesion_at(
        lesion.centre_lps + lesion.diameter_mm * np.array(offset), signals, correction.anatomy, correction.grid
    )
    assert voxels.mask.sum() * correction.grid.voxel_ml == pytest.approx(lesion.volume_ml, rel=0.2)


def test_a_lesion_is_split_at_its_neck_and_a_ball_is_not():
    grid = grid_of((24, 24, 44), (1, 1, 1))
    k, j, i = np.indices(grid.shape)
    left, right = ((k - 12) ** 2 + (j - 12) ** 2 + (i - at) ** 2 < 64 for at in (14, 28))
    sizes = [each.mask.sum() for each in parts_of(Selection.segment(grid, left | right), grid)]
    assert sum(sizes) == (left | right).sum() and sizes[0] == pytest.approx(sizes[1], rel=0.05)
    with pytest.raises(InputError, match="no neck"):
        parts_of(Selection.segment(grid, left), grid)


def test_the_worst_spot_is_where_the_lesion_washes_out():
    exam = block_exam((100, 250, 300))
    exam.phases[2][60:64, 20:28, 10:15] = 170
    (region,) = analyse(corrected(exam)).regions
    assert region.curve_type == "washout" and region.worst_curve.signal[:2] == (100, 250)
    assert (
        region.worst_curve.signal[2] < 205 < region.curve.after.signal[2] - 20
        and grid_of().lps_to_index(region.worst_lps)[2] < 63
    )


@settings(max_examples=10)
@given(st.integers(0, 99))
def test_a_pixel_of_the_projection_leads_back_to_its_lesion_from_any_side(seed):
    correction, (first, _) = result()[0], result()[1].regions
    tissue = Breast.of(correction.breast, correction.grid)
    table = Turntable(first.voxels.on(tissue.box) * np.float32(100), tissue)
    picture, pixel = (
        table.projected(Rotation.random(random_state=seed).as_matrix()),
        table.pixel_of(np.array(first.centre_lps)),
    )
    assert picture[tuple(pixel.round().astype(int))] == pytest.approx(100, abs=1)
    assert np.linalg.norm(table.point_at(*pixel) - first.centre_lps) < first.diameter_mm / 2 + 2
    assert table.point_at(-3, 0) is None
