"""Tuning how the process gets its memory."""

import atexit
import ctypes
import gc
import platform
from collections.abc import Iterator
from contextlib import contextmanager

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -3, -8  # of malloc.h
LARGEST_REUSED_BYTES, MOST_KEPT_BYTES = 160 << 20, 1 << 30
MANY_VOXELS = 100_000_000  # in a phase. With more, memory is dearer than time.


@contextmanager
def loading_for_one_job() -> Iterator[None]:
    """Have freed arrays reused, since fresh pages cost a sixth of a job. The block imports the engine.

    This is for a process that does one job and then ends. No library call may do it, since it lasts.
    """
    if _has_glibc():
        for option, value in (
            (M_ARENA_MAX, 1),
            (M_MMAP_THRESHOLD, LARGEST_REUSED_BYTES),
            (M_TRIM_THRESHOLD, MOST_KEPT_BYTES),
        ):
            ctypes.CDLL(None).mallopt(option, value)
    atexit.register(gc.freeze)
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()  # or each full collection would go through all that was imported
        gc.enable()


def make_room_for(voxel_count: int) -> None:
    """Before arrays too large to reuse what has been freed, give that back to the system."""
    if voxel_count > MANY_VOXELS and _has_glibc():
        ctypes.CDLL(None).malloc_trim(0)


def _has_glibc() -> bool:
    return platform.libc_ver()[0] == "glibc"
