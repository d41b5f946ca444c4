"""A cohort given as a CSV list."""

import csv
import io
import os
import re
from pathlib import Path

from breastdce._runtime.paths import user_path
from breastdce.batch.entry import Entry
from breastdce.errors import InputError

LARGEST_LIST_BYTES = 50_000_000
DELIMITERS = ",;\t|"

# What each column may be called, best first, once case, spaces and punctuation are gone.
_HEADINGS = {
    "path": r"path|input|folder|\w*(?<!region)(?<!outline)(?<!mask)(?<!segmentation)(?<!output)"
    r"(?:path|folder|dir|directory)|file|filename|source",
    "name": r"name|exam|id|(?:exam|case|subject|patient|study)(?:name|id)?",
    "series": r"(?:dicom|dce|dynamic|use)?series(?:numbers?|nos?|nrs?|touse)?",
    "drop": r"(?:drop|dropped|exclude|excluded|skip|omit)phases?|phases?to(?:drop|exclude|skip|omit)|drop|dropped",
    "times_s": r"(?:phase|acquisition|scan|frame)?times(?:(?:in)?(?:s|sec|secs|seconds))?|phasetime",
    "reference": r"ref(?:erence)?phase|reference",
    "region": r"region|region(?:path|file|mask)",
    "outline": r"outline|outline(?:path|file|mask)",
    "tumour_mask": r"(?:tumou?r|lesion)?(?:mask|segmentation)(?:path|file)?",
    "drawn_on": r"(?:mask)?drawnon(?:phase)?|maskphase",
    "tumour_box_lps": r"(?:tumou?r|bounding)?box(?:lps)?|voi",
    "earlier": r"(?:earlier|previous|prior)(?:visit|exam|study)?",
}
# Headings that ask for something, and that are none of the above
_REQUESTS = r".*(?:drop(?!out)|timesmin|timesms|timesin|leaveout).*|method|baseline|fillmissing|tumou?rboxras|set"
_BLANKS = {"", "-", "na", "n/a", "nan", "none", "null"}  # as R, pandas and people leave a choice open

Rows = list[tuple[int, list[str]]]
"""The cells of each line that has any, with its line number."""


def read_list(path: Path) -> list[Entry]:
    """The exams in a list. Paths in it start from its own folder."""
    text = _text(path)
    home = path.absolute().parent
    tables = sorted((_rows(text, delimiter, path) for delimiter in DELIMITERS), key=_breadth, reverse=True)
    for rows in tables:
        for position, (_, cells) in enumerate(rows):
            if any(_exists(_located(cell, home)) for cell in cells if cell and not _column(cell)):
                break  # the exams have begun, so no header is to come
            if "path" in (columns := _columns(cells)):
                return _entries(rows[position + 1 :], cells, columns, path)
    return _bare_paths(text, tables[0], path)


def _text(path: Path) -> str:
    try:
        if path.stat().st_size > LARGEST_LIST_BYTES:
            raise InputError(f"{path} is too large for a list of exams. Give a CSV list, or a folder to search.")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(
            f'{path} is not UTF-8 text. Save the list as "CSV UTF-8", or give a folder to search.'
        ) from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Give a CSV list, or a folder to search.") from error


def _rows(text: str, delimiter: str, path: Path) -> Rows:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}, is not CSV: {error}. Check its quotes.") from None
    return [(line, cells) for line, cells in rows if any(cells)]


def _breadth(rows: Rows) -> int:
    """The right delimiter is the one that shows the most headings."""
    return max((len(_columns(cells)) for _, cells in rows[:20]), default=0)


def _column(heading: str) -> str | None:
    if re.search(r"[/\\,;|\t]", heading):
        return None
    return next((column for column, pattern in _HEADINGS.items() if re.fullmatch(pattern, _plain(heading))), None)


def _plain(heading: str) -> str:
    return re.sub(r"[\W_]+", "", heading.casefold())


def _columns(headings: list[str]) -> dict[str, list[int]]:
    """Where each of our columns may be. A heading that is the column's own name outranks the others."""
    found: dict[str, list[int]] = {}
    for index, heading in enumerate(headings):
        if column := _column(heading):
            found.setdefault(column, []).append(index)
    return {
        column: [index for index in places if headings[index].casefold() == column] or places
        for column, places in found.items()
    }


def _entries(rows: Rows, headings: list[str], columns: dict[str, list[int]], path: Path) -> list[Entry]:
    for column, places in columns.items():
        if len(places) > 1 and column != "name":
            rivals = " and ".join(repr(headings[index]) for index in places)
            raise InputError(f"{path} has two columns for the {column}: {rivals}. Call only one of them {column!r}.")
    for heading in headings:
        if not _column(heading) and re.fullmatch(_REQUESTS, _plain(heading)):
            raise InputError(
                f"{path} has a column {heading!r}, which would have no effect. A list can set series, drop, times "
                "(in seconds), reference, region, outline, tumour_mask, drawn_on, tumour_box and earlier. Rename the "
                "column, or remove it."
            )
    home = path.absolute().parent
    entries = []
    choices_of: dict[tuple[str, Path], dict[str, str]] = {}
    for line, cells in rows:
        row = {column: cells[places[0]] for column, places in columns.items() if places[0] < len(cells)}
        name, written = row.pop("name", ""), row.pop("path", "")
        row = {column: cell for column, cell in row.items() if cell.casefold() not in _BLANKS}
        source = _located(written, home)
        if cells == headings or (cells[0].startswith("#") and not (written and _exists(source))):
            continue
        problem = ""
        if "\0" in written:
            written, problem = "", f"Line {line} of the list is damaged. Type its path again."
        elif not written:
            problem = f"Line {line} of the list has no path. Fill it in, or remove the line."
        elif any(cells[len(headings) :]):
            problem = f"Line {line} of the list has more cells than its header. Put quotes round cells with commas."
        elif any("\n" in cell for cell in (name, written, *row.values())) and not _exists(source):
            problem = f"A quote that starts before line {line} of the list is not closed. Close or remove it."
        row |= {
            column: str(_located(row[column], home)) for column in ("region", "outline", "tumour_mask") if column in row
        }
        name = name or written or f"line {line}"
        if choices_of.setdefault((name, source), row) != row:  # one study, listed again for another set of phases
            name += f" ({', '.join(f'{column} {cell}' for column, cell in row.items()) or 'defaults'})"
        entries.append(Entry(name, (source,) if written else (), row, problem))
    return entries


def _bare_paths(text: str, rows: Rows, path: Path) -> list[Entry]:
    """A list with no header has one path on each line."""
    home = path.absolute().parent
    lines = [line.strip().replace("\0", "?") for line in text.splitlines()]
    written = [line if _exists(_located(line, home)) else line.rstrip(DELIMITERS) for line in lines]
    written = [line for line in written if line and (not line.startswith("#") or _exists(_located(line, home)))]
    if rows and not any(_exists(_located(line, home)) for line in written):
        raise InputError(
            f"{path} has no column called 'path', and is no list of paths that exist. "
            "Start it with a header line such as: name,path"
        )
    return [Entry(line.strip('"'), (_located(line, home),)) for line in written]


def _located(written: str, home: Path) -> Path:
    """A path as people paste it: perhaps in quotes, from their home folder, or with Windows' backslashes."""
    spellings = [written, written.strip("\"'"), written.strip("\"'").replace("\\", "/")]
    paths = [home / user_path(spelling) for spelling in spellings]
    return next((path for path in paths if _exists(path)), paths[1])


def _exists(path: Path) -> bool:
    return os.path.exists(path)  # noqa: PTH110 (Path.exists raises for text that is too long to be a name)
