"""Time and peak memory of the `breastdce` command, each run in a process of its own (Linux and macOS).

    python benchmarks/command_line.py [start] [small] [real] [large] [long] [--beside CHECKOUT]

`real` needs BREASTDCE_DATA. The long series repeats five moved phantom phases, to and fro, after a pre-contrast one.
`--beside` runs another checkout of this project on the real exams too, in turn with this one.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import real_data

LONG_SHAPE, LARGE = (60, 256, 256), (896, 896, 240)


def measure(label, *words, out=None, **variables):
    command = [sys.executable, "-m", "breastdce", *map(str, words), *(["-o", str(out), "--overwrite"] if out else [])]
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, env=os.environ | variables)
    _, status, usage = os.wait4(process.pid, 0)
    wall_s, process.returncode = time.perf_counter() - start, os.waitstatus_to_exitcode(status)
    peak_gb = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    line = f"{label:22} {wall_s:7.2f} s  CPU {usage.ru_utime + usage.ru_stime:7.2f} s  peak {peak_gb:.2f} GB"
    if out and process.returncode in (0, 3):
        written_gb = sum(path.stat().st_size for path in out.rglob("*")) / 1e9
        line += f"  wrote {written_gb:.2f} GB  {json.loads((out / 'summary.json').read_text())['seconds']}"
    print(line + f"  EXIT CODE {process.returncode}" * bool(process.returncode), flush=True)


def start(scratch, _):
    measure("--help", "--help")
    measure("compile, empty cache", "compile", NUMBA_CACHE_DIR=str(scratch / "cache"))
    measure("compile, full cache", "compile", NUMBA_CACHE_DIR=str(scratch / "cache"))
    measure("demo", "demo", out=scratch / "out", NUMBA_CACHE_DIR=str(scratch / "cache"))


def write_small_exams(folder):
    from breastdce.io import write_nifti
    from breastdce.phantom import TINY, make_phantom

    for name, design in {"one slice": {"shape": (1, 112, 192)}, "30 tiny phases": TINY | {"phases": 30}}.items():
        (folder / name).mkdir()
        for index, image in enumerate(make_phantom(**design).exam.phases):
            write_nifti(image, folder / name / f"phase_{index}.nii")


def small(scratch, _):
    with ProcessPoolExecutor(1) as apart:
        apart.submit(write_small_exams, scratch).result()
    for exam in sorted(scratch.iterdir()):
        measure(exam.name, "correct", exam, out=scratch / "out")


def real(scratch, arguments):
    for name in [*real_data.folders("exams")] * (3 if arguments.beside else 1):
        measure(name, "correct", real_data.study(name), out=scratch / "out")
        shutil.rmtree(scratch / "out")
        if arguments.beside:
            other = str(arguments.beside / "BreastDCERegistration")
            measure("  beside it", "correct", real_data.study(name), out=scratch / "out", PYTHONPATH=other)
            shutil.rmtree(scratch / "out")


def write_large_exam(folder):
    import SimpleITK as sitk

    from breastdce.io import read_exam, write_nifti

    for index, image in enumerate(read_exam(real_data.study("duke-153")).phases):
        spacing = [step * old / new for step, old, new in zip(image.GetSpacing(), image.GetSize(), LARGE, strict=True)]
        place = image.GetOrigin(), spacing, image.GetDirection()
        write_nifti(sitk.Resample(image, LARGE, sitk.Transform(), sitk.sitkLinear, *place), folder / f"dce_{index}.nii")


def large(scratch, _):
    with ProcessPoolExecutor(1) as apart:
        apart.submit(write_large_exam, scratch).result()
    measure("896 x 896 x 240 x 3", "correct", *sorted(scratch.iterdir()), out=scratch / "out")


def write_long_series(folder, count, pixel_type):
    import SimpleITK as sitk

    from breastdce.io import write_nifti
    from breastdce.phantom import make_phantom

    phantom = make_phantom(shape=LONG_SHAPE, spacing_mm=(2.0, 0.8, 0.8), plane="sagittal", phases=6)
    paths = [folder / f"phase_{index:03}.nii" for index in range(count)]
    for index, path in enumerate(paths):
        image = phantom.exam.phases[index and 5 - abs((index - 1) % 8 - 4)]
        write_nifti(phantom.grid.image(sitk.GetArrayFromImage(image).astype(pixel_type)), path)
    return paths


def long(scratch, arguments):
    with ProcessPoolExecutor(1) as apart:  # a child starts with its parent's peak memory, so the parent stays small
        paths = apart.submit(write_long_series, scratch, max(arguments.phases), arguments.pixel_type).result()
    for count in arguments.phases:
        measure(f"{count} phases, {arguments.pixel_type}", "correct", *paths[:count], out=scratch / "out")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (start, small, real, large, long)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=list(parts), help="any of " + ", ".join(parts))
    parser.add_argument("--phases", type=int, nargs="+", default=[15, 30, 60])
    parser.add_argument("--pixel-type", default="int16")
    parser.add_argument("--beside", type=Path)
    arguments = parser.parse_args()
    subprocess.run([sys.executable, "-m", "breastdce", "compile"], check=True, stdout=subprocess.DEVNULL)
    for name in arguments.parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](Path(folder), arguments)
