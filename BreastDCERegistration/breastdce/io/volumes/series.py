"""An exam made of NIfTI, NRRD or MetaImage files: which of them are its phases, and in what order."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from breastdce._runtime import limits
from breastdce._runtime.paths import PathLike
from breastdce.errors import InputError, Message
from breastdce.io import names, phase_rules
from breastdce.io.files import File, Listing
from breastdce.io.found import Candidate, Found, FoundPhase, LeftOut, PhaseImages, counted, letter, size_text
from breastdce.io.options import ReadOptions
from breastdce.io.volumes import itk, nifti
from breastdce.io.volumes.header import Unreadable, VolumeFile, damage_explained
from breastdce.progress import Progress

_READERS = dict.fromkeys([".nii", ".nii.gz"], nifti) | dict.fromkeys([".nrrd", ".nhdr", ".mha", ".mhd"], itk)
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
    return header


def read_image(path: PathLike) -> sitk.Image:
    """One 3D image from a NIfTI, NRRD or MetaImage file. A fourth axis becomes the components of a vector."""
    file = File(str(Path(path)))
    with _blamed(f"The image {file.name}"):
        if not volume_suffix(file.name):
            raise Unreadable(f"has none of the endings {', '.join(_READERS)}. Save it in one of these formats.")
        header = read_header(file)
        limits.check_memory(2 * header.count * header.grid.voxel_count * header.voxel_bytes, "Reading this image")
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


def find_volumes(listing: Listing, options: ReadOptions) -> Found:
    every = [_Entry.of(file) for file in listing.files if volume_suffix(file.name)]
    skipped = len(listing.files) - len(every)
    if listing.one_by_one and skipped and not _only_companions(listing):
        raise InputError(f"Of the files given, {skipped} cannot be read as images. Give only the phases.")
    entries, left_out = _without_masks(every)
    notes = [f"Left out as masks, maps or other scans: {counted(len(left_out), 'file')}."] * bool(left_out)
    sets = [_in_given_order(entries)] if listing.one_by_one else _families(entries)
    if listing.one_by_one and sets != [entries]:
        notes.append("The files came in alphabetical order. They were put in natural order: pre first, 2 before 10.")
    exams = {letter(n): each for n, each in enumerate([each for each in sets if _phase_count(each) > 1] or sets)}
    if options.series and options.letter not in exams:
        raise InputError(f"These files have no DICOM series. Give a letter: {', '.join(exams)}.", series=None)
    chosen = exams[options.letter or "A"] if options.series or len(exams) == 1 else []
    if others := [entry for members in sets if chosen and members is not chosen for entry in members]:
        left_out += [LeftOut(entry.file.name, "its name or folder sets it apart from the phases") for entry in others]
        notes.append(f"Left out, as not named like the phases: {counted(len(others), 'image file')}.")
    found = _described(chosen) if chosen else Found(problem=_ambiguity(exams))
    return replace(
        found,
        format=next((entry.header.format for entry in every if entry.header), "NIfTI, NRRD or MetaImage"),
        candidates=[Candidate(key, _label(each), each is chosen) for key, each in exams.items() if each],
        left_out=left_out,
        skipped_files=skipped,
        notes=[*notes, *found.notes],
    )


def volume_sets(files: Sequence[File]) -> list[list[File]]:
    """Volume files, without masks, parted into those that belong together and put in order."""
    entries, _ = _without_masks([_Entry.of(file) for file in files])
    return [[entry.file for entry in members] for members in _families(entries) if members]


def _only_companions(listing: Listing) -> bool:
    """Whether the other files are what a shell's `*` picks up beside the phases, and none is a phase mistyped."""
    others = (file.name.lower() for file in listing.files if not volume_suffix(file.name))
    return not any(re.search(r"\.(nii|nrrd|mha)\W|\.(img|hdr|npy|npz|tiff?)$", name) for name in others)


def _without_masks(entries: list[_Entry]) -> tuple[list[_Entry], list[LeftOut]]:
    """Voxels are read only where there is doubt."""
    families = Counter(names.family(entry.stem) for entry in entries)
    reasons = dict(zip(entries, phase_rules.exclusions([entry.stem for entry in entries]), strict=True))
    for entry in entries:
        doubtful = families[names.family(entry.stem)] == 1 or (entry.header and entry.header.voxel_bytes == 1)
        if not reasons[entry] and len(entries) > 2 and doubtful and _holds_labels(entry):
            reasons[entry] = phase_rules.MASK
    left_out = [LeftOut(entry.file.name, reason) for entry, reason in reasons.items() if reason]
    return [entry for entry in entries if not reasons[entry]], left_out


def _holds_labels(entry: _Entry) -> bool:
    if not entry.header or entry.count > 1 or entry.header.grid.voxel_count * entry.header.voxel_bytes > limits.GB:
        return False
    try:
        (values,) = entry.header.volumes([0])
    except Unreadable:
        return False  # it stays a phase, and is reported when it is loaded
    if len(np.unique(values.ravel()[::97])) > MOST_LABELS:
        return False
    labels = np.unique(values)
    return 2 <= len(labels) <= MOST_LABELS and labels[0] == 0 and (labels[1] == 1 or len(labels) == 2)


def _in_given_order(entries: list[_Entry]) -> list[_Entry]:
    """The user's order stands, unless it is the alphabetical one of a shell, which puts 10 before 2 and "pre" last."""
    paths = [entry.file.path for entry in entries]
    alphabetical = paths == sorted(paths) or paths == sorted(paths, key=lambda path: re.sub(r"[\W_]", "", path.lower()))
    one_family = len({names.family(entry.stem) for entry in entries}) == 1
    return _in_natural_order(entries) if alphabetical and one_family else entries


def _in_natural_order(entries: list[_Entry]) -> list[_Entry]:
    def place(entry: _Entry) -> tuple[object, ...]:
        later, name = names.natural_order(entry.stem)
        return later, names.natural_order(Path(entry.file.path).parent.name), name

    return sorted(entries, key=place)


def _families(entries: list[_Entry]) -> list[list[_Entry]]:
    def place(entry: _Entry) -> tuple[object, ...]:
        return entry.file.archive, Path(entry.file.path).parent, volume_suffix(entry.file.name)

    sets = phase_rules.phase_sets(
        _in_natural_order(entries), lambda entry: entry.stem, place, lambda entry: entry.count
    )
    return sorted(sets, key=lambda members: min(map(entries.index, members), default=0))


def _phase_count(entries: list[_Entry]) -> int:
    return sum(entry.count for entry in entries)


def _ambiguity(exams: dict[str, list[_Entry]]) -> str:
    sets = "; ".join(f"{key}: {_summary(members)}" for key, members in list(exams.items())[:8])
    text = f"The input holds {len(exams)} sets of phases ({sets}). Give only the files of one, or choose its letter."
    return Message(text, series="A") if len(exams) > 1 else ""


def _label(entries: list[_Entry]) -> str:
    return " to ".join(dict.fromkeys([entries[0].file.name, entries[-1].file.name])) + f", {_summary(entries)}"


def _summary(entries: list[_Entry]) -> str:
    sizes = [f" of {size_text(entry.header.grid.shape)}" for entry in entries if entry.header]
    return counted(_phase_count(entries), "phase") + "".join(sizes[:1])


def _described(entries: list[_Entry]) -> Found:
    """A file whose header is damaged stands for one phase, on a borrowed grid, so that it can be dropped."""
    headers, stems = [entry.header for entry in entries if entry.header], [entry.stem for entry in entries]
    if not headers:
        return Found(problem=f"The {'first ' * (len(entries) > 1)}file {entries[0].problem}")
    phases = [
        FoundPhase(
            entry.file.name + f", volume {index}" * (entry.count > 1),
            (entry.header or headers[0]).grid,
            (entry.header or headers[0]).voxel_bytes,
            problem=entry.problem and f"is in a file that {entry.problem}",
            after_contrast=phase_rules.is_after_contrast(entry.stem, stems),
        )
        for entry in entries
        for index in range(entry.count)
    ]
    times_s = headers[0].times_s if len(entries) == 1 else None
    return Found(
        phases=phases,
        load=partial(_load, entries),
        times_s=times_s,
        clock=f"the {headers[0].format} header" * bool(times_s),
        notes=list(dict.fromkeys(note for header in headers for note in header.notes)),
        baseline_in_doubt=len(entries) > 1 and all(map(names.says_after_contrast, stems)),
    )


def _load(entries: list[_Entry], indices: Sequence[int], progress: Progress) -> PhaseImages:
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
    return PhaseImages(images)


@contextmanager
def _blamed(subject: str) -> Iterator[None]:
    try:
        yield
    except Unreadable as error:
        raise InputError(f"{subject} {error}") from error
