"""Matching a folder of masks to a cohort's exams, by the names of their cases."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from breastdce.batch.entry import Entry, folders_below
from breastdce.errors import InputError
from breastdce.io.volumes.single import volume_suffix

_AFFIX = r"(?:seg|segmentation|mask|label|labels|tumou?r|lesion|gt)"


def with_masks(entries: Sequence[Entry], folder: Path) -> list[Entry]:
    """An exam without exactly one mask fails, rather than be measured in an automatic box. A list's own mask stands."""
    by_case = defaultdict(list)
    for path in (path for _, paths in folders_below(folder, []) for path in paths if volume_suffix(path.name)):
        by_case[_key(path.name.removesuffix(volume_suffix(path.name))) or _key(path.parent.name)].append(path)
    if not by_case:
        raise InputError(f"{folder} holds no NIfTI, NRRD or MetaImage file. Give the folder of the masks.", masks=None)
    exams = [entry for entry in entries if not Path(entry.source).is_relative_to(folder)]
    found = [by_case.get(_key(entry.case)) or by_case.get(_key(Path(entry.name).name), []) for entry in exams]
    takers = defaultdict(set)
    for entry, paths in zip(exams, found, strict=True):
        takers[tuple(paths)].add(entry.source)

    def matched(entry: Entry, paths: list[Path]) -> Entry:
        if "tumour_mask" in entry.choices or entry.problem:
            return entry
        if len(paths) != 1:
            return replace(
                entry,
                problem=f"The folder of masks has {len(paths) or 'no'} files named for {entry.case}. It needs one.",
            )
        if len(takers[tuple(paths)]) > 1:
            return replace(
                entry, problem=f"Several exams are named as the mask {paths[0].name} is. Use a list with their masks."
            )
        return replace(entry, choices={**entry.choices, "tumour_mask": str(paths[0])})

    return list(map(matched, exams, found))


def _key(name: str) -> str:
    words = re.findall(r"[^\W_]+", name.casefold())
    return " ".join(word for word in words if not re.fullmatch(_AFFIX, word))
