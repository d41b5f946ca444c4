"""Seeded pairs of phases for benchmarks/verdicts.py, from easy to hopeless, each with its true motion."""

from __future__ import annotations

import json
import os
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

from breastdce.image.grid import Grid
from breastdce.phantom import HARD_CASES, Phantom, make_phantom
from breastdce.phantom.scanner import over_grid
from breastdce.transform.bspline import SplineField
from breastdce.transform.warp import sample

PHANTOMS: dict[str, dict[str, Any]] = {
    "phantom-axial": {"shape": (40, 100, 176), "spacing_mm": (2.5, 1.6, 1.7)},
    "phantom-sagittal": {
        "shape": (36, 128, 128),
        "spacing_mm": (2.5, 1.3, 1.3),
        "plane": "sagittal",
        "fat_suppression": "off",
    },
}
MOTIONS: dict[str, dict[str, Any]] = {
    "still": {"motion_mm": 0.0},
    "still-noisy": {"motion_mm": 0.0, "noise": 0.1},
    "2mm": {"motion_mm": 2.0},
    "compressed": {"motion_mm": 5.0, "compression": 0.1},
    "12mm": {"motion_mm": 12.0},
    "25mm": {"motion_mm": 25.0},
    "40mm": {"motion_mm": 40.0},
    "60mm": {"motion_mm": 60.0},
    "other-patient": {},
    "scrambled": {},
    "ghosting": {},
}
NO_TRUE_MOTION = ("other-patient", "scrambled")
PROBES = np.s_[:, ::2, ::2]


@dataclass(frozen=True)
class Case:
    pre: sitk.Image
    post: sitk.Image
    labels: np.ndarray  # at the probes: 1 breast, 2 and up lesions, 0 also where tissue left the field of view
    truth_mm: np.ndarray | None

    def errors_mm(self, motion: SplineField) -> tuple[float, float]:
        """The error that a tenth of the breast exceeds, and the mean error of the worst lesion."""
        if self.truth_mm is None:
            return np.inf, np.inf
        error_mm = np.linalg.norm(motion.on(motion.grid.cropped(PROBES)) - self.truth_mm, axis=0)
        in_lesions = [error_mm[self.labels == label].mean() for label in np.unique(self.labels) if label > 1]
        return float(np.percentile(error_mm[self.labels > 0], 90)), float(max(in_lesions, default=0))


def anatomies() -> dict[str, Path]:
    data = os.environ.get("BREASTDCE_DATA")
    return {folder.name: folder for folder in sorted((Path(data) / "anatomies").iterdir())} if data else {}


def case_names(seed: int) -> list[str]:
    """Every motion on every anatomy, and the phantom's hard cases."""
    names = [f"{anatomy}/{motion}/{seed}" for anatomy in [*PHANTOMS, *anatomies()] for motion in MOTIONS]
    return names + [f"phantom-axial/{hard}/{seed}" for hard in HARD_CASES]


def make_case(name: str) -> Case:
    anatomy, motion, _ = name.split("/")
    seed = zlib.crc32(name.encode())
    rng, options = np.random.default_rng(seed), {"phases": 2} | (MOTIONS | HARD_CASES)[motion]
    if anatomy in PHANTOMS:
        phantom = make_phantom(seed, **PHANTOMS[anatomy] | options)
        grid, labels, (pre, post) = phantom.grid, phantom.labels, map(sitk.GetArrayFromImage, phantom.exam.phases)
    else:
        phantom, grid, labels, pre, post = _moved_anatomy(anatomies()[anatomy], seed, options)
    if motion == "other-patient":
        post = _other_patient(anatomy, grid, seed)
    elif motion == "scrambled":
        post = rng.permutation(post)
    elif motion == "ghosting":
        post = _ghosted(post, rng)
    truth_mm = phantom.displacement_mm(1)[(slice(None), *PROBES)]
    labels = (labels * phantom.in_view(1))[PROBES]
    return Case(grid.image(pre), grid.image(post), labels, None if motion in NO_TRUE_MOTION else truth_mm)


def _moved_anatomy(
    folder: Path, seed: int, options: dict[str, Any]
) -> tuple[Phantom, Grid, np.ndarray, np.ndarray, np.ndarray]:
    """A real, motion-free pair, given the motion of a phantom that fills the same field of view, and fresh noise."""
    images = [sitk.ReadImage(folder / f"{part}.nii.gz") for part in ("labels", "pre", "post")]
    grid, (labels, pre, post) = Grid.of(images[0]), map(sitk.GetArrayFromImage, images)
    plane = "axial" if abs(grid.axes_lps[2, 0]) > 0.7 else "sagittal"
    breasts = "both" if grid.extent_mm[2] > 250 else "left"
    phantom = make_phantom(seed, shape=grid.shape, spacing_mm=grid.spacing_mm, plane=plane, breasts=breasts, **options)
    to_index = np.linalg.inv(phantom.grid.axes_lps * grid.spacing_mm).astype(np.float32)
    origin = phantom.grid.origin_lps.astype(np.float32)[:, None]
    post = sample(post, over_grid(phantom.grid, lambda at: to_index @ (phantom.motion.backward(at, 1) - origin)))
    sigma = max(
        json.loads((folder / "anatomy.json").read_text())["noise"],
        options.get("noise", 0) * np.percentile(pre[labels > 0], 95),
    )
    noise = np.float32(sigma) * np.random.default_rng(seed).standard_normal((2, 2, *grid.shape), np.float32)
    pre, post = (
        np.hypot(values + real, imaginary).astype(np.int16)
        for values, (real, imaginary) in zip((pre, post), noise, strict=True)
    )
    return phantom, grid, labels, pre, post


def _other_patient(anatomy: str, grid: Grid, seed: int) -> np.ndarray:
    """Another breast, in the same plane and stretched over the same field of view."""
    if anatomy in PHANTOMS:
        return sitk.GetArrayFromImage(make_phantom(seed + 1, phases=2, **PHANTOMS[anatomy]).exam.phases[1])
    plane = anatomy.split("-")[0]
    folder = next(folder for name, folder in anatomies().items() if name != anatomy and name.startswith(plane))
    other = _moved_anatomy(folder, seed, {"phases": 2})[-1]
    stretch = np.divide(other.shape, grid.shape).astype(np.float32)[:, None, None, None]
    return sample(other, stretch * np.indices(grid.shape, np.float32)).clip(0).astype(np.int16)


def _ghosted(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The patient rocks by up to 12 voxels while the lines of k-space are read, so that ghosts fill the image."""
    rows, columns = values.shape[1:]
    line = np.fft.fftfreq(rows, 1 / rows)[:, None]
    shift_vox = rng.uniform(6, 12) * np.sin(2 * np.pi * line / rng.uniform(4, 9))
    spoiled = np.fft.fft2(values.astype(np.float32)) * np.exp(2j * np.pi * shift_vox * np.fft.fftfreq(columns)).astype(
        "F"
    )
    return np.abs(np.fft.ifft2(spoiled)).astype(np.int16)
