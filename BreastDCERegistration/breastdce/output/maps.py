"""maps/, masks/ and tables/."""

from pathlib import Path

from breastdce import views
from breastdce.analysis import Analysis, maps, tables
from breastdce.analysis.images import Images
from breastdce.analysis.phases import PhaseReader, shown_phases
from breastdce.correction.result import Correction
from breastdce.correction.verdict import phase_name
from breastdce.io import write_nifti
from breastdce.output import layout
from breastdce.progress import Progress
from breastdce.tables import write_csv

# These are large and noisy, so compressing takes twenty times as long as writing. The rest are small or labels.
DENSE = ("subtraction", "percent_enhancement", "ser", "deenhanced")


def write_maps(correction: Correction, analysis: Analysis, folder: Path, compress: bool, progress: Progress) -> None:
    write_images(maps(correction, analysis), folder, compress, progress.part(0, 0.5))
    write_images(_of_each_phase(correction, analysis), folder, compress, progress.part(0.5, 1))


def write_images(images: Images, folder: Path, compress: bool, progress: Progress) -> None:
    """One at a time, so that memory does not grow with the number of phases."""
    (folder / layout.MAPS).mkdir(exist_ok=True)
    for name, image in images:
        progress(0)
        ending = ".nii" if name.startswith(DENSE) and not compress else ".nii.gz"
        write_nifti(image, folder / layout.MAPS / (name + ending))
        del image


def write_masks(images: Images, folder: Path) -> None:
    for name, image in images:
        (folder / layout.MASKS).mkdir(exist_ok=True)
        write_nifti(image, folder / layout.MASKS / f"{name}.nii.gz")


def _of_each_phase(correction: Correction, analysis: Analysis) -> Images:
    """What the registration found, and the subtractions that the analysis leaves out of a long series."""
    grid, count = correction.grid, len(correction.phases)
    phases, subtracted = PhaseReader(correction, keep=[0]), {0, *shown_phases(correction, analysis.timing)}
    for index, phase in enumerate(correction.phases):
        name = phase_name(index, count, unreliable=analysis.uses_unreliable(index))
        if phase.consistency is not None:
            yield f"consistency_{name}", phase.consistency.error_mm.image()
            yield f"volume_change_{name}", phase.volume_change_percent().image()
        if phase.enhancement is not None:
            yield f"enhancement_{name}", phase.enhancement.image()
        if (deenhanced := correction.deenhanced(index)) is not None:
            yield f"deenhanced_{name}", deenhanced
        if index not in subtracted:
            pair = phases.signals([0, index], "after")
            end = phase_name(index, count, "_after", unreliable=analysis.uses_unreliable(0, index))
            yield f"subtraction_{end}", grid.image(views.subtraction(pair.pre, pair.early, pair.valid))
            if pair.valid is not None:
                yield f"no_data_{end}", grid.image(~pair.valid)


def write_tables(correction: Correction, analysis: Analysis, folder: Path) -> None:
    (folder / layout.TABLES).mkdir()
    for name, columns, rows in tables(correction, analysis):
        write_csv(folder / layout.TABLES / f"{name}.csv", rows, columns)
