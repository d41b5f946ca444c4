"""The results of one run. All of it lives in the scene, so a saved scene reopens with it."""

from __future__ import annotations

import base64
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import slicer
from slicer.i18n import tr as _

from breastdce import Exam, Settings
from breastdce.analysis import Analysis, Selection
from breastdce.facade import Correction, Grid, InputError, Record, Verdict, packed, unpacked
from BreastDCERegistrationLib.Scene import Nodes
from BreastDCERegistrationLib.Scene.Attributes import CAPTION, OURS, WARNING
from BreastDCERegistrationLib.Worker.Messages import AFTER, ALSO, BEFORE, EARLIER

INPUT = "Input"  # the one role whose node is the user's


class Origin(NamedTuple):
    """Where a run came from. This names the patient, so it stays in memory and is never saved."""

    exam: Exam | None = None  # without its images
    paths: Sequence[str] = ()


class Outputs:
    """A run's nodes, found by their role, and the engine's record of it. Phases count from 0, the baseline."""

    def __init__(self, node: Any) -> None:
        self.node = node

    @classmethod
    def create(cls, packedRecord: bytes, name: str, parentItem: int) -> Outputs:
        """A run with nothing but its record, with its folder under `parentItem` of the subject hierarchy."""
        outputs = cls(slicer.mrmlScene.AddNewNodeByClass("vtkMRMLScriptedModuleNode"))
        hierarchy, correction = slicer.mrmlScene.GetSubjectHierarchyNode(), unpacked(packedRecord).correction
        method, taken = correction.settings.method, {run.node.GetName() for run in cls.inScene()}
        stem = " ".join(filter(None, [name, correction.exam.study.date, method * (method != Settings().method)]))
        numbered = (stem + f" ({number})" * (number > 1) for number in itertools.count(1))
        outputs.node.SetName(next(each for each in numbered if each not in taken))
        record = outputs.new("vtkMRMLTextNode", "Record", _("record"))
        record.SetForceCreateStorageNode(record.CreateStorageNodeAlways)
        outputs.packedRecord = packedRecord
        folder = hierarchy.CreateFolderItem(parentItem, outputs.node.GetName())
        hierarchy.SetItemAttribute(folder, OURS, "1")
        hierarchy.CreateItem(folder, record)
        return outputs

    def publish(self) -> None:
        """Let `inScene` find the run, now that it is whole."""
        self.node.SetAttribute(OURS, "Run")

    @classmethod
    def inScene(cls) -> list[Outputs]:
        nodes = slicer.util.getNodesByClass("vtkMRMLScriptedModuleNode")
        return [cls(node) for node in nodes if node.GetAttribute(OURS) and node.GetNodeReference("Record")]

    @property
    def title(self) -> str:
        """The name of the run's folder, so that the user can change it in the one place where it is kept."""
        hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
        return hierarchy.GetItemName(self.folderItem) if self._hasOwnFolder() else self.node.GetName()

    @property
    def input(self) -> Any:
        """The volume or sequence that the run was made from, if that is in the scene."""
        return self.get(INPUT)

    @input.setter
    def input(self, node: Any) -> None:
        self.node.SetNodeReferenceID(INPUT, node.GetID())

    @property
    def origin(self) -> Origin:
        return getattr(self.node, "breastDceOrigin", Origin())

    @origin.setter
    def origin(self, origin: Origin) -> None:
        self.node.breastDceOrigin = origin  # a Python attribute, which lives as long as the node

    # The engine's objects

    @property
    def packedRecord(self) -> bytes:
        return base64.b64decode(self.need("Record").GetText())

    @packedRecord.setter
    def packedRecord(self, content: bytes) -> None:
        self.need("Record").SetText(base64.b64encode(content).decode())

    @property
    def record(self) -> Record:
        text = self.need("Record")
        if getattr(text, "breastDceRecord", [0])[0] != text.GetMTime():
            text.breastDceRecord = text.GetMTime(), unpacked(self.packedRecord)
        return text.breastDceRecord[1]

    @record.setter
    def record(self, record: Record) -> None:
        self.packedRecord = packed(record)
        self.need("Record").breastDceRecord = self.need("Record").GetMTime(), record

    @property
    def correction(self) -> Correction:
        """Motion, verdicts, times and settings. Its exams hold no images: those are the nodes."""
        return self.record.correction

    @property
    def analysis(self) -> Analysis:
        assert self.record.analysis
        return self.record.analysis

    @property
    def verdicts(self) -> list[Verdict]:
        """One for each phase, the baseline included."""
        return self.correction.verdicts

    @property
    def isFromDicom(self) -> bool:
        return bool(self.correction.original.dicom or self.correction.original.study.uid)

    @property
    def phases(self) -> range:
        return range(len(self.correction.phases))

    def unreliable(self, phases: Iterable[int]) -> list[int]:
        verdicts = self.verdicts
        return [phase for phase in sorted(set(phases)) if verdicts[phase].kind == "unreliable"]

    def values(self, side: str, phase: int | str) -> np.ndarray:
        """The voxels of a phase before or after correction, or of another image: the node's own, not a copy."""
        volume = self.need(f"{side}{phase}")
        if volume.GetImageData() is None or not Nodes.gridOf(volume).matches(self.correction.grid):
            raise InputError(_("{name} has been changed. Press Apply again.").format(name=volume.GetName()))
        return slicer.util.arrayFromVolume(volume)

    def masked(self, side: str, phase: int) -> tuple[np.ndarray, np.ndarray | None]:
        return self.values(side, phase), self.valid(side, phase)

    def valid(self, side: str, *phases: int) -> np.ndarray | None:
        """Where all of `phases` hold data, or None for everywhere."""
        record, grid = self.record, self.correction.grid
        each = record.acquired_valid if side == BEFORE else [phase.packed_valid for phase in record.correction.phases]
        masks = [bits for phase in phases if (bits := each[phase]) is not None]
        valid = grid.unpacked(np.bitwise_and.reduce(masks)) if masks else None
        return None if valid is None or valid.all() else valid

    def around(self, voxels: Selection) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each corrected phase in the box of a few voxels, and where it has data. No whole mask is unpacked."""
        flat = np.ravel_multi_index(tuple(np.mgrid[voxels.box]), self.correction.grid.shape)
        for index, phase in enumerate(self.correction.phases):
            yield self.values(AFTER, index)[voxels.box], (phase.packed_valid[flat // 8] >> (7 - flat % 8)) % 2 == 1

    @property
    def alsoNodes(self) -> dict[str, Any]:
        """T2, diffusion and the like by their names, and after a comparison the subtraction of the "Earlier" visit."""
        names = [*(contrast.name for contrast, _result in self.correction.contrasts()), EARLIER]
        return {name: node for name in names if (node := self.get(ALSO + name))}

    # Nodes, with one in each list for each phase after the baseline

    @property
    def baselineNode(self) -> Any:
        return self.get(f"{AFTER}0")

    @property
    def correctedNodes(self) -> list[Any]:
        return self._later(AFTER)

    @property
    def transformNodes(self) -> list[Any]:
        """Under its transform, an acquired phase lines up with the reference."""
        return self._later("Transform")

    @property
    def consistencyNodes(self) -> list[Any]:
        """None for the reference, if that is a later phase."""
        return self._later("Consistency")

    @property
    def sequenceNode(self) -> Any:
        """All corrected phases, if the input was a sequence or a multi-volume."""
        return self.get("Sequence")

    def _later(self, role: str) -> list[Any]:
        return [self.get(f"{role}{phase}") for phase in self.phases[1:]]

    def get(self, role: str) -> Any:
        return self.node.GetNodeReference(role)

    def need(self, role: str) -> Any:
        if node := self.get(role):
            return node
        raise InputError(_("A part of this result has been deleted from the scene. Press Apply again."))

    def nodes(self, prefix: str = "") -> list[Any]:
        """Those whose role starts with `prefix`."""
        roles = map(self.node.GetNthNodeReferenceRole, range(self.node.GetNumberOfNodeReferenceRoles()))
        return [node for role in roles if role != INPUT and role.startswith(prefix) and (node := self.get(role))]

    def new(self, kind: str, role: str, name: str, folder: str = "", restsOn: Iterable[int] = ()) -> Any:
        """The node for `role`, made if need be. It is marked if one of the phases that it `restsOn` is unreliable."""
        doubts = self.unreliable(restsOn) if restsOn else []
        name = f"{self.node.GetName()} {name}" + (" (unreliable)" if doubts else "")
        node = self.get(role)
        if node is None:
            node = slicer.mrmlScene.CreateNodeByClass(kind)
            node.UnRegister(None)
            node.SetName(name)
            slicer.mrmlScene.AddNode(node)
            if node.IsA("vtkMRMLMarkupsNode") or node.IsA("vtkMRMLModelNode") or node.IsA("vtkMRMLSegmentationNode"):
                node.CreateDefaultDisplayNodes()  # the Data module logs an error if it lists one that has none
            self.adopt(node, role, folder)
        node.SetName(name)
        warning = _("UNRELIABLE: the correction of phase {phases} failed").format(phases=", ".join(map(str, doubts)))
        node.SetAttribute(WARNING, warning if doubts else None)
        return node

    def adopt(self, node: Any, role: str, folder: str) -> None:
        node.SetAttribute(OURS, "1")
        self.node.SetNodeReferenceID(role, node.GetID())
        if folder:
            slicer.mrmlScene.GetSubjectHierarchyNode().CreateItem(self._subfolderItem(folder), node)

    def newVolume(
        self, role: str, name: str, folder: str, values: np.ndarray, grid: Grid, restsOn: Iterable[int] = ()
    ) -> Any:
        """A label map if `role` starts with "Labels", else a scalar volume. Its name is also its caption in a view."""
        kind = "vtkMRMLLabelMapVolumeNode" if role.startswith("Labels") else "vtkMRMLScalarVolumeNode"
        volume = self.new(kind, role, name, folder, restsOn)
        volume.SetAttribute(CAPTION, name[:1].upper() + name[1:])
        volume.CreateDefaultDisplayNodes()
        if volume.GetClassName() == "vtkMRMLScalarVolumeNode":
            volume.GetDisplayNode().AutoWindowLevelOff()  # before it has voxels, to save making their histogram
        Nodes.fill(volume, values, grid)
        return volume

    def _hasOwnFolder(self) -> bool:
        """The user may have moved the record elsewhere."""
        return bool(slicer.mrmlScene.GetSubjectHierarchyNode().GetItemAttribute(self.folderItem, OURS))

    @property
    def folderItem(self) -> int:
        hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
        return hierarchy.GetItemParent(hierarchy.GetItemByDataNode(self.need("Record")))

    def _subfolderItem(self, name: str) -> int:
        hierarchy, run = slicer.mrmlScene.GetSubjectHierarchyNode(), self.folderItem
        item = hierarchy.GetItemChildWithName(run, name)
        if not item:
            item = hierarchy.CreateFolderItem(run, name)
            hierarchy.SetItemExpanded(item, False)
        return item

    def discard(self, prefix: str) -> None:
        """Remove the nodes whose role starts with `prefix`, with their display and storage nodes."""
        for node in self.nodes(prefix):
            parts = [node.GetStorageNode()] if node.IsA("vtkMRMLStorableNode") else []
            if node.IsA("vtkMRMLDisplayableNode"):
                parts += map(node.GetNthDisplayNode, reversed(range(node.GetNumberOfDisplayNodes())))  # legends first
            for part in filter(None, [*parts, node]):
                if part.GetScene():
                    slicer.mrmlScene.RemoveNode(part)

    def remove(self) -> None:
        """Take the whole run out of the scene."""
        hierarchy, run, ours = slicer.mrmlScene.GetSubjectHierarchyNode(), self.folderItem, self._hasOwnFolder()
        self.discard("Browser")
        self.discard("")
        if ours:
            hierarchy.RemoveItem(run, False)
        slicer.mrmlScene.RemoveNode(self.node)
