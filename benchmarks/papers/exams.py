"""The real exam that the experiments use."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import SimpleITK as sitk

sys.path.append(str(Path(__file__).resolve().parents[1]))  # for what all the benchmarks share
import real_data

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
    first, *_, last = real_data.phase_files("ispy1-1002")
    pre, post = (sitk.ReadImage(files, sitk.sitkFloat32) for files in (first, last))
    return Ispy(pre, post, sitk.GetArrayFromImage(real_data.labels("ispy1-1002")))
