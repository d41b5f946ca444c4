"""Accuracy and time of the `bayesian` method on phantoms: each similarity measure, and the hard cases.

python benchmarks/bayesian.py
"""

import numpy as np

import breastdce
from breastdce.phantom import HARD_CASES, Phantom, make_phantom
from breastdce.settings.bayesian import SIMILARITIES
from timing import timed

SEED = 100


def report(name: str, phantom: Phantom, similarity: str = "mi") -> None:
    pre, post = phantom.exam.phases
    settings = breastdce.Settings().changed({"bayesian.similarity": similarity})
    pair, seconds = timed(breastdce.register, pre, post, "bayesian", settings=settings)
    motion, before, after = pair.motion, phantom.errors_mm(None), phantom.errors_mm(pair.motion)
    figures = before.mean(), after.mean(), np.percentile(after, 99), motion.volume_ratio(phantom.grid).min(), seconds
    print(f"| {name} |", *(f"{figure:.2f} |" for figure in figures), flush=True)


if __name__ == "__main__":
    print("| Case | Motion, mm | Mean error, mm | 99th percentile, mm | Least volume ratio | Seconds |")
    usual = make_phantom(SEED, phases=2)
    for measure in SIMILARITIES:
        report(f"`{measure}`", usual, measure)
    for case, options in HARD_CASES.items():
        report(case, make_phantom(SEED, phases=2, **options))
