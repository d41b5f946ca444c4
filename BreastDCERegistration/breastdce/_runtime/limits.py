"""The largest input that is accepted, and whether a job fits in this computer's memory."""

import math
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from breastdce.errors import InputError

GB = 10**9

MOST_VOXELS_PER_AXIS = 4096
MOST_VOXELS_PER_PHASE = 1024 * 1024 * 512
MOST_PHASES = 1000
MOST_STORED_PHASES = 32_767  # before any are left out
MOST_COMPANION_IMAGES = 100
MOST_FILES = 200_000
MOST_UNPACKED_ZIP_BYTES = 64 * GB
SURELY_FREE_BYTES = GB // 20

CONTROL_GROUP = Path("/sys/fs/cgroup")  # where Linux states a container's share of the memory


def check_grid(shape: Sequence[int]) -> None:
    """Refuse a `[k, j, i]` grid that is empty or too large."""
    size = " x ".join(str(count) for count in reversed(shape))
    if min(shape) < 1:
        raise InputError(f"An image of {size} voxels is empty. Export it again.")
    if max(shape) > MOST_VOXELS_PER_AXIS or math.prod(shape) > MOST_VOXELS_PER_PHASE:
        raise InputError(
            f"An image of {size} voxels is past the limit of {MOST_VOXELS_PER_AXIS} along an axis and "
            f"{MOST_VOXELS_PER_PHASE:,} in a phase. Crop it to the breasts, or export it again if the size is wrong."
        )


def check_phase_count(count: int, most: int = MOST_PHASES) -> None:
    """Refuse an exam with nothing to correct, or with too many phases."""
    if count < 2:
        raise InputError(
            f"The exam has {'only one phase' if count else 'no phases'}, and motion correction needs at least two. "
            "Give the whole study, with the pre-contrast and the post-contrast phases."
        )
    if count > most:
        text = f"The exam has {count} phases, past the limit of {MOST_PHASES}. Split it into shorter ones"
        raise (
            InputError(f"{text}, or leave some out.", drop=None)
            if count <= MOST_STORED_PHASES
            else InputError(f"{text}.")
        )


def check_companions(shapes: Sequence[Sequence[int]]) -> None:
    """Of the other images that are to be aligned with an exam."""
    if len(shapes) > MOST_COMPANION_IMAGES:
        text = f"There are {len(shapes)} images to align, past the limit of {MOST_COMPANION_IMAGES}. Name fewer."
        raise InputError(text, also=None)
    for shape in shapes:
        check_grid(shape)
    check_memory(4 * sum(map(math.prod, shapes)), "Reading the images to align")


def check_file_count(count: int) -> None:
    if count > MOST_FILES:
        raise InputError(f"The input holds more than {MOST_FILES:,} files, the limit. Give the folder of one study.")


def check_zip_size(unpacked_bytes: int) -> None:
    if unpacked_bytes > MOST_UNPACKED_ZIP_BYTES:
        raise InputError(
            f"The zip unpacks to {unpacked_bytes / GB:,.0f} GB, past the limit of {MOST_UNPACKED_ZIP_BYTES // GB} GB. "
            "Give a zip of one study."
        )


def check_memory(needed_bytes: float, job: str) -> None:
    """Refuse a job, named as in "Reading this exam", that needs more memory than is free, swap included."""
    if needed_bytes < SURELY_FREE_BYTES:
        return
    import psutil  # here, because Slicer's own process imports this module and has no psutil

    free_bytes = psutil.virtual_memory().available
    if needed_bytes > free_bytes:
        with suppress(RuntimeError):  # Windows cannot say if its performance counters are switched off
            free_bytes += psutil.swap_memory().free
    share = CONTROL_GROUP / "memory.max"
    if share.exists() and (allowed := share.read_text().strip()).isdecimal():
        free_bytes = min(free_bytes, int(allowed) - psutil.Process().memory_info().rss)
    if needed_bytes > free_bytes:
        raise InputError(
            f"{job} needs about {needed_bytes / GB:.1f} GB of memory, but {free_bytes / GB:.1f} GB is free. "
            "Close other programs, use a computer with more memory, or leave phases out.",
            drop=None,
        )
