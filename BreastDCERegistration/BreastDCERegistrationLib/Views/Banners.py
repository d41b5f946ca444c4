"""Text over the slice views: what one of our volumes is, what its colours mean, and a warning if it is unreliable.

The text is an attribute of the volume, so it follows the volume into any view and into a saved scene.
"""

from typing import Any

import slicer
import vtk

from BreastDCERegistrationLib.Scene.Attributes import CAPTION, KEY, WARNING
from BreastDCERegistrationLib.Views import Layouts

LAST = -10.0  # the priority of an observer that runs after Slicer's own
GAP_PIXELS = 6
DARK, RED = (0.1, 0.1, 0.1), (0.75, 0.1, 0.1)


class Banners:
    def __init__(self) -> None:
        self._views: dict[str, _ViewBanners] = {}
        slicer.app.layoutManager().connect("layoutChanged(int)", self._findViews)
        slicer.mrmlScene.AddObserver(slicer.mrmlScene.EndBatchProcessEvent, lambda *_: self._findViews(), LAST)
        self._findViews()

    def _findViews(self) -> None:
        manager = slicer.app.layoutManager()
        for name in manager.sliceViewNames() if manager else ():
            logic = manager.sliceWidget(name).sliceLogic()
            if name not in self._views or self._views[name].logic is not logic:
                self._views[name] = _ViewBanners(name, logic)
            self._views[name].update()
            if logic.GetSliceCompositeNode():
                Layouts.refreshLegends(logic.GetSliceCompositeNode())
                logic.GetSliceNode().Modified()  # or a loaded scene's arrows would wait for the first scroll


class _ViewBanners:
    def __init__(self, name: str, logic: Any) -> None:
        self.name, self.logic = name, logic
        self._actors = {CAPTION: _textActor(16, DARK), WARNING: _textActor(16, RED), KEY: _textActor(13, DARK)}
        renderer = self._view().renderWindow().GetRenderers().GetFirstRenderer()
        for actor in self._actors.values():
            renderer.AddViewProp(actor)
        logic.AddObserver(vtk.vtkCommand.ModifiedEvent, lambda *_: self.update())

    def _view(self) -> Any:
        manager = slicer.app.layoutManager()
        widget = manager and manager.sliceWidget(self.name)
        return widget and widget.sliceView()

    def update(self) -> None:
        layers = (self.logic.GetLabelLayer(), self.logic.GetForegroundLayer(), self.logic.GetBackgroundLayer())
        volumes = [layer.GetVolumeNode() for layer in layers if layer and layer.GetVolumeNode()]
        below = GAP_PIXELS  # they hang from the top, since Slicer writes in the lower corners
        for attribute, actor in self._actors.items():
            sources = volumes[-1:] if attribute == CAPTION and self.name in Layouts.PLANES else volumes
            text = next(filter(None, (volume.GetAttribute(attribute) for volume in sources)), "")
            text *= attribute == WARNING or self.name not in (Layouts.SECOND, Layouts.THIRD)  # they repeat the first
            if text != (actor.GetInput() or "") and (view := self._view()):
                actor.SetInput(text)
                actor.SetVisibility(bool(text))
                view.scheduleRender()
            actor.GetPositionCoordinate().SetValue(0, -below)
            below += len(text.splitlines()) * actor.GetTextProperty().GetFontSize() + 2 * GAP_PIXELS * bool(text)


def _textActor(fontSize: int, background: tuple[float, float, float]) -> Any:
    actor = vtk.vtkTextActor()
    actor.SetVisibility(False)
    top = vtk.vtkCoordinate()
    top.SetCoordinateSystemToNormalizedViewport()
    top.SetValue(0.5, 1)
    actor.GetPositionCoordinate().SetReferenceCoordinate(top)
    style = actor.GetTextProperty()
    style.SetFontSize(fontSize)
    style.SetJustificationToCentered()
    style.SetVerticalJustificationToTop()
    style.SetBackgroundColor(background)
    style.SetBackgroundOpacity(0.85)
    style.SetFrame(True)
    style.SetFrameWidth(3)
    style.SetFrameColor(background)
    return actor
