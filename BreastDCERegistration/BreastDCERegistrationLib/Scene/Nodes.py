"""Between Slicer's nodes, which are in RAS, and the engine's arrays and grids, which are in LPS."""

from typing import Any

import numpy as np
import SimpleITK as sitk
import slicer
import vtk
from numpy.typing import ArrayLike
from slicer.i18n import tr as _
from vtk.util import numpy_support

from breastdce.analysis import Selection
from breastdce.facade import Grid, InputError

RIGHT_ANGLE_COSINE = 1e-3


def flipped(points: ArrayLike) -> np.ndarray:
    """`(..., 3)` points or vectors from RAS to LPS, or back."""
    return np.asarray(points, float) * [-1, -1, 1]


def gridOf(volume: Any) -> Grid:
    """Where a volume's voxels lie, before any parent transform."""
    matrix = vtk.vtkMatrix4x4()
    volume.GetIJKToRASMatrix(matrix)
    return _grid(volume.GetImageData(), matrix)


def orientedGrid(labelmap: Any) -> Grid:
    """Of a segment's own image."""
    matrix = vtk.vtkMatrix4x4()
    labelmap.GetImageToWorldMatrix(matrix)
    return _grid(labelmap, matrix)


def ijkToRas(grid: Grid) -> Any:
    matrix = np.eye(4)
    matrix[:3, 2::-1], matrix[:3, 3] = flipped((grid.axes_lps * grid.spacing_mm).T).T, flipped(grid.origin_lps)
    return slicer.util.vtkMatrixFromArray(matrix)


def _grid(imageData: Any, ijkToRas: Any) -> Grid:
    matrix = slicer.util.arrayFromVTKMatrix(ijkToRas)
    steps = flipped(matrix[:3, 2::-1].T).T
    spacing = np.linalg.norm(steps, axis=0)
    origin = flipped((matrix @ [*imageData.GetExtent()[::2], 1])[:3])
    return Grid(imageData.GetDimensions()[::-1], spacing, origin, steps / spacing)


def voxelsOf(imageData: Any, component: int = 0) -> np.ndarray:
    values = numpy_support.vtk_to_numpy(imageData.GetPointData().GetScalars())
    return values.reshape(*imageData.GetDimensions()[::-1], -1)[..., component]


def inWorld(volume: Any, parent: Any, component: int = 0) -> tuple[Grid, np.ndarray]:
    """A volume as Slicer shows it under the transform node `parent`; resampled only if that bends or shears it."""
    if parent is None:
        return gridOf(volume), voxelsOf(volume.GetImageData(), component)
    if parent.IsTransformToWorldLinear():
        toWorld, matrix = vtk.vtkMatrix4x4(), vtk.vtkMatrix4x4()
        parent.GetMatrixTransformToWorld(toWorld)
        volume.GetIJKToRASMatrix(matrix)
        vtk.vtkMatrix4x4.Multiply4x4(toWorld, matrix, matrix)
        grid = _grid(volume.GetImageData(), matrix)
        if np.allclose(grid.axes_lps.T @ grid.axes_lps, np.eye(3), atol=RIGHT_ANGLE_COSINE):
            return grid, voxelsOf(volume.GetImageData(), component)
    hardened, transform = slicer.vtkMRMLScalarVolumeNode(), vtk.vtkGeneralTransform()
    fill(hardened, voxelsOf(volume.GetImageData(), component), gridOf(volume))
    parent.GetTransformToWorld(transform)
    hardened.ApplyNonLinearTransform(transform)
    return gridOf(hardened), voxelsOf(hardened.GetImageData())


def fill(volume: Any, values: np.ndarray, grid: Grid) -> None:
    """Copy `values` into a volume node, and place it."""
    with slicer.util.NodeModify(volume):
        volume.SetIJKToRASMatrix(ijkToRas(grid))
        wide = values.dtype.kind in "iu" and values.dtype.itemsize == 8  # Slicer cannot show 64-bit integers
        slicer.util.updateVolumeFromArray(volume, values.astype(float) if wide else values)


def gridTransform(displacementMm: np.ndarray, grid: Grid) -> Any:
    """A VTK transform from a displacement `(3, k, j, i)` along the grid's axes."""
    vectors = flipped(np.moveaxis(displacementMm, 0, -1) @ grid.axes_lps.T)
    field = vtk.vtkImageData()
    field.SetDimensions(grid.shape[::-1])
    field.SetSpacing(grid.spacing_mm[::-1])
    field.SetOrigin(flipped(grid.origin_lps))
    field.GetPointData().SetScalars(numpy_support.numpy_to_vtk(vectors.reshape(-1, 3), deep=True))
    directions = np.eye(4)
    directions[:3, 2::-1] = flipped(grid.axes_lps.T).T
    transform = slicer.vtkOrientedGridTransform()
    transform.SetDisplacementGridData(field)
    transform.SetInterpolationModeToCubic()  # as it will be when a saved scene is read
    transform.SetGridDirectionMatrix(slicer.util.vtkMatrixFromArray(directions))
    return transform


def pointsOf(markup: Any) -> np.ndarray:
    """`(count, 3)` in LPS: the control points that have been placed."""
    states = map(markup.GetNthControlPointPositionStatus, range(markup.GetNumberOfControlPoints()))
    placed = [n for n, state in enumerate(states) if state == markup.PositionDefined]  # not the one under the cursor
    return flipped(np.reshape([tuple(markup.GetNthControlPointPositionWorld(n)) for n in placed], (-1, 3)))


def selectionOf(node: Any, segmentId: str | None, grid: Grid) -> Selection:
    """The voxels of `grid` at a point list's last point, in an ROI, or in a segment (by default the first)."""
    if node.IsA("vtkMRMLSegmentationNode"):
        return Selection.segment(grid, _segmentImage(node, segmentId))
    if not node.IsA("vtkMRMLMarkupsFiducialNode"):
        return Selection.cuboid(grid, *_box(node))
    if not len(points := pointsOf(node)):
        raise InputError(_("Click in a view to place {name}.").format(name=node.GetName()))
    return Selection.point(grid, points[-1])


def regionImage(node: Any, segmentId: str | None) -> sitk.Image:
    """An ROI or a segment as a mask on a grid of its own."""
    if node.IsA("vtkMRMLSegmentationNode"):
        return _segmentImage(node, segmentId)
    centre, size, axes = _box(node)
    return Grid((2, 2, 2), size[::-1] / 2, centre - axes @ size / 4, axes[:, ::-1]).image(np.ones((2, 2, 2), bool))


def _box(node: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The centre, the size and the axes (as columns) of an ROI."""
    if not node.IsA("vtkMRMLMarkupsROINode"):
        raise InputError(_("{name} is no ROI or segmentation. Choose one of those.").format(name=node.GetName()))
    if not all(node.GetSize()) or len(pointsOf(node)) < node.GetNumberOfControlPoints():
        raise InputError(_("Click twice in a view to draw {name}.").format(name=node.GetName()))
    axes = flipped(slicer.util.arrayFromVTKMatrix(node.GetObjectToWorldMatrix())[:3, :3].T).T
    scale = np.linalg.norm(axes, axis=0)
    return flipped(node.GetCenterWorld()), scale * node.GetSize(), axes / scale


def _segmentImage(node: Any, segmentId: str | None) -> sitk.Image:
    segmentation = node.GetSegmentation()
    segmentId = segmentId or next(iter(segmentation.GetSegmentIDs()), "")
    labelmap = slicer.vtkOrientedImageData()
    if segmentation.GetSegment(segmentId) and node.CreateBinaryLabelmapRepresentation():
        slicer.vtkSlicerSegmentationsModuleLogic.GetSegmentBinaryLabelmapRepresentation(node, segmentId, labelmap, True)
    if labelmap.IsEmpty():
        raise InputError(_("The segment of {name} is missing or empty. Draw it first.").format(name=node.GetName()))
    return orientedGrid(labelmap).image(voxelsOf(labelmap))
