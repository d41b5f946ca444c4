import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

from breastdce.image.grid import Grid
from breastdce.progress import Progress
from breastdce.registration.bayesian import relaxation, similarity
from breastdce.registration.bayesian.lattice import Lattice
from breastdce.registration.bayesian.peaks import subvoxel_peaks
from breastdce.settings.bayesian import SIMILARITIES
from naive import bayesian as naive

seeds = st.integers(0, 1000)


def similarities(*arguments):
    return similarity.similarities(*arguments, Progress())


def lattice_of(shape, spacing_mm=(1, 1, 1), *, slicewise=False, node_mm=5, window_mm=7, reach_mm=2):
    grid = Grid(shape, np.array(spacing_mm, float), np.zeros(3), np.eye(3))
    return Lattice.over(grid, node_mm=node_mm, window_mm=window_mm, reach_mm=reach_mm, slicewise=slicewise)


def texture(shape, seed=0):
    values = ndimage.gaussian_filter(np.random.default_rng(seed).standard_normal(shape), 0.8)
    return np.float32(3 * values / values.std())


@pytest.mark.parametrize("measure", SIMILARITIES)
@pytest.mark.parametrize("slicewise", [False, True])
def test_scores_match_the_naive_twin(measure, slicewise):
    lattice = lattice_of((7, 13, 16), (2, 1, 0.8), slicewise=slicewise)
    fixed = texture(lattice.grid.shape)
    moving = np.roll(fixed, 1, 2) + texture(fixed.shape, 1) / 2
    rng = np.random.default_rng(2)
    usable = rng.random(fixed.shape) > 0.1
    scores = similarities(fixed, moving, usable, lattice, measure)
    nodes = np.indices(fixed.shape)[:, *lattice.box]
    scored = np.argwhere(scores.any((0, 1, 2)))
    assert len(scored) > 0.8 * lattice.nodes.voxel_count  # a window in a corner holds too few voxels
    for index in np.hstack([rng.integers(0, lattice.candidates, (60, 3)), rng.choice(scored, 60)]):
        node, displacement = nodes[:, *index[3:]], index[:3] - lattice.radius
        expected = naive.similarity(
            fixed, moving, usable, node, lattice.half_window, lattice.radius, displacement, measure
        )
        # The kernel splits a voxel between two bins in whole 32nds.
        assert scores[*index] == pytest.approx(expected, abs=0.01 if "mi" in measure else 1e-5)


@given(seeds, st.sampled_from(SIMILARITIES), st.tuples(*[st.integers(-2, 2)] * 3))
def test_every_measure_peaks_at_the_shift(seed, measure, shift):
    lattice = lattice_of((15, 15, 15))
    fixed = texture(lattice.grid.shape, seed)
    scores = similarities(fixed, np.roll(fixed, shift, (0, 1, 2)), np.ones(fixed.shape, bool), lattice, measure)
    assert_array_equal(relaxation.most_probable(scores)[:, 1, 1, 1] - 2, shift)


@pytest.mark.parametrize(("measure", "found"), [("mi", True), ("nmi", True), ("ncc", False)])
def test_only_information_sees_through_reversed_contrast(measure, found):
    lattice = lattice_of((1, 45, 45), node_mm=15, window_mm=21, reach_mm=8)
    fixed = texture(lattice.grid.shape)
    scores = similarities(fixed, -np.roll(fixed, 5, 2), np.ones(fixed.shape, bool), lattice, measure)
    assert ((relaxation.most_probable(scores)[:, 0, 1, 1] - lattice.radius).tolist() == [0, 0, 5]) == found


def test_a_window_of_many_voxels_does_not_overflow_the_counters():
    lattice = lattice_of((61, 61, 61), node_mm=15, window_mm=60, reach_mm=1)
    fixed = np.zeros(lattice.grid.shape, np.float32)
    fixed[:, 30:] = 10
    scores = similarities(fixed, fixed, np.ones(fixed.shape, bool), lattice, "mi")
    assert scores[1, 1, 1, 2, 2, 2] == pytest.approx(np.log(2), abs=0.01)


@pytest.mark.parametrize("measure", SIMILARITIES)
def test_blank_and_unusable_windows_score_nothing(measure):
    lattice = lattice_of((9, 9, 9))
    textured, everywhere = texture((9, 9, 9)), np.ones((9, 9, 9), bool)
    assert not similarities(np.zeros_like(textured), textured, everywhere, lattice, measure).any()
    assert not similarities(textured, textured, ~everywhere, lattice, measure).any()


@given(seeds, st.floats(0.5, 3), st.integers(0, 3), st.booleans())
def test_the_separable_update_equals_the_equations(seed, sigma, epsilon, slicewise):
    lattice = lattice_of((6, 9, 12), (2, 1, 1), slicewise=slicewise, node_mm=4)
    rng = np.random.default_rng(seed)
    prior, posterior = map(relaxation.log_priors, rng.random((2, *lattice.candidates, *lattice.nodes.shape), "f"))
    assert_allclose(np.exp(prior).sum((0, 1, 2)), 1, rtol=1e-4)
    expected = naive.update(prior, posterior, (1, 2) if slicewise else (0, 1, 2), sigma / np.array([2, 1, 1]), epsilon)
    assert_allclose(relaxation.updated(prior, posterior, lattice, sigma, epsilon), expected, atol=1e-3)


def test_neighbours_overrule_a_false_peak_and_fill_a_blank_node():
    lattice = lattice_of((1, 25, 25), reach_mm=3)
    scores = np.full((*lattice.candidates, *lattice.nodes.shape), 0.1, np.float32)
    scores[0, 5, 1] = 0.8
    scores[0, 0, 6, 0, 2, 2] = 1
    scores[..., 0, 0] = 0
    prior = relaxation.log_priors(scores)
    before = relaxation.most_probable(prior)
    assert (before[:, 0, 2, 2].tolist(), before[:, 0, 0, 0].tolist()) == ([0, 0, 6], [0, 3, 3])
    assert (relaxation.most_probable(relaxation.updated(prior, prior, lattice, 1, 2)).T == [0, 5, 1]).all()


@given(st.tuples(*[st.floats(-1.4, 1.4)] * 3))
def test_the_summit_of_quadratic_scores_is_found_below_the_voxel(summit_vox):
    lattice = lattice_of((6, 6, 6), (1.2, 1, 0.9))
    offsets = np.indices(lattice.candidates).T - lattice.radius - summit_vox
    curvature = np.array([[2, 0.5, 0], [0.5, 1, 0.2], [0, 0.2, 1.5]])
    scores = 50 - np.einsum("...a,ab,...b", offsets, curvature, offsets).T / 2
    scores = np.multiply.outer(scores, np.ones(lattice.nodes.shape))
    displacement_mm, weight = subvoxel_peaks(scores, relaxation.most_probable(scores), lattice)
    assert_allclose(displacement_mm[:, 0, 0, 0], summit_vox * lattice.grid.spacing_mm, atol=0.04)
    assert np.trace(weight).mean() == pytest.approx(3)


def test_a_node_on_an_edge_has_almost_no_weight_along_it():
    lattice = lattice_of((1, 9, 9))
    scores = np.broadcast_to(9 - np.arange(-2, 3.0)[:, None, None, None] ** 2, (1, 5, 5, *lattice.nodes.shape))
    _, weight = subvoxel_peaks(scores, relaxation.most_probable(scores), lattice)
    assert weight[1, 1].max() < 0.02 * weight[2, 2].min()
