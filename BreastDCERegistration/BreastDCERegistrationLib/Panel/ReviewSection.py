"""The section for checking the correction: each phase's verdict, and what the two views show."""

import qt
from slicer.i18n import tr as _

from breastdce.facade import Verdict, sided
from BreastDCERegistrationLib.Panel import Controls
from BreastDCERegistrationLib.Panel.State import State
from BreastDCERegistrationLib.Scene import Maps
from BreastDCERegistrationLib.Views import Modes
from BreastDCERegistrationLib.Views.Review import ARROWS, Review


class ReviewSection:
    def __init__(self, state: State) -> None:
        self.state, self.ui = state, state.ui
        ui = self.ui
        ui.verdictTable.connect("currentCellChanged(int,int,int,int)", self.onPhase)
        ui.modeBox.connect("activated(int)", lambda: self.state.check(mode=Controls.chosen(ui.modeBox)))
        ui.arrowsBox.connect("activated(int)", lambda row: self.state.check(arrows=ARROWS[row]))

    def refresh(self) -> None:
        if review := self.state.review:
            with Controls.reporting(self.ui.reviewLabel):
                self._describe(review)

    def _describe(self, review: Review) -> None:
        ui, outputs = self.ui, review.outputs
        verdicts, times = outputs.verdicts, dict(enumerate(outputs.correction.exam.times_s or ()))
        doubts = outputs.unreliable(outputs.phases)
        rows = [
            (str(phase), Controls.seconds(times.get(phase)), verdicts[phase].kind, _motion(verdicts[phase]))
            for phase in outputs.phases[1:]
        ]
        Controls.fillTable(ui.verdictTable, rows, current=review.phase - 1)
        for phase in filter(None, doubts):
            ui.verdictTable.item(phase - 1, 2).setForeground(qt.QBrush(qt.QColor("#d23c32")))
        verdict = verdicts[review.phase]
        Controls.say(ui.reasonLabel, verdict.reason)
        Controls.say(ui.figuresLabel, "\n".join(_figures(verdict)))
        ui.figuresSection.visible = bool(verdict.breasts)
        Controls.say(ui.resultNotes, *outputs.correction.exam.notes)
        modes = {mode: Modes.MODES[mode].title for mode in Modes.available(outputs)}
        Controls.fillList(ui.modeBox, modes, review.mode)
        ui.arrowsBox.currentIndex = ARROWS.index(review.arrows)
        scale = Maps.arrowScale(outputs)
        ui.arrowsBoxTitle.text = _("Arrows") + (f" \N{MULTIPLICATION SIGN}{scale}" if scale > 1 else "")

    def onPhase(self, row: int) -> None:
        if row >= 0:
            self.state.check(phase=row + 1)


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
