"""An exam made of NIfTI, NRRD or MetaImage files: which of them are its phases, and in what order."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from breastdce._runtime import limits
from breastdce.errors import InputError
from breastdce.io import metaimage, names
from breastdce.io.files import File, Listing, PathLike
from breastdce.io.found import Candidate, Found, FoundPhase, LeftOut, Loaded, counted, letter, size_text
from breastdce.io.options import Choices
from breastdce.io.volumes import itk as nrrd
from breastdce.io.volumes import nifti
from breastdce.io.volumes.header import Unreadable, VolumeFile, damage_explained
from breastdce.progress import Progress

_READERS = {".nii": nifti, ".nii.gz": nifti, ".nrrd": nrrd, ".nhdr": nrrd, ".mha": metaimage, ".mhd": metaimage}
_MASK_WORDS = {"mask", "masks", "seg", "segmentation", "segmentations", "label", "labels", "labelmap", "roi", "voi"}
_MAP_WORDS = {"sub", "subtraction", "mip", "ser", "adc"}
MOST_LABELS = 8


def volume_suffix(name: str) -> str:
    """The ending that makes this the name of a volume file, or "" if it is not one."""
    return next((end for end in _READERS if name.lower().endswith(end) and not name.startswith(".")), "")


def read_header(file: File) -> VolumeFile:
    """Raises `Unreadable`, or an `InputError` for a header that is past the limits."""
    with damage_explained():
        header = _READERS[volume_suffix(file.name)].read_header(file)
        if header.count < 1:
            raise ValueError("no volumes")
        limits.check_phase_count(max(header.count, 2))
        if header.encoding == "raw" and header.stream_start + header.voxel_start + header.data_bytes > header.data.size:
            raise EOFError
    return header


def read_image(path: PathLike) -> sitk.Image:
    """One 3D image from a NIfTI, NRRD or MetaImage file. A fourth axis becomes the components of a vector."""
    file = File(str(Path(path)))
    with _blamed(f"The image {file.name}"):
        if not volume_suffix(file.name):
            raise Unreadable(f"has none of the endings {', '.join(_READERS)}. Save it in one of these formats.")
        header = read_header(file)
        if header.data_bytes > limits.GB:
            limits.check_memory(2 * header.data_bytes, "Reading this image")
        volumes = list(header.volumes(range(header.count)))
    return header.grid.image(volumes[0] if len(volumes) == 1 else np.stack(volumes, axis=-1))


@dataclass(frozen=True, eq=False)
class _Entry:
    file: File
    header: VolumeFile | None
    problem: str = ""

    @classmethod
    def of(cls, file: File) -> _Entry:
        try:
            return cls(file, read_header(file))
        except Unreadable as error:
            return cls(file, None, str(error))

    @property
    def stem(self) -> str:
        return self.file.name[: -len(volume_suffix(self.file.name))]

    @property
    def count(self) -> int:
        return self.header.count if self.header else 1


def find_volumes(listing: Listing, choices: Choices) -> Found:
    entries = [_Entry.of(file) for file in listing.files if volume_suffix(file.name)]
    found = Found(next((entry.header.format for entry in entries if entry.header), "NIfTI, NRRD or MetaImage"))
    found.skipped_files = len(listing.files) - len(entries)
    if listing.one_by_one and found.skipped_files and not _only_companions(listing):
        raise InputError(f"Of the files given, {found.skipped_files} cannot be read as images. Give only the phases.")
    entries = _without_masks(entries, found)
    sets = [_in_given_order(entries, found)] if listing.one_by_one else _families(entries)
    chosen = _choose(sets, choices, found)
    if chosen and not found.problem:
        _describe(chosen, found)
    return found


def volume_sets(files: Sequence[File]) -> list[list[File]]:
    """Volume files, without masks, parted into those that belong together and put in order."""
    entries = _without_masks([_Entry.of(file) for file in files], Found("")) if files else []
    return [[entry.file for entry in members] for members in _families(entries) if members]


def _only_companions(listing: Listing) -> bool:
    """Whether the other files are what a shell's `*` picks up beside the phases, and none is a phase mistyped."""
    others = (file.name.lower() for file in listing.files if not volume_suffix(file.name))
    return not any(re.search(r"\.(nii|nrrd|mha)\W|\.(img|hdr|npy|npz|tiff?)$", name) for name in others)


def _without_masks(entries: list[_Entry], found: Found) -> list[_Entry]:
    """A word that every name has, such as BIDS's "sub", says nothing. Voxels are read only where there is doubt."""
    shared = set.intersection(*(set(names.words(entry.stem)) for entry in entries))
    families = Counter(names.family(entry.stem) for entry in entries)
    kept = []
    for entry in entries:
        own = set(names.words(re.sub(r"^sub-", "", entry.stem))) - shared
        doubtful = families[names.family(entry.stem)] == 1 or (entry.header and entry.header.dtype.itemsize == 1)
        if own & _MASK_WORDS or (len(entries) > 2 and doubtful and _holds_labels(entry)):
            found.left_out.append(LeftOut(entry.file.name, "a mask or segmentation"))
        elif own & _MAP_WORDS:
            found.left_out.append(LeftOut(entry.file.name, "a subtraction or another derived map, by its name"))
        else:
            kept.append(entry)
    if found.left_out:
        found.notes.append(f"Left out as masks or derived maps: {counted(len(found.left_out), 'file')}.")
    return kept


def _holds_labels(entry: _Entry) -> bool:
    if not entry.header or entry.count > 1 or entry.header.data_bytes > limits.GB:
        return False
    try:
        (values,) = entry.header.volumes([0])
    except Unreadable:
        return False  # it stays a phase, and is reported when it is loaded
    if len(np.unique(values.ravel()[::97])) > MOST_LABELS:
        return False
    labels = np.unique(values)
    return 2 <= len(labels) <= MOST_LABELS and labels[0] == 0 and (labels[1] == 1 or len(labels) == 2)


def _in_given_order(entries: list[_Entry], found: Found) -> list[_Entry]:
    """The user's order stands, unless it is the alphabetical one of a shell, which puts 10 before 2 and "pre" last."""
    paths = [entry.file.path for entry in entries]
    alphabetical = paths == sorted(paths) or paths == sorted(paths, key=lambda path: re.sub(r"[\W_]", "", path.lower()))
    natural = _in_natural_order(entries)
    if alphabetical and natural != entries and len({names.family(entry.stem) for entry in entries}) == 1:
        found.notes.append(
            "The files came in alphabetical order. They were put in natural order: pre first, 2 before 10."
        )
        return natural
    return entries


def _in_natural_order(entries: list[_Entry]) -> list[_Entry]:
    def place(entry: _Entry) -> tuple[object, ...]:
        later, name = names.natural_order(entry.stem)
        return later, names.natural_order(Path(entry.file.path).parent.name), name

    return sorted(entries, key=place)


def _families(entries: list[_Entry]) -> list[list[_Entry]]:
    """Files of one folder and format whose names differ only as those of phases do."""
    by_name = defaultdict(list)
    for entry in entries:
        folder = Path(entry.file.path).parent
        by_name[entry.file.archive, folder, volume_suffix(entry.file.name), names.family(entry.stem)].append(entry)
    sets = [part for family in by_name.values() for part in _exams_in(_in_natural_order(family))]
    if all(_phase_count(members) == 1 for members in sets):  # names with nothing in common, or a folder per phase
        return [_in_natural_order(entries)]
    return sets


def _exams_in(family: list[_Entry]) -> list[list[_Entry]]:
    """Part "case1_0, case1_1, case2_0, case2_1" by the first number that varies, and 4D files from each other."""
    if sum(entry.count > 1 for entry in family) > 1:
        return [[entry] for entry in family]
    if any(entry.count > 1 for entry in family):  # 3D files beside a 4D one are its own phases, but for a baseline
        joined = [entry for entry in family if entry.count > 1 or names.says_before_contrast(entry.stem)]
        return [joined, rest] if (rest := [entry for entry in family if entry not in joined]) else [joined]
    numbers = [re.findall(r"\d+", entry.stem) for entry in family]
    for column in zip(*numbers, strict=False):
        sizes = Counter(column)
        if len(sizes) > 1 and min(sizes.values()) > 1:
            return [[entry for entry, own in zip(family, column, strict=True) if own == number] for number in sizes]
    return [family]


def _phase_count(entries: list[_Entry]) -> int:
    return sum(entry.count for entry in entries)


def _choose(sets: list[list[_Entry]], choices: Choices, found: Found) -> list[_Entry]:
    exams = [members for members in sets if _phase_count(members) > 1] or sets
    keys = [letter(index) for index in range(len(exams))]
    if choices.series and choices.letter not in keys:
        raise InputError(f"These files have no DICOM series. --series takes a candidate's letter: {', '.join(keys)}.")
    chosen = exams[keys.index(choices.letter)] if choices.series else exams[0] if len(exams) == 1 else []
    for key, members in zip(keys, exams, strict=True):
        if members:
            span = " to ".join(dict.fromkeys([members[0].file.name, members[-1].file.name]))
            found.candidates.append(Candidate(key, f"{span}, {_summary(members)}", members is chosen))
    if len(exams) > 1 and not chosen:
        options = "; ".join(f"{key}: {_summary(members)}" for key, members in zip(keys[:8], exams, strict=False))
        found.problem = (
            f"The input holds {len(exams)} sets of phases ({options}). `breastdce inspect` lists their files. "
            "Choose one by its letter, as in --series A, or give only its files."
        )
        return []
    others = [entry for members in sets if members is not chosen for entry in members]
    found.left_out += [LeftOut(entry.file.name, "its name or folder sets it apart from the phases") for entry in others]
    if others:
        found.notes.append(f"Left out, as not named like the phases: {counted(len(others), 'image file')}.")
    return chosen


def _summary(entries: list[_Entry]) -> str:
    sizes = [f" of {size_text(entry.header.grid.shape)}" for entry in entries if entry.header]
    return counted(_phase_count(entries), "phase") + "".join(sizes[:1])


def _describe(entries: list[_Entry], found: Found) -> None:
    """A file whose header is damaged stands for one phase, on a borrowed grid, so that it can be dropped."""
    sound = next((entry.header for entry in entries if entry.header), None)
    if sound is None:
        found.problem = f"The {'first ' * (len(entries) > 1)}file {entries[0].problem}"
        return
    is_one_file = len(entries) == 1  # whose name, such as "post_treatment", is not that of a phase
    for entry in entries:
        header = entry.header or sound
        after_contrast = names.says_after_contrast(entry.stem) and not is_one_file
        for index in range(entry.count):
            found.phases.append(
                FoundPhase(
                    entry.file.name + (f", volume {index}" if entry.count > 1 else ""),
                    header.grid,
                    4 if header.is_scaled else header.dtype.itemsize,
                    problem=entry.problem and f"is in a file that {entry.problem}",
                    after_contrast=after_contrast,
                )
            )
        found.notes += [note for note in header.notes if note not in found.notes]
    if len(entries) == 1 and sound.times_s:
        found.times_s, found.clock = sound.times_s, f"the {sound.format} header"
    found.load = partial(_load, entries)


def _load(entries: list[_Entry], indices: Sequence[int], progress: Progress) -> Loaded:
    images: list[sitk.Image] = []
    first = 0
    for entry in entries:
        wanted = {index - first for index in indices if first <= index < first + entry.count}
        if wanted and entry.header:
            with _blamed("The file" if len(entries) == 1 else f"The file of phase {first}"):
                for values in entry.header.volumes(wanted):
                    images.append(entry.header.grid.image(values))
                    progress(len(images) / len(indices))
        first += entry.count
    return Loaded(images)


@contextmanager
def _blamed(subject: str) -> Iterator[None]:
    try:
        yield
    except Unreadable as error:
        raise InputError(f"{subject} {error}") from error
