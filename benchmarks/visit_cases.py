"""Two visits of a real anatomy, with lesions that shrink, vanish and appear by known amounts."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

import breastdce
from breastdce.image.grid import Grid
from breastdce.image.selection import bounds
from breastdce.image.separable import blurred
from figure_cases import F32, ellipsoid, patient

TIMES_S = [0.0, 120.0, 450.0]
FINE = 3  # a lesion is cut up at so many times the resolution


@dataclass(frozen=True)
class Fate:
    earlier_lps: np.ndarray
    later_lps: np.ndarray
    diameter_mm: float
    left: float | None  # the share of its volume; None for a new one
    in_fragments: bool


def _shrunk(share: np.ndarray, grid: Grid, left: float, in_fragments: bool, rng: np.random.Generator) -> np.ndarray:
    box = bounds(share > 0.01)
    fine = ndimage.zoom(share[box], FINE, order=1, grid_mode=True, mode="nearest") > 0.5
    spacing_mm = grid.spacing_mm / FINE
    if in_fragments:
        order = ndimage.gaussian_filter(rng.standard_normal(fine.shape), 2.5 / spacing_mm)
    else:
        order = ndimage.distance_transform_edt(fine, spacing_mm) + rng.uniform(0, 1e-3, fine.shape)
    kept = fine & (order > np.quantile(order[fine], 1 - left))
    rest = np.zeros_like(share)
    rest[box] = ndimage.gaussian_filter(
        kept.reshape(np.column_stack([rest[box].shape, [FINE] * 3]).ravel()).mean((1, 3, 5)), 0.4
    )
    return rest


def _placed_anew(grid: Grid, rng: np.random.Generator):
    """From a later point to the earlier one: a turn of 8 degrees, a shift, and waves of 5 mm that keep volume."""
    heading, middle_mm = rng.standard_normal(3), grid.extent_mm / 2
    turn = Rotation.from_rotvec(np.radians(8) * heading / np.linalg.norm(heading)).as_matrix()
    shift_mm, phases = rng.uniform(-5, 5, 3), rng.uniform(0, 7, 3)

    def to_earlier(points_mm: np.ndarray) -> np.ndarray:
        points_mm = (points_mm - middle_mm) @ turn + middle_mm + shift_mm
        for axis in range(3):
            points_mm[..., axis] += 5 * np.sin(points_mm[..., (axis + 1) % 3] / 35 + phases[axis])
        return points_mm

    return to_earlier


def make_visits(name: str, seed: int) -> tuple[breastdce.Exam, breastdce.Exam, list[Fate]]:
    rng, body = np.random.default_rng([seed, *name.encode()]), patient(name)
    grid, gland, room_mm = body.grid, body.gland, body.room_mm.copy()
    index = np.moveaxis(np.indices(grid.shape, F32), 0, -1)
    inner = np.all(
        [np.minimum(at, at[::-1])[index[..., n].astype(int)] > 22 for n, at in enumerate(grid.positions_mm)], 0
    )
    source = _placed_anew(grid, rng)(index * grid.spacing_mm) / grid.spacing_mm
    later_grid = replace(grid, origin_lps=grid.origin_lps + rng.uniform(-60, 60, 3))
    shares, fates = np.zeros((2, *grid.shape), F32), []
    for diameter_mm, is_new in ((rng.uniform(18, 32), False), (rng.uniform(10, 18), False), (rng.uniform(8, 12), True)):
        if len(free := np.argwhere(inner & (room_mm > diameter_mm / 2 + 3))):
            centre = free[rng.integers(len(free))] + rng.uniform(-0.5, 0.5, 3)
            share = ellipsoid(grid, centre, diameter_mm * np.array([1, *rng.uniform(0.75, 1, 2)]), rng)
            left, in_fragments = float(np.clip(rng.uniform(-0.15, 1.1), 0, 1)), bool(rng.random() < 0.5)
            rest = share if is_new or left == 1 else _shrunk(share, grid, left, in_fragments, rng)
            shares += [share * (not is_new), rest]
            arrival = np.unravel_index(((source - centre) ** 2).sum(-1).argmin(), grid.shape)
            truth = None if is_new else float(rest.sum() / share.sum())
            fates.append(
                Fate(grid.index_to_lps(centre), later_grid.index_to_lps(arrival), diameter_mm, truth, in_fragments)
            )
            room_mm = np.minimum(
                room_mm, np.linalg.norm((index - centre) * grid.spacing_mm, axis=-1) - diameter_mm / 2 - 12
            )
    exams, rise = [], rng.uniform(1.1, 1.8)
    for share, own, background, scale in zip(
        shares, (grid, later_grid), (0.25, 0.12), (400, rng.uniform(250, 700)), strict=True
    ):
        pre = body.pre + share * (gland - body.pre)  # where tumour has gone, the tissue is as it was without it
        normal = blurred(body.share * body.pre, grid, 0.5) * (1 - share)
        phases = []
        for values in (
            pre,
            pre + background * normal + rise * gland * share,
            pre + 1.4 * background * normal + 0.8 * rise * gland * share,
        ):
            if own is later_grid:
                values = ndimage.map_coordinates(values, np.moveaxis(source, -1, 0), order=2, mode="nearest")
            noise = F32(0.04 * gland) * rng.standard_normal((2, *grid.shape), F32)
            phases.append(own.image(np.rint(scale / gland * np.hypot(values + noise[0], noise[1])).astype(np.int16)))
        exams.append(breastdce.Exam(phases, TIMES_S))
    return *exams, fates
