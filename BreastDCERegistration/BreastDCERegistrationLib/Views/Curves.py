"""The chart of the reading layout: the tissue under the mouse, beside the selected lesion and its worst spot."""

from typing import Any

import numpy as np
import slicer
from numpy.typing import ArrayLike
from slicer.i18n import tr as _

from breastdce import analysis
from breastdce.facade import InputError
from BreastDCERegistrationLib.Scene.Outputs import Outputs
from BreastDCERegistrationLib.Views import Layouts

LINES = {
    "Mouse": (_("Under the mouse"), (0.1, 0.6, 0.3)),
    "Lesion": (_("Lesion"), (0.15, 0.45, 0.8)),
    "Worst": (_("Its worst spot"), (0.85, 0.2, 0.2)),
}
TISSUE_SIGMAS, LEAST_TOP_PERCENT, STEP_PERCENT = 2.5, 150, 50


class CurveChart:
    def __init__(self, outputs: Outputs) -> None:
        self._outputs, self._tables, self._drawn = outputs, dict[str, Any](), dict.fromkeys(LINES, np.zeros(0))
        found, times = outputs.analysis, outputs.correction.exam.times_s
        sinceInjection = found.has_baseline and found.timing.since_injection_s
        seconds = sinceInjection or times
        self._at = np.divide(seconds, 60) if seconds else np.array(outputs.phases, float)
        across = (
            _("Minutes from the injection") if sinceInjection else _("Minutes") if times else _("Phase (times unknown)")
        )
        up = _("Enhancement (%)") if found.has_baseline else _("Signal")
        self.node = chart = outputs.new("vtkMRMLPlotChartNode", "ReadChart", _("curves"), _("Plots"))
        with slicer.util.NodeModify(chart):
            chart.SetXAxisTitle(across)
            chart.SetYAxisTitle(up)
            chart.SetTitleFontSize(14)
            chart.SetAxisTitleFontSize(13)
            chart.SetLegendFontSize(13)
            chart.SetYAxisRangeAuto(not found.has_baseline)
            chart.RemoveAllPlotSeriesNodeIDs()
            for key in LINES:
                chart.AddAndObservePlotSeriesNodeID(self._series(key).GetID())
        Layouts.viewNode(Layouts.CURVE).SetPlotChartNodeID(chart.GetID())

    def _series(self, key: str) -> Any:
        name, colour = LINES[key]
        self._tables[key] = table = self._outputs.new("vtkMRMLTableNode", f"ReadTable{key}", name.lower(), _("Plots"))
        slicer.util.updateTableFromArray(table, [self._at, np.full_like(self._at, np.nan)], ["time", "value"])
        series = self._outputs.new("vtkMRMLPlotSeriesNode", f"ReadSeries{key}", name, _("Plots"))
        with slicer.util.NodeModify(series):
            series.SetName(name)  # the legend shows it
            series.SetAndObserveTableNodeID(table.GetID())
            series.SetXColumnName("time")
            series.SetYColumnName("value")
            series.SetPlotType(series.PlotTypeScatter)
            series.SetColor(*colour)
        return series

    def showLesion(self, region: analysis.Region | None) -> None:
        self._draw("Lesion", region.curve.after if region else None)
        self._draw("Worst", region.worst_curve if region else None)

    def showAt(self, pointLps: ArrayLike) -> None:
        """There is no curve in the air, where a percentage means nothing."""
        outputs, found, curve = self._outputs, self._outputs.analysis, None
        try:
            voxels = analysis.Selection.point(outputs.correction.grid, pointLps)
            own = analysis.Selection((0, 0, 0), voxels.mask)
            (curve,) = analysis.curves(outputs.around(voxels), [own], outputs.correction.exam.times_s, found.protocol)
        except InputError:
            pass
        curve = curve if curve and (curve.baseline or 0) > TISSUE_SIGMAS * found.noise else None
        kind = curve and found.has_baseline and curve.curve_type(found.timing, found.settings)
        doubts = outputs.unreliable(outputs.phases)
        warning = _("UNRELIABLE in phase {}. ").format(", ".join(map(str, doubts))) * bool(doubts)
        self.node.SetTitle(warning + _("Under the mouse: {}").format(str(kind) if kind else "-"))
        self._draw("Mouse", curve)

    def _draw(self, key: str, curve: analysis.Curve | None) -> None:
        hasBaseline, table = self._outputs.analysis.has_baseline, self._tables[key].GetTable()
        values = np.array(
            (curve.enhancement_percent if hasBaseline else curve.signal) if curve else [None] * len(self._at), float
        )
        for row, value in enumerate(values.tolist()):  # NaN leaves a gap
            table.GetColumn(1).SetValue(row, value)
        table.Modified()
        self._drawn[key] = values[~np.isnan(values)]
        shown = np.concatenate([[0, LEAST_TOP_PERCENT], *self._drawn.values()]) / STEP_PERCENT  # a steady scale
        self.node.SetYAxisRange(STEP_PERCENT * np.floor(shown.min() + 0.2), STEP_PERCENT * np.ceil(shown.max()))
