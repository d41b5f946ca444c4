"""Hayton 1999, Fig 4: which similarity measure finds an enhancing feature."""

from __future__ import annotations

from itertools import product
from pathlib import Path

import numpy as np
from drawing import Row, panels, save, show

from breastdce.image.grid import Grid
from breastdce.progress import Progress
from breastdce.registration.bayesian.lattice import Lattice
from breastdce.registration.bayesian.similarity import similarities

SIDE, KERNEL, REACH, TRUE_SHIFT = 81, 40, 20, 5
MEASURES = {"ncc": "Cross-correlation (rectified)", "mi": "Mutual information", "nmi": "Normalised MI, less 1"}


def _images(feature: float, slope: float) -> tuple[np.ndarray, np.ndarray]:
    """A bar of signal `feature` in tissue of about 100 that brightens by `slope` a pixel. The paper gives neither.

    Image 2 is moved by 5 pixels and turned by 10 degrees; its tissue enhances by 40 % and has the opposite slope,
    and its feature enhances by 120 %.
    """
    y, x = np.indices((SIDE, SIDE)) - KERNEL
    turn = np.deg2rad(10)
    across, along = x * np.cos(turn) + y * np.sin(turn), y * np.cos(turn) - x * np.sin(turn)
    first = np.where((abs(x - TRUE_SHIFT) <= 2.5) & (abs(y) <= 6.5), feature, 100 + slope * (x - TRUE_SHIFT))
    second = np.where((abs(across) <= 2.5) & (abs(along) <= 6.5), 2.2 * feature, 1.4 * (100 - slope * across))
    noise = np.random.default_rng(0).normal(0, 2, (2, SIDE, SIDE))
    return np.float32(first + noise[0]), np.float32(second + noise[1])


def _scores(first: np.ndarray, second: np.ndarray, measure: str) -> np.ndarray:
    """The kernel of image 2 at the feature, against that of image 1 at each displacement along x."""
    grid = Grid((1, SIDE, SIDE), np.ones(3), np.zeros(3), np.eye(3))
    one_node = Lattice(grid, np.array([1, SIDE, SIDE]), np.array([0, 10, 10]), np.array([0, 0, REACH]))
    return similarities(second[None], first[None], np.ones(grid.shape, bool), one_node, measure, Progress()).ravel()


def figure_4(out: Path) -> list[Row]:
    first, second = _images(feature=75, slope=1.0)
    figure, (axes,) = panels(1, 2 + len(MEASURES))
    show(axes[0], first, "Image 1", limits=(0, 230))
    show(axes[1], second, "Image 2", limits=(0, 230))
    axes[1].plot(KERNEL, KERNEL, "k+")
    peaks = {}
    for plot, (measure, title) in zip(axes[2:], MEASURES.items(), strict=True):
        scores = _scores(first, second, measure)
        peaks[measure] = f"{scores.argmax() - REACH:+d}"
        plot.axvline(TRUE_SHIFT, color="0.7")
        plot.plot(np.arange(-REACH, REACH + 1), scores)
        plot.set(title=title, xlabel="dx, pixels")
    save(figure, out / "hayton-fig4.png")

    pairs = [_images(*levels) for levels in product((50, 75, 100, 125, 150), (0.5, 1.0, 1.5, 2.0))]
    right = {m: sum(_scores(*pair, m).argmax() - REACH == TRUE_SHIFT for pair in pairs) for m in MEASURES}
    return [
        ("Fig 4: peak of MI; of normalised MI (pixels)", "+5; +5", f"{peaks['mi']}; {peaks['nmi']}"),
        ("Fig 4: peak of cross-correlation", "wrong", peaks["ncc"]),
        (
            f"Fig 4 with {len(pairs)} choices of intensity: right with MI; normalised MI; cross-correlation",
            "not tried",
            f"{right['mi']}; {right['nmi']}; {right['ncc']}",
        ),
    ]
