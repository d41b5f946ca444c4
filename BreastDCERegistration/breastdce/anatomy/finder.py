"""Finding the breasts in a pre-contrast image.

The breasts are what lies between the skin and the chest wall. The wall is first placed from the body's outline, as
the smooth surface that the skin around the breasts rests on, and then moved onto the first broad edge near it: the
front of the pectoral muscle. An edge of either sign will do, so fat may be dark or bright, and whatever fills the
breast, an implant included, is kept.

Inside this module, arrays are turned to `[z, x, y]`: the last axis runs from the front of the patient to the back.
"""

import numpy as np
from scipy import ndimage

from breastdce.anatomy.region import BreastRegion
from breastdce.image.grid import Grid
from breastdce.image.map import MAP_VOXEL_MM, Map
from breastdce.image.pyramid import Pyramid
from breastdce.image.separable import along_axes, gaussian_matrix

WALL_SEARCHES_MM = ((-12.0, 39.0, 45.0), (-7.5, 10.0, 14.0))  # for each pass: from, to, and the width of an edge
SKIN_MM = 5.0  # edges this near to the air are skin, not muscle
BOTH_SIDES_MM = 100.0  # tissue this far to each side of the scanner's midline belongs to two breasts


def find_breast(reference: Pyramid) -> BreastRegion:
    """The patient's left and right breast. In an image that shows no breast outline, all tissue counts as breast."""
    level = reference.level(MAP_VOXEL_MM)
    grid, turn = level.grid, _Turn(level.grid)
    values, spacing_mm = turn.to_patient(level.values), grid.spacing_mm[turn.order]
    tissue = _tissue(values)
    breast = _before_wall(values, tissue, spacing_mm)
    if breast is None:
        breast = tissue
    x_mm = turn.to_patient(grid.index_to_lps(np.moveaxis(np.indices(grid.shape), 0, -1))[..., 0])
    return BreastRegion({side: Map(grid, turn.to_grid(part)) for side, part in _sides(breast, x_mm).items()})


class _Turn:
    """The swaps and flips of axes that bring a grid closest to the patient's z, x and y."""

    def __init__(self, grid: Grid) -> None:
        along = np.abs(grid.axes_lps)
        y = int(along[1].argmax())
        x = max((axis for axis in range(3) if axis != y), key=lambda axis: along[0, axis])
        self.order = [3 - x - y, x, y]
        self._flips = tuple(axis for axis, world in ((x, 0), (y, 1)) if grid.axes_lps[world, axis] < 0)

    def to_patient(self, values: np.ndarray) -> np.ndarray:
        return np.flip(values, self._flips).transpose(self.order)

    def to_grid(self, values: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(np.flip(values.transpose(np.argsort(self.order)), self._flips))


def _tissue(values: np.ndarray) -> np.ndarray:
    """Clearly brighter than the air before the patient. Suppressed fat is only a little brighter."""
    front = values[..., : max(2, values.shape[2] // 8)]
    air, bright = np.median(front), np.percentile(values, 98)
    noise = np.median(np.abs(np.diff(front, axis=int(front.shape[1] > front.shape[0]), prepend=air)))
    no_air = air > 0.5 * bright
    tissue = values > (0.1 * bright if no_air else air + max(3.5 * noise, 0.07 * (bright - air)))
    tissue &= ndimage.uniform_filter(tissue.astype(np.float32), 3) > 0.3  # drops specks of noise
    parts, _ = ndimage.label(tissue)
    sizes = np.bincount(parts.ravel())
    sizes[0] = 0
    return (sizes >= 0.1 * sizes.max())[parts] & tissue if tissue.any() else ~tissue


def _before_wall(values: np.ndarray, tissue: np.ndarray, spacing_mm: np.ndarray) -> np.ndarray | None:
    """The body in front of the chest wall, or None if no breast stands out into the air."""
    seen = tissue.max(2)
    if tissue[..., 0].sum() > 0.25 * seen.sum():  # no air before the patient
        return None
    y_mm = np.arange(values.shape[2]) * spacing_mm[2]
    skin_mm = y_mm[tissue.argmax(2)]
    rest_mm = _resting_surface(skin_mm, seen, spacing_mm)
    if (rest_mm - skin_mm)[seen].max() < 10:
        return None
    # Gradients saturate, so that an edge counts by its length: the gland's is stronger than the muscle's, but ragged.
    wall_mm = rest_mm
    gradients = np.gradient(values, axis=2) / np.maximum(values, np.median(values[tissue]))
    gradients = np.tanh(gradients / 0.15) * (seen[..., None] & (y_mm > skin_mm[..., None] + SKIN_MM))
    for search_mm in WALL_SEARCHES_MM:
        wall_mm = _onto_edge(wall_mm, gradients, spacing_mm, *search_mm)
    body = _filled(ndimage.grey_closing(tissue, 3), y_mm > np.minimum(rest_mm, wall_mm)[..., None] - 10)
    blur_of_skin = ~ndimage.minimum_filter(body, 3) & (values < 0.4 * ndimage.maximum_filter(values, 3))
    breast = body & ~blur_of_skin & (y_mm < wall_mm[..., None])
    return breast if breast.sum() > 0.1 * tissue.sum() else None


def _resting_surface(skin_mm: np.ndarray, seen: np.ndarray, spacing_mm: np.ndarray) -> np.ndarray:
    """A surface, curved like a chest, that lies just behind nearly all of the skin: a quantile regression."""
    z, x = (np.indices(seen.shape) - np.argwhere(seen).mean(0)[:, None, None]) * spacing_mm[:2, None, None]
    terms = np.stack([np.ones_like(x), x, z, x * x, z * z], -1)
    usual = np.array([0, 0, 0, 1 / 500, 1 / 1500])
    stiffness = np.diag([0, 1.0, 3.0, 1e5, 3e5])
    known, heights_mm, weights = terms[seen], skin_mm[seen], np.ones(seen.sum())
    for _ in range(30):
        weighted = known.T * (weights / len(weights))
        fit = np.linalg.solve(weighted @ known + stiffness, weighted @ heights_mm + stiffness @ usual)
        behind_mm = heights_mm - known @ fit
        weights = np.where(behind_mm > 0, 0.96, 0.04) / np.maximum(np.abs(behind_mm), 1)
    return terms @ fit


def _filled(tissue: np.ndarray, chest: np.ndarray) -> np.ndarray:
    """Tissue, and the dark parts that it encloses against the chest, in any slice along either axis."""
    body = tissue.copy()
    behind_skin = np.logical_or.accumulate(tissue, axis=2)
    for axis in (0, 1):
        in_plane = ndimage.generate_binary_structure(3, 1)
        np.moveaxis(in_plane, axis, 0)[::2] = False
        parts, count = ndimage.label(~tissue & ~(chest & behind_skin), in_plane)
        is_open = np.zeros(count + 1, bool)
        is_open[parts[~behind_skin]] = True
        body |= ~is_open[parts] & (tissue.shape[1 - axis] > 1)
    return body


def _onto_edge(
    wall_mm: np.ndarray, gradients: np.ndarray, spacing_mm: np.ndarray, from_mm: float, to_mm: float, width_mm: float
) -> np.ndarray:
    """Move a surface onto the first edge near it that keeps one sign over about `width_mm`."""
    offsets_mm = np.arange(from_mm, to_mm, 1.5)
    index = np.clip((wall_mm[..., None] + offsets_mm) / spacing_mm[2], 0, gradients.shape[2] - 1)
    below, above = (np.take_along_axis(gradients, each(index).astype(int), 2) for each in (np.floor, np.ceil))
    positions_mm = [np.arange(count) * step for count, step in zip(wall_mm.shape, spacing_mm, strict=False)]
    blur = [gaussian_matrix(at_mm, at_mm, width_mm) for at_mm in positions_mm]
    edges = np.abs(along_axes(below + (above - below) * (index % 1), [*blur, np.eye(len(offsets_mm), dtype="f")]))
    peaks = (edges >= ndimage.maximum_filter1d(edges, 3)) & (edges >= 0.6 * edges.max(2, keepdims=True))
    strength = edges.max(2) + 1e-6
    found_mm, total = (blur[0] @ each @ blur[1].T for each in (offsets_mm[peaks.argmax(2)] * strength, strength))
    return wall_mm + found_mm / total


def _sides(breast: np.ndarray, x_mm: np.ndarray) -> dict[str, np.ndarray]:
    """Cut at the valley between two breasts. A single breast is named for its side of the scanner's midline."""
    bulk = breast.sum((0, 2))
    lower_peak = np.minimum(np.maximum.accumulate(bulk), np.maximum.accumulate(bulk[::-1])[::-1])
    valley = lower_peak - bulk
    if valley.max() > 0.3 * bulk.max():
        floor = np.flatnonzero(valley >= 0.9 * valley.max())
        left = np.arange(len(bulk))[:, None] > (floor[0] + floor[-1]) / 2
    elif min(x_mm[breast].max(), -x_mm[breast].min()) > BOTH_SIDES_MM:
        left = x_mm > 0
    else:
        return {"left" if x_mm[breast].mean() > 0 else "right": breast}
    return {"left": breast & left, "right": breast & ~left}
