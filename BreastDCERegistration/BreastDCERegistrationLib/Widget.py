"""The panel. It reads the controls, calls the logic, and shows the result; each section has a class of its own."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import qt
import slicer
import vtk
from slicer.i18n import tr as _
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleWidget

from breastdce.errors import BreastDCEError
from breastdce.settings import METHODS, Settings
from BreastDCERegistrationLib import Controls, Session
from BreastDCERegistrationLib.Paths import PANEL
from BreastDCERegistrationLib.SettingsForm import SettingsForm
from BreastDCERegistrationLib.Tasks import Runner, Status, Steps

if TYPE_CHECKING:
    from BreastDCERegistrationLib.Choices import Choices
    from BreastDCERegistrationLib.Outputs import Outputs
    from BreastDCERegistrationLib.Review import Review


class BreastDCERegistrationWidget(ScriptedLoadableModuleWidget, slicer.util.VTKObservationMixin):
    def __init__(self, parent: Any = None) -> None:
        slicer.util.VTKObservationMixin.__init__(self)  # first, because without a parent the base class calls `setup`
        ScriptedLoadableModuleWidget.__init__(self, parent)

    def setup(self) -> None:
        # Slicer imports this file at every start, which SimpleITK and scipy would slow down.
        from BreastDCERegistrationLib.ExamPanel import ExamPanel
        from BreastDCERegistrationLib.ExportPanel import ExportPanel
        from BreastDCERegistrationLib.Logic import BreastDCERegistrationLogic
        from BreastDCERegistrationLib.ReadingPanel import ReadingPanel
        from BreastDCERegistrationLib.ReviewPanel import ReviewPanel

        ScriptedLoadableModuleWidget.setup(self)
        self.logic, self.session = BreastDCERegistrationLogic(), Session.current()
        self.review: Review | None = None
        self.runner = Runner(self.onStatus, lambda error: Controls.sayError(self._taskLabel, error))
        self._entered, self._reason = False, ""

        panel = slicer.util.loadUI(str(PANEL))
        self.layout.addWidget(panel)
        self.layout.addStretch(1)  # or the controls would shift under the mouse whenever the Data Probe changes size
        self.ui = ui = slicer.util.childWidgetVariables(panel)
        for selector in (ui.regionSelector, ui.placeSelector):
            selector.setMRMLScene(slicer.mrmlScene)
        self.examPanel, self.reviewPanel = ExamPanel(self), ReviewPanel(self)
        self.readingPanel, self.exportPanel = ReadingPanel(self), ExportPanel(self)
        self._form = SettingsForm(ui.settingsBox, Settings(), self.onSetting)
        ui.methodBox.connect("activated(int)", lambda row: self.onSetting("method", METHODS[row]))
        ui.defaultsButton.connect("clicked()", self.onDefaults)
        Controls.onPicked(ui.regionSelector, self.onRegion)
        ui.regionSegmentBox.connect("activated(int)", self.onRegion)
        ui.applyButton.connect("clicked()", self.onApply)
        ui.cancelButton.connect("clicked()", self.onCancel)
        ui.installButton.connect("clicked()", lambda: self.install(None))
        ui.installOfflineButton.connect("clicked()", self.onInstallOffline)
        ui.installBox.visible = bool(self.logic.missingDependencies())
        ui.progressBox.visible = False
        Controls.say(ui.statusLabel, "")

        self.session.listeners.append(self.refresh)
        self.addObserver(slicer.mrmlScene, slicer.mrmlScene.StartCloseEvent, self.onSceneClosing)
        self.enter()

    def enter(self) -> None:
        self._entered = True
        self.examPanel.lookAgain()
        self.logic.getParameterNode()  # the session follows the exams from when this exists
        self.session.look()

    def exit(self) -> None:
        """Slicer is about to take our item out of its panel's layout without deleting it.

        Qt would go on telling that item of changes, and the next one would keep a stale height for our wrapped labels.
        So delete the item, and leave Slicer an empty one to take.
        """
        self._entered = False
        layout = self.parent.parent() and self.parent.parent().layout()
        if layout and (index := layout.indexOf(self.parent)) >= 0:
            layout.removeWidget(self.parent)
            layout.insertSpacing(index, 0)

    def cleanup(self) -> None:
        self.onSceneClosing()
        self.removeObservers()
        self.session.listeners.remove(self.refresh)
        self._entered = False

    @property
    def choices(self) -> Choices:
        return self.logic.choices

    def refreshSoon(self, *event: object) -> None:
        self.session.lookSoon()

    def refresh(self) -> None:
        """Make every control say what the parameter node and the scene hold."""
        if not self._entered or slicer.mrmlScene.IsBatchProcessing():
            return
        ui, choices, busy = self.ui, self.choices, self.runner.busy
        if not self.hasObserver(choices.node, vtk.vtkCommand.ModifiedEvent, self.refreshSoon):
            self.addObserver(choices.node, vtk.vtkCommand.ModifiedEvent, self.refreshSoon)
        settings = choices.settings
        Controls.fillList(ui.methodBox, {method: method for method in METHODS}, settings.method)
        self._form.show(settings, settings.method)
        with Controls.silenced(ui.regionSelector):
            ui.regionSelector.setCurrentNode(choices.region)
        Controls.fillSegments(ui.regionSegmentBox, choices.region, choices.regionSegment)
        reason = self.examPanel.refresh()
        if reason != self._reason and not busy:
            self._reason = reason
            Controls.say(ui.statusLabel, reason)
        ui.applyButton.enabled = not reason and not busy
        for control in (ui.examSection, ui.methodBox, ui.advancedSection, ui.installBox, ui.updateButton, ui.runBox):
            control.enabled = not busy
        for button in (ui.reportButton, ui.tablesButton, ui.dicomButton, ui.folderButton):
            button.enabled = not busy
        self._refreshResult()

    def _refreshResult(self) -> None:
        from BreastDCERegistrationLib.Review import Review

        ui = self.ui
        outputs = next((run for run in self.logic.results() if run.node is self.choices.run), None)
        if (outputs and outputs.node) is not (self.review and self.review.outputs.node):
            self._closeReview()
            self.review = Review(outputs) if outputs else None
            ui.examSection.collapsed = ui.examSection.collapsed and outputs is not None
            if self.review and self.review.isOnScreen():
                self.review.follow()
        self.reviewPanel.listRuns(self.review)
        for section in (ui.reviewSection, ui.regionsSection, ui.measureSection, ui.exportSection):
            section.visible = self.review is not None
        if self.review:
            with Controls.reporting(ui.reviewLabel):
                self.reviewPanel.refresh(self.review)
                self.readingPanel.refresh(self.review)

    def _closeReview(self) -> None:
        if self.review:
            self.review.close()
        self.review = None
        self.readingPanel.close()
        Controls.say(self.ui.exportLabel, "")

    def onSceneClosing(self, *event: object) -> None:
        self.runner.cancel()
        self.examPanel.lookAgain()
        self._closeReview()
        self._reason, self.ui.examSection.collapsed = "", False
        Controls.say(self.ui.statusLabel, "")

    def onSetting(self, name: str, value: Any) -> None:
        self.choices.settings = self.choices.settings.changed({name: value})

    def onDefaults(self) -> None:
        self.choices.settings = Settings(method=self.choices.settings.method)

    def onRegion(self) -> None:
        self.choices.region = self.ui.regionSelector.currentNode()
        self.choices.regionSegment = Controls.chosen(self.ui.regionSegmentBox)

    # Tasks

    def run(self, steps: Steps[Any], label: Any, onDone: Callable[[Any], None]) -> None:
        """Start a task. Its progress, and any refusal, appear in `label`."""
        self._taskLabel = label
        self.runner.start(steps, onDone)
        self.refresh()

    def onStatus(self, status: Status | None) -> None:
        self.ui.progressBox.visible = status is not None
        Controls.say(self._taskLabel, status.message if status else "")
        if status:
            self.ui.progressBar.value = round(100 * status.fraction)
        else:
            self.refreshSoon()

    def onCancel(self) -> None:
        self.runner.cancel()
        Controls.say(self._taskLabel, _("Cancelled. Nothing was changed."))

    def onApply(self) -> None:
        if self.logic.missingDependencies():
            self.install(None, thenApply=True)
            return
        choices, segment = self.choices, Controls.chosen(self.ui.regionSegmentBox)
        try:
            steps = self.logic.processing(choices.inputs(), choices.settings, choices.region, segment)
        except BreastDCEError as error:
            Controls.sayError(self.ui.statusLabel, error)
        else:
            self.run(steps, self.ui.statusLabel, self.onCorrected)

    def onCorrected(self, outputs: Outputs) -> None:
        self.ui.examSection.collapsed = self.ui.advancedSection.collapsed = True
        self._refreshResult()
        self.reviewPanel.show()
        self.refresh()

    def onInstallOffline(self) -> None:
        if wheels := qt.QFileDialog.getExistingDirectory(self.parent, _("Choose the folder of wheel files")):
            self.install(wheels)

    def install(self, wheels: str | None, thenApply: bool = False) -> None:
        def onInstalled(result: None) -> None:
            self.ui.installBox.visible = bool(self.logic.missingDependencies())
            if thenApply and not self.logic.missingDependencies():
                self.onApply()

        if wheels or self.logic.confirmInstallation():
            self.run(self.logic.installing(wheels), self.ui.statusLabel, onInstalled)
