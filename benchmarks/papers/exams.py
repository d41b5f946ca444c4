"""The real exam that the experiments use."""

from __future__ import annotations

import json
import os
import tarfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import SimpleITK as sitk

CREDIT = "Images: I-SPY 1, patient 1002 (Newitt, Hylton and the ACRIN 6657 team; TCIA, CC BY 3.0)"
LESION = 2


@dataclass(frozen=True, eq=False)
class Ispy:
    pre: sitk.Image  # float32
    post: sitk.Image  # the last phase
    labels: np.ndarray  # model-labelled: 1 breast, 2 lesion

    @property
    def lesion_slice(self) -> int:
        """The slice with the most lesion."""
        return int((self.labels == LESION).sum((1, 2)).argmax())


@cache
def ispy() -> Ispy:
    """ispy1-1002: sagittal, 256 x 256 x 60, with almost no motion."""
    folder = Path(os.environ.get("BREASTDCE_DATA", "")) / "exams" / "ispy1-1002"
    if not folder.is_dir():
        raise SystemExit("Set BREASTDCE_DATA to a folder that holds exams/ispy1-1002.")
    first, *_, last = json.loads((folder / "exam.json").read_text())["phases"]
    with TemporaryDirectory() as unpacked, tarfile.open(folder / "study.tar.xz") as archive:
        archive.extractall(unpacked, filter="data")
        pre, post = (
            sitk.ReadImage([Path(unpacked) / name for name in phase["files"]], sitk.sitkFloat32)
            for phase in (first, last)
        )
    return Ispy(pre, post, sitk.GetArrayFromImage(sitk.ReadImage(folder / "labels.nii.gz")))
