"""Comparing each exam of a cohort with the earlier visit that its list names."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from breastdce.batch.cohort import Outcome
from breastdce.batch.entry import Entry, digest
from breastdce.output.folder import Manifest, is_current
from breastdce.progress import ProgressCallback

SUFFIX = "-changes"

Work = Callable[[ProgressCallback], object]


def compare_listed(
    entries: Sequence[Entry],
    outcomes: dict[str, Outcome],
    out: Path,
    run: Callable[[Mapping[str, Work]], Iterable[tuple[str, str]]],
) -> None:
    """Bring the `outcomes` up to date. `run` does the work, and gives what went wrong with each piece."""
    work, problems = dict[str, Work](), dict[str, str]()
    for entry in (each for each in entries if "earlier" in each.choices and outcomes[each.folder_name].verdicts):
        name, wanted = entry.folder_name, entry.choices["earlier"]
        named = {each.folder_name for each in entries if _is_called(each, wanted)} - {name}
        if len(named) != 1:
            problems[name] = f"The list has {len(named) or 'no'} other exams called {wanted!r}. Give the name of one."
        elif not (earlier := outcomes[named.pop()]).verdicts:
            problems[name] = f"{wanted} has failed."
        else:
            folders = earlier.folder, out / name
            stamp = digest([Manifest.of(folder).checksums for folder in folders])
            problems[name] = ""
            if not is_current(out / (name + SUFFIX), stamp):
                work[name] = partial(_compare, *folders, out / (name + SUFFIX), stamp)
    for name, problem in (problems | dict(run(work))).items():
        failed = replace(outcomes[name], status="failed", message=f"It is corrected, but not compared. {problem}")
        outcomes[name] = failed if problem else outcomes[name].compared(out / (name + SUFFIX))


def _is_called(entry: Entry, wanted: str) -> bool:
    parts = Path(wanted.replace("\\", "/")).parts
    return entry.name.casefold() == wanted.casefold() or Path(entry.source).parts[-len(parts) :] == parts


def _compare(earlier: Path, later: Path, folder: Path, stamp: str, progress: ProgressCallback) -> None:
    from breastdce.comparing import compare

    compare(earlier, later, folder, overwrite=True, progress=progress, made_from=stamp)
