"""What the user has chosen on the panel, kept in the parameter node so that it is saved with the scene."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

import slicer
from slicer.i18n import tr as _

from breastdce.errors import InputError
from breastdce.settings import Settings
from BreastDCERegistrationLib import Phases
from BreastDCERegistrationLib.Inputs import Files, Loaded, inputsFrom
from BreastDCERegistrationLib.Phases import Phase

SOURCES = ("volumes", "sequence", "folder", "database")
BASELINES = {"": None, "yes": True, "no": False}


def _text(name: str) -> Any:
    return property(lambda self: self.node.GetParameter(name), lambda self, text: self.node.SetParameter(name, text))


def _reference(role: str) -> Any:
    return property(
        lambda self: self.node.GetNodeReference(role),
        lambda self, node: self.node.SetNodeReferenceID(role, node and node.GetID()),
    )


class Choices:
    """What is left empty is chosen automatically."""

    chosenSource, chosenSequence = _text("Source"), _reference("Sequence")
    folder, studyUid = _text("Folder"), _text("StudyUID")
    frames, series, drop, times = _text("Frames"), _text("Series"), _text("Drop"), _text("Times")
    baseline, fillMissing = _text("Baseline"), _text("FillMissing")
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
        volumes = Phases.obvious(Phases.loadedVolumes())
        return "sequence" if self.sequence and len(Phases.ofSeries(self.sequence)) >= len(volumes) else "volumes"

    @property
    def sequence(self) -> Any:
        return self.chosenSequence or Phases.obviousSeries()

    def startAfresh(self) -> None:
        """Forget what belongs to one exam, when another is chosen."""
        self.frames = self.series = self.drop = self.times = self.baseline = self.fillMissing = ""
        self.region = None
        self.node.RemoveNodeReferenceIDs("Phase")

    def phases(self) -> tuple[list[Phase], list[Phase]]:
        """For volumes and sequences: the phases that are ticked, in order, and the others."""
        if self.source == "sequence":
            every = Phases.withBaseline(Phases.ofSeries(self.sequence)) if self.sequence else []
            frames = json.loads(self.frames) if self.frames else [phase.frame for phase in every]
            ticked = [phase for frame in frames for phase in every if phase.frame == frame]
        else:
            every = Phases.loadedVolumes()
            picked = [
                self.node.GetNthNodeReference("Phase", n) for n in range(self.node.GetNumberOfNodeReferences("Phase"))
            ]
            ticked = [phase for node in picked for phase in every if phase.volume is node] or Phases.obvious(every)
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

    def inputs(self) -> Loaded | Files:
        """Raises `InputError` if there is nothing to correct yet."""
        source, baseline = self.source, BASELINES[self.baseline]
        if source in ("volumes", "sequence"):
            ticked, others = self.phases()
            if not ticked and not others:
                raise InputError(_("Load a study, or choose another source. To try it out, use Sample Data."))
            return Loaded(ticked, self.sequence if source == "sequence" else None, self.times, baseline)
        paths = [self.folder] if source == "folder" else self._studyFiles()
        if not any(paths):
            raise InputError(_("Choose a study's folder.") if source == "folder" else _("Choose a study."))
        reading = {"series": self.series, "drop": self.drop, "fill_missing": bool(self.fillMissing)}
        return inputsFrom(paths, self.times, baseline, **reading)

    def _studyFiles(self) -> list[str]:
        database = Phases.openDatabase()
        series = database.seriesForStudy(self.studyUid) if self.studyUid and database else ()
        return [file for each in series for file in database.filesForSeries(each)]


def databaseStudies() -> dict[str, str]:
    """A title for each study in Slicer's DICOM database, by its UID."""
    database, titles = Phases.openDatabase(), {}
    for patient in database.patients() if database else ():
        for study in database.studiesForPatient(patient):
            facts = [database.fieldForStudy(field, study) for field in ("StudyDate", "StudyDescription")]
            titles[study] = ", ".join(
                filter(None, [database.nameForPatient(patient).replace("^", " ").strip(), *facts])
            )
    return titles
