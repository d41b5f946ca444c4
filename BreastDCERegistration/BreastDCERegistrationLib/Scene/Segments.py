"""Between a segmentation node's segments and the engine's selections."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import slicer
from scipy import ndimage
from vtk.util import numpy_support

from breastdce.analysis import Selection
from breastdce.facade import Grid, InputError
from BreastDCERegistrationLib.Scene import Nodes

LABELMAP = "Binary labelmap"


def add(node: Any, selections: Sequence[Selection], grid: Grid) -> list[str]:
    """A segment for each, and their IDs. They share one image, which is quicker to draw, unless they overlap."""
    if not selections:
        return []
    box = Selection.union(selections).box
    labels = np.zeros([part.stop - part.start for part in box], np.uint8)
    for label, each in enumerate(selections, 1):
        own = labels[tuple(slice(a.start - b.start, a.stop - b.start) for a, b in zip(each.box, box, strict=True))]
        if own[each.mask].any():
            return [*add(node, selections[: label - 1], grid), *add(node, selections[label - 1 :], grid)]
        own[each.mask] = label
    image, segmentation, ids = slicer.vtkOrientedImageData(), node.GetSegmentation(), []
    image.SetExtent([end for part in reversed(box) for end in (part.start, part.stop - 1)])
    image.SetImageToWorldMatrix(Nodes.ijkToRas(grid))
    image.GetPointData().SetScalars(numpy_support.numpy_to_vtk(labels.ravel(), deep=True))
    for label in range(1, len(selections) + 1):
        segment = slicer.vtkSegment()
        segment.SetName("Segment")
        segment.SetLabelValue(label)
        segment.AddRepresentation(LABELMAP, image)
        segmentation.AddSegment(segment)
        ids.append(segmentation.GetSegmentIdBySegment(segment))
    return ids


def read(node: Any, grid: Grid) -> dict[str, Selection]:
    """The voxels of each segment that has any, by its ID."""
    segmentation, found, boxes = node.GetSegmentation(), {}, {}
    for key in segmentation.GetSegmentIDs():
        segment = segmentation.GetSegment(key)
        image, label = segment.GetRepresentation(LABELMAP), segment.GetLabelValue()
        if image is None or node.GetParentTransformNode() or not (image.IsEmpty() or _liesOn(image, grid)):
            with suppress(InputError):
                found[key] = Nodes.selectionOf(node, key, grid)
        elif not image.IsEmpty():
            values = Nodes.voxelsOf(image)
            if image not in boxes:
                boxes[image] = dict(enumerate(ndimage.find_objects(values), 1))
            if box := boxes[image].get(label):
                corner = (part.start + start for part, start in zip(box, image.GetExtent()[-2::-2], strict=True))
                found[key] = Selection(tuple(corner), values[box] == label)
    return found


def geometry(grid: Grid) -> str:
    """As a segmentation states the voxels that are painted."""
    extent = [end for count in reversed(grid.shape) for end in (0, count - 1)]
    return slicer.vtkSegmentationConverter.SerializeImageGeometry(Nodes.ijkToRas(grid), extent)


def _liesOn(image: Any, grid: Grid) -> bool:
    extent = image.GetExtent()
    box = tuple(slice(max(extent[n], 0), extent[n + 1] + 1) for n in (4, 2, 0))
    return Nodes.orientedGrid(image).matches(grid.cropped(box))
