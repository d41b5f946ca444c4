"""The two kinds of input: phases that are loaded in the scene, and files that the engine reads."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import slicer
from slicer.i18n import tr as _

from breastdce import Exam
from breastdce.facade import (
    Companion,
    Grid,
    InputError,
    Listed,
    Study,
    check_phase_count,
    named_contrast,
    phase_rules,
    presumed_baseline,
    series_and_paths,
    typed_times,
)
from BreastDCERegistrationLib.Scene import Nodes, Phases
from BreastDCERegistrationLib.Scene.Phases import Phase
from BreastDCERegistrationLib.Worker.Messages import FileInput, SentExam, imageFile
from BreastDCERegistrationLib.Worker.Tasks import Status, Steps

MOST_NAMED = 8


class Index(NamedTuple):
    """How a sequence counts its frames."""

    name: str
    unit: str
    kind: int
    values: list[str]


class SceneInput:
    """Phases in the order given. Making one checks them, and raises `InputError` with the reason."""

    def __init__(
        self,
        phases: Sequence[Phase],
        series: Any = None,
        times: Listed = None,
        hasBaseline: bool | None = None,
        also: Sequence[Any] = (),
    ) -> None:
        if len(phases) < 2:
            raise InputError(_("Tick at least two phases: the one before contrast, and one or more after it."))
        if len({(phase.volume, phase.frame) for phase in phases}) < len(phases):
            raise InputError(_("A volume is given twice. Give each phase once."))
        check_phase_count(len(phases))
        self._also = {node.GetName(): _imagesOf(node) for node in also}
        _checkOneStudy([*phases, *(images[0] for images in self._also.values())])
        self.phases, self.series, self.notes = list(phases), series, []
        self.timesS = typed_times(times, len(phases)) or phase_rules.plausible_times([phase.timeS for phase in phases])
        if self.timesS is None:
            known = None not in [phase.timeS for phase in phases] and Phases.inTimeOrder(phases) != self.phases
            self.notes.append(
                _("This is not the order in which the phases were acquired, so their times are not used.")
                if known
                else _("The times are unknown. Check the order, and type the times in to get a true time axis.")
            )
        self.notes += [_("{} is {}.").format(phase.name, phase.exclusion) for phase in phases if phase.exclusion]
        self._passedOver = Phases.passedOver(phases) if series is None or phases[0].study.uid else []
        if self._passedOver:
            others = ", ".join(phase.name for phase in self._passedOver[:MOST_NAMED])
            self.notes.append(_("These could be phases too, but are not ticked: {}.").format(others))
        titles = [phase.title for phase in phases]
        self._stated = hasBaseline
        self._presumed = presumed_baseline(phase_rules.is_after_contrast(titles[0], titles), bool(phases[0].frame))
        if hasBaseline is None and self._presumed is False:
            self.notes.append(_("By its name the first phase is after contrast, so enhancement is not measured."))
        self.index, self.node = self._index(), series or phases[0].volume
        self.name = self.node.GetName()

    def _index(self) -> Index | None:
        if self.series is None:
            return None
        frames, sequence = [phase.frame for phase in self.phases if phase.frame is not None], self.series
        if sequence.IsA("vtkMRMLSequenceNode") and len(frames) == len(self.phases) and frames == sorted(frames):
            values = list(map(sequence.GetNthIndexValue, frames))
            return Index(sequence.GetIndexName(), sequence.GetIndexUnit(), sequence.GetIndexType(), values)
        name, unit = ("time", "s") if self.timesS else ("frame", "")
        return Index(
            name, unit, slicer.vtkMRMLSequenceNode.NumericIndex, list(map(str, self.timesS or range(len(self.phases))))
        )

    def send(self, folder: Path) -> Steps[SentExam]:
        """Write the phases, as they lie in the world, for the child."""
        grids, companions = [], []
        for number, phase in enumerate(self.phases):
            yield Status(0.05 * number / len(self.phases), _("Preparing"))
            grids.append(_saved(phase, imageFile(folder, "Input", number)))
        for number, (name, images) in enumerate(self._also.items()):
            grid, *_rest = (_saved(each, imageFile(folder, f"Input{number}-", n)) for n, each in enumerate(images))
            contrast = named_contrast(images[0].source.description or name)
            companions.append((Companion((), [contrast] * len(images)), grid))
        study = next((phase.study for phase in self.phases if phase.study.uid), Study())
        others = [phase.source.description or "a loaded volume" for phase in self._passedOver[:MOST_NAMED]]
        notes = [f"Left out, though it could have been a phase: {', '.join(others)}."] * bool(others)
        exam = Exam([], self.timesS, study, tuple(phase.source for phase in self.phases), notes)  # with no node names
        files = [list(phase.files()) for phase in self.phases]
        return SentExam(exam, grids, files if all(files) else [], self._stated, self._presumed, companions)


def _imagesOf(node: Any) -> list[Phase]:
    if isinstance(node, slicer.vtkMRMLNode) and any(map(node.IsA, Phases.SERIES_KINDS)):
        return Phases.ofSeries(node)
    if isinstance(node, slicer.vtkMRMLNode) and Phases.isPlainVolume(node):
        return Phases.ofVolumes([node])
    raise InputError(_("With loaded phases, each other image is a scalar volume, a sequence or a multi-volume."))


def _saved(phase: Phase, path: Path) -> Grid:
    component = (phase.frame or 0) if phase.volume.IsA("vtkMRMLMultiVolumeNode") else 0
    grid, values = Nodes.inWorld(phase.volume, phase.owner and phase.owner.GetParentTransformNode(), component)
    np.save(path, values)
    return grid


def absolutePaths(paths: Sequence[str | os.PathLike[str]]) -> list[str]:
    return [str(Path(path).expanduser().absolute()) for path in paths]


def inputsFrom(
    given: Any, times: Listed = None, hasBaseline: bool | None = None, also: Any = (), **reading: Any
) -> SceneInput | FileInput:
    """From a list of volumes, a sequence or its proxy, a multi-volume, or one or more paths."""
    items = list(given) if isinstance(given, list | tuple) else [given]
    if items and all(isinstance(item, str | os.PathLike) for item in items):
        series, files = series_and_paths(also)
        also = [*series, *absolutePaths(files)]
        return FileInput(absolutePaths(items), times_s=times, has_baseline=hasBaseline, also=also, **reading)
    if reading:
        raise InputError(
            _("{} is for files. With nodes, give only the phases that you want.").format(", ".join(reading))
        )
    if not all(isinstance(item, slicer.vtkMRMLNode) for item in items):
        raise InputError(_("Give a list of volume nodes, a sequence node, a multi-volume node, or a study's path."))
    if len(items) == 1:
        browser = slicer.modules.sequences.logic().GetFirstBrowserNodeForProxyNode(items[0])
        series = browser.GetSequenceNode(items[0]) if browser else items[0]
        if any(map(series.IsA, Phases.SERIES_KINDS)):
            return SceneInput(Phases.withBaseline(Phases.ofSeries(series)), series, times, hasBaseline, also)
    for item in items:
        if not Phases.isPlainVolume(item):
            raise InputError(_("{} is empty or is no scalar volume. Give one for each phase.").format(item.GetName()))
    return SceneInput(Phases.ofVolumes(items), None, times, hasBaseline, also)


def _checkOneStudy(phases: Sequence[Phase]) -> None:
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    studies = [phase.studyItem for phase in phases]
    patients = [study and hierarchy.GetItemAncestorAtLevel(study, "Patient") for study in studies]
    for what, identities in (
        (_("patients"), [phase.study.patient_id for phase in phases]),
        (_("patients"), patients),
        (_("studies"), [phase.study.uid for phase in phases]),
        (_("studies"), studies),
    ):
        examples = {identity: phase.name for identity, phase in zip(identities, phases, strict=True) if identity}
        if len(examples) > 1:
            message = _("{1} and {2} belong to different {0}. Choose the phases of one exam.")
            raise InputError(message.format(what, *examples.values()))
