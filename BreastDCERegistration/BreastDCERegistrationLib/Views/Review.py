"""The linked before and after views of one run."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import slicer
import vtk
from numpy.typing import ArrayLike
from slicer.i18n import tr as _

from breastdce import views
from BreastDCERegistrationLib.Scene import Maps, Nodes, Styles
from BreastDCERegistrationLib.Scene.Outputs import Outputs
from BreastDCERegistrationLib.Views import Layouts, Modes, Plots, Slices
from BreastDCERegistrationLib.Views.Framing import sizeLegends
from BreastDCERegistrationLib.Worker.Messages import SIDES

FRAME_MARGIN_MM = 5.0
WHERE_COLOUR, WHERE_MM = (1.0, 0.25, 0.2), 30.0
ARROWS = ("off", "slices", "3d")


class Review(slicer.util.VTKObservationMixin):
    """What is shown is kept in the run's node, so it is saved with the scene. `close` stops following the views."""

    _following: Review | None = None  # there is one pair of views, whether the panel or the console drives it

    def __init__(self, outputs: Outputs) -> None:
        super().__init__()
        self.outputs = outputs
        self._drawn: tuple | None = None
        self._busy = False

    @property
    def mode(self) -> str:
        mode = self.outputs.node.GetParameter("Mode")
        return mode if mode in Modes.available(self.outputs) else "subtraction"

    @property
    def phase(self) -> int:
        return int(self.outputs.node.GetParameter("Phase") or 1)

    @property
    def arrows(self) -> str:
        return self.outputs.node.GetParameter("Arrows") or "off"

    @property
    def view(self) -> views.View:
        """The standard view that the left slice is closest to."""
        normal = self._plane()[1]
        return max(views.SCREENS_LPS, key=lambda view: abs(views.SCREENS_LPS[view][0] @ normal))

    def show(self, mode: str | None = None, phase: int | None = None, arrows: str | None = None) -> None:
        """Bring up the pair of views. What is not given stays as it was."""
        phases = self.outputs.phases[1:]
        choices = (("Mode", mode, Modes.available(self.outputs)), ("Phase", phase, phases), ("Arrows", arrows, ARROWS))
        for name, value, allowed in choices:
            Modes.choose(self.outputs, name, value, allowed)
        arriving = not self.isOnScreen()
        if arriving:
            Layouts.clear()
        if mode is not None or arrows is not None or arriving:
            below = Layouts.WITH_THREE_D if self.arrows == "3d" else Layouts.PAIR
            Layouts.show(Layouts.WITH_PLOT if self.mode == "consistency" else below)
        if phase is not None and (where := self.outputs.get("Where")):
            where.SetDisplayVisibility(False)
        with self._updating():
            if arriving:
                self._hang()
            self._draw()
            self._drawArrows()
        if self.mode == "consistency":
            Plots.showHistogram(self.outputs, self.phase)
        if browser := self.outputs.get("Browser"):
            browser.SetSelectedItemNumber(self.phase)
        self.follow()

    def isOnScreen(self) -> bool:
        volume = Layouts.isShown(Layouts.CHECKING) and Layouts.sliceLogics()[1].GetBackgroundLayer().GetVolumeNode()
        return bool(volume) and volume in self.outputs.nodes()

    def follow(self) -> None:
        """Keep windows equal, and keep split views and projections in step with the user's dragging."""
        if Review._following:
            Review._following.close()
        Review._following = self
        self.addObserver(Layouts.viewNode(Layouts.BEFORE), vtk.vtkCommand.ModifiedEvent, self._onMoved)
        if centre := self.outputs.get("Centre"):
            self.addObserver(centre, centre.PointModifiedEvent, self._onMoved)
        for volume in self.outputs.nodes():
            if volume.GetAttribute(Styles.WINDOW_GROUP):
                self.addObserver(volume.GetDisplayNode(), vtk.vtkCommand.ModifiedEvent, self._onWindow)

    def close(self) -> None:
        self.removeObservers()

    def jump(self, pointLps: ArrayLike) -> None:
        """Go to a point's slice. The views are panned only if it would be out of sight."""
        if not self.isOnScreen():
            self.show()
        for logic in Layouts.sliceLogics():
            Slices.jump(logic.GetSliceNode(), pointLps)

    def jumpToRegion(self, index: int) -> None:
        """Go to an enhancing region, counted from 0, and frame it."""
        region = self.outputs.analysis.regions[index]
        self.jump(region.centre_lps)
        corners = self.outputs.correction.grid.index_to_lps(region.voxels.indices())
        centre, size = (corners.min(0) + corners.max(0)) / 2, np.ptp(corners, axis=0) + 2 * FRAME_MARGIN_MM
        self._frame("Frame", _("region {}").format(region.rank), centre, size, Slices.MARKER_COLOUR)

    def showWhere(self, phase: int) -> None:
        """Go to the worst place in an unreliable phase, and frame it."""
        self.show(phase=phase or None)
        if place := self.outputs.verdicts[phase].worst_lps:
            self.jump(place)
            self._frame("Where", _("phase {} worst place").format(phase), place, [WHERE_MM] * 3, WHERE_COLOUR)

    def _frame(self, role: str, name: str, centreLps: ArrayLike, sizeMm: ArrayLike, colour: tuple) -> None:
        frame = Slices.marker(self.outputs, "ROI", role, name)
        frame.SetCenter(Nodes.flipped(centreLps))
        frame.SetSize(sizeMm)
        frame.SetLocked(True)
        display = frame.GetDisplayNode()
        display.SetSelectedColor(colour)
        display.SetFillVisibility(False)
        display.SetHandlesInteractive(False)
        display.SetGlyphType(display.Vertex2D)
        display.SetPropertiesLabelVisibility(False)

    def showSurfaces(self, centreLps: ArrayLike | None = None) -> list[Any]:
        """The subtractions around a point as surfaces in 3D. By default: the framed region, or the view's middle."""
        self.show(arrows="slices" if self.arrows == "3d" else None)
        if centreLps is None:
            frame = self.outputs.get("Frame")
            centreLps = Nodes.flipped(frame.GetCenterWorld()) if frame else self._middleLps()
        return Plots.showSurfaces(self.outputs, self.phase, centreLps, self.view)

    def _middleLps(self) -> np.ndarray:
        sliceNode = Layouts.viewNode(Layouts.BEFORE)
        middle = [size / 2 for size in sliceNode.GetDimensions()[:2]]
        return Nodes.flipped(sliceNode.GetXYToRAS().MultiplyPoint((*middle, 0, 1))[:3])

    def _plane(self) -> tuple[np.ndarray, np.ndarray]:
        return Slices.planeOf(Layouts.viewNode(Layouts.BEFORE))

    def _hang(self) -> None:
        """Show the slices as they were acquired, at the reader's cursor if there is one."""
        for run in Outputs.inScene():
            for marker in (*run.nodes("Frame"), *run.nodes("Where"), *run.nodes("Centre")):
                marker.SetDisplayVisibility(False)
        cursor = self.outputs.get("Cursor")
        start = Nodes.pointsOf(cursor)[0] if cursor else Slices.startLps(self.outputs)
        for logic in Layouts.sliceLogics():
            Slices.hang(logic, self.outputs, views.acquired_view(self.outputs.correction.grid), start)

    def _draw(self) -> None:
        look = Modes.Look(self.outputs, self.phase, self.view, self._splitCentre())
        for logic, side in reversed(list(zip(Layouts.sliceLogics(), SIDES, strict=True))):  # "after" sets a new window
            Layouts.fill(logic, Modes.MODES[self.mode].layers(look, side))
        sizeLegends()
        self._drawn = self._geometry()

    def _splitCentre(self) -> np.ndarray | None:
        """The handle of the quadrants. It is kept in the plane of the slice, where it can be dragged."""
        handle = self.outputs.get("Centre")
        if self.mode != "quadrants":
            if handle:
                handle.SetDisplayVisibility(False)
            return None
        handle = handle or Slices.marker(self.outputs, "Fiducial", "Centre", _("split centre"))
        if not handle.GetNumberOfControlPoints():
            regions = self.outputs.analysis.regions
            handle.AddControlPoint(*Nodes.flipped(regions[0].centre_lps if regions else self._middleLps()))
        handle.SetDisplayVisibility(True)
        centre, (origin, normal) = Nodes.pointsOf(handle)[0], self._plane()
        if abs(depth := (origin - centre) @ normal) > 1e-3:
            handle.SetNthControlPointPositionWorld(0, *Nodes.flipped(centre + depth * normal))
        return Nodes.pointsOf(handle)[0]

    def _geometry(self) -> tuple:
        """What a split view or a projection depends on, so that a move that changes nothing costs nothing."""
        if (centre := self._splitCentre()) is None:
            return (self.view,)
        hung = views.Hanging.of(self.outputs.correction.grid, self.view).grid
        return self.view, *np.floor(hung.lps_to_index(centre)[1:])

    def _drawArrows(self) -> None:
        wanted = None if self.arrows == "off" else Maps.arrows(self.outputs, self.phase)
        inThreeD = self.arrows == "3d"
        for outputs in Outputs.inScene():
            for node in outputs.nodes("Arrows"):
                node.GetDisplayNode().SetVisibility(node is wanted)
                node.GetDisplayNode().SetVisibility2D(True)
                node.GetDisplayNode().SetVisibility3D(inThreeD)
        sliceNode = Layouts.viewNode(Layouts.BEFORE)
        if inThreeD and not sliceNode.GetSliceVisible():
            grid = self.outputs.correction.grid
            Plots.prepareThreeD(grid.index_to_lps(np.array(grid.shape) / 2), self.view, max(grid.extent_mm))
            sliceNode.AddThreeDViewID(Layouts.viewNode(Layouts.THREE_D).GetID())
        sliceNode.SetSliceVisible(inThreeD)

    @contextmanager
    def _updating(self) -> Iterator[None]:
        """Our own changes to the views are not the user's."""
        self._busy = True
        try:
            yield
        finally:
            self._busy = False

    def _onMoved(self, caller: Any, event: str) -> None:
        if self._busy or slicer.mrmlScene.IsBatchProcessing() or not self.isOnScreen():
            return
        if self.mode in ("quadrants", "projection"):
            with self._updating():
                if self._geometry() != self._drawn:
                    self._draw()
                    self.follow()

    def _onWindow(self, changed: Any, event: str) -> None:
        if not self._busy and (volume := changed.GetDisplayableNode()):
            with self._updating():
                Styles.shareWindow(self.outputs, volume)
