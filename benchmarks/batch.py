"""A cohort of small exams, a tenth of them broken: killed partway, resumed, and checked.

    python benchmarks/batch.py [--exams 100] [--tiny]

Overhead is the share of the workers' time, from the command's start to its end, that is not spent inside the job of
an exam that finishes. It includes starting Python and Dask, finding the exams, the broken ones, the tables, and the
exams that the kill cut short. It is given for the two runs together, so everything is started twice.
"""

import argparse
import csv
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from breastdce._runtime.threads import thread_count
from breastdce.io import write_nifti
from breastdce.phantom import TINY, make_phantom
from breastdce.warmup import compile_all

ANATOMIES = 5
SMALL = {"shape": (40, 96, 96), "spacing_mm": (2.5, 1.6, 1.6), "breasts": "left"}


def write_cohort(root, count, size):
    """Returns the names of the broken exams."""
    phantoms, broken = [make_phantom(seed, phases=3, **size) for seed in range(ANATOMIES)], set()
    for number in range(count):
        folder = root / f"site {number % 3}" / f"exam {number // 3}"
        folder.mkdir(parents=True)
        paths = [folder / f"dce_{index}.nii" for index in range(3)]
        phases = phantoms[number % ANATOMIES].exam.phases
        for path, image in zip(paths, phases, strict=True):
            write_nifti(image, path)
        if number % 10 == 9:
            broken.add(folder.relative_to(root).as_posix())
            if number % 30 == 9:
                paths[1].write_bytes(paths[1].read_bytes()[:9999])
            elif number % 30 == 19:
                write_nifti(phases[2] * 0, paths[2])
            else:
                paths[0].write_text("not an image")
    return broken


def finished(out):
    return {path: path.stat().st_mtime_ns for path in out.glob("*/summary.json")}


def run(command, out, kill_after=None):
    """Returns the seconds that it ran."""
    start, process = time.perf_counter(), psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while process.poll() is None:
        if kill_after and len(list(out.glob("*/summary.json"))) >= kill_after:
            for member in [process, *process.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    member.kill()
            process.wait()
        time.sleep(0.1)
    return time.perf_counter() - start


def main(scratch, count, size):
    compile_all()
    broken, out, workers = write_cohort(scratch / "cohort", count, size), scratch / "out", thread_count()
    command = [sys.executable, "-m", "breastdce", "batch", scratch / "cohort", "-o", out, "--workers", str(workers)]
    command += ["--series", "A"]  # in these phantoms, the early phase is too unlike the others to be taken unasked
    killed_s = run(command, out, kill_after=count // 3)
    before = finished(out)
    resumed_s = run(command, out)
    redone = len(before.items() - finished(out).items())
    again_s = run(command, out)

    with (out / "cohort.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    done = [row for row in rows if row["report"] and (out / row["report"]).is_file() and row["exam"] not in broken]
    explained = [row for row in rows if row["exam"] in broken and row["status"] == "failed" and row["message"]]
    jobs_s, core_s = sum(float(row["seconds"]) for row in done), workers * (killed_s + resumed_s)
    print(f"{count} exams of 3 phases of {size['shape']} on {workers} workers")
    print(f"killed after {len(before)} exams and {killed_s:.1f} s; resumed in {resumed_s:.1f} s; {redone} done twice")
    print(f"good exams done: {len(done)} of {count - len(broken)}; broken explained: {len(explained)} of {len(broken)}")
    for message in sorted({row["message"] for row in explained}):
        print("   ", message)
    print(f"a run with only the broken ones left: {again_s:.1f} s")
    print(f"overhead: {100 * (1 - jobs_s / core_s):.1f} %; {3600 * len(done) / core_s:.0f} exams per core-hour")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--exams", type=int, default=100)
    parser.add_argument("--tiny", action="store_true", help="exams of a seventh of the size, for a quick check")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder), arguments.exams, TINY if arguments.tiny else SMALL)
