from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import ndimage

import breastdce
import outlines
from breastdce.analysis import analyse
from breastdce.anatomy.finder import find_anatomy
from breastdce.anatomy.outline import with_outline
from breastdce.anatomy.region import BREASTS, Part
from breastdce.errors import InputError
from breastdce.image.grid import Grid
from breastdce.image.pyramid import Pyramid
from breastdce.phantom import TINY, make_phantom

BILATERAL = {"shape": (30, 70, 124), "spacing_mm": (3.0, 2.5, 2.5)}
SAGITTAL = {"shape": (24, 80, 80), "spacing_mm": (4.0, 2.0, 2.0), "plane": "sagittal"}


def anatomy_of(image, laterality=""):
    return find_anatomy(outlines.pyramid(image), laterality=laterality)


def breasts_in(image, laterality=""):
    found = anatomy_of(image, laterality).breasts
    return {side: mask.on(Grid.of(image)) > 0.5 for side, mask in found.sides.items()}


def dice(one, other):
    return 2 * (one & other).sum() / (one.sum() + other.sum())


def position_lps(grid):
    return grid.index_to_lps(np.moveaxis(np.indices(grid.shape), 0, -1))


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize(
    "options",
    [
        BILATERAL,
        BILATERAL | {"fat_suppression": "off", "coil_falloff": 0.6},
        BILATERAL | {"fat_suppression": "failed", "implant": True},
        BILATERAL | {"oblique_degrees": 15, "ghosts": 0.08},
        BILATERAL | {"shape": (1, 70, 124)},
        BILATERAL | {"noise": 0},
        BILATERAL | {"noise": 0.1},
        SAGITTAL | {"breasts": "right", "implant": True},
        SAGITTAL | {"fat_suppression": "off"},
        SAGITTAL | {"shape": (1, 80, 80)},
        TINY | {"breasts": "right"},
    ],
    ids=str,
)
def test_it_finds_each_breast_and_leaves_out_the_chest(seed, options):
    phantom = make_phantom(seed, phases=2, **options)
    sides = phantom.design.sides
    found = breasts_in(phantom.exam.phases[0], sides[0][0].upper() if len(sides) == 1 else "")
    assert tuple(found) == sides
    both, truth = np.logical_or.reduce(list(found.values())), phantom.labels > 0
    assert both[truth].mean() > 0.9
    assert dice(both, truth) > 0.75  # the phantom's labels leave out the fat over the rest of the chest
    for lesion in phantom.lesions:
        assert found[lesion.side][phantom.labels == lesion.label].mean() > 0.98
    pre, post = map(sitk.GetArrayFromImage, phantom.motion_free.phases)
    heart = ndimage.binary_opening(~truth & (post > 2.8 * pre) & (post > 500), np.ones((1, 3, 3)))
    assert not (both & heart).any()


@pytest.mark.parametrize("orientation", ["RAI", "PIR", "SLA"])
def test_sides_do_not_depend_on_how_the_voxels_are_stored(orientation):
    image = make_phantom(phases=2, **BILATERAL).exam.phases[0]
    stored = sitk.DICOMOrient(image, orientation)
    x_mm, usual = position_lps(Grid.of(stored))[..., 0], breasts_in(image)
    found = breasts_in(stored)
    assert x_mm[found["left"]].mean() > 60
    assert x_mm[found["right"]].mean() < -60
    assert found["left"].sum() == pytest.approx(usual["left"].sum(), rel=0.02)


def test_two_breasts_are_told_apart_wherever_the_origin_lies():
    image = make_phantom(phases=2, **BILATERAL).exam.phases[0]
    usual = breasts_in(image)
    image.SetOrigin((500, 0, 0))
    assert_array_equal(breasts_in(image)["right"], usual["right"])


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("table_mm", [-200, -90, 0, 90, 200])
def test_a_single_breast_never_takes_the_other_side_from_the_table(side, table_mm):
    image = make_phantom(phases=2, **SAGITTAL, breasts=side).exam.phases[0]
    image.SetOrigin(np.add(image.GetOrigin(), (table_mm, 0, 0)))
    assert list(breasts_in(image)) in ([[side]] if table_mm == 0 else [[side], ["unknown"]])
    assert list(breasts_in(image, side[0].upper())) == [side]


def test_a_breast_that_points_the_wrong_way_is_found_and_has_no_side():
    phantom = make_phantom(phases=2, **BILATERAL)
    found = anatomy_of(phantom.grid.image(sitk.GetArrayFromImage(phantom.exam.phases[0])[:, ::-1].copy()))
    assert found.mask(BREASTS.values(), phantom.grid)[:, ::-1][phantom.labels > 0].mean() > 0.9
    assert list(found.breasts.sides) == ["unknown"]
    assert "point backwards" in found.notes[0]


def test_after_a_mastectomy_the_other_breast_keeps_its_side():
    phantom = make_phantom(phases=2, **BILATERAL, noise=0)
    x_mm, y_mm, _ = np.moveaxis(position_lps(phantom.grid), -1, 0)
    values = sitk.GetArrayFromImage(phantom.exam.phases[0]) * ~((x_mm < 0) & (y_mm < x_mm**2 / 540 - 9))
    found = breasts_in(phantom.grid.image(values))
    assert found["left"][(phantom.labels > 0) & (x_mm > 20)].mean() > 0.9


def test_breasts_that_reach_the_edge_of_the_field_leave_the_heart_out():
    phantom = make_phantom(phases=3, **BILATERAL, motion_mm=0)
    result = breastdce.correct(replace(phantom.exam, phases=[phase[:, 14:] for phase in phantom.exam.phases]))
    assert not result.anatomy.problem
    assert max(region.voxels.mask.sum() for region in analyse(result).regions) < 1.3 * (phantom.labels == 2).sum()


def test_the_reference_does_not_change_the_anatomy():
    exam = make_phantom(phases=3, **BILATERAL, motion_mm=0).exam
    first, other = (breastdce.correct(exam, reference=index).anatomy.labels.values for index in (0, 1))
    assert (first == other).mean() > 0.995


def test_with_no_outline_nothing_is_found_until_one_is_given():
    phantom = make_phantom(phases=3, shape=(16, 80, 80), spacing_mm=(2.0, 1.5, 1.5), breasts="left", motion_mm=0)
    x, y, z = phantom.grid.lps_to_index(phantom.lesions[0].centre_lps).astype(int)[::-1].tolist()
    crop = np.s_[x - 12 : x + 12, y - 12 : y + 12, max(z - 6, 0) : z + 6]
    exam = replace(phantom.exam, phases=[phase[crop] for phase in phantom.exam.phases])
    result = breastdce.correct(exam)
    found = analyse(result)
    assert "outline of the breasts was not found" in " ".join(result.exam.notes)
    assert (found.regions, found.tumour) == ((), None)
    given = analyse(breastdce.correct(exam, outline=np.ones(result.grid.shape, bool)))
    assert np.linalg.norm(np.subtract(given.regions[0].centre_lps, phantom.lesions[0].centre_lps)) < 3


def test_a_given_outline_replaces_the_breasts_and_keeps_their_sides():
    phantom = make_phantom(phases=2, **BILATERAL)
    found, front = anatomy_of(phantom.exam.phases[0]), position_lps(phantom.grid)[..., 1] < -30
    mask = (phantom.labels > 0) & front
    changed = with_outline(found, phantom.grid.image(mask), phantom.grid)
    assert dice(changed.mask(BREASTS.values(), phantom.grid), mask) > 0.98
    assert position_lps(phantom.grid)[changed.mask([Part.LEFT_BREAST], phantom.grid), 0].min() > 0
    again = with_outline(found, changed.labels.grid.image(changed.labels.values), phantom.grid)
    assert_array_equal(again.labels.values, changed.labels.values)
    with pytest.raises(InputError, match="The outline"):
        with_outline(found, phantom.grid.image(mask & False), phantom.grid)


@pytest.mark.parametrize("seed", [0, 1])
def test_the_nipples_are_found(seed):
    phantom = make_phantom(seed, phases=2, **BILATERAL)
    for side, nipple_lps in anatomy_of(phantom.exam.phases[0]).nipples_lps.items():
        points_lps = position_lps(phantom.grid)[phantom.labels > 0]
        own = points_lps[(points_lps[:, 0] > 0) == (side == "left")]
        assert np.linalg.norm(own[own[:, 1] == own[:, 1].min()].mean(0) - nipple_lps) < 6


@given(
    shape=st.tuples(st.integers(1, 9), st.integers(1, 30), st.integers(1, 30)),
    step_mm=st.floats(0.2, 9),
    filled=st.floats(0, 1),
    offset=st.sampled_from([-5, 0, 5]),
)
def test_any_image_has_a_region(shape, step_mm, filled, offset):
    values = offset + (np.random.default_rng(0).random(shape) < filled).astype(np.float32)
    found = find_anatomy(Pyramid(values, Grid(shape, np.full(3, step_mm), np.zeros(3), np.eye(3)[::-1])))
    assert found.breasts.both.values.any()


def test_real_volumes(real_data):
    cases = list(outlines.single_volumes())
    assert not any(case.anatomy.problem for case in cases)
    assert np.mean([right for case in cases for right in case.before_wall]) >= 0.95
    assert np.mean([right for case in cases for right in case.behind]) >= 0.95
    percents = sorted(case.tumour_percent for case in cases)
    assert percents[0] > 75  # one tumour lies flat on the muscle, as bright as it
    assert percents[1] >= 98
