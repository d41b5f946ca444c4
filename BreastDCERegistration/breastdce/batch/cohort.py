"""How each exam of a cohort fared, as tables and index.html."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from breastdce.batch.entry import Entry
from breastdce.errors import OutputError
from breastdce.output.folder import Manifest, not_ours, replace_text, replacing, writing_to
from breastdce.output.layout import REPORT, THUMBNAIL
from breastdce.output.reader import first_doubt, read_summary
from breastdce.report.templating import template
from breastdce.tables import write_csv

TABLE = "cohort.csv"
LESIONS, CHANGES = "lesions.csv", "changes.csv"
INDEX = "index.html"
OURS = (TABLE, LESIONS, CHANGES, INDEX)
CHANGE = "tumour_volume_change_percent"
FIGURES = ("lesions", "side", "diameter_mm", "volume_ml", "curve_type", "tumour_volume_ml", CHANGE)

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
    has_thumbnail: bool = False
    figures: Mapping[str, Any] = field(default_factory=dict)  # those of `FIGURES` that are known
    lesions: Sequence[Mapping[str, Any]] = ()  # its rows of lesions.csv
    changes: Sequence[Mapping[str, Any]] = ()  # and of changes.csv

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

        return cls(
            entry.name,
            summary["verdict"],
            folder,
            entry.source,
            first_doubt(summary),
            tuple(phase["verdict"] for phase in phases),
            worst("mean_motion_mm"),
            worst("p99_motion_mm"),
            worst("enhancing_volume_change_percent"),
            summary["seconds"]["total"],
            (folder / REPORT).is_file(),
            (folder / THUMBNAIL).is_file(),
            _figures(summary["analysis"]),
            _lesion_rows(summary),
        )

    def compared(self, folder: Path) -> Outcome:
        """With the comparison in `folder`. The change is that of its first lesion."""
        summary = read_summary(folder)
        rows = [row | {"report": f"{folder.name}/{REPORT}"} for row in summary["lesions"]]
        first = {CHANGE: rows[0][CHANGE]} if rows else {}
        outcome = replace(self, figures={**self.figures, **first}, changes=rows)
        if summary["verdict"] != "unreliable":
            return outcome
        return replace(outcome, status="unreliable", message=self.message or f"Earlier visit: {summary['reason']}")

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
        } | {name: self.figures.get(name) for name in FIGURES}


def _figures(found: Mapping[str, Any] | None) -> dict[str, Any]:
    """Of the largest lesion in a breast, among the drawn ones if there are any."""
    if not found:
        return {}
    lesions = found.get("drawn") or [each for each in found["regions"] if each.get("site", "breast") == "breast"]
    largest: Mapping[str, Any] = max(lesions, key=lambda each: each["volume_ml"] or math.inf, default={})
    tumour = (found["tumour_volume"] or {}).get("after", {})
    own = {name: largest.get(name) for name in ("side", "diameter_mm", "volume_ml", "curve_type")}
    return own | {"lesions": len(lesions), "tumour_volume_ml": tumour.get("volume_ml")}


def _lesion_rows(summary: Mapping[str, Any]) -> list[dict[str, Any]]:
    if not (found := summary["analysis"]):
        return []
    parts = {part["place"]: part for part in found.get("tumour_parts", ())}
    settings = {
        name.removeprefix("analysis."): value
        for name, value in summary["settings"].items()
        if name.startswith("analysis.")
    }
    shared = {"verdict": summary["verdict"], "study_date": summary["study"]["date"]}
    shared |= {name: found[name] for name in ("early_phase", "late_phase")}
    shared |= {f"set_{name}": value for name, value in settings.items()} | {"notes": " ".join(summary["notes"])}
    kinds = (("drawn", "drawn lesion", found.get("drawn", ())), ("found", "region", found["regions"]))
    return [
        {"kind": kind} | row | {name: part.get(name) for name in ("high_ser_ml", "thresholds")} | shared
        for kind, place, rows in kinds
        for row, part in ((row, parts.get(f"{place} {row['rank']}", {})) for row in rows)
    ]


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
        tables = {
            TABLE: [exam.row() for exam in self.exams],
            LESIONS: [{"exam": exam.name, **row} for exam in self.exams for row in exam.lesions],
            CHANGES: [{"exam": exam.name, **row} for exam in self.exams for row in exam.changes],
        }
        names, written = (
            Counter(exam.name for exam in self.exams),
            [name for name in tables if tables[name] or name != CHANGES],
        )
        page = template("cohort.html").render(cohort=self, names=names, tables=written, thumbnail=THUMBNAIL)
        with writing_to(out):
            replace_text(out / INDEX, page)
            for name in written:
                with replacing(out / name) as draft:
                    write_csv(draft, tables[name], ["exam", *["kind", "volume_ml", "diameter_mm"] * (name == LESIONS)])
            if CHANGES not in written:
                (out / CHANGES).unlink(missing_ok=True)


def claim_tables(out: Path, source: Path) -> None:
    """Note that the tables are ours to replace, unless files of the user's have their names."""
    ours = Manifest.of(out).sizes
    if ours.keys() - set(OURS):
        raise OutputError(f"{out} holds the results of one exam, or of a node. Give the cohort a folder of its own.")
    for name in OURS:
        if (out / name).resolve() == source.resolve():
            raise OutputError(f"The results would replace the list {source}. Copy it, or choose another folder.")
        if (out / name).exists() and name not in ours:
            raise not_ours(out / name)
    with writing_to(out):
        Manifest(dict.fromkeys(OURS, 0)).write(out)
