"""The reading layout of one run: three planes, a projection and the curve, joined by one cursor."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import slicer
import vtk
from numpy.typing import ArrayLike
from slicer.i18n import tr as _

from breastdce import analysis, views
from BreastDCERegistrationLib.Scene import Lesions, Maps, Nodes, Parts, Segments, Styles
from BreastDCERegistrationLib.Scene.Outputs import Outputs
from BreastDCERegistrationLib.Views import Layouts, Modes, Slices
from BreastDCERegistrationLib.Views.Curves import CurveChart
from BreastDCERegistrationLib.Views.Framing import keepInView, sizeLegends
from BreastDCERegistrationLib.Views.Mouse import Mouse
from BreastDCERegistrationLib.Views.Projection import TurnedProjection
from BreastDCERegistrationLib.Worker.Messages import AFTER

OVERLAYS = {"curve type": _("Curve type"), "enhancement": _("Enhancement"), "ser": _("SER"), "none": _("None")}
CLOSE_UP_MM, DEGREES_PER_PIXEL = 70.0, 0.5
COUNTED_COLOUR, WORST_COLOUR = (1.0, 0.55, 0.0), (1.0, 0.3, 1.0)


class Reading(slicer.util.VTKObservationMixin):
    """What is shown is kept in the run's nodes, so it is saved with the scene. `close` stops following the views."""

    _following: Reading | None = None

    def __init__(self, outputs: Outputs) -> None:
        super().__init__()
        self.outputs = outputs
        self.onClick: Callable[[np.ndarray], None] = lambda pointLps: None  # called once the cursor is there
        self._mouse = Mouse(self._onHover, self._onClicked, self._onDrag)
        self._projection: TurnedProjection | None = None
        self._timing: analysis.Timing | None = None  # that of the chart
        self._busy = False

    @property
    def phase(self) -> int:
        return int(self.outputs.node.GetParameter("Phase") or self.outputs.analysis.timing.phases[1])

    @property
    def overlays(self) -> list[str]:
        return [each for each in OVERLAYS if each in (*Modes.available(self.outputs), "none")]

    @property
    def overlay(self) -> str:
        chosen = self.outputs.node.GetParameter("Overlay")
        return chosen if chosen in self.overlays else self.overlays[0]

    @property
    def besides(self) -> list[str]:
        return ["none", "phase", *self.outputs.alsoNodes]

    @property
    def beside(self) -> str:
        chosen = self.outputs.node.GetParameter("Beside")
        return chosen if chosen in self.besides else "none"

    @property
    def lesion(self) -> int | None:
        """The selected one, counted from 0."""
        return Lesions.indexOf(self.outputs, self.outputs.node.GetParameter("Lesion"))

    @property
    def cursorLps(self) -> np.ndarray:
        cursor = self.outputs.get("Cursor")
        return Nodes.pointsOf(cursor)[0] if cursor else Slices.startLps(self.outputs)

    def isOnScreen(self) -> bool:
        logics = Layouts.sliceLogics([Layouts.MAIN] * Layouts.isShown(Layouts.READING))
        return any(logic.GetBackgroundLayer().GetVolumeNode() in self.outputs.nodes() for logic in logics)

    def show(self, phase: int | None = None, overlay: str | None = None, beside: str | None = None) -> None:
        """Bring up the layout. What is not given stays as it was."""
        isNew = self.outputs.get("Cursor") is None
        phases = self.outputs.phases[1:]
        choices = ("Phase", phase, phases), ("Overlay", overlay, self.overlays), ("Beside", beside, self.besides)
        for name, value, allowed in choices:
            Modes.choose(self.outputs, name, value, allowed)
        layout, arriving = Layouts.READ if self.beside == "none" else Layouts.READ_BESIDE, not self.isOnScreen()
        if arriving:
            Layouts.clear()
        changed = slicer.app.layoutManager().layout != layout
        Layouts.show(layout)
        self._busy = True
        try:
            if arriving or changed:
                self._hang(arriving)
            self._draw()
        finally:
            self._busy = False
        if arriving or changed or Reading._following is not self or self._timing is not self.outputs.analysis.timing:
            self.follow()
        if isNew and self.outputs.analysis.regions:
            self.select(0)

    def follow(self) -> None:
        """Take over views that show this run, as those of a saved scene do."""
        if Reading._following:
            Reading._following.close()
        Reading._following, outputs = self, self.outputs
        if self._projection is None or self._timing is not outputs.analysis.timing:
            self._projection = TurnedProjection(outputs)
        self._timing, self._chart = outputs.analysis.timing, CurveChart(outputs)
        self._projection.hang()
        self._cursor = Slices.pointer(outputs, "Cursor", _("cursor"), Layouts.PLANES)
        for segments in filter(None, [Lesions.segmentation(outputs), outputs.get(Parts.ROLE)]):
            Slices.showWhereAligned(segments)
        self._mouse.follow()
        for name in self._planes():
            self.addObserver(Layouts.viewNode(name), vtk.vtkCommand.ModifiedEvent, self._onScrolled)
        self.markLesion()
        self.jump(self.cursorLps)

    def close(self) -> None:
        self.removeObservers()
        self._mouse.removeObservers()
        if Reading._following is self:
            Reading._following = None

    def jump(self, pointLps: ArrayLike, keep: str = "") -> None:
        """Put the cursor on a point, and bring every view to it but the one to `keep`."""
        self._ensureShown()
        self._busy = True
        try:
            for name in (each for each in self._planes() if each != keep):
                Slices.jump(Layouts.viewNode(name), pointLps, centre=name in (Layouts.SECOND, Layouts.THIRD))
        finally:
            self._busy = False
        self._cursor.SetNthControlPointPosition(0, *Nodes.flipped(pointLps))
        self.projection.mark(pointLps)
        self._chart.showAt(pointLps)

    def select(self, lesion: int, jump: bool = True) -> None:
        """Go to a lesion, counted from 0, and show its curves, its worst spot and what counts as tumour."""
        self._ensureShown()
        region = Lesions.region(self.outputs, lesion)
        self.outputs.node.SetParameter("Lesion", Lesions.segmentId(self.outputs, lesion))
        self.markLesion()
        if jump:
            for name in {Layouts.SECOND, Layouts.THIRD} & set(self._planes()):
                keepInView(Layouts.viewNode(name), [max(CLOSE_UP_MM, 1.4 * (region.diameter_mm or 0))] * 2)
            self.jump(region.centre_lps)

    def step(self, phases: int = 0, lesions: int = 0, overlays: int = 0) -> None:
        """As the keys do. Each list goes round."""
        if phases:
            self.show(phase=(self.phase - 1 + phases) % (len(self.outputs.phases) - 1) + 1)
        if overlays:
            self.show(overlay=self.overlays[(self.overlays.index(self.overlay) + overlays) % len(self.overlays)])
        if lesions and (count := len(self.outputs.analysis.regions)):
            self.select(0 if self.lesion is None else (self.lesion + lesions) % count)

    @property
    def projection(self) -> TurnedProjection:
        self._ensureShown()
        assert self._projection
        return self._projection

    def markLesion(self) -> None:
        """Draw the selected lesion as it is now."""
        outputs, found, index = self.outputs, self.outputs.analysis, self.lesion
        region = None if index is None else found.regions[index]
        self._chart.showLesion(region)
        worst = Slices.pointer(outputs, "Worst", _("worst spot"), Layouts.PLANES, "Circle2D")
        worst.GetDisplayNode().SetSelectedColor(WORST_COLOUR)
        worst.SetDisplayVisibility(bool(region and region.worst_lps))
        if region and region.worst_lps:
            worst.SetNthControlPointPosition(0, *Nodes.flipped(region.worst_lps))
        counted = outputs.new("vtkMRMLSegmentationNode", "Counted", _("counted as tumour"), _("Display"))
        tumour = region and found.tumour_of(region)
        with slicer.util.NodeModify(counted):
            counted.GetSegmentation().RemoveAllSegments()
            for key in Segments.add(
                counted, [tumour.voxels] if tumour and tumour.volume_ml else [], outputs.correction.grid
            ):
                counted.GetSegmentation().GetSegment(key).SetColor(*COUNTED_COLOUR)
        counted.GetDisplayNode().SetVisibility2DFill(False)
        Slices.showOnlyIn(counted, (Layouts.SECOND, Layouts.THIRD))

    def _ensureShown(self) -> None:
        if Reading._following is not self or not self.isOnScreen():
            self.show()

    def _planes(self) -> list[str]:
        return [name for name in Layouts.PLANES if name != Layouts.BESIDE or self.beside != "none"]

    def _hang(self, arriving: bool) -> None:
        first = views.acquired_view(self.outputs.correction.grid)
        planes = dict(
            zip(Layouts.PLANES, [first, first, *(each for each in views.SCREENS_LPS if each != first)], strict=True)
        )
        for name in (each for each in self._planes() if arriving or planes[each] == first):
            Slices.hang(Layouts.sliceLogics([name])[0], self.outputs, planes[name], self.cursorLps)
            if planes[name] != first:
                keepInView(Layouts.viewNode(name), [CLOSE_UP_MM] * 2)

    def _draw(self) -> None:
        outputs, (main, second, third) = (
            self.outputs,
            Layouts.sliceLogics([Layouts.MAIN, Layouts.SECOND, Layouts.THIRD]),
        )
        shown, subtraction = main.GetBackgroundLayer().GetVolumeNode(), Maps.subtraction(outputs, AFTER, self.phase)
        Styles.shareWindow(outputs, shown)
        look = Modes.Look(outputs, self.phase, "axial", None)
        layers = Modes.MODES["subtraction" if self.overlay == "none" else self.overlay].layers(look, AFTER)
        Layouts.fill(main, layers._replace(background=subtraction))
        for logic in (second, third):
            Layouts.fill(logic, [subtraction, None, look.noData(AFTER)], linked=False)
        if self.beside != "none":
            volume = outputs.need(f"{AFTER}{self.phase}") if self.beside == "phase" else outputs.alsoNodes[self.beside]
            Layouts.fill(Layouts.sliceLogics([Layouts.BESIDE])[0], [volume, None, None])
        sizeLegends()

    def _tissueAt(self, view: str, pointLps: np.ndarray) -> np.ndarray | None:
        if not self.isOnScreen():
            return None
        return self.projection.sourceOf(pointLps) if view == Layouts.TURNED else pointLps

    def _onHover(self, view: str, pointLps: np.ndarray) -> None:
        if (point := self._tissueAt(view, pointLps)) is not None:
            self._chart.showAt(point)

    def _onClicked(self, view: str, pointLps: np.ndarray) -> None:
        if (point := self._tissueAt(view, pointLps)) is None:
            return
        grid = self.outputs.correction.grid
        index = np.clip(np.round(grid.lps_to_index(point)), 0, np.subtract(grid.shape, 1))
        self.jump(grid.index_to_lps(index), keep=view)
        voxel = analysis.Selection.point(grid, grid.index_to_lps(index))
        if hit := [n for n, each in enumerate(self.outputs.analysis.regions) if voxel.share_in(each.voxels) > 0.3]:
            self.select(hit[0], jump=False)
        self.onClick(self.cursorLps)

    def _onDrag(self, view: str, pixels: np.ndarray) -> None:
        if view == Layouts.TURNED and self.isOnScreen():
            self.projection.turn(*DEGREES_PER_PIXEL * pixels)

    def _onScrolled(self, sliceNode: Any, event: str) -> None:
        """The cursor stays in every plane."""
        if self._busy or slicer.mrmlScene.IsBatchProcessing() or not self.isOnScreen():
            return
        cursor, (origin, normal) = self.cursorLps, Slices.planeOf(sliceNode)
        if abs(depth := (origin - cursor) @ normal) > 0.05:
            self.jump(cursor + depth * normal, keep=sliceNode.GetLayoutName())
