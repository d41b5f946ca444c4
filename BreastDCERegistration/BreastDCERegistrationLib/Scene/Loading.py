"""Handing a run's images to the child process, and turning what comes back into nodes."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import slicer
from slicer.i18n import tr as _

from breastdce import BreastDCEError, Exam
from BreastDCERegistrationLib.Scene import Maps, Styles
from BreastDCERegistrationLib.Scene.Attributes import TIME
from BreastDCERegistrationLib.Scene.Inputs import Index, SceneInput
from BreastDCERegistrationLib.Scene.Outputs import Origin, Outputs
from BreastDCERegistrationLib.Worker.Messages import AFTER, ALSO, BEFORE, SIDES, FileInput, imageFile
from BreastDCERegistrationLib.Worker.Tasks import Status, Steps

MOST_PHASES_SUBTRACTED_AT_ONCE = 8  # in a longer series, a subtraction is made when it is first shown


def load(folder: Path, inputs: SceneInput | FileInput, record: bytes, exam: Exam, start: float) -> Steps[Outputs]:
    """Make all of a run's nodes, or none. Progress runs from `start` to 1."""
    loaded = inputs if isinstance(inputs, SceneInput) else None
    study = loaded.phases[0].studyItem if loaded else 0
    parent = study or slicer.mrmlScene.GetSubjectHierarchyNode().GetSceneItemID()
    outputs = Outputs.create(record, _whose(study, exam, inputs.name), parent)
    try:
        outputs.origin = Origin(exam, inputs.paths if isinstance(inputs, FileInput) else ())
        if loaded:
            outputs.input = loaded.node
        for phase in outputs.phases:
            for _node in _nodesOf(outputs, folder, phase):
                yield Status(start + (1 - start) * phase / len(outputs.phases), _("Loading the results"))
        early = outputs.get(f"{AFTER}{outputs.analysis.timing.early}")  # it comes first, and so sets the window
        for volume in (early, *outputs.nodes(AFTER), *outputs.nodes(BEFORE), *outputs.nodes("Deenhanced")):
            Styles.grey(outputs, volume, "Phase")
        for contrast, result in outputs.correction.contrasts():
            yield Status(1, _("Loading the results"))
            Maps.also(outputs, contrast.name, np.load(imageFile(folder, ALSO, contrast.name)), result.verdict)
        if loaded and loaded.index:
            _addSequence(outputs, loaded.index)
        noteTimes(outputs)
    except BaseException:  # a cancel too
        outputs.remove()
        raise
    outputs.publish()
    return outputs


def _whose(study: int, exam: Exam, inputName: str) -> str:
    """The patient, if the scene names her anyway. Else the code that the report shows, since names are saved."""
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    if patient := study and hierarchy.GetItemAncestorAtLevel(study, "Patient"):
        return hierarchy.GetItemName(patient)
    if exam.study.uid:
        return _("Study #{}").format(exam.study.code)
    return hierarchy.GetItemName(study) if study else inputName or _("Exam")


def _nodesOf(outputs: Outputs, folder: Path, phase: int) -> Iterator[Any]:
    def volume(role: str, name: str, group: str, restsOn: list[int]) -> Any:
        grid, values = outputs.correction.grid, np.load(imageFile(folder, role, phase))
        name = _("phase {phase} {what}").format(phase=phase, what=name)
        return outputs.newVolume(f"{role}{phase}", name, group, values, grid, restsOn)

    kind = outputs.verdicts[phase].kind
    names = {"reference": _("reference"), "still": _("still (unchanged)")}
    yield volume(AFTER, names.get(kind, _("corrected")), _("Corrected"), [phase])
    yield volume(BEFORE, _("as acquired"), _("As acquired"), [])
    if imageFile(folder, "Deenhanced", phase).exists():
        yield volume("Deenhanced", _("de-enhanced"), _("Maps"), [phase])
    yield _transform(outputs, folder, phase)
    if kind != "reference":
        for make in (Maps.consistency, Maps.volumeChange, Maps.enhancement, Maps.arrows):
            make(outputs, phase)
        yield None
    if phase and len(outputs.phases) <= MOST_PHASES_SUBTRACTED_AT_ONCE:
        for side in (AFTER, BEFORE):
            Maps.noData(outputs, side, phase)
            yield Maps.subtraction(outputs, side, phase)


def _transform(outputs: Outputs, folder: Path, phase: int) -> Any:
    name = _("phase {phase} transform").format(phase=phase)
    node = outputs.new("vtkMRMLTransformNode", f"Transform{phase}", name, _("Transforms"), [phase])
    reader = slicer.vtkMRMLTransformStorageNode()  # not in the scene, which must not point at a temporary file
    reader.SetFileName(str(folder / f"Transform{phase}.h5"))
    if not reader.ReadData(node):
        raise BreastDCEError(_("Slicer could not read {name}. Its error log says why.").format(name=node.GetName()))
    node.StorableModified()
    return node


def _addSequence(outputs: Outputs, index: Index) -> None:
    """With the input's index, so that one browser can play both. Its frames share their voxels with the volumes."""
    sequence = outputs.new("vtkMRMLSequenceNode", "Sequence", _("corrected"), _("Corrected"), outputs.phases)
    sequence.SetIndexName(index.name)
    sequence.SetIndexUnit(index.unit)
    sequence.SetIndexType(index.kind)
    for phase, value in zip(outputs.phases, index.values, strict=True):
        volume = outputs.need(f"{AFTER}{phase}")
        frame = sequence.SetDataNodeAtValue(slicer.vtkMRMLScalarVolumeNode(), value)
        frame.CopyContent(volume, False)
        frame.SetName(volume.GetName())
    browser = outputs.new("vtkMRMLSequenceBrowserNode", "Browser", _("browser"))
    browser.SetAndObserveMasterSequenceNodeID(sequence.GetID())
    slicer.modules.sequences.logic().UpdateProxyNodesFromSequences(browser)
    outputs.adopt(browser.GetProxyNode(sequence), "Proxy", _("Corrected"))


def noteTimes(outputs: Outputs) -> None:
    """Put the phase times on the volumes, and on the sequence where Slicer's own importer keeps them."""
    times = outputs.correction.exam.times_s
    for phase in outputs.phases:
        for side in SIDES:
            outputs.need(f"{side}{phase}").SetAttribute(TIME, times and str(times[phase]))
    if (sequence := outputs.sequenceNode) and times:
        sequence.SetAttribute("MultiVolume.FrameLabels", ",".join(map(str, times)))
        sequence.SetAttribute("MultiVolume.FrameIdentifyingDICOMTagName", "Time")
        sequence.SetAttribute("MultiVolume.FrameIdentifyingDICOMTagUnits", "s")


def unload(outputs: Outputs, folder: Path) -> Steps[None]:
    """Write a run's phases for the child, which rebuilds the correction from them."""
    for phase in outputs.phases:
        for side in SIDES:
            np.save(imageFile(folder, side, phase), outputs.values(side, phase))
            yield Status(0.1 * phase / len(outputs.phases), _("Preparing"))
    for contrast, _result in outputs.correction.contrasts():
        np.save(imageFile(folder, ALSO, contrast.name), outputs.values(ALSO, contrast.name))
