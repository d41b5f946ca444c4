"""The least-squares solver and its terms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from breastdce.image.grid import Grid
from breastdce.image.map import Map
from breastdce.registration.combined import smoothness
from breastdce.registration.combined.cells import Cells
from breastdce.registration.combined.incompressibility import Incompressibility
from breastdce.registration.combined.smoothness import Smoothness
from breastdce.registration.optimize.bending import BendingEnergy
from breastdce.registration.optimize.data_term import Blocks, DataTerm
from breastdce.registration.optimize.solver import solve
from breastdce.transform.bspline import SplineField, spline_axes
from naive import fields as naive

GRID = Grid((11, 21, 41), np.array([3.0, 1.5, 1.0]), np.zeros(3), np.eye(3))
ZERO = SplineField.zero(GRID, spline_axes(GRID, 10))
EVERYWHERE = Map(GRID, np.ones(GRID.shape, np.float32))


def noise(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def wobble(seed):
    return ZERO.with_coefficients(noise(seed, *ZERO.coefficients.shape))


def test_pooled_equations_match_the_naive_twin():
    slope, (residual, weight) = noise(0, 3, *GRID.shape), noise(1, 2, *GRID.shape)
    blocks = Blocks(GRID, ZERO)
    expected = naive.normal_equations(slope, residual, weight, blocks.sizes)
    for found, wanted in zip(blocks.normal_equations(slope, residual, weight), expected, strict=True):
        assert_allclose(found, wanted, atol=1e-4)


@pytest.mark.parametrize(("cell_mm", "sizes"), [(2.2, (1, 1, 2)), (3, (1, 2, 3)), (6, (2, 4, 6))])
def test_cell_moments_match_the_naive_twin(cell_mm, sizes):
    fixed, moved, f, m, valid = noise(2, 5, *GRID.shape)
    found = Cells(GRID, cell_mm, slicewise=False).moments((fixed, moved), (f, m), valid, 0.7)
    parts = found.products, found.signals, found.gradient_by_fixed, found.gradient_by_moved, found.gradient_products
    expected = naive.cell_moments(fixed, moved, f, m, valid, GRID.spacing_mm, sizes, 0.7)
    assert_allclose(np.concatenate(parts), expected, atol=1e-4)


def test_smoothness_at_rest_is_the_weighted_sum_of_squared_differences():
    step, term = wobble(3).coefficients, Smoothness(ZERO, EVERYWHERE, 1, 1)
    kinds = smoothness.THIRD_DERIVATIVES, smoothness.FIRST_DERIVATIVES
    expected = sum(k.weight_per_ml / k.floor**2 * naive.roughness(step, [10] * 3, k.order) for k in kinds)
    assert np.vdot(step, term.apply(step)) == pytest.approx(expected, rel=1e-4)
    single = np.zeros_like(step)
    single[1, 2, 0, 3] = 1
    assert term.apply(single)[1, 2, 0, 3] == pytest.approx(term.diagonal[2, 0, 3], rel=1e-4)


def test_bending_energy_of_a_parabola():
    parabola = ZERO.coefficients.copy()
    parabola[0] = 0.05 * ZERO.axes[2].knots_mm ** 2  # its second derivative is 0.1
    energy = np.vdot(parabola, BendingEnergy(ZERO, 2).apply(parabola))
    assert energy == pytest.approx(2 * 0.1**2 * GRID.extent_mm.prod(), rel=1e-3)


def test_terms_are_symmetric_and_positive():
    field, a, b = wobble(4), wobble(5).coefficients, wobble(6).coefficients
    for term in (Smoothness(field, EVERYWHERE, 1, 1), Incompressibility(field, EVERYWHERE, EVERYWHERE, 1)):
        size = float(np.vdot(a, term.apply(a)))
        assert size > 0
        assert np.vdot(a, term.apply(b)) == pytest.approx(np.vdot(b, term.apply(a)), abs=1e-4 * size)


def test_volume_keeping_removes_a_change_of_volume_at_its_probes():
    field, probes = ZERO.with_coefficients(0.3 * wobble(7).coefficients), GRID.coarsened(10)
    before = np.abs(field.volume_ratio(probes) - 1).mean()
    for _ in range(3):
        field = solve(field, [Incompressibility(field, EVERYWHERE, EVERYWHERE, 1)])
    assert np.abs(field.volume_ratio(probes) - 1).mean() < 0.01 * before


def test_the_solver_recovers_a_field_from_its_samples():
    targets = wobble(8).on(GRID)
    term = DataTerm(ZERO, GRID.positions_mm, np.multiply.outer(np.eye(3), EVERYWHERE.values), -targets)
    assert_allclose(solve(ZERO, [term], 300).on(GRID), targets, atol=0.01)
