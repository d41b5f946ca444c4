"""Filling a result folder so that it is either complete or plainly not, and so that nothing else in it is touched."""

from __future__ import annotations

import errno
import json
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass, field
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout
from isal import isal_zlib

from breastdce._runtime.threads import in_parallel
from breastdce.errors import OutputError
from breastdce.output.layout import CHANGED, ENTRIES, LOCK, MANIFEST, REPORT, STAGING, SUMMARY

_NO_ROOM = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG}


class FolderBusy(OutputError):
    """Another run is writing to the folder."""


@dataclass(frozen=True)
class Manifest:
    sizes: dict[str, int] = field(default_factory=dict)  # of our files, by their path within the folder
    made_from: str = ""  # a digest of inputs and options, by which a batch knows what it need not do again
    swapping: bool = False  # a run was cut short while it moved its files into place
    checksums: dict[str, int] = field(default_factory=dict)  # format 1 has none

    @classmethod
    def of(cls, folder: Path) -> Manifest:
        """Without a readable manifest, no file counts as ours."""
        try:
            stored = cls(**json.loads((folder / MANIFEST).read_bytes()))
            return cls(dict(stored.sizes), stored.made_from, stored.swapping, dict(stored.checksums))
        except (OSError, ValueError, TypeError):
            return cls()

    def write(self, folder: Path) -> None:
        replace_text(folder / MANIFEST, json.dumps(asdict(self)))


def is_current(folder: Path, made_from: str) -> bool:
    """Whether the folder holds a whole result that was made from these inputs and options."""
    manifest = Manifest.of(folder)
    try:
        whole = all((folder / name).stat().st_size == size for name, size in manifest.sizes.items())
    except OSError:
        return False
    return whole and SUMMARY in manifest.sizes and manifest.made_from == made_from


def replace_text(path: Path, text: str) -> None:
    """Write a file whole or not at all."""
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8", errors="replace")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a hidden file name to write to, and gives that file the name `path` if all went well."""
    draft = path.with_name(f"{STAGING}{path.name}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def writing_to(folder: Path) -> Iterator[None]:
    """Put the system's complaints into plain words."""
    try:
        yield
    except OSError as error:
        advice = "Free some space, or choose" if error.errno in _NO_ROOM else "Choose"
        raise OutputError(f"Cannot write to {folder}: {error.strerror or error}. {advice} another folder.") from error


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Make the folder and keep other runs out of it. Folders made here that stay empty are removed again."""
    with ExitStack() as undo:
        with writing_to(folder):
            if folder.exists() and not folder.is_dir():
                raise OutputError(f"{folder} is a file. Name a folder for the results.")
            made = [path for path in (folder, *folder.parents) if not path.exists()]
            undo.callback(_remove_if_empty, made)
            folder.mkdir(parents=True, exist_ok=True)
            lock = FileLock(folder / LOCK, timeout=0)
            try:
                lock.acquire()
            except Timeout:
                raise FolderBusy(
                    f"Another run is writing to {folder}. Wait for it, or choose another folder."
                ) from None
            undo.callback(lock.release)
            undo.callback(_remove_lock_file, folder)
        yield


@contextmanager
def staged(
    folder: Path,
    *,
    overwrite: bool = False,
    inputs: Sequence[Path] = (),
    made_from: str = "",
    keeps: Callable[[str], bool] = lambda name: False,
) -> Iterator[Path]:
    """Yields a hidden folder to fill, whose content becomes the result if the block ends well.

    Everything that could stop that is refused first. Until then, earlier results stay as they are. Those whose
    name `keeps` accepts stay for good, unless a new file has that name.
    """
    with claimed(folder), writing_to(folder):
        _check_inputs(folder, inputs)
        _check_free(folder, overwrite)
        staging = folder / STAGING
        shutil.rmtree(staging, ignore_errors=True)  # left by a run that was killed
        staging.mkdir()
        try:
            yield staging
            _commit(staging, folder, made_from, keeps)
        finally:
            shutil.rmtree(staging, ignore_errors=True)


def _check_inputs(folder: Path, inputs: Sequence[Path]) -> None:
    home = folder.resolve()
    for given in inputs:
        if given.resolve() == home:
            raise OutputError(f"{folder} is the input. Give the results a folder of their own.")
        for path in (given.resolve(), *(link.resolve() for link in _links(given))):
            if any(path.is_relative_to(home / entry) for entry in (*ENTRIES, STAGING)):
                raise OutputError(f"The results would replace the input {given}. Choose another output folder.")


def _links(folder: Path) -> Iterator[Path]:
    with suppress(OSError), os.scandir(folder) as entries:
        yield from (Path(entry) for entry in entries if entry.is_symlink())


def _check_free(folder: Path, overwrite: bool) -> None:
    manifest = Manifest.of(folder)
    ours = {name.partition("/")[0] for name in manifest.sizes}
    for entry in ENTRIES:
        path = folder / entry
        empty = path.is_dir() and not any(path.iterdir())
        if path.is_symlink() or (path.exists() and entry not in ours and not empty):
            raise not_ours(path)
    results = [SUMMARY] if manifest.swapping else manifest.sizes
    if not overwrite and any((folder / name).exists() for name in results):
        raise OutputError(f"{folder} holds results already. Choose another folder, or replace them.", overwrite=True)


def not_ours(path: Path) -> OutputError:
    return OutputError(f"{path} is in the way, and breastdce did not write it. Move it, or choose another folder.")


def _commit(staging: Path, folder: Path, made_from: str, keeps: Callable[[str], bool]) -> None:
    """Swap the old files for the new. Wherever this is cut short, the manifest lists every file of ours."""
    earlier = Manifest.of(folder)
    old = earlier.sizes
    new = {name: (staging / name).stat().st_size for name in _files(staging)}
    for name in new.keys() - old.keys():
        if os.path.lexists(folder / name):
            raise not_ours(folder / name)
    # Going by the files that are there, and not by the manifest's names, keeps every deletion inside the folder.
    ours = [name for entry in reversed(ENTRIES) for name in _files(folder, entry) if name in old]
    kept = {name: old[name] for name in ours if name not in new and keeps(name)}
    doomed = [name for name in ours if name not in kept]
    checksums = dict(zip(new, in_parallel(_checksum, [staging / name for name in new]), strict=True))
    for name in kept:
        if name in earlier.checksums or _was_edited(folder, name, earlier):
            checksums[name] = earlier.checksums.get(name, -1)
    for name in doomed:
        if not earlier.swapping and _was_edited(folder, name, earlier):
            _keep_copy(folder / name, folder / CHANGED)
    Manifest(old | new, swapping=True).write(folder)
    _set_aside(folder, doomed, staging, earlier)
    emptied = {folder / parent for name in doomed for parent in Path(name).parents[:-1]}
    _remove_if_empty(sorted(emptied, reverse=True))
    for name in sorted(new, key=lambda name: (name == SUMMARY, name == REPORT)):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (staging / name).replace(folder / name)
    Manifest(kept | new, made_from, checksums=checksums).write(folder)


def _checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            checksum = isal_zlib.crc32(chunk, checksum)
    return checksum


def _was_edited(folder: Path, name: str, manifest: Manifest) -> bool:
    state = (folder / name).lstat()
    if state.st_size != manifest.sizes[name] or (folder / name).is_symlink():
        return True
    if name in manifest.checksums:
        return _checksum(folder / name) != manifest.checksums[name]
    return state.st_mtime_ns > (folder / MANIFEST).stat().st_mtime_ns


def _set_aside(folder: Path, names: Sequence[str], staging: Path, manifest: Manifest) -> None:
    """Move all the old files into `staging`, or none. Windows holds on to one that another program has open."""
    for done, name in enumerate(names):
        try:
            (folder / name).replace(staging / f".old-{done}")
        except OSError as error:
            for number in reversed(range(done)):
                (staging / f".old-{number}").replace(folder / names[number])
            manifest.write(folder)
            text = f"{folder / name} cannot be replaced: {error.strerror}. Close the program that has it open"
            raise OutputError(f"{text}, and run again. The earlier results are as they were.") from error


def _keep_copy(path: Path, shelf: Path) -> None:
    """A result that has changed since we wrote it may hold the user's work, such as notes in a table."""
    shelf.mkdir(exist_ok=True)
    targets = (shelf / f"{number}_{path.name}" for number in count(1))
    shutil.copy2(path, next(target for target in targets if not os.path.lexists(target)), follow_symlinks=False)


def _files(folder: Path, entry: str = "") -> list[str]:
    """The files at or below `entry`, by their path within the folder. Links to folders are not followed."""
    if (folder / entry).is_file():
        return [entry]
    walked = os.walk(folder / entry)
    return [Path(parent, name).relative_to(folder).as_posix() for parent, _, names in walked for name in names]


def _remove_lock_file(folder: Path) -> None:
    with suppress(OSError):  # Windows cannot remove it while it is held, and does so on release
        (folder / LOCK).unlink()


def _remove_if_empty(folders: Iterable[Path]) -> None:
    for path in folders:
        with suppress(OSError):
            path.rmdir()
