"""One look for the figures of both papers."""

from __future__ import annotations

from io import BytesIO
from pathlib import Path

import matplotlib
import numpy as np
from exams import CREDIT
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image

matplotlib.rcParams.update({"font.size": 9, "axes.titlesize": 9, "axes.spines.top": False, "axes.spines.right": False})

Row = tuple[str, str, str]
"""A line of the table of results: what was measured, the paper's figure, and ours."""


def panels(rows: int, columns: int, size_in: float = 2.0, aspect: float = 1.0) -> tuple[Figure, np.ndarray]:
    """A figure and its `[row, column]` axes, each `size_in` wide and `aspect` times as high."""
    figure = Figure((columns * size_in, rows * (size_in * aspect + 0.3)), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False)


def show(
    axes: Axes,
    values: np.ndarray,
    title: str,
    *,
    limits: tuple[float, float] | None = None,
    colours: str = "gray",
    aspect: float = 1.0,
    bar: str | None = None,
) -> None:
    """Draw a slice whose pixels are `aspect` times as high as wide. `bar` asks for a colour bar with that label."""
    picture = axes.imshow(values, cmap=colours, clim=limits, aspect=aspect, interpolation="nearest")
    axes.set_title(title)
    axes.set_axis_off()
    if bar is not None:
        axes.figure.colorbar(picture, ax=axes, label=bar, shrink=0.8)


def save(figure: Figure, path: Path, *, credit: bool = False) -> None:
    """Write a PNG with a palette, which keeps it small. Ask for the `credit` wherever the real exam is shown."""
    if credit:
        figure.supxlabel(CREDIT, fontsize=7, color="0.35")
    drawn = BytesIO()
    figure.savefig(drawn, format="png", dpi=100)
    Image.open(drawn).convert("RGB").quantize(128, Image.Quantize.MAXCOVERAGE, kmeans=3).save(path, optimize=True)
