"""Compare our DICOM reader with dcm2niix on any MR files: python benchmarks/reading_against_dcm2niix.py FOLDER...

Each folder that holds MR images is read on its own, whether or not it is a dynamic exam. A volume agrees if dcm2niix
wrote one with the same corners and, in the same places, the same values.
"""

import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import nibabel
import numpy as np
import SimpleITK as sitk

from breastdce.image.grid import Grid
from breastdce.io.dicom.loading import load_volumes
from breastdce.io.dicom.read.frames import quietly
from breastdce.io.dicom.select.volumes import stacks_of
from breastdce.io.dicom.study import scan
from breastdce.io.files import File
from breastdce.progress import Progress


def converted(folder):
    """dcm2niix's volumes, each with its matrix from (i, j, k) to LPS."""
    with tempfile.TemporaryDirectory() as out:
        subprocess.run(["dcm2niix", "-d", "0", "-b", "n", "-f", "%s", "-o", out, folder], capture_output=True)
        for path in Path(out).glob("*.nii"):
            image = nibabel.load(path, mmap=False)
            values = image.get_fdata().reshape(*(*image.shape, 1)[:3], -1)
            yield from ((np.diag([-1, -1, 1, 1]) @ image.affine, volume) for volume in np.moveaxis(values, 3, 0))


def distance_mm(image, to_lps, theirs):
    """The farthest that one of our voxels is from one of theirs; infinite if the values differ."""
    grid, ours = Grid.of(image), sitk.GetArrayViewFromImage(image).ravel()
    points = grid.index_to_lps(np.indices(grid.shape).reshape(3, -1).T)
    index = np.round(nibabel.affines.apply_affine(np.linalg.inv(to_lps), points)).astype(int)
    if ours.size != theirs.size or index.min() < 0 or np.any(index.max(0) >= theirs.shape):
        return np.inf
    same = np.allclose(ours, theirs[tuple(index.T)], rtol=1e-4, atol=1e-6 * np.abs(theirs).max())
    return np.abs(nibabel.affines.apply_affine(to_lps, index) - points).max() if same else np.inf


def compare(folder):
    frames, _ = scan([File(str(path)) for path in sorted(folder.iterdir()) if path.is_file()], Progress())
    stacks = [stack for stack in stacks_of(frames) if "MOSAIC" not in stack.first.kind.tokens]
    theirs = list(converted(folder)) if stacks else []
    for volume in (volume for stack in stacks for volume in stack.volumes):
        if volume.problem or not theirs:
            yield f"refused: {volume.problem}" if volume.problem else "dcm2niix wrote nothing", 0
            continue
        (image,) = load_volumes({0: volume}, Progress())
        apart_mm = min(distance_mm(image, *other) for other in theirs)
        yield ("agrees", apart_mm) if np.isfinite(apart_mm) else ("DIFFERS", 0)


def main():
    total, worst_mm = Counter(), 0.0
    for folder in sorted(path for top in map(Path, sys.argv[1:]) for path in [top, *top.rglob("*")] if path.is_dir()):
        with quietly():
            results = list(compare(folder))
        if results:
            print(f"{folder}: {dict(Counter(outcome for outcome, _ in results))}")
            total.update(outcome.split(":")[0] for outcome, _ in results)
            worst_mm = max(worst_mm, *(apart_mm for _, apart_mm in results))
    print(f"{dict(total)}; voxels that agree are at most {worst_mm:.4f} mm apart")


if __name__ == "__main__":
    main()
