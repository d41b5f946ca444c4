import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import ndimage

from breastdce.anatomy.finder import find_breast
from breastdce.image.grid import Grid
from breastdce.image.pyramid import Pyramid
from breastdce.phantom import TINY, make_phantom

BILATERAL = {"shape": (30, 70, 124), "spacing_mm": (3.0, 2.5, 2.5)}
SAGITTAL = {"shape": (24, 80, 80), "spacing_mm": (4.0, 2.0, 2.0), "plane": "sagittal"}


def breasts_in(image):
    grid = Grid.of(image)
    found = find_breast(Pyramid(sitk.GetArrayFromImage(image), grid))
    return {side: mask.on(grid) > 0.5 for side, mask in found.sides.items()}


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
        SAGITTAL | {"breasts": "right", "implant": True},
        SAGITTAL | {"fat_suppression": "off"},
        SAGITTAL | {"shape": (1, 80, 80)},
        TINY | {"breasts": "right"},
    ],
    ids=str,
)
def test_it_finds_each_breast_and_leaves_out_the_chest(seed, options):
    phantom = make_phantom(seed, phases=2, **options)
    found, truth = breasts_in(phantom.exam.phases[0]), phantom.labels > 0
    assert tuple(found) == phantom.design.sides
    both = np.logical_or.reduce(list(found.values()))
    assert dice(both, truth) > 0.88
    for lesion in phantom.lesions:
        assert found[lesion.side][phantom.labels == lesion.label].mean() > 0.98
    pre, post = map(sitk.GetArrayFromImage, phantom.motion_free.phases)
    heart = ~truth & (post > 2.8 * pre) & (post > 500)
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


def test_a_breast_that_points_the_wrong_way_is_kept():
    phantom = make_phantom(phases=2, **BILATERAL)
    flipped = phantom.grid.image(sitk.GetArrayFromImage(phantom.exam.phases[0])[:, ::-1].copy())
    both = np.logical_or.reduce(list(breasts_in(flipped).values()))
    assert both[:, ::-1][phantom.labels > 0].mean() > 0.95


def test_a_textured_block_is_all_tissue():
    values = 300 + 400 * ndimage.gaussian_filter(np.random.default_rng(0).standard_normal((20, 40, 40)), 2)
    (mask,) = breasts_in(sitk.GetImageFromArray(values)).values()
    assert mask.all()


@given(
    shape=st.tuples(st.integers(1, 9), st.integers(1, 30), st.integers(1, 30)),
    step_mm=st.floats(0.2, 9),
    filled=st.floats(0, 1),
    offset=st.sampled_from([-5, 0, 5]),
)
def test_any_image_has_a_region(shape, step_mm, filled, offset):
    values = offset + (np.random.default_rng(0).random(shape) < filled).astype(np.float32)
    found = find_breast(Pyramid(values, Grid(shape, np.full(3, step_mm), np.zeros(3), np.eye(3)[::-1])))
    assert all(mask.values.any() for mask in found.sides.values())


@pytest.mark.parametrize(
    ("name", "sides"),
    [
        ("axial-fatty", ["right"]),
        ("axial-thick", ["left", "right"]),
        ("sagittal-dense", ["right"]),
        ("sagittal-large-tumour", ["right"]),
    ],
)
def test_real_anatomy(real_data, name, sides):
    found = breasts_in(sitk.ReadImage(real_data / "anatomies" / name / "pre.nii.gz"))
    labels = sitk.GetArrayFromImage(sitk.ReadImage(real_data / "anatomies" / name / "labels.nii.gz"))
    assert list(found) == sides
    assert dice(np.logical_or.reduce(list(found.values())), labels > 0) > 0.78  # the labels end at a flat plane
    assert found["right"][labels == 2].mean() > 0.98
