"""Series-aware correction against independent pairs, on phantoms; and, on real exams, direct against chained motion.

python benchmarks/series.py [--phases 6 40] [--seeds 10 11 12 13 14]
"""

import argparse

import numpy as np
import SimpleITK as sitk

import real_data
from breastdce import Settings, correct, make_phantom, read_exam, register
from breastdce.transform.warp import sample
from breastdce.warmup import compile_all
from timing import timed


def errors_and_seconds(phantom, series_aware):
    result, seconds = timed(correct, phantom.exam, settings=Settings(series_aware=series_aware))
    return np.array([phantom.errors_mm(phase.motion, n).mean() for n, phase in enumerate(result.phases) if n]), seconds


def against_pairs(phases, seeds):
    rows = []
    for seed in seeds:
        phantom = make_phantom(seed, phases=phases)
        (series, series_s), (pairs, pairs_s) = (errors_and_seconds(phantom, aware) for aware in (True, False))
        rows.append((series.mean(), pairs.mean(), series_s, pairs_s, (series - pairs).max()))
    series_mm, pairs_mm, series_s, pairs_s, _ = np.mean(rows, 0)
    print(
        f"{phases} phases: series {series_mm:.4f} mm in {series_s:.1f} s, pairs {pairs_mm:.4f} mm in {pairs_s:.1f} s "
        f"(time ratio {series_s / pairs_s:.2f}); worst phase {max(row[-1] for row in rows):+.3f} mm",
        flush=True,
    )


def chained(name):
    """Going from the first phase through the second to the third should agree with going directly."""
    first, second, third = read_exam(real_data.study(name)).phases[:3]
    one, two, direct = (register(*pair).motion for pair in ((first, second), (second, third), (first, third)))
    every = np.s_[::2, ::3, ::3]
    grid = direct.grid.cropped(every)
    there = np.indices(grid.shape) + one.on(grid) / grid.spacing_mm[:, None, None, None]
    miss = one.on(grid) + np.array([sample(part, there) for part in two.on(grid)]) - direct.on(grid)
    breast = sitk.GetArrayFromImage(real_data.labels(name))[every] > 0
    print(f"{name}: chained and direct motion differ by {np.linalg.norm(miss, axis=0)[breast].mean():.2f} mm")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--phases", nargs="*", type=int, default=[6, 40])
    parser.add_argument("--seeds", nargs="+", type=int, default=range(10, 15))
    options = parser.parse_args()
    compile_all()
    for count in options.phases:
        against_pairs(count, options.seeds)
    for exam in real_data.labelled():
        chained(exam)
