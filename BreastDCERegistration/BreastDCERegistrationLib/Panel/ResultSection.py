"""Which result is shown, its verdict, and the choice between the layouts. Result folders are opened here."""

import qt
import slicer
from slicer.i18n import tr as _

from BreastDCERegistrationLib.Panel import Controls
from BreastDCERegistrationLib.Panel.State import State
from BreastDCERegistrationLib.Scene import Exams
from BreastDCERegistrationLib.Scene.Outputs import Outputs
from BreastDCERegistrationLib.Views import Focus, Layouts
from BreastDCERegistrationLib.Views.Reading import Reading
from BreastDCERegistrationLib.Views.Review import Review

STYLE = "background: {}; color: white; font-weight: bold; padding: 4px; border-radius: 3px"
RED, GREEN = "#b3261e", "#17683a"
MOST_WARNINGS = 3


class ResultSection:
    def __init__(self, state: State) -> None:
        self.state, self.ui = state, state.ui
        ui = self.ui
        ui.runBox.connect("activated(int)", self.onRun)
        ui.openButton.connect("clicked()", self.onOpen)
        ui.previousButton.connect("clicked()", lambda: self.onStep(-1))
        ui.nextButton.connect("clicked()", lambda: self.onStep(1))
        ui.readButton.connect("clicked()", lambda: state.read())
        ui.showButton.connect("clicked()", lambda: state.check(mode=Controls.chosen(ui.modeBox)))
        ui.whereButton.connect("clicked()", self.onWhere)
        ui.restoreButton.connect("clicked()", self.onRestore)
        Controls.say(ui.reviewLabel, "")

    def turnTo(self, run: Outputs | None) -> None:
        state = self.state
        for views in state.views:
            views.close()
        state.review, state.reading = (Review(run), Reading(run)) if run else (None, None)
        for views in state.views:
            if views.isOnScreen():
                views.follow()

    def refresh(self) -> None:
        ui, exams, review = self.ui, Exams.loaded(), self.state.review
        runs = {run.node.GetID(): _title(run, Exams.patientOf(run, exams)) for run in Outputs.inScene()}
        ui.runBox.visible = ui.runBoxTitle.visible = bool(runs)
        ui.cohortBox.visible = False
        if review:
            Controls.fillList(ui.runBox, runs, review.outputs.node.GetID())
            with Controls.reporting(ui.reviewLabel):
                self._describe(review.outputs)
        else:
            Controls.fillList(ui.runBox, {"": _("None for this exam yet")} | runs, "")

    def _describe(self, outputs: Outputs) -> None:
        ui, verdicts, doubts = self.ui, outputs.verdicts, outputs.unreliable(outputs.phases)
        warnings = [_("Phase {} is unreliable. {}").format(n, verdicts[n].reason) for n in doubts[:MOST_WARNINGS]]
        unaligned = [
            each.name for each, result in outputs.correction.contrasts() if result.verdict.kind == "unreliable"
        ]
        warnings += [_("Not aligned: {}.").format(", ".join(unaligned))] * bool(unaligned)
        moved = sum(verdict.kind == "corrected" for verdict in verdicts)
        passed = _("Motion was corrected in {} of {} phases.").format(moved, len(verdicts) - 1)
        Controls.say(ui.warningLabel, *warnings)
        Controls.say(ui.headlineLabel, "" if doubts else passed if moved else _("The patient lay still."))
        ui.warningLabel.styleSheet, ui.headlineLabel.styleSheet = STYLE.format(RED), STYLE.format(GREEN)
        Controls.say(ui.protocolLabel, *outputs.analysis.warnings)
        ui.whereButton.visible = any(verdicts[phase].worst_lps for phase in doubts)
        ui.restoreButton.enabled = Layouts.isShown()
        index, exams = self.state.logic.placeInCohort(outputs)
        ui.cohortBox.visible, ui.cohortLabel.text = (
            bool(exams),
            _("{} of {}, worst first").format(index + 1, len(exams)),
        )
        ui.previousButton.enabled, ui.nextButton.enabled = index > 0, index + 1 < len(exams)

    def onRun(self) -> None:
        if node := slicer.mrmlScene.GetNodeByID(Controls.chosen(self.ui.runBox)):
            Focus.turnToRun(self.state.parameters, Outputs(node))
            self.state.show()
        self.state.refreshSoon()

    def onOpen(self) -> None:
        if folder := qt.QFileDialog.getExistingDirectory(
            self.ui.openButton, _("Choose the results of an exam or a batch")
        ):
            self.state.run(self.state.logic.opening(folder), self.ui.statusLabel, self.state.begin)

    def onStep(self, step: int) -> None:
        if review := self.state.review:
            self.state.run(self.state.logic.steppingCohort(review.outputs, step), self.ui.statusLabel, self.state.begin)

    def onWhere(self) -> None:
        """Go to the worst place in the phase on screen if that is unreliable, or else in the first that is."""
        if (review := self.state.review) and slicer.app.layoutManager():
            phases = [phase for phase, verdict in enumerate(review.outputs.verdicts) if verdict.worst_lps]
            with Controls.reporting(self.ui.reviewLabel):
                review.showWhere(review.phase if review.phase in phases else phases[0])
            self.state.refreshSoon()

    def onRestore(self) -> None:
        self.state.logic.restoreLayout()
        self.state.refreshSoon()


def _title(run: Outputs, patient: str) -> str:
    return f"{patient}: {run.title}" if patient and not run.title.startswith(patient) else run.title
