"""How kernels are compiled.

numba keeps compiled code beside the source, or in the user's cache folder where that is read-only. Kernels are
serial and are spread over the cores by `threads.in_parallel`: that compiles several times faster than numba's own
parallel loops, and is safe to call from several threads and after a fork.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba

# Reordered sums let loops use vector instructions. NaN and infinity keep their meaning.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz"}


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function on first use, and cache the result on disk if there is a place for it."""
    compiled = numba.njit(nogil=True, fastmath=_FAST_MATH, error_model="numpy")(function)
    with suppress(RuntimeError):  # no folder can be written to
        compiled.enable_caching()
    return compiled


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """A part of the kernels in the same file, for which a call would cost more than its work."""
    return numba.njit(fastmath=_FAST_MATH, error_model="numpy", forceinline=True)(function)
