"""The phantom's motion: a chain of slides, shears and twists, none of them a spline.

Each step moves tissue along lines or circles on which its own size is constant. So it keeps volume exactly, never
folds, and is undone exactly by the same step with the opposite sign.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from breastdce.phantom.anatomy import Patient

Step = Callable[[np.ndarray, float], np.ndarray]
"""Takes `(3, n)` points and an amount, and returns the moved points."""


class Deformation:
    """Drift along the series, breathing on top of it, and what else the design asks for."""

    def __init__(self, anatomy: Patient, rng: np.random.Generator) -> None:
        design, self._anatomy, self._rng = anatomy.design, anatomy, rng
        self._normal = anatomy.grid.axes_lps[:, 0] if design.shape[0] == 1 else None
        drifting = self._drifting_steps()
        breathing, jerk = self._breathing_step(), partial(_shear, self._heading(), np.ones_like, np.zeros(3))
        self._steps: list[Step] = [*drifting, breathing, jerk]
        self._amounts = np.zeros((design.phases, len(self._steps)))
        progress = np.linspace(0, 1, design.phases)[:, None]
        self._amounts[:, :-2] = progress ** rng.uniform(0.4, 1.0, len(drifting))
        self._amounts[1:, -2] = 0.3 * np.sin(2.4 * np.arange(1, design.phases) + rng.uniform(0, 2 * np.pi))
        self._calibrate(design.motion_mm)
        if design.jerk_phase is not None:
            self._amounts[design.jerk_phase, -1] = design.jerk_mm
        self._squeeze_along, self._progress = self._heading(), progress[:, 0].tolist()

    def forward(self, points: np.ndarray, phase: int) -> np.ndarray:
        """Where the tissue at `points` of the first phase lies in `phase`."""
        points = self._slid(points, self._progress[phase])
        points = points + self._squeeze(points, phase)
        for step, amount in zip(self._steps, self._amounts[phase].tolist(), strict=True):
            points = step(points, amount) if amount else points
        return points

    def backward(self, points: np.ndarray, phase: int) -> np.ndarray:
        """Where the tissue at `points` of `phase` lay in the first phase."""
        for step, amount in zip(self._steps[::-1], self._amounts[phase, ::-1].tolist(), strict=True):
            points = step(points, -amount) if amount else points
        squeezed = points
        for _ in range(8 if self._anatomy.design.compression else 0):
            points = squeezed - self._squeeze(points, phase)
        return self._slid(points, -self._progress[phase])

    def _calibrate(self, motion_mm: object) -> None:
        """Scale the amounts until the largest motion in the breast is the one asked for."""
        grid, wanted_mm = self._anatomy.grid, np.asarray(motion_mm, float)
        probes = grid.index_to_lps(self._rng.uniform(0, 1, (4000, 3)) * (np.array(grid.shape) - 1)).T.astype(np.float32)
        probes = probes[:, self._anatomy.labels(probes) > 0]
        for _ in range(3):
            reached_mm = np.zeros(len(self._amounts) - 1)
            for index, amounts in enumerate(self._amounts[1:].tolist()):
                moved = probes
                for step, amount in zip(self._steps, amounts, strict=True):
                    moved = step(moved, amount)
                reached_mm[index] = np.linalg.norm(moved - probes, axis=0).max(initial=1e-9)
            self._amounts[1:] *= np.reshape(wanted_mm / (reached_mm if wanted_mm.ndim else reached_mm.max()), (-1, 1))

    def _drifting_steps(self) -> list[Step]:
        """The chest slides while the coil holds the breasts back, and each breast twists and sways on its own."""
        anatomy, rng = self._anatomy, self._rng
        length_mm = float(anatomy.radii_mm[1])
        forwards = self._in_plane(np.array([0.0, -1, 0]))
        steps: list[Step] = [
            partial(_shear, 0.7 * self._heading(), np.ones_like, np.zeros(3)),
            partial(_shear, 0.5 * self._heading(forwards), _fading, forwards / length_mm),
        ]
        for side in anatomy.design.sides:
            for forwards_radii, radius_mm in ((0.1, 42.0), (0.55, 30.0)):
                centre = anatomy.bases[side] + anatomy.radii_mm * (rng.uniform(-0.4, 0.4, 3) - [0, forwards_radii, 0])
                axis = self._heading() if self._normal is None else self._normal * rng.choice([-1, 1])
                steps.append(partial(_twist, centre, axis, radius_mm))
        for wavelength_mm in (150, 110):
            across = self._heading()
            wave = partial(_wave, rng.uniform(0, 2 * np.pi))
            steps.append(partial(_shear, 0.15 * self._heading(across), wave, across * 2 * np.pi / wavelength_mm))
        return steps

    def _breathing_step(self) -> Step:
        forwards = self._in_plane(np.array([0.0, -1, 0]))
        return partial(_shear, forwards, np.cos, self._heading(forwards) / 120)

    def _squeeze(self, points: np.ndarray, phase: int) -> np.ndarray | float:
        """A wave along its own direction, which is the one step that changes volume."""
        if not (strain := self._anatomy.design.compression * self._progress[phase]):
            return 0.0
        along, reach_mm = self._squeeze_along.astype(np.float32), 22.0
        return along[:, None] * (strain * reach_mm * np.sin(along @ points / reach_mm))

    def _slid(self, points: np.ndarray, progress: float) -> np.ndarray:
        """All that lies behind the breast slides along the chest wall, sideways and towards the head."""
        if not (slide_mm := self._anatomy.design.sliding_mm * progress):
            return points
        sideways, _, upwards = self._in_plane(np.array([0.6, 0, 0.8])).tolist()
        behind_mm = points[1] - self._anatomy.wall_y(points[0])
        moved_mm = slide_mm * np.clip(behind_mm, 0, 1)
        x = points[0] + sideways * moved_mm
        return np.stack([x, behind_mm + self._anatomy.wall_y(x), points[2] + upwards * moved_mm])

    def _in_plane(self, vector: np.ndarray) -> np.ndarray:
        if self._normal is not None:
            vector = vector - self._normal * (self._normal @ vector)
        return vector / np.linalg.norm(vector)

    def _heading(self, across: np.ndarray | None = None) -> np.ndarray:
        """A random unit vector, at right angles to `across` if that is given."""
        vector = self._in_plane(self._rng.standard_normal(3) * [1, 1, 0.6])
        return vector if across is None else self._in_plane(vector - across * (across @ vector))


def _fading(position: np.ndarray) -> np.ndarray:
    return 0.5 - 0.5 * np.tanh(2.5 * position - 1)


def _wave(start: float, position: np.ndarray) -> np.ndarray:
    return np.sin(position + start)


def _shear(
    heading: np.ndarray, profile: Callable[[np.ndarray], np.ndarray], across: np.ndarray, points: np.ndarray, mm: float
) -> np.ndarray:
    """Move along `heading`, by an amount that varies only at right angles to it."""
    return points + (mm * heading).astype(np.float32)[:, None] * profile(across.astype(np.float32) @ points)


def _twist(centre: np.ndarray, axis: np.ndarray, radius_mm: float, points: np.ndarray, mm: float) -> np.ndarray:
    """Turn about an axis through `centre`, by an angle that fades with the distance from it."""
    cross = np.cross(np.eye(3), axis).astype(np.float32)
    offsets = points - centre.astype(np.float32)[:, None]
    angle = (0.8 * mm / radius_mm) * np.exp(np.maximum((offsets * offsets).sum(0) / (-2 * radius_mm**2), -30))
    tangent = cross @ offsets
    return points + np.sin(angle) * tangent + (1 - np.cos(angle)) * (cross @ tangent)
