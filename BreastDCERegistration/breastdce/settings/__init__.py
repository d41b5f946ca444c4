"""Every default, once. This package imports nothing heavy."""

from dataclasses import dataclass
from typing import Self

from breastdce.errors import SettingsError
from breastdce.settings.analysis import AnalysisSettings
from breastdce.settings.bayesian import HAYTON_1999, BayesianSettings
from breastdce.settings.combined import CombinedSettings
from breastdce.settings.deenhance import ZHENG_2007, DeenhanceSettings
from breastdce.settings.fields import Group, setting

METHODS = ("combined", "bayesian", "deenhance")
PAPERS = {"bayesian": HAYTON_1999, "deenhance": ZHENG_2007}
THICKEST_3D_STEP_MM = 5.0


@dataclass(frozen=True)
class Settings(Group):
    """Each field describes itself: see `walk`, or run `breastdce settings`."""

    method: str = setting("combined", "The registration method.", choices=METHODS)
    reference: int = setting(0, "The phase that stays fixed, counted from 0, the pre-contrast one.", within=(0, 999))
    dimensions: str = setting(
        "auto",
        "Register the volume as a whole (3d) or slice by slice (2d). "
        f"auto is 3d, except for one to three slices or a slice step above {THICKEST_3D_STEP_MM:g} mm.",
        choices=("auto", "2d", "3d"),
    )
    bias_compensation: bool = setting(
        False, "Undo the change of signal from moving through coil shading. Uneven fat suppression misleads it."
    )
    series_aware: bool = setting(True, "Use what the phases share, instead of registering each pair on its own.")
    combined: CombinedSettings = CombinedSettings()
    bayesian: BayesianSettings = BayesianSettings()
    deenhance: DeenhanceSettings = DeenhanceSettings()
    analysis: AnalysisSettings = AnalysisSettings()

    @classmethod
    def paper(cls, method: str) -> Self:
        """A published `method` with its paper's own parameters, and our defaults where that gives none."""
        if method not in PAPERS:
            raise SettingsError(f"{method!r} has no paper. Choose the method {' or '.join(PAPERS)}.")
        return cls(method=method, bias_compensation=method == "bayesian").changed(PAPERS[method])
