"""One exam of a cohort: where it is, where its results go, and what they were made from."""

import hashlib
import json
import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

from breastdce import __version__
from breastdce.errors import InputError
from breastdce.io.files import File, is_hidden, walk
from breastdce.io.volumes.itk import data_file
from breastdce.io.volumes.single import volume_suffix
from breastdce.options import JobOptions, typed_numbers
from breastdce.settings import AnalysisSettings, Settings

LONGEST_NAME = 48  # letters; within the 255 bytes that file systems allow, in any script
_DETACHED_HEADERS = (".nhdr", ".mhd")
_FILE_MANAGERS_OWN = {"thumbs.db", "desktop.ini"}


@dataclass(frozen=True)
class Entry:
    name: str
    paths: tuple[Path, ...]  # as `read_exam` takes them
    choices: Mapping[str, str] = field(default_factory=dict)  # its own options, from a list's columns
    problem: str = ""  # why it cannot even be tried

    @cached_property
    def source(self) -> str:
        """The file or folder that holds all of it."""
        return os.path.commonpath(self.paths) if self.paths else ""

    @cached_property
    def folder_name(self) -> str:
        """The name made safe, with a digest that tells namesakes apart, also where a disk ignores case."""
        encoding = sys.getfilesystemencoding()
        readable = (
            re.sub(r"[^\w-]+", "_", self.name.encode(encoding, "replace").decode(encoding))[-LONGEST_NAME:].strip("_-")
            or "exam"
        )
        return f"{readable}-{digest([self.name, self.source and os.path.realpath(self.source)])[:10]}"

    def options(self, shared: JobOptions) -> JobOptions:
        """The cohort's options, with this exam's own choices over them."""
        if self.problem:
            raise InputError(self.problem)
        own: dict[str, Any] = dict(self.choices)
        own.pop("earlier", None)
        if "tumour_box_lps" in own:
            try:
                own["tumour_box_lps"] = np.reshape(typed_numbers(own["tumour_box_lps"]), (-1, 3)).tolist()
            except ValueError:
                text = (
                    f"The box is {own['tumour_box_lps']!r} in the list. Give two corners as six numbers: L,P,S,L,P,S."
                )
                raise InputError(text) from None
        if "reference" in own:  # a table with gaps in a column of whole numbers is often saved with "1.0"
            own["settings"] = shared.settings.changed({"reference": re.sub(r"[.,]0+$", "", own.pop("reference"))})
        if "drawn_on" in own:
            if not (number := re.fullmatch(r"(\d+)(?:[.,]0+)?", own["drawn_on"])):
                raise InputError(f"drawn_on is {own['drawn_on']!r} in the list. Give the number of a phase, from 0.")
            own["drawn_on"] = int(number[1])
        return replace(shared, **own).anchored()

    @cached_property
    def case(self) -> str:
        """As a collection names it, and as its mask is called: "DUKE_153" for DUKE_153_0000.nii.gz and so on."""
        stems = [path.name.removesuffix(volume_suffix(path.name)) for path in self.paths if volume_suffix(path.name)]
        start = os.path.commonprefix(stems)  # noqa: RUF071 (these are names, not paths)
        shared = start if len(stems) == 1 else re.sub(r"[\W_][^\W_]*$", "", start)
        return shared if re.search(r"\d", shared) else Path(self.name).name.removesuffix(volume_suffix(self.name))

    def fingerprint(self, options: JobOptions) -> tuple[str, int]:
        """A digest of what decides the registration, a colon, and one of the rest; and the input's size in bytes."""
        settings = replace(options.settings, analysis=AnalysisSettings())
        registering = JobOptions(settings, **options.reading, region=options.region, outline=options.outline)
        digests, sizes = [], [0]
        for each in (registering, options):
            files = ((top, path) for top in (*self.paths, *each.files) for path in _files(top))
            stamps = [(str(path.relative_to(top)), *_stamp(path)) for top, path in files]
            digests.append(digest([__version__, [getattr(each, entry.name) for entry in fields(each)], stamps]))
            sizes = [size for _, size, _ in stamps]
        return ":".join(digests), sum(sizes)


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, default=_plain).encode()).hexdigest()


def _plain(value: Any) -> Any:
    if isinstance(value, Settings):
        return value.as_dict()
    if isinstance(value, sitk.Image):
        return sitk.Hash(value), value.GetSize(), value.GetOrigin(), value.GetSpacing(), value.GetDirection()
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return os.fspath(value) if isinstance(value, os.PathLike) else sorted(value)


def folders_below(top: Path, unopened: list[Path]) -> Iterator[tuple[Path, list[Path]]]:
    """Each folder with the files that the user put there, in order."""
    for folder, names in walk(top, set(), unopened):
        yield folder, [folder / name for name in names if not (is_hidden(name) or name.lower() in _FILE_MANAGERS_OWN)]


def _files(top: Path) -> list[Path]:
    return [path for _, files in folders_below(top, []) for path in files] or [top]


def _stamp(path: Path) -> tuple[int, int]:
    """Size and time of last change, or zeros for a file that cannot be read, which the job then explains."""
    with suppress(OSError, ValueError):
        parts = [path]
        if path.suffix.lower() in _DETACHED_HEADERS:
            parts.append(Path(data_file(File(str(path))).path))
        states = [part.stat() for part in parts]
        return sum(state.st_size for state in states), sum(state.st_mtime_ns for state in states)
    return 0, 0
