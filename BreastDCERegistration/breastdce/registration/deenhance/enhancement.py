"""The enhancement map of Zheng 2007, sections 2.2 and 2.3."""

from dataclasses import dataclass

import numpy as np

from breastdce.image.grid import Grid
from breastdce.image.pyramid import Level
from breastdce.image.separable import blurred
from breastdce.progress import Progress
from breastdce.registration.deenhance.expansion import UNLABELLED, Energy, sweep
from breastdce.settings.deenhance import DeenhanceSettings

AIR_SHARE = 0.1  # of the 99th percentile: below this a ratio says more about the noise than about the uptake
AIR_BLUR_MM = 1.5  # so that single voxels of noise do not pass for tissue
WIDEST_GAIN = 8  # times the median, either way: more than any tissue takes up, and Eq 7 never divides by 0
LEAST_GAIN = 1e-3
USUAL_GAINS = 1, 2  # a median beyond these is the scanner's doing, and must not change what the lambdas weigh
K_MEANS_SAMPLES = 8192
K_MEANS_ITERATIONS = 30


@dataclass(frozen=True, eq=False)
class Enhancement:
    """The steps of the paper's Fig 1. 0 is no uptake, and 1 is doubled signal."""

    grid: Grid
    observed: np.ndarray  # C' of Eq 2
    levels: np.ndarray  # from k-means, ascending
    labels: np.ndarray  # each voxel's level after the cuts; UNLABELLED in air and where there is no data

    @property
    def tissue(self) -> np.ndarray:
        return self.labels != UNLABELLED

    def eta(self, in_air: float = 0.0) -> np.ndarray:
        return np.append(self.levels, np.float32(in_air))[self.labels]


def estimate_enhancement(
    plain: Level,
    enhanced: np.ndarray,
    settings: DeenhanceSettings,
    progress: Progress,
    *,
    slicewise: bool,
    sweeps: int,
) -> Enhancement:
    """From two aligned images, the paper's I' and J. Each sweep lets every level expand once.

    A boundary costs in proportion to its area and a misfit to its volume, so the lambdas are divided by the voxel's
    size. The map then looks the same on any grid.
    """
    grid, linked = plain.grid, np.array([not slicewise, True, True])
    air = np.float32(max(AIR_SHARE * np.percentile(plain.values[:, ::2, ::2], 99), 1e-20))
    tissue = (blurred(plain.values, grid, AIR_BLUR_MM * linked) > air) & (plain.values > air / 2) & (plain.valid > 0.5)
    observed = (enhanced - plain.values) / np.maximum(plain.values, air)
    labels = np.full(grid.shape, UNLABELLED, np.int8)
    if not tissue.any():
        return Enhancement(grid, observed, np.zeros(1, np.float32), labels)
    gain = max(1 + float(np.median(observed[tissue])), LEAST_GAIN)
    np.clip(observed, gain / WIDEST_GAIN - 1, gain * WIDEST_GAIN - 1, out=observed)
    levels = k_means(observed[tissue], settings.levels)
    labels[tissue] = _nearest(levels, observed[tissue])
    per_mm = linked / grid.spacing_mm
    unit = np.float32(gain / np.clip(gain, *USUAL_GAINS))
    energy = Energy(observed / unit, levels / unit, settings.lambda1 * per_mm, settings.lambda2 * per_mm)
    for done in range(sweeps):
        sweep(labels, energy, progress.part(done / sweeps, (done + 1) / sweeps), staggered=done % 2 == 1)
    return Enhancement(grid, observed, levels, labels)


def k_means(values: np.ndarray, count: int) -> np.ndarray:
    """At most `count` centres, ascending. They start evenly spaced, so that a small, bright lesion gets its own."""
    ordered = np.sort(values)
    stride = len(ordered) // K_MEANS_SAMPLES + 1
    ordered = ordered[stride // 2 :: stride]
    centres = np.linspace(np.percentile(ordered, 1), ordered[-1], count)
    for _ in range(K_MEANS_ITERATIONS):
        nearest = _nearest(centres, ordered)
        members = np.bincount(nearest)
        centres = np.bincount(nearest, ordered)[members > 0] / members[members > 0]
    return centres.astype(np.float32)


def _nearest(levels: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.searchsorted((levels[1:] + levels[:-1]) / 2, values)
