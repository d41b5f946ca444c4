"""Checks on the voxels of an exam that has just been read."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import SimpleITK as sitk

from breastdce.errors import InputError
from breastdce.geometry import Grid
from breastdce.io.found import counted, listed

SAMPLE_COUNT = 100_000
TISSUE_FRACTION = 0.25  # of the bright signal; darker voxels are air or noise
PLAUSIBLE_GAIN = (0.75, 1.35)
LEAST_UPTAKE = 1.25  # the brightest tissue of a post-contrast phase, over that of a pre-contrast one


def check_signal(phases: Sequence[sitk.Image], numbers: Sequence[int]) -> list[str]:
    """Refuse a blank phase. Returns notes on voxels that are not numbers and on a change of gain."""
    notes = []
    for number, image in zip(numbers, phases, strict=True):
        values = sitk.GetArrayViewFromImage(image)
        low, high = values.min(), values.max()
        if not (np.isfinite(low) and np.isfinite(high)):
            finite = values[np.isfinite(values)]
            low, high = (finite.min(), finite.max()) if finite.size else (0, 0)
            bad = counted(values.size - finite.size, "voxel")
            notes.append(f"Phase {number} has NaN or infinity in {bad}. They are masked.")
        if low == high:
            raise InputError(
                f"Phase {number} is blank: no two voxels differ. Export it again, or leave it out with --drop {number}."
            )
    gains = {number: _gain(phases[0], image) for number, image in zip(numbers[1:], phases[1:], strict=True)}
    changed = {number: gain for number, gain in gains.items() if not PLAUSIBLE_GAIN[0] <= gain <= PLAUSIBLE_GAIN[1]}
    if changed:
        notes.append(
            f"In phase {listed(list(changed))}, the tissue that enhances least is "
            f"{np.median(list(changed.values())):.2f} times as bright as in the first phase. The scanner's gain may "
            "have changed, which would bias enhancement figures. Nothing was rescaled."
        )
    return notes


def shows_uptake(phases: Sequence[sitk.Image]) -> bool:
    """Whether a later phase is as much brighter than the first as contrast makes it."""
    bright = [np.percentile(_samples(image), 99.9) for image in phases]
    return bool(max(bright[1:]) > LEAST_UPTAKE * bright[0])


def _samples(image: sitk.Image) -> np.ndarray:
    values = sitk.GetArrayViewFromImage(image).ravel()
    step = values.size // SAMPLE_COUNT | 1
    return np.nan_to_num(values[::step].astype(float), posinf=0, neginf=0)


def _gain(first: sitk.Image, later: sitk.Image) -> float:
    """The ratio of signal in fat, which hardly enhances; 1 if it cannot be told.

    Fat may be bright or suppressed, but it is the commonest tissue. So this compares the two histograms of the
    tissue where they differ least, which motion does not disturb as it would a ratio of voxels.
    """
    if not Grid.of(first).matches(Grid.of(later)):
        return 1.0
    before, after = np.sort(_samples(first)), np.sort(_samples(later))
    tissue = np.flatnonzero(before > TISSUE_FRACTION * max(before[int(0.99 * len(before))], 0))
    if not tissue.size:
        return 1.0
    ranks = tissue[(np.linspace(0.2, 0.8, 7) * len(tissue)).astype(int)]
    return float((after[ranks] / before[ranks]).min())
