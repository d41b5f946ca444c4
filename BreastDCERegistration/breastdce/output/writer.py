"""Writing the phases and their transforms. ITK's own writers are not used: they say nothing when the disk is full."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

import SimpleITK as sitk

from breastdce.correction.result import Correction
from breastdce.exam import Study
from breastdce.image.grid import Grid
from breastdce.io import write_nifti
from breastdce.output import archive, layout
from breastdce.output.reader import PhaseFiles
from breastdce.progress import Progress


class PhaseStore(PhaseFiles):
    """The `store` that `correct` fills: each phase goes straight to a file, and none is kept in memory."""

    def __init__(self, folder: Path, count: int) -> None:
        super().__init__([], [], [])
        self._folder, self._count = folder, count

    def __setitem__(self, index: int, image: sitk.Image) -> None:
        path = self._folder / f"{index}.nii"
        write_nifti(image, path)
        self._files[index] = path, sitk.GetArrayViewFromImage(image).dtype.name, Grid.of(image)

    def move(self, index: int, target: Path) -> str:
        """Give a phase's file its final name, compressing it if that ends in .gz, and return its pixel type."""
        path, pixel_type, grid = self._files[index]
        if target.suffix == path.suffix:
            path.replace(target)
        else:
            write_nifti(self[index], target)
            path.unlink()
        self._files[index] = target, pixel_type, grid
        return pixel_type


@dataclass(frozen=True)
class WrittenPhase:
    image: str  # these two are paths within the result folder
    transform: str
    pixel_type: str


def write_phases(
    correction: Correction, store: PhaseStore, folder: Path, compress: bool, progress: Progress
) -> list[WrittenPhase]:
    """Fill corrected/ and transforms/, and write the archive from which `read_result` rebuilds the correction."""
    (folder / layout.CORRECTED).mkdir()
    (folder / layout.TRANSFORMS).mkdir()
    written = []
    for index, phase in enumerate(correction.phases):
        progress(index / len(correction.phases))
        name = layout.phase_name(index, len(correction.phases), unreliable=phase.verdict.kind == "unreliable")
        image = f"{layout.CORRECTED}/{name}.nii" + ".gz" * compress
        transform = f"{layout.TRANSFORMS}/{name}.tfm"
        write_transform(phase.motion.to_itk(), folder / transform)
        written.append(WrittenPhase(image, transform, store.move(index, folder / image)))
    exam = correction.exam
    sources = tuple(replace(source, description="") for source in exam.sources)
    nameless = replace(exam, phases=(), study=Study(date=exam.study.date), sources=sources, dicom=())
    archive.save(replace(correction, original=nameless, exam=nameless), folder / layout.ARCHIVE)
    return written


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
