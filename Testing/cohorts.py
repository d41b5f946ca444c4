"""Small exams on disk, for the tests of the job, the command line and the batch."""

import json
from functools import cache

import numpy as np
import SimpleITK as sitk

from breastdce.io import write_nifti
from breastdce.phantom import TINY, make_phantom


@cache
def tiny(seed=0, **options):
    return make_phantom(seed, **TINY | {"phases": 3, "motion_mm": 4.0} | options)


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
