"""Do the figures of each real exam's main lesion stay the same when something changes that should not matter?

BREASTDCE_DATA=... python benchmarks/real_variations.py [NAME ...]
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import SimpleITK as sitk
from scipy import fft, ndimage

import breastdce
from breastdce.analysis import Selection, analyse
from breastdce.anatomy.region import BREASTS
from breastdce.image.grid import Grid
from real_data import folders, study

F32 = np.float32


def shifted(values: np.ndarray, voxels: tuple[float, ...]) -> np.ndarray:
    """As a scanner would see it, so that the noise keeps its strength."""
    return np.abs(fft.irfftn(ndimage.fourier_shift(fft.rfftn(values), voxels, values.shape[-1]), values.shape))


def variations(still: breastdce.Exam, breast: np.ndarray, noise: float) -> Iterator[tuple[str, breastdce.Exam, int]]:
    """A name, the exam and its reference. `still` is the corrected exam."""
    grid, rng = Grid.of(still.phases[0]), np.random.default_rng(0)
    pre, early, late = (sitk.GetArrayFromImage(phase).astype(F32) for phase in still.phases)

    def exam(*phases: np.ndarray, **facts: object) -> breastdce.Exam:
        return replace(still, phases=[grid.image(phase.astype(F32)) for phase in phases], sources=(), **facts)

    def noisy(values: np.ndarray) -> np.ndarray:
        return np.abs(values + F32(noise) * rng.standard_normal(grid.shape, F32))

    fat, gland = np.percentile(pre[breast], [40, 98]).tolist()
    share = np.clip(1.6 * (ndimage.gaussian_filter(pre, 0.8) - fat) / (gland - fat) - 0.3, 0, 1)
    is_calm = np.clip(2 - 2 * ndimage.gaussian_filter(early - pre, 1) / (0.5 * gland), 0, 1)
    normal, bright_fat = (
        breast * share * is_calm * pre,
        2 * gland * (1 - share) * is_calm * ndimage.gaussian_filter(breast * F32(1), 1),
    )
    _, first_s, last_s = still.times_s
    yield "as it is", exam(pre, early, late), 0
    yield "reference 1", exam(pre, early, late), 1
    yield "times unknown", exam(pre, early, late, times_s=None), 0
    yield "two baselines", exam(pre, noisy(pre), early, late, times_s=[0, first_s / 2, first_s, last_s]), 0
    yield "late gain 1.2", exam(pre, early, 1.2 * late), 0
    yield "both gains 0.7", exam(pre, 0.7 * early, 0.7 * late), 0
    yield "background 50 %", exam(pre, early + 0.5 * normal, late + 0.9 * normal), 0
    yield "bright fat", exam(*(phase + bright_fat for phase in (pre, early, late))), 0
    moved = [sitk.Image(phase) for phase in still.phases]
    for phase in moved:
        phase.SetOrigin(np.add(phase.GetOrigin(), (150, 0, 0)))
    yield "table moved 150 mm", replace(still, phases=moved), 0
    yield "cropped", replace(still, phases=[phase[:, 12:-30, 3:-3] for phase in still.phases]), 0
    yield "moved 3 voxels", exam(pre, shifted(early, (1.3, 2.2, -2.4)), shifted(late, (-1, 3.4, 1.6))), 0
    pre, early, late = map(noisy, (pre, early, late))
    yield "more noise", exam(pre, early, late), 0
    yield "that, moved half a voxel", exam(pre, *(shifted(phase, (0.5, 0.5, 0.5)) for phase in (early, late))), 0


def main() -> None:
    for name in sys.argv[1:] or folders("exams"):
        first = breastdce.correct(breastdce.read_exam(study(name)))
        found = analyse(first)
        corners_lps = np.array(found.tumour_parts[0].corners_lps)
        print(f"\n{name}\n| | Side | Curve | Initial, % | mm | ml | Tumour volume, ml | Its SER > 0.9 | Regions |")
        for label, exam, reference in variations(
            first.exam, first.anatomy.mask(BREASTS.values(), first.grid), found.noise
        ):
            result = breastdce.correct(exam, reference=reference)
            centre_lps = corners_lps.mean(0) + np.array([150, 0, 0]) * label.startswith("table")
            varied = analyse(result, tumour=Selection.cuboid(result.grid, centre_lps, np.ptp(corners_lps, axis=0)))
            main, tumour = varied.regions[0], varied.tumour.after
            figures = main.initial_percent, main.diameter_mm, main.volume_ml, tumour.volume_ml, tumour.high_ser_ml
            cells = [
                label,
                main.side,
                main.curve_type,
                *(each and f"{each:.3g}" for each in figures),
                len(varied.regions),
            ]
            print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    main()
