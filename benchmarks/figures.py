"""Are the figures of known lesions right, whatever the protocol? figure_cases.py makes the exams.

    BREASTDCE_DATA=... python benchmarks/figures.py [--seeds 400 416] [--only TEXT ...]

The rules in breastdce/analysis were set on lower seeds of every other anatomy. The rest are "held out".
"""

from __future__ import annotations

import argparse
import os
from collections import Counter
from functools import partial
from multiprocessing import get_context

import numpy as np

import breastdce
from breastdce.analysis import Analysis, analyse
from figure_cases import Case, make_case, names

FALSE_ML = 0.5
RATES = {
    "Lesions listed": ("listed", "lesions"),
    "Side wrong": ("wrong side", "side"),
    "Curve type right": ("right type", "type"),
    "Diameter within 2 mm or 10 %": ("right diameter", "diameter"),
    "Volume within 15 %": ("right volume", "volume"),
    "Figures withheld": ("withheld", "figures"),
    "Exams with a false region over 0.5 ml": ("false", "exams"),
    "Exams with a region in the chest": ("chest", "exams"),
}


def scored(case: Case, analysis: Analysis) -> tuple[Counter[str], list[str]]:
    """The counts of `RATES`, and each miss in words."""
    counts, misses, spare = Counter(exams=1), [], list(analysis.regions)
    for lesion in case.lesions:
        counts["lesions"] += 1
        near = [
            each for each in spare if np.linalg.norm(each.centre_lps - lesion.centre_lps) < lesion.diameter_mm / 2 + 1
        ]
        if not near:
            misses.append(f"{lesion.diameter_mm:.0f} mm {lesion.curve_type} not listed")
            continue
        region = max(near, key=lambda each: each.voxels.mask.sum())
        spare, counts["listed"] = [each for each in spare if each not in near], counts["listed"] + 1
        figures = {
            "type": (None if "curve_type" in region.withheld else region.curve_type, lesion.curve_type, None),
            "diameter": (region.diameter_mm, lesion.diameter_mm, max(2, 0.1 * lesion.diameter_mm)),
            "volume": (region.volume_ml, lesion.volume_ml, 0.15 * lesion.volume_ml),
        } | ({"side": (region.side, lesion.side, None)} if lesion.side else {})
        for name, (found, true, within) in figures.items():
            counts.update(["figures", "withheld" if found is None else name])
            if found is not None:
                is_right = found == true if within is None else abs(found - true) <= within
                counts[f"{'right' if is_right else 'wrong'} {name}"] += 1
                shown = f"{found} for {true}" if within is None else f"{found:.2f} for {true:.2f}"
                misses += [f"{lesion.diameter_mm:.0f} mm: {name} {shown}"] * (not is_right)
    voxel_ml = np.prod(case.exam.phases[0].GetSpacing()) / 1000
    false_ml = [each.voxels.mask.sum() * voxel_ml for each in spare if each.voxels.of(case.unknown).mean() < 0.5]
    counts["false"] += any(ml > FALSE_ML for ml in false_ml)
    counts["chest"] += any(each.voxels.of(case.chest).mean() > 0.5 for each in spare)
    return counts, misses + [f"false {ml:.1f} ml" for ml in false_ml if ml > FALSE_ML] + ["in the chest"] * counts[
        "chest"
    ]


def measured(case: Case) -> tuple[Counter[str], list[str]]:
    return scored(case, analyse(breastdce.correct(case.exam, reference=case.reference)))


def over_seeds(seeds: range, name: str) -> Counter[str]:
    total = Counter[str]()
    for seed in seeds:
        counts, misses = measured(case := make_case(name, seed))
        total.update(counts)
        print(f"{case.name:28}", "; ".join(misses), flush=True)
    return total


def table(*columns: Counter[str]) -> str:
    def cell(counts: Counter[str], part: str, whole: str) -> str:
        return f"{100 * counts[part] / max(counts[whole], 1):.1f} % ({counts[part]} of {counts[whole]})"

    return "\n".join(
        f"| {label} | {' | '.join(cell(each, *keys) for each in columns)} |" for label, keys in RATES.items()
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", type=int, nargs=2, default=[400, 416], help="the first, and one past the last")
    parser.add_argument("--only", nargs="+", default=[""], help="use the anatomies whose name holds one of these texts")
    options = parser.parse_args()
    every, held_out = Counter[str](), Counter[str]()
    chosen = [name for name in names() if any(text in name for text in options.only)]
    os.environ["BREASTDCE_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
    with get_context("spawn").Pool() as pool:
        for name, counts in zip(chosen, pool.imap(partial(over_seeds, range(*options.seeds)), chosen), strict=True):
            every.update(counts)
            held_out.update(counts if names().index(name) % 2 else {})
    print(f"\n| | All | Held out |\n| --- | --- | --- |\n{table(every, held_out)}")


if __name__ == "__main__":
    main()
