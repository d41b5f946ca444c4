import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from breastdce.progress import Progress
from breastdce.registration.deenhance import expansion
from breastdce.registration.deenhance.expansion import COST_UNIT, UNLABELLED, Energy, Tile, sweep
from breastdce.registration.deenhance.max_flow import minimum_cut
from naive import graph_cut as naive

seeds = st.integers(0, 2**32 - 1)


def random_graph(rng, shape, edge_limit, supply_limit):
    inside = np.pad(np.ones(shape, bool), 1)
    steps = np.array([sign * stride for stride in inside.strides for sign in (1, -1)])
    inside = inside.ravel()
    linked = inside[:, None] & np.stack([np.roll(inside, -step) for step in steps], 1)
    supply = inside * rng.integers(-supply_limit, supply_limit + 1, len(inside))
    return supply.astype(np.int32), (linked * rng.integers(0, edge_limit + 1, linked.shape)).astype(np.int32), steps


def random_problem(rng, shape, count=5):
    levels = np.sort(rng.uniform(-0.5, 3, count)).astype(np.float32)
    weights = rng.uniform(0, 0.3, (2, 3)) * (rng.random((2, 3)) < 0.8)
    labels = np.where(rng.random(shape) < 0.15, UNLABELLED, rng.integers(0, count, shape)).astype(np.int8)
    return labels, Energy(rng.uniform(-0.5, 3, shape).astype(np.float32), levels, *weights)


def expanded(labels, energy, level):
    tile = Tile(labels, energy, energy.pair_costs(), tuple(slice(0, count) for count in labels.shape))
    tile.expand(level)
    return tile.labels()


def rounding(before, after):
    """How far whole-number costs can misjudge a move: a unit for each voxel, and two for each of its six pairs."""
    return 13 * COST_UNIT * np.count_nonzero(before != after)


@settings(max_examples=200)
@given(seeds, st.lists(st.integers(1, 14), min_size=1, max_size=3), st.integers(0, 60), st.integers(0, 60))
def test_max_flow_equals_scipys_and_the_cut_has_that_value(seed, shape, edge_limit, supply_limit):
    supply, capacity, steps = random_graph(np.random.default_rng(seed), shape, edge_limit, supply_limit)
    flow, on_source_side = minimum_cut(supply.copy(), capacity.copy(), steps)
    assert flow == naive.max_flow(supply, capacity, steps)
    assert flow == naive.cut_value(supply, capacity, steps, on_source_side)


@pytest.mark.parametrize("shape", [(120, 120), (24, 24, 24)])
def test_max_flow_along_long_paths(shape):
    supply, capacity, steps = random_graph(np.random.default_rng(0), shape, 200, 20)
    supply += (np.sign(np.arange(len(supply)) - len(supply) / 2) * 8 * (supply != 0)).astype(np.int32)
    assert minimum_cut(supply.copy(), capacity.copy(), steps)[0] == naive.max_flow(supply, capacity, steps)


@given(seeds, st.sampled_from([(2, 2, 2), (1, 3, 3), (1, 1, 7), (1, 1, 1)]), st.integers(0, 4))
def test_an_expansion_is_the_best_of_all_possible_moves(seed, shape, level):
    labels, energy = random_problem(np.random.default_rng(seed), shape)
    best = naive.best_expansion_energy(labels, energy, level)
    assert naive.energy(expanded(labels, energy, level), energy) == pytest.approx(best, abs=20 * COST_UNIT)


@given(seeds, st.tuples(*[st.integers(1, 12)] * 3))
def test_no_expansion_move_raises_the_energy(seed, shape):
    labels, energy = random_problem(np.random.default_rng(seed), shape)
    for level in [*range(len(energy.levels))] * 2:
        moved = expanded(labels, energy, level)
        assert np.all((moved == labels) | ((moved == level) & (labels != UNLABELLED)))
        assert naive.energy(moved, energy) <= naive.energy(labels, energy) + rounding(labels, moved)
        labels = moved


@pytest.mark.parametrize("seed", range(6))
def test_tiles_lower_the_energy_nearly_as_far_as_one_graph(seed, monkeypatch):
    start, energy = random_problem(np.random.default_rng(seed), (13, 20, 27))
    whole, tiled = start.copy(), start.copy()
    for _ in range(4):
        sweep(whole, energy, Progress())
    monkeypatch.setattr(expansion, "TILE_VOXELS", 200)
    for turn in range(4):
        before = tiled.copy()
        sweep(tiled, energy, Progress(), staggered=turn % 2 == 1)
        assert naive.energy(tiled, energy) <= naive.energy(before, energy) + rounding(before, tiled)
    assert np.array_equal(tiled == UNLABELLED, start == UNLABELLED)
    assert naive.energy(tiled, energy) < 1.03 * naive.energy(whole, energy)
