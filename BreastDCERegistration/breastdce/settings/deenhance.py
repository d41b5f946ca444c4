"""The settings of Zheng 2007."""

from dataclasses import dataclass

from breastdce.settings.fields import Group


@dataclass(frozen=True)
class DeenhanceSettings(Group):
    """The settings of Zheng 2007."""
