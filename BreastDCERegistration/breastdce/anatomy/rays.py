"""The image along rays that cross the chest wall, and what it costs to put a surface at each depth on them."""

import numpy as np
from scipy import ndimage

from breastdce.anatomy.cues import Cues
from breastdce.anatomy.surface import cheapest_surface

F32 = np.float32

RAY_GAP_MM, STEP_MM = 4.0, 1.5
SPARE_STEPS = 12  # sampled beyond the depths that are searched
FADING_MM = 4.0  # the image fades out at its back edge
STIFFNESS = 0.06
EDGE = 0.12  # in log signal. Edges saturate, so they count by their area: the gland's is stronger, but ragged.

# What each sign costs, against the reward of 1 for a full edge.
BROAD_EDGE = 0.6
IN_AIR = 2.0
BREAST_BEHIND = 0.5
CUTTING_BREAST = 0.5
ORGAN_BEFORE = 2.0
LUNG_BEHIND, LUNG_BEHIND_AT_SIDE = 0.2, 1.5
EDGE_AT_SIDE = 0.5  # beside the chest, the muscles of the arm have edges too


class Rays:
    """Parallel rays in z. Each of the others starts at a point in x and y, and runs into the body."""

    def __init__(
        self,
        cues: Cues,
        z_mm: np.ndarray,
        starts_mm: np.ndarray,
        ways: np.ndarray,
        guess_mm: np.ndarray,
        span_mm: tuple[float, float],
    ) -> None:
        """`starts_mm` and `ways` are `(2, rays)`. `span_mm` is searched about the distances `guess_mm`, `[z, ray]`."""
        self._cues, self._guess_mm = cues, guess_mm
        self.offsets_mm = np.arange(*span_mm, STEP_MM, dtype=F32)
        steps = np.arange(-SPARE_STEPS, len(self.offsets_mm) + SPARE_STEPS)
        along_mm = guess_mm[..., None] + span_mm[0] + STEP_MM * steps
        at_mm = np.broadcast_arrays(
            z_mm[:, None, None], *(starts_mm[:, None, :, None] + ways[:, None, :, None] * along_mm)
        )
        spacing_mm, shape = cues.frame.spacing_mm, np.reshape(cues.body.shape, (3, 1, 1, 1))
        self._index = np.array([each / step for each, step in zip(at_mm, spacing_mm, strict=True)], F32)
        self._in_view = ((self._index >= -0.5) & (self._index <= shape - 0.5)).all(0)
        self._in_view &= self._index[2] < cues.body.shape[2] - 1 - FADING_MM / spacing_mm[2]
        self._nearest = np.ravel_multi_index(tuple(np.round(self._index).astype(int)), cues.body.shape, "clip")
        signal = ndimage.map_coordinates(cues.log_signal, self._index, order=1, mode="nearest")
        self._signal, self._deep = ndimage.gaussian_filter(signal, (1, 1, 0), mode="nearest"), self._at(cues.deep)

    def front_of_wall(self, prior: np.ndarray, sideways: np.ndarray | float = 0) -> tuple[np.ndarray, np.ndarray]:
        """The distance along each ray, and the strength of the edge there. `prior` is a cost for each offset.

        `sideways` is 1 where a ray meets the side of the chest, and 0 at its front.
        """
        cues, signal, deep, mean = self._cues, self._signal, self._deep, self._mean
        sign = F32((1 if cues.fat_is_dark else -1) / EDGE)
        sharp = np.tanh(sign * (mean(signal, 1.5, 3) - mean(signal, -3, -1.5)))
        broad = np.tanh(sign / 1.5 * (mean(signal, 1.5, 7.5) - mean(signal, -10.5, -1.5))) * mean(deep, -10.5, 0)
        edge = (sharp + BROAD_EDGE * broad) * mean(deep, -1.5, 3)
        lung = np.tanh((mean(signal, -6, 6) - mean(signal, 10.5, 18)) / 0.4) * mean(deep, -6, 18)
        body, breast_like = self._at(cues.body), self._at(cues.breast_like) * deep
        body_ahead = np.maximum.accumulate(body[..., ::-1], axis=2)[..., ::-1]
        cost = prior - (1 - EDGE_AT_SIDE * sideways) * edge
        cost -= (LUNG_BEHIND + LUNG_BEHIND_AT_SIDE * sideways) * lung
        cost += IN_AIR * mean((self._in_view - body) * body_ahead, -3, 0)
        cost += BREAST_BEHIND * mean(breast_like, 1.5, 12) + CUTTING_BREAST * mean(breast_like, -3, 0)
        cost += ORGAN_BEFORE * mean(self._at(cues.organs), -12, 6)
        depth = cheapest_surface(cost.astype(F32), STIFFNESS)
        return self._distances_mm(depth), np.maximum(np.take_along_axis(edge, depth[..., None], 2)[..., 0], 0)

    def back_of_wall(self, prior: np.ndarray) -> np.ndarray:
        """Where the signal falls into lung, or an organ begins."""
        signal, organs, mean = self._signal, self._at(self._cues.organs), self._mean
        fall = np.tanh((mean(signal, -4.5, -1.5) - mean(signal, 1.5, 9)) / 0.3) * mean(self._deep, -4.5, 9)
        cost = prior - fall + ORGAN_BEFORE * mean(organs, -9, 0) - mean(organs, 1.5, 6)
        return self._distances_mm(cheapest_surface(cost.astype(F32), STIFFNESS))

    def _distances_mm(self, depth: np.ndarray) -> np.ndarray:
        return self._guess_mm + ndimage.gaussian_filter(self.offsets_mm[depth], 0.75, mode="nearest")

    def _at(self, values: np.ndarray) -> np.ndarray:
        return values.ravel()[self._nearest].astype(F32) * self._in_view

    def _mean(self, values: np.ndarray, from_mm: float, to_mm: float) -> np.ndarray:
        """For each offset, over the depths from here to there behind it."""
        steps = range(SPARE_STEPS + round(from_mm / STEP_MM), SPARE_STEPS + round(to_mm / STEP_MM) + 1)
        count = len(self.offsets_mm)
        window = np.sum([np.eye(values.shape[-1], count, -step, F32) for step in steps], 0) / F32(len(steps))
        return np.asarray(values.astype(F32, copy=False) @ window)
