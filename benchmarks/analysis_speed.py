"""The time to analyse, make the maps and write the report, beside that of the correction.

Run as `python benchmarks/analysis_speed.py`. With BREASTDCE_DATA set, the real exams are timed too.
"""

from __future__ import annotations

import os
import tarfile
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import breastdce
from breastdce.analysis import analyse, maps
from breastdce.phantom import TINY, make_phantom
from breastdce.report import write_report


def exams(scratch: Path) -> Iterator[tuple[str, breastdce.Exam]]:
    yield "single slice", make_phantom(shape=(1, 256, 256), spacing_mm=(3, 1.2, 1.2)).exam
    yield "phantom", make_phantom().exam
    yield "60 small phases", make_phantom(**TINY, phases=60).exam
    if data := os.environ.get("BREASTDCE_DATA"):
        for folder in sorted(Path(data, "exams").iterdir(), reverse=True):
            for archive in folder.glob("*.tar.xz"):
                with tarfile.open(archive) as packed:
                    packed.extractall(scratch / folder.name, filter="data")
            yield folder.name, breastdce.read_exam(scratch / folder.name)


def row(name: str, exam: breastdce.Exam, page: Path) -> str:
    def clocks() -> tuple[float, float]:
        return time.perf_counter(), time.process_time()

    marks = [clocks()]
    correction = breastdce.correct(exam)
    marks.append(clocks())
    analysis = analyse(correction)
    marks.append(clocks())
    for _ in maps(correction, analysis):
        pass
    marks.append(clocks())
    write_report(correction, analysis, page)
    seconds = np.diff([*marks, clocks()], axis=0)
    cells = [f"{wall:.2f} ({cpu:.2f})" for wall, cpu in [*seconds, seconds[1:].sum(0) / seconds[0]]]
    return f"| {name} | {' | '.join(cells)} | {page.stat().st_size / 1e6:.1f} |"


def main() -> None:
    print("Seconds on the clock, and in brackets those of the processor.\n")
    print(
        "| Exam | correct | analyse | maps | report | the three over correct | report, MB |" + "\n" + "| --- " * 7 + "|"
    )
    with TemporaryDirectory() as scratch:
        page = Path(scratch, "report.html")
        row("warming up", make_phantom(**TINY).exam, page)
        for name, exam in exams(Path(scratch)):
            print(row(name, exam, page), flush=True)


if __name__ == "__main__":
    main()
