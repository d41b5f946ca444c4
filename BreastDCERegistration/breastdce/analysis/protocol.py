"""What the images say of how the exam was acquired: when the contrast arrived, and whether the gain held.

It is settled once, on coarse copies of the corrected phases, and every measurement goes by it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import ndimage

from breastdce.analysis.kinetics import Signals
from breastdce.anatomy.region import Anatomy, Part
from breastdce.image.grid import Grid
from breastdce.image.map import MAP_VOXEL_MM
from breastdce.image.neighbours import local_maximum, nearest
from breastdce.image.pyramid import Pyramid
from breastdce.image.selection import Box
from breastdce.image.separable import blurred
from breastdce.settings.analysis import AnalysisSettings

MaskedValues = tuple[np.ndarray, np.ndarray | None]
"""A phase's values, and which of them hold data; None means all."""

BRIGHTNESS_PERCENTILES = (20, 40, 60, 80, 95, 100)  # the limits of classes of tissue; the darkest is mostly noise
SAME_GAIN = (0.9, 1.12)  # from the baseline. On real exams with one gain, the calmest tissue gives up to 1.09
SAME_STEP = (0.92, 1.08)  # from one phase to the next, both before or both after the contrast
HOTTEST_ML = 0.3
LEAST_UPTAKE = 0.12  # of the bright signal, in the hottest tissue; real exams give 1.2 or more
ARRIVED = 0.15  # of the largest uptake in any phase
MANY_FRAMES, ARRIVING = 4, 0.05  # among so many, the frame before may have caught the first of it
HEART_RISE = 0.2  # of the mean signal inside the chest


@dataclass(frozen=True)
class Protocol:
    baselines: int = 1  # how many phases come before the contrast reaches the breast
    gains: tuple[float, ...] = ()  # by which each phase is divided; empty if the gain held
    in_heart: int | None = None  # the first phase with contrast inside the chest, if that comes before the breast
    has_uptake: bool = True  # if not, the injection may have failed
    fat_suppressed: bool | None = None  # None if the images do not show it

    def gain(self, index: int) -> float:
        return self.gains[index] if self.gains else 1.0

    def signals(
        self, read: Callable[[int], MaskedValues], indices: Iterable[int], noise: float = 0.0, box: Box = ()
    ) -> Signals:
        """On one gain, and with the mean of the baselines in place of phase 0."""
        values, valid = [], None
        for index in indices:
            group, total = range(self.baselines) if index == 0 else [index], None
            for each in group:
                whole, mask = read(each)
                part = whole[box] if (scale := self.gain(each) * len(group)) == 1 else whole[box] / np.float32(scale)
                total = part if total is None else total + part
                if mask is not None:
                    valid = mask[box] if valid is None else valid & mask[box]
            values.append(np.asarray(total))
        return Signals(values[0], values[1], values[2] if len(values) > 2 else None, valid, noise)


def settle_protocol(
    phases: Iterable[MaskedValues], grid: Grid, anatomy: Anatomy, settings: AnalysisSettings
) -> Protocol:
    coarse = grid.coarsened(MAP_VOXEL_MM)
    breast, chest = anatomy.breasts.both.on(coarse) > 0.5, anatomy.mask([Part.INSIDE], coarse)
    inner = ndimage.binary_erosion(breast, iterations=2, border_value=1)
    inner = inner if inner.any() else breast
    wall = anatomy.mask([Part.CHEST_WALL], coarse)
    inner |= wall
    sharp, smooth, in_chest, seen = [], [], [], np.ones(inner.sum(), bool)
    for values, valid in phases:
        level = Pyramid(values, grid).level(MAP_VOXEL_MM).values
        sharp.append(level[inner])
        smooth.append(blurred(level, coarse, MAP_VOXEL_MM)[inner])
        in_chest.append(float(level[chest].mean()) if chest.any() else 0.0)
        if valid is not None:
            seen &= ~local_maximum(~nearest(valid, grid, coarse), (2, 2, 2))[inner]
    seen &= smooth[0] > 0
    in_wall = wall[inner][seen]
    if in_wall.all():
        return Protocol(settings.baselines or 1)
    signals, ratios = (
        np.array(sharp)[:, seen][:, ~in_wall],
        _Ratios(np.array(smooth)[:, seen], np.argwhere(inner)[seen], in_wall),
    )
    levels = np.array([ratios.level(0, index) for index in range(len(signals))])
    uptake = _uptake(signals / levels[:, None], max(round(HOTTEST_ML / coarse.voxel_ml), 3))
    has_uptake = bool(uptake.max() > LEAST_UPTAKE)
    arrived = int(np.argmax(uptake > ARRIVED * uptake.max())) if has_uptake else 1
    arrived -= (
        len(uptake) - arrived > MANY_FRAMES and arrived > 1 and bool(uptake[arrived - 1] > ARRIVING * uptake.max())
    )
    baselines = settings.baselines or arrived
    gains = ratios.gains(baselines) if settings.gain_compensation else np.ones(len(signals))
    risen = np.flatnonzero(np.array(in_chest) / gains > (1 + HEART_RISE) * in_chest[0])
    return Protocol(
        baselines,
        tuple(gains.round(3).tolist()) if (gains != 1).any() else (),
        int(risen[0]) if len(risen) and 0 < risen[0] < baselines else None,
        has_uptake or bool(len(risen)),
    )


def _uptake(signals: np.ndarray, voxels: int) -> np.ndarray:
    """For each phase. Noise and motion darken as much tissue as they brighten, and contrast does not."""
    changes = np.sort(signals - signals[0], axis=1) / np.percentile(signals[0], 95)
    return changes[:, -voxels:].mean(1) + np.minimum(changes[:, :voxels].mean(1), 0)


class _Ratios:
    """Between two phases, in tissue of each brightness. Contrast spares some tissue, and a change of gain none."""

    def __init__(self, signals: np.ndarray, index: np.ndarray, in_wall: np.ndarray) -> None:
        limits = np.percentile(signals[0, ~in_wall], BRIGHTNESS_PERCENTILES)
        classes = [~in_wall & (signals[0] >= low) & (signals[0] <= high) for low, high in pairwise(limits)]
        is_low = (index < np.median(index[~in_wall], axis=0)).T  # fat suppression drifts in patches
        classes += [~in_wall & half & (signals[0] >= limits[0]) for half in (*is_low, *~is_low)]
        self._water = [
            np.maximum(signals[:, each], 1e-20) for each in (classes[len(limits) - 2], in_wall) if each.any()
        ]
        self._classes = [np.maximum(signals[:, each], 1e-20) for each in classes if each.any()]
        self._count = len(signals)

    def _percentiles(self, first: int, second: int, percent: int) -> np.ndarray:
        return np.array([np.percentile(each[second] / each[first], percent) for each in self._classes])

    def level(self, first: int, second: int) -> float:
        return float(self._percentiles(first, second, 25).min())

    def gains(self, baselines: int) -> np.ndarray:
        steps = [1.0]
        for index in range(1, self._count):
            tenths, quartiles, medians = (self._percentiles(index - 1, index, percent) for percent in (10, 25, 50))
            least = quartiles.min()
            if index == baselines:
                in_water = min(np.percentile(each[index] / each[index - 1], 25) for each in self._water)
                has_changed = least > SAME_GAIN[1] or (least < SAME_GAIN[0] and in_water < 1)
                step = (least + tenths.min()) / 2  # even fat enhances a little
            else:
                has_changed = least > SAME_STEP[1] or (least < SAME_STEP[0] and np.median(medians) < 0.98)
                step = np.percentile(quartiles, 20)  # the least may be a tumour's washout
            steps.append(step if has_changed else 1.0)
        return np.cumprod(steps)
