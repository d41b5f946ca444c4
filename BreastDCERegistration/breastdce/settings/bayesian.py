"""The settings of Hayton 1999."""

from dataclasses import dataclass

from breastdce.settings.fields import Group


@dataclass(frozen=True)
class BayesianSettings(Group):
    """The settings of Hayton 1999."""
