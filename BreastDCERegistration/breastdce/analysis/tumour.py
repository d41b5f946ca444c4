"""Functional tumour volume (FTV), by the rule of the I-SPY trials."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from breastdce.analysis.kinetics import Signals, signal_enhancement_ratio
from breastdce.errors import InputError
from breastdce.image.grid import Grid
from breastdce.image.selection import Selection, widened
from breastdce.settings.analysis import AnalysisSettings

BACKGROUND_PERCENTILE = 95
BRIGHT_FAT = 1.4  # if that percentile is so much above the enhancing tissue's own, it is fat's
SER_BANDS = (0.9, 1.0, 1.3, 1.75, 3.0)  # the upper limits of the trials' colours


@dataclass(frozen=True, eq=False)
class TumourVolume:
    volume_ml: float
    high_ser_ml: float | None  # the part above `AnalysisSettings.high_ser`; None without a late phase
    no_data_ml: float  # of the box or segment: tumour there could not be counted
    background: float  # the least pre-contrast signal that counted
    thresholds: str  # to be shown beside the figure
    voxels: Selection  # those that counted, which may be none
    ser_bands_ml: tuple[float, ...] = ()  # up to each of `SER_BANDS`, and above the last

    @property
    def is_unseen(self) -> bool:
        """Whether none of the box or segment has data, so that a volume of 0 says nothing."""
        return self.no_data_ml > 0 and not self.background and not self.volume_ml


def tumour_volume(signals: Signals, grid: Grid, within: Selection, settings: AnalysisSettings) -> TumourVolume:
    """Count the voxels that are tissue, enhance early, have neighbours that do too, and have an SER of 0 or more.

    `signals` lie on `grid`, and `settings` hold the thresholds. Neighbours outside `within` count, as in the trials.
    """
    if 1 in grid.shape:
        raise InputError("A single slice has no tumour volume. Use an exam with several slices.")
    box = widened(within.box, 1, grid.shape)
    part, chosen = replace(signals, noise=0.0).cropped(box), within.on(box)
    seen = chosen if part.valid is None else chosen & part.valid
    bright = float(np.percentile(part.pre[seen], BACKGROUND_PERCENTILE)) if seen.any() else 0.0
    of_what = f"its {BACKGROUND_PERCENTILE}th percentile"
    rise = (part.early - part.pre) * (seen & part.enhancing(settings.enhancement_percent))
    if (rise > 0).any():
        own = float(np.percentile(part.pre[rise >= np.percentile(rise[rise > 0], 98) / 2], BACKGROUND_PERCENTILE))
        if bright > BRIGHT_FAT * own:
            bright, of_what = own, f"{of_what} in enhancing tissue, since fat is bright"
    background = bright * settings.background_percent / 100
    enhancing = part.enhancing(settings.enhancement_percent) & (part.pre >= background)
    counted = chosen & enhancing & (block_sums(enhancing.view(np.uint8)) > settings.neighbours)
    thresholds = (
        f"PE ≥ {settings.enhancement_percent:g} %; pre-contrast signal ≥ {background:.4g} "
        f"({settings.background_percent:g} % of {of_what}); "
        f"at least {settings.neighbours} of 26 neighbours"
    )
    high_ser_ml, bands_ml = None, list[float]()
    if part.late is not None:
        ser = signal_enhancement_ratio(part)
        counted &= ser >= 0
        high_ser_ml = int((ser[counted] > np.float32(settings.high_ser)).sum()) * grid.voxel_ml
        bands = np.searchsorted(np.array(SER_BANDS, np.float32), ser[counted])
        bands_ml = (np.bincount(bands, minlength=len(SER_BANDS) + 1) * grid.voxel_ml).tolist()
        thresholds += "; SER ≥ 0"
    volume_ml, no_data_ml = (int(mask.sum()) * grid.voxel_ml for mask in (counted, chosen & ~seen))
    voxels = Selection.in_box(box, counted)
    return TumourVolume(volume_ml, high_ser_ml, no_data_ml, background, thresholds, voxels, tuple(bands_ml))


def summed(volumes: Sequence[TumourVolume]) -> TumourVolume:
    """Of places that do not overlap."""
    if len(volumes) == 1:
        return volumes[0]
    return TumourVolume(
        sum(each.volume_ml for each in volumes),
        None if volumes[0].high_ser_ml is None else sum(each.high_ser_ml or 0 for each in volumes),
        sum(each.no_data_ml for each in volumes),
        min(each.background for each in volumes),
        f"in the first of {len(volumes)} parts: {volumes[0].thresholds}",
        Selection.union([each.voxels for each in volumes]),
        tuple(np.sum([each.ser_bands_ml for each in volumes], axis=0).tolist()),
    )


def block_sums(values: np.ndarray) -> np.ndarray:
    """The sum over each voxel and its 26 neighbours, in the type of `values`."""
    for _ in range(3):
        sums = values.copy(order="K")
        sums[1:] += values[:-1]
        sums[:-1] += values[1:]
        values = np.moveaxis(sums, 0, -1)
    return values
