"""What can be chosen about a phantom, and the grid and times that follow from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from breastdce.errors import SettingsError
from breastdce.image.grid import Grid

CurveName = Literal["washout", "plateau", "persistent"]
EARLY_S, LATE_S = 90.0, 450.0

_AXES_LPS = {  # columns: k, j, i
    "axial": np.array([[0.0, 0, 1], [0, 1, 0], [1, 0, 0]]),
    "sagittal": np.array([[-1.0, 0, 0], [0, 0, 1], [0, -1, 0]]),
}


@dataclass(frozen=True)
class LesionDesign:
    curve: CurveName = "washout"
    diameter_mm: float | None = None  # of the ball with its volume; by default, in proportion to the breast
    form: Literal["mass", "rim", "non-mass"] = "mass"


@dataclass(frozen=True)
class Design:
    """The options of `make_phantom`. The body shrinks to fit a small field of view; texture and motion do not."""

    shape: tuple[int, int, int] = (48, 112, 192)  # slices, rows, columns; in a single slice, motion stays in plane
    spacing_mm: float | tuple[float, float, float] = (2.5, 1.6, 1.6)
    plane: Literal["axial", "sagittal"] = "axial"
    oblique_degrees: float = 0.0  # turns the grid about an axis that is none of its own
    breasts: Literal["both", "left", "right"] = "both"  # in the field of view; a sagittal "both" shows the left
    phases: int = 4
    times_s: Sequence[float] | None = None  # by default evenly from 90 s (sooner in a long series) to 450 s
    lesions: Sequence[LesionDesign] = (LesionDesign("washout"), LesionDesign("plateau"), LesionDesign("persistent"))

    motion_mm: float | Sequence[float] = 6.0  # the largest in the breast: over the series, or for each later phase
    compression: float = 0.0  # the largest true change of local volume, as a fraction
    jerk_phase: int | None = None  # the patient moves by `jerk_mm` in this phase alone
    jerk_mm: float = 6.0
    sliding_mm: float = 0.0  # the chest wall slides this far behind the breast, by the last phase
    heartbeat: float = 0.0  # the heart's radius varies by this fraction from phase to phase
    ghosts: float = 0.0  # copies of the heart fall across the breast, with this fraction of its signal

    fat_suppression: Literal["on", "off", "failed"] = "on"  # "failed" leaves a bright patch that stays put
    implant: bool = False
    coil_falloff: float = 0.2  # the fraction of signal lost from nipple to chest wall
    noise: float = 0.03  # Rician; its sigma as a fraction of the gland's signal
    gain: float = 1.0  # of every post-contrast phase against the pre-contrast one

    def __post_init__(self) -> None:
        if self.phases < 2 or (self.times_s is not None and len(self.times_s) != self.phases):
            raise SettingsError("A phantom needs two phases or more, and one time for each if times are given.")
        if np.ndim(self.motion_mm) and np.size(self.motion_mm) != self.phases - 1:
            raise SettingsError(f"Give one motion_mm, or one for each of the {self.phases - 1} later phases.")
        if self.jerk_phase is not None and not 0 < self.jerk_phase < self.phases:
            raise SettingsError(f"jerk_phase must be one of the later phases, 1 to {self.phases - 1}.")
        if not 0 <= self.coil_falloff < 1:
            raise SettingsError("coil_falloff is a fraction. Give 0 or more, and less than 1.")
        if len(self.lesions) > 3:
            raise SettingsError("A phantom has room for three lesions. Ask for fewer.")

    @property
    def sides(self) -> tuple[str, ...]:
        if self.breasts != "both":
            return (self.breasts,)
        return ("left", "right") if self.plane == "axial" else ("left",)

    @property
    def phase_times_s(self) -> list[float]:
        if self.times_s is not None:
            return [float(time_s) for time_s in self.times_s]
        first_s = min(EARLY_S, LATE_S / (self.phases - 1))
        return [0.0, *np.linspace(first_s, LATE_S, self.phases - 1).round(1).tolist()]

    @property
    def field_mm(self) -> np.ndarray:
        return np.multiply(self.shape, self.spacing_mm)

    def grid(self, centre_lps: np.ndarray) -> Grid:
        spacing_mm = np.broadcast_to(self.spacing_mm, 3).astype(float)
        angle, axis = np.radians(self.oblique_degrees), np.array([1, 2, 2]) / 3
        cross = np.cross(np.eye(3), axis)
        axes_lps = (np.eye(3) + np.sin(angle) * cross + (1 - np.cos(angle)) * cross @ cross) @ _AXES_LPS[self.plane]
        return Grid(tuple(self.shape), spacing_mm, centre_lps - axes_lps @ (self.field_mm - spacing_mm) / 2, axes_lps)
