"""maps/, masks/ and tables/."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from breastdce.analysis import Analysis, tables
from breastdce.analysis.images import Maps
from breastdce.correction.result import Correction
from breastdce.io.volumes.nifti import write_nifti, write_slices
from breastdce.output import layout
from breastdce.progress import Progress
from breastdce.tables import write_csv

# Further digits are noise, and would be most of the file. Rounded down, a value passes a threshold as it did before.
STEPS = {"percent_enhancement": 2**-4, "volume_change": 2**-6, "consistency": 2**-8}


def write_maps(maps: Maps, folder: Path, progress: Progress) -> None:
    """One at a time, so that memory does not grow with the number of phases."""
    (folder / layout.MAPS).mkdir(exist_ok=True)
    for name, grid, slices in maps:
        progress(0)
        step = next((step for start, step in STEPS.items() if name.startswith(start)), None)
        rounded = (np.floor(each / step) * step if step else each for each in slices)
        write_slices(rounded, grid, folder / layout.MAPS / f"{name}.nii.gz")
        del slices


def write_masks(images: Iterable[tuple[str, sitk.Image]], folder: Path) -> None:
    for name, image in images:
        (folder / layout.MASKS).mkdir(exist_ok=True)
        write_nifti(image, folder / layout.MASKS / f"{name}.nii.gz")


def write_tables(correction: Correction, analysis: Analysis, folder: Path) -> None:
    (folder / layout.TABLES).mkdir()
    for name, columns, rows in tables(correction, analysis):
        write_csv(folder / layout.TABLES / f"{name}.csv", rows, columns)
