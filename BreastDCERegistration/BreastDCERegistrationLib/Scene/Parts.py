"""The anatomy that was found, as segments that the reader can correct."""

from typing import Any

import numpy as np
import SimpleITK as sitk
from slicer.i18n import tr as _

from breastdce.analysis import Selection
from breastdce.facade import Part
from BreastDCERegistrationLib.Scene import Segments
from BreastDCERegistrationLib.Scene.Outputs import Outputs

ROLE = "Anatomy"
STYLES = {
    Part.INSIDE: (_("Inside the chest"), (0.25, 0.45, 1.0)),
    Part.CHEST_WALL: (_("Chest wall"), (1.0, 0.3, 0.3)),
    Part.LEFT_AXILLA: (_("Left axilla"), (1.0, 0.8, 0.0)),
    Part.RIGHT_AXILLA: (_("Right axilla"), (1.0, 0.8, 0.0)),
    Part.LEFT_BREAST: (_("Left breast"), (0.0, 0.85, 0.45)),
    Part.RIGHT_BREAST: (_("Right breast"), (0.0, 0.85, 0.45)),
}


def segmentation(outputs: Outputs) -> Any:
    """Made when it is first asked for. The run notes which segment is which part, whatever they are called."""
    if (node := outputs.get(ROLE)) is None:
        labels = outputs.correction.anatomy.labels
        node = outputs.new("vtkMRMLSegmentationNode", ROLE, _("anatomy"), _("Lesions"))
        node.GetDisplayNode().SetOpacity2DFill(0.08)
        parts = [part for part in STYLES if (labels.values == part).any()]
        keys = Segments.add(
            node, [Selection.segment(labels.grid, labels.values == part) for part in parts], labels.grid
        )
        segments = node.GetSegmentation()
        segments.SetConversionParameter("Reference image geometry", Segments.geometry(labels.grid))
        for key, part in zip(keys, parts, strict=True):
            segments.GetSegment(key).SetName(STYLES[part][0])
            segments.GetSegment(key).SetColor(*STYLES[part][1])
            outputs.node.SetParameter(f"Part{part.value}", key)
    return node


def corrected(outputs: Outputs) -> sitk.Image | None:
    """The label map, if the reader has changed it."""
    if (node := outputs.get(ROLE)) is None:
        return None
    found = outputs.correction.anatomy.labels
    drawn, labels = Segments.read(node, found.grid), np.zeros(found.grid.shape, np.uint8)
    for part in STYLES:
        if voxels := drawn.get(outputs.node.GetParameter(f"Part{part.value}")):
            labels[voxels.box][voxels.mask] = part
    return None if np.array_equal(labels, found.values) else found.grid.image(labels)
