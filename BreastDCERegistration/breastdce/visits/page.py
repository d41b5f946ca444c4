"""The report of a comparison."""

import os
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from breastdce import views
from breastdce.analysis import Compared
from breastdce.image.grid import Grid
from breastdce.image.selection import widened
from breastdce.report.page import template
from breastdce.report.pictures import Picture
from breastdce.tables import writing
from breastdce.transform.bspline import SplineField
from breastdce.transform.warp import resample
from breastdce.visits.bridge import Way
from breastdce.visits.changes import Change
from breastdce.visits.comparison import Comparison
from breastdce.visits.visit import Visit

MOST_CLOSE_UPS, LEAST_WIDTH_MM, PIXEL_MM = 8, 60.0, 0.5


def write_comparison(comparison: Comparison, path: str | os.PathLike[str]) -> None:
    """Write the report of a `comparison` to `path`."""
    is_aligned = comparison.verdict.kind != "unreliable"
    shown = [each for each in comparison.changes if each.earlier.centre_lps and each.later.centre_lps][:MOST_CLOSE_UPS]
    way = Way.of(comparison.motion, comparison.earlier.grid)
    page = template("comparison.html").render(
        comparison=comparison,
        visits={"Earlier": comparison.earlier, "Later": comparison.later},
        overview=_overview(comparison) if is_aligned else None,
        close_ups={change: _close_ups(change, comparison, way) for change in shown},
    )
    with writing(path):
        Path(path).write_text(page, encoding="utf-8", errors="replace")


def _overview(comparison: Comparison) -> Compared[Picture]:
    later, (earlier, valid) = comparison.later, comparison.earlier_subtraction
    view, within = views.acquired_view(later.grid), later.phases.breast.projected(later.grid)
    own = views.subtraction(later.signals.pre, later.signals.early, later.signals.valid)
    flats = [
        views.projection(values, later.grid, view, seen, within) for values, seen in ((earlier, valid), (own, None))
    ]
    top = max(float(np.percentile(flat.values, 99.8)) for flat in flats) or 1.0
    return Compared(*(Picture.of(flat.values, flat.grid, view, (0, top), flat.no_data) for flat in flats))


def _close_ups(change: Change, comparison: Comparison, way: Way) -> list[tuple[views.View, Compared[Picture]]]:
    """The earlier visit is only turned and shifted, so that its lesion is seen at its true size."""
    later, centre_lps = comparison.later, np.array(change.later.centre_lps)
    width_mm = max(LEAST_WIDTH_MM, 1.5 * (change.earlier.diameter_mm or 0), 1.5 * (change.later.diameter_mm or 0))
    around = np.concatenate([np.eye(3), -np.eye(3)]) * width_mm / 4
    there_lps = way.there(centre_lps + around)
    turn = Rotation.align_vectors(there_lps - there_lps.mean(0), around)[0].as_matrix()
    pictures = []
    for view in views.telling_views(later.grid)[:2]:
        count, axes_lps = round(width_mm / PIXEL_MM), views.Hanging.of(later.grid, view).grid.axes_lps
        corner = axes_lps @ [0, -width_mm / 2, -width_mm / 2]
        plane = Grid((1, count, count), np.full(3, PIXEL_MM), centre_lps + corner, axes_lps)
        turned = Grid(plane.shape, plane.spacing_mm, way.there(centre_lps[None])[0] + turn @ corner, turn @ axes_lps)
        slices = [_uptake(comparison.earlier, turned), _uptake(later, plane)]
        top = max(0.5, *(float(np.percentile(values, 99.5)) for values, _ in slices))
        pictures.append(
            (view, Compared(*(Picture.of(values, plane, view, (0, top), ~seen) for values, seen in slices)))
        )
    return pictures


def _uptake(visit: Visit, plane: Grid) -> tuple[np.ndarray, np.ndarray]:
    """The early subtraction in a plane, over the breast's own signal; and where it has data."""
    corners = visit.grid.lps_to_index(plane.index_to_lps(np.array(list(np.ndindex(2, 2, 2))) * plane.shape))
    low, high = (
        np.clip(end, 0, np.subtract(visit.grid.shape, 1)).astype(int) for end in (corners.min(0), corners.max(0))
    )
    box = widened(tuple(map(slice, low.tolist(), high.tolist())), 4, visit.grid.shape)
    part = visit.signals.cropped(box)
    values = views.subtraction(part.pre, part.early, part.valid) / np.float32(
        visit.phases.breast.bright(visit.signals.pre)
    )
    return resample(values, visit.grid.cropped(box), SplineField.zero(plane))
