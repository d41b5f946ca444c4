"""An exam made of NIfTI, NRRD or MetaImage files: which of them are its phases, and in what order."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import SimpleITK as sitk

from breastdce.errors import InputError, Message
from breastdce.exam import PhaseSource
from breastdce.io import names, phase_rules, selection
from breastdce.io.files import File, Listing
from breastdce.io.found import Candidate, Found, FoundPhase, LeftOut, PhaseImages, counted, letter, size_text
from breastdce.io.options import ReadOptions
from breastdce.io.selection import Item, PhaseChoice, phase_count, preferred
from breastdce.io.volumes.sidecar import DAMAGED
from breastdce.io.volumes.single import LABELS, blamed, exclusions, item_of, volume_suffix
from breastdce.progress import Progress

MOST_MENTIONED = 8
NOTHING_LEFT = "Every image is a mask, a map or another scan, by its name or its sidecar. If not, rename the phases."


def find_volumes(listing: Listing, options: ReadOptions) -> Found:
    files = [file for file in listing.files if volume_suffix(file.name)]
    skipped = len(listing.files) - len(files)
    if listing.one_by_one and skipped and not _only_companions(listing):
        raise InputError(f"Of the files given, {skipped} cannot be read as images. Give only the phases.")
    every = [item_of(file, by_place=not listing.one_by_one) for file in files]
    excluded = exclusions(every)
    if listing.one_by_one and not _is_alphabetical(files):
        exams, chosen = _as_listed(every, excluded)
    else:
        exams, chosen = _choose(every, excluded, options.letter, listing.one_by_one)
    if options.series and options.letter not in exams:
        raise InputError(f"These files have no DICOM series. Give a letter: {', '.join(exams)}.", series=None)
    if chosen is None:
        found = Found(problem=_ambiguity(exams) or NOTHING_LEFT)
    elif not options.letter and (problem := _doubt(chosen, every, exams)):
        found = Found(problem=problem)
    else:
        found = _described(chosen, every)
    members = chosen.members if chosen and found.phases else []
    rivals = {item: f"part of candidate {key}" for key, each in reversed(exams.items()) for item in each}
    reasons = rivals | {item: reason for item, reason in excluded.items() if reason}
    reasons |= {item: f"it {reason}" for item, reason in (chosen.passed_over if chosen else {}).items()}
    others = [item for item in every if item not in members and (members or item not in rivals)]
    notes = list(found.notes)
    if set_aside := sum(bool(excluded[item]) for item in others):
        notes.append(f"Left out as masks, maps or other scans: {counted(set_aside, 'file')}.")
    if listing.one_by_one and members != sorted(members, key=every.index):
        notes.append("The files came in alphabetical order. They were put in the order of their times or names.")
    key = options.letter or next((key for key, each in exams.items() if each and each[0] in members), "")
    if members and len(exams) > 1:
        notes.append(Message(f"Of the sets of phases ({_sets_text(exams)}), {key} was chosen.", series=None))
    return replace(
        found,
        format=next((item.source.header.format for item in every if item.grid), "NIfTI, NRRD or MetaImage"),
        candidates=[Candidate(own, _label(each), own == key) for own, each in exams.items() if each],
        left_out=[LeftOut(item.source.file.name, reasons.get(item, "another scan")) for item in others],
        skipped_files=skipped,
        notes=notes,
    )


def _as_listed(every: list[Item], excluded: dict[Item, str]) -> tuple[dict[str, list[Item]], PhaseChoice | None]:
    """The user's files in the user's order, but for those that both their name and their pixels rule out."""
    members = [item for item in every if not excluded[item]]
    if members and (named_otherwise := [item for item in every if excluded[item] not in ("", LABELS)]):
        checked = selection.completed(members, named_otherwise, excluded)
        members = [item for item in every if item in checked.members or item in checked.passed_over]
    return {"A": members}, PhaseChoice(members)


def _choose(
    every: list[Item], excluded: dict[Item, str], wanted: str, is_list: bool
) -> tuple[dict[str, list[Item]], PhaseChoice | None]:
    """The candidates by letter, and the one that is wanted or best. Where there is doubt, the last has all in it."""
    usable = [item for item in every if not excluded[item]]
    sets = selection.sets_of(usable)
    if is_list and sum(item.count > 1 for item in usable) > 1 and not any(item.is_described for item in usable):
        sets = [selection.in_order(usable)]  # an exam in parts
    exams = {letter(n): each for n, each in enumerate([each for each in sets if phase_count(each) > 1] or sets)}
    best = (
        next(iter(exams.values())) if len(exams) == 1 else exams.get(wanted) or (exams and preferred([*exams.values()]))
    )
    chosen = None
    if best:
        taken = {item for each in exams.values() for item in each if each is best or not item.is_described}
        chosen = selection.completed(
            best, [item for item in every if item not in taken and excluded[item] != LABELS], excluded
        )
        if is_list and not chosen.is_ordered:
            chosen = replace(chosen, members=sorted(chosen.members, key=every.index), is_ordered=True)
    elif not is_list:
        return exams, None
    if chosen and not (chosen.doubtful and len(exams) == 1):
        return exams, chosen if wanted in ("", *exams) else None
    everything = selection.in_order([*chosen.members, *chosen.doubtful] if chosen else usable)
    exams[letter(len(exams))] = everything
    return exams, PhaseChoice(everything) if wanted == letter(len(exams) - 1) else chosen


def _doubt(chosen: PhaseChoice, every: list[Item], exams: dict[str, list[Item]]) -> str:
    if chosen.doubtful:
        item = chosen.doubtful[0]
        reason = chosen.passed_over[item]
        text = f"Beside {_summary(chosen.members)} lies {_mention(item, every)}, which {reason}"
        text += ", but nothing says when it was taken" * (reason != selection.UNREADABLE)
        return Message(f"{text}. List the files in time order, or choose a set: {_sets_text(exams)}.", series="A")
    if not chosen.is_ordered:
        return Message(
            "Nothing says in which order the files were taken. Number them, list them in time order, or choose the "
            "set by its letter to take them in the order of their names.",
            series="A",
        )
    return ""


def _mention(item: Item, every: list[Item]) -> str:
    """Notes are stored with the result, and a file's name can name the patient. So its place is given instead."""
    if item.scan and item.scan.series_number is not None:
        return f'series {item.scan.series_number} "{item.scan.description}"'
    place = sorted(every, key=lambda each: each.source.file.path).index(item) + 1
    return f"image file {place} of {len(every)} in alphabetical order"


def volume_sets(files: Sequence[File]) -> list[list[File]]:
    """The exams among one folder's volume files, each with the other files that could prove to be its phases."""
    every = list(map(item_of, files))
    excluded = exclusions(every)
    sets = selection.sets_of([item for item in every if not excluded[item]])
    exams = [each for each in sets if phase_count(each) > 1]
    if len(exams) == 1 or (exams and preferred(exams)):
        sets = [[item for item in every if excluded[item] != LABELS]]
    return [sorted((item.source.file for item in members), key=lambda file: file.path) for members in sets]


def _only_companions(listing: Listing) -> bool:
    """Whether the other files are what a shell's `*` picks up beside the phases, and none is a phase mistyped."""
    others = (file.name.lower() for file in listing.files if not volume_suffix(file.name))
    return not any(re.search(r"\.(nii|nrrd|mha)\W|\.(img|hdr|npy|npz|tiff?)$", name) for name in others)


def _is_alphabetical(files: list[File]) -> bool:
    """A user's order stands, but not that of a shell's `*`, which puts 10 before 2 and "pre" last."""
    paths = [file.path for file in files]
    return paths in (sorted(paths), sorted(paths, key=lambda path: re.sub(r"[\W_]", "", path.lower())))


def _sets_text(exams: dict[str, list[Item]]) -> str:
    return "; ".join(f"{key}: {_summary(members)}" for key, members in list(exams.items())[:8])


def _ambiguity(exams: dict[str, list[Item]]) -> str:
    text = f"The input holds {len(exams)} sets of phases ({_sets_text(exams)})."
    return Message(f"{text} Give only the files of one, or choose its letter.", series="A") if len(exams) > 1 else ""


def _label(items: list[Item]) -> str:
    return " to ".join(dict.fromkeys(item.source.file.name for item in (items[0], items[-1]))) + f", {_summary(items)}"


def _summary(items: list[Item]) -> str:
    sizes = [f" of {size_text(item.grid.shape)}" for item in items if item.grid]
    return counted(phase_count(items), "phase") + "".join(sizes[:1])


def _described(chosen: PhaseChoice, every: list[Item]) -> Found:
    """A file whose header is damaged stands for one phase, on a borrowed grid, so that it can be dropped."""
    items = chosen.members
    headers = [item.source.header for item in items if item.grid]
    if not headers:
        return Found(problem=f"The {'first ' * (len(items) > 1)}file {items[0].source.problem}" if items else "")
    scans = [item.scan for item in items if item.scan]
    titles = [item.scan.description if item.scan and item.is_described else item.title for item in items]
    phases = [
        FoundPhase(
            item.source.file.name + f", volume {index}" * (item.count > 1),
            (item.source.header or headers[0]).grid,
            (item.source.header or headers[0]).voxel_bytes,
            PhaseSource(item.scan.series_number, item.scan.description) if item.scan else PhaseSource(),
            problem=item.source.problem and f"is in a file that {item.source.problem}",
            after_contrast=phase_rules.is_after_contrast(title, titles),
        )
        for item, title in zip(items, titles, strict=True)
        for index in range(item.count)
    ]
    times_s = selection.times_of(items)
    is_stated = any(scan.offsets_s or (scan.start_s is not None and len(items) > 1) for scan in scans)
    notes = list(dict.fromkeys(note for header in headers for note in header.notes))
    notes += ["A JSON sidecar is damaged, and was not used."] * (DAMAGED in scans)
    if times_s is None and (means := [item.times_s[1] for item in items if item.scan and item.times_s]):
        notes.append(
            f"The header's step of {means[0]:g} s was not used: converters write the mean, which hides a pause."
        )
    notes += [
        Message(f"Left out, though it could have been a phase: {_mention(item, every)}. It {reason}.")
        for item, reason in list(chosen.passed_over.items())[:MOST_MENTIONED]
    ]
    if len(chosen.passed_over) > MOST_MENTIONED:
        notes.append(f"So were {len(chosen.passed_over) - MOST_MENTIONED} more, which `inspect` lists.")
    return Found(
        phases=phases,
        load=partial(_load, items),
        times_s=times_s,
        clock=("the JSON sidecars" if is_stated else f"the {headers[0].format} header") * bool(times_s),
        notes=notes,
        baseline_in_doubt=bool(chosen.passed_over) or (len(items) > 1 and all(map(names.says_after_contrast, titles))),
        may_hold_strangers=len(items) > 1,
        ordered_by_names=not selection.has_ordering_headers(items),
        scaled_by_series=any(scan.has_own_scale for scan in scans),
    )


def _load(items: list[Item], indices: Sequence[int], progress: Progress) -> PhaseImages:
    images: list[sitk.Image] = []
    first = 0
    for item in items:
        wanted = {index - first for index in indices if first <= index < first + item.count}
        if wanted and (header := item.source.header):
            with blamed("The file" if len(items) == 1 else f"The file of phase {first}"):
                for values in header.volumes(wanted):
                    images.append(header.grid.image(values))
                    progress(len(images) / len(indices))
        first += item.count
    return PhaseImages(images)
