"""How each exam of a cohort fared, as cohort.csv and index.html."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from jinja2 import Environment, PackageLoader, StrictUndefined

from breastdce import __version__
from breastdce.batch.entry import Entry
from breastdce.errors import OutputError
from breastdce.output.folder import Manifest, not_ours, replace_text, replacing, writing_to
from breastdce.output.layout import REPORT
from breastdce.output.reader import read_summary
from breastdce.tables import write_csv

TABLE = "cohort.csv"
INDEX = "index.html"

Status = Literal["failed", "unreliable", "pending", "corrected", "still"]
WORST_FIRST: tuple[Status, ...] = ("failed", "unreliable", "pending", "corrected", "still")


@dataclass(frozen=True)
class Outcome:
    """One exam. Each figure is the worst over its phases and breasts."""

    name: str
    status: Status
    folder: Path
    source: str
    message: str = ""  # why it failed, or why its first unreliable phase is so
    verdicts: tuple[str, ...] = ()
    mean_motion_mm: float | None = None
    p99_motion_mm: float | None = None
    lesion_volume_change_percent: float | None = None
    seconds: float | None = None
    has_report: bool = False

    @classmethod
    def unfinished(cls, entry: Entry, out: Path, problem: str = "") -> Outcome:
        return cls(entry.name, "failed" if problem else "pending", out / entry.folder_name, entry.source, problem)

    @classmethod
    def finished(cls, entry: Entry, out: Path) -> Outcome:
        folder = out / entry.folder_name
        summary = read_summary(folder)
        phases = summary["phases"]

        def worst(figure: str) -> float | None:
            values = [breast[figure] for phase in phases for breast in phase["breasts"] if breast[figure] is not None]
            return round(max(values, key=abs), 2) + 0.0 if values else None

        doubts = [f"Phase {phase['index']}: {phase['reason']}" for phase in phases if phase["verdict"] == "unreliable"]
        return cls(
            entry.name,
            summary["verdict"],
            folder,
            entry.source,
            doubts[0] if doubts else "",
            tuple(phase["verdict"] for phase in phases),
            worst("mean_motion_mm"),
            worst("p99_motion_mm"),
            worst("enhancing_volume_change_percent"),
            summary["seconds"]["total"],
            (folder / REPORT).is_file(),
        )

    def row(self) -> dict[str, Any]:
        return {
            "exam": self.name,
            "status": self.status,
            "verdicts": " ".join(self.verdicts),
            "mean_motion_mm": self.mean_motion_mm,
            "p99_motion_mm": self.p99_motion_mm,
            "lesion_volume_change_percent": self.lesion_volume_change_percent,
            "seconds": self.seconds,
            "message": self.message,
            "folder": self.folder.name if self.verdicts else "",
            "report": f"{self.folder.name}/{REPORT}" if self.has_report else "",
            "source": self.source,
        }


@dataclass(frozen=True)
class Cohort:
    exams: tuple[Outcome, ...]  # worst first
    reused: int = 0  # how many of them an earlier run had done

    @classmethod
    def of(cls, outcomes: list[Outcome], reused: int) -> Cohort:
        def badness(exam: Outcome) -> tuple[int, float, str]:
            return WORST_FIRST.index(exam.status), -(exam.p99_motion_mm or 0), exam.name

        return cls(tuple(sorted(outcomes, key=badness)), reused)

    @property
    def counts(self) -> Counter[str]:
        """The number of exams with each status, worst first."""
        return Counter(exam.status for exam in self.exams)

    def write(self, out: Path) -> None:
        pages = Environment(
            loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined, trim_blocks=True
        )
        names = Counter(exam.name for exam in self.exams)
        page = pages.get_template("index.html.jinja").render(cohort=self, names=names, version=__version__, table=TABLE)
        with writing_to(out):
            replace_text(out / INDEX, page)
            with replacing(out / TABLE) as draft:
                write_csv(draft, [exam.row() for exam in self.exams])


def claim_tables(out: Path, source: Path) -> None:
    """Note that the two tables are ours to replace, unless files of the user's have their names."""
    ours = Manifest.of(out).sizes
    if ours.keys() - {TABLE, INDEX}:
        raise OutputError(f"{out} holds the results of one exam. Give the cohort a folder of its own.")
    for name in (TABLE, INDEX):
        if (out / name).resolve() == source.resolve():
            raise OutputError(f"The results would replace the list {source}. Copy it, or choose another folder.")
        if (out / name).exists() and name not in ours:
            raise not_ours(out / name)
    with writing_to(out):
        Manifest({TABLE: 0, INDEX: 0}).write(out)
