"""Every default, once. This package imports nothing heavy."""

from dataclasses import dataclass

from breastdce.settings.analysis import AnalysisSettings
from breastdce.settings.bayesian import BayesianSettings
from breastdce.settings.combined import CombinedSettings
from breastdce.settings.deenhance import DeenhanceSettings
from breastdce.settings.fields import Group, setting

METHODS = ("combined", "bayesian", "deenhance")
THICKEST_3D_STEP_MM = 5.0


@dataclass(frozen=True)
class Settings(Group):
    method: str = setting("combined", "The registration method.", choices=METHODS)
    reference: int = setting(0, "The phase that stays fixed, counted from 0, the pre-contrast one.", within=(0, 999))
    dimensions: str = setting(
        "auto",
        "Register the volume as a whole (3d) or slice by slice (2d). "
        f"auto is 3d, except for one to three slices or a slice step above {THICKEST_3D_STEP_MM:g} mm.",
        choices=("auto", "2d", "3d"),
    )
    bias_compensation: bool = setting(True, "Undo the change of signal that comes from moving through coil shading.")
    series_aware: bool = setting(True, "Use what the phases share, instead of registering each pair on its own.")
    combined: CombinedSettings = CombinedSettings()
    bayesian: BayesianSettings = BayesianSettings()
    deenhance: DeenhanceSettings = DeenhanceSettings()
    analysis: AnalysisSettings = AnalysisSettings()
