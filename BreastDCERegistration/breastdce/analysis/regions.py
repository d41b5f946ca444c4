"""Finding enhancing regions, the step that Hayton's abstract names and that motion would otherwise spoil.

A voxel is a candidate if it rises clearly more than the background would, and half as much as the brightest voxel near
it: a bright vessel would otherwise look twice as wide as it is. Candidates count where they lie more densely than in
any vessel, which parts a mass from the vessels that feed it, or where they form a small focus that stands alone.
"""

import math
from collections.abc import Iterator

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree
from skimage import measure, morphology, segmentation

from breastdce.analysis.kinetics import RISE_SIGMAS, Signals
from breastdce.analysis.outline import Outline
from breastdce.analysis.outlining import outlined
from breastdce.analysis.working import Working
from breastdce.anatomy.region import AXILLAE, Part, among
from breastdce.image.grid import Grid
from breastdce.image.neighbours import local_maximum
from breastdce.image.selection import Selection, shifted, widened
from breastdce.image.separable import blurred
from breastdce.settings.analysis import AnalysisSettings

NEAR_MM = 3.0
LEAST_EXCESS = 0.3  # over the background, as a fraction of the signal
ABOVE_GLAND = (1.1, 0.1)  # and the rise, against that of the brightest normal gland: a factor and a margin
ABOVE_STEADY = (1.4, 0.6)  # a steady rise must exceed so many times the gland's, by so much of the least rise
ALWAYS_LISTED = 1.15
FOCUS_ML, CLEAR_FOCUS = 0.1, 1.3  # noise and gland make many faint specks, so one must rise so much more
FEWEST_VOXELS = 6  # fewer have no shape by which to tell them from a bend in a vein
BY_AXILLA_MM, BY_AXILLA_RATIO = 12.0, 1.8  # fat is hardly suppressed there, and drifts by over a half
LEAST_KEPT = 0.2  # of the early rise, in the late phase. A ghost of the heart comes and goes.
SKIN_MM = 3.5
LEAST_BEFORE_WALL = 1 / 3
LONGEST_FOCUS_MM = 14.0
BALL_MM = 4.5  # thicker than the bulges of vessels
# Blurs that join a vessel's beads again, each with the share of the peak down to which a focus is followed.
TRACINGS = ((1.5, 0.25), (2.0, 0.4))
NECK_MM, LEAST_SOLIDITY = 1.5, 0.8  # how much thinner a neck is than the masses that it parts; and their compactness
HOT, LEAST_REST, STEADY, LEAST_SWALLOWING_ML = 1.7, 0.3, 1.1, 2.0  # see `hot_spots_and_rest`
ROUND = 1.7  # the longest axis of a mass, against its shortest
APART_MM = 8.0
LONGEST_NODE = 2.5  # times its width; what is longer is an axillary vessel


def find_regions(signals: Signals, working: Working, settings: AnalysisSettings) -> list[Outline]:
    """Those in the breasts and then those in the axillae, each from the one that takes up most contrast."""
    search = _Search(working, settings)
    parted = (part for piece in _pieces(search.wanted_voxels()) for part in search.hot_spots_and_rest(piece))
    pieces = (mass for part in parted for mass in search.masses(part))
    outlines = [outline for piece in pieces for outline in search.outlines(piece, signals)]
    fewest = 0.8 * _fewest_voxels(working.field.grid, settings.region_width_mm)  # less if it falls badly among voxels
    wide = [each for each in outlines if each.voxels.mask.sum() >= max(fewest, FEWEST_VOXELS)]
    return sorted(wide, key=lambda each: (each.in_axilla, -each.uptake))


class _Search:
    def __init__(self, working: Working, settings: AnalysisSettings) -> None:
        self._working, self._settings, self._grid = working, settings, working.grid
        self._rise = excess = working.backgrounds[0].excess(working.pre, working.posts[0], self._grid) * working.seen
        self._near_vox = np.round(NEAR_MM / self._grid.spacing_mm).astype(int)
        self._before_wall = (working.labels > Part.AIR) & (working.labels < Part.CHEST_WALL)
        least = min(LEAST_EXCESS, 0.6 * settings.initial_percent / 100)
        falls = working.posts[-1] < working.posts[0]  # which normal gland does not
        ceiling = working.ceiling * np.where(falls, np.float32(0.6), np.float32(1))
        by_axilla = blurred(among(working.labels, AXILLAE.values()), self._grid, BY_AXILLA_MM) > 0.02
        self._candidates = (
            (excess > least * working.signal)
            & (working.posts[0] - working.pre > (ABOVE_GLAND[0] * ceiling + ABOVE_GLAND[1]) * working.signal)
            & (excess > RISE_SIGMAS * working.noise)
            & (excess * 2 >= local_maximum(excess, self._near_vox))
            & local_maximum(self._before_wall, 3 * self._near_vox)
            & (~by_axilla | (working.posts[0] > BY_AXILLA_RATIO * working.pre))
            & (working.labels != Part.INSIDE)
            & (working.depth_mm > SKIN_MM)
        )

    def wanted_voxels(self) -> np.ndarray:
        """The candidates that are worth listing, and the voxels that touch them."""
        grid, candidates = self._grid, self._candidates
        dense = _is_dense(candidates, grid)
        wanted = candidates & local_maximum(candidates & dense, self._near_vox)
        for piece in _pieces(candidates & ~wanted, _fewest_voxels(grid, self._settings.region_width_mm) / 2):
            if self._is_focus(piece):
                wanted[piece.box] |= piece.mask
        return local_maximum(wanted, (1, 1, 1))

    def _is_focus(self, piece: Selection) -> bool:
        """Whether a small piece is a body of its own, and not one of the beads into which voxels break a vessel."""
        grid = self._grid
        if (grid.spacing_mm * piece.mask.shape).max() > LONGEST_FOCUS_MM:
            return False
        box = widened(piece.box, 2 / 3 * LONGEST_FOCUS_MM / grid.spacing_mm, grid.shape)
        rise = self._rise[box] - np.median(self._rise[box])
        peak = int(np.where(piece.on(box), rise, -np.inf).argmax())
        if rise.flat[peak] <= 0:
            return False
        axes_mm, solidity = _shape_around(peak, rise >= rise.flat[peak] / 2, grid)
        thin_mm, wide_mm, long_mm = axes_mm[[0, -2, -1]]
        voxel_mm = 1.3 * grid.spacing_mm.max()  # the longest side of one, as `_shape_around` measures it
        if wide_mm < 0.9 * self._settings.region_width_mm or long_mm > 2 * max(thin_mm, voxel_mm):
            return False
        if thin_mm >= max(BALL_MM, voxel_mm) and long_mm <= 1.5 * thin_mm and solidity >= 0.75:
            return True  # a solid ball, whether or not a vessel runs into it
        for sigma_mm, share in TRACINGS:
            smooth = blurred(rise, grid.cropped(box), sigma_mm)
            level = smooth.flat[peak]
            if level <= 0 or _shape_around(peak, smooth >= share * level, grid)[0][-1] > LONGEST_FOCUS_MM:
                return False
        return True

    def hot_spots_and_rest(self, piece: Selection) -> list[Selection]:
        """Gland that enhances slowly and steadily must not swallow a much brighter mass."""
        working, body = self._working, Selection(piece.corner, piece.mask & self._candidates[piece.box])
        if len(working.posts) < 2 or body.mask.sum() * self._grid.voxel_ml < LEAST_SWALLOWING_ML:
            return [piece]
        grid, ratio = self._grid.cropped(piece.box), self._rise[piece.box] / working.signal[piece.box]
        is_hot = body.mask & (ratio > HOT * np.percentile(ratio[body.mask], 35))
        hot = is_hot & local_maximum(is_hot & _is_dense(is_hot, grid, masses_only=True), (1, 1, 1))
        hot = local_maximum(hot, (1, 1, 1)) & piece.mask
        rest = Selection(piece.corner, body.mask & ~hot)
        if not hot.any() or rest.mask.sum() < LEAST_REST * body.mask.sum():
            return [piece]
        if rest.of(working.posts[1]).mean() < STEADY * rest.of(working.posts[0]).mean():
            return [piece]
        others = (
            local_maximum(rest.mask & _is_dense(rest.mask, grid, masses_only=True), self._near_vox) & piece.mask & ~hot
        )
        return [
            Selection.in_box(shifted(each.box, piece.box), each.mask)
            for mask in (hot, others)
            for each in _pieces(mask)
        ]

    def masses(self, piece: Selection) -> Iterator[Selection]:
        """The piece itself, unless it is several compact masses that touch."""
        grid, body = self._grid, ndimage.binary_fill_holes(piece.mask & self._candidates[piece.box])
        deep = [(count > 1,) * 2 for count in grid.shape]
        depth_mm = ndimage.distance_transform_edt(np.pad(body, np.array(deep, int)), grid.spacing_mm)
        depth_mm = depth_mm[tuple(slice(1, -1) if pad else slice(None) for pad, _ in deep)]
        markers, count = measure.label(morphology.h_maxima(depth_mm, NECK_MM) & body, return_num=True)
        if count > 1:
            parts = segmentation.watershed(-depth_mm, markers, mask=piece.mask, connectivity=3)
            bodies = [(parts == label) & body for label in range(1, count + 1)]
            if all(_shape_around(int((depth_mm * each).argmax()), each, grid)[1] > LEAST_SOLIDITY for each in bodies):
                yield from (Selection.trimmed(piece.box, parts == label, "region") for label in range(1, count + 1))
                return
        yield piece

    def outlines(self, piece: Selection, signals: Signals, *, may_part: bool = True) -> Iterator[Outline]:
        """Its outline. If only a vessel joined bodies that lie far apart, each is outlined on its own."""
        if not self.is_lesion(piece) or (outline := outlined(piece, signals, self._working)) is None:
            return
        grid, voxels = self._working.exam_grid, outline.voxels
        reach = np.round(APART_MM / 2 / grid.spacing_mm).astype(int)
        groups, count = ndimage.label(local_maximum(voxels.mask, reach))
        if count == 1 or not may_part:
            yield outline
            return
        bodies = KDTree(grid.index_to_lps(voxels.indices()))
        owners = np.zeros(piece.mask.shape, int)
        owners[piece.mask] = groups[voxels.mask][bodies.query(self._grid.index_to_lps(piece.indices()))[1]]
        for group in np.unique(owners[piece.mask]):
            yield from self.outlines(Selection.trimmed(piece.box, owners == group, "region"), signals, may_part=False)

    def is_lesion(self, piece: Selection) -> bool:
        """Whether its core is tissue that enhances enough and stays enhanced, and is not a vessel behind the breast."""
        working, excess = self._working, self._rise[piece.box] * (piece.mask & self._candidates[piece.box])
        if not excess.any():
            return False
        core = Selection(piece.corner, excess >= np.percentile(excess[excess > 0], 60))
        pre, least = core.of(working.pre), self._settings.initial_percent / 100
        early, *late = (core.of(post).mean() for post in working.posts)
        if late and core.of(working.posts[1]).all():
            if late[0] - pre.mean() < LEAST_KEPT * (early - pre.mean()):
                return False
            if late[0] > STEADY * early:
                above = ABOVE_STEADY[0] * core.of(working.typical).max() + ABOVE_STEADY[1] * least
                least = max(least, min(above, ALWAYS_LISTED))
        if np.count_nonzero(excess) * self._grid.voxel_ml < FOCUS_ML:
            least *= CLEAR_FOCUS
        darkest = np.minimum(core.of(working.tissue.fat.values), core.of(working.tissue.gland.values))
        if (
            pre.mean() < darkest.mean() / 2
            or early - pre.mean() < least * np.maximum(pre, core.of(working.signal)).mean()
        ):
            return False
        axes_mm, solidity = _shape_around(int(excess.argmax()), excess > 0, self._grid)
        if self._before_wall[piece.box][excess > 0].mean() < LEAST_BEFORE_WALL:  # a mass on the muscle can pass for it
            is_round = len(axes_mm) == 3 and axes_mm[0] >= max(BALL_MM, axes_mm[-1] / ROUND)
            return bool(is_round and solidity > LEAST_SOLIDITY)
        in_axilla = among(core.of(working.labels), AXILLAE.values()).mean() > 0.5
        return not in_axilla or bool(axes_mm[-1] <= LONGEST_NODE * axes_mm[-2])


def _shape_around(voxel: int, mask: np.ndarray, grid: Grid) -> tuple[np.ndarray, float]:
    """The rising axes of the ellipsoid that spreads as the mask's piece at a voxel does, and how well it is filled."""
    labels = measure.label(mask)
    deep = np.greater(grid.shape, 1)  # in a single slice, it is an ellipse
    steps_mm = grid.spacing_mm[deep]
    points_mm = np.argwhere(labels == labels.flat[voxel])[:, deep] * steps_mm
    spread_mm2 = np.cov(points_mm.T, bias=True) + np.diag(steps_mm**2 / 12)
    axes_mm = 2 * np.sqrt((len(steps_mm) + 2) * np.linalg.eigvalsh(spread_mm2))
    return axes_mm, len(points_mm) * steps_mm.prod() / _ellipsoid_size(axes_mm)


def _ellipsoid_size(axes: np.ndarray) -> float:
    """The volume for three axes, and the area for two."""
    return float(axes.prod()) * math.pi / (2 * len(axes))


def _is_dense(mask: np.ndarray, grid: Grid, *, masses_only: bool = False) -> np.ndarray:
    """Where more of the mask lies within a Gaussian than any vessel would put there.

    A ball of 7 mm passes the first test; a rim 2 mm thick, or clumps that fill a quarter of their space, the second.
    In a single slice a vessel fills more of its surroundings.
    """
    tests = [(2.0, 0.7), (4.0, 0.4)] if 1 in grid.shape else [(2.0, 0.55), (4.0, 0.21)]
    return np.logical_or.reduce([blurred(mask, grid, mm) > least for mm, least in tests[: 2 - masses_only]])


def _pieces(mask: np.ndarray, fewest_voxels: float = 0) -> list[Selection]:
    regions = measure.regionprops(measure.label(mask))
    return [Selection.in_box(region.slice, region.image) for region in regions if region.num_pixels >= fewest_voxels]


def _fewest_voxels(grid: Grid, width_mm: float) -> float:
    """About how many voxels a ball of this width fills, or a disc in a single slice."""
    return _ellipsoid_size(np.maximum(width_mm / grid.spacing_mm, 1)[np.greater(grid.shape, 1)])
