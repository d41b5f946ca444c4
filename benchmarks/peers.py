"""Score our methods beside the public tools that a user would pick instead, on the same cases in one run.

python benchmarks/peers.py                                the phantom and its hard cases; needs no data
python benchmarks/peers.py --suite simulated --seeds 3 4  real anatomy with known motion; needs BREASTDCE_DATA
python benchmarks/peers.py --suite real                   real exams; needs BREASTDCE_DATA
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import SimpleITK as sitk

from breastdce.warmup import compile_all
from peer_cases import SUITES, make_case
from peer_contestants import CONTESTANTS
from peer_scores import score


def contest(method, case):
    with tempfile.TemporaryDirectory() as folder:
        pre, post = sitk.Image(case.pre), sitk.Image(case.post)
        started = time.perf_counter()
        field = CONTESTANTS[method](pre, post, Path(folder))
        seconds = time.perf_counter() - started
        return score(case, field()) | {"seconds": seconds}


def show(case, method, figures):
    print(f"{case:38}{method:16}" + "  ".join(f"{name} {value:.3f}" for name, value in figures.items()), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("-m", "--methods", nargs="+", default=["combined", "greedy-tuned"], choices=CONTESTANTS)
    parser.add_argument("--suite", default="phantom", choices=SUITES)
    parser.add_argument("--cases", nargs="+", help="instead of a suite: anatomy/motion, or a real exam's name")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    options = parser.parse_args()
    kinds = options.cases or SUITES[options.suite]
    if not kinds:
        parser.error("set BREASTDCE_DATA to a folder of real exams")

    compile_all()
    simulated = {method: [] for method in options.methods}
    for name in dict.fromkeys(f"{kind}/{seed}" if "/" in kind else kind for seed in options.seeds for kind in kinds):
        case = make_case(name)
        for method, rows in simulated.items():
            show(name, method, figures := contest(method, case))
            if case.post_to_pre is not None:
                rows.append(figures)
    for method, rows in simulated.items():
        if rows:
            show("mean", method, {figure: statistics.mean(row[figure] for row in rows) for figure in rows[0]})


if __name__ == "__main__":
    main()
