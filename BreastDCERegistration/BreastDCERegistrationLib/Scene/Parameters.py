"""What the user has chosen on the panel, kept in the parameter node so that it is saved with the scene."""

import json
from collections.abc import Hashable, Sequence
from typing import Any

import slicer
from slicer.i18n import tr as _

from breastdce import Settings
from breastdce.facade import InputError, can_be_companion
from BreastDCERegistrationLib.Scene import Exams, Phases
from BreastDCERegistrationLib.Scene.Exams import LoadedExam
from BreastDCERegistrationLib.Scene.Inputs import SceneInput, absolutePaths, inputsFrom
from BreastDCERegistrationLib.Scene.Outputs import Outputs
from BreastDCERegistrationLib.Scene.Phases import Phase
from BreastDCERegistrationLib.Worker.Messages import FileInput

SOURCES = ("volumes", "sequence", "folder", "database")
BASELINES = {"": None, "yes": True, "no": False}


def _text(name: str) -> Any:
    return property(lambda self: self.node.GetParameter(name), lambda self, text: self.node.SetParameter(name, text))


def _reference(role: str) -> Any:
    return property(
        lambda self: self.node.GetNodeReference(role),
        lambda self, node: self.node.SetNodeReferenceID(role, node and node.GetID()),
    )


class Parameters:
    """What is left empty is chosen automatically."""

    anchor = _reference("Exam")  # one node of the loaded exam
    chosenSource, chosenSequence = _text("Source"), _reference("Sequence")
    folder, studyUid = _text("Folder"), _text("StudyUID")
    frames, series, drop, times = _text("Frames"), _text("Series"), _text("Drop"), _text("Times")
    baseline, fillMissing = _text("Baseline"), _text("FillMissing")
    also = _text("Also")  # series numbers or node IDs
    outline, drawnOn = _reference("Outline"), _text("DrawnOn")
    region, regionSegment = _reference("Region"), _text("RegionSegment")
    run, place, placeSegment = _reference("Run"), _reference("Place"), _text("PlaceSegment")

    def __init__(self, node: Any) -> None:
        self.node = node

    @property
    def settings(self) -> Settings:
        return Settings().changed(json.loads(self.node.GetParameter("Settings") or "{}"))

    @settings.setter
    def settings(self, settings: Settings) -> None:
        changes = dict(settings.as_dict().items() - Settings().as_dict().items())
        self.node.SetParameter("Settings", json.dumps(changes, sort_keys=True))

    @property
    def source(self) -> str:
        if self.chosenSource or self.chosenSequence:
            return self.chosenSource or "sequence"
        exam = self.exam
        if not exam.nodes and not self.run and not Phases.loadedVolumes() and Exams.hasDatabaseStudies():
            return "database"
        phases = exam.obviousPhases
        return "sequence" if phases and phases[0].frame is not None else "volumes"

    @property
    def exam(self) -> LoadedExam:
        """The loaded exam that volumes and sequences are chosen from. It is empty if there is none."""
        exams = Exams.loaded()
        nodes = [self.chosenSequence, self.anchor, *self._picked()[:1], self.run]
        keys = [Exams.keyOf(node, exams) for node in nodes if node]
        chosen = next((exam for key in keys for exam in exams if exam.key == key), None)
        return chosen or (None if self.run else Exams.newest(exams)) or LoadedExam(None)

    @property
    def sequence(self) -> Any:
        return self.chosenSequence or self.exam.obviousSeries

    def takes(self, run: Outputs, key: Hashable) -> bool:
        """Whether Apply would take the exam that a run was made from, whose key is given."""
        if self.source == "folder":
            return run.origin.paths == self.folderPaths or (run.node is self.run and not run.origin.paths)
        return key == (self.studyUid if self.source == "database" else self.exam.key)

    @property
    def folderPaths(self) -> list[str]:
        return absolutePaths([self.folder]) if self.folder else []

    def _picked(self) -> list[Any]:
        return [self.node.GetNthNodeReference("Phase", n) for n in range(self.node.GetNumberOfNodeReferences("Phase"))]

    def startAfresh(self) -> None:
        """Forget what belongs to one exam, when another is chosen."""
        self.frames = self.series = self.drop = self.times = self.baseline = self.fillMissing = self.drawnOn = ""
        self.also = ""
        self.region = self.outline = self.chosenSequence = self.anchor = None
        self.node.RemoveNodeReferenceIDs("Phase")

    def phases(self) -> tuple[list[Phase], list[Phase]]:
        """For volumes and sequences: the phases that are ticked, in order, and the others."""
        if self.source == "sequence":
            every = Phases.withBaseline(Phases.ofSeries(self.sequence)) if self.sequence else []
            frames = json.loads(self.frames) if self.frames else [phase.frame for phase in every]
            ticked = [phase for frame in frames for phase in every if phase.frame == frame]
        else:
            exam, volumes = self.exam, Phases.loadedVolumes()
            loose, nodes = Exams.unfiled(volumes), exam.nodes  # a volume of no study may be a phase of any exam
            every = [phase for phase in volumes if phase.volume in nodes or phase in loose]
            ticked = [phase for node in self._picked() for phase in every if phase.volume is node]
            ticked = ticked or Phases.obvious([phase for phase in every if phase.volume in nodes])
        return ticked, [phase for phase in every if phase not in ticked]

    def tick(self, phases: Sequence[Phase]) -> None:
        with slicer.util.NodeModify(self.node):
            self.chosenSource = self.source  # the ticks belong to this input, whatever is loaded later
            if self.source == "sequence":
                self.chosenSequence = self.sequence
                self.frames = json.dumps([phase.frame for phase in phases])
            else:
                self.node.RemoveNodeReferenceIDs("Phase")
                for phase in phases:
                    self.node.AddNodeReferenceID("Phase", phase.volume.GetID())
            self.node.Modified()

    def companions(self) -> list[Any]:
        """For volumes and sequences: the exam's other nodes, which could be aligned too."""
        exam, (ticked, others) = self.exam, self.phases()
        used = {phase.volume for phase in ticked} | {self.sequence if self.source == "sequence" else None}
        loose = [phase for phase in others if phase.frame is None]
        reasons = {phase.volume: phase.exclusion for phase in (*exam.volumes, *loose)}
        reasons |= {node: frames[0].exclusion for node, frames in exam.series.items()}
        return [node for node, reason in reasons.items() if node not in used and can_be_companion(reason)] * bool(
            ticked
        )

    def inputs(self) -> SceneInput | FileInput:
        """Raises `InputError` if there is nothing to correct yet."""
        source, baseline = self.source, BASELINES[self.baseline]
        if source in ("volumes", "sequence"):
            ticked, others = self.phases()
            if not ticked and not others and source == "sequence" and self.exam.nodes:
                raise InputError(_("Choose a sequence, or another source."))
            if not ticked and not others and self.run:
                raise InputError(_("The images that this result was made from are not loaded."))
            if not ticked and not others:
                raise InputError(_("Load a study, or choose another source. To try it out, use Sample Data."))
            also = [node for node in self.companions() if node.GetID() in self.also.split()] if self.also else []
            return SceneInput(ticked, self.sequence if source == "sequence" else None, self.times, baseline, also)
        paths = self.folderPaths if source == "folder" else Exams.databaseFiles(self.studyUid)
        if not paths:
            raise InputError(_("Choose a study's folder.") if source == "folder" else _("Choose a study."))
        reading = {"series": self.series, "drop": self.drop, "fill_missing": bool(self.fillMissing)}
        return inputsFrom(paths, self.times, baseline, self.also.split(), **reading)
