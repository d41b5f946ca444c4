"""Cases for benchmarks/peers.py: the phantom, real anatomy moved by a known flow, and real exams."""

from __future__ import annotations

import json
import zlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk

import real_data
from breastdce.phantom import HARD_CASES, make_phantom

SUITES = {
    "phantom": [f"phantom/{name}" for name in ("plain", *HARD_CASES)],
    "simulated": [
        "sagittal-dense/still",
        "sagittal-dense/pectoral",
        "axial-fatty/breathing",
        "axial-fatty/shift",
        "axial-thick/pectoral",
        "axial-thick/compressible",
        "sagittal-large-tumour/shift",
        "sagittal-large-tumour/compressible",
    ],
    "real": real_data.labelled(),
}
STEP_MM = 2.5

Velocity = Callable[[np.ndarray], np.ndarray]  # (n, 3) LPS points to (n, 3) millimetres


@dataclass(frozen=True)
class Case:
    pre: sitk.Image
    post: sitk.Image
    labels: np.ndarray  # on the grid of `pre`: 1 breast, 2 lesion
    post_to_pre: sitk.Image | None = None  # the true displacement; unknown for a real exam


def points_of(grid: sitk.Image) -> np.ndarray:
    geometry = grid.GetSize(), grid.GetOrigin(), grid.GetSpacing(), grid.GetDirection()
    return sitk.GetArrayFromImage(sitk.PhysicalPointSource(sitk.sitkVectorFloat32, *geometry))


def image_like(values: np.ndarray, grid: sitk.Image) -> sitk.Image:
    image = sitk.GetImageFromArray(values, isVector=values.ndim == 4)
    image.CopyInformation(grid)
    return image


def _push(centre: np.ndarray, direction: np.ndarray, radius: float) -> Velocity:
    """Tissue at `centre` moves by `direction` and flows back around it, keeping its volume."""

    def velocity(points: np.ndarray) -> np.ndarray:
        r = (points - centre) / radius
        r2 = (r * r).sum(1, keepdims=True)
        return np.exp(-r2 / 2) * (direction * (1 - r2 / 2) + r * (r @ direction)[:, None] / 2)

    return velocity


def _squeeze(centre: np.ndarray, direction: np.ndarray, radius: float) -> Velocity:
    """A plain Gaussian bump of motion, which does not keep volume."""
    return lambda points: np.exp(-(((points - centre) / radius) ** 2).sum(1, keepdims=True) / 2) * direction


def _motion(kind: str, breast: np.ndarray, lesion: np.ndarray, wall_y: float, rng: np.random.Generator) -> Velocity:
    def heading(mm: float, weights: tuple[float, ...] = (1, 1, 0.6)) -> np.ndarray:
        direction = rng.standard_normal(3) * weights
        return mm * direction / np.linalg.norm(direction)

    def scattered(shape: Callable[..., Velocity], count: int, mm: float, radius: float) -> list[Velocity]:
        return [shape(rng.choice(breast), heading(mm), radius * rng.uniform(0.8, 1.3)) for _ in range(count)]

    behind_lesion = np.array([lesion[0], wall_y - 10, lesion[2]])
    if kind == "still":
        parts = []
    elif kind == "breathing":  # about 2 mm
        parts = [_push(behind_lesion, heading(1.5), 90), *scattered(_push, 8, 0.9, 22)]
    elif kind == "shift":  # the patient rolls and slides about 10 mm; the coil holds the breast back
        roll, slide = np.deg2rad(3) * rng.choice([-1, 1]) * np.array([0, 0, 1]), heading(8, (1, 0.5, 0.6))
        parts = [lambda p: np.cross(roll, p - behind_lesion) + slide, _push(lesion, -0.4 * slide, 45)]
        parts += scattered(_push, 8, 1.5, 22)
    elif kind == "pectoral":  # the muscle relaxes by about 15 mm and drags the tissue before it
        parts = [_push(behind_lesion, heading(15, (0.5, 1, 0.5)), 32), *scattered(_push, 8, 1.5, 22)]
    elif kind == "compressible":  # about 5 mm, with real local changes of volume
        parts = scattered(_squeeze, 6, 2.5, 28) + scattered(_push, 6, 1.5, 18)
    else:
        raise ValueError(f"Unknown motion {kind!r}.")
    return lambda points: sum((part(points) for part in parts), np.zeros_like(points))


def _displacement(mapping: Velocity, grid: sitk.Image, margin_mm: float = 30) -> sitk.Image:
    """What `mapping` does to points in and around the grid, on a lattice along the patient's axes."""
    corners = points_of(grid[:: grid.GetWidth() - 1, :: grid.GetHeight() - 1, :: grid.GetDepth() - 1]).reshape(-1, 3)
    low, high = corners.min(0) - margin_mm, corners.max(0) + margin_mm
    lattice = sitk.Image([int(n) for n in (high - low) / STEP_MM + 2], sitk.sitkUInt8)
    lattice.SetOrigin(low.tolist())
    lattice.SetSpacing([STEP_MM] * 3)
    start = points_of(lattice)
    return image_like(mapping(start.reshape(-1, 3).astype(float)).reshape(start.shape) - start, lattice)


def _flow_backwards(velocity: Velocity, points: np.ndarray, steps: int = 3) -> np.ndarray:
    for _ in range(steps):
        points = points - velocity(points - velocity(points) / (2 * steps)) / steps
    return points


def make_case(name: str) -> Case:
    """The case called `anatomy/motion/seed`, or the first and last phase of the real exam of that name."""
    if "/" not in name:
        pre, *_, post = real_data.phase_files(name)
        return Case(sitk.ReadImage(pre), sitk.ReadImage(post), sitk.GetArrayFromImage(real_data.labels(name)))
    anatomy, kind, _ = name.split("/")
    seed = zlib.crc32(name.encode())
    return _phantom(kind, seed) if anatomy == "phantom" else _moved_anatomy(anatomy, kind, seed)


def _phantom(kind: str, seed: int) -> Case:
    phantom = make_phantom(seed, phases=2, **({} if kind == "plain" else HARD_CASES[kind]))
    pre, post = phantom.exam.phases
    truth = _displacement(lambda points: phantom.motion.backward(np.float32(points.T), 1).T.astype(float), pre)
    return Case(pre, post, np.minimum(phantom.labels, 2), truth)


def _moved_anatomy(anatomy: str, kind: str, seed: int) -> Case:
    """Each image gets Rician noise of its own."""
    if anatomy not in real_data.folders("anatomies"):
        raise SystemExit(f"Set BREASTDCE_DATA to a folder that holds anatomies/{anatomy}.")
    folder, rng = real_data.folders("anatomies")[anatomy], np.random.default_rng(seed)
    facts = json.loads((folder / "anatomy.json").read_text())
    pre, post = (sitk.ReadImage(folder / f"{part}.nii.gz", sitk.sitkFloat32) for part in ("pre", "post"))
    labels, points = sitk.GetArrayFromImage(sitk.ReadImage(folder / "labels.nii.gz")), points_of(pre)
    motion = _motion(kind, points[labels > 0], points[labels == 2].mean(0), facts["chest_wall_y_mm"], rng)
    truth = _displacement(lambda points: _flow_backwards(motion, points), pre)
    moved = sitk.Resample(post, pre, sitk.DisplacementFieldTransform(sitk.Image(truth)), sitk.sitkBSpline,
                          useNearestNeighborExtrapolator=True)  # fmt: skip
    coil = 1 + 0.2 * np.tanh((facts["chest_wall_y_mm"] - 40 - points[..., 1]) / 60)  # stays put as tissue moves

    def acquire(image: sitk.Image) -> sitk.Image:
        real, imaginary = facts["noise"] * rng.standard_normal((2, *labels.shape), np.float32)
        return image_like(
            np.hypot(sitk.GetArrayFromImage(image) * coil + real, imaginary).round().astype(np.int16), pre
        )

    return Case(acquire(pre), acquire(moved), labels, truth)
