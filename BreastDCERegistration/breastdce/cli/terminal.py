"""What the commands show: results on standard output; progress, notices and errors on standard error."""

from __future__ import annotations

import re
import sys
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from shutil import get_terminal_size
from typing import TYPE_CHECKING, Any

import click

from breastdce.progress import ProgressCallback

if TYPE_CHECKING:
    from breastdce.batch import Cohort

COLOURS = {"failed": "red", "unreliable": "yellow", "corrected": "green", "still": "blue"}
MOST_EXAMS_SHOWN = 10
MOST_REGIONS_SHOWN = 5
LOG_LINES = 10  # without a terminal, progress is a line at every tenth of the way


def plain(text: str) -> str:
    """Headers and file names may hold control codes, which a terminal would obey, or letters that it lacks."""
    encoding = sys.stdout.encoding or "utf-8"
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", " ", text).encode(encoding, "replace").decode(encoding)


def _wrapped(start: str, text: str) -> str:
    indent = " " * len(click.unstyle(start))
    width = max(40, get_terminal_size((120, 24)).columns - len(indent) - 1)
    return start + f"\n{indent}".join(textwrap.wrap(plain(text), width, break_long_words=False, break_on_hyphens=False))


def _status(word: str) -> str:
    return click.style(f"{word:<11}", fg=COLOURS.get(word), bold=word in ("failed", "unreliable"))


@contextmanager
def progress_bar(*, log: bool = False) -> Iterator[ProgressCallback]:
    """A bar that leaves no trace. Without a terminal there is none; `log` then asks for a few plain lines."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    console = Console(stderr=True)
    columns = BarColumn(30), TaskProgressColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    logged = {0}
    with Progress(*columns, console=console, transient=True, disable=not console.is_interactive) as bar:
        task = bar.add_task("Starting", total=1)

        def show(fraction: float, message: str) -> None:
            bar.update(task, completed=fraction, description=plain(message) or None)
            if log and bar.disable and int(fraction * LOG_LINES) not in logged:
                logged.add(int(fraction * LOG_LINES))
                notice(message)

        yield show


def notice(text: str) -> None:
    print(plain(text), file=sys.stderr, flush=True)  # the bar puts its own stream there, to print above itself


def show_verdicts(summary: dict[str, Any]) -> None:
    for phase in summary["phases"]:
        click.echo(_wrapped(f"Phase {phase['index']:<3}{_status(phase['verdict'])}", phase["reason"]))
    for (verdict, reason), images in groupby(summary["also"], itemgetter("verdict", "reason")):
        names = ", ".join(image["name"] for image in images)
        click.echo(_wrapped(f"Also     {_status(verdict)}", f"{names}: {reason}"))


def show_comparison(summary: dict[str, Any], folder: Path) -> None:
    click.echo(_wrapped(f"Alignment {_status(summary['verdict'])}", summary["reason"]))
    for lesion in summary["lesions"]:
        click.echo(_wrapped(f"Lesion {lesion['lesion']:<3}", lesion["in_words"]))
    _show_ending(summary, folder)


def show_figures(summary: dict[str, Any], folder: Path) -> None:
    if found := summary["analysis"]:
        for region in found["regions"][:MOST_REGIONS_SHOWN]:
            click.echo(_wrapped(f"Region {region['rank']:<3}", region["dictation"]))
        if (more := len(found["regions"]) - MOST_REGIONS_SHOWN) > 0:
            click.echo(f"... and {more} more in the report.")
        for region in found["drawn"]:
            click.echo(_wrapped(f"Drawn  {region['rank']:<3}", region["dictation"]))
        volumes = [row for row in (found["tumour_volume"] or {}).values() if row["volume_ml"] is not None][-1:]
        parts = [row for row in found["tumour_parts"] if not row["place"].startswith("region")]
        if texts := [
            f"{row['volume_ml']:.2f} ml {_place(row['place'])}"
            for row in (*volumes, *parts)
            if row["volume_ml"] is not None
        ]:
            click.echo(_wrapped("Tumour volume: ", "UNRELIABLE: " * found["unreliable"] + "; ".join(texts) + "."))
    _show_ending(summary, folder)


def _show_ending(summary: dict[str, Any], folder: Path) -> None:
    for note in summary["notes"]:
        click.echo(_wrapped("Note: ", note))
    where = folder / summary["report"] if summary["report"] else folder
    click.echo(plain(f"Done in {summary['seconds']['total']:.1f} s. Open {where}"))


def _place(name: str) -> str:
    return name if name.startswith("in ") else f"in the {name}" if name.endswith("breast") else f"in {name}"


def show_cohort(cohort: Cohort, index: Path) -> None:
    troubled = [exam for exam in cohort.exams if exam.message]
    for exam in troubled[:MOST_EXAMS_SHOWN]:
        click.echo(_wrapped(_status(exam.status), f"{exam.name}: {exam.message}"))
    if len(troubled) > MOST_EXAMS_SHOWN:
        click.echo(f"... and {len(troubled) - MOST_EXAMS_SHOWN} more.")
    counts = ", ".join(f"{count} {status}" for status, count in cohort.counts.items())
    reused = f" ({cohort.reused} done by an earlier run)" if cohort.reused else ""
    click.echo(plain(f"Exams: {counts}{reused}. Open {index}"))


def show_setting(name: str, default: Any, metadata: Any) -> None:
    within, choices = metadata["within"], metadata["choices"]
    allowed = ", ".join(map(str, choices)) if choices else f"{within[0]:g} to {within[1]:g}" if within else ""
    value = str(default).lower()
    click.echo(f"{click.style(name, bold=True)}={value}" + (f"  ({allowed})" if allowed else ""))
    click.echo(_wrapped("    ", metadata["help"]))
