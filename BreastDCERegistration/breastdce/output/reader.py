"""Opening a result folder again. This needs numpy, scipy and SimpleITK alone, so Slicer's panel can call it."""

from __future__ import annotations

import gzip
import json
import os
import zlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn
from zipfile import BadZipFile

import numpy as np
import SimpleITK as sitk

from breastdce._runtime.paths import user_path
from breastdce.correction.result import Correction
from breastdce.errors import InputError
from breastdce.exam import Exam
from breastdce.image.grid import Grid
from breastdce.output import archive
from breastdce.output.layout import ARCHIVE, FORMAT_VERSION, SUMMARY

_NIFTI_HEADER_BYTES = 352


class PhaseFiles(Sequence[sitk.Image]):
    """Corrected phases that stay on disk. Each access reads one, and gives it the exact grid, which NIfTI rounds."""

    def __init__(self, paths: Sequence[Path], pixel_types: Sequence[str], grids: Sequence[Grid]) -> None:
        self._files = dict(enumerate(zip(paths, pixel_types, grids, strict=True)))
        self._count = len(paths)

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[one] for one in range(len(self))[index]]
        path, pixel_type, grid = self._files[range(len(self))[index]]
        try:
            content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
            values = np.frombuffer(content, pixel_type, offset=_NIFTI_HEADER_BYTES).reshape(grid.shape)
        except (OSError, EOFError, ValueError, zlib.error) as error:
            raise _damaged(path) from error
        return grid.image(values)


class _NotKept(Sequence[sitk.Image]):
    def __init__(self, count: int) -> None:
        self._count = count

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: Any) -> NoReturn:
        raise InputError(
            "A result folder holds no copy of the acquired phases. Open it with read_result(folder, read_exam(source))."
        )


def read_summary(folder: str | os.PathLike[str]) -> dict[str, Any]:
    """The content of a result folder's summary.json."""
    path = user_path(folder) / SUMMARY
    if not path.is_file():
        raise InputError(f"{folder} holds no finished result: it has no {SUMMARY}. Run the correction again.")
    try:
        summary = json.loads(path.read_bytes())
        version = summary["format_version"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise _damaged(path) from error
    if version != FORMAT_VERSION:
        raise InputError(f"{folder} has format version {version}. This breastdce reads version {FORMAT_VERSION}.")
    return summary


def read_result(folder: str | os.PathLike[str], original: Exam | None = None) -> Correction:
    """The correction that a result folder holds.

    `original` is the exam as acquired. Only what shows the phases before correction needs it.
    """
    folder = user_path(folder).absolute()
    phases = read_summary(folder)["phases"]
    try:
        stored: Correction = archive.load(folder / ARCHIVE)
    except (OSError, EOFError, ValueError, KeyError, TypeError, BadZipFile) as error:
        raise _damaged(folder / ARCHIVE) from error
    paths, pixel_types = [folder / phase["image"] for phase in phases], [phase["pixel_type"] for phase in phases]
    exam = replace(stored.exam, phases=PhaseFiles(paths, pixel_types, [stored.grid] * len(phases)))
    if original is None:
        return replace(stored, exam=exam, original=replace(exam, phases=_NotKept(len(phases))))
    if len(original.phases) != len(phases):
        raise InputError(
            f"{folder} was made from {len(phases)} phases, but this exam has {len(original.phases)}. "
            "Read the same exam, with the same choice of series and dropped phases."
        )
    if not Grid.of(original.phases[stored.settings.reference]).matches(stored.grid):
        raise InputError(f"{folder} was made from another exam: its grid differs. Read the exam that it was made from.")
    return replace(stored, exam=replace(exam, study=original.study, sources=original.sources), original=original)


def _damaged(path: Path) -> InputError:
    return InputError(f"{path} is missing or damaged. Run the correction again.")
