"""The settings of the default method. Each scales a default that is explained where it is used."""

from dataclasses import dataclass

from breastdce.settings.fields import Group, setting


@dataclass(frozen=True)
class CombinedSettings(Group):
    voxel_mm: float = setting(1.25, "The voxel size of the last and finest comparison, in mm.", within=(0.5, 2.5))
    knot_mm: float = setting(10.0, "The spacing of the finest control points, in mm.", within=(7, 40))
    smoothness: float = setting(1.0, "Raise for smoother motion, lower to follow more detail.", within=(0.1, 10))
    volume_keeping: float = setting(1.0, "How firmly tissue keeps its volume. 0 lets lesions shrink.", within=(0, 10))
