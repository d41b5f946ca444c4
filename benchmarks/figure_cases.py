"""Exams with known lesions, built on real anatomy, that vary together what should not change a figure."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import SimpleITK as sitk
from scipy import ndimage
from scipy.spatial import ConvexHull
from scipy.spatial.distance import pdist
from scipy.spatial.transform import Rotation

import breastdce
from breastdce.anatomy.finder import find_anatomy
from breastdce.anatomy.region import Part
from breastdce.image.grid import Grid
from breastdce.image.neighbours import nearest
from breastdce.image.pyramid import Pyramid
from breastdce.image.separable import blurred
from real_data import folders, study

F32 = np.float32
VOXEL_MM, WHOLE_CHEST_VOXEL_MM = 1.1, 1.4
EXAMS = ("duke-153", "nact-06")  # ispy1-1002 is among the anatomies
SIDES = {"sagittal-dense": "right", "axial-fatty": "right", "nact-06": "left"}  # the others' files may be mirrored
BILATERAL, BRIGHT_FAT = ("duke-153", "axial-thick"), ("axial-thick",)
DELAYED = {"washout": (-0.3, -0.18), "plateau": (-0.03, 0.03), "persistent": (0.18, 0.4)}  # of the signal, to 450 s


@dataclass(frozen=True, eq=False)
class Patient:
    grid: Grid
    pre: np.ndarray
    parts: np.ndarray
    share: np.ndarray  # of gland in each voxel
    gland: float  # its signal
    real_rise: np.ndarray | None
    tumour: np.ndarray | None  # a real outline, with no real uptake
    room_mm: np.ndarray  # to the skin, the wall, the edge of the field and any real lesion


@dataclass(frozen=True)
class Lesion:
    centre_lps: np.ndarray
    diameter_mm: float
    volume_ml: float
    curve_type: str
    side: str | None


@dataclass(frozen=True, eq=False)
class Case:
    name: str
    exam: breastdce.Exam
    reference: int
    lesions: list[Lesion]
    unknown: np.ndarray  # real uptake, whose nature we do not know
    chest: np.ndarray
    varied: dict[str, object]


def names() -> list[str]:
    return [*folders("outlines"), *folders("anatomies"), *EXAMS]


@cache
def patient(name: str) -> Patient:
    post = tumour = None
    if name in EXAMS:
        pre, post = breastdce.correct(breastdce.read_exam(study(name))).exam.phases[:2]
    elif folder := folders("anatomies").get(name):
        pre, post = (sitk.ReadImage(folder / f"{part}.nii.gz") for part in ("pre", "post"))
    else:
        pre, tumour = (sitk.ReadImage(folders("outlines")[name] / f"{part}.nii.gz") for part in ("pre", "tumour"))
    own, voxel_mm = Grid.of(pre), WHOLE_CHEST_VOXEL_MM if name in BILATERAL else VOXEL_MM
    spacing_mm = np.maximum(own.spacing_mm, voxel_mm)
    grid = Grid(tuple((own.extent_mm // spacing_mm + 1).astype(int).tolist()), spacing_mm, own.origin_lps, own.axes_lps)

    def resampled(image: sitk.Image, sigma_mm: float = 0.7) -> np.ndarray:
        smooth = own.image(blurred(sitk.GetArrayFromImage(image).astype(F32), own, sigma_mm))
        return sitk.GetArrayFromImage(sitk.Resample(smooth, grid.image(np.zeros(grid.shape, F32))))

    values, labels = resampled(pre), find_anatomy(Pyramid(sitk.GetArrayFromImage(pre), own)).labels
    parts = nearest(labels.values, labels.grid, grid)
    breast = np.isin(parts, (Part.LEFT_BREAST, Part.RIGHT_BREAST))
    room_mm = ndimage.distance_transform_edt(np.pad(breast, 1), spacing_mm)[1:-1, 1:-1, 1:-1]
    if name in BRIGHT_FAT:
        fat = blurred(ndimage.grey_closing(values, (3, 11, 11)), grid, 5.0)
        gland = 0.4 * float(np.median(values[room_mm > 5]))
        share = np.clip(1.6 * (1 - values / (fat + 1)) / 0.6 - 0.3, 0, 1)
    else:
        fat, gland = np.percentile(values[room_mm > 5], (40, 98)).tolist()
        gland = max(gland, 2 * fat)
        share = np.clip(1.6 * (values - fat) / (gland - fat) - 0.3, 0, 1)
    rise = None if post is None else resampled(post) - values
    outline = None if tumour is None else _largest(resampled(tumour != 0, 0.8) > 0.5)
    taken = outline if rise is None else ndimage.binary_opening(rise > 0.5 * np.maximum(values, gland), iterations=1)
    if taken is not None and taken.any():
        room_mm = np.minimum(room_mm, ndimage.distance_transform_edt(~taken, spacing_mm) - 2)
    return Patient(grid, values, parts, share, gland, rise, outline, room_mm)


def _largest(mask: np.ndarray) -> np.ndarray:
    labels, _ = ndimage.label(mask)
    return labels == np.bincount(labels[mask]).argmax()


def _course(time_s: float, initial: float, delayed: float) -> float:
    """The rise as a fraction: `initial` by 90 s, and then the signal changes by `delayed` up to 450 s."""
    return (1 - np.exp(-((max(time_s, 0) / 25) ** 2))) * ((1 + initial) * (1 + delayed * max(time_s - 90, 0) / 360) - 1)


def ellipsoid(grid: Grid, centre: np.ndarray, axes_mm: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The share of each voxel that it fills."""
    reach = np.ceil(axes_mm[0] / 2 / grid.spacing_mm).astype(int) + 2
    low, high = np.maximum(centre.astype(int) - reach, 0), np.minimum(centre.astype(int) + reach + 1, grid.shape)
    fine = np.stack(
        np.meshgrid(*((np.arange(3 * a, 3 * b) - 1) / 3 for a, b in zip(low, high, strict=True)), indexing="ij"), -1
    )
    offsets = ((fine - centre) * grid.spacing_mm) @ Rotation.random(random_state=rng).as_matrix() / (axes_mm / 2)
    inside = ((offsets**2).sum(-1) <= 1).reshape(np.column_stack([high - low, [3] * 3]).ravel()).mean((1, 3, 5))
    share = np.zeros(grid.shape, F32)
    share[tuple(map(slice, low, high))] = ndimage.gaussian_filter(inside, 0.4)
    return share


def _vessels(body: Patient, rng: np.random.Generator) -> np.ndarray:
    """Eight winding ones, 1.5 to 3 mm wide."""
    grid, starts, share = body.grid, np.argwhere(body.room_mm > 5), np.zeros(body.grid.shape, F32)
    for start in starts[rng.integers(len(starts), size=8)]:
        headings = ndimage.gaussian_filter1d(rng.standard_normal((300, 3)), 25, axis=0) + rng.normal(0, 0.1, 3)
        steps = 0.3 * headings / np.linalg.norm(headings, axis=1, keepdims=True) / grid.spacing_mm
        index = np.rint(start + steps.cumsum(0)).astype(int)
        index = index[((index >= 0) & (index < grid.shape)).all(1)]
        np.add.at(share, tuple(index.T), 0.3 * np.pi * rng.uniform(0.75, 1.5) ** 2 / grid.spacing_mm.prod())
    return np.minimum(blurred(share, grid, 0.8), 1) * (body.parts > Part.AIR)


def _moved(values: np.ndarray, grid: Grid, size_mm: float, rng: np.random.Generator) -> np.ndarray:
    """By a shift and three shears, which keep volume."""
    index = np.indices(grid.shape, F32)
    for axis in range(3):
        across = (axis + 1) % 3
        wave = np.sin(index[across] * F32(grid.spacing_mm[across] / 30) + F32(rng.uniform(0, 7)))
        index[axis] += F32(size_mm / 2 / grid.spacing_mm[axis]) * (F32(rng.uniform(-1, 1)) + 0.4 * wave)
    image = grid.image(values.astype(F32))
    offsets = np.moveaxis(index - np.indices(grid.shape, F32), 0, -1) * grid.spacing_mm @ grid.axes_lps.T
    field = sitk.DisplacementFieldTransform(grid.place(sitk.GetImageFromArray(offsets, isVector=True)))
    return sitk.GetArrayFromImage(sitk.Resample(image, field, sitk.sitkBSpline, useNearestNeighborExtrapolator=True))


def make_case(name: str, seed: int, *, with_motion: bool = True) -> Case:
    rng, body = np.random.default_rng([seed, *name.encode()]), patient(name)
    grid, gland = body.grid, body.gland

    def sometimes(chance: float, value: object, otherwise: object) -> object:
        return value if rng.random() < chance else otherwise

    duration_s, baselines = rng.choice([60, 90, 120, 180]), rng.choice([1, 2, 3], p=[0.75, 0.2, 0.05])
    starts_s = np.arange(0, 480, duration_s)
    starts_s = starts_s[sorted({0, *[1] * int(rng.random() < 0.5), len(starts_s) - 1})]
    varied = {
        "suppressed": name not in BRIGHT_FAT and rng.random() < 0.7,
        "background": sometimes(0.5, rng.uniform(0.25, 0.8), rng.uniform(0, 0.25)),
        "noise": rng.uniform(0.02, 0.08),
        "gain": sometimes(0.3, rng.choice([0.7, 0.8, 1.18, 1.4]), 1.0),
        "gain_from": rng.choice([baselines, baselines + len(starts_s) - 1]),
        "drift": sometimes(0.25, rng.uniform(0.4, 1), 0.0),
        "ghost": sometimes(0.15, 0.06, 0.0),
        "baselines": baselines,
        "duration_s": duration_s,
        "timed": rng.random() < 0.7,
        "motion_mm": sometimes(0.75, rng.uniform(1, 8), 0.0),
        "table_mm": sometimes(0.4, rng.uniform(-120, 120), 0.0),
        "cropped": rng.random() < 0.3,
    }
    reference = sometimes(0.25, int(rng.integers(1, baselines + len(starts_s))), 0)
    outer = blurred((body.parts > Part.AIR) & (body.parts < Part.CHEST_WALL), grid, 1.0)
    fat, water = outer * (1 - body.share), body.share * (gland if name in BRIGHT_FAT else body.pre) * outer
    pre = body.pre if varied["suppressed"] or name in BRIGHT_FAT else body.pre + 2.2 * gland * fat
    if body.real_rise is not None:  # a real lesion is no normal gland
        water = water * (1 - np.clip(2 * body.real_rise / gland - 0.7, 0, 1))
    patchy = blurred(rng.standard_normal(grid.shape, F32), grid, 3.0)
    chest = body.parts == Part.INSIDE
    rises = [(water * (1 + 0.12 * patchy / patchy.std()), varied["background"], 0.3 * varied["background"] + 0.05)]
    if body.real_rise is None:
        skin = outer * blurred(body.parts == Part.AIR, grid, 2.0) * 2
        rises += [(gland * _vessels(body, rng), 2.0, -0.25), (gland * skin, 0.3, 0.1), (chest * body.pre, 2.0, -0.3)]
        rises += [((body.parts == Part.CHEST_WALL) * body.pre, 0.15, 0.05)]
    else:
        rises += [(body.real_rise, 1.0, 0.0)]

    crop, room_mm, lesions, shapes = [slice(None)] * 3, body.room_mm.copy(), [], []
    if varied["cropped"]:
        axis = rng.integers(3)
        cut = int(0.15 * grid.shape[axis])
        crop[axis] = slice(cut, None) if rng.random() < 0.5 else slice(None, -cut)
        kept = np.zeros(grid.shape[axis], bool)
        kept[crop[axis]] = True
        np.minimum(
            *[np.moveaxis(room_mm, axis, -1)] * 1,
            ndimage.distance_transform_edt(kept) * grid.spacing_mm[axis],
            out=np.moveaxis(room_mm, axis, -1),
        )
    if body.tumour is not None and rng.random() < 0.4 and body.tumour[tuple(crop)].sum() == body.tumour.sum():
        points_mm = np.argwhere(body.tumour) * grid.spacing_mm
        width_mm = pdist(points_mm[ConvexHull(points_mm).vertices]).max() + VOXEL_MM
        shapes.append((ndimage.gaussian_filter(body.tumour.astype(F32), 0.4), width_mm))
    for _ in range(rng.integers(1, 4) - len(shapes)):
        diameter_mm = np.exp(rng.uniform(np.log(6), np.log(30)))
        if len(free := np.argwhere(room_mm > diameter_mm / 2 + 5)):
            centre = free[rng.integers(len(free))] + rng.uniform(-0.5, 0.5, 3)
            shapes.append(
                (ellipsoid(grid, centre, diameter_mm * np.array([1, *rng.uniform(0.75, 1, 2)]), rng), diameter_mm)
            )
            apart_mm = np.sqrt(
                sum(
                    ((at - c) * mm) ** 2
                    for at, c, mm in zip(np.ogrid[tuple(map(slice, grid.shape))], centre, grid.spacing_mm, strict=True)
                )
            )
            room_mm = np.minimum(room_mm, apart_mm - diameter_mm / 2 + 1)
    table_lps = np.array([varied["table_mm"], 0, 0])
    for share, diameter_mm in shapes:
        kind, level = rng.choice(list(DELAYED)), gland * rng.uniform(0.8, 1)
        initial = rng.uniform(max(0.8, varied["background"] + 0.7), 2.3)
        pre = pre + share * (level - pre)
        rises = [(where * (1 - share), *course) for where, *course in rises]
        rises.append((share * level, initial, rng.uniform(*DELAYED[kind])))
        centre = np.array(ndimage.center_of_mass(share))
        side = {Part.LEFT_BREAST: "left", Part.RIGHT_BREAST: "right"}.get(body.parts[tuple(centre.astype(int))])
        side = side if name in BILATERAL else SIDES.get(name)
        lesions.append(
            Lesion(grid.index_to_lps(centre) + table_lps, diameter_mm, share.sum() * grid.voxel_ml, kind, side)
        )

    spot = np.zeros(grid.shape, F32)
    spot[np.unravel_index((body.room_mm * rng.random(grid.shape, F32) ** 8).argmax(), grid.shape)] = 1
    spot = blurred(spot, grid, 25.0)
    clear = 1 - sum(share for share, _ in shapes)
    drift = varied["drift"] * varied["suppressed"] * spot / spot.max() * fat * clear * np.minimum(body.pre, 0.5 * gland)
    times_s = np.concatenate(
        [np.arange(baselines) * duration_s, starts_s + baselines * duration_s + rng.uniform(0, 600)]
    )
    backwards = int(np.abs(grid.axes_lps[1]).argmax())
    placed, phases = replace(grid, origin_lps=grid.origin_lps + table_lps).cropped(tuple(crop)), []
    for index, since_s in enumerate([*[-1] * baselines, *(starts_s + duration_s / 2 + 20)]):
        values = pre + drift * (since_s > 0) + sum(where * F32(_course(since_s, *course)) for where, *course in rises)
        values = values + F32(varied["ghost"] * rng.uniform(-1, 1)) * np.roll(
            values * chest, grid.shape[backwards] // 2, backwards
        )
        motion_rng = np.random.default_rng(rng.integers(2**32))
        if with_motion and varied["motion_mm"] and index != reference:
            values = _moved(values, grid, varied["motion_mm"], motion_rng)
        noise = F32(varied["noise"] * gland) * rng.standard_normal((2, *placed.shape), F32)
        gain = varied["gain"] if index >= varied["gain_from"] else 1
        phases.append(
            placed.image(
                np.rint(gain * 400 / gland * np.hypot(values[tuple(crop)] + noise[0], noise[1])).astype(np.int16)
            )
        )
    unknown = (
        np.zeros(grid.shape, bool) if body.real_rise is None else body.real_rise > 0.35 * np.minimum(body.pre, gland)
    )
    exam = breastdce.Exam(phases, times_s.tolist() if varied["timed"] else None)
    return Case(f"{name}/{seed}", exam, reference, lesions, unknown[tuple(crop)], chest[tuple(crop)], varied)
