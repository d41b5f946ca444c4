"""Reading enhancement: kinetics, curves, tumour volume and enhancing regions. Needs numpy, scipy and SimpleITK only."""

from breastdce.analysis.dictation import dictation
from breastdce.analysis.exports import curve_rows, figures, region_rows, regions_note, tables
from breastdce.analysis.findings import Analysis, Compared, Region
from breastdce.analysis.images import maps
from breastdce.analysis.kinetics import (
    COLOURS,
    CurveType,
    Signals,
    curve_types,
    percent_enhancement,
    signal_enhancement_ratio,
)
from breastdce.analysis.phases import outside_chest, projected_parts, projected_tissue
from breastdce.analysis.protocol import Protocol
from breastdce.analysis.time_curves import Curve, curves
from breastdce.analysis.timing import Timing, choose_phases
from breastdce.analysis.tumour import TumourVolume, tumour_volume
from breastdce.analysis.whole_exam import analyse
from breastdce.image.selection import Selection
from breastdce.settings import AnalysisSettings

__all__ = [
    "COLOURS",
    "Analysis",
    "AnalysisSettings",
    "Compared",
    "Curve",
    "CurveType",
    "Protocol",
    "Region",
    "Selection",
    "Signals",
    "Timing",
    "TumourVolume",
    "analyse",
    "choose_phases",
    "curve_rows",
    "curve_types",
    "curves",
    "dictation",
    "figures",
    "maps",
    "outside_chest",
    "percent_enhancement",
    "projected_parts",
    "projected_tissue",
    "region_rows",
    "regions_note",
    "signal_enhancement_ratio",
    "tables",
    "tumour_volume",
]
