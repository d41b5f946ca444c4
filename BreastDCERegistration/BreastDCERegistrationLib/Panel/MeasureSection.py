"""The sections Enhancing regions and Measure."""

from typing import Any

import qt
import slicer
import vtk
from slicer.i18n import tr as _

from breastdce import analysis
from breastdce.analysis import AnalysisSettings
from breastdce.facade import InputError
from BreastDCERegistrationLib.Panel import Controls
from BreastDCERegistrationLib.Panel.SettingsForm import SettingsForm
from BreastDCERegistrationLib.Panel.State import State
from BreastDCERegistrationLib.Scene import Nodes
from BreastDCERegistrationLib.Views import Plots
from BreastDCERegistrationLib.Worker.Messages import AFTER, BEFORE

SETTLE_MS = 150  # figures follow a dragged box once it has rested this long


class MeasureSection(slicer.util.VTKObservationMixin):
    def __init__(self, state: State) -> None:
        super().__init__()
        self.state, self.ui = state, state.ui
        self._analysis: analysis.Analysis | None = None
        self._measured: tuple = ()
        self._thresholds = AnalysisSettings()
        self._timer = qt.QTimer()
        self._timer.setSingleShot(True)
        self._timer.interval = SETTLE_MS
        self._timer.connect("timeout()", self.measure)
        ui = self.ui
        self._form = SettingsForm(ui.thresholdsBox, self._thresholds, self.onThreshold)
        ui.regionTable.connect("cellClicked(int,int)", self.onRegion)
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
        if found is not self._analysis:
            self._analysis, self._thresholds = found, found.settings
            self._form.show(found.settings)
            ui.drawnOnBox.clear()
            ui.drawnOnBox.addItems(
                [_("the corrected exam"), *(_("phase {} as acquired").format(n) for n in review.outputs.phases)]
            )
            ui.drawnOnBox.currentIndex = min(int(parameters.drawnOn or -1) + 1, ui.drawnOnBox.count - 1)
            ui.resultTimesEdit.text = ", ".join(f"{time:g} s" for time in review.outputs.correction.exam.times_s or ())
            Controls.fillTable(ui.regionTable, [_cells(region) for region in found.regions], current=-1)
            Controls.say(ui.regionLabel, "")
            Controls.say(ui.regionsNote, *found.warnings, analysis.regions_note(found))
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
        self.state.measurement, self._analysis, self._measured = None, None, ()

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

    def onRegion(self, row: int) -> None:
        if (review := self.state.review) and slicer.app.layoutManager():
            with Controls.reporting(self.ui.regionLabel):
                region = review.outputs.analysis.regions[row]
                self.state.parameters.place = None
                self.state.refresh()
                review.jumpToRegion(row)
                Controls.say(self.ui.regionLabel, _details(region, review.outputs.analysis))
                curves = {BEFORE: region.curve.before, AFTER: region.curve.after}
                chart = Plots.curveChart(review.outputs, _("region {}").format(region.rank), curves)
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
        if self.state.review and self.state.review.isOnScreen():
            self.state.show()


def _cells(region: analysis.Region) -> list[str]:
    def shown(value: float | None, form: str) -> str:
        return "-" if value is None else form.format(value)

    return [
        str(region.rank),
        (region.side or "?") + _(" axilla") * (region.site == "axilla"),
        shown(region.diameter_mm, "{:.0f}"),
        shown(region.volume_ml, "{:.2f}"),
        shown(region.peak_percent, "{:.0f} %"),
        region.curve_type,
    ]


def _details(region: analysis.Region, found: analysis.Analysis) -> str:
    position = (f"{'RAI'[axis] if at < 0 else 'LPS'[axis]} {abs(at):.0f}" for axis, at in enumerate(region.centre_lps))
    text = _("Region {} is at {} mm. It moved by {:.1f} mm, and its volume changed by {:+z.1f} %.").format(
        region.rank, ", ".join(position), region.motion_mm, region.volume_change_percent
    )
    if shares := ", ".join(f"{share:.0f} % {kind}" for kind, share in region.type_percents.items()):
        text += _(" Its voxels: {}.").format(shares)
    causes = (
        _("Withheld, because {cause}: {names}.").format(cause=cause, names=names)
        for names, cause in region.withheld.items()
    )
    return "\n".join([analysis.dictation(region, found), text, *causes])
