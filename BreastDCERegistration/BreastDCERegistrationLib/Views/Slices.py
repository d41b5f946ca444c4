"""Placing slice views on a run, and markers in them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import slicer
from numpy.typing import ArrayLike
from slicer.i18n import tr as _

from breastdce import views
from BreastDCERegistrationLib.Scene import Nodes
from BreastDCERegistrationLib.Scene.Outputs import Outputs
from BreastDCERegistrationLib.Views import Layouts
from BreastDCERegistrationLib.Views.Framing import keepInView

MARKER_COLOUR = (0.3, 0.9, 0.6)


def startLps(outputs: Outputs) -> np.ndarray:
    """The first enhancing region, or else the middle of the breasts."""
    breast, regions = outputs.correction.breast.both, outputs.analysis.regions
    middle = np.argwhere(breast.values).mean(0) if breast.values.any() else np.array(breast.grid.shape) / 2
    return np.array(regions[0].centre_lps) if regions else breast.grid.index_to_lps(middle)


def hang(logic: Any, outputs: Outputs, view: views.View, pointLps: ArrayLike) -> None:
    """Show the whole slice through a point, along the run's voxels."""
    hung, sliceNode = views.Hanging.of(outputs.correction.grid, view).grid, logic.GetSliceNode()
    logic.GetSliceCompositeNode().SetBackgroundVolumeID(outputs.need("After0").GetID())
    sliceNode.SetOrientation(view.title())
    sliceNode.RotateToVolumePlane(outputs.baselineNode)
    logic.FitSliceToBackground()
    keepInView(sliceNode, (hung.spacing_mm * hung.shape)[:0:-1])
    sliceNode.JumpSliceByOffsetting(*Nodes.flipped(pointLps))
    logic.SnapSliceOffsetToIJK()


def jump(sliceNode: Any, pointLps: ArrayLike, centre: bool = False) -> None:
    """Go to a point's slice. Unless told to `centre` it, the view is panned only if it would be out of sight."""
    point = Nodes.flipped(pointLps)
    pixel = np.linalg.solve(slicer.util.arrayFromVTKMatrix(sliceNode.GetXYToRAS()), [*point, 1])
    inView = (np.abs(pixel[:2] / sliceNode.GetDimensions()[:2] - 0.5) < 0.45).all()
    (sliceNode.JumpSliceByOffsetting if inView and not centre else sliceNode.JumpSliceByCentering)(*point)


def planeOf(sliceNode: Any) -> tuple[np.ndarray, np.ndarray]:
    """A point of it and its normal, in LPS."""
    matrix = slicer.util.arrayFromVTKMatrix(sliceNode.GetSliceToRAS())
    return Nodes.flipped(matrix[:3, 3]), Nodes.flipped(matrix[:3, 2])


def marker(outputs: Outputs, kind: str, role: str, name: str, shownIn: Sequence[str] = ()) -> Any:
    node = outputs.new(f"vtkMRMLMarkups{kind}Node", role, name, _("Display"))
    display = node.GetDisplayNode()
    display.SetPointLabelsVisibility(False)
    display.SetSelectedColor(MARKER_COLOUR)
    display.SetVisibility3D(False)
    if shownIn:
        showOnlyIn(node, shownIn)
    node.SetDisplayVisibility(True)
    return node


def pointer(outputs: Outputs, role: str, name: str, shownIn: Sequence[str], glyph: str = "CrossDot2D") -> Any:
    """A point that the mouse cannot pick up."""
    node = marker(outputs, "Fiducial", role, name, shownIn)
    node.SetLocked(True)
    node.GetDisplayNode().SetGlyphTypeFromString(glyph)
    node.GetDisplayNode().SetGlyphScale(3.5)
    if not node.GetNumberOfControlPoints():
        node.AddControlPoint(*Nodes.flipped(startLps(outputs)))
    return node


def showOnlyIn(node: Any, names: Sequence[str]) -> None:
    node.GetDisplayNode().SetViewNodeIDs([view.GetID() for view in map(Layouts.viewNode, names) if view])


def showWhereAligned(segments: Any) -> None:
    """In every view but the projection and the pair, whose left one is not corrected."""
    every = (*slicer.util.getNodesByClass("vtkMRMLSliceNode"), *slicer.util.getNodesByClass("vtkMRMLViewNode"))
    unwanted = (Layouts.BEFORE, Layouts.AFTER, Layouts.THREE_D, Layouts.TURNED)
    segments.GetDisplayNode().SetViewNodeIDs([each.GetID() for each in every if each.GetLayoutName() not in unwanted])
