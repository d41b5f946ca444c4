"""How kernels are compiled and run.

numba keeps compiled code beside the source, or in the user's cache folder where that is read-only. Kernels are
serial and are spread over the cores by `threads.in_parallel`: that compiles several times faster than numba's own
parallel loops, and is safe to call from several threads and after a fork.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

import numba
from threadpoolctl import ThreadpoolController

# Reordered sums let loops use vector instructions. NaN and infinity keep their meaning.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz"}


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function on first use, and cache the result on disk."""
    return numba.njit(cache=True, nogil=True, fastmath=_FAST_MATH, error_model="numpy")(function)


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()


def serial_blas() -> AbstractContextManager[Any]:
    """Keep BLAS to the calling thread, so that its threads do not compete with ours."""
    return _libraries().limit(limits=1, user_api="blas")
