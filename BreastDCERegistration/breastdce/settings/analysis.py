"""The settings of kinetics, tumour volume and enhancing regions."""

from dataclasses import dataclass

from breastdce.settings.fields import Group, setting


@dataclass(frozen=True)
class AnalysisSettings(Group):
    """The tumour volume's defaults are those of the I-SPY trials, and the curve types' those of BI-RADS."""

    baselines: int = setting(
        0, "How many phases come before the contrast. 0 finds it in the images.", within=(0, 999), automatic=True
    )
    injection_s: float = setting(
        0.0,
        "When the injection began, in seconds from the start of phase 0. 0 takes the contrast's arrival.",
        within=(0, 86400),
        automatic=True,
    )
    gain_compensation: bool = setting(True, "Divide out a change of the scanner's gain that the images show.")
    early_phase: int = setting(
        0,
        "The number of the early phase. 0 takes the one nearest 150 s, and for curve types the initial one.",
        within=(0, 999),
        automatic=True,
    )
    late_phase: int = setting(
        0,
        "The number of the late phase. 0 takes the one nearest 450 s.",
        within=(0, 999),
        automatic=True,
    )
    enhancement_percent: float = setting(
        70.0, "The least early enhancement for tumour volume and SER.", within=(1, 1000)
    )
    initial_percent: float = setting(
        50.0, "The least initial enhancement for regions and curve types.", within=(1, 1000)
    )
    plateau_percent: float = setting(
        10.0, "A curve that changes by no more than this from early to late is a plateau.", within=(0, 100)
    )
    plateau_of: str = setting(
        "signal",
        "What that change is a percentage of: the early signal (BI-RADS), or the early enhancement.",
        choices=("signal", "enhancement"),
    )
    background_percent: float = setting(
        60.0,
        "Tumour volume: the least pre-contrast signal, in percent of its 95th percentile in the box or segment.",
        within=(0, 100),
    )
    neighbours: int = setting(4, "Tumour volume: how many of a voxel's 26 neighbours must enhance too.", within=(0, 26))
    high_ser: float = setting(
        0.9, "Tumour volume: the part with a signal enhancement ratio above this is given too.", within=(0, 10)
    )
    region_width_mm: float = setting(4.0, "The smallest enhancing region that is listed.", within=(1, 100))
