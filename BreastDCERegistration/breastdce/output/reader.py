"""Opening a result folder again. This needs numpy, scipy and SimpleITK alone, so Slicer's panel can call it."""

import gzip
import json
import shutil
import tempfile
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn
from zipfile import BadZipFile

import numpy as np
import SimpleITK as sitk

from breastdce._runtime.paths import PathLike, itk_opens, user_path
from breastdce.correction.result import Correction, PhaseResult
from breastdce.correction.verdict import companion_name
from breastdce.errors import InputError
from breastdce.exam import Contrast, Exam
from breastdce.image.grid import Grid
from breastdce.output.layout import ALSO, FORMAT_VERSION, RECORD, SUMMARY
from breastdce.output.record import read_record
from breastdce.views import Hanging


class PhaseFiles(Sequence[sitk.Image]):
    """Corrected phases that stay on disk. Each access reads one, and gives it the exact grid, which NIfTI rounds."""

    def __init__(self, paths: Sequence[Path], grid: Grid) -> None:
        self._paths, self._grid = list(paths), grid

    def __len__(self) -> int:
        return len(self._paths)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[one] for one in range(len(self))[index]]
        path, grid = self._paths[index], self._grid
        try:
            image = _read_whole(path)
        except (OSError, EOFError, RuntimeError, zlib.error) as error:
            raise _damaged(path) from error
        if Grid.of(image).matches(grid):
            return grid.place(image)
        # Another program may have saved it again with its axes in another order. NIfTI cannot hold a skew.
        turned, skew = (
            Hanging.along(Grid.of(image), grid.axes_lps.T),
            np.abs(grid.axes_lps.T @ grid.axes_lps - np.eye(3)),
        )
        if not turned.grid.matches(grid, within_vox=0.5 + skew.max() * grid.extent_mm.sum() / grid.spacing_mm.min()):
            raise InputError(f"{path} is no longer on the result's grid. Run the correction again.")
        return grid.image(turned.turn(sitk.GetArrayViewFromImage(image)))


def companion_file(contrast: Contrast, result: PhaseResult) -> str:
    return f"{ALSO}/{companion_name(contrast.name, result.verdict)}.nii.gz"


def _read_whole(path: Path) -> sitk.Image:
    """ITK alone would fill a truncated file up without a word."""
    with tempfile.TemporaryDirectory() as folder:
        plain = path if path.suffix == ".nii" and itk_opens(path) else Path(folder, "phase.nii")
        if plain != path:
            with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as source, plain.open("wb") as copy:
                shutil.copyfileobj(source, copy)
        image = sitk.ReadImage(plain)
        voxel_bytes = image.GetNumberOfPixels() * int(image.GetMetaData("bitpix")) // 8
        if image.GetDimension() != 3 or plain.stat().st_size < float(image.GetMetaData("vox_offset")) + voxel_bytes:
            raise EOFError
        return image


class _NotKept(Sequence[sitk.Image]):
    def __init__(self, count: int) -> None:
        self._count = count

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: Any) -> NoReturn:
        raise InputError(
            "A result folder holds no copy of the acquired phases. Open it with read_result(folder, read_exam(source))."
        )


def read_summary(folder: PathLike) -> dict[str, Any]:
    """The content of a result folder's summary.json."""
    path = user_path(folder) / SUMMARY
    if not path.is_file():
        raise InputError(f"{folder} holds no finished result: it has no {SUMMARY}. Run the correction again.")
    try:
        summary = json.loads(path.read_bytes())
        version = summary["format_version"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise _damaged(path) from error
    if version not in range(1, FORMAT_VERSION + 1):
        raise InputError(f"{folder} has format version {version}. Open it with a newer breastdce.")
    return summary


def first_doubt(summary: Mapping[str, Any]) -> str:
    """Why the first unreliable phase is so, or ""."""
    doubted = (phase for phase in summary["phases"] if phase["verdict"] == "unreliable")
    return next((f"Phase {phase['index']}: {phase['reason']}" for phase in doubted), "")


def read_result(folder: PathLike, original: Exam | None = None) -> Correction:
    """The correction that the result `folder` holds.

    `original` is the exam as acquired. Only what shows the phases before correction needs it.
    """
    folder = user_path(folder).absolute()
    summary = read_summary(folder)
    if "phases" not in summary:
        raise InputError(f"{folder} holds a comparison of two visits. Give the result folder of one exam.")
    phases = summary["phases"]
    try:
        with (folder / RECORD).open("rb") as file:
            stored = read_record(file).correction
    except (OSError, EOFError, ValueError, KeyError, TypeError, BadZipFile, zlib.error) as error:
        raise _damaged(folder / RECORD) from error
    exam = replace(stored.exam, phases=PhaseFiles([folder / phase["image"] for phase in phases], stored.grid))
    companions = (
        replace(each, images=PhaseFiles([folder / companion_file(c, result) for c in each.contrasts], stored.grid))
        for each, result in zip(exam.companions, stored.companions, strict=True)
    )
    exam = replace(
        exam, companions=tuple(companions), study=replace(exam.study, stored_code=summary["study"]["code"] or "")
    )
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
