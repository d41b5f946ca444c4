"""Tables, and writing them as CSV that a spreadsheet opens safely."""

import csv
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from breastdce.errors import OutputError

Row = Mapping[str, object]
"""Cells by column name. A cell is a number, text, or None where there is no value."""

FORMULA_STARTS = ("=", "+", "-", "@")


def write_csv(path: str | os.PathLike[str], rows: Iterable[Row], columns: Iterable[str] = ()) -> None:
    """Write `rows` to `path`, as UTF-8 with the mark that Excel needs. `columns` come first, even with no rows."""
    rows = list(rows)
    names = list(dict.fromkeys([*columns, *(name for row in rows for name in row)]))
    with writing(path), Path(path).open("w", newline="", encoding="utf-8-sig", errors="replace") as file:
        writer = csv.writer(file)
        writer.writerow(map(_cell, names))
        writer.writerows([_cell(row.get(name)) for name in names] for row in rows)


@contextmanager
def writing(path: str | os.PathLike[str]) -> Iterator[None]:
    """Turn a failure to write one exported file into a plain message."""
    try:
        yield
    except OSError as error:
        raise OutputError(
            f"Cannot write {path}: {error.strerror}. Free some space, or choose another place."
        ) from error


def _cell(value: object) -> object:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe. Numbers stay numbers."""
    if isinstance(value, str) and value.lstrip().startswith(FORMULA_STARTS):
        return "'" + value
    return value
