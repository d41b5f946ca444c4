"""How quickly desktop Slicer answers a reader of duke-153, and whether exams in turn leave anything behind.

BREASTDCE_DATA=... BREASTDCE_SLICER=... python benchmarks/reading_station.py [EXAMS]
"""

import json
import statistics
import sys
import tempfile
from pathlib import Path

import breastdce
from breastdce.tables import write_csv
from real_data import study

sys.path.append(str(Path(__file__).parents[1] / "Testing"))
from application.desktop.start import run

with tempfile.TemporaryDirectory() as scratch:
    folder, names = Path(scratch), [f"exam-{number}" for number in range(int(sys.argv[1]) if sys.argv[1:] else 11)]
    breastdce.run_job(study("duke-153"), folder / "result")
    for name in names:
        (folder / name).symlink_to("result")
    write_csv(folder / "cohort.csv", [{"folder": name} for name in names])
    run(folder, "stopwatch.measure", folder, folder / "times.json")
    times, counts = json.loads((folder / "times.json").read_text())
for what, seconds in times.items():
    print(f"{what}: median {1000 * statistics.median(seconds):.0f} ms, longest {1000 * max(seconds):.0f} ms")
print("Nodes and MB after each further exam:", *counts)
