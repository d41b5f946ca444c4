"""The panel. It puts the sections together, and refreshes them whenever the scene changes."""

from typing import Any

import slicer
import vtk
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleWidget

from BreastDCERegistrationLib import Session
from BreastDCERegistrationLib.Paths import PANEL


class BreastDCERegistrationWidget(ScriptedLoadableModuleWidget, slicer.util.VTKObservationMixin):
    def __init__(self, parent: Any = None) -> None:
        slicer.util.VTKObservationMixin.__init__(self)  # first, because without a parent the base class calls `setup`
        ScriptedLoadableModuleWidget.__init__(self, parent)

    def setup(self) -> None:
        # Slicer imports this file at every start, which SimpleITK and scipy would slow down.
        from BreastDCERegistrationLib.Panel import (
            ApplySection,
            ExamSection,
            ExportSection,
            LesionSection,
            MeasureSection,
            ReadSection,
            ResultSection,
            ReviewSection,
            VisitSection,
        )
        from BreastDCERegistrationLib.Panel.State import State

        ScriptedLoadableModuleWidget.setup(self)
        panel = slicer.util.loadUI(str(PANEL))
        self.layout.addWidget(panel)
        self.layout.addStretch(1)  # or the controls would shift under the mouse whenever the Data Probe changes size
        self.ui = ui = slicer.util.childWidgetVariables(panel)
        for selector in (ui.regionSelector, ui.outlineSelector, ui.placeSelector):
            selector.setMRMLScene(slicer.mrmlScene)
        self.state = state = State(ui, self.refresh)
        self.logic, self.session, self._entered = state.logic, Session.current(), False
        self.examSection, self.applySection = ExamSection.ExamSection(state), ApplySection.ApplySection(state)
        self.reviewSection, self.exportSection = ReviewSection.ReviewSection(state), ExportSection.ExportSection(state)
        self.measureSection = MeasureSection.MeasureSection(state)
        self.resultSection, self.readSection = ResultSection.ResultSection(state), ReadSection.ReadSection(state, panel)
        self.lesionSection, self.visitSection = LesionSection.LesionSection(state), VisitSection.VisitSection(state)
        self.session.listeners.append(self.refresh)
        self.addObserver(slicer.mrmlScene, slicer.mrmlScene.StartCloseEvent, self.onSceneClosing)
        self.enter()

    def enter(self) -> None:
        self._entered = True
        self.examSection.lookAgain()
        self.logic.getParameterNode()  # `Session` follows the exams from when this exists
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

    def refresh(self) -> None:
        if not self._entered or slicer.mrmlScene.IsBatchProcessing():
            return
        ui, state, node = self.ui, self.state, self.state.parameters.node
        if not self.hasObserver(node, vtk.vtkCommand.ModifiedEvent, state.refreshSoon):
            self.addObserver(node, vtk.vtkCommand.ModifiedEvent, state.refreshSoon)
        self.applySection.refresh(self.examSection.refresh())
        inputs = ui.examSection, ui.installBox, ui.updateButton, ui.runBox, ui.openButton, ui.cohortBox, ui.editsBox
        for control in (*inputs, ui.reportButton, ui.tablesButton, ui.dicomButton, ui.folderButton, ui.sendButton):
            control.enabled = not state.runner.busy
        run = next((run for run in self.logic.results() if run.node is state.parameters.run), None)
        if (run and run.node) is not (state.review and state.review.outputs.node):
            self._turnTo(run)
        for section in (
            ui.resultBox,
            ui.reviewSection,
            ui.regionsSection,
            ui.measureSection,
            ui.visitSection,
            ui.exportSection,
        ):
            section.visible = state.review is not None
        for part in (
            self.resultSection,
            self.reviewSection,
            self.readSection,
            self.lesionSection,
            self.measureSection,
            self.visitSection,
        ):
            part.refresh()

    def _turnTo(self, run: Any) -> None:
        self.resultSection.turnTo(run)
        for part in (self.lesionSection, self.measureSection, self.visitSection, self.exportSection):
            part.clear()
        self.ui.examSection.collapsed = self.ui.examSection.collapsed and run is not None

    def onSceneClosing(self, *event: object) -> None:
        self.state.runner.cancel()
        self.examSection.lookAgain()
        self.applySection.clear()
        self._turnTo(None)
