"""Charts, laid out in the coordinates of the SVG that the template draws."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from breastdce.analysis import Analysis, Compared, Curve
from breastdce.correction.result import Consistency, Correction

WIDTH, HEIGHT = 260, 170
LEFT, RIGHT, TOP, BOTTOM = 42, 10, 8, 32  # margins
MOST_DOTS = 12


@dataclass(frozen=True)
class Axis:
    label: str
    values: list[float]  # of the ticks, which span the axis
    start: float
    end: float

    @classmethod
    def over(cls, label: str, data: Iterable[float], start: float, end: float, least_step: float = 0) -> Axis:
        """About five round ticks that take in zero and all of the data."""
        low, high = min(values := [0, *data]), max(values)
        rough = max((high - low or 1) / 5, least_step)
        unit = 10 ** math.floor(math.log10(rough))
        step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= rough)
        first = math.floor(low / step + 0.1)  # a value just below zero may hang below the axis
        last = max(math.ceil(high / step - 1e-9), first + 1)
        return cls(label, [count * step for count in range(first, last + 1)], start, end)

    def place(self, value: float) -> float:
        share = (value - self.values[0]) / (self.values[-1] - self.values[0])
        return round(self.start + share * (self.end - self.start), 1)


@dataclass(frozen=True)
class Line:
    kind: str  # its class in the style sheet
    points: dict[int, tuple[float, float]]  # by phase
    dots: list[tuple[float, float, bool]]  # each with whether it is unreliable

    @property
    def path(self) -> str:
        return "".join(
            f"{'L' if n - 1 in self.points else 'M'}{right} {down}" for n, (right, down) in self.points.items()
        )


@dataclass(frozen=True)
class Chart:
    x: Axis
    y: Axis
    lines: Sequence[Line] = ()
    bars: Sequence[tuple[float, float, float]] = ()  # the left, right and top of each
    width: int = WIDTH
    height: int = HEIGHT


def curve_chart(curve: Compared[Curve], analysis: Analysis) -> Chart:
    def values(each: Curve) -> Sequence[float | None]:
        return each.enhancement_percent if analysis.has_baseline else each.signal

    label = "Enhancement (%)" if analysis.has_baseline else "Signal"
    doubted = [index for index in range(len(curve.after.signal)) if analysis.uses_unreliable(0, index)]
    series = {"before": values(curve.before), "after": values(curve.after)}
    if analysis.has_baseline and analysis.timing.since_injection_s:
        return _over_time(analysis.timing.since_injection_s, label, series, doubted, start="the injection")
    return _over_time(curve.after.times_s, label, series, doubted)


def motion_chart(correction: Correction, analysis: Analysis) -> Chart:
    """The mean motion of the breast that moved most, in each phase."""
    means_mm = [max((side.mean_motion_mm for side in verdict.breasts), default=0) for verdict in correction.verdicts]
    return _over_time(correction.exam.times_s, "Mean motion (mm)", {"after": means_mm}, analysis.unreliable, 3 * WIDTH)


def histogram(consistency: Consistency) -> Chart:
    percents = (100 * consistency.histogram_counts / max(consistency.histogram_counts.sum(), 1)).tolist()
    edges_mm = consistency.histogram_edges_mm.tolist()
    x = Axis.over("Round-trip error (mm)", edges_mm, LEFT, WIDTH - RIGHT)
    y = Axis.over("Share of the breast (%)", percents, HEIGHT - BOTTOM, TOP)
    bins = zip(edges_mm, edges_mm[1:], percents, strict=False)
    return Chart(x, y, bars=[(x.place(low), x.place(high), y.place(percent)) for low, high, percent in bins])


def _over_time(
    times_s: Sequence[float] | None,
    label: str,
    series: dict[str, Sequence[float | None]],
    unreliable: Sequence[int],
    width: int = WIDTH,
    start: str = "phase 0",
) -> Chart:
    """A line breaks where a phase has no data. Unknown times are not made up: the axis then counts phases."""
    count = len(series["after"])
    if times_s is None:
        at: Sequence[float] = range(count)
        x = Axis.over("Phase (times unknown)", at, LEFT, width - RIGHT, least_step=1)
    else:
        unit, seconds = ("s", 1) if max(times_s) < 180 else ("min", 60)
        at = [time_s / seconds for time_s in times_s]
        x = Axis.over(f"Time from {start} ({unit})", at, LEFT, width - RIGHT)
    y = Axis.over(
        label, (value for line in series.values() for value in line if value is not None), HEIGHT - BOTTOM, TOP
    )
    lines = []
    for kind, values in series.items():
        points = {
            index: (x.place(at[index]), y.place(value)) for index, value in enumerate(values) if value is not None
        }
        marked = unreliable if kind == "after" else ()
        dots = [(*point, index in marked) for index, point in points.items() if count <= MOST_DOTS or index in marked]
        lines.append(Line(kind, points, dots))
    return Chart(x, y, lines, width=width)
