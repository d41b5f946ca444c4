"""Where the breasts are."""

from dataclasses import dataclass

import numpy as np

from breastdce.image.map import Map


@dataclass(frozen=True, eq=False)
class BreastRegion:
    """The breasts, skin and implants included, without chest wall or heart."""

    sides: dict[str, Map]  # a boolean map for the patient's "left", "right" or both, all on one coarse grid

    @property
    def both(self) -> Map:
        maps = list(self.sides.values())
        return Map(maps[0].grid, np.logical_or.reduce([side.values for side in maps]))
