"""A seeded synthetic exam with known motion, for the demo, the tests and Slicer's sample data.

It needs numpy, scipy and SimpleITK alone, so that Slicer's own process can make it.
"""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

from breastdce.exam import Exam
from breastdce.phantom.anatomy import Lesion, Patient, enhancement
from breastdce.phantom.design import Design, LesionDesign
from breastdce.phantom.motion import Deformation
from breastdce.phantom.scanner import acquire, coil_gain, over_grid
from breastdce.transform.protocol import Transform

__all__ = ["HARD_CASES", "TINY", "Design", "Lesion", "LesionDesign", "Phantom", "enhancement", "make_phantom"]

TINY: dict[str, Any] = {"shape": (20, 48, 52), "spacing_mm": (2.5, 2.0, 2.0), "breasts": "left"}
"""Options for one small breast: `make_phantom(**TINY)`."""

HARD_CASES: dict[str, dict[str, Any]] = {
    "large-motion": {"motion_mm": 25.0},
    "sliding": {"motion_mm": 0.0, "sliding_mm": 10.0},
    "heart": {"heartbeat": 0.15, "ghosts": 0.08},
    "small-lesion": {"lesions": (LesionDesign("washout", 5.0), LesionDesign("plateau", 5.0))},
    "rim-and-non-mass": {"lesions": (LesionDesign("washout", 26, "rim"), LesionDesign("persistent", 34, "non-mass"))},
    "implant": {"implant": True},
    "failed-fat-suppression": {"fat_suppression": "failed"},
    "low-snr": {"noise": 0.2},
    "gain": {"gain": 1.4},
}
"""Options for what makes registration hard: `make_phantom(**HARD_CASES["sliding"])`."""


class Phantom:
    """An exam and the truth about it. Images and maps are made on first use, all on `grid`."""

    def __init__(self, seed: int, design: Design) -> None:
        self.seed, self.design = seed, design
        self._anatomy = Patient(design, np.random.default_rng([seed, 0]))
        self.motion = Deformation(self._anatomy, np.random.default_rng([seed, 1]))
        self.grid, self.lesions = self._anatomy.grid, self._anatomy.lesions

    @cached_property
    def exam(self) -> Exam:
        return self._acquired(self.motion.backward)

    @cached_property
    def motion_free(self) -> Exam:
        """The same exam, noise included, had the patient kept still."""
        return self._acquired(lambda points, phase: points)

    @cached_property
    def labels(self) -> np.ndarray:
        """In the first phase: 1 in the breasts, and each lesion's `label` (2 and up) in it."""
        return over_grid(self.grid, self._anatomy.labels)

    @cached_property
    def coil_gain(self) -> np.ndarray:
        return over_grid(self.grid, partial(coil_gain, self._anatomy))

    def displacement_mm(self, phase: int) -> np.ndarray:
        """`(3, k, j, i)`, along k, j and i: from each voxel of the first phase to the same tissue in `phase`."""
        to_grid_axes = self.grid.axes_lps.T.astype(np.float32)
        return over_grid(self.grid, lambda points: to_grid_axes @ (self.motion.forward(points, phase) - points))

    def in_view(self, phase: int) -> np.ndarray:
        """Which voxels of the first phase hold tissue that is still inside the field of view in `phase`."""
        index = np.indices(self.grid.shape) + self.displacement_mm(phase) / self.grid.spacing_mm[:, None, None, None]
        return ((index > -0.5) & (index < np.reshape(self.grid.shape, (3, 1, 1, 1)) - 0.5)).all(0)

    def errors_mm(self, motion: Transform | None, phase: int = 1, where: np.ndarray | bool = True) -> np.ndarray:
        """How far `motion`, or no correction, misses the truth at each voxel of the breasts that stays in view."""
        misses_mm = self.displacement_mm(phase) - (motion.on(motion.grid) if motion else 0)
        return np.linalg.norm(misses_mm, axis=0)[(self.labels > 0) & self.in_view(phase) & where]

    def _acquired(self, to_first_phase: Callable[..., np.ndarray]) -> Exam:
        phases = []
        for phase in range(self.design.phases):
            rng = np.random.default_rng([self.seed, 2, phase])
            phases.append(self.grid.image(acquire(self._anatomy, phase, partial(to_first_phase, phase=phase), rng)))
        return Exam(phases, self.design.phase_times_s)


def make_phantom(seed: int = 0, **options: Any) -> Phantom:
    """A phantom. `options` are the fields of `Design`; the same `seed` and options give the same exam."""
    return Phantom(seed, Design(**options))
