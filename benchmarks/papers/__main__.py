"""Redraw the experiments of Hayton 1999 and Zheng 2007, and print each paper's figures beside ours.

BREASTDCE_DATA=DATA python benchmarks/papers [OUT] [--only hayton|zheng]
"""

from argparse import ArgumentParser
from importlib import import_module
from pathlib import Path

PAPERS = {"hayton": "Hayton 1999", "zheng": "Zheng 2007"}

parser = ArgumentParser("python benchmarks/papers", description=__doc__.splitlines()[0])
parser.add_argument(
    "out",
    nargs="?",
    type=Path,
    default=Path(__file__).resolve().parents[2] / "docs" / "images",
    help="for the pictures",
)
parser.add_argument("--only", choices=PAPERS, help="redraw one paper's experiments")
arguments = parser.parse_args()

arguments.out.mkdir(parents=True, exist_ok=True)
for name in [arguments.only] if arguments.only else PAPERS:
    rows = [(PAPERS[name], "Paper", "Ours"), ("---",) * 3, *import_module(name).run(arguments.out)]
    print(*(f"| {' | '.join(row)} |" for row in rows), sep="\n", end="\n\n")
