"""The real exams and anatomies in the folder that BREASTDCE_DATA names. docs/validation/index.md gives its layout."""

from __future__ import annotations

import json
import os
import tarfile
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import SimpleITK as sitk


def folders(kind: str) -> dict[str, Path]:
    """The "exams", "anatomies" or "outlines" by name; none if the variable is not set."""
    data = os.environ.get("BREASTDCE_DATA")
    return {folder.name: folder for folder in sorted(Path(data, kind).iterdir())} if data else {}


def _exam(name: str) -> Path:
    if name not in folders("exams"):
        raise SystemExit(f"Set BREASTDCE_DATA to a folder that holds exams/{name}.")
    return folders("exams")[name]


@cache
def _unpacked(name: str) -> TemporaryDirectory[str]:
    scratch = TemporaryDirectory()
    for archive in _exam(name).glob("*.tar.xz"):
        with tarfile.open(archive) as packed:
            packed.extractall(scratch.name, filter="data")
    return scratch


def study(name: str) -> Path:
    """An exam's DICOM files, unpacked until the program ends."""
    return Path(_unpacked(name).name)


def phase_files(name: str) -> list[list[Path]]:
    """Each phase's files in slice order."""
    phases = json.loads((_exam(name) / "exam.json").read_text())["phases"]
    return [[study(name) / file for file in phase["files"]] for phase in phases]


def labelled() -> list[str]:
    """The exams that have `labels`."""
    return [name for name, folder in folders("exams").items() if (folder / "labels.nii.gz").exists()]


def labels(name: str) -> sitk.Image:
    """Model-labelled: 1 breast, 2 lesion."""
    return sitk.ReadImage(_exam(name) / "labels.nii.gz")
