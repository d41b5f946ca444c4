"""Do the verdicts notice motion that is confined to a lesion and the tissue around it?

    BREASTDCE_DATA=... python benchmarks/local_pushes.py [--seeds 2 3] [--cases 15] [--method combined]

Each real anatomy is pushed at its lesion by 1 to 12 mm, within a radius of 8 to 30 mm, in a flow that keeps volume.
The limits in breastdce/correction/quality/rules.py were set on seeds 0 and 1.
"""

from __future__ import annotations

import argparse
import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

import breastdce
from breastdce.image.grid import Grid
from breastdce.settings import METHODS
from real_data import folders

RADII_MM, LENGTHS_MM = (8, 30), (1, 12)
MOVED_MM, FAILED_MM = 1.0, 2.0


def flowed(points_mm: np.ndarray, centre_mm: np.ndarray, push_mm: np.ndarray, radius_mm: float) -> np.ndarray:
    """Tissue at the centre moves by the push and flows back around it. The opposite push undoes it."""

    def velocity(at_mm: np.ndarray) -> np.ndarray:
        offsets = (at_mm - centre_mm) / radius_mm
        squares = (offsets**2).sum(-1, keepdims=True)
        return np.exp(-squares / 2) * (push_mm * (1 - squares / 2) + offsets * (offsets @ push_mm)[..., None] / 2)

    for _ in range(4):
        points_mm = points_mm + velocity(points_mm + velocity(points_mm) / 8) / 4
    return points_mm


def pushed(folder: Path, seed: int, count: int) -> Iterator[tuple[str, list[sitk.Image], np.ndarray, np.ndarray]]:
    """A name, the two phases, the lesion's voxels, and their true displacement."""
    images = [sitk.ReadImage(folder / f"{part}.nii.gz", sitk.sitkFloat32) for part in ("pre", "post", "labels")]
    steps = [1 + (step_mm < 1) for step_mm in images[0].GetSpacing()]
    images = [image[:: steps[0], :: steps[1], :: steps[2]] for image in images]
    grid, (pre, post, labels) = Grid.of(images[0]), map(sitk.GetArrayFromImage, images)
    noise, spline = json.loads((folder / "anatomy.json").read_text())["noise"], ndimage.spline_filter(post)
    points_mm = np.moveaxis(np.indices(grid.shape), 0, -1) * grid.spacing_mm
    lesion, rng = np.argwhere(labels == 2), np.random.default_rng([seed, len(folder.name)])
    for _ in range(count):
        radius_mm, length_mm = np.exp(rng.uniform(*np.log(RADII_MM))), rng.uniform(*LENGTHS_MM)
        heading, centre_mm = rng.standard_normal(3), lesion.mean(0) * grid.spacing_mm + rng.normal(0, 2, 3)
        push_mm, moved = length_mm * heading / np.linalg.norm(heading), post.copy()
        near = np.linalg.norm(points_mm - centre_mm, axis=-1) < 4 * radius_mm
        index = flowed(points_mm[near], centre_mm, -push_mm, radius_mm) / grid.spacing_mm
        moved[near] = ndimage.map_coordinates(spline, index.T, mode="nearest", prefilter=False)
        phases = [
            np.hypot(*(noise * rng.standard_normal((2, *pre.shape)) + [[[[1]]], [[[0]]]] * each))
            for each in (pre, moved)
        ]
        truth_mm = flowed(lesion * grid.spacing_mm, centre_mm, push_mm, radius_mm) - lesion * grid.spacing_mm
        name = f"{folder.name} {length_mm:4.1f} mm within {radius_mm:2.0f}"
        yield name, [grid.image(each.astype(np.int16)) for each in phases], lesion, truth_mm


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", type=int, nargs="+", default=[2, 3])
    parser.add_argument("--cases", type=int, default=15, help="for each anatomy and seed")
    parser.add_argument("--method", choices=METHODS, default=METHODS[0])
    options = parser.parse_args()

    counts: dict[str, Counter[str]] = {
        "moved over 1 mm": Counter(),
        "left over 2 mm": Counter(),
        "left under 1 mm": Counter(),
    }
    for seed in options.seeds:
        for folder in folders("anatomies").values():
            for name, phases, lesion, truth_mm in pushed(folder, seed, options.cases):
                result = breastdce.correct(phases, options.method).phases[1]
                found_mm = result.motion.on(result.motion.grid)[(slice(None), *lesion.T)].T
                moved_mm, left_mm = (np.linalg.norm(each, axis=1).mean() for each in (truth_mm, truth_mm - found_mm))
                for group, belongs in zip(
                    counts.values(), (moved_mm > MOVED_MM, left_mm > FAILED_MM, left_mm < MOVED_MM), strict=True
                ):
                    group[result.verdict.kind] += belongs
                print(f"{name:44} moved {moved_mm:5.2f} mm, left {left_mm:5.2f} mm: {result.verdict}", flush=True)
    for label, group in counts.items():
        print(f"Lesion {label}: {group.total()} cases,", ", ".join(f"{count} {kind}" for kind, count in group.items()))


if __name__ == "__main__":
    main()
