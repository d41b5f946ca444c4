"""The Exam section: where the phases come from, which they are, and why the rest was left out."""

from itertools import compress
from typing import Any

import ctk
import slicer
from slicer.i18n import tr as _

from breastdce import BreastDCEError
from breastdce.facade import InputError, Inspection
from BreastDCERegistrationLib.Panel import Controls
from BreastDCERegistrationLib.Panel.State import State
from BreastDCERegistrationLib.Scene import Exams, Phases
from BreastDCERegistrationLib.Scene.Inputs import SceneInput
from BreastDCERegistrationLib.Scene.Parameters import BASELINES, SOURCES
from BreastDCERegistrationLib.Views import Focus
from BreastDCERegistrationLib.Worker.Messages import FileInput
from BreastDCERegistrationLib.Worker.Tasks import Runner


class ExamSection:
    def __init__(self, state: State) -> None:
        self.state, self.ui = state, state.ui
        self.inspector = Runner(lambda status: None, self._onInspected)
        self._inspected: FileInput | None = None
        self._inspection: Inspection | Exception | None = None
        self._studies: dict[str, str] = {}
        self._others: dict[str, str] = {}
        self._selected: int | None = None
        self._installed = state.installed  # at the last inspection: some formats need the packages
        ui = self.ui
        ui.folderEdit.filters = ctk.ctkPathLineEdit.Dirs
        ui.sourceBox.connect("activated(int)", lambda row: self.onSource(SOURCES[row]))
        ui.examBox.connect("activated(int)", self.onLoadedExam)
        ui.sequenceBox.connect("activated(int)", self.onSequence)
        ui.folderEdit.connect("currentPathChanged(QString)", lambda path: self.onFiles("folder", path))
        ui.studyBox.connect("activated(int)", lambda: self.onFiles("studyUid", Controls.chosen(ui.studyBox)))
        ui.seriesEdit.connect("textEdited(QString)", self.onSeries)
        ui.timesEdit.connect("textEdited(QString)", lambda text: setattr(state.parameters, "times", text))
        ui.baselineBox.connect(
            "activated(int)", lambda row: setattr(state.parameters, "baseline", list(BASELINES)[row])
        )
        ui.fillCheck.connect(
            "clicked()", lambda: setattr(state.parameters, "fillMissing", "yes" * ui.fillCheck.checked)
        )
        ui.phaseTable.connect("cellChanged(int,int)", self.onTick)
        ui.alsoTable.connect("cellChanged(int,int)", self.onAlso)
        ui.earlierButton.connect("clicked()", lambda: self.onMove(-1))
        ui.laterButton.connect("clicked()", lambda: self.onMove(1))

    def lookAgain(self) -> None:
        """Files and the DICOM database may have changed while the user was elsewhere."""
        self.inspector.cancel()
        self._inspected, self._inspection, self._studies = None, None, {}

    def refresh(self) -> str:
        """Returns why Apply cannot be pressed, or ""."""
        ui, parameters = self.ui, self.state.parameters
        source = parameters.source
        fromFiles = source in ("folder", "database")
        ui.sourceBox.currentIndex = SOURCES.index(source)
        for name, control in (("sequence", ui.sequenceBox), ("folder", ui.folderEdit), ("database", ui.studyBox)):
            control.visible = source == name
        self._listExams(shown=not fromFiles)
        with Controls.silenced(ui.folderEdit):
            if ui.folderEdit.currentPath != parameters.folder:
                ui.folderEdit.currentPath = parameters.folder
        if source == "database":
            self._studies = self._studies or Exams.databaseStudies()
            Controls.fillList(ui.studyBox, {"": _("Choose one")} | self._studies, parameters.studyUid)
        ui.seriesEdit.visible = ui.seriesEditTitle.visible = ui.fillCheck.visible = fromFiles
        ui.baselineBox.currentIndex = list(BASELINES).index(parameters.baseline)
        ui.fillCheck.checked = bool(parameters.fillMissing)
        reason = self._refreshFiles() if fromFiles else self._refreshLoaded()
        self._listOthers(fromFiles, reason)
        ui.orderBox.visible = not fromFiles and ui.phaseTable.rowCount > 1
        for edit, text in ((ui.seriesEdit, parameters.series), (ui.timesEdit, parameters.times)):
            if edit.text != text:
                edit.text = text
        whose = self._filesTitle() if fromFiles else parameters.exam.nodes and parameters.exam.title
        Controls.say(ui.whoseLabel, _("Apply corrects {}").format(whose) if whose else "")
        return reason

    def _listExams(self, shown: bool) -> None:
        ui, parameters, exams = self.ui, self.state.parameters, Exams.loaded()
        exam, sequence, unchosen = parameters.exam, parameters.sequence, {"": _("Choose one")}
        titles = {each.nodeId: each.title for each in exams}
        Controls.fillList(ui.examBox, titles if exam.nodes else unchosen | titles, exam.nodeId)
        ui.examBox.visible = ui.examBoxTitle.visible = shown and len(exams) > bool(exam.nodes)
        names = {node.GetID(): node.GetName() for node in exam.series}
        Controls.fillList(ui.sequenceBox, names if sequence else unchosen | names, sequence and sequence.GetID())

    def _listOthers(self, fromFiles: bool, reason: str) -> None:
        parameters, found = self.state.parameters, self._inspection
        if fromFiles:
            self._others = found.others if self._inspected and isinstance(found, Inspection) else {}
        else:
            self._others = (
                {} if reason and not parameters.also else {n.GetID(): n.GetName() for n in parameters.companions()}
            )
        ticks = [key in parameters.also.split() for key in self._others]
        Controls.fillTable(self.ui.alsoTable, [[label] for label in self._others.values()], ticks)

    def onAlso(self) -> None:
        self.state.parameters.also = " ".join(compress(self._others, Controls.ticks(self.ui.alsoTable)))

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
        Controls.say(self.ui.examNotes, *notes)
        Controls.say(self.ui.leftOutLabel, "\n".join(leftOut))
        self.ui.leftOutSection.visible = bool(leftOut)

    def _refreshLoaded(self) -> str:
        parameters, reason, times, notes = self.state.parameters, "", None, []
        ticked: list[Phases.Phase] = []
        others: list[Phases.Phase] = []
        self.inspector.cancel()
        self._inspected = None
        try:
            ticked, others = parameters.phases()
            loaded = parameters.inputs()
            assert isinstance(loaded, SceneInput)
            times, notes = loaded.timesS, loaded.notes
        except InputError as error:
            reason = error.message
        rows = [(times[row] if times else None, phase.name, True) for row, phase in enumerate(ticked)]
        leftOut = [f"{phase.name}: {phase.exclusion or _('not like the ticked phases')}" for phase in others]
        self._show(
            rows + [(None, phase.name, False) for phase in others], notes, leftOut * (parameters.source == "volumes")
        )
        return reason

    def _refreshFiles(self) -> str:
        try:
            files = self.state.parameters.inputs()
        except InputError as error:
            self._inspected = None
            self.inspector.cancel()
            self._show([], [], [])
            return error.message
        assert isinstance(files, FileInput)
        if files != self._inspected or self._installed != self.state.installed:
            self._installed = self.state.installed
            if not self._inspected or files.paths != self._inspected.paths:
                self._show([], [], [])
            self._inspected, self._inspection = files, None
            self.inspector.start(self.state.logic.inspecting(files), self._onInspected)
        found = self._inspection
        if not isinstance(found, Inspection):
            return _("Reading the headers...") if found is None else getattr(found, "message", str(found))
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
        self._inspection, review = result, self.state.review
        if review and isinstance(result, Inspection) and result.study.uid != review.outputs.correction.exam.study.uid:
            Focus.leaveRun(self.state.parameters)  # a folder can hold several patients
        self.state.refreshSoon()

    def onSource(self, source: str) -> None:
        parameters = self.state.parameters
        if source != parameters.source:
            exam = parameters.exam
            if {source, parameters.source} != {"volumes", "sequence"}:
                Focus.leaveRun(parameters)
            parameters.startAfresh()
            parameters.chosenSource, parameters.anchor = source, next(iter(exam.nodes), None)

    def onFiles(self, choice: str, value: Any) -> None:
        parameters = self.state.parameters
        if getattr(parameters, choice) != value:
            parameters.chosenSource = parameters.source
            Focus.leaveRun(parameters)
            parameters.startAfresh()
            setattr(parameters, choice, value)

    def onLoadedExam(self) -> None:
        parameters, node = self.state.parameters, slicer.mrmlScene.GetNodeByID(Controls.chosen(self.ui.examBox))
        for exam in (exam for exam in Exams.loaded() if node in exam.nodes and exam.key != parameters.exam.key):
            Focus.turnToExam(parameters, exam)
            self.state.show()

    def onSequence(self) -> None:
        parameters, node = self.state.parameters, slicer.mrmlScene.GetNodeByID(Controls.chosen(self.ui.sequenceBox))
        if node and node is not parameters.sequence:
            parameters.startAfresh()
            parameters.chosenSequence = node

    def onSeries(self, text: str) -> None:
        self.state.parameters.series, self.state.parameters.drop = text, ""

    def onTick(self, row: int) -> None:
        parameters, ticks = self.state.parameters, Controls.ticks(self.ui.phaseTable)
        if parameters.source in ("folder", "database"):
            parameters.drop = ",".join(str(phase) for phase, ticked in enumerate(ticks) if not ticked)
            return
        ticked, others = parameters.phases()
        chosen = [phase for phase, tick in zip(ticked + others, ticks, strict=False) if tick]
        parameters.tick(Phases.inTimeOrder(chosen) if ticked == Phases.inTimeOrder(ticked) else chosen)

    def onMove(self, step: int) -> None:
        ticked, row = self.state.parameters.phases()[0], self.ui.phaseTable.currentRow()
        if min(row, row + step) >= 0 and max(row, row + step) < len(ticked):
            ticked.insert(row + step, ticked.pop(row))
            self._selected = row + step
            self.state.parameters.tick(ticked)
