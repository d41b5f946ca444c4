"""What is shown below the slices: curves, profiles, the consistency histogram, and surfaces in 3D."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import slicer
import vtk
from numpy.typing import ArrayLike
from slicer.i18n import tr as _
from vtk.util import numpy_support

from breastdce import views
from breastdce.analysis import Curve
from BreastDCERegistrationLib.Scene import Maps, Nodes
from BreastDCERegistrationLib.Scene.Outputs import Outputs
from BreastDCERegistrationLib.Views import Layouts
from BreastDCERegistrationLib.Worker.Messages import AFTER, BEFORE, SIDES

COLOURS = {BEFORE: (0.9, 0.55, 0.2), AFTER: (0.15, 0.45, 0.8), "Baseline": (0.5, 0.5, 0.5)}
SURFACE_WIDTH_MM = 40.0

Line = tuple[np.ndarray, ...]  # x and y


def _chart(
    outputs: Outputs, role: str, title: str, axes: tuple[str, str], lines: Mapping[str, Line], restsOn: Sequence[int]
) -> Any:
    """A chart with a table for each line, because lines may lack different points."""
    chart = outputs.new("vtkMRMLPlotChartNode", f"{role}Chart", title, _("Plots"), restsOn)
    chart.SetTitle(chart.GetName())
    chart.SetTitleFontSize(16)
    chart.SetXAxisTitle(axes[0])
    chart.SetYAxisTitle(axes[1])
    chart.SetLegendVisibility(len(lines) > 1)
    chart.RemoveAllPlotSeriesNodeIDs()
    for key, points in lines.items():
        name = Maps.when(key) if key in SIDES else _("phase 0")
        doubts = restsOn if key == AFTER else ()
        table = outputs.new("vtkMRMLTableNode", f"{role}Table{key}", f"{title}, {name}", _("Plots"), doubts)
        slicer.util.updateTableFromArray(table, [np.array(column, float) for column in points], list(axes))
        series = outputs.new("vtkMRMLPlotSeriesNode", f"{role}Series{key}", name, _("Plots"), doubts)
        series.SetAndObserveTableNodeID(table.GetID())
        series.SetXColumnName(axes[0])
        series.SetYColumnName(axes[1])
        series.SetPlotType(series.PlotTypeScatterBar if role == "Histogram" else series.PlotTypeScatter)
        series.SetMarkerStyle(series.MarkerStyleCircle if role == "Curve" else series.MarkerStyleNone)
        series.SetColor(*COLOURS[key])
        chart.AddAndObservePlotSeriesNodeID(series.GetID())
    return chart


def show(chart: Any) -> None:
    """Slicer's own `ShowChartInLayout` would replace our layout."""
    Layouts.show(Layouts.WITH_PLOT)
    Layouts.viewNode(Layouts.PLOT).SetPlotChartNodeID(chart and chart.GetID())


def withdraw() -> None:
    """Take down a curve or a profile whose place is gone."""
    view = Layouts.viewNode(Layouts.PLOT)
    if view and any(view.GetPlotChartNode() is not run.get("HistogramChart") for run in Outputs.inScene()):
        view.SetPlotChartNodeID(None)


def showHistogram(outputs: Outputs, phase: int) -> None:
    chart = None
    if result := outputs.correction.phases[phase].consistency:
        title = _("phase {phase} consistency, mean {mean:.2f} mm").format(phase=phase, mean=result.mean_mm)
        edges = result.histogram_edges_mm
        line = ((edges[:-1] + edges[1:]) / 2, result.histogram_counts)
        chart = _chart(outputs, "Histogram", title, (_("Error (mm)"), _("Breast voxels")), {AFTER: line}, [phase])
    show(chart)


def curveChart(outputs: Outputs, name: str, curves: Mapping[str, Curve]) -> Any:
    sinceInjection = outputs.analysis.has_baseline and outputs.analysis.timing.since_injection_s
    times = sinceInjection or curves[AFTER].times_s
    lines: dict[str, Line] = {}
    for side, curve in curves.items():
        points = np.array([times or outputs.phases, curve.signal], float)  # "no data" becomes NaN
        lines[side] = tuple(points[:, ~np.isnan(points[1])])
    timeTitle = _("Time from the injection (s)") if sinceInjection else _("Time (s)")
    axes = (timeTitle if times else _("Phase (times unknown)"), _("Mean signal"))
    return _chart(outputs, "Curve", _("curve of {name}").format(name=name), axes, lines, outputs.phases)


def profileChart(outputs: Outputs, phase: int, startLps: ArrayLike, endLps: ArrayLike) -> Any:
    """The baseline and a phase, before and after correction, along a line (Hayton 1999, Fig 6)."""
    lines: dict[str, Line] = {}
    for key, side, index in (("Baseline", AFTER, 0), (BEFORE, BEFORE, phase), (AFTER, AFTER, phase)):
        values, valid = outputs.values(side, index), outputs.valid(side, index)
        profile = views.line_profile(values, outputs.correction.grid, startLps, endLps, valid)
        lines[key] = (profile.distance_mm[profile.has_data], profile.values[profile.has_data])
    title = _("phase {phase} profile").format(phase=phase)
    return _chart(outputs, "Profile", title, (_("Distance (mm)"), _("Signal")), lines, [0, phase])


def showSurfaces(outputs: Outputs, phase: int, centreLps: ArrayLike, view: views.View) -> list[Any]:
    """A subtraction around a point as a landscape, before on the left and after on the right (Hayton 1999, Fig 7)."""
    Layouts.show(Layouts.WITH_THREE_D)
    grid, patches = outputs.correction.grid, []
    for side in SIDES:
        values = slicer.util.arrayFromVolume(Maps.subtraction(outputs, side, phase))
        patches.append(views.surface(values, grid, centreLps, view, SURFACE_WIDTH_MM, outputs.valid(side, 0, phase)))
    peak = float(max(np.abs(patch.values).max() for patch in patches)) or 1.0
    right, models = views.SCREENS_LPS[view][2], []
    for side, patch, shift in zip(SIDES, patches, (-0.6, 0.6), strict=True):
        heights = patch.values[..., None] / peak * SURFACE_WIDTH_MM / 2
        points = patch.points_lps - heights * patch.normal_lps + shift * SURFACE_WIDTH_MM * right
        name = _("phase {phase} surface {when}").format(phase=phase, when=Maps.when(side))
        model = outputs.new("vtkMRMLModelNode", f"Surface{side}", name, _("Plots"), [0, phase] * (side == AFTER))
        model.SetAndObservePolyData(_mesh(Nodes.flipped(points), patch.has_data))
        model.GetDisplayNode().SetColor(COLOURS[side])
        model.GetDisplayNode().SetAmbient(0.25)
        model.GetDisplayNode().SetViewNodeIDs([Layouts.viewNode(Layouts.THREE_D).GetID()])
        models.append(model)
    prepareThreeD(centreLps, view, 2.2 * SURFACE_WIDTH_MM, models)
    return models


def prepareThreeD(centreLps: ArrayLike, view: views.View, widthMm: float, surfaces: Sequence[Any] = ()) -> None:
    """Show only these surfaces in our 3D view, and look at the plane of `view` from above its lower edge."""
    for outputs in Outputs.inScene():
        for model in outputs.nodes("Surface"):
            model.SetDisplayVisibility(model in surfaces)
    viewNode = Layouts.viewNode(Layouts.THREE_D)
    viewNode.SetBoxVisible(False)
    viewNode.SetAxisLabelsVisible(False)
    viewNode.SetBackgroundColor(0.1, 0.1, 0.1)
    viewNode.SetBackgroundColor2(0.1, 0.1, 0.1)
    through, down = Nodes.flipped(views.SCREENS_LPS[view][:2])
    centre = Nodes.flipped(centreLps)
    camera = slicer.modules.cameras.logic().GetViewActiveCameraNode(viewNode)
    camera.SetFocalPoint(centre)
    camera.SetPosition(centre + widthMm * (1.8 * down - 1.3 * through))
    camera.SetViewUp(-through)
    camera.GetCamera().SetClippingRange(widthMm / 10, widthMm * 10)


def _mesh(pointsRas: np.ndarray, hasData: np.ndarray) -> Any:
    """Squares between the points, with holes where there is no data."""
    index = np.arange(hasData.size).reshape(hasData.shape)
    squares = np.stack([index[:-1, :-1], index[1:, :-1], index[1:, 1:], index[:-1, 1:]], -1).reshape(-1, 4)
    points, cells, mesh = vtk.vtkPoints(), vtk.vtkCellArray(), vtk.vtkPolyData()
    points.SetData(numpy_support.numpy_to_vtk(pointsRas.reshape(-1, 3), deep=True))
    for square in squares[hasData.ravel()[squares].all(1)].tolist():
        cells.InsertNextCell(4, square)
    mesh.SetPoints(points)
    mesh.SetPolys(cells)
    return mesh
