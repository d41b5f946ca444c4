"""Percent enhancement (PE), signal enhancement ratio (SER) and curve type, from three phases.

With S0 the pre-contrast signal, S1 the early and S2 the late one: PE = 100 (S1 - S0) / S0, and
SER = (S1 - S0) / (S2 - S0). Every result is finite, and 0 where it is not defined or there is no data.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np

from breastdce._runtime.threads import in_parallel, slabs
from breastdce.errors import InputError
from breastdce.image.selection import Box
from breastdce.settings.analysis import AnalysisSettings

TISSUE_SIGMAS = 2.5  # a darker voxel is air, where a ratio means nothing
RISE_SIGMAS = 4.0  # noise alone gives a larger rise in one voxel of 400
HIGHEST_SER = 100.0  # stands for the infinite ratio of a signal that has fallen right back to S0


class CurveType(IntEnum):
    """The labels of the curve-type map."""

    NONE = 0  # too little enhancement to have a type
    PERSISTENT = 1
    PLATEAU = 2
    WASHOUT = 3
    NO_DATA = 4

    def __str__(self) -> str:
        return self.name.lower().replace("_", " ")


DELAYED_TYPES = (CurveType.WASHOUT, CurveType.PLATEAU, CurveType.PERSISTENT)  # the most suspicious first
COLOURS = {
    CurveType.PERSISTENT: (50, 120, 255),
    CurveType.PLATEAU: (255, 215, 0),
    CurveType.WASHOUT: (235, 40, 40),
    CurveType.NO_DATA: (170, 110, 200),
}


@dataclass(frozen=True, eq=False)
class Signals:
    """S0, S1 and S2 on one grid, of any real type."""

    pre: np.ndarray
    early: np.ndarray
    late: np.ndarray | None = None  # None when there is only one phase after contrast
    valid: np.ndarray | None = None  # where all of them hold data; None means everywhere
    noise: float = 0.0  # the standard deviation in one phase; with 0, any signal counts

    def cropped(self, box: Box | slice) -> Signals:
        """A part of the grid, as float32."""
        pre, early = (values[box].astype(np.float32, copy=False) for values in (self.pre, self.early))
        late = None if self.late is None else self.late[box].astype(np.float32, copy=False)
        return replace(self, pre=pre, early=early, late=late, valid=None if self.valid is None else self.valid[box])

    def measurable(self) -> np.ndarray:
        tissue = self.pre > TISSUE_SIGMAS * self.noise
        return tissue if self.valid is None else tissue & self.valid

    def enhancing(self, percent: float) -> np.ndarray:
        """Where the signal has clearly risen, by `percent` or more. It does not divide, so exactly 70 % passes."""
        rise = self.early - self.pre
        return self.measurable() & (rise > RISE_SIGMAS * self.noise) & (rise * 100 >= self.pre * percent)


def percent_enhancement(signals: Signals) -> np.ndarray:
    """PE of each voxel of `signals`."""

    def compute(part: Signals) -> np.ndarray:
        return _ratio(100 * (part.early - part.pre), part.pre, part.measurable())

    return _by_slabs(compute, signals, np.float32)


def signal_enhancement_ratio(signals: Signals, least_percent: float = 0.0) -> np.ndarray:
    """SER of `signals` where PE is at least `least_percent`. Below that, it is a ratio of noise to noise."""

    def compute(part: Signals) -> np.ndarray:
        rise, remaining = part.early - part.pre, _late(part) - part.pre
        wanted = part.enhancing(least_percent)
        ratio = _ratio(rise, remaining, wanted & (remaining != 0))
        ratio[wanted & (remaining == 0)] = HIGHEST_SER
        return ratio.clip(-HIGHEST_SER, HIGHEST_SER, out=ratio)

    return _by_slabs(compute, signals, np.float32)


def curve_types(signals: Signals, settings: AnalysisSettings) -> np.ndarray:
    """A `CurveType` for each voxel of `signals` that enhances by `settings.initial_percent`."""

    def compute(part: Signals) -> np.ndarray:
        types = delayed_type(part.pre, part.early, _late(part), settings) * part.enhancing(settings.initial_percent)
        if part.valid is not None:
            types[~part.valid] = CurveType.NO_DATA
        return types

    return _by_slabs(compute, signals, np.uint8)


def delayed_type(pre: np.ndarray, early: np.ndarray, late: np.ndarray, settings: AnalysisSettings) -> np.ndarray:
    """Persistent, plateau or washout, whatever the enhancement."""
    change = 100 * (late - early)
    limit = settings.plateau_percent * (early if settings.plateau_of == "signal" else early - pre)
    return np.uint8(CurveType.PLATEAU) + (change < -limit) - (change > limit)


def _by_slabs(compute: Callable[[Signals], np.ndarray], signals: Signals, dtype: type) -> np.ndarray:
    """Apply a voxelwise rule to a few slices at a time, which stay in the cache."""
    out: np.ndarray = np.empty(signals.pre.shape, dtype)

    def fill(slab: slice) -> None:
        out[slab] = compute(signals.cropped(slab))

    in_parallel(fill, slabs(len(out), out[0].size))
    return out


def _late(signals: Signals) -> np.ndarray:
    if signals.late is None:
        raise InputError("SER and curve types need two phases after contrast, and this exam has one.")
    return signals.late


def _ratio(above: np.ndarray, below: np.ndarray, where: np.ndarray) -> np.ndarray:
    return above * where / (below * where + ~where)
