"""Is the change between two visits reported rightly? visit_cases.py makes them.

BREASTDCE_DATA=... python benchmarks/visits.py [--seeds 100 104]
"""

import argparse
import os
from multiprocessing import get_context

import numpy as np

import breastdce
from breastdce.analysis import analyse
from breastdce.visits import Visit, compare_visits
from real_data import folders
from visit_cases import make_visits


def scored(name, seeds):
    """For each lesion: its case, its fate, whether it is paired rightly, and the error of its change in points."""
    rows = []
    for seed in seeds:
        *exams, fates = make_visits(name, seed)
        results = [breastdce.correct(exam) for exam in exams] if fates else []
        found = compare_visits(*(Visit(each, analyse(each)) for each in results)) if fates else None
        for fate in fates:
            when, truth_lps = ("later", fate.later_lps) if fate.left is None else ("earlier", fate.earlier_lps)
            near = [
                change
                for change in found.changes
                if getattr(change, when).names
                and np.linalg.norm(getattr(change, when).centre_lps - truth_lps) < fate.diameter_mm / 2
            ]
            strays = [
                change
                for change in found.changes
                if change.status == "new"
                and np.linalg.norm(change.later.centre_lps - fate.later_lps) < fate.diameter_mm / 2
            ]
            allowed = ["new"] if fate.left is None else ["vanished"] * (fate.left < 0.05) + ["paired"] * (fate.left > 0)
            is_right = len(near) == 1 and near[0].status in allowed and (fate.left is None or not strays)
            percent = near[0].tumour_percent if near and fate.left is not None else None
            error = None if percent is None else percent - 100 * (fate.left - 1)
            rows.append((f"{name}/{seed}", fate, [each.status for each in near], is_right, error))
    return rows


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs=2, default=(100, 104))
    seeds = range(*parser.parse_args().seeds)
    os.environ["BREASTDCE_THREADS"] = "1"
    with get_context("spawn").Pool() as pool:
        rows = [
            row for rows in pool.starmap(scored, [(name, seeds) for name in folders("outlines")], 1) for row in rows
        ]
    for case, fate, statuses, is_right, error in rows:
        if not is_right or abs(error or 0) > 5:
            print(case, f"{fate.diameter_mm:.0f} mm, left {fate.left}, fragments {fate.in_fragments}:", statuses, error)
    print(f"Paired rightly: {sum(row[3] for row in rows)} of {len(rows)}")
    for title, in_fragments in (("Concentric", False), ("In fragments", True)):
        errors = np.array([row[4] for row in rows if row[4] is not None and row[1].in_fragments == in_fragments])
        within, worst = (np.abs(errors) <= 5).sum(), np.abs(errors).max()
        print(f"{title}: {within} of {len(errors)} within 5 points; mean {errors.mean():+.1f}, worst {worst:.1f}")


if __name__ == "__main__":
    main()
