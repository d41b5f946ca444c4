"""Registering one image to another."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import SimpleITK as sitk

from breastdce._runtime import limits
from breastdce._runtime.threads import serial_blas
from breastdce.errors import InputError
from breastdce.image.grid import FEWEST_VOXELS_FOR_MOTION, Grid
from breastdce.image.map import Map, deenhanced
from breastdce.image.masks import inside
from breastdce.image.pyramid import BASE_MM, Pyramid
from breastdce.progress import Progress, ProgressCallback
from breastdce.registration.method import method_of
from breastdce.registration.volume import ImageLike, Volume, as_image, valid_in_both
from breastdce.settings import THICKEST_3D_STEP_MM, Settings
from breastdce.transform.protocol import Transform

BYTES_PER_VOXEL = 12  # to resample one phase
BYTES_PER_WORKING_VOXEL = 100  # to register it


@dataclass(frozen=True, eq=False)
class Registration:
    """What `register` returns. Images are on the grid of `pre`, and have as many dimensions as it has."""

    motion: Transform
    corrected: sitk.Image  # `post` in its own pixel type, and blank where it has no data
    valid: np.ndarray  # which voxels of `corrected` hold data
    enhancement: Map | None = None

    @cached_property
    def transform(self) -> sitk.Transform:
        """Takes a point of `pre` to the same tissue in `post`."""
        if self.corrected.GetDimension() == 3:
            return self.motion.to_itk()
        vectors_lps = np.tensordot(self.motion.on(self.motion.grid), self.motion.grid.axes_lps[:2], (0, 1))
        return sitk.DisplacementFieldTransform(self.motion.grid.image(vectors_lps)[:, :, 0])

    @property
    def enhancement_map(self) -> sitk.Image | None:
        """With `deenhance`, the graph-cut map: 0 for no uptake and 1 for doubled signal."""
        if self.enhancement is None:
            return None
        return _with_dimensions(self.enhancement.image(self.motion.grid), self.corrected.GetDimension())

    @property
    def deenhanced(self) -> sitk.Image | None:
        """With `deenhance`, `corrected` with the uptake divided out."""
        if self.enhancement is None:
            return None
        image = deenhanced(self.corrected, self.enhancement, self.motion.grid)
        return _with_dimensions(image, self.corrected.GetDimension())


def register(
    pre: ImageLike,
    post: ImageLike,
    method: str | None = None,
    *,
    settings: Settings | None = None,
    spacing: Sequence[float] | None = None,
    region: sitk.Image | np.ndarray | None = None,
    progress: ProgressCallback | None = None,
) -> Registration:
    """Find the motion from `pre` to `post` and undo it. `correct` adds bias compensation and a verdict.

    Args:
        method: "combined", "bayesian" or "deenhance", instead of the one in `settings`.
        settings: By default `Settings()`.
        spacing: For arrays: the voxel size in mm, in the order of their own axes.
        region: A mask, as an image on any grid or an array of the shape of `pre`. Only tissue inside steers the fit.
        progress: Takes the fraction done and a message. Returning False raises `Cancelled`.
    """
    settings, report = chosen_settings(settings, method), Progress(progress)
    names = "The pre-contrast image", "The post-contrast image"
    images = [as_image(image, spacing, name) for image, name in zip((pre, post), names, strict=True)]
    check_memory(images, kept=True)
    fixed, moving = map(Volume.of, images, names)
    with serial_blas():
        blank = fixed.blank_shared_with(moving)
        fixed, moving = fixed.without(blank), moving.without(blank)
        slicewise = is_slicewise(fixed, settings)
        estimate = method_of(settings)(
            pyramid_of(fixed, slicewise, region_mask(region, fixed)),
            pyramid_of(moving.onto(fixed.grid, names[1]), slicewise),
            settings,
            report.part(0, 0.9, "Registering"),
        )
        report(0.9, "Resampling")
        corrected, valid = resampled(moving, fixed, estimate.motion, pre)
    report(1, "Done")
    return Registration(estimate.motion, corrected, valid, estimate.enhancement)


def resampled(moving: Volume, fixed: Volume, motion: Transform, like: ImageLike) -> tuple[sitk.Image, np.ndarray]:
    """The image and which of its voxels hold data, with as many dimensions as `like`."""
    moved = moving.moved(motion)
    valid = valid_in_both(moved.valid, fixed.valid)
    corrected = _with_dimensions(moved.image(valid), like.ndim if isinstance(like, np.ndarray) else like.GetDimension())
    valid = np.ones(fixed.grid.shape, bool) if valid is None else valid
    return corrected, valid.reshape(corrected.GetSize()[::-1])


def chosen_settings(settings: Settings | None, method: str | None) -> Settings:
    return (settings or Settings()).changed({} if method is None else {"method": method})


def check_memory(images: Sequence[sitk.Image], *, kept: bool) -> None:
    """Refuse a job that cannot fit. `kept` says whether the corrected images stay in memory."""
    grids = [Grid.of(image) for image in images]
    needed = BYTES_PER_VOXEL * max(grid.voxel_count for grid in grids)
    needed += BYTES_PER_WORKING_VOXEL * max(grid.coarsened(BASE_MM).voxel_count for grid in grids)
    needed += kept * sum(image.GetNumberOfPixels() * image.GetSizeOfPixelComponent() for image in images)
    limits.check_memory(needed, "Correcting these images")


def is_slicewise(fixed: Volume, settings: Settings) -> bool:
    if fixed.grid.shape[0] < FEWEST_VOXELS_FOR_MOTION:
        return True
    if settings.dimensions == "auto":
        return round(fixed.grid.spacing_mm[0], 2) > THICKEST_3D_STEP_MM
    return settings.dimensions == "2d"


def pyramid_of(volume: Volume, slicewise: bool, region: np.ndarray | None = None) -> Pyramid:
    return Pyramid(volume.values, volume.grid, valid_in_both(volume.valid, region), slicewise=slicewise, air=volume.air)


def region_mask(region: ImageLike | None, fixed: Volume) -> np.ndarray | None:
    """The user's region on the fixed grid. An image may be on any grid; an array must have the fixed shape."""
    if region is None:
        return None
    mask = inside(region, fixed.grid, "The region")
    if not mask.any():
        raise InputError("The region holds no voxel of the reference phase. Draw it on this exam, or leave it out.")
    return mask


def _with_dimensions(image: sitk.Image, count: int) -> sitk.Image:
    return image[:, :, 0] if count == 2 else image
