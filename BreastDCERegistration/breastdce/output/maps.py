"""maps/, masks/ and tables/."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import wait
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from breastdce._runtime.process import make_room_for
from breastdce._runtime.threads import background
from breastdce.analysis import Analysis, tables
from breastdce.analysis.images import Maps
from breastdce.correction.result import Correction
from breastdce.io.volumes.nifti import write_nifti, write_slices
from breastdce.output import layout
from breastdce.progress import Progress
from breastdce.tables import write_csv

# Further digits are noise, and would be most of the file. Rounded down, a value passes a threshold as it did before.
STEPS = {"percent_enhancement": 2**-4, "volume_change": 2**-6, "consistency": 2**-8}
LOOK_S = 0.2  # for a wish to cancel


def write_maps(maps: Maps, folder: Path, progress: Progress) -> None:
    """One at a time, so that memory does not grow with the number of phases."""
    (folder / layout.MAPS).mkdir(exist_ok=True)
    for name, grid, slices in maps:
        progress(0)
        make_room_for(grid.voxel_count)
        step = next((step for start, step in STEPS.items() if name.startswith(start)), None)
        rounded = (np.floor(each / step) * step if step else each for each in slices)
        write_slices(rounded, grid, folder / layout.MAPS / f"{name}.nii.gz")
        del slices


@contextmanager
def writing_meanwhile(
    folder: Path, progress: Progress, *, in_turn: bool
) -> Iterator[tuple[Callable[[Maps], None], Callable[[], None]]]:
    """Yields `write`, which leaves maps to a background thread, and `finish`, which shares what is left with it.

    With `in_turn`, which saves memory, all are left to `finish`.
    """
    waiting, is_over, begun = deque[Maps](), threading.Event(), []

    def write_next(progress: Progress) -> None:
        try:
            maps = waiting.popleft()
        except IndexError:  # the other thread was first
            return
        write_maps(maps, folder, progress)

    def write(maps: Maps) -> None:
        waiting.append(maps)
        if not in_turn:
            begun.append(start(write_next, Progress(lambda *_: not is_over.is_set())))

    def finish() -> None:
        while waiting:
            write_next(progress)
        while wait(begun, LOOK_S).not_done:
            progress(0)

    with background() as start, ExitStack() as undo:
        undo.callback(is_over.set)
        yield write, finish


def write_masks(images: Iterable[tuple[str, sitk.Image]], folder: Path) -> None:
    for name, image in images:
        (folder / layout.MASKS).mkdir(exist_ok=True)
        write_nifti(image, folder / layout.MASKS / f"{name}.nii.gz")


def write_tables(correction: Correction, analysis: Analysis, folder: Path) -> None:
    (folder / layout.TABLES).mkdir()
    for name, columns, rows in tables(correction, analysis):
        write_csv(folder / layout.TABLES / f"{name}.csv", rows, columns)
