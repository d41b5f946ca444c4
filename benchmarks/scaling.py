"""How the time and memory of `register` depend on threads and on size, each in a process of its own (Linux).

python benchmarks/scaling.py
"""

import os
import resource
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import SimpleITK as sitk

from breastdce import make_phantom, register
from breastdce.image.grid import Grid
from breastdce.phantom import TINY
from timing import seconds

USUAL = {"shape": (60, 256, 256), "spacing_mm": (2.0, 0.8, 0.8), "plane": "sagittal", "phases": 2}


def write_pair(folder, zoom, finer):
    """The usual exam with `zoom` cubed times the voxels: either finer ones, or over a larger field of view."""
    for index, image in enumerate(make_phantom(**USUAL).exam.phases):
        size = [round(count * zoom) for count in image.GetSize()]
        spacing = [step / zoom for step in image.GetSpacing()]
        zoomed = sitk.Resample(
            image, size, sitk.Transform(), sitk.sitkLinear, image.GetOrigin(), spacing, image.GetDirection()
        )
        zoomed.SetSpacing(spacing if finer else image.GetSpacing())
        sitk.WriteImage(zoomed, folder / f"{index}.mha")


def measure(folder, threads):
    os.environ["BREASTDCE_THREADS"] = str(threads)
    register(*make_phantom(**TINY | {"phases": 2}).exam.phases)
    pair = [sitk.ReadImage(folder / f"{index}.mha") for index in (0, 1)]
    return (
        Grid.of(pair[0]).voxel_count,
        seconds(register, *pair),
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6,
    )


def apart(work, *arguments):
    with ProcessPoolExecutor(1) as process:
        return process.submit(work, *arguments).result()


if __name__ == "__main__":
    for label, zoom, finer in (("usual", 1, True), ("finer", 10 ** (1 / 3), True), ("larger", 10 ** (1 / 3), False)):
        with tempfile.TemporaryDirectory() as folder:
            apart(write_pair, Path(folder), zoom, finer)
            (voxels, one_s, _), (_, two_s, peak_gb) = (apart(measure, Path(folder), threads) for threads in (1, 2))
        print(
            f"{label:7}{voxels / 1e6:5.1f} M voxels: {one_s:.2f} s on one thread, {two_s:.2f} s on two "
            f"({one_s / two_s:.2f} times), peak {peak_gb:.2f} GB",
            flush=True,
        )
