"""The simulated pair of Zheng 2007, section 3.1: a real slice, its real enhancement, known motion and added noise."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk
from exams import LESION, ispy
from scipy import ndimage

from breastdce import Settings, register
from breastdce.image.grid import Grid
from breastdce.registration.pair import Registration
from breastdce.transform.bspline import SplineField, spline_axes

# From the paper
PIXELS = 512
CONTROL_POINTS = 13
NOISE = 20.0
# The paper gives neither of these. They are set to leave NMI alone near the error that it reports.
BRIGHT = 255.0  # the 99th percentile of the pre-contrast breast
AMPLITUDE_PX = 4.5  # each control point moves by up to this much along each axis
# Unblurred, Eq 2 gives back the real post-contrast image, whose own motion is unknown and would count as error.
MAP_BLUR_MM = 1.0

OURS = Settings(method="deenhance").changed({"deenhance.degree": 1, "deenhance.control_points": CONTROL_POINTS})
NMI_ALONE = OURS.changed({"deenhance.rounds": 0, "deenhance.start_bending": 500})  # the weight that suits it best


@dataclass(frozen=True, eq=False)
class Simulation:
    """All arrays are 2D."""

    pre: np.ndarray
    post: np.ndarray  # enhanced, moved and noisy
    enhancement: np.ndarray
    labels: np.ndarray
    motion: SplineField

    @property
    def pixel_mm(self) -> float:
        return float(self.motion.grid.spacing_mm[1])

    def registered(self, settings: Settings) -> Registration:
        return register(self.pre, self.post, settings=settings, spacing=(self.pixel_mm, self.pixel_mm))

    def errors_px(self, found: SplineField) -> np.ndarray:
        grid = self.motion.grid
        return np.linalg.norm(found.on(grid) - self.motion.on(grid), axis=0)[0] / self.pixel_mm

    def tumour_area_error_percent(self, found: SplineField) -> float:
        """How much larger the tumour comes out of the correction than it should."""
        grid, tumour = self.motion.grid, self.labels[None] == LESION
        return 100 * float(
            np.mean(self.motion.volume_ratio(grid)[tumour]) / found.volume_ratio(grid)[tumour].mean() - 1
        )


def simulate(seed: int, *, map_blur_mm: float = MAP_BLUR_MM, amplitude_px: float = AMPLITUDE_PX) -> Simulation:
    exam, rng = ispy(), np.random.default_rng(seed)
    images = exam.pre[:, :, exam.lesion_slice], exam.post[:, :, exam.lesion_slice]
    zoom = PIXELS / images[0].GetWidth()
    pre, enhanced = (ndimage.zoom(sitk.GetArrayFromImage(image), zoom).clip(0) for image in images)
    labels = ndimage.zoom(exam.labels[exam.lesion_slice], zoom, order=0)
    scale = BRIGHT / np.percentile(pre[labels > 0], 99)
    pixel_mm = images[0].GetSpacing()[0] / zoom
    before, after = (ndimage.gaussian_filter(image, map_blur_mm / pixel_mm) for image in (pre, enhanced))
    gain = after / np.maximum(before, 1)  # 1 + Eq 2

    grid = Grid((1, PIXELS, PIXELS), np.array([1, pixel_mm, pixel_mm]), np.zeros(3), np.eye(3)[:, ::-1])
    motion = SplineField.zero(grid, spline_axes(grid, grid.extent_mm / (CONTROL_POINTS - 1), degree=1))
    motion.coefficients[1:] = amplitude_px * pixel_mm * rng.uniform(-1, 1, motion.coefficients[1:].shape)
    displacement_px = motion.on(grid)[1:, 0] / pixel_mm
    pixels = origins = np.indices(pre.shape)
    for _ in range(12):  # where the tissue that ends at each pixel came from
        origins = pixels - [ndimage.map_coordinates(part, origins, order=1, mode="nearest") for part in displacement_px]
    post = ndimage.map_coordinates(scale * pre * gain, origins, mode="nearest") + rng.normal(0, NOISE, pre.shape)
    return Simulation(scale * pre, post.astype(np.float32), gain - 1, labels, motion)
