"""A run's lesions as segments. Whatever the reader does to those becomes the run's edits, and its figures follow."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import slicer
import vtk
from numpy.typing import ArrayLike
from slicer.i18n import tr as _

from breastdce.analysis import Region, Selection
from breastdce.facade import Edit, Gauge, InputError, lesion_at, parts_of
from BreastDCERegistrationLib.Scene import Maps, Segments
from BreastDCERegistrationLib.Scene.Outputs import Outputs
from BreastDCERegistrationLib.Worker.Messages import ALSO, EARLIER

ROLE, RANK = "Lesions", "BreastDCE.Rank"
COLOUR = (1.0, 1.0, 1.0)
MOST_LESIONS = 200  # a label is one byte


def segmentation(outputs: Outputs) -> Any:
    """Made from the regions when it is first asked for."""
    if (node := outputs.get(ROLE)) is None:
        node = outputs.new("vtkMRMLSegmentationNode", ROLE, _("lesions"), _("Lesions"))
        node.SetReferenceImageGeometryParameterFromVolumeNode(outputs.baselineNode)
        node.GetDisplayNode().SetVisibility2DFill(False)
        redraw(outputs)
    return node


def redraw(outputs: Outputs) -> None:
    """Make the segments those of a new analysis."""
    if node := outputs.get(ROLE):
        regions = outputs.analysis.regions
        with slicer.util.NodeModify(node):
            node.GetSegmentation().RemoveAllSegments()
            keys = Segments.add(node, [region.voxels for region in regions], outputs.correction.grid)
            for key, region in zip(keys, regions, strict=True):
                _label(node.GetSegmentation().GetSegment(key), region)


def segmentId(outputs: Outputs, index: int) -> str:
    segments, rank = segmentation(outputs).GetSegmentation(), str(region(outputs, index).rank)
    return next(key for key in segments.GetSegmentIDs() if _rankOf(segments.GetSegment(key)) == rank)


def indexOf(outputs: Outputs, key: str) -> int | None:
    """That of the region which a segment is."""
    segment = outputs.get(ROLE) and outputs.get(ROLE).GetSegmentation().GetSegment(key)
    rank = int(_rankOf(segment) or 0) if segment else 0
    return rank - 1 if 0 < rank <= len(outputs.analysis.regions) else None


def region(outputs: Outputs, index: int) -> Region:
    if index not in range(len(regions := outputs.analysis.regions)):
        raise InputError(_("There is no lesion {}. They count from 0, and there are {}.").format(index, len(regions)))
    return regions[index]


def update(outputs: Outputs) -> None:
    """Measure whatever has changed in the segments."""
    if (node := outputs.get(ROLE)) is None:
        return
    record, found, segments = outputs.record, outputs.analysis, node.GetSegmentation()
    drawn = Segments.read(node, record.correction.grid)
    if len(drawn) > MOST_LESIONS:
        raise InputError(_("There are over {} lesions. Remove some of the segments.").format(MOST_LESIONS))
    same = {
        key: next((each for each in found.regions if each.voxels.equals(voxels)), None) for key, voxels in drawn.items()
    }
    names = {key: _givenName(segments.GetSegment(key)) for key in drawn}
    gone = [each for each in found.regions if each not in same.values()]
    if not gone and all(each and each.name == names[key] for key, each in same.items()):
        return
    edits = [edit for edit in record.correction.edits if edit.kind == "rejected"]
    edits += [Edit("rejected", each.voxels) for each in gone if not each.is_drawn]
    for key, each in same.items():
        if each is None or each.is_drawn or names[key]:
            edits.append(Edit("named" if each and not each.is_drawn else "drawn", drawn[key], names[key]))
    revised = _gauge(outputs).edited(found, edits)
    outputs.record = replace(record, correction=replace(record.correction, edits=tuple(edits)), analysis=revised)
    outputs.node.SetParameter("Edited", "1")
    forgetComparison(outputs)
    left = list(revised.regions)
    for key, voxels in drawn.items():
        if own := next((each for each in left if each.voxels.equals(voxels)), None):
            left.remove(own)
            _label(segments.GetSegment(key), own)
        else:  # a lesion that she drew has taken it in
            segments.RemoveSegment(key)
    for key in set(segments.GetSegmentIDs()) - set(drawn):
        segments.GetSegment(key).RemoveTag(RANK)


def forgetComparison(outputs: Outputs) -> None:
    """Its figures are those of other lesions or thresholds."""
    outputs.node.UnsetParameter("Changes")
    outputs.discard(ALSO + EARLIER)


def outline(outputs: Outputs, pointLps: ArrayLike) -> int:
    """The index of the new lesion, or of the one that is there already."""
    correction, point = outputs.correction, Selection.point(outputs.correction.grid, pointLps)
    _current(outputs)
    regions = outputs.analysis.regions
    if known := [index for index, each in enumerate(regions) if point.share_in(each.voxels) > 0.5]:
        return known[0]
    signals = Maps.signals(outputs, "After", outputs.analysis.timing.phases[:2])
    voxels = lesion_at(pointLps, signals, correction.anatomy, correction.grid).without(each.voxels for each in regions)
    return _replaced(outputs, [], [Selection.trimmed(voxels.box, voxels.mask, "lesion")])[0]


def reject(outputs: Outputs, index: int) -> None:
    _replaced(_current(outputs), [index], [])


def merge(outputs: Outputs, indices: Sequence[int]) -> int:
    if len(set(indices)) < 2:
        raise InputError(_("Select two or more lesions to merge. Hold Ctrl while you click their rows."))
    parts = [region(_current(outputs), index) for index in indices]
    name = next((each.name for each in parts if each.name), "")
    return _replaced(outputs, indices, [Selection.union([each.voxels for each in parts])], name)[0]


def split(outputs: Outputs, index: int) -> list[int]:
    return _replaced(outputs, [index], parts_of(region(_current(outputs), index).voxels, outputs.correction.grid))


def rename(outputs: Outputs, index: int, name: str) -> None:
    segmentation(_current(outputs)).GetSegmentation().GetSegment(segmentId(outputs, index)).SetName(name.strip())
    update(outputs)


def _current(outputs: Outputs) -> Outputs:
    segmentation(outputs)
    update(outputs)
    return outputs


def _replaced(outputs: Outputs, indices: Sequence[int], selections: Sequence[Selection], name: str = "") -> list[int]:
    node = segmentation(outputs)
    with slicer.util.NodeModify(node):
        for key in {segmentId(outputs, index) for index in indices}:
            node.GetSegmentation().RemoveSegment(key)
        keys = Segments.add(node, selections, outputs.correction.grid)
        for key in keys:
            node.GetSegmentation().GetSegment(key).SetName(name)
    update(outputs)
    return [index for key in keys if (index := indexOf(outputs, key)) is not None]


def _gauge(outputs: Outputs) -> Gauge:
    found, read = outputs.analysis, cache(lambda index, when: outputs.masked(when.title(), index))
    also = partial(outputs.values, ALSO)
    return Gauge(outputs.correction, read, also, found.settings, found.protocol, found.timing, found.noise)


def _label(segment: Any, own: Region) -> None:
    segment.SetName(own.name or _("Lesion {}").format(own.rank))
    segment.SetTag(RANK, str(own.rank))
    segment.SetColor(*COLOUR)


def _givenName(segment: Any) -> str:
    """Empty for ours, and for those that Segment Editor makes up."""
    name = segment.GetName() or ""
    return "" if re.fullmatch(_("Lesion {}").format(r"\d+") + r"(_\d+)?|Segment_\d+", name) else name


def _rankOf(segment: Any) -> str:
    tag = vtk.reference("")
    segment.GetTag(RANK, tag)
    return str(tag)
