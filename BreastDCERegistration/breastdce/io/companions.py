"""Other images of an exam that are given as files."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from breastdce._runtime import limits
from breastdce.errors import InputError
from breastdce.exam import Companion, Contrast, Study
from breastdce.image.grid import Grid
from breastdce.image.placement import same_but_for_rounding
from breastdce.io.contrasts import DIXON, MAPS, contrast_in
from breastdce.io.dicom.companions import read_companions
from breastdce.io.dicom.read.frames import quietly
from breastdce.io.dicom.select.volumes import stacks_of
from breastdce.io.dicom.study import scan
from breastdce.io.files import File, list_files
from breastdce.io.volumes.single import blamed, read_header, volume_suffix
from breastdce.progress import Progress


def read_files(paths: Sequence[Path], study: Study) -> list[Companion]:
    """Volume files, or DICOM that lies outside the exam's own input."""
    files = [path for path in paths if volume_suffix(path.name)]
    folders = [path for path in paths if path not in files]
    return [*grouped([_read_file(path) for path in files]), *(_read_dicom(folders, study) if folders else ())]


def grouped(singles: Sequence[Companion]) -> list[Companion]:
    """With no times to go by, images on one grid are one acquisition if they are of diffusion, or of Dixon."""
    groups: list[Companion] = []
    for single in singles:
        for index, group in enumerate(groups):
            kinds = {each.name for each in (*group.contrasts, *single.contrasts)}
            is_kin = kinds <= {"dwi", "adc", "eadc"} or (kinds <= set(DIXON) and len(kinds) > len(group.contrasts))
            if is_kin and same_but_for_rounding(Grid.of(group.images[0]), Grid.of(single.images[0])):
                groups[index] = Companion([*group.images, *single.images], [*group.contrasts, *single.contrasts])
                break
        else:
            groups.append(single)
    return groups


def named_contrast(name: str) -> Contrast:
    kind = contrast_in(name) or "image"
    return Contrast(kind, kind in MAPS)


def _read_file(path: Path) -> Companion:
    with blamed(f"The image {path.name}"):
        header = read_header(File(str(path)))
        limits.check_companions([header.grid.shape] * header.count)
        images = [header.grid.image(values) for values in header.volumes(range(header.count))]
    return Companion(images, [named_contrast(path.name[: -len(volume_suffix(path.name))])] * len(images))


def _read_dicom(paths: Sequence[Path], study: Study) -> list[Companion]:
    with ExitStack() as open_zips, quietly():
        frames, _ = scan(list_files(paths, open_zips).files, Progress())
        if not frames:
            raise InputError(f"{paths[0]} holds no MR image to align.", also=None)
        if study.patient_id and any(frame.series.patient_id not in ("", study.patient_id) for frame in frames):
            raise InputError("The images to align have another patient's ID than the exam.", also=None)
        return read_companions(stacks_of(frames), [], list(dict.fromkeys(frame.series.uid for frame in frames)))
