"""Reading enhancement: kinetics, curves, tumour volume and enhancing regions. Needs numpy, scipy and SimpleITK only."""

from breastdce.analysis.curves import Curve, curves
from breastdce.analysis.kinetics import (
    COLOURS,
    CurveType,
    Signals,
    curve_types,
    percent_enhancement,
    signal_enhancement_ratio,
)
from breastdce.analysis.selection import Selection
from breastdce.analysis.timing import Timing, choose_phases
from breastdce.analysis.tumour import TumourVolume, tumour_volume

__all__ = [
    "COLOURS",
    "Curve",
    "CurveType",
    "Selection",
    "Signals",
    "Timing",
    "TumourVolume",
    "choose_phases",
    "curve_types",
    "curves",
    "percent_enhancement",
    "signal_enhancement_ratio",
    "tumour_volume",
]
