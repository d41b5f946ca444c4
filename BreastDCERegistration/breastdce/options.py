"""What a job is asked to do with one exam. This module imports nothing heavy."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

from breastdce.errors import SettingsError
from breastdce.settings import Settings

if TYPE_CHECKING:
    import SimpleITK as sitk

Mask: TypeAlias = "sitk.Image | str | os.PathLike[str]"
"""An image, or its file, on any grid. Voxels that are not zero are inside."""

Point: TypeAlias = Sequence[float]
"""Millimetres towards the patient's left, posterior and superior."""


@dataclass(frozen=True)
class JobOptions:
    settings: Settings = Settings()

    # What to read, as `read_exam` takes it.
    series: Sequence[int] | None = None
    drop: Sequence[int] = ()
    times_s: Sequence[float] | None = None

    region: Mask | None = None  # only tissue inside steers the fit

    # What to measure.
    analyse: bool = True  # without it there are no maps, tables or report
    tumour_box_lps: Sequence[Point] | None = None  # two opposite corners
    tumour_mask: Mask | None = None
    points_lps: Sequence[Point] = ()  # each point and each segment gets a curve
    segments: Sequence[Mask] = ()

    # What to write.
    dicom: bool = False
    dicom_unreliable: bool = False  # also export unreliable phases, marked as such
    identify: bool = False  # show the patient's name and ID in the report
    compress: bool = False  # .nii.gz in place of .nii

    def __post_init__(self) -> None:
        box = () if self.tumour_box_lps is None else self.tumour_box_lps
        for point in (*box, *self.points_lps):
            if len(point) != 3 or not all(map(math.isfinite, point)):
                raise SettingsError(f"{tuple(point)} is not a point. Give three numbers: L, P and S in millimetres.")
        if self.tumour_box_lps is not None and len(box) != 2:
            raise SettingsError("A tumour box is given by two opposite corners.")
        if self.tumour_box_lps is not None and self.tumour_mask is not None:
            raise SettingsError("Tumour volume is measured in a box or in a mask. Give only one of them.")
        measured = len(box) or self.tumour_mask is not None or len(self.points_lps) or len(self.segments)
        if not self.analyse and (measured or self.identify):
            raise SettingsError("Tumour volume, curves and the report need the analysis. Leave it switched on.")
