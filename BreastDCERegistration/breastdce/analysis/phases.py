"""A correction's phases as arrays, before and after."""

from collections.abc import Iterable
from functools import cache, partial
from typing import Literal

import numpy as np
import SimpleITK as sitk

from breastdce import views
from breastdce.analysis.kinetics import Signals
from breastdce.analysis.protocol import MaskedValues, Protocol
from breastdce.analysis.timing import Timing
from breastdce.analysis.tissue import Breast
from breastdce.anatomy.region import BreastRegion, Part
from breastdce.correction.result import Correction
from breastdce.image.selection import Box

When = Literal["before", "after"]
WHENS: tuple[When, When] = ("before", "after")

MOST_SHOWN = 5
FEW_PHASES = 6  # so many are read once and kept


class PhaseReader:
    """Reads phases when they are asked for. A long series may be on disk, so it holds only `keep` and the last."""

    def __init__(self, correction: Correction, keep: Iterable[int]) -> None:
        self._correction, self._keep = correction, set(keep)
        self._kept: dict[tuple[int, When], MaskedValues] = {}
        self.breast = Breast.of(correction.breast, correction.grid)
        self._parts = cache(partial(projected_parts, correction))

    def keep(self, indices: Iterable[int]) -> None:
        self._keep.update(indices)

    def get(self, index: int, when: When) -> MaskedValues:
        if (phase := self._kept.get((index, when))) is not None:
            return phase
        correction = self._correction
        if when == "after":
            valid = correction.phases[index].valid()
            phase = values_of(correction.exam.phases[index]), None if valid.all() else valid
        else:
            phase = values_of(correction.acquired(index)), correction.acquired_valid(index)
        held = {key: kept for key, kept in self._kept.items() if key[0] in self._keep or key[0] == index}
        self._kept = held | {(index, when): phase}  # a new one, since two threads may be reading
        return phase

    def signals(self, indices: Iterable[int], when: When, noise: float = 0.0, box: Box = ()) -> Signals:
        """Phase 0 and one or two later ones as they are, whole or within a box."""
        return self.kinetic(Protocol(), indices, when, noise, box)

    def kinetic(
        self, protocol: Protocol, indices: Iterable[int], when: When, noise: float = 0.0, box: Box = ()
    ) -> Signals:
        return protocol.signals(lambda index: self.get(index, when), indices, noise, box)

    def projections(
        self, pair: Signals, wanted: Iterable[views.View]
    ) -> dict[tuple[views.View, str], views.Projection]:
        """Of `pair.early - pair.pre`, by view and side. The side is "" unless it tells two projections apart."""
        flats, whole = {}, self._parts("axial")[""]
        values = views.subtraction(pair.pre[whole.box], pair.early[whole.box])
        for view in wanted:
            for side, part in self._parts("sagittal" if view == "sagittal" else "axial").items():
                box = tuple(
                    slice(a.start - b.start, a.stop - b.start) for a, b in zip(part.box, whole.box, strict=True)
                )
                valid = None if pair.valid is None else pair.valid[part.box]
                flats[view, side] = views.projection(values[box], part.grid, view, valid, part.projected_box)
        return flats


def projected_tissue(correction: Correction) -> np.ndarray:
    """What a projection should look through, as a mask on the reference grid: the breasts and the axillae."""
    return Breast.of(correction.anatomy.breasts_and_axillae, correction.grid).projected(correction.grid)


def projected_parts(correction: Correction, view: views.View) -> dict[str, Breast]:
    """What each projection in a view shows. From the side, two breasts would overlap, so each has its own."""
    shown, grid = correction.anatomy.breasts_and_axillae, correction.grid
    if view == "sagittal" and len(shown.sides) > 1:
        return {side: Breast.of(BreastRegion({side: mask}), grid) for side, mask in shown.sides.items()}
    return {"": Breast.of(shown, grid)}


def outside_chest(correction: Correction) -> np.ndarray:
    """Where colour maps have a value, on the reference grid. Heart and liver would outshine any lesion."""
    return ~correction.anatomy.mask([Part.INSIDE], correction.grid)


def shown_phases(correction: Correction, timing: Timing) -> list[int]:
    """The later phases that get pictures. In a long series: early, late, the unreliable ones and the most moved."""

    def interest(index: int) -> tuple[bool, bool, float]:
        unreliable = correction.phases[index].verdict.kind == "unreliable"
        return index in (timing.early, timing.late), unreliable, largest_motion_mm(correction, index)

    return sorted(sorted(range(1, len(correction.phases)), key=interest, reverse=True)[:MOST_SHOWN])


def largest_motion_mm(correction: Correction, index: int) -> float:
    return max((side.p99_motion_mm for side in correction.phases[index].verdict.breasts), default=0)


class _Pixels:
    """An image's buffer that keeps the image alive, which SimpleITK's own view does not promise."""

    def __init__(self, image: sitk.Image) -> None:
        self._image = image
        self.__array_interface__ = sitk.GetArrayViewFromImage(image).__array_interface__


def values_of(image: sitk.Image) -> np.ndarray:
    return np.asarray(_Pixels(image))
