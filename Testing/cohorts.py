"""Small exams on disk, for the tests of the job, the command line and the batch."""

import json
from dataclasses import replace
from functools import cache

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from breastdce.exam import Study
from breastdce.io import write_nifti
from breastdce.phantom import TINY, LesionDesign, make_phantom


@cache
def tiny(seed=0, **options):
    return make_phantom(seed, **TINY | {"phases": 3, "motion_mm": 4.0} | options)


def placed_elsewhere(image, shift_mm=(30, -80, 45), degrees=6):
    """The image with its header moved, and the transform from where each point was to where it is."""
    move = sitk.Euler3DTransform(image.GetOrigin(), 0, 0, np.radians(degrees), shift_mm)
    moved = sitk.Image(image)
    moved.SetOrigin(move.TransformPoint(image.GetOrigin()))
    moved.SetDirection((np.reshape(move.GetMatrix(), (3, 3)) @ np.reshape(image.GetDirection(), (3, 3))).ravel())
    return moved, move


@cache
def visit(*diameters_mm, seed=0, **options):
    lesions = tuple(LesionDesign("washout", each) for each in diameters_mm)
    shape = {"shape": (40, 72, 76), "spacing_mm": 1.6, "breasts": "left", "phases": 3, "motion_mm": 2.0}
    return make_phantom(seed, **shape | options, lesions=lesions)


def other_contrast(phantom, seed=0):
    """The first phase with gland dark and fat bright, in slices twice as thick."""
    values = sitk.GetArrayFromImage(phantom.exam.phases[0]).astype(np.float32)
    body = ndimage.binary_fill_holes(ndimage.gaussian_filter(values, 1) > 0.12 * np.percentile(values, 99))
    values = body * (900 - np.minimum(values, 800)) + np.random.default_rng(seed).normal(0, 8, values.shape)
    return sitk.BinShrink(phantom.grid.image(np.abs(values).astype(np.uint16)), (1, 1, 2))


def two_visits():
    """The first lesion shrinks from 20 to 14 mm, and the second vanishes."""
    earlier, later = visit(20, 10).exam, visit(14).exam
    phases = [placed_elsewhere(each)[0] for each in later.phases]
    return replace(earlier, study=Study("1.1", "2020-01-02")), replace(
        later, phases=phases, study=Study("1.2", "2020-05-06")
    )


def save_3d(folder, phases):
    folder.mkdir(parents=True, exist_ok=True)
    for index, image in enumerate(phases):
        write_nifti(image, folder / f"dce_{index}.nii")
    return folder


def save_4d(path, phases):
    path.parent.mkdir(parents=True, exist_ok=True)
    sitk.WriteImage(sitk.JoinSeries(list(phases)), str(path))
    return path


def with_hopeless_last_phase():
    """Its slices and rows are shuffled, which no smooth motion undoes."""
    phantom, random = tiny(), np.random.default_rng(0)
    *sound, last = phantom.exam.phases
    return [*sound, phantom.grid.image(random.permutation(random.permutation(sitk.GetArrayFromImage(last)), axis=1))]


def contents(folder):
    """Every result file's bytes, but for the time that the job took."""
    files = {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}
    return files | {"summary.json": json.loads(files["summary.json"]) | {"seconds": None}}
