"""The exams in the scene: which volumes, sequences and results belong together, and whose they are."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import slicer
from slicer.i18n import tr as _

from breastdce.facade import Study, date_of
from BreastDCERegistrationLib.Scene import Nodes, Phases
from BreastDCERegistrationLib.Scene.Outputs import Outputs
from BreastDCERegistrationLib.Scene.Phases import Phase


@dataclass(frozen=True)
class LoadedExam:
    """A study; or, of what belongs to none, a sequence or a set of like volumes."""

    key: Hashable  # the study's UID, its subject hierarchy item, or else the exam's first node
    volumes: list[Phase] = field(default_factory=list)
    series: dict[Any, list[Phase]] = field(default_factory=dict)  # the frames of each sequence or multi-volume

    @property
    def phases(self) -> list[Phase]:
        return [*self.volumes, *(frame for frames in self.series.values() for frame in frames)]

    @property
    def nodes(self) -> list[Any]:
        return [*(phase.volume for phase in self.volumes), *self.series]

    @property
    def nodeId(self) -> str:
        return self.nodes[0].GetID() if self.nodes else ""

    @property
    def obviousSeries(self) -> Any:
        """The longest sequence or multi-volume that is not derived, or None."""
        lengths = {node: sum(not frame.exclusion for frame in frames) for node, frames in self.series.items()}
        return max((node for node in reversed(lengths) if lengths[node] > 1), key=lengths.__getitem__, default=None)

    @property
    def obviousPhases(self) -> list[Phase]:
        """The frames of `obviousSeries`, unless more volumes than that are alike."""
        return max(self.series.get(self.obviousSeries, []), Phases.obvious(self.volumes), key=len)

    @property
    def title(self) -> str:
        first = (self.obviousPhases or self.phases)[0]
        name = (first.owner if first.frame is None else self.obviousSeries or next(iter(self.series))).GetName()
        whose = next(filter(None, (titleOf(phase.study) for phase in self.phases)), "") or _itemTitle(first.studyItem)
        return whose or ", ".join(filter(None, [name, _folder(first)[-1]]))


def titleOf(study: Study) -> str:
    """Empty if the patient is not known."""
    patient = [study.patient_name, study.patient_id and _("ID {}").format(study.patient_id)]
    return ", ".join(filter(None, [*patient, study.date])) if any(patient) else ""


def _itemTitle(study: int) -> str:
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    patient = study and hierarchy.GetItemAncestorAtLevel(study, "Patient")
    return ", ".join(hierarchy.GetItemName(item) for item in (patient, study) if item)


def studyKey(node: Any) -> Hashable:
    """That of the study under which a node stands in the subject hierarchy, or 0."""
    study = Phases.studyItemOf(node)
    return study and (slicer.mrmlScene.GetSubjectHierarchyNode().GetItemUID(study, "DICOM") or study)


def loaded() -> list[LoadedExam]:
    """In the order of loading."""
    exams: dict[Hashable, LoadedExam] = {}
    volumes = Phases.loadedVolumes()
    for phase in volumes:
        if key := phase.study.uid or studyKey(phase.owner):
            exams.setdefault(key, LoadedExam(key)).volumes.append(phase)
    for members in _likeSets([phase for phase in unfiled(volumes) if not phase.exclusion]):
        exams[members[0].volume] = LoadedExam(members[0].volume, members)
    for node in Phases.loadedSeries():
        if frames := Phases.ofSeries(node):
            key = frames[0].study.uid or studyKey(frames[0].owner) or node
            exams.setdefault(key, LoadedExam(key)).series[node] = frames
    order = slicer.util.getNodesByClass("vtkMRMLStorableNode")
    return sorted(exams.values(), key=lambda exam: min(map(order.index, exam.nodes)))


def unfiled(volumes: Sequence[Phase]) -> list[Phase]:
    """Those that belong to no study."""
    return [phase for phase in volumes if not phase.study.uid and not phase.studyItem]


def _likeSets(volumes: Sequence[Phase]) -> list[list[Phase]]:
    """Volumes on one grid. Converted exams often share a grid, so several folders that each hold a set stay apart."""
    byGrid: dict[tuple, list[Phase]] = defaultdict(list)
    for phase in volumes:
        grid = Nodes.gridOf(phase.volume)
        byGrid[grid.shape, *np.round(grid.origin_lps)].append(phase)
    sets = []
    for members in byGrid.values():
        byFolder: dict[tuple, list[Phase]] = defaultdict(list)
        for phase in members:
            byFolder[_folder(phase)].append(phase)
        apart = [each for each in byFolder.values() if len(each) > 1]
        sets += apart if len(apart) > 1 else [members]
    return [members for members in sets if len(members) > 1]


def _folder(phase: Phase) -> tuple[str, ...]:
    """The parts of the path that a volume was loaded from, or `("",)`."""
    storage = phase.owner and phase.owner.GetStorageNode()
    return Path((storage and storage.GetFileName()) or "").parent.parts or ("",)


def newest(exams: Sequence[LoadedExam]) -> LoadedExam | None:
    """The last that has phases. Sets that belong to no study may be parts of one exam, so the largest stands for it."""
    usable = [exam for exam in exams if exam.obviousPhases] or exams
    if usable and usable[-1].key in usable[-1].nodes:
        return max((each for each in reversed(usable) if each.key in each.nodes), key=lambda e: len(e.obviousPhases))
    return usable[-1] if usable else None


def keyOf(node: Any, exams: Sequence[LoadedExam]) -> Hashable:
    """The key of the exam that a loaded node or a run belongs to. A run whose input is gone may be its own exam."""
    if node.IsA("vtkMRMLScriptedModuleNode"):
        run = Outputs(node)
        key = run.correction.exam.study.uid or studyKey(run.need("Record"))
        return key or (run.input and keyOf(run.input, exams)) or tuple(run.origin.paths) or node
    return next((exam.key for exam in exams if node in exam.nodes), None) or studyKey(node)


def patientOf(run: Outputs, exams: Sequence[LoadedExam]) -> str:
    """Whose a result is, as far as the running Slicer knows. The result itself does not say."""
    key = keyOf(run.node, exams)
    known = run.origin.exam and titleOf(run.origin.exam.study)
    return known or next((exam.title for exam in exams if exam.key == key), "") or databaseTitle(str(key))


def hasDatabaseStudies() -> bool:
    database = Phases.openDatabase()
    return bool(database and database.patients())


def databaseStudies() -> dict[str, str]:
    """A title for each study in Slicer's DICOM database, by its UID."""
    database, titles = Phases.openDatabase(), {}
    for patient in database.patients() if database else ():
        for study in database.studiesForPatient(patient):
            titles[study] = ", ".join(
                filter(None, [databaseTitle(study), database.fieldForStudy("StudyDescription", study)])
            )
    return titles


def databaseTitle(studyUid: str) -> str:
    """Empty if the database lacks that study."""
    database = Phases.openDatabase()
    if not (patient := database and database.patientForStudy(studyUid)):
        return ""
    name = " ".join(database.nameForPatient(patient).replace("^", " ").split())
    date = date_of(database.fieldForStudy("StudyDate", studyUid).replace("-", ""))
    return titleOf(
        Study(studyUid, date.isoformat() if date else "", name, database.fieldForPatient("PatientID", patient))
    )


def databaseFiles(studyUid: str) -> list[str]:
    database = Phases.openDatabase()
    series = database.seriesForStudy(studyUid) if studyUid and database else ()
    return [file for each in series for file in database.filesForSeries(each)]
