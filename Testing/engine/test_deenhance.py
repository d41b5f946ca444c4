from functools import cache
from itertools import pairwise

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st

import breastdce
from breastdce import BreastDCEError, Cancelled, Settings
from breastdce.image.grid import Grid
from breastdce.image.pyramid import Level, Pyramid
from breastdce.phantom import TINY, make_phantom
from breastdce.progress import Progress
from breastdce.registration.deenhance import recipe as deenhance
from breastdce.registration.deenhance.enhancement import estimate_enhancement, k_means
from breastdce.transform.warp import sample

SLICE = {"shape": (1, 128, 160), "spacing_mm": (2.0, 1.2, 1.2)}


@cache
def phantom(**options):
    return make_phantom(3, **TINY | {"phases": 2} | options)


def arrays(case):
    return [sitk.GetArrayFromImage(phase).astype(np.float32) for phase in case.exam.phases]


def settings(**changes):
    return Settings(method="deenhance").changed({f"deenhance.{name}": value for name, value in changes.items()})


def register(case, pre=None, post=None, region=None, **changes):
    pair = (own if given is None else given for own, given in zip(arrays(case), (pre, post), strict=True))
    return breastdce.register(*pair, settings=settings(**changes), spacing=case.grid.spacing_mm, region=region)


def breast(case):
    return (case.labels > 0) & case.in_view(1)


def disc_pair(uptake):
    """A noisy slab of tissue in air, and a disc inside it that enhances."""
    rng, (j, i) = np.random.default_rng(0), np.indices((90, 100))
    tissue, disc = (i > 20)[None], (np.hypot(j - 45, i - 60) < 14)[None]
    pre, post = (
        np.abs(200 * tissue * gain + rng.normal(0, 10, tissue.shape)).astype(np.float32)
        for gain in (1, 1 + uptake * disc)
    )
    grid = Grid(pre.shape, np.array([1, 0.5, 0.5]), np.zeros(3), np.eye(3))
    return Level(grid, pre, np.ones_like(pre)), post, tissue, disc


def test_k_means_finds_a_rare_bright_cluster():
    rng = np.random.default_rng(0)
    values = np.concatenate([rng.normal(0, 0.01, 50_000), rng.normal(1, 0.01, 3000), rng.normal(3, 0.01, 40)])
    assert k_means(values, 3) == pytest.approx([0, 1, 3], abs=0.02)


@given(st.lists(st.floats(-0.875, 9, width=32), min_size=1, max_size=200), st.integers(2, 20))
def test_k_means_centres_ascend_within_the_values(values, count):
    centres = k_means(np.float32(values), count)
    assert 1 <= len(centres) <= count
    assert np.all(np.diff(centres) >= 0)
    assert min(values) <= centres[0] <= centres[-1] <= max(values)


def test_the_cuts_remove_noise_keep_the_edge_and_leave_air_alone():
    pre, post, tissue, disc = disc_pair(1.5)
    found = estimate_enhancement(pre, post, Settings().deenhance, Progress(), slicewise=True, sweeps=2)
    eta = found.eta()
    assert np.array_equal((eta > 0.75) & tissue, disc)
    assert eta[disc].mean() == pytest.approx(1.5, abs=0.05)
    assert eta[tissue & ~disc].std() < 0.1 * found.observed[tissue & ~disc].std()
    assert not eta[..., :14].any()


def test_signal_that_appears_in_air_is_not_uptake():
    pre, post, _, _ = disc_pair(1.5)
    post[:, :, :10] = 5000
    eta = estimate_enhancement(pre, post, Settings().deenhance, Progress(), slicewise=True, sweeps=1).eta()
    assert not eta[..., :10].any()
    assert eta.max() < 2


def test_slices_do_not_share_their_labels():
    pre, post, _, disc = disc_pair(0.3)
    grid = Grid((3, 90, 100), np.array([0.05, 0.5, 0.5]), np.zeros(3), np.eye(3))
    stack = Level(grid, np.repeat(pre.values, 3, 0), np.ones(grid.shape, np.float32))
    posts = np.concatenate([pre.values, post, pre.values])
    apart, joined = (
        estimate_enhancement(stack, posts, Settings().deenhance, Progress(), slicewise=slicewise, sweeps=2).eta()
        for slicewise in (True, False)
    )
    assert apart[:, disc[0]].mean(1) == pytest.approx([0, 0.3, 0], abs=0.04)
    assert np.abs(joined[1, disc[0]]).max() < 0.05


@pytest.mark.parametrize("options", [{}, {"oblique_degrees": 20}, {"motion_mm": 15}, {"fat_suppression": "off"}, SLICE])
def test_known_motion_is_found_without_folding(options):
    case = phantom(**options)
    motion = breastdce.register(*case.exam.phases, "deenhance").motion
    assert case.errors_mm(motion).mean() < 0.4
    assert motion.volume_ratio(case.grid).min() > 0


def test_deenhancing_beats_nmi_alone_where_uptake_is_uneven():
    case = phantom(**SLICE)
    post = arrays(case)[1] * (1 + 0.3 * np.sin(np.arange(case.grid.shape[2], dtype=np.float32) / 12))  # uneven uptake
    alone, ours = (case.errors_mm(register(case, post=post, rounds=rounds).motion).mean() for rounds in (0, 4))
    assert ours < 0.85 * alone


def test_the_deenhanced_image_looks_like_the_pre_contrast_one():
    case = phantom()
    (pre, _), pair, lesions = arrays(case), register(case), case.labels > 1
    assert sitk.GetArrayFromImage(pair.corrected)[lesions].mean() > 1.5 * pre[lesions].mean()
    assert sitk.GetArrayFromImage(pair.deenhanced)[lesions].mean() == pytest.approx(pre[lesions].mean(), rel=0.1)
    assert len(np.unique(pair.enhancement.values)) <= 15 + 1  # and 0, in air
    assert len(np.unique(register(case, levels=4).enhancement.values)) <= 4 + 1


@pytest.mark.parametrize("coarse_only", [False, True])
def test_it_works_with_the_enhanced_image_fixed(coarse_only):
    case = phantom()
    pre, post = (Pyramid(values, case.grid) for values in arrays(case))
    found = deenhance.estimate(post, pre, Settings(), Progress(), coarse_only=coarse_only)
    forward_mm = case.displacement_mm(1)[:, breast(case)]
    ends = np.float32(np.nonzero(breast(case)) + forward_mm / case.grid.spacing_mm[:, None])
    backward_mm = [sample(part, ends) for part in found.motion.on(case.grid)]
    assert np.linalg.norm(forward_mm + backward_mm, axis=0).mean() < 0.4
    if not coarse_only:
        assert -1 < found.enhancement.values.min() < -0.5


def test_the_papers_spline_has_13_linear_control_points():
    case = phantom(**SLICE)
    motion = register(case, degree=1, control_points=13).motion
    assert motion.coefficients.shape == (3, 1, 13, 13)
    assert case.errors_mm(motion).mean() < 0.4


def test_too_few_control_points_are_refused():
    with pytest.raises(BreastDCEError, match="at least 4 control points"):
        register(phantom(), control_points=3)


def test_slice_by_slice_follows_each_slice_on_its_own():
    pre, post = arrays(phantom(**SLICE, motion_mm=0))
    shifts = [-3, 0, 2]
    posts = np.concatenate([np.roll(post, shift, 1) for shift in shifts])
    motion = breastdce.register(np.repeat(pre, 3, 0), posts, "deenhance", spacing=(8, 1.2, 1.2)).motion
    found_mm = motion.on(motion.grid)[:, :, phantom(**SLICE).labels[0] > 0]
    assert not found_mm[0].any()
    assert found_mm[1].mean(1) == pytest.approx(1.2 * np.array(shifts), abs=0.15)


@pytest.mark.parametrize("scales", [(1e-6, 1e-6), (1e6, 1e6), (1, 30), (1, 0.2)])
def test_the_intensity_scale_does_not_matter(scales):
    case = phantom()
    pre, post = (np.float32(scale) * values for scale, values in zip(scales, arrays(case), strict=True))
    assert case.errors_mm(register(case, pre, post).motion).mean() < 0.4


def test_missing_voxels_do_not_pull():
    case = phantom()
    post, kept = arrays(case)[1], np.arange(case.grid.shape[2]) > 22
    post[..., :20] = np.nan
    assert case.errors_mm(register(case, post=post).motion, where=kept).mean() < 0.4


def test_only_the_region_steers():
    case = phantom()
    post, region = arrays(case)[1], np.broadcast_to(np.arange(case.grid.shape[2]) > 26, case.grid.shape)
    post[..., :20] = np.roll(post, 3, 1)[..., :20]
    pair = register(case, post=post, region=region)
    assert case.errors_mm(pair.motion, where=region).mean() < 0.4
    assert pair.enhancement.on(pair.motion.grid)[..., :20].any()


@pytest.mark.parametrize("seed", range(4))
def test_equal_images_give_no_motion_and_no_uptake(seed):
    case = make_phantom(seed, **TINY | {"phases": 2})
    pair = register(case, post=arrays(case)[0])
    assert np.abs(pair.motion.on(pair.motion.grid))[:, breast(case)].max() < 0.01
    assert np.abs(pair.enhancement.values).max() < 0.02


@pytest.mark.parametrize("shape", [(1, 8, 8), (2, 9, 30), (12, 12, 12)])
@pytest.mark.parametrize("fills", [(0, 0), (5, 0), (0, 5), (5, 9), (-5, -9), (None, None)])
def test_images_with_nothing_to_match_give_finite_results(shape, fills):
    rng, grid = np.random.default_rng(0), Grid(shape, np.ones(3), np.zeros(3), np.eye(3))
    pair = (Pyramid(rng.normal(size=shape) if fill is None else np.full(shape, fill), grid) for fill in fills)
    found = deenhance.estimate(*pair, Settings(), Progress())
    assert found.motion.volume_ratio(grid).min() > 0
    assert np.isfinite(found.enhancement.values).all()
    assert found.enhancement.values.min() > -1


def test_rounds_stop_once_they_converge():
    case = phantom()
    pair = [Pyramid(values, case.grid) for values in arrays(case)]

    def count(**changes):
        fields = []
        deenhance.motion_of(*pair, settings(**changes).deenhance, Progress(), on_round=fields.append)
        return len(fields) - 1

    assert count(rounds=3, tolerance_mm=0) == 2 * 3
    assert count(rounds=50) < 20


def test_the_result_does_not_depend_on_the_threads(monkeypatch):
    case, results = phantom(shape=(40, 72, 80), spacing_mm=(2.0, 2.0, 2.0)), []
    for threads in "13":
        monkeypatch.setenv("BREASTDCE_THREADS", threads)
        results.append(register(case))
    assert np.array_equal(results[0].motion.coefficients, results[1].motion.coefficients)
    assert np.array_equal(results[0].enhancement.values, results[1].enhancement.values)


def test_progress_rises_in_small_steps_and_can_cancel():
    fractions, phases = [], phantom().exam.phases
    breastdce.register(*phases, "deenhance", progress=lambda fraction, _: fractions.append(fraction))
    assert all(-1e-9 <= later - earlier < 0.35 for earlier, later in pairwise(fractions))
    assert len(fractions) > 30
    with pytest.raises(Cancelled):
        breastdce.register(*phases, "deenhance", progress=lambda fraction, _: fraction < 0.5)
