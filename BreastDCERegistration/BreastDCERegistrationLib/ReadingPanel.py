"""The sections Enhancing regions and Measure."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import qt
import slicer
import vtk
from slicer.i18n import tr as _

from breastdce import analysis
from breastdce.errors import InputError
from breastdce.settings.analysis import AnalysisSettings
from BreastDCERegistrationLib import Controls, Nodes, Plots
from BreastDCERegistrationLib.Measure import Measurement
from BreastDCERegistrationLib.Outputs import AFTER, BEFORE
from BreastDCERegistrationLib.Review import Review
from BreastDCERegistrationLib.SettingsForm import SettingsForm

if TYPE_CHECKING:
    from BreastDCERegistrationLib.Widget import BreastDCERegistrationWidget

SETTLE_MS = 150  # figures follow a dragged box once it has rested this long


class ReadingPanel(slicer.util.VTKObservationMixin):
    def __init__(self, widget: BreastDCERegistrationWidget) -> None:
        super().__init__()
        self.widget, self.ui = widget, widget.ui
        self.measurement: Measurement | None = None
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
        ui.updateButton.connect("clicked()", self.onUpdate)
        Controls.say(ui.measureLabel, "")

    def refresh(self, review: Review) -> None:
        ui, choices, found = self.ui, self.widget.choices, review.outputs.analysis
        if found is not self._analysis:
            self._analysis, self._thresholds = found, found.settings
            self._form.show(found.settings)
            ui.resultTimesEdit.text = ", ".join(f"{time:g}" for time in review.outputs.correction.exam.times_s or ())
            Controls.fillTable(ui.regionTable, [_cells(region) for region in found.regions], current=-1)
            Controls.say(ui.regionLabel, "")
            Controls.say(ui.regionsNote, analysis.regions_note(found))
            Controls.say(ui.updateLabel, "\n".join(found.notes))
        with Controls.silenced(ui.placeSelector):
            ui.placeSelector.setCurrentNode(choices.place)
        Controls.fillSegments(ui.placeSegmentBox, choices.place, choices.placeSegment)
        wanted = (id(found), review.phase, choices.place, Controls.chosen(ui.placeSegmentBox))
        if wanted != self._measured:
            self._measured = wanted
            self._follow(choices.place)
            self.measure(plot=False)

    def close(self) -> None:
        self.removeObservers()
        self._timer.stop()
        self.measurement, self._analysis, self._measured = None, None, ()

    def _follow(self, node: Any) -> None:
        self.removeObservers()
        if node is None:
            return
        if node.IsA("vtkMRMLSegmentationNode"):
            events = [slicer.vtkSegmentation.SourceRepresentationModified]
            for event in (slicer.vtkSegmentation.SegmentAdded, slicer.vtkSegmentation.SegmentRemoved):
                self.addObserver(node, event, self.widget.refreshSoon)
        else:
            events = [node.PointModifiedEvent, node.PointPositionDefinedEvent, node.PointRemovedEvent]
        for event in (*events, node.TransformModifiedEvent, vtk.vtkCommand.ModifiedEvent):
            self.addObserver(node, event, self._onEdited)

    def _onEdited(self, caller: Any, event: str) -> None:
        self._timer.start()

    def onPlace(self) -> None:
        self.widget.choices.place = self.ui.placeSelector.currentNode()
        self.widget.refresh()
        self.widget.choices.placeSegment = Controls.chosen(self.ui.placeSegmentBox)
        self._timer.start()

    def place(self, kind: str, name: str) -> None:
        """Add a markup, and let the next clicks in a view place it."""
        markup = slicer.mrmlScene.AddNewNodeByClass(kind, slicer.mrmlScene.GenerateUniqueName(name))
        markup.CreateDefaultDisplayNodes()
        display = markup.GetDisplayNode()  # nothing may cover the lesion
        display.SetFillOpacity(0)
        display.SetPointLabelsVisibility(False)
        display.SetPropertiesLabelVisibility(False)
        self.widget.choices.place = markup
        application = slicer.app.applicationLogic()
        application.GetSelectionNode().SetReferenceActivePlaceNodeClassName(kind)
        application.GetSelectionNode().SetActivePlaceNodeID(markup.GetID())
        application.GetInteractionNode().SwitchToSinglePlaceMode()

    def measure(self, plot: bool = True) -> None:
        """Measure at the chosen place. With `plot`, bring up the chart too; one that is on screen follows anyway."""
        review, node, self.measurement = self.widget.review, self.widget.choices.place, None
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
                self.measurement = self.widget.logic.measure(outputs, node, Controls.chosen(self.ui.placeSegmentBox))
                Controls.say(self.ui.measureLabel, self.measurement.summary)
                chart = Plots.curveChart(outputs, node.GetName(), self.measurement.curves)
        except InputError as refusal:
            Controls.say(self.ui.measureLabel, str(refusal))
            Plots.withdraw()
            return
        if plot and review.isOnScreen():
            Plots.show(chart)

    def onRegion(self, row: int) -> None:
        if (review := self.widget.review) and slicer.app.layoutManager():
            with Controls.reporting(self.ui.regionLabel):
                region = review.outputs.analysis.regions[row]
                self.widget.choices.place = None
                self.widget.refresh()
                review.jumpToRegion(row)
                Controls.say(self.ui.regionLabel, _details(region))
                curves = {BEFORE: region.curve.before, AFTER: region.curve.after}
                chart = Plots.curveChart(review.outputs, _("region {}").format(region.rank), curves)
                Plots.show(chart)

    def onSurface(self) -> None:
        if (review := self.widget.review) and slicer.app.layoutManager():
            with Controls.reporting(self.ui.measureLabel):
                index = self.measurement.selection.indices().mean(0) if self.measurement else None
                review.showSurfaces(None if index is None else review.outputs.correction.grid.index_to_lps(index))
            self.widget.refreshSoon()

    def onThreshold(self, name: str, value: Any) -> None:
        self._thresholds = self._thresholds.changed({name: value})
        Controls.say(self.ui.updateLabel, _("Press Update to use this."))

    def onUpdate(self) -> None:
        if review := self.widget.review:
            steps = self.widget.logic.analysing(review.outputs, self._thresholds, self.ui.resultTimesEdit.text.strip())
            self.widget.run(steps, self.ui.updateLabel, self.onUpdated)

    def onUpdated(self, result: None) -> None:
        self.widget.refresh()
        if self.widget.review and self.widget.review.isOnScreen():
            self.widget.reviewPanel.show()


def _cells(region: analysis.Region) -> list[str]:
    return [
        str(region.rank),
        region.side,
        f"{region.volume_ml:.2f}",
        f"{region.peak_percent:.0f} %",
        region.curve_type,
    ]


def _details(region: analysis.Region) -> str:
    position = (f"{'RAI'[axis] if at < 0 else 'LPS'[axis]} {abs(at):.0f}" for axis, at in enumerate(region.centre_lps))
    text = _("Region {} is at {} mm. It moved by {:.1f} mm, and its volume changed by {:+z.1f} %.").format(
        region.rank, ", ".join(position), region.motion_mm, region.volume_change_percent
    )
    shares = ", ".join(f"{share:.0f} % {kind}" for kind, share in region.type_percents.items())
    return text + (_(" Its voxels: {}.").format(shares) if shares else "")
