"""The settings of the default method."""

from dataclasses import dataclass

from breastdce.settings.fields import Group, setting


@dataclass(frozen=True)
class CombinedSettings(Group):
    knot_mm: float = setting(12.0, "The spacing of the finest control points, in mm.", within=(6, 48))
