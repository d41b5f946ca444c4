"""Writing the phases and their transforms. ITK's own writers are not used: they say nothing when the disk is full."""

from dataclasses import dataclass, replace
from pathlib import Path

import SimpleITK as sitk

from breastdce.correction.result import Correction
from breastdce.correction.verdict import phase_name
from breastdce.exam import Study
from breastdce.image.grid import Grid
from breastdce.io import write_nifti
from breastdce.output import layout
from breastdce.output.reader import PhaseFiles, companion_file
from breastdce.output.record import Record, write_record
from breastdce.progress import Progress


class PhaseStore(PhaseFiles):
    """The `store` that `correct` fills: each phase goes straight to a file, and none is kept in memory."""

    def __init__(self, folder: Path, count: int, grid: Grid) -> None:
        super().__init__([folder / f"{index}.nii" for index in range(count)], grid)
        self._pixel_types: dict[int, str] = {}

    def __setitem__(self, index: int, image: sitk.Image) -> None:
        write_nifti(image, self._paths[index])
        self._pixel_types[index] = sitk.GetArrayViewFromImage(image).dtype.name

    def move(self, index: int, target: Path) -> str:
        """Give a phase's file its final name, compressing it if that ends in .gz, and return its pixel type."""
        if target.suffix == ".gz":
            write_nifti(self[index], target)
            self._paths[index].unlink()
        else:
            self._paths[index].replace(target)
        self._paths[index] = target
        return self._pixel_types[index]


@dataclass(frozen=True)
class WrittenPhase:
    image: str  # these two are paths within the result folder
    transform: str
    pixel_type: str


def write_phases(
    correction: Correction, store: PhaseStore, folder: Path, compress: bool, progress: Progress
) -> list[WrittenPhase]:
    """Fill corrected/, transforms/ and also/."""
    (folder / layout.CORRECTED).mkdir()
    (folder / layout.TRANSFORMS).mkdir()
    written = []
    for index, phase in enumerate(correction.phases):
        progress(index / len(correction.phases))
        name = phase_name(index, len(correction.phases), unreliable=phase.verdict.kind == "unreliable")
        image = f"{layout.CORRECTED}/{name}.nii" + ".gz" * compress
        transform = f"{layout.TRANSFORMS}/{name}.tfm"
        write_transform(phase.motion.to_itk(), folder / transform)
        written.append(WrittenPhase(image, transform, store.move(index, folder / image)))
    write_companions(correction, folder)
    return written


def write_companions(correction: Correction, folder: Path) -> None:
    """Each image has its transform beside it, under its own name."""
    for contrast, result in correction.contrasts():
        path = folder / companion_file(contrast, result)
        path.parent.mkdir(exist_ok=True)
        write_nifti(correction.also(contrast.name), path)
        write_transform(result.motion.to_itk(), path.with_suffix("").with_suffix(".tfm"))


def write_correction(correction: Correction, folder: Path) -> None:
    """The record from which `read_result` rebuilds it."""
    exam = correction.exam
    sources = tuple(replace(source, description="") for source in exam.sources)
    nameless = replace(exam, phases=(), study=Study(date=exam.study.date), sources=sources, dicom=())
    with (folder / layout.RECORD).open("wb") as file:
        write_record(Record(replace(correction, exam=nameless)), file)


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
