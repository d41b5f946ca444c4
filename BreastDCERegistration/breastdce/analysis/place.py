"""Where a region lies in its breast."""

from functools import cache

import numpy as np
from scipy.spatial import KDTree

from breastdce.analysis.findings import Place
from breastdce.anatomy.region import UNKNOWN_SIDE, Anatomy, Part
from breastdce.image.grid import Grid
from breastdce.image.neighbours import local_maximum
from breastdce.image.selection import Selection

CENTRAL_MM = 10.0  # from the line through the nipple
MOST_POINTS = 2000
DEPTHS = ("anterior", "middle", "posterior")


class Locator:
    def __init__(self, anatomy: Anatomy, grid: Grid) -> None:
        self._anatomy, self._grid, self._edge = anatomy, grid, cache(self._edge_of)

    def of(self, voxels: Selection, side: str | None, *, in_axilla: bool) -> tuple[Place, dict[str, str]]:
        """And the cause of each figure that is withheld."""
        indices = voxels.indices()
        points_lps = self._grid.index_to_lps(indices[:: len(indices) // MOST_POINTS + 1])
        if self._anatomy.problem:
            return Place(), {"place": self._anatomy.problem}
        skin_mm, wall_mm = (self._distance_mm(part, points_lps) for part in ("skin", "wall"))
        withheld = {
            name: "it is not in view" for name, mm in (("skin_mm", skin_mm), ("wall_mm", wall_mm)) if mm is None
        }
        nipple_lps = self._anatomy.nipples_lps.get(side or UNKNOWN_SIDE)
        if in_axilla or nipple_lps is None:
            why = "the side is not known" if self._anatomy.has_sides and not side else "the nipple is not in view"
            cause = {} if in_axilla else {"quadrant, clock, depth, nipple_mm": why}
            return Place(skin_mm=skin_mm, wall_mm=wall_mm), withheld | cause
        leftwards, backwards, upwards = (points_lps.mean(0) - nipple_lps).tolist()
        quadrant, clock, depth = None, None, None
        if 1 in self._grid.shape:
            withheld["quadrant, clock"] = "a single slice does not show it"
        elif np.hypot(leftwards, upwards) < CENTRAL_MM:
            quadrant = "central"
        elif side is None:
            withheld["quadrant, clock"] = "the side is not known"
        else:
            quadrant = (
                f"{'upper' if upwards > 0 else 'lower'} {'outer' if (leftwards > 0) == (side == 'left') else 'inner'}"
            )
            clock = (round(np.arctan2(leftwards, upwards) * 6 / np.pi) - 1) % 12 + 1
        if (wall := self._edge("wall")) is None:
            withheld["depth"] = "the chest wall is not in view"
        else:
            depth = DEPTHS[int(np.clip(3 * backwards // wall.query(nipple_lps)[0], 0, 2))]
        nipple_mm = float(np.linalg.norm(points_lps - nipple_lps, axis=1).min())
        return Place(quadrant, clock, depth, nipple_mm, skin_mm, wall_mm), withheld

    def _distance_mm(self, part: str, points_lps: np.ndarray) -> float | None:
        """Between the edges of the two, which lie half a voxel from the voxels' middles."""
        if (edge := self._edge(part)) is None:
            return None
        halves_mm = (self._grid.spacing_mm.min() + self._anatomy.labels.grid.spacing_mm.min()) / 2
        at_most_mm = edge.query(points_lps[:: len(points_lps) // 20 + 1])[0].min() + 1e-6  # it prunes the search
        return max(float(edge.query(points_lps, distance_upper_bound=at_most_mm)[0].min() - halves_mm), 0.0)

    def _edge_of(self, part: str) -> KDTree | None:
        labels = self._anatomy.labels
        beyond = labels.values == Part.AIR if part == "skin" else labels.values >= Part.CHEST_WALL
        before = (labels.values > Part.AIR) & (labels.values < Part.CHEST_WALL)
        edge = np.argwhere(beyond & local_maximum(before, (1, 1, 1)))
        return KDTree(labels.grid.index_to_lps(edge), balanced_tree=False) if len(edge) else None
