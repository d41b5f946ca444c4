"""What the scene says about volumes and frames that could be phases, and which of them are the obvious choice."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from operator import attrgetter
from pathlib import Path
from typing import Any

import slicer
from slicer.i18n import tr as _

from breastdce.facade import (
    InputError,
    Item,
    PhaseSource,
    Scan,
    Study,
    Thumbnail,
    describe_volumes,
    names,
    overlap,
    phase_rules,
    selection,
    strangers,
)
from BreastDCERegistrationLib.Scene import Nodes
from BreastDCERegistrationLib.Scene.Attributes import OURS, TIME

NOT_TIME_TAGS = "B-value|EchoTime|FlipAngle|RepetitionTime|Cardiac"
SERIES_KINDS = ("vtkMRMLSequenceNode", "vtkMRMLMultiVolumeNode")
REMEMBERED_SETS = 64
_obviousByKey: dict[tuple, list[int]] = {}  # the panel asks at every change, and the answer may need voxels


@dataclass(frozen=True, eq=False)
class Phase:
    name: str
    volume: Any
    owner: Any  # the node in the scene: the volume itself, or a sequence's proxy, which may be None
    frame: int | None = None  # in a sequence or a multi-volume
    timeS: float | None = None  # on a clock that the phases share
    study: Study = Study()
    source: PhaseSource = PhaseSource()
    exclusion: str = ""  # why it does not look like a phase
    scan: Scan | None = None
    paths: Sequence[str] = ()  # of its DICOM files: a sequence lists these, and other nodes the UIDs
    instanceUids: Sequence[str] = ()

    def files(self, most: int | None = None) -> Sequence[str]:
        """The DICOM files that it was loaded from, if they are known."""
        database = openDatabase()
        found = map(database.fileForInstance, self.instanceUids[:most]) if database else ()
        return list(dict.fromkeys(filter(None, found))) or self.paths[:most]

    @property
    def title(self) -> str:
        return self.source.description or self.name

    @property
    def studyItem(self) -> int:
        return studyItemOf(self.owner)


def studyItemOf(node: Any) -> int:
    """A node's study in the subject hierarchy, or 0."""
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    item = hierarchy.GetItemByDataNode(node) if node else 0
    return item and hierarchy.GetItemAncestorAtLevel(item, "Study")


def isPlainVolume(node: Any) -> bool:
    """Label maps, vector volumes and multi-volumes are subclasses."""
    return node.GetClassName() == "vtkMRMLScalarVolumeNode" and node.GetImageData() is not None


def loadedVolumes() -> list[Phase]:
    """Every scalar volume that is neither ours nor a sequence's proxy, in the order of loading."""
    browserOf = slicer.modules.sequences.logic().GetFirstBrowserNodeForProxyNode
    nodes = filter(isPlainVolume, slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode"))
    return ofVolumes([n for n in nodes if not (n.GetHideFromEditors() or n.GetAttribute(OURS) or browserOf(n))])


def loadedSeries() -> list[Any]:
    """Sequences of volumes, and multi-volumes, that are not ours."""
    stored = slicer.util.getNodesByClass("vtkMRMLStorableNode")
    nodes = [node for node in stored if any(map(node.IsA, SERIES_KINDS)) and not node.GetAttribute(OURS)]
    return [node for node in nodes if not node.IsA("vtkMRMLSequenceNode") or all(map(isPlainVolume, _frames(node)))]


def _frames(sequence: Any) -> list[Any]:
    return list(map(sequence.GetNthDataNode, range(sequence.GetNumberOfDataNodes())))


def ofVolumes(volumes: Sequence[Any]) -> list[Phase]:
    phases = []
    for volume, byName in zip(volumes, phase_rules.exclusions([each.GetName() for each in volumes]), strict=True):
        name, time = volume.GetName(), volume.GetAttribute(TIME)
        timeS, uids = float(time) if time else None, _instanceUids(volume)
        phases.append(Phase(name, volume, volume, timeS=timeS, exclusion=byName, instanceUids=uids))
    return _withHeaders(phases)


def ofSeries(node: Any) -> list[Phase]:
    """The frames of a sequence or a multi-volume."""
    if node.IsA("vtkMRMLSequenceNode"):
        volumes = _frames(node)
        if not all(map(isPlainVolume, volumes)):
            raise InputError(_("{name} is not a sequence of scalar volumes.").format(name=node.GetName()))
        browser = slicer.modules.sequences.logic().GetFirstBrowserNodeForSequenceNode(node)
        owner = browser and browser.GetProxyNode(node)
    else:
        volumes = [node] * (node.GetImageData().GetNumberOfScalarComponents() if node.GetImageData() else 0)
        owner = node
    paths = _byFrame(_splitPaths(node.GetAttribute("MultiVolume.FrameFileList") or ""), len(volumes))
    uids = _byFrame(_instanceUids(node), len(volumes)) if owner is node else list(map(_instanceUids, volumes))
    phases = _withHeaders(
        [
            Phase(_("Frame {}").format(frame), volume, owner, frame, paths=paths[frame], instanceUids=uids[frame])
            for frame, volume in enumerate(volumes)
        ]
    )
    if reason := _notOverTime(node, volumes):
        phases = [replace(phase, exclusion=phase.exclusion or reason) for phase in phases]
    times = _labelledTimes(node, len(phases))
    return [replace(p, timeS=t) for p, t in zip(phases, times, strict=True)] if len(times) == len(phases) else phases


def _notOverTime(series: Any, volumes: Sequence[Any]) -> str:
    """Slicer's importers also make sequences over other settings than time, and of the slices of one volume."""
    if re.search(NOT_TIME_TAGS, tag := series.GetAttribute("MultiVolume.FrameIdentifyingDICOMTagName") or ""):
        return _("one of a series over {}").format(tag)
    if len(volumes) > 1 and not overlap(Nodes.gridOf(volumes[0]), Nodes.gridOf(volumes[-1])):
        return _("one of a series of slices")
    return ""


def withBaseline(frames: list[Phase]) -> list[Phase]:
    """Some scanners put the pre-contrast phase in a series of its own. If that is loaded, put it first."""
    if not frames or not frames[0].study.uid:
        return frames
    first, alike = frames[0], passedOver(frames)
    start, *alike = _withHeaders([first, *alike])
    earlier = [phase for phase in alike if inTimeOrder([start, phase])[0] is phase]
    if not earlier:
        return frames
    baseline = inTimeOrder(earlier)[-1]
    time = None if first.timeS is None or not baseline.timeS else first.timeS + baseline.timeS  # it counts from `start`
    return [replace(baseline, timeS=time), *frames]


def passedOver(phases: Sequence[Phase]) -> list[Phase]:
    """The other loaded volumes that nothing but their names would keep from being phases of the same exam."""
    first, taken = _item(phases[0]), {phase.volume for phase in phases}
    others = (phase for phase in loadedVolumes() if phase.volume not in taken and not phase.exclusion)
    return [
        phase
        for phase in others
        if (phase.study, phase.studyItem) == (phases[0].study, phases[0].studyItem)
        and _item(phase).lies_like(first)
        and not _item(phase).difference(first)
    ]


def obvious(phases: Sequence[Phase]) -> list[Phase]:
    """The phases that the engine would take if these volumes of one exam were files, in time order."""
    key = tuple((phase.volume.GetID(), phase.name, phase.timeS, _contentTime(phase.volume)) for phase in phases)
    if key not in _obviousByKey:
        if len(_obviousByKey) > REMEMBERED_SETS:
            _obviousByKey.clear()
        _obviousByKey[key] = _obviousAmong(list(map(_item, phases)))
    return [phases[index] for index in _obviousByKey[key]]


def _contentTime(volume: Any) -> int:
    return volume.GetImageData().GetMTime()


def _item(phase: Phase) -> Item:
    grid = Nodes.gridOf(phase.volume)

    def thumbnails(indices: Sequence[int]) -> list[Thumbnail]:
        return [Thumbnail.of(grid, slicer.util.arrayFromVolume(phase.volume))]

    return Item(phase.title, grid, thumbnails, phase, scan=phase.scan, place=grid.shape)


def _obviousAmong(items: list[Item]) -> list[int]:
    excluded = {item: item.source.exclusion for item in items}
    sets = [each for each in selection.sets_of([item for item in items if not excluded[item]]) if len(each) > 1]
    if not sets:
        return []
    members = selection.preferred(sets) or max(reversed(sets), key=len)
    if not members[0].is_described:
        odd = strangers([thumbnail for item in members for thumbnail in item.thumbnails([0])])
        members = [item for index, item in enumerate(members) if index not in odd]
    rivals = {item for each in sets for item in each if not item.is_described}
    others = [item for item in items if item not in rivals and item not in members]
    found = [item.source for item in selection.completed(members, others, excluded).members]
    found = inTimeOrder(found) if len({phase.timeS for phase in found} - {None}) == len(found) else found
    return [[item.source for item in items].index(phase) for phase in found]


def inTimeOrder(phases: Sequence[Phase]) -> list[Phase]:
    """By acquisition time, else by frame, series number or name."""
    for key in map(attrgetter, ("timeS", "frame", "source.series_number")):
        if len({key(phase) for phase in phases} - {None}) == len(phases):
            return sorted(phases, key=key)
    return sorted(phases, key=lambda phase: names.natural_order(phase.name))


def _labelledTimes(node: Any, count: int) -> Sequence[float]:
    """Slicer's DICOM importer keeps times in attributes."""
    if labels := node.GetAttribute("MultiVolume.FrameLabels"):
        values, unit = labels.split(","), node.GetAttribute("MultiVolume.FrameIdentifyingDICOMTagUnits")
    elif node.IsA("vtkMRMLSequenceNode"):
        values, unit = list(map(node.GetNthIndexValue, range(node.GetNumberOfDataNodes()))), node.GetIndexUnit()
    else:
        return ()
    return phase_rules.labelled_times(values, unit or "", count) or ()


def openDatabase() -> Any:
    """Slicer's DICOM database, or None."""
    database = slicer.app.dicomDatabase()
    return database if database and database.isOpen else None


def _instanceUids(node: Any) -> list[str]:
    return (node.GetAttribute("DICOM.instanceUIDs") or "").split()


@lru_cache(maxsize=32)
def _splitPaths(joined: str) -> list[str]:
    """Slicer joins the paths with commas, so a piece that does not start a path is the rest of the one before."""
    files: list[str] = []
    for piece in filter(None, joined.split(",")):
        files += [piece] if Path(piece).is_absolute() or not files else [files.pop() + "," + piece]
    return files


def _byFrame(items: list[str], count: int) -> list[list[str]]:
    """Slicer's importer lists a series frame by frame."""
    each = len(items) // count if count and len(items) % count == 0 else 0
    return [items[frame * each : (frame + 1) * each] for frame in range(count)]


def _withHeaders(phases: list[Phase]) -> list[Phase]:
    def described(phase: Phase, paths: Sequence[str], facts: Any) -> Phase:
        if facts:
            phase = replace(phase, timeS=facts.start_s, study=facts.study, source=facts.source)
            return replace(phase, exclusion=facts.scan.kind.exclusion, scan=facts.scan)
        return replace(phase, exclusion=_("not an MR image")) if paths and Path(paths[0]).is_file() else phase

    files = tuple(tuple(phase.files(most=1)) for phase in phases)
    return list(map(described, phases, files, _described(files)))


@lru_cache(maxsize=256)
def _described(files: tuple[tuple[str, ...], ...]) -> list[Any]:
    return describe_volumes(files)
