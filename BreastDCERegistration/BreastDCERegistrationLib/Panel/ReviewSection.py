"""The Review section: the verdicts, and what the two views show."""

import qt
import slicer
from slicer.i18n import tr as _

from breastdce.facade import Verdict, sided
from BreastDCERegistrationLib.Panel import Controls
from BreastDCERegistrationLib.Panel.State import State
from BreastDCERegistrationLib.Scene import Exams, Maps
from BreastDCERegistrationLib.Scene.Outputs import Outputs
from BreastDCERegistrationLib.Views import Focus, Layouts, Modes
from BreastDCERegistrationLib.Views.Review import ARROWS, Review

WARNING_STYLE = "background: #b3261e; color: white; font-weight: bold; padding: 6px; border-radius: 3px"


class ReviewSection:
    def __init__(self, state: State) -> None:
        self.state, self.ui = state, state.ui
        ui = self.ui
        ui.runBox.connect("activated(int)", self.onRun)
        ui.verdictTable.connect("currentCellChanged(int,int,int,int)", self.onPhase)
        ui.modeBox.connect("activated(int)", lambda: self.state.show(mode=Controls.chosen(ui.modeBox)))
        ui.arrowsBox.connect("activated(int)", lambda row: self.state.show(arrows=ARROWS[row]))
        ui.showButton.connect("clicked()", lambda: self.state.show(mode=Controls.chosen(ui.modeBox)))
        ui.whereButton.connect("clicked()", self.onWhere)
        ui.restoreButton.connect("clicked()", self.onRestore)
        Controls.say(ui.reviewLabel, "")

    def turnTo(self, run: Outputs | None) -> None:
        if self.state.review:
            self.state.review.close()
        self.state.review = review = Review(run) if run else None
        if review and review.isOnScreen():
            review.follow()

    def refresh(self) -> None:
        exams, review = Exams.loaded(), self.state.review
        runs = {run.node.GetID(): _title(run, Exams.patientOf(run, exams)) for run in Outputs.inScene()}
        self.ui.runBox.visible = self.ui.runBoxTitle.visible = bool(runs)
        if review:
            Controls.fillList(self.ui.runBox, runs, review.outputs.node.GetID())
            with Controls.reporting(self.ui.reviewLabel):
                self._describe(review)
        else:
            Controls.fillList(self.ui.runBox, {"": _("None for this exam yet")} | runs, "")

    def _describe(self, review: Review) -> None:
        ui, outputs = self.ui, review.outputs
        verdicts, times = outputs.verdicts, dict(enumerate(outputs.correction.exam.times_s or ()))
        doubts = outputs.unreliable(outputs.phases)
        warnings = [_("Phase {} is unreliable. {}").format(phase, verdicts[phase].reason) for phase in doubts[:3]]
        Controls.say(ui.warningLabel, "\n".join(warnings))
        ui.warningLabel.styleSheet = WARNING_STYLE
        ui.whereButton.visible = any(verdicts[phase].worst_lps for phase in doubts)
        rows = [
            (str(phase), Controls.seconds(times.get(phase)), verdicts[phase].kind, _motion(verdicts[phase]))
            for phase in outputs.phases[1:]
        ]
        Controls.fillTable(ui.verdictTable, rows, current=review.phase - 1)
        for phase in filter(None, doubts):
            ui.verdictTable.item(phase - 1, 2).setForeground(qt.QBrush(qt.QColor("#d23c32")))
        verdict = verdicts[review.phase]
        Controls.say(ui.reasonLabel, "" if review.phase in doubts[:3] else verdict.reason)
        Controls.say(ui.figuresLabel, "\n".join(_figures(verdict)))
        ui.figuresSection.visible = bool(verdict.breasts)
        Controls.say(ui.resultNotes, *outputs.correction.exam.notes)
        modes = {mode: Modes.MODES[mode].title for mode in Modes.available(outputs)}
        Controls.fillList(ui.modeBox, modes, review.mode)
        ui.arrowsBox.currentIndex = ARROWS.index(review.arrows)
        scale = Maps.arrowScale(outputs)
        ui.arrowsBoxTitle.text = _("Arrows") + (f" \N{MULTIPLICATION SIGN}{scale}" if scale > 1 else "")
        ui.restoreButton.enabled = Layouts.isShown()

    def onPhase(self, row: int) -> None:
        if row >= 0:
            self.state.show(phase=row + 1)

    def onRun(self) -> None:
        if node := slicer.mrmlScene.GetNodeByID(Controls.chosen(self.ui.runBox)):
            Focus.turnToRun(self.state.parameters, Outputs(node))
            self.state.show()
        self.state.refreshSoon()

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
    return f"{run.node.GetName()}, {run.correction.settings.method}: {patient}" if patient else run.title


def _motion(verdict: Verdict) -> str:
    return ", ".join(
        f"{(breast.side or '')[:1].upper()} {breast.mean_motion_mm:.1f}".strip() for breast in verdict.breasts
    )


def _figures(verdict: Verdict) -> list[str]:
    lines = []
    parts = [_("breast")] * len(verdict.breasts) + [_("axilla")] * len(verdict.axillae)
    for breast, part in zip((*verdict.breasts, *verdict.axillae), parts, strict=True):
        line = _(
            "{1}: 99 % of the motion under {0.p99_motion_mm:.1f} mm, artefact from {0.artefact_before:.1f} % "
            "to {0.artefact_after:.1f} %, consistency {0.mean_consistency_mm:.2f} mm"
        ).format(breast, sided(breast.side, part))
        if (change := breast.enhancing_volume_change_percent) is not None:
            line += _(", enhancing volume {:+z.1f} %").format(change)
        lines.append(line[0].upper() + line[1:] + ".")
    return lines
