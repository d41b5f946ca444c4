"""Windows, colours and legends."""

from typing import Any

import numpy as np
import slicer
from slicer.i18n import tr as _

from breastdce.analysis import COLOURS, CurveType
from breastdce.facade import Breast
from BreastDCERegistrationLib.Scene.Attributes import KEY, LEGEND
from BreastDCERegistrationLib.Scene.Outputs import Outputs

WINDOW_GROUP = "BreastDCE.WindowGroup"
HEADROOM = 1.15
SHOWN_NEGATIVE = 0.2  # of a subtraction's window lies below zero, so that the dark rims of motion can be seen
RISING = ((40, 60, 150, 255), (30, 170, 190, 255), (250, 220, 50, 255), (230, 40, 40, 255))
DIVERGING = ((30, 80, 240, 255), (110, 170, 255, 220), (200, 200, 200, 0), (255, 150, 90, 220), (230, 40, 30, 255))


def grey(outputs: Outputs, volume: Any, group: str) -> None:
    """Give a volume the window of its `group`. Its first volume sets that, to suit the breast and not the heart."""
    high = 0.0 if windowGroup(outputs, group) else HEADROOM * _brightest(outputs, slicer.util.arrayFromVolume(volume))
    _join(outputs, volume, group, (-SHOWN_NEGATIVE * high if group == "Subtraction" else 0, high))


def _brightest(outputs: Outputs, values: np.ndarray) -> float:
    """A lesion is too small to count in the breast's percentile, and would be burnt out."""
    correction, lesion = outputs.correction, 0.0
    if values.shape == correction.grid.shape:
        for region in outputs.analysis.regions[:1]:
            lesion = np.percentile(region.voxels.of(values), 90)
        rows, inside = Breast.of(correction.breast, correction.grid).sampled_rows(values)
        values = rows[inside]
    return float(max(np.percentile(values, 99.8), lesion, 0) or np.ptp(values) or 1)


def _join(outputs: Outputs, volume: Any, group: str, span: tuple[float, float]) -> None:
    if members := windowGroup(outputs, group):
        span = members[0].GetWindowLevelMin(), members[0].GetWindowLevelMax()
    volume.SetAttribute(WINDOW_GROUP, group)
    volume.GetDisplayNode().SetWindowLevelMinMax(*span)


def windowGroup(outputs: Outputs, group: str) -> list[Any]:
    """The display nodes that share one window and level."""
    return [node.GetDisplayNode() for node in outputs.nodes() if node.GetAttribute(WINDOW_GROUP) == group]


def shareWindow(outputs: Outputs, volume: Any) -> None:
    """Give the others of its group the window that the user has set for this volume."""
    if group := volume and volume.GetAttribute(WINDOW_GROUP):
        for display in windowGroup(outputs, group):
            display.SetWindowLevel(volume.GetDisplayNode().GetWindow(), volume.GetDisplayNode().GetLevel())


def overlay(
    outputs: Outputs, volume: Any, unit: str, span: tuple[float, float], least: float, stops: tuple = RISING
) -> None:
    """Colour a map over `span`, hide what is below `least`, and add a legend."""
    ramp = [np.interp(np.linspace(0, len(stops) - 1, 256), range(len(stops)), part) for part in np.transpose(stops)]
    rows = [
        (str(n), *colour, 255 * (alpha > 60)) for n, (*colour, alpha) in enumerate(np.transpose(ramp))
    ]  # all or none
    display = volume.GetDisplayNode()
    display.SetAndObserveColorNodeID(_colours(outputs, "Rising" if stops is RISING else "Diverging", rows).GetID())
    _join(outputs, volume, f"{unit} {span}", span)
    display.SetThreshold(least, np.finfo(np.float32).max)
    display.ApplyThresholdOn()
    display.SetInterpolate(False)  # it would paint false colours around what is hidden
    legend = slicer.vtkSlicerColorLogic.AddDefaultColorLegendDisplayNode(volume)
    legend.SetTitleText(unit)
    legend.SetLabelFormat("%g")
    legend.SetAttribute(LEGEND, "1")
    legend.SetPosition(0.97, 0.02)  # the lower right corner, which is seldom breast
    for text in (legend.GetTitleTextProperty(), legend.GetLabelTextProperty()):
        text.SetShadow(True)


def labels(outputs: Outputs, volume: Any) -> None:
    """Colour a label map of `CurveType`s, of which "no data" is one."""
    rows = [(str(kind), *COLOURS.get(kind, (0, 0, 0)), 255 * (kind in COLOURS)) for kind in CurveType]
    volume.GetDisplayNode().SetAndObserveColorNodeID(_colours(outputs, "Types", rows).GetID())
    volume.SetAttribute(KEY, _("Violet: no data"))


def arrowColour(outputs: Outputs) -> Any:
    """One colour for every length. Left to itself, Slicer would add a colour node for each set of arrows."""
    node = outputs.new("vtkMRMLProceduralColorNode", "ColoursArrows", "colours arrows", _("Display"))
    node.SetHideFromEditors(False)
    for lengthMm in (0, 1):
        node.GetColorTransferFunction().AddRGBPoint(lengthMm, 1, 0.8, 0.1)
    return node


def _colours(outputs: Outputs, role: str, rows: list[tuple]) -> Any:
    if table := outputs.get(f"Colours{role}"):
        return table
    table = outputs.new("vtkMRMLColorTableNode", f"Colours{role}", f"colours {role.lower()}", _("Display"))
    with slicer.util.NodeModify(table):
        table.SetHideFromEditors(False)  # or the Save dialog would leave it out
        table.SetTypeToUser()
        table.SetNumberOfColors(len(rows))
        for number, (name, *colour) in enumerate(rows):
            table.SetColor(number, name, *(part / 255 for part in colour))
    return table
