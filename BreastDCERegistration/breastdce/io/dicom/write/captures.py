"""Colour pictures as Secondary Capture images (DICOM PS3.3, A.8.1), which every viewer shows."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
from pydicom.uid import SecondaryCaptureImageStorage

from breastdce.image.grid import Grid
from breastdce.io.dicom.read.kinds import OUR_TOKEN
from breastdce.io.dicom.write.derived import Uids, decimals, of_our_series, of_study


def write_captures(
    pictures: Iterable[np.ndarray],
    header: Mapping[str, str],
    number: int,
    description: str,
    comment: str,
    folder: Path,
    uids: Uids,
    grid: Grid | None = None,
) -> int:
    """Each picture is `[row, column, RGB]`, and with a `grid` one of its slices. Returns the number of files."""
    folder.mkdir()
    image, count = of_study(header), 0
    fixed = {
        "SOPClassUID": SecondaryCaptureImageStorage,
        "ImageType": ["DERIVED", "SECONDARY", "OTHER", OUR_TOKEN],
        "Modality": "OT",
        "ConversionType": "WSD",
        "Laterality": "",
        "PatientOrientation": "",
        "ImageComments": comment,
        "BurnedInAnnotation": "NO",
        "SamplesPerPixel": 3,
        "PlanarConfiguration": 0,
        "PhotometricInterpretation": "RGB",
        "BitsAllocated": 8,
        "BitsStored": 8,
        "HighBit": 7,
        "PixelRepresentation": 0,
    }
    if grid:
        fixed["FrameOfReferenceUID"], fixed["PositionReferenceIndicator"] = header["FrameOfReferenceUID"], ""
        fixed["ImageOrientationPatient"] = decimals([*grid.axes_lps[:, 2], *grid.axes_lps[:, 1]])
        fixed["PixelSpacing"], fixed["SliceThickness"] = decimals(grid.spacing_mm[1:]), decimals(grid.spacing_mm[:1])
    for keyword, value in (of_our_series(number, description, uids) | fixed).items():
        setattr(image, keyword, value)
    for count, picture in enumerate(pictures, 1):
        image.SOPInstanceUID, image.InstanceNumber, (image.Rows, image.Columns) = uids(), count, picture.shape[:2]
        if grid:
            image.ImagePositionPatient = decimals(grid.index_to_lps([count - 1, 0, 0]))
        image.add_new("PixelData", "OB", picture.tobytes())
        image.save_as(folder / f"{count:04}.dcm", enforce_file_format=True)
    return count
