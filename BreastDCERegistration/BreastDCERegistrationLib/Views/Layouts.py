"""Our layouts: for checking, before beside after, with a plot or a 3D view below if needed; and for reading."""

from collections.abc import Sequence
from typing import Any

import slicer

BEFORE, AFTER, PLOT, THREE_D = "BreastDCEBefore", "BreastDCEAfter", "BreastDCEPlot", "BreastDCE3D"
MAIN, BESIDE, SECOND, THIRD = "BreastDCEMain", "BreastDCEBeside", "BreastDCESecond", "BreastDCEThird"
TURNED, CURVE = "BreastDCETurned", "BreastDCECurve"
PLANES = (MAIN, BESIDE, SECOND, THIRD)
SLICES = (BEFORE, AFTER, *PLANES, TURNED)
PAIR, WITH_PLOT, WITH_THREE_D = CHECKING = (7351, 7352, 7353)  # ids above 100 are free for modules
READ, READ_BESIDE = READING = (7354, 7355)
LAYERS = ("Background", "Foreground", "Label")
OVERLAY_OPACITY = 0.65

_KINDS = {PLOT: "vtkMRMLPlotViewNode", CURVE: "vtkMRMLPlotViewNode", THREE_D: "vtkMRMLViewNode"}
_usersLayout = slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpView  # here and not in the scene, so that it outlives that


def _view(tag: str, label: str, group: int = 1) -> str:
    """Slicer links the views of one group, and its own have none."""
    return (
        f'<view class="{_KINDS.get(tag, "vtkMRMLSliceNode")}" singletontag="{tag}">'
        f'<property name="viewgroup" action="default">{group}</property>'
        f'<property name="viewlabel" action="default">{label}</property>'
        '<property name="viewcolor" action="default">#8c9bab</property></view>'
    )


def _stacked(direction: str, *parts: str, sizes: Sequence[int] = ()) -> str:
    """With `sizes`, the user can drag the borders."""
    shares = [f' splitSize="{size}"' for size in sizes] or [""] * len(parts)
    items = "".join(f"<item{share}>{part}</item>" for share, part in zip(shares, parts, strict=True))
    return f'<layout type="{direction}" split="{str(bool(sizes)).lower()}">{items}</layout>'


def _reading(left: str) -> str:
    planes = _stacked("horizontal", _view(SECOND, "2", 3), _view(THIRD, "3", 4))
    right = _stacked("vertical", planes, _view(TURNED, "MIP", 5), _view(CURVE, "C", 5), sizes=(3100, 3600, 3300))
    return _stacked("horizontal", left, right, sizes=(5500, 4500))


_PAIR, _MAIN = _stacked("horizontal", _view(BEFORE, "1"), _view(AFTER, "2")), _view(MAIN, "1", 2)
_DESCRIPTIONS = {
    PAIR: _PAIR,
    WITH_PLOT: _stacked("vertical", _PAIR, _view(PLOT, "P"), sizes=(600, 400)),
    WITH_THREE_D: _stacked("vertical", _PAIR, _view(THREE_D, "3D"), sizes=(600, 400)),
    READ: _reading(_MAIN),
    READ_BESIDE: _reading(_stacked("vertical", _MAIN, _view(BESIDE, "4", 2))),
}


def register() -> None:
    layoutNode = slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLLayoutNode")
    for layout, description in _DESCRIPTIONS.items():
        if not layoutNode.IsLayoutDescription(layout):
            layoutNode.AddLayoutDescription(layout, description)


def isShown(layouts: Sequence[int] = (*CHECKING, *READING)) -> bool:
    manager = slicer.app.layoutManager()
    return bool(manager) and manager.layout in layouts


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
    for plot in filter(None, map(viewNode, (PLOT, CURVE))):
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
    return [node for node in nodes if (node.GetLayoutName() in SLICES) == ours]


def sliceLogics(names: Sequence[str] = (BEFORE, AFTER)) -> list[Any]:
    return [slicer.app.layoutManager().sliceWidget(name).sliceLogic() for name in names]


def fill(logic: Any, layers: Sequence[Any], linked: bool = True) -> None:
    """Give a view its background, foreground and labels."""
    composite = logic.GetSliceCompositeNode()
    with slicer.util.NodeModify(composite):
        for layer, volume in zip(LAYERS, layers, strict=True):
            getattr(composite, f"Set{layer}VolumeID")(volume and volume.GetID())
        composite.SetForegroundOpacity(OVERLAY_OPACITY)
        composite.SetLabelOpacity(OVERLAY_OPACITY)
        composite.SetLinkedControl(linked)
        composite.SetHotLinkedControl(linked)
        composite.SetDoPropagateVolumeSelection(False)  # a volume loaded later belongs in none of them
    refreshLegends(composite)


def refreshLegends(composite: Any) -> None:
    """Slicer updates a view's colour legends only when its layers seem to have been changed by hand."""
    flags = composite.GetInteractionFlags()
    composite.SetInteractionFlags(composite.ForegroundVolumeFlag)
    composite.Modified()
    composite.SetInteractionFlags(flags)


def viewNode(tag: str) -> Any:
    return slicer.mrmlScene.GetSingletonNode(tag, _KINDS.get(tag, "vtkMRMLSliceNode"))
