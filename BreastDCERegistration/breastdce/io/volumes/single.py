"""One NIfTI, NRRD or MetaImage file: its header, its image, and what it says about being a phase."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import SimpleITK as sitk

from breastdce._runtime import limits
from breastdce._runtime.paths import PathLike
from breastdce.errors import InputError
from breastdce.io import names, selection
from breastdce.io.files import File
from breastdce.io.resemblance import Thumbnail
from breastdce.io.selection import Item
from breastdce.io.volumes import itk, nifti
from breastdce.io.volumes.header import Unreadable, VolumeFile, damage_explained
from breastdce.io.volumes.sidecar import read_sidecar

_READERS = dict.fromkeys([".nii", ".nii.gz"], nifti) | dict.fromkeys([".nrrd", ".nhdr", ".mha", ".mhd"], itk)
MOST_LABELS = 8
LABELS = "a mask or segmentation, by its few values"


def volume_suffix(name: str) -> str:
    """The ending that makes this the name of a volume file, or "" if it is not one."""
    return next((end for end in _READERS if name.lower().endswith(end) and not name.startswith(".")), "")


def read_header(file: File) -> VolumeFile:
    """Raises `Unreadable`, or an `InputError` for a header that is past the limits."""
    with damage_explained():
        header = _READERS[volume_suffix(file.name)].read_header(file)
        if header.count < 1:
            raise ValueError("no volumes")
        limits.check_phase_count(max(header.count, 2), limits.MOST_STORED_PHASES)
    return header


def read_image(path: PathLike) -> sitk.Image:
    """One 3D image from a NIfTI, NRRD or MetaImage file. A fourth axis becomes the components of a vector."""
    file = File(str(Path(path)))
    with blamed(f"The image {file.name}"):
        if not volume_suffix(file.name):
            raise Unreadable(f"has none of the endings {', '.join(_READERS)}. Save it in one of these formats.")
        header = read_header(file)
        limits.check_memory(2 * header.count * header.grid.voxel_count * header.voxel_bytes, "Reading this image")
        volumes = list(header.volumes(range(header.count)))
    return header.grid.image(volumes[0] if len(volumes) == 1 else np.stack(volumes, axis=-1))


@contextmanager
def blamed(subject: str) -> Iterator[None]:
    try:
        yield
    except Unreadable as error:
        raise InputError(f"{subject} {error}") from error


class _Source(NamedTuple):
    file: File
    header: VolumeFile | None
    problem: str = ""


def item_of(file: File, by_place: bool = True) -> Item:
    stem, folder = file.name[: -len(volume_suffix(file.name))], Path(file.path).parent
    try:
        source = _Source(file, read_header(file))
    except Unreadable as error:
        source = _Source(file, None, str(error))
    header, count = source.header, source.header.count if source.header else 1

    def thumbnails(indices: Sequence[int]) -> list[Thumbnail]:
        with suppress(Unreadable):
            if header:
                return [Thumbnail.of(header.grid, values) for values in header.volumes(indices)]
        return []

    place = (file.archive, folder, volume_suffix(file.name)) if by_place else None
    scan = read_sidecar(file.beside(f"{stem}.json"), count)
    grid, times_s = (header.grid, header.times_s) if header else (None, None)
    return Item(stem, grid, thumbnails, source, count, scan, times_s, folder.name, place)


def exclusions(items: list[Item]) -> dict[Item, str]:
    """Voxels are read only where there is doubt."""
    families, reasons = Counter(names.family(item.title) for item in items), selection.exclusions(items)
    for item in items:
        header = item.source.header
        doubtful = families[names.family(item.title)] == 1 or (header and header.voxel_bytes == 1)
        if not reasons[item] and not item.is_described and len(items) > 2 and doubtful and _holds_labels(header):
            reasons[item] = LABELS
    return reasons


def _holds_labels(header: VolumeFile | None) -> bool:
    if not header or header.count > 1 or header.grid.voxel_count * header.voxel_bytes > limits.GB:
        return False
    try:
        (values,) = header.volumes([0])
    except Unreadable:
        return False  # it stays a phase, and is reported when it is loaded
    if len(np.unique(values.ravel()[::97])) > MOST_LABELS:
        return False
    labels = np.unique(values)
    return 2 <= len(labels) <= MOST_LABELS and labels[0] == 0 and (labels[1] == 1 or len(labels) == 2)
