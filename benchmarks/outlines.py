"""Is the anatomy right on real volumes? Counts the probes on the right side of the wall, and the tumour in the breast.

    BREASTDCE_DATA=... python benchmarks/outlines.py [--pictures FOLDER]

The rules in breastdce/anatomy were set with all of these volumes in view.
"""

from __future__ import annotations

import argparse
import csv
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from PIL import Image

import breastdce
from breastdce.anatomy.finder import find_anatomy
from breastdce.anatomy.region import AXILLAE, BREASTS, Anatomy, Part
from breastdce.image.grid import Grid
from breastdce.image.pyramid import BASE_MM, Pyramid
from real_data import folders, study

BEFORE_WALL = [*BREASTS.values(), *AXILLAE.values()]
COLOURS = np.array([(0, 0, 0), (0, 255, 0), (0, 200, 255), (255, 255, 0), (255, 160, 0), (255, 0, 0), (160, 0, 255)])


@dataclass(frozen=True)
class Scored:
    name: str
    anatomy: Anatomy
    image: sitk.Image
    before_wall: list[bool]  # whether each `breast` and `axilla` probe is right
    behind: list[bool]  # and each `wall` and `inside` one
    tumour_percent: float | None


def pyramid(image: sitk.Image) -> Pyramid:
    return Pyramid(sitk.GetArrayFromImage(image), Grid.of(image))


def scored(folder: Path, image: sitk.Image, anatomy: Anatomy) -> Scored:
    labels, right = anatomy.labels, {True: [], False: []}
    if (folder / "probes.csv").exists():
        for row in csv.DictReader((folder / "probes.csv").read_text().splitlines()):
            index = np.rint(labels.grid.lps_to_index([float(row[axis]) for axis in "lps"])).astype(int)
            is_before = row["tissue"] in ("breast", "axilla")
            part = labels.values[tuple(index.clip(0, np.array(labels.grid.shape) - 1))]
            right[is_before].append((part in BEFORE_WALL) == is_before)
    percent = None
    for file, label in (("tumour.nii.gz", 1), ("labels.nii.gz", 2)):
        if (folder / file).exists():
            tumour = sitk.GetArrayFromImage(sitk.ReadImage(folder / file)) >= label
            percent = 100 * anatomy.mask(BREASTS.values(), Grid.of(image))[tumour].mean()
    return Scored(folder.name, anatomy, image, right[True], right[False], percent)


def single_volumes() -> Iterator[Scored]:
    for folder in (folders("outlines") | folders("anatomies")).values():
        image = sitk.ReadImage(folder / "pre.nii.gz")
        yield scored(folder, image, find_anatomy(pyramid(image)))


def whole_exams() -> Iterator[Scored]:
    for name, folder in folders("exams").items():
        exam = breastdce.read_exam(study(name))
        yield scored(folder, exam.phases[0], breastdce.correct(exam).anatomy)


def picture(case: Scored) -> Image.Image:
    """Three planes through the middle of a breast, with the edge of each part in its colour."""
    grid = case.anatomy.labels.grid
    values, labels = (
        sitk.DICOMOrient(grid.image(each), "LPI")
        for each in (pyramid(case.image).level(BASE_MM).values, case.anatomy.labels.values)
    )
    size_mm = np.multiply(values.GetSize(), values.GetSpacing())[::-1]
    values, labels = sitk.GetArrayFromImage(values), sitk.GetArrayFromImage(labels)
    grey = 255 * (values / np.percentile(values, 99.5)).clip(0, 1) ** 0.6
    middle = np.argwhere(labels == (Part.LEFT_BREAST if (labels == Part.LEFT_BREAST).any() else Part.RIGHT_BREAST))
    sheet, left = Image.new("RGB", (round(2 * size_mm[2] + size_mm[1]), round(size_mm[:2].max()))), 0
    for axis, at in enumerate(np.median(middle, 0).astype(int)):
        plane, parts = np.repeat(grey.take(at, axis)[..., None], 3, 2), labels.take(at, axis)
        edge = np.any([parts != np.roll(parts, step, along) for step in (-1, 1) for along in (0, 1)], 0) & (parts > 0)
        plane[edge] = (plane[edge] + COLOURS[parts[edge]]) / 2
        tile = Image.fromarray(plane.astype(np.uint8)).resize(np.delete(size_mm, axis)[::-1].astype(int).tolist())
        sheet.paste(tile, (left, 0))
        left += tile.width
    return sheet


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--pictures", type=Path, help="a folder for three planes of each volume")
    options = parser.parse_args()
    before_wall, behind = [], []
    for cases in (single_volumes(), whole_exams()):
        for case in cases:
            before_wall += case.before_wall
            behind += case.behind
            probes = [*case.before_wall, *case.behind]
            tumour = "" if case.tumour_percent is None else f"{case.tumour_percent:.1f} % of the tumour inside"
            print(f"{case.name:22} {'+'.join(case.anatomy.breasts.sides):11} {sum(probes):2}/{len(probes):<2} {tumour}")
            if options.pictures:
                picture(case).save(options.pictures / f"{case.name}.png")
    print(
        f"Breast and axilla: {sum(before_wall)} of {len(before_wall)}. Wall and inside: {sum(behind)} of {len(behind)}."
    )


if __name__ == "__main__":
    main()
