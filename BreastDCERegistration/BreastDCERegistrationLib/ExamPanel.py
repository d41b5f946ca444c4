"""The Exam section: where the phases come from, which they are, and why the rest was left out."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import ctk
import qt
from slicer.i18n import tr as _

from breastdce.errors import BreastDCEError, InputError
from breastdce.io import Inspection
from BreastDCERegistrationLib import Controls, Phases
from BreastDCERegistrationLib.Choices import BASELINES, SOURCES, databaseStudies
from BreastDCERegistrationLib.Inputs import Files, Loaded
from BreastDCERegistrationLib.Tasks import Runner

if TYPE_CHECKING:
    from BreastDCERegistrationLib.Widget import BreastDCERegistrationWidget


class ExamPanel:
    def __init__(self, widget: BreastDCERegistrationWidget) -> None:
        self.widget, self.ui = widget, widget.ui
        self.inspector = Runner(lambda status: None, self._onInspected)
        self._inspected: Files | None = None
        self._inspection: Inspection | Exception | None = None
        self._studies: dict[str, str] = {}
        self._lastTicked: list[Any] = []
        self._selected: int | None = None
        ui = self.ui
        ui.folderEdit.filters = ctk.ctkPathLineEdit.Dirs
        ui.sourceBox.connect("activated(int)", lambda row: self.onExam("chosenSource", SOURCES[row]))
        Controls.onPicked(ui.sequenceSelector, lambda: self.onExam("chosenSequence", ui.sequenceSelector.currentNode()))
        ui.folderEdit.connect("currentPathChanged(QString)", lambda path: self.onExam("folder", path))
        ui.studyBox.connect("activated(int)", lambda: self.onExam("studyUid", Controls.chosen(ui.studyBox)))
        ui.seriesEdit.connect("textEdited(QString)", self.onSeries)
        ui.timesEdit.connect("textEdited(QString)", lambda text: setattr(widget.choices, "times", text))
        ui.baselineBox.connect("activated(int)", lambda row: setattr(widget.choices, "baseline", list(BASELINES)[row]))
        ui.fillCheck.connect("clicked()", lambda: setattr(widget.choices, "fillMissing", "yes" * ui.fillCheck.checked))
        ui.phaseTable.connect("cellChanged(int,int)", self.onTick)
        ui.earlierButton.connect("clicked()", lambda: self.onMove(-1))
        ui.laterButton.connect("clicked()", lambda: self.onMove(1))

    def close(self) -> None:
        self.lookAgain()
        self._lastTicked = []

    def lookAgain(self) -> None:
        """Files and the DICOM database may have changed while the user was elsewhere."""
        self.inspector.cancel()
        self._inspected, self._inspection, self._studies = None, None, {}

    def refresh(self) -> str:
        """Returns why Apply cannot be pressed, or ""."""
        ui, choices = self.ui, self.widget.choices
        source = choices.source
        fromFiles = source in ("folder", "database")
        ui.sourceBox.currentIndex = SOURCES.index(source)
        for name, control in (("sequence", ui.sequenceSelector), ("folder", ui.folderEdit), ("database", ui.studyBox)):
            control.visible = source == name
        with Controls.silenced(ui.sequenceSelector), Controls.silenced(ui.folderEdit):
            ui.sequenceSelector.setCurrentNode(choices.sequence)
            if ui.folderEdit.currentPath != choices.folder:
                ui.folderEdit.currentPath = choices.folder
        if source == "database":
            self._studies = self._studies or databaseStudies()
            Controls.fillList(ui.studyBox, {"": _("Choose one")} | self._studies, choices.studyUid)
        ui.seriesEdit.visible = ui.seriesEditTitle.visible = ui.fillCheck.visible = fromFiles
        ui.baselineBox.currentIndex = list(BASELINES).index(choices.baseline)
        ui.fillCheck.checked = bool(choices.fillMissing)
        reason = self._refreshFiles() if fromFiles else self._refreshLoaded()
        ui.orderBox.visible = not fromFiles and ui.phaseTable.rowCount > 1
        for edit, text in ((ui.seriesEdit, choices.series), (ui.timesEdit, choices.times)):
            if edit.text != text:
                edit.text = text
        return reason

    def _show(self, rows: list[tuple[float | None, str, bool]], notes: list[str], leftOut: list[str]) -> None:
        """Each row is a time, a name and a tick."""
        ticks = [ticked for time, name, ticked in rows]
        numbers = [sum(ticks[:row]) for row in range(len(rows))]
        cells = [
            (str(number or _("0, baseline")), Controls.seconds(time), name) if ticked else ("", "", name)
            for number, (time, name, ticked) in zip(numbers, rows, strict=True)
        ]
        Controls.fillTable(self.ui.phaseTable, cells, ticks, self._selected)
        self._selected = None
        Controls.say(self.ui.examNotes, "\n".join(notes))
        Controls.say(self.ui.leftOutLabel, "\n".join(leftOut))
        self.ui.leftOutSection.visible = bool(leftOut)

    def _refreshLoaded(self) -> str:
        choices, reason, times, notes = self.widget.choices, "", None, []
        ticked: list[Phases.Phase] = []
        others: list[Phases.Phase] = []
        self.inspector.cancel()
        self._inspected = None
        try:
            ticked, others = choices.phases()
            self._forgetTimesOfAnotherExam(ticked)
            loaded = choices.inputs()
            assert isinstance(loaded, Loaded)
            times, notes = loaded.timesS, loaded.notes
        except InputError as error:
            reason = str(error)
        rows = [(times[row] if times else None, phase.name, True) for row, phase in enumerate(ticked)]
        leftOut = [f"{phase.name}: {phase.exclusion or _('not like the ticked phases')}" for phase in others]
        self._show(
            rows + [(None, phase.name, False) for phase in others], notes, leftOut * (choices.source == "volumes")
        )
        return reason

    def _forgetTimesOfAnotherExam(self, ticked: list[Phases.Phase]) -> None:
        """Loading a second exam changes the obvious choice, and what was typed for the first must not carry over."""
        volumes = [phase.volume for phase in ticked]
        if self._lastTicked and not set(self._lastTicked) & set(volumes):
            choices = self.widget.choices
            choices.times, choices.baseline, choices.region = "", "", None
        self._lastTicked = volumes

    def _refreshFiles(self) -> str:
        try:
            files = self.widget.choices.inputs()
        except InputError as error:
            self._inspected = None
            self.inspector.cancel()
            self._show([], [], [])
            return str(error)
        assert isinstance(files, Files)
        if files != self._inspected:
            if not self._inspected or files.paths != self._inspected.paths:
                self._show([], [], [])
            self._inspected, self._inspection = files, None
            self.inspector.start(self.widget.logic.inspecting(files), self._onInspected)
        found = self._inspection
        if not isinstance(found, Inspection):
            return _("Reading the headers...") if found is None else str(found)
        sets = [
            _("Set {0.key}: {0.label}").format(each)
            + (f", ID {each.patient}" if found.problem and each.patient else "")
            for each in found.candidates
        ]
        notes = [*sets * (len(sets) > 1), *found.notes, *[_("Times from {}.").format(found.clock)] * bool(found.clock)]
        leftOut = [f"{item.label}: {item.reason}" for item in found.left_out]
        leftOut += [_("Files with no image: {}").format(found.skipped_files)] * bool(found.skipped_files)
        self._show([(phase.time_s, phase.label, not phase.dropped) for phase in found.phases], notes, leftOut)
        return found.problem

    def _onInspected(self, result: Inspection | Exception) -> None:
        if isinstance(result, Exception) and not isinstance(result, BreastDCEError):
            Controls.sayError(self.ui.examNotes, result)
        self._inspection = result
        self.widget.refreshSoon()

    def onExam(self, choice: str, value: Any) -> None:
        choices = self.widget.choices
        if getattr(choices, choice) != value:
            choices.startAfresh()
            setattr(choices, choice, value)

    def onSeries(self, text: str) -> None:
        self.widget.choices.series, self.widget.choices.drop = text, ""

    def onTick(self, row: int) -> None:
        table, choices = self.ui.phaseTable, self.widget.choices
        ticks = [table.item(each, 0).checkState() == qt.Qt.Checked for each in range(table.rowCount)]
        if choices.source in ("folder", "database"):
            choices.drop = ",".join(str(phase) for phase, ticked in enumerate(ticks) if not ticked)
            return
        ticked, others = choices.phases()
        chosen = [phase for phase, tick in zip(ticked + others, ticks, strict=False) if tick]
        choices.tick(Phases.inTimeOrder(chosen) if ticked == Phases.inTimeOrder(ticked) else chosen)

    def onMove(self, step: int) -> None:
        ticked, row = self.widget.choices.phases()[0], self.ui.phaseTable.currentRow()
        if min(row, row + step) >= 0 and max(row, row + step) < len(ticked):
            ticked.insert(row + step, ticked.pop(row))
            self._selected = row + step
            self.widget.choices.tick(ticked)
