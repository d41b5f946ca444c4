"""Image pairs with known in-plane motion, standing in for the patients of Hayton 1999, whose images are not public.

In every subject the rows run from the nipple to the chest wall.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
import SimpleITK as sitk
from exams import LESION, ispy
from scipy import ndimage
from scipy.interpolate import PchipInterpolator

import breastdce
from breastdce.image.grid import Grid
from breastdce.image.pyramid import Pyramid
from breastdce.phantom import LesionDesign, make_phantom
from breastdce.progress import Progress
from breastdce.registration.method import backward_motion
from breastdce.transform.bspline import SplineField
from breastdce.transform.protocol import Transform
from breastdce.transform.warp import resample

PHANTOM_NOISE = 12.0  # 3 % of the gland's signal


@dataclass(frozen=True, eq=False)
class Subject:
    """A pair with no motion. Arrays are `[k, j, i]`."""

    name: str
    grid: Grid
    pre: np.ndarray
    post: np.ndarray
    labels: np.ndarray  # 1 breast, 2 tumour
    noise: float = 0.0  # to be added after the motion, which would otherwise smooth it

    @property
    def pixel_mm(self) -> float:
        return float(self.grid.spacing_mm[1])

    @property
    def tumour(self) -> tuple[int, ...]:
        """The voxel at the tumour's centre."""
        return tuple(round(index) for index in ndimage.center_of_mass(self.labels == LESION))

    def tumour_slice(self) -> Subject:
        box = np.s_[self.tumour[0] : self.tumour[0] + 1, :, :]
        return replace(
            self, grid=self.grid.cropped(box), pre=self.pre[box], post=self.post[box], labels=self.labels[box]
        )


@cache
def phantom() -> Subject:
    """The paper's protocol: 256 x 256 x 16 with 1 mm pixels, 5 mm slices and 3 mm gaps, and bright fat."""
    design: dict[str, Any] = {"fat_suppression": "off", "lesions": (LesionDesign("plateau", 12),)}
    made = make_phantom(shape=(16, 256, 256), spacing_mm=(5.0, 1.0, 1.0), phases=2, motion_mm=0, noise=0, **design)
    pre, post = (np.float32(sitk.GetArrayFromImage(phase)) for phase in made.exam.phases)
    return Subject(
        "phantom", replace(made.grid, spacing_mm=np.array([8.0, 1, 1])), pre, post, made.labels, PHANTOM_NOISE
    )


@cache
def patient() -> Subject:
    """The slice of ispy1-1002 with the most tumour. It has a few tenths of a millimetre of motion of its own."""
    exam = ispy()
    pre, post, labels = (
        np.ascontiguousarray(values[exam.lesion_slice].T[None])
        for values in (sitk.GetArrayFromImage(exam.pre), sitk.GetArrayFromImage(exam.post), exam.labels)
    )
    return Subject(
        "ispy1-1002", Grid(pre.shape, Grid.of(exam.pre).spacing_mm, np.zeros(3), np.eye(3)[::-1]), pre, post, labels
    )


def subjects() -> tuple[Subject, Subject]:
    return phantom().tumour_slice(), patient()


def shift(subject: Subject, size_mm: float) -> np.ndarray:
    """`(2, j, i)` in mm: the whole patient slides, mostly sideways."""
    return np.broadcast_to(size_mm * np.reshape([0.6, 0.8], (2, 1, 1)), (2, *subject.grid.shape[1:]))


def pectoral(subject: Subject) -> np.ndarray:
    """In line with the tumour: 15 mm at the muscle, 7 at the tumour and 3 at the skin. Less to either side."""
    k, tumour, column = subject.tumour
    skin, *_, muscle = np.flatnonzero(subject.labels[k, :, column])
    rows, columns = np.indices(subject.grid.shape[1:])
    size_mm = PchipInterpolator([-1, skin, tumour, muscle, 2 * len(rows)], [3, 3, 7, 15, 0])(rows)
    return shift(subject, 1) * size_mm * np.exp(-(((columns - column) * subject.pixel_mm / 50) ** 2) / 2)


class Scene:
    """A subject whose post-contrast image has moved by `truth_mm`, in every slice alike."""

    def __init__(self, subject: Subject, truth_mm: np.ndarray) -> None:
        self.subject, self.truth_mm = subject, truth_mm
        pixels = source = np.indices(subject.grid.shape[1:]).astype(float)
        for _ in range(30):  # where the tissue at each pixel came from
            there = np.array([ndimage.map_coordinates(part, source, order=1, mode="nearest") for part in truth_mm])
            source = pixels - there / subject.pixel_mm
        moved = np.array([ndimage.map_coordinates(plane, source, mode="nearest") for plane in subject.post])
        noise = subject.noise * np.random.default_rng(0).standard_normal((2, 2, *moved.shape), np.float32)
        self.pre, self.post = (
            np.hypot(values + real, imaginary)
            for values, (real, imaginary) in zip((subject.pre, moved), noise, strict=True)
        )

    def motion(self, **changes: Any) -> SplineField:
        """What `bayesian` finds, with these changes to its settings."""
        settings = breastdce.Settings().changed({f"bayesian.{name}": value for name, value in changes.items()})
        images = [self.subject.grid.image(values) for values in (self.pre, self.post)]
        return breastdce.register(*images, "bayesian", settings=settings).motion

    def backward_motion(self) -> Transform:
        """As `correct` finds it for the consistency check."""
        pair = (Pyramid(values, self.subject.grid, slicewise=True) for values in (self.pre, self.post))
        return backward_motion(*pair, breastdce.Settings(method="bayesian"), Progress())

    def corrected(self, motion: SplineField) -> np.ndarray:
        return resample(self.post, self.subject.grid, motion)[0]

    def error_px(self, motion: SplineField) -> np.ndarray:
        """`(2, k, j, i)`: the motion found less the true one."""
        return (motion.on(motion.grid)[1:] - self.truth_mm[:, None]) / self.subject.pixel_mm
