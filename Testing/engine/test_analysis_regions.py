from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from breastdce.analysis import analyse
from breastdce.anatomy.region import Anatomy, Part
from breastdce.exam import Exam
from breastdce.image.map import Map
from breastdce.settings.analysis import AnalysisSettings
from corrections import corrected, grid_of

GRID = grid_of((60, 110, 100), (1.2, 0.9, 0.9))
X, Y, Z = np.moveaxis(GRID.index_to_lps(np.moveaxis(np.indices(GRID.shape), 0, -1)), -1, 0)
SKIN_Y, WALL_Y = -40, 25  # the breast is the slab between them


def ball(diameter_mm, x=0, y=0, z=0):
    return (X - x) ** 2 + (Y - y) ** 2 + (Z - z) ** 2 <= (diameter_mm / 2) ** 2


def vessel(diameter_mm, x=0):
    return (X - x - 6 * np.sin(Z / 12)) ** 2 + (Y - Z / 4) ** 2 <= (diameter_mm / 2) ** 2


def found(enhancing, percent=150, fat=1.0, noise=3.0, **settings):
    """The regions, as masks, when some voxels of signal 100 enhance in a breast whose signal is `fat` times that."""
    pre = np.where(ndimage.binary_fill_holes(enhancing), 100, 100 * fat) * (Y > SKIN_Y)
    noises = np.random.default_rng(0).normal(0, noise, (2, *GRID.shape))
    exam = Exam(list(map(GRID.image, noises + np.array([pre, pre * (1 + percent / 100 * enhancing)]))))
    parts = np.select(
        [Y < SKIN_Y, Y < WALL_Y, Y < WALL_Y + 12], [Part.AIR, Part.LEFT_BREAST, Part.CHEST_WALL], Part.INSIDE
    )
    correction = replace(corrected(exam), anatomy=Anatomy(Map(GRID, parts.astype(np.uint8), nearest_neighbour=True)))
    whole = tuple(slice(0, count) for count in GRID.shape)
    return [region.voxels.on(whole) for region in analyse(correction, settings=AnalysisSettings(**settings)).regions]


@pytest.mark.parametrize(
    "lesion",
    [ball(4.5), ball(6), ball(10), ball(40), ball(24) & ~ball(19), ball(16, y=WALL_Y), ball(6, y=SKIN_Y + 6)],
    ids=["4.5 mm", "6 mm", "10 mm", "40 mm", "rim", "in the chest wall", "under the skin"],
)
@pytest.mark.parametrize("fat", [0.25, 2.5], ids=["fat suppressed", "bright fat"])
def test_a_lesion_is_found_with_its_volume(lesion, fat):
    (region,) = found(lesion, fat=fat)
    assert (region & lesion).sum() > 0.75 * max(lesion.sum(), region.sum())


@pytest.mark.parametrize(
    "other",
    [ball(2.5), vessel(1.5), vessel(3), vessel(2) | vessel(2, x=3), Y < SKIN_Y + 2.5, ball(40, y=WALL_Y + 18)],
    ids=["speck", "thin vessel", "thick vessel", "artery and vein", "skin", "heart"],
)
def test_other_things_that_enhance_are_not_listed(other):
    assert found(other, percent=250, fat=0.25) == []


def test_a_mass_is_parted_from_its_vessel_and_ranked_above_a_smaller_one():
    first, second = found(ball(8, x=-25) | ball(14) | vessel(2.5))
    assert first[ball(14)].all()
    assert not first[~ball(30)].any()
    assert second[ball(8, x=-25)].mean() > 0.95


def test_two_masses_that_touch_are_two_regions():
    assert len(found(ball(14, x=-7.2) | ball(14, x=7.2) | ball(4))) == 2


@pytest.mark.parametrize("strength", [0.6, 1])
def test_vessels_do_not_join_two_distant_masses_into_one(strength):
    tubes = np.minimum((np.abs(Y) - 3) ** 2 + Z**2, (np.abs(Z) - 3) ** 2 + Y**2) <= 1.5**2
    enhancing = np.maximum(ball(22, x=-20) | ball(11, x=20), strength * tubes * (np.abs(X) < 15))
    larger, smaller = found(enhancing, percent=250, fat=0.25)
    assert not larger[X > 5].any()
    assert smaller[ball(11, x=20)].mean() > 0.9


def test_thresholds_are_settings():
    assert found(ball(10), percent=40) == []
    assert len(found(ball(10), percent=40, initial_percent=30)) == 1
    assert found(ball(10), region_width_mm=12) == []


def test_heavy_noise_makes_no_region_and_hides_no_mass():
    assert found(ball(0), noise=25) == []
    assert len(found(ball(12), noise=25)) == 1


def test_a_single_slice_has_regions_but_no_tumour_volume():
    grid, enhancing = grid_of((1, 110, 100), (3, 0.9, 0.9)), (ball(9, x=20) | (np.abs(X + 20) < 1))[30:31]
    analysis = analyse(corrected(Exam([grid.image(100.0 + rise * enhancing) for rise in (0, 150, 150)])))
    assert [(region.side, region.curve_type) for region in analysis.regions] == [("left", "plateau")]
    assert analysis.tumour is None
