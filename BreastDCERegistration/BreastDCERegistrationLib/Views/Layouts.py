"""The review layouts: before beside after, with a plot or a 3D view below when one is needed."""

from collections.abc import Sequence
from typing import Any

import slicer

BEFORE, AFTER, PLOT, THREE_D = "BreastDCEBefore", "BreastDCEAfter", "BreastDCEPlot", "BreastDCE3D"
PAIR, WITH_PLOT, WITH_THREE_D = 7351, 7352, 7353  # ids above 100 are free for modules
LAYERS = ("Background", "Foreground", "Label")

_usersLayout = slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpView  # here and not in the scene, so that it outlives that


def _view(kind: str, tag: str, label: str) -> str:
    group = '<property name="viewgroup" action="default">1</property>'  # links the pair, and not Slicer's own views
    return (
        f'<view class="{kind}" singletontag="{tag}">{group}'
        f'<property name="viewlabel" action="default">{label}</property>'
        '<property name="viewcolor" action="default">#8c9bab</property></view>'
    )


def _description(below: str = "") -> str:
    left, right = _view("vtkMRMLSliceNode", BEFORE, "1"), _view("vtkMRMLSliceNode", AFTER, "2")
    pair = f'<layout type="horizontal"><item>{left}</item><item>{right}</item></layout>'
    rows = f'<item splitSize="600">{pair}</item><item splitSize="400">{below}</item>'
    return f'<layout type="vertical" split="true">{rows}</layout>' if below else pair


_DESCRIPTIONS = {
    PAIR: _description(),
    WITH_PLOT: _description(_view("vtkMRMLPlotViewNode", PLOT, "P")),
    WITH_THREE_D: _description(_view("vtkMRMLViewNode", THREE_D, "3D")),
}


def register() -> None:
    layoutNode = slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLLayoutNode")
    for layout, description in _DESCRIPTIONS.items():
        if not layoutNode.IsLayoutDescription(layout):
            layoutNode.AddLayoutDescription(layout, description)


def isShown() -> bool:
    manager = slicer.app.layoutManager()
    return bool(manager) and manager.layout in _DESCRIPTIONS


def show(layout: int) -> None:
    """Switch to one of our layouts, and note the user's own."""
    global _usersLayout
    manager = slicer.app.layoutManager()
    if not isShown() and manager.layout != slicer.vtkMRMLLayoutNode.SlicerLayoutDicomBrowserView:
        _usersLayout = manager.layout
    manager.setLayout(layout)


def restore() -> None:
    slicer.app.layoutManager().setLayout(_usersLayout)


def isEmpty() -> bool:
    return not any(composite.GetBackgroundVolumeID() for composite in _composites(ours=True))


def clear() -> None:
    """Take every volume and chart out of our views."""
    for composite in _composites(ours=True):
        for layer in LAYERS:
            getattr(composite, f"Set{layer}VolumeID")(None)
    if plot := viewNode(PLOT):
        plot.SetPlotChartNodeID(None)


def replaceInUsersViews(unwanted: Sequence[Any], volume: Any) -> None:
    """Take some volumes out of Slicer's own views. Where one was the background, show `volume`."""
    ids = {node.GetID() for node in unwanted if node}
    for composite in _composites(ours=False):
        for layer in (layer for layer in LAYERS if getattr(composite, f"Get{layer}VolumeID")() in ids):
            getattr(composite, f"Set{layer}VolumeID")(volume.GetID() if layer == "Background" else None)
            logic = slicer.app.applicationLogic().GetSliceLogicByLayoutName(composite.GetLayoutName())
            if logic and layer == "Background":
                logic.FitSliceToBackground()


def _composites(ours: bool) -> list[Any]:
    nodes = slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode")
    return [node for node in nodes if (node.GetLayoutName() in (BEFORE, AFTER)) == ours]


def sliceLogics() -> list[Any]:
    """Those of the left and the right view."""
    return [slicer.app.layoutManager().sliceWidget(name).sliceLogic() for name in (BEFORE, AFTER)]


def viewNode(tag: str) -> Any:
    kind = {PLOT: "vtkMRMLPlotViewNode", THREE_D: "vtkMRMLViewNode"}.get(tag, "vtkMRMLSliceNode")
    return slicer.mrmlScene.GetSingletonNode(tag, kind)
