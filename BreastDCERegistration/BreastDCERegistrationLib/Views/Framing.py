"""Keeping our views right as they appear and change size, which they do whenever a plot comes or goes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import qt
import slicer
import vtk

from BreastDCERegistrationLib.Scene.Attributes import LEGEND
from BreastDCERegistrationLib.Views import Layouts

KEPT = "BreastDCE.KeptInViewMm"  # a slice node's attribute: a width and a height
LEGEND_PIXELS = (52, 125)


class Framing:
    """Slicer keeps only a view's height in mm, so one that grows taller would lose its sides."""

    def __init__(self) -> None:
        self._pixels: dict[Any, tuple[int, ...]] = {}  # of each slice node, when it was last fitted
        self._timer = qt.QTimer()  # a slice node cannot be changed from within its own event
        self._timer.setSingleShot(True)
        self._timer.connect("timeout()", self._fit)
        slicer.app.layoutManager().connect("layoutChanged(int)", self._findViews)
        slicer.mrmlScene.AddObserver(slicer.mrmlScene.EndImportEvent, self._onImported)

    def _findViews(self) -> None:
        manager = slicer.app.layoutManager()
        for widget in filter(None, map(manager.sliceWidget, Layouts.SLICES)):
            if (node := widget.sliceLogic().GetSliceNode()) and node not in self._pixels:
                self._pixels[node] = ()
                node.AddObserver(vtk.vtkCommand.ModifiedEvent, lambda *_: self._timer.start())
                # A new view's sliders have queued their first value, which would take it to another slice.
                for controller in (widget.sliceController(), widget.sliceVerticalController()):
                    qt.QCoreApplication.removePostedEvents(controller, qt.QEvent.MetaCall)
        for plot in map(manager.plotWidget, range(manager.plotViewCount)):
            if plot.mrmlPlotViewNode() in map(Layouts.viewNode, (Layouts.PLOT, Layouts.CURVE)):
                plot.plotView().chart().GetLegend().SetInline(False)  # inside, it would cover the last time point

    def _onImported(self, *event: object) -> None:
        self._pixels = dict.fromkeys(self._pixels, ())
        self._timer.start()

    def _fit(self) -> None:
        for node, fitted in self._pixels.items():
            self._pixels[node], field = node.GetDimensions()[:2], node.GetFieldOfView()[:2]
            kept = list(map(float, (node.GetAttribute(KEPT) or "").split())) or field
            if self._pixels[node] != fitted:
                keepInView(node, kept)
                sizeLegends()
            elif not np.allclose(field, _fieldAround(kept, node)):  # the user has zoomed
                keepInView(node, field)


def keepInView(sliceNode: Any, sizeMm: Sequence[float] | np.ndarray) -> None:
    """Zoom so that this width and height just fit, now and at any later size of the view."""
    sliceNode.SetAttribute(KEPT, " ".join(map(str, sizeMm)))
    sliceNode.SetFieldOfView(*_fieldAround(sizeMm, sliceNode), sliceNode.GetFieldOfView()[2])


def _fieldAround(sizeMm: Sequence[float] | np.ndarray, sliceNode: Any) -> np.ndarray:
    pixels = np.maximum(sliceNode.GetDimensions()[:2], 1)
    return pixels * np.max(np.asarray(sizeMm) / pixels)


def sizeLegends() -> None:
    """Slicer scales a colour legend's letters to its box, which it takes as a share of the view."""
    if not (view := Layouts.viewNode(Layouts.MAIN if Layouts.isShown(Layouts.READING) else Layouts.AFTER)):
        return
    pixels = np.maximum(view.GetDimensions()[:2], np.multiply(LEGEND_PIXELS, 2))
    for legend in slicer.util.getNodesByClass("vtkMRMLColorLegendDisplayNode"):
        if legend.GetAttribute(LEGEND):
            legend.SetSize(*LEGEND_PIXELS / pixels)
