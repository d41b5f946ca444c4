"""Finding the files of an input. A zip is read in place, so nothing in it is ever written to disk."""

from __future__ import annotations

import io
import os
import posixpath
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO, cast

from breastdce._runtime import limits
from breastdce._runtime.paths import Paths, user_path
from breastdce.errors import InputError

RESULT_MARKER = ".breastdce.json"  # marks our result folders, which may lie inside the study that they came from
ZIP_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)


@dataclass(frozen=True)
class File:
    """A file on disk, or the member `path` of a zip."""

    path: str
    archive: zipfile.ZipFile | None = None

    @property
    def name(self) -> str:
        return Path(self.path).name

    @property
    def size(self) -> int:
        return self.archive.getinfo(self.path).file_size if self.archive else Path(self.path).stat().st_size

    def open(self) -> BinaryIO:
        if self.archive:
            return io.BufferedReader(cast(io.RawIOBase, self.archive.open(self.path)))
        return Path(self.path).open("rb")

    def beside(self, name: str) -> File:
        """The file that a detached header names."""
        if self.archive:
            return File(posixpath.normpath(posixpath.join(posixpath.dirname(self.path), name)), self.archive)
        return File(str(Path(self.path).parent / name))


@dataclass
class Listing:
    files: list[File] = field(default_factory=list)
    one_by_one: bool = True  # each file was named by the user, in this order
    unopened: list[Path] = field(default_factory=list)  # folders and zips met on the way that could not be opened

    def add(self, file: File) -> None:
        self.files.append(file)
        limits.check_file_count(len(self.files))


def list_files(paths: Paths, open_zips: ExitStack) -> Listing:
    """Every file in `paths`, which are files, folders and zips. The zips stay open until `open_zips` is closed."""
    listing = Listing()
    walked: set[Path] = set()
    for path in _existing(paths):
        if path.is_dir():
            listing.one_by_one = False
            _add_folder(listing, path, walked, open_zips)
        elif path.suffix.lower() == ".zip":
            listing.one_by_one = False
            _add_zip(listing, path, open_zips)
        elif path.is_file():
            listing.add(File(str(path)))
    if not listing.files:
        state = "cannot be opened. Check its permissions" if listing.unopened else "is empty. Give the study's folder"
        raise InputError(f"The input folder {state}.")
    return listing


def _existing(paths: Paths) -> list[Path]:
    given = [paths] if isinstance(paths, str | os.PathLike) or not isinstance(paths, Iterable) else list(paths)
    if not given or not all(isinstance(path, str | os.PathLike) and os.fspath(path) for path in given):
        raise InputError("No input was named. Give the path of a study's folder, a zip, a 4D file or several 3D files.")
    found = [user_path(path) for path in given]
    for path in found:
        if not os.path.exists(path):  # noqa: PTH110 (Path's own raises for a name that is too long)
            raise InputError(f"{path} does not exist, or you may not open it. Check the path.")
    return [path.parent if path.name.upper() == "DICOMDIR" and path.is_file() else path for path in found]


def walk(top: Path, walked: set[Path], unopened: list[Path]) -> Iterator[tuple[Path, list[str]]]:
    """Each folder that is not in `walked`, with its files' names. Hidden ones and our results are passed over."""
    for name, subfolders, files in os.walk(top, onerror=lambda e: unopened.append(Path(e.filename)), followlinks=True):
        folder = Path(name)
        if folder.resolve() in walked or (folder != top and RESULT_MARKER in files):
            subfolders.clear()
            continue
        walked.add(folder.resolve())
        subfolders[:] = sorted(subfolder for subfolder in subfolders if not is_hidden(subfolder))
        yield folder, sorted(files)


def _add_folder(listing: Listing, top: Path, walked: set[Path], open_zips: ExitStack) -> None:
    for folder, files in walk(top, walked, listing.unopened):
        for path in _ordinary_files(folder, files):
            if path.suffix.lower() != ".zip" or is_hidden(path.name):
                listing.add(File(str(path)))
            elif zipfile.is_zipfile(path):
                _add_zip(listing, path, open_zips)
            else:
                listing.unopened.append(path)


def _ordinary_files(folder: Path, names: list[str]) -> Iterator[Path]:
    """Without pipes and devices, which block when read. A broken link stays: it counts as a damaged file."""
    paths = (folder / name for name in names)
    return (path for path in paths if os.path.isfile(path) or not os.path.exists(path))  # noqa: PTH110, PTH113


def _add_zip(listing: Listing, path: Path, open_zips: ExitStack) -> None:
    try:
        archive = open_zips.enter_context(zipfile.ZipFile(path))
    except (zipfile.BadZipFile, OSError, ValueError, NotImplementedError) as error:
        raise InputError("The zip is damaged or incomplete. Download or copy it again.") from error
    members = [member for member in archive.infolist() if not member.filename.endswith("/")]
    limits.check_zip_size(sum(member.file_size for member in members))
    if any(member.flag_bits & 1 or member.compress_type not in ZIP_METHODS for member in members):
        raise InputError("The zip has a password or an unusual compression. Unpack it, and give the folder.")
    results = tuple(
        name.removesuffix(RESULT_MARKER) for name in archive.namelist() if name.endswith(f"/{RESULT_MARKER}")
    )
    for name in sorted({member.filename for member in members}):
        if not name.startswith(results) and not any(is_hidden(folder) for folder in name.split("/")[:-1]):
            listing.add(File(name, archive))


def is_hidden(name: str) -> bool:
    return (name.startswith(".") and name not in (".", "..")) or name == "__MACOSX"
