"""What the scene says about volumes and frames that could be phases, and which of them are the obvious choice."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np
import slicer
from slicer.i18n import tr as _

from breastdce.errors import InputError
from breastdce.exam import PhaseSource, Study
from breastdce.io import names
from breastdce.io.choices import Choices
from breastdce.io.dicom.kinds import kind_of
from breastdce.io.dicom.sources import VolumeFacts, describe_volumes
from breastdce.io.volume_file import even_times
from BreastDCERegistrationLib import Nodes
from BreastDCERegistrationLib.Outputs import OURS

MASK_NAME = r"(?<![a-z])(mask|seg|segmentation|label|labelmap)(?![a-z])"
SERIES_KINDS = ("vtkMRMLSequenceNode", "vtkMRMLMultiVolumeNode")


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
    frameFiles: Sequence[str] = ()

    def files(self) -> Sequence[str]:
        """The DICOM files that it was loaded from, if they are known."""
        return self.frameFiles if self.frame is not None else _filesOf(self.volume)

    @property
    def studyItem(self) -> int:
        """Its study in the subject hierarchy, or 0."""
        hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
        item = hierarchy.GetItemByDataNode(self.owner) if self.owner else 0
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
    nodes = [node for kind in SERIES_KINDS for node in slicer.util.getNodesByClass(kind) if not node.GetAttribute(OURS)]
    return [node for node in nodes if not node.IsA("vtkMRMLSequenceNode") or all(map(isPlainVolume, _frames(node)))]


def _frames(sequence: Any) -> list[Any]:
    return list(map(sequence.GetNthDataNode, range(sequence.GetNumberOfDataNodes())))


def ofVolumes(volumes: Sequence[Any]) -> list[Phase]:
    phases = []
    for volume in volumes:
        name, time = volume.GetName(), volume.GetAttribute(Nodes.TIME)
        byName = kind_of((), re.sub("^sub-", "", name), 1, "").exclusion  # in BIDS, "sub-" is the subject
        byName = byName or (_("a mask, by its name") if re.search(MASK_NAME, name, re.IGNORECASE) else "")
        phases.append(Phase(name, volume, volume, timeS=float(time) if time else None, exclusion=byName))
    return _withHeaders(phases, [_filesOf(volume, most=1) for volume in volumes])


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
    files = _frameFiles(node, len(volumes))
    phases = [
        Phase(_("Frame {}").format(frame), volume, owner, frame, frameFiles=files[frame])
        for frame, volume in enumerate(volumes)
    ]
    phases = _withHeaders(phases, files)
    times = _labelledTimes(node)
    return [replace(p, timeS=t) for p, t in zip(phases, times, strict=True)] if len(times) == len(phases) else phases


def withBaseline(frames: list[Phase]) -> list[Phase]:
    """Some scanners put the pre-contrast phase in a series of its own. If that is loaded, put it first."""
    if not frames or not frames[0].study.uid:
        return frames
    first, grid = frames[0], Nodes.gridOf(frames[0].volume)
    alike = [
        phase
        for phase in loadedVolumes()
        if (phase.study, phase.exclusion) == (first.study, "")
        and names.family(phase.source.description) == names.family(first.source.description)
        and Nodes.gridOf(phase.volume).shape == grid.shape
    ]
    start, *alike = _withHeaders([first, *alike], [first.frameFiles, *(_filesOf(p.volume, most=1) for p in alike)])
    earlier = [phase for phase in alike if inTimeOrder([start, phase])[0] is phase]
    if not earlier:
        return frames
    baseline = inTimeOrder(earlier)[-1]
    time = None if first.timeS is None or not baseline.timeS else first.timeS + baseline.timeS  # it counts from `start`
    return [replace(baseline, timeS=time), *frames]


def obviousSeries() -> Any:
    """The longest sequence or multi-volume that is not derived, in the study that was loaded last; or None."""
    frames = {node: [frame for frame in ofSeries(node) if not frame.exclusion] for node in reversed(loadedSeries())}
    usable = [node for node in frames if len(frames[node]) > 1]
    latest = [node for node in usable if frames[node][0].study == frames[usable[0]][0].study]
    return max(latest, key=lambda node: len(frames[node]), default=None)


def obvious(phases: Sequence[Phase]) -> list[Phase]:
    """The largest set of like volumes in the study that was loaded last, in time order."""
    for byName in (True, False):
        groups: dict[tuple, list[Phase]] = defaultdict(list)
        for phase in (phase for phase in phases if not phase.exclusion):
            grid = Nodes.gridOf(phase.volume)
            place = () if phase.study.uid else tuple(np.round(grid.origin_lps))
            family = names.family(phase.name) if byName else ()
            groups[phase.study.uid or phase.studyItem, grid.shape, place, family].append(phase)
        sets = [(key[0], members) for key, members in groups.items() if len(members) > 1]
        if sets:
            return inTimeOrder(max((members for study, members in reversed(sets) if study == sets[-1][0]), key=len))
    return []


def inTimeOrder(phases: Sequence[Phase]) -> list[Phase]:
    """By acquisition time, else by frame, series number or name."""
    for key in map(attrgetter, ("timeS", "frame", "source.series_number")):
        if len({key(phase) for phase in phases} - {None}) == len(phases):
            return sorted(phases, key=key)
    return sorted(phases, key=lambda phase: names.natural_order(phase.name))


def plausible(times: Sequence[float | None]) -> list[float] | None:
    """Seconds from the first, if all are known and rise as the times of phases do."""
    known = [time for time in times if time is not None]
    steps = np.diff(known)
    if len(known) < max(len(times), 2) or steps.min() <= 0 or not even_times(float(np.median(steps)), len(known)):
        return None
    return [round(time - known[0], 6) for time in known]


def _labelledTimes(node: Any) -> Sequence[float]:
    """Slicer's DICOM importer keeps times in attributes. A new sequence counts 0, 1, 2 "s", which is not plausible."""
    if labels := node.GetAttribute("MultiVolume.FrameLabels"):
        values, unit = labels.split(","), node.GetAttribute("MultiVolume.FrameIdentifyingDICOMTagUnits")
    elif node.IsA("vtkMRMLSequenceNode"):
        values, unit = list(map(node.GetNthIndexValue, range(node.GetNumberOfDataNodes()))), node.GetIndexUnit()
    else:
        return ()
    try:
        times = Choices.of(None, (), [value.strip() + unit for value in values], False, None).times_s if unit else ()
    except InputError:  # the labels are not times
        return ()
    return plausible(times or ()) or ()


def openDatabase() -> Any:
    """Slicer's DICOM database, or None."""
    database = slicer.app.dicomDatabase()
    return database if database and database.isOpen else None


def _filesOf(volume: Any, most: int | None = None) -> list[str]:
    database = openDatabase()
    uids = (volume.GetAttribute("DICOM.instanceUIDs") or "").split()[:most] if database else []
    return list(dict.fromkeys(filter(None, (database.fileForInstance(uid) for uid in uids))))


def _frameFiles(node: Any, count: int) -> list[Sequence[str]]:
    """Slicer joins the paths with commas, so a piece that does not start a path is the rest of the one before."""
    files: list[str] = []
    for piece in filter(None, (node.GetAttribute("MultiVolume.FrameFileList") or "").split(",")):
        files += [piece] if Path(piece).is_absolute() or not files else [files.pop() + "," + piece]
    each = len(files) // count if count and len(files) % count == 0 else 0
    return [files[frame * each : (frame + 1) * each] for frame in range(count)]


def _withHeaders(phases: list[Phase], files: Sequence[Sequence[str]]) -> list[Phase]:
    def described(phase: Phase, paths: Sequence[str], facts: VolumeFacts | None) -> Phase:
        if facts:
            phase = replace(phase, timeS=facts.start_s, study=facts.study, source=facts.source)
            return replace(phase, exclusion=facts.exclusion)
        return replace(phase, exclusion=_("not an MR image")) if paths and Path(paths[0]).is_file() else phase

    return list(map(described, phases, files, _described(tuple(tuple(paths[:1]) for paths in files))))


@lru_cache(maxsize=32)
def _described(files: tuple[tuple[str, ...], ...]) -> list[VolumeFacts | None]:
    return describe_volumes(files)
