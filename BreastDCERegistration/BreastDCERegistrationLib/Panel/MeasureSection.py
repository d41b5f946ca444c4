"""The Measure section: places of the user's own, times and thresholds."""

from typing import Any

import qt
import slicer
import vtk
from slicer.i18n import tr as _

from breastdce.analysis import AnalysisSettings
from breastdce.facade import InputError
from BreastDCERegistrationLib.Panel import Controls
from BreastDCERegistrationLib.Panel.SettingsForm import SettingsForm
from BreastDCERegistrationLib.Panel.State import State
from BreastDCERegistrationLib.Scene import Nodes
from BreastDCERegistrationLib.Views import Plots

SETTLE_MS = 150  # figures follow a dragged box once it has rested this long


class MeasureSection(slicer.util.VTKObservationMixin):
    def __init__(self, state: State) -> None:
        super().__init__()
        self.state, self.ui = state, state.ui
        self._analysed: AnalysisSettings | None = None
        self._measured: tuple = ()
        self._thresholds = AnalysisSettings()
        self._timer = qt.QTimer()
        self._timer.setSingleShot(True)
        self._timer.interval = SETTLE_MS
        self._timer.connect("timeout()", self.measure)
        ui = self.ui
        self._form = SettingsForm(ui.thresholdsBox, self._thresholds, self.onThreshold)
        ui.pointButton.connect("clicked()", lambda: self.place("vtkMRMLMarkupsFiducialNode", _("Point")))
        ui.boxButton.connect("clicked()", lambda: self.place("vtkMRMLMarkupsROINode", _("Box")))
        ui.lineButton.connect("clicked()", lambda: self.place("vtkMRMLMarkupsLineNode", _("Line")))
        ui.surfaceButton.connect("clicked()", self.onSurface)
        Controls.onPicked(ui.placeSelector, self.onPlace)
        ui.placeSegmentBox.connect("activated(int)", self.onPlace)
        ui.drawnOnBox.connect("activated(int)", self.onPlace)
        ui.updateButton.connect("clicked()", self.onUpdate)
        Controls.say(ui.measureLabel, "")

    def refresh(self) -> None:
        if (review := self.state.review) is None:
            return
        ui, parameters, found = self.ui, self.state.parameters, review.outputs.analysis
        if found.settings is not self._analysed:
            self._analysed = self._thresholds = found.settings
            self._form.show(found.settings)
            ui.drawnOnBox.clear()
            ui.drawnOnBox.addItems(
                [_("the corrected exam"), *(_("phase {} as acquired").format(n) for n in review.outputs.phases)]
            )
            ui.drawnOnBox.currentIndex = min(int(parameters.drawnOn or -1) + 1, ui.drawnOnBox.count - 1)
            ui.resultTimesEdit.text = ", ".join(f"{time:g} s" for time in review.outputs.correction.exam.times_s or ())
            Controls.say(ui.updateLabel, "\n".join(found.notes))
        with Controls.silenced(ui.placeSelector):
            ui.placeSelector.setCurrentNode(parameters.place)
        Controls.fillSegments(ui.placeSegmentBox, parameters.place, parameters.placeSegment)
        wanted = (id(found), review.phase, parameters.place, Controls.chosen(ui.placeSegmentBox))
        if wanted != self._measured:
            self._measured = wanted
            self._follow(parameters.place)
            self.measure(plot=False)

    def clear(self) -> None:
        self.removeObservers()
        self._timer.stop()
        self.state.measurement, self._analysed, self._measured = None, None, ()

    def _follow(self, node: Any) -> None:
        self.removeObservers()
        if node is None:
            return
        if node.IsA("vtkMRMLSegmentationNode"):
            events = [slicer.vtkSegmentation.SourceRepresentationModified]
            for event in (slicer.vtkSegmentation.SegmentAdded, slicer.vtkSegmentation.SegmentRemoved):
                self.addObserver(node, event, self.state.refreshSoon)
        else:
            events = [node.PointModifiedEvent, node.PointPositionDefinedEvent, node.PointRemovedEvent]
        for event in (*events, node.TransformModifiedEvent, vtk.vtkCommand.ModifiedEvent):
            self.addObserver(node, event, self._onEdited)

    def _onEdited(self, caller: Any, event: str) -> None:
        self._timer.start()

    def onPlace(self) -> None:
        self.state.parameters.drawnOn = "" if self._drawnOn() is None else str(self._drawnOn())
        self.state.parameters.place = self.ui.placeSelector.currentNode()
        self.state.refresh()
        self.state.parameters.placeSegment = Controls.chosen(self.ui.placeSegmentBox)
        self._timer.start()

    def _drawnOn(self) -> int | None:
        return self.ui.drawnOnBox.currentIndex - 1 if self.ui.drawnOnBox.currentIndex > 0 else None

    def place(self, kind: str, name: str) -> None:
        """Add a markup, and let the next clicks in a view place it."""
        markup = slicer.mrmlScene.AddNewNodeByClass(kind, slicer.mrmlScene.GenerateUniqueName(name))
        markup.CreateDefaultDisplayNodes()
        display = markup.GetDisplayNode()  # nothing may cover the lesion
        display.SetFillOpacity(0)
        display.SetPointLabelsVisibility(False)
        display.SetPropertiesLabelVisibility(False)
        self.state.parameters.place = markup
        application = slicer.app.applicationLogic()
        application.GetSelectionNode().SetReferenceActivePlaceNodeClassName(kind)
        application.GetSelectionNode().SetActivePlaceNodeID(markup.GetID())
        application.GetInteractionNode().SwitchToSinglePlaceMode()

    def measure(self, plot: bool = True) -> None:
        """Measure at the chosen place. With `plot`, bring up the chart too; one that is on screen follows anyway."""
        review, node, self.state.measurement = self.state.review, self.state.parameters.place, None
        Controls.say(self.ui.measureLabel, "")
        if review is None or node is None:
            return
        outputs = review.outputs
        try:
            if node.IsA("vtkMRMLMarkupsLineNode"):
                if len(ends := Nodes.pointsOf(node)) < 2:
                    raise InputError(_("Click twice in a view to draw {name}.").format(name=node.GetName()))
                chart = Plots.profileChart(outputs, review.phase, *ends)
            else:
                self.state.measurement = self.state.logic.measure(
                    outputs, node, Controls.chosen(self.ui.placeSegmentBox), self._drawnOn()
                )
                Controls.say(self.ui.measureLabel, self.state.measurement.summary)
                chart = Plots.curveChart(outputs, node.GetName(), self.state.measurement.curves)
        except InputError as refusal:
            Controls.say(self.ui.measureLabel, str(refusal))
            Plots.withdraw()
            return
        if plot and review.isOnScreen():
            Plots.show(chart)

    def onSurface(self) -> None:
        if (review := self.state.review) and slicer.app.layoutManager():
            with Controls.reporting(self.ui.measureLabel):
                index = self.state.measurement.selection.indices().mean(0) if self.state.measurement else None
                review.showSurfaces(None if index is None else review.outputs.correction.grid.index_to_lps(index))
            self.state.refreshSoon()

    def onThreshold(self, name: str, value: Any) -> None:
        self._thresholds = self._thresholds.changed({name: value})
        Controls.say(self.ui.updateLabel, _("Press Update to use this."))

    def onUpdate(self) -> None:
        if review := self.state.review:
            steps = self.state.logic.analysing(review.outputs, self._thresholds, self.ui.resultTimesEdit.text.strip())
            self.state.run(steps, self.ui.updateLabel, self.onUpdated)

    def onUpdated(self, result: None) -> None:
        self.state.refresh()
        if any(views.isOnScreen() for views in self.state.views):
            self.state.show()
