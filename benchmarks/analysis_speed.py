"""The time to analyse, make the maps and write the report, beside that of the correction.

Run as `python benchmarks/analysis_speed.py`. With BREASTDCE_DATA set, the real exams are timed too.
"""

from __future__ import annotations

import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import breastdce
import real_data
from breastdce.analysis import analyse, maps
from breastdce.phantom import TINY, make_phantom
from breastdce.report import write_report


def exams() -> Iterator[tuple[str, breastdce.Exam]]:
    yield "single slice", make_phantom(shape=(1, 256, 256), spacing_mm=(3, 1.2, 1.2)).exam
    yield "phantom", make_phantom().exam
    yield "60 small phases", make_phantom(**TINY, phases=60).exam
    for name in reversed(real_data.folders("exams")):
        yield name, breastdce.read_exam(real_data.study(name))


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
        for name, exam in exams():
            print(row(name, exam, page), flush=True)


if __name__ == "__main__":
    main()
