"""Writing images and transforms. ITK's own writers are not used, since they say nothing when the disk is full."""

from __future__ import annotations

from pathlib import Path

import nibabel
import numpy as np
import SimpleITK as sitk

from breastdce.geometry import Grid
from breastdce.output.reader import PhaseFiles

_LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])


def write_image(values: np.ndarray, grid: Grid, path: Path) -> None:
    """Write NIfTI, which is compressed if the name ends in .gz."""
    index_to_lps = np.eye(4)
    index_to_lps[:3, :3] = (grid.axes_lps * grid.spacing_mm)[:, ::-1]
    index_to_lps[:3, 3] = grid.origin_lps
    values = values.view(np.uint8) if values.dtype == bool else values
    image = nibabel.Nifti1Image(values.T, _LPS_TO_RAS @ index_to_lps, dtype=values.dtype)
    image.set_sform(image.affine, "scanner")
    image.set_qform(_LPS_TO_RAS @ index_to_lps, "scanner")
    image.header.set_xyzt_units("mm")
    image.to_filename(path)


def write_transform(transform: sitk.Transform, path: Path) -> None:
    """Write ITK's text format. Displacements keep seven digits, which is what their float32 source holds."""
    parameters = transform.GetParameters()
    lines = [
        "#Insight Transform File V1.0",
        "#Transform 0",
        f"Transform: {transform.GetName()}_double_3_3",
        "Parameters:" + " %.7g" * len(parameters) % parameters,
        "FixedParameters: " + " ".join(map(repr, transform.GetFixedParameters())),
    ]
    path.write_text("\n".join(lines) + "\n", encoding="ascii", newline="\n")


class PhaseStore(PhaseFiles):
    """The `store` that `correct` fills: each phase goes straight to its file, and none is kept in memory."""

    def __init__(self, folder: Path, count: int) -> None:
        super().__init__([], [], [])
        self._folder, self._count = folder, count

    def __setitem__(self, index: int, image: sitk.Image) -> None:
        values, grid, path = sitk.GetArrayViewFromImage(image), Grid.of(image), self._folder / f"{index}.nii"
        write_image(values, grid, path)
        self._files[index] = path, values.dtype.name, grid

    def pixel_type(self, index: int) -> str:
        return self._files[index][1]

    def move(self, index: int, target: Path) -> None:
        """Give a phase's file its final name, compressing it if that ends in .gz."""
        path, pixel_type, grid = self._files[index]
        if target.suffix == path.suffix:
            path.replace(target)
        else:
            image = self[index]
            write_image(sitk.GetArrayViewFromImage(image), grid, target)
            path.unlink()
        self._files[index] = target, pixel_type, grid
