"""The settings of kinetics, tumour volume and enhancing regions."""

from dataclasses import dataclass

from breastdce.settings.fields import Group


@dataclass(frozen=True)
class AnalysisSettings(Group):
    """The settings of kinetics, tumour volume and enhancing regions."""
