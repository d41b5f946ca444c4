"""Comparing the result with that of another visit."""

from pathlib import Path

import slicer
from slicer.i18n import tr as _

from BreastDCERegistrationLib.Panel import Controls
from BreastDCERegistrationLib.Panel.State import State
from BreastDCERegistrationLib.Scene.Outputs import Outputs
from BreastDCERegistrationLib.Worker.Messages import EARLIER


class VisitSection:
    def __init__(self, state: State) -> None:
        self.state, self.ui = state, state.ui
        self.ui.compareButton.connect("clicked()", lambda: self.compare(None))
        self.ui.compareReportButton.connect("clicked()", self.onReport)
        self.clear()

    def clear(self) -> None:
        Controls.say(self.ui.visitLabel, "")

    def refresh(self) -> None:
        if review := self.state.review:
            ui, own = self.ui, review.outputs.node
            others = {run.node.GetID(): run.title for run in Outputs.inScene() if run.node is not own}
            Controls.fillList(ui.visitBox, others or {"": _("Correct or open it first")}, Controls.chosen(ui.visitBox))
            ui.compareButton.enabled = ui.compareReportButton.enabled = bool(others) and not self.state.runner.busy
            Controls.say(ui.changesLabel, own.GetParameter("Changes"))

    def onReport(self) -> None:
        if path := Controls.askForPage(self.ui.visitSection, "comparison.html"):
            self.compare(path)

    def compare(self, report: Path | None) -> None:
        if (review := self.state.review) and (other := slicer.mrmlScene.GetNodeByID(Controls.chosen(self.ui.visitBox))):
            steps = self.state.logic.comparing(Outputs(other), review.outputs, report)
            self.state.run(steps, self.ui.visitLabel, self.onCompared)

    def onCompared(self, rows: object) -> None:
        self.state.refresh()
        if reading := self.state.reading:
            self.state.read(beside=EARLIER if EARLIER in reading.besides else None)
