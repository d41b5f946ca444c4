"""How fast exams are read: python benchmarks/reading.py [--cpu]

Each time is the best of three, with the files in the system's cache. BREASTDCE_DATA names the folder of real exams.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import SimpleITK as sitk

import real_data
from breastdce import io
from timing import seconds

sys.path.insert(0, str(Path(__file__).parents[1] / "Testing"))
from scanners import Form, images_of, save

PEAK_MEMORY = """
import resource, sys
from breastdce import io
io.read_exam(sys.argv[1])
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3))
"""


def against_simpleitk(name):
    folder, phases = real_data.study(name), real_data.phase_files(name)
    theirs = seconds(lambda: [sitk.ReadImage(files) for files in phases])
    print(f"{name}: {seconds(io.read_exam, folder):.2f} s from the folder; SimpleITK, given the lists, {theirs:.2f} s")


def write_long_exam(folder, phases, form, shape=(64, 64)):
    """60 slices, and a phase every 5 s."""
    template, random = images_of(form)[0], np.random.default_rng(0)
    normal = np.cross(*np.reshape(template.tags["ImageOrientationPatient"], (2, 3)))
    images = []
    for phase in range(phases):
        pixels = random.integers(0, 999, shape, np.uint16)
        for k in range(60):
            series = phase if form.layout == "series_per_phase" else 0
            image = template.changed(
                pixels,
                ImagePositionPatient=(2 * k * normal).round(5).tolist(),
                AcquisitionTime=f"10{phase // 12:02}{phase % 12 * 5:02}",
                TemporalPositionIdentifier=phase + 1,
                SOPInstanceUID=f"2.25.1.{phase}.{k}",
                SeriesInstanceUID=f"2.25.2.{series}",
                SeriesNumber=series + 1,
            )
            image.phase = phase
            images.append(image)
    save(folder, images, form)


def growth(form, scratch):
    times = []
    for phases in (4, 40):
        write_long_exam(scratch / "long", phases, form)
        times.append(seconds(io.read_exam, scratch / "long"))
        shutil.rmtree(scratch / "long")
    few, many = times
    print(f"{form.layout}, {form.packing}: 240 images {few:.3f} s, 2400 images {many:.3f} s, {many / few:.1f} times")


def memory(scratch):
    write_long_exam(scratch / "ultrafast", 60, Form(layout="one_series", packing="file_per_volume"), (256, 256))
    peak_mb = float(subprocess.check_output([sys.executable, "-c", PEAK_MEMORY, scratch / "ultrafast"]))
    print(f"60 phases of 256 x 256 x 60, 472 MB: peak memory {peak_mb:.0f} MB")


def main():
    with tempfile.TemporaryDirectory() as name:
        for exam in ("ispy1-1002", "duke-153"):
            against_simpleitk(exam)
        for form in (Form(), Form(layout="one_series"), Form(layout="one_series", packing="file_per_series")):
            growth(form, Path(name))
        memory(Path(name))


if __name__ == "__main__":
    main()
