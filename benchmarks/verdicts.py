"""Do the verdicts tell failed corrections from good ones?

    BREASTDCE_DATA=... python benchmarks/verdicts.py [--seeds 1 2] [--method combined] [--only TEXT ...]

Without BREASTDCE_DATA only phantoms are used. The limits in breastdce/correction/quality/rules.py were set on seed 0.
"""

from __future__ import annotations

import argparse
from collections import Counter, defaultdict

import numpy as np
import SimpleITK as sitk

import breastdce
from breastdce.settings import METHODS
from verdict_cases import case_names, make_case

FAILED_MM, GOOD_MM = 2.0, 1.0
KINDS = ("still", "corrected", "unreliable")
GROUPS = ("failed: over 2 mm", "in between", "good: under 1 mm", "no motion")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--method", choices=METHODS, default=METHODS[0])
    parser.add_argument("--only", nargs="+", default=[""], help="run the cases whose name holds one of these texts")
    options = parser.parse_args()

    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for name in (name for seed in options.seeds for name in case_names(seed)):
        if not any(text in name for text in options.only):
            continue
        case = make_case(name)
        result = breastdce.correct([case.pre, case.post], options.method)
        kind, errors_mm = result.verdicts[1].kind, case.errors_mm(result.phases[1].motion)
        if kind == "still":
            np.testing.assert_array_equal(*map(sitk.GetArrayFromImage, (result.exam.phases[1], case.post)))
        group = 3 if "/still" in name else 0 if max(errors_mm) > FAILED_MM else 1 if max(errors_mm) >= GOOD_MM else 2
        counts[GROUPS[group]][kind] += 1
        print(f"{name:42} breast {errors_mm[0]:5.2f} mm  lesion {errors_mm[1]:5.2f} mm  {kind}", flush=True)

    print("\n| Error left | Cases |", " | ".join(f"`{kind}`" for kind in KINDS), "|\n" + "| --- " * 5 + "|")
    for label in GROUPS:
        print(f"| {label} | {counts[label].total()} |", " | ".join(str(counts[label][kind]) for kind in KINDS), "|")


if __name__ == "__main__":
    main()
