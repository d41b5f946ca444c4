"""Finding the exams in a folder tree.

DICOM files belong together if they are of one study, however they are spread over folders and zips. Volume files
belong together only within a folder, by the rule that `read_exam` applies to them.
"""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from breastdce.batch.entry import Entry, digest, folders_below
from breastdce.errors import InputError
from breastdce.io.dicom.read.frames import Frame, NoFrames, quietly, read_frames
from breastdce.io.dicom.select.anonymised import StudyKey, joined_studies
from breastdce.io.files import File, list_files
from breastdce.io.volumes.series import volume_sets
from breastdce.io.volumes.single import read_header, volume_suffix

SAMPLED_FILES = 16  # if these are of one study, the folder is taken to be; reading the exam checks every file

DAMAGED: StudyKey = ()


@dataclass(frozen=True)
class _Part:
    """What one folder or zip holds of one study."""

    place: Path
    study: StudyKey
    paths: list[Path]
    frames: list[Frame]  # the first of each file that was looked at


def find_exams(root: Path) -> list[Entry]:
    """Every exam at any depth. What may be a broken exam is listed too, so that the batch says what is wrong."""
    parts: list[_Part] = []
    entries: list[Entry] = []
    lone_volumes: list[Entry] = []
    unopened: list[Path] = []
    with quietly():
        for folder, paths in folders_below(root, unopened):
            paths = [path for path in paths if path.is_file() or not path.exists()]  # reading a pipe would block
            zips = [path for path in paths if path.suffix.lower() == ".zip"]
            others = [path for path in paths if not (volume_suffix(path.name) or path.suffix.lower() == ".zip")]
            parts += _in_folder(folder, others)
            parts += [part for path in zips for part in _in_zip(path)]
            for entry in _volume_exams(root, folder, [path for path in paths if volume_suffix(path.name)]):
                (lone_volumes if _is_one_volume(entry) else entries).append(entry)
    entries += _dicom_exams(root, [part for part in parts if part.study != DAMAGED])

    homes = {path for entry in entries for path in entry.paths}
    occupied = {folder for entry in entries for folder in (Path(entry.source), *Path(entry.source).parents)}
    for place, paths in {part.place: part.paths for part in parts if part.study == DAMAGED}.items():
        if homes.isdisjoint([*paths, place, *place.parents]):
            entries.append(Entry(_name(root, place), tuple(paths)))
    for entry in lone_volumes:  # beside an exam, a single volume is another scan or a mask
        if entry.paths[0].parent not in occupied and homes.isdisjoint(entry.paths[0].parents):
            entries.append(entry)
    problem = "The folder cannot be opened. Check its permissions."
    return entries + [Entry(_name(root, folder), (folder,), problem=problem) for folder in unopened]


def _name(root: Path, place: Path) -> str:
    return root.resolve().name if place == root else place.relative_to(root).as_posix()


def _volume_exams(root: Path, folder: Path, paths: list[Path]) -> Iterator[Entry]:
    try:
        sets = [[Path(file.path) for file in files] for files in volume_sets([File(str(path)) for path in paths])]
    except InputError as error:  # a header is past the limits: set its file apart, and go on with the others
        if len(paths) == 1:
            yield Entry(_name(root, paths[0]), (paths[0],), problem=str(error))
            return
        for group in ([path for path in paths if _count(path)], *([path] for path in paths if not _count(path))):
            if group != paths:
                yield from _volume_exams(root, folder, group)
        return
    several = [members for members in sets if len(members) > 1]
    for members in sets:
        yield Entry(_name(root, folder if several == [members] else members[0]), tuple(members))


def _count(path: Path) -> int:
    """The volumes in a file, or 0 if its header is refused."""
    try:
        return read_header(File(str(path))).count
    except InputError:
        return 0


def _is_one_volume(entry: Entry) -> bool:
    return len(entry.paths) == 1 and _count(entry.paths[0]) == 1


def _identity(file: File) -> tuple[StudyKey, list[Frame]] | None:
    """The study and first frame of an MR image, and None for any other sound file."""
    frames = read_frames(file)
    if isinstance(frames, NoFrames):
        return (DAMAGED, []) if frames.damaged else None
    return frames[0].series.study, frames[:1]


def _identities(files: Sequence[File]) -> tuple[dict[File, tuple[StudyKey, list[Frame]]], set[StudyKey]]:
    """Those of a sample if it is mostly of one study and of no other, or else of all; and the studies among them."""
    for chosen in (files[:: len(files) // SAMPLED_FILES or 1], files):
        found = {file: identity for file in chosen if (identity := _identity(file))}
        studies = {study for study, _ in found.values()}
        if len(chosen) == len(files) or (len(studies) == 1 and DAMAGED not in studies and 2 * len(found) > len(chosen)):
            break
    return found, studies - {DAMAGED} or studies


def _in_folder(folder: Path, paths: list[Path]) -> Iterator[_Part]:
    paths = [path for path in paths if path.name.upper() != "DICOMDIR"]  # it would stand for the whole folder
    found, studies = _identities([File(str(path)) for path in paths])
    for study in sorted(studies):
        own = [Path(file.path) for file, (owner, _) in found.items() if owner in (study, DAMAGED)]
        frames = [frame for owner, first in found.values() if owner == study for frame in first]
        yield _Part(folder, study, paths if len(studies) == 1 else own, frames)


def _in_zip(path: Path) -> Iterator[_Part]:
    """A zip of anything but one study is an exam on its own if it holds images, or cannot be opened."""
    with ExitStack() as open_zips:
        try:
            files = list_files(path, open_zips).files
        except InputError:
            files = []
        found, studies = _identities(files)
    if len(studies) == 1 and DAMAGED not in studies:
        yield _Part(path, studies.pop(), [path], [frame for _, first in found.values() for frame in first])
    elif studies or not files or any(volume_suffix(file.name) for file in files):
        yield _Part(path, (str(path),), [path], [])


def _dicom_exams(root: Path, parts: list[_Part]) -> Iterator[Entry]:
    by_study = defaultdict(list)
    wholes = joined_studies([frame for part in parts for frame in part.frames])
    for part in parts:
        by_study[wholes.get(part.study, part.study)].append(part)
    exams = [copy for members in by_study.values() for copy in _copies(members)]
    exams_within = Counter(
        place for exam in exams for place in {above for part in exam for above in (part.place, *part.place.parents)}
    )
    for exam in exams:
        home = _home(exam)
        if exams_within[home] == 1:
            yield Entry(_name(root, home), (home,))
        else:
            name = f"{_name(root, home)} (study {digest(exam[0].study)[:6]})"
            yield Entry(name, tuple(path for part in exam for path in part.paths))


def _home(parts: list[_Part]) -> Path:
    return Path(os.path.commonpath([part.place for part in parts]))


def _copies(parts: list[_Part]) -> list[list[_Part]]:
    """Branches of the tree that hold the same images are copies of the study, and each is an exam."""
    depth = len(_home(parts).parts)
    branches = defaultdict(list)
    for part in parts:
        branches[part.place.parts[depth : depth + 1]].append(part)
    held = [{frame.instance_uid for part in branch for frame in part.frames} for branch in branches.values()]
    if len(branches) > 1 and set.intersection(*held) - {""}:
        return [copy for branch in branches.values() for copy in _copies(branch)]
    return [parts]
