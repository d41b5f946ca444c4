"""The boxes, points and masks that a job is given, on the corrected exam."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import SimpleITK as sitk

from breastdce._runtime.paths import user_path
from breastdce.analysis import Analysis, Selection, analyse
from breastdce.analysis.carrying import carried_from, check_drawn_on
from breastdce.correction.result import Correction
from breastdce.errors import InputError
from breastdce.image.grid import Grid
from breastdce.io.masks import labels_of, read_mask
from breastdce.options import JobOptions, Mask, Point
from breastdce.progress import ProgressCallback

Labels = list[tuple[int, Selection]]


@dataclass(frozen=True)
class Places:
    boxes: Sequence[Selection]
    omitted: Sequence[Selection]
    points: Sequence[Selection]
    masks: dict[str, Labels]  # by the name of the file that each is written to; a user's own may name the patient
    drawn_on: int

    @classmethod
    def of(cls, options: JobOptions, grid: Grid, count: int) -> "Places":
        """Masks are still where they were drawn. Whatever is wrong with a place is refused here."""
        drawn_on = options.settings.reference if options.drawn_on is None else options.drawn_on
        check_drawn_on(drawn_on, count)
        masks = {name: _labels(mask, grid) for name, mask in options.masks.items()}
        points = [Selection.point(grid, at) for at in options.points_lps]
        return cls(_boxes(options.tumour_box_lps, grid), _boxes(options.omit_box_lps, grid), points, masks, drawn_on)

    def carried(self, correction: Correction) -> "Places":
        carry = partial(carried_from, correction, self.drawn_on)
        masks = {name: [(number, carry(each)) for number, each in labels] for name, labels in self.masks.items()}
        return Places(self.boxes, self.omitted, self.points, masks, correction.settings.reference)

    def analysis(self, correction: Correction, progress: ProgressCallback) -> Analysis:
        named = {f"Point {number}": point for number, point in enumerate(self.points, 1)}
        for name, labels in self.masks.items():
            if name.startswith("segment_"):
                named[name.replace("segment_", "Segment ")] = Selection.union([each for _, each in labels])
        drawn = [each for _, each in self.masks.get("tumour", [])]
        return analyse(
            correction, tumour=self.boxes, drawn=drawn, omit=self.omitted, curves_at=named, progress=progress
        )

    def images(self, grid: Grid) -> Iterator[tuple[str, sitk.Image]]:
        """Where labels overlap, the first is written."""
        for name, labels in self.masks.items():
            values = np.zeros(grid.shape, np.min_scalar_type(max(number for number, _ in labels)))
            for number, each in reversed(labels):
                values[each.box][each.mask] = number
            yield name, grid.image(values)


def mask_image(mask: Mask) -> sitk.Image:
    return mask if isinstance(mask, sitk.Image) else read_mask(user_path(mask))


def _labels(mask: Mask, grid: Grid) -> Labels:
    if not (labels := labels_of(mask_image(mask))):
        raise InputError("The segment holds no voxel of the image. Check that it was drawn on this exam.")
    return [(number, Selection.segment(grid, image)) for number, image in labels]


def _boxes(corners_lps: Sequence[Point] | None, grid: Grid) -> list[Selection]:
    pairs = np.array(() if corners_lps is None else corners_lps, float).reshape(-1, 2, 3)
    return [Selection.cuboid(grid, pair.mean(0), np.ptp(pair, axis=0)) for pair in pairs]
