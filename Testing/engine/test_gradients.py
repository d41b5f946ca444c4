"""Each cost term's gradient against finite differences of its energy, written out here.

A term with weights that depend on the field holds them fixed within a step, and so does its energy.
"""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from breastdce import Settings
from breastdce.image.grid import Grid
from breastdce.image.map import Map
from breastdce.image.pyramid import Pyramid
from breastdce.image.separable import along_axes
from breastdce.progress import Progress
from breastdce.registration.combined import incompressibility, smoothness
from breastdce.registration.combined.refinement import GaussNewton, Refinement
from breastdce.registration.combined.uptake import UptakeModel
from breastdce.registration.deenhance import nmi
from breastdce.registration.deenhance.descent import image_gradient
from breastdce.registration.optimize.bending import BendingEnergy
from breastdce.registration.optimize.data_term import Blocks, DataTerm
from breastdce.registration.optimize.solver import solve
from breastdce.transform.bspline import SplineField, spline_axes
from breastdce.transform.warp import warp
from naive import fields as naive

GRID = Grid((21, 31, 41), np.array([2.0, 1.5, 1.0]), np.zeros(3), np.eye(3))
ZERO = SplineField.zero(GRID, spline_axes(GRID, 20))
EVERYWHERE = Map(GRID, np.ones(GRID.shape, np.float32))
INNER = np.pad(np.ones(np.subtract(GRID.shape, 8), np.float32), 4)
seeds = st.integers(0, 10**6)


def wobble(seed, size_mm=1.0):
    return ZERO.with_coefficients(size_mm * np.random.default_rng(seed).standard_normal(ZERO.coefficients.shape, "f"))


def shifted(*mm):
    return ZERO.with_coefficients(ZERO.coefficients + np.reshape(mm, (3, 1, 1, 1)).astype("f"))


def texture(seed=0, sigma_mm=3):
    values = ndimage.gaussian_filter(
        np.random.default_rng(seed).standard_normal(GRID.shape), sigma_mm / GRID.spacing_mm
    )
    return np.float32(100 + 15 * values / values.std())


def difference(energy, field, direction, step=0.02):
    ahead, behind = (field.with_coefficients(field.coefficients + by * direction.coefficients) for by in (step, -step))
    return (energy(ahead) - energy(behind)) / (2 * step)


def assert_gradient(term, energy, field, seed, rel):
    """Along the gradient itself, with as much again of a random direction. A `Term` holds half the gradient."""
    noise = wobble(seed + 1).coefficients
    direction = field.with_coefficients(term.gradient / term.gradient.std() + noise)
    expected = difference(energy, field, direction)
    assert 2 * np.vdot(term.gradient, direction.coefficients) == pytest.approx(expected, rel=rel)


@given(seeds)
def test_bending(seed):
    nodes, weights = np.polynomial.legendre.leggauss(4)
    starts_mm = [axis.knots_mm[1:-2, None] for axis in ZERO.axes]
    at_mm, sizes = ([(start + 10 * (nodes + 1)).ravel() for start in starts_mm], [len(each) for each in starts_mm])
    volumes = np.einsum("k,j,i->kji", *(np.tile(10 * weights, size) for size in sizes))

    def energy(field):
        total = 0
        for first, second in np.ndindex(3, 3):
            bases = [axis.basis(at_mm[n], (n == first) + (n == second)) for n, axis in enumerate(field.axes)]
            total += 3 * (volumes * along_axes(field.coefficients, bases) ** 2).sum()
        return total

    assert_gradient(BendingEnergy(field := wobble(seed), 3), energy, field, seed, 1e-3)


@given(seeds)
def test_smoothness(seed):
    def energy(field):
        kinds = smoothness.THIRD_DERIVATIVES, smoothness.FIRST_DERIVATIVES
        each = [naive.roughness(field.coefficients, [20] * 3, kind.order) / (1e3 * kind.floor) ** 2 for kind in kinds]
        return 8 * np.dot(each, [kind.weight_per_ml for kind in kinds])  # a knot's cell is 8 ml

    field = wobble(seed, 0.1)  # with this much slack, the weights do not depend on it
    assert_gradient(smoothness.Smoothness(field, EVERYWHERE, 1, slack=1e3), energy, field, seed, 1e-3)


@given(seeds)
def test_incompressibility(seed):
    field, probes = wobble(seed), GRID.coarsened(20)
    term = incompressibility.Incompressibility(field, EVERYWHERE, Map(GRID, INNER), 1)
    around = field.averaging(probes.positions_mm, probes.positions_mm, incompressibility.SURROUNDINGS_SIGMA_MM)

    def energy(field):
        change = np.linalg.det(field.jacobian(probes.positions_mm).T.astype(float)).T - 1
        uneven = change - np.einsum("ak,bj,ci,kji->abc", *around, change)
        return (term._weight * change**2 + term._uniformity * uneven**2).sum()

    assert_gradient(term, energy, field, seed, 0.01)


@given(seeds)
def test_squared_differences(seed):
    fixed, moving = texture(seed), Pyramid(texture(seed) + (texture(seed + 1) - 100) / 3, GRID).level(1)
    field, blocks = shifted(0, 0, 0), Blocks(GRID, ZERO, per_knot=20)
    equations = blocks.normal_equations(image_gradient(moving.values, GRID, field), moving.values - fixed, INNER)

    def energy(field):
        return (INNER * (warp(moving, field)[0] - fixed.astype(float)) ** 2).sum()

    assert_gradient(DataTerm(field, blocks.centres_mm, *equations), energy, field, seed, 0.1)  # central differences


def test_the_nmi_score():
    """In a broad histogram, it is the gain in NMI from moving one cell's voxels along their row."""
    rows, columns = np.indices((nmi.BINS, nmi.BINS)) - 64
    counts = 1e6 * np.exp(-(rows**2) / 800 - (columns - rows) ** 2 / 100)
    score, information = nmi._score_and_information(counts)
    joint, entropy = counts / counts.sum(), -(counts / counts.sum() * np.log(counts / counts.sum() + 1e-300)).sum()
    for row, column in [(64, 70), (50, 44), (80, 88)]:
        move = np.zeros_like(joint)
        move[row, [column - 1, column + 1]] = -1e-7, 1e-7
        expected = entropy * (nmi._nmi(joint + move) - nmi._nmi(joint - move)) / 4e-7
        assert score[row, column] * information[row] == pytest.approx(expected, rel=0.1)


def uptake_model(shift_mm, gain=1.0, offset=0.0, lesion=1.0):
    fixed = texture()
    enhanced = gain * fixed + offset
    enhanced[7:14, 11:20, 14:27] *= lesion
    moving = ndimage.shift(enhanced, np.divide(shift_mm, GRID.spacing_mm), mode="nearest")
    return UptakeModel(Pyramid(fixed, GRID), Pyramid(moving, GRID), Map(GRID, INNER), 1.5)


def test_the_uptake_terms_curvature_is_the_change_of_its_gradient():
    model = uptake_model([0, 0, 0])
    term, direction = model.linearised(ZERO, 0.5)[0], shifted(0.6, -0.5, 0.7)
    change = difference(lambda field: model.linearised(field, 0.5)[0].gradient, ZERO, direction)
    expected = np.vdot(direction.coefficients, term.apply(direction.coefficients))
    assert np.vdot(direction.coefficients, change) == pytest.approx(expected, rel=0.25)


@pytest.mark.parametrize(("gain", "offset", "lesion"), [(1, 0, 1), (2.5, 0, 1), (1, 40, 1), (1, 0, 3), (0.3, 0, 3)])
@pytest.mark.parametrize("shift_mm", [(0, 0, 0), (0.8, -0.5, 0.6)])
def test_the_uptake_model_finds_a_shift_and_takes_no_uptake_for_motion(shift_mm, gain, offset, lesion):
    model, field = uptake_model(shift_mm, gain, offset, lesion), ZERO
    for _ in range(5):
        term, tissue, enhancing = model.linearised(field, 0.5)
        field = solve(field, [term, smoothness.Smoothness(field, tissue, 1, 1)])
    assert np.abs(field.on(GRID)[:, INNER > 0].T - shift_mm).max() < 0.15
    assert (enhancing.values.max() > 0.3) == (lesion > 1)


@pytest.mark.parametrize(("shift_mm", "settled_mm", "steps"), [(0, 0.1, 2), (0, 0, 6), (2.5, 0.1, range(3, 7))])
def test_the_steps_end_once_the_fit_has_settled(shift_mm, settled_mm, steps):
    fixed, reports = texture(), []
    moving = ndimage.shift(fixed, shift_mm / GRID.spacing_mm * [0, 0, 1], mode="nearest")
    fit = GaussNewton(Pyramid(fixed, GRID), Pyramid(moving, GRID), Settings(), Map(GRID, INNER))
    stage = Refinement(1.5, 20, steps=6, iterations=30, alignment=0.5, slack=1, settled_mm=settled_mm)
    field = fit.run(ZERO, [stage], Progress(lambda *report: reports.append(report)))
    assert len(reports) in np.atleast_1d(steps)
    assert np.abs(field.on(GRID)[:, INNER > 0].T - [0, 0, shift_mm]).max() < 0.15


@pytest.mark.parametrize(
    "steps_mm",
    [[0.7, 0.3], [0.05, 0.06], [2, 1.5, 1, 1, 1], [0.2, 0.25, 0.5, 1, 2, 3, 1, 0.15], [0.2] + [0.3] * 11],
    ids=["settles", "noise", "slow", "yields to a local motion", "never settles"],
)
def test_when_a_stage_is_done(steps_mm):
    stage = Refinement(1.5, 20, steps=5, iterations=1, alignment=0, slack=1, settled_mm=0.35)
    assert [count for count in range(len(steps_mm) + 1) if stage.is_done(steps_mm[:count])] == [len(steps_mm)]
