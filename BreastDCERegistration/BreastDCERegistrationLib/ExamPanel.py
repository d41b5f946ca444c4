"""The Exam section: where the phases come from, which they are, and why the rest was left out."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import ctk
import qt
import slicer
from slicer.i18n import tr as _

from breastdce.errors import BreastDCEError, InputError
from breastdce.io import Inspection
from BreastDCERegistrationLib import Controls, Exams, Focus, Phases
from BreastDCERegistrationLib.Choices import BASELINES, SOURCES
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
        self._selected: int | None = None
        ui = self.ui
        ui.folderEdit.filters = ctk.ctkPathLineEdit.Dirs
        ui.sourceBox.connect("activated(int)", lambda row: self.onSource(SOURCES[row]))
        ui.examBox.connect("activated(int)", self.onLoadedExam)
        ui.sequenceBox.connect("activated(int)", self.onSequence)
        ui.folderEdit.connect("currentPathChanged(QString)", lambda path: self.onFiles("folder", path))
        ui.studyBox.connect("activated(int)", lambda: self.onFiles("studyUid", Controls.chosen(ui.studyBox)))
        ui.seriesEdit.connect("textEdited(QString)", self.onSeries)
        ui.timesEdit.connect("textEdited(QString)", lambda text: setattr(widget.choices, "times", text))
        ui.baselineBox.connect("activated(int)", lambda row: setattr(widget.choices, "baseline", list(BASELINES)[row]))
        ui.fillCheck.connect("clicked()", lambda: setattr(widget.choices, "fillMissing", "yes" * ui.fillCheck.checked))
        ui.phaseTable.connect("cellChanged(int,int)", self.onTick)
        ui.earlierButton.connect("clicked()", lambda: self.onMove(-1))
        ui.laterButton.connect("clicked()", lambda: self.onMove(1))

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
        for name, control in (("sequence", ui.sequenceBox), ("folder", ui.folderEdit), ("database", ui.studyBox)):
            control.visible = source == name
        self._listExams(shown=not fromFiles)
        with Controls.silenced(ui.folderEdit):
            if ui.folderEdit.currentPath != choices.folder:
                ui.folderEdit.currentPath = choices.folder
        if source == "database":
            self._studies = self._studies or Exams.databaseStudies()
            Controls.fillList(ui.studyBox, {"": _("Choose one")} | self._studies, choices.studyUid)
        ui.seriesEdit.visible = ui.seriesEditTitle.visible = ui.fillCheck.visible = fromFiles
        ui.baselineBox.currentIndex = list(BASELINES).index(choices.baseline)
        ui.fillCheck.checked = bool(choices.fillMissing)
        reason = self._refreshFiles() if fromFiles else self._refreshLoaded()
        ui.orderBox.visible = not fromFiles and ui.phaseTable.rowCount > 1
        for edit, text in ((ui.seriesEdit, choices.series), (ui.timesEdit, choices.times)):
            if edit.text != text:
                edit.text = text
        whose = self._filesTitle() if fromFiles else choices.exam.nodes and choices.exam.title
        Controls.say(ui.whoseLabel, _("Apply corrects {}").format(whose) if whose else "")
        return reason

    def _listExams(self, shown: bool) -> None:
        ui, choices, exams = self.ui, self.widget.choices, Exams.loaded()
        exam, sequence, unchosen = choices.exam, choices.sequence, {"": _("Choose one")}
        titles = {each.nodeId: each.title for each in exams}
        Controls.fillList(ui.examBox, titles if exam.nodes else unchosen | titles, exam.nodeId)
        ui.examBox.visible = ui.examBoxTitle.visible = shown and len(exams) > bool(exam.nodes)
        names = {node.GetID(): node.GetName() for node in exam.series}
        Controls.fillList(ui.sequenceBox, names if sequence else unchosen | names, sequence and sequence.GetID())

    def _filesTitle(self) -> str:
        found = self._inspection
        if not self._inspected:
            return ""
        return (isinstance(found, Inspection) and Exams.titleOf(found.study)) or self._inspected.name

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
        self._inspection, review = result, self.widget.review
        if review and isinstance(result, Inspection) and result.study.uid != review.outputs.correction.exam.study.uid:
            Focus.leaveRun(self.widget.choices)  # a folder can hold several patients
        self.widget.refreshSoon()

    def onSource(self, source: str) -> None:
        choices = self.widget.choices
        if source != choices.source:
            exam = choices.exam
            if {source, choices.source} != {"volumes", "sequence"}:
                Focus.leaveRun(choices)
            choices.startAfresh()
            choices.chosenSource, choices.anchor = source, next(iter(exam.nodes), None)

    def onFiles(self, choice: str, value: Any) -> None:
        choices = self.widget.choices
        if getattr(choices, choice) != value:
            Focus.leaveRun(choices)
            choices.startAfresh()
            setattr(choices, choice, value)

    def onLoadedExam(self) -> None:
        choices, node = self.widget.choices, slicer.mrmlScene.GetNodeByID(Controls.chosen(self.ui.examBox))
        for exam in (exam for exam in Exams.loaded() if node in exam.nodes and exam.key != choices.exam.key):
            Focus.turnToExam(choices, exam)
            self.widget.refresh()
            self.widget.reviewPanel.show()

    def onSequence(self) -> None:
        choices, node = self.widget.choices, slicer.mrmlScene.GetNodeByID(Controls.chosen(self.ui.sequenceBox))
        if node and node is not choices.sequence:
            choices.startAfresh()
            choices.chosenSequence = node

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
