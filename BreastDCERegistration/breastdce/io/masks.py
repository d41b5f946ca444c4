"""Masks as segmentation tools write them: label maps, Slicer's segmentations and boxes, and DICOM SEG."""

import json
from pathlib import Path

import numpy as np
import pydicom
import SimpleITK as sitk

from breastdce._runtime import limits
from breastdce.errors import InputError
from breastdce.image.grid import Grid
from breastdce.image.selection import bounds, widened
from breastdce.io.volumes.single import read_image, volume_suffix

MOST_LABELS = 200  # an image with more values is no label map, and all that is not zero is one mask
RAS_TO_LPS = np.diag([-1.0, -1, 1])


def read_mask(path: Path) -> sitk.Image:
    """Labels, with a component for each layer or segment if they may overlap."""
    if volume_suffix(path.name) or not path.is_file():
        return read_image(path)
    try:
        return (
            _slicer_box(path) if path.suffix.lower() == ".json" else _dicom_segments(pydicom.dcmread(path, force=True))
        )
    except (AttributeError, LookupError, ValueError, TypeError, OSError, RuntimeError) as error:
        raise InputError(
            f"{path} is no NIfTI, NRRD or MetaImage file, DICOM segmentation or Slicer ROI, or is damaged."
        ) from error


def labels_of(mask: sitk.Image) -> list[tuple[int, sitk.Image]]:
    """Each label's number, and its voxels within a box around them. In layers, labels are numbered anew."""
    mask = sitk.JoinSeries([mask]) if mask.GetDimension() == 2 else mask
    grid, found = Grid.of(mask), list[tuple[int, sitk.Image]]()
    layers = np.moveaxis(sitk.GetArrayViewFromImage(mask).reshape(*grid.shape, -1), -1, 0)
    for layer in layers:
        marked = (layer > 0) | (layer < 0)
        values = np.unique(layer[marked])
        is_labelled = len(values) <= MOST_LABELS and (values == values.round()).all() and (values > 0).all()
        for value in values if is_labelled else [None]:
            voxels = marked if value is None else layer == value
            box = widened(bounds(voxels), 1, grid.shape)
            number = len(found) + 1 if value is None or len(layers) > 1 else int(value)
            found.append((number, grid.cropped(box).image(voxels[box])))
    return found


def _slicer_box(path: Path) -> sitk.Image:
    """As one voxel."""
    (box,) = json.loads(path.read_bytes())["markups"]
    turn = RAS_TO_LPS if box["coordinateSystem"] == "RAS" else np.eye(3)
    axes_lps = turn @ np.reshape(box["orientation"], (3, 3))
    return Grid((1, 1, 1), np.array(box["size"], float), turn @ box["center"], axes_lps).image(np.ones((1, 1, 1), bool))


def _dicom_segments(data: pydicom.Dataset) -> sitk.Image:
    """Frames may be missing or out of order, and collections often leave out required attributes."""
    if data.Modality != "SEG":
        raise InputError(f"The mask is a DICOM file of modality {data.Modality}, and no segmentation.")
    frames, shared = data.PerFrameFunctionalGroupsSequence, data.get("SharedFunctionalGroupsSequence") or []

    def item(frame: pydicom.Dataset, name: str) -> pydicom.Dataset:
        return next((group[name][0] for group in (frame, *shared) if group.get(name)), pydicom.Dataset())

    along, down = np.reshape(item(frames[0], "PlaneOrientationSequence").ImageOrientationPatient, (2, 3)).astype(float)
    axes_lps, measures = np.column_stack([np.cross(along, down), down, along]), item(frames[0], "PixelMeasuresSequence")
    corners_lps = np.array([item(frame, "PlanePositionSequence").ImagePositionPatient for frame in frames], float)
    depths_mm = corners_lps @ axes_lps[:, 0]
    step_mm = _step_mm(depths_mm, float(measures.get("SpacingBetweenSlices") or measures.get("SliceThickness") or 0))
    slices = np.rint((depths_mm - depths_mm.min()) / step_mm).astype(int)
    numbers = [item(frame, "SegmentIdentificationSequence").get("ReferencedSegmentNumber", 1) for frame in frames]
    segments = np.unique(numbers, return_inverse=True)[1]
    shape = (int(slices.max()) + 1, data.Rows, data.Columns)
    limits.check_memory(2 * int(np.prod(shape)) * (int(segments.max()) + 1), "Reading this segmentation")
    pixels = data.pixel_array.reshape(-1, *shape[1:])
    if data.SegmentationType == "FRACTIONAL":
        pixels = 2.0 * pixels >= data.get("MaximumFractionalValue", 255)
    elif data.SegmentationType == "LABELMAP":
        pixels = pixels * (pixels != data.get("PixelPaddingValue", 0))
    values = np.zeros((*shape, segments.max() + 1), np.uint16 if pixels.itemsize > 1 else np.uint8)
    values[slices, :, :, segments] = pixels
    grid = Grid(shape, np.array([step_mm, *measures.PixelSpacing], float), corners_lps[depths_mm.argmin()], axes_lps)
    return grid.image(values if values.shape[3] > 1 else values[..., 0])


def _step_mm(depths_mm: np.ndarray, stated_mm: float) -> float:
    """The step nearest to the stated one on which all frames lie. The closest two may have empty ones between them."""
    gaps_mm = np.diff(np.unique(depths_mm.round(2)))
    if not len(gaps_mm):
        return stated_mm or 1.0
    least_mm = gaps_mm.min()
    steps_mm = least_mm / np.arange(1, 1.25 * least_mm / (stated_mm or least_mm) + 1)
    for step_mm in sorted(steps_mm, key=lambda step_mm: abs(step_mm - (stated_mm or least_mm))):
        if (np.abs(gaps_mm / step_mm - np.rint(gaps_mm / step_mm)) < 0.05).all():
            return float(np.ptp(depths_mm) / np.rint(gaps_mm / step_mm).sum())
    raise InputError("The segmentation's frames are not evenly spaced. Save it as a NIfTI or NRRD label map.")
