"""What lies where in the reference phase."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property, reduce

import numpy as np

from breastdce.image.grid import Grid
from breastdce.image.map import MAP_VOXEL_MM, Map
from breastdce.image.neighbours import nearest

UNKNOWN_SIDE = "unknown"


class Part(IntEnum):
    """The labels of maps/anatomy.nii.gz. A breast includes its skin and any implant."""

    AIR = 0
    LEFT_BREAST = 1
    RIGHT_BREAST = 2
    LEFT_AXILLA = 3
    RIGHT_AXILLA = 4
    CHEST_WALL = 5
    INSIDE = 6  # the chest or the abdomen


BREASTS = {"left": Part.LEFT_BREAST, "right": Part.RIGHT_BREAST}
AXILLAE = {"left": Part.LEFT_AXILLA, "right": Part.RIGHT_AXILLA}


@dataclass(frozen=True, eq=False)
class BreastRegion:
    """A part of the anatomy that each side has."""

    sides: dict[str, Map]  # boolean, on one coarse grid, for the patient's "left", "right" or both; or for "unknown"

    @cached_property
    def both(self) -> Map:
        maps = list(self.sides.values())
        return Map(maps[0].grid, np.logical_or.reduce([side.values for side in maps]))


@dataclass(frozen=True, eq=False)
class Anatomy:
    labels: Map  # a `Part` for each voxel of about 1.5 mm
    has_sides: bool = True  # if not, left and right in the labels are a guess, and none is stated
    problem: str = ""  # why the outline was not found; all tissue is then labelled as breast
    nipples_lps: dict[str, tuple[float, ...]] = field(default_factory=dict)  # for each breast that shows one
    notes: tuple[str, ...] = ()
    breasts_only: bool = False  # as format 1 stored it, with all else labelled as air

    @cached_property
    def breasts(self) -> BreastRegion:
        return self._region(BREASTS)

    @cached_property
    def axillae(self) -> BreastRegion:
        """It has no sides if none is in the field of view."""
        return self._region(AXILLAE)

    @cached_property
    def breasts_and_axillae(self) -> BreastRegion:
        return self._region(BREASTS, AXILLAE)

    def mask(self, parts: Iterable[Part], grid: Grid) -> np.ndarray:
        """On a grid with the same axes."""
        return nearest(among(self.labels.values, parts), self.labels.grid, grid)

    def _region(self, *kinds: dict[str, Part]) -> BreastRegion:
        grid = self.labels.grid.coarsened(MAP_VOXEL_MM)
        labels = nearest(self.labels.values, self.labels.grid, grid)
        parts = {side: [kind[side] for kind in kinds] for side in BREASTS}
        parts = parts if self.has_sides else {UNKNOWN_SIDE: [*parts["left"], *parts["right"]]}
        masks = {side: among(labels, own) for side, own in parts.items()}
        sides = {side: Map(grid, mask) for side, mask in masks.items() if mask.any()}
        return BreastRegion(sides or ({UNKNOWN_SIDE: Map(grid, labels >= 0)} if BREASTS in kinds else {}))


def among(labels: np.ndarray, parts: Iterable[Part]) -> np.ndarray:
    """`numpy.isin`, which is ten times slower for so few parts."""
    return reduce(np.logical_or, (labels == int(part) for part in parts))


def stated(side: str) -> str | None:
    """A side as figures give it."""
    return None if side == UNKNOWN_SIDE else side
