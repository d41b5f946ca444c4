"""The settings of the default method."""

from dataclasses import dataclass

from breastdce.settings.fields import Group


@dataclass(frozen=True)
class CombinedSettings(Group):
    """The settings of the default method."""
