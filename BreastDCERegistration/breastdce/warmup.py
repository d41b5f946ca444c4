"""Compiling the kernels, which happens once after installing. numba and the engine are imported only when needed."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache
from importlib import import_module
from typing import Any

from breastdce.progress import Progress, ProgressCallback
from breastdce.settings import METHODS

COMPILING = "Compiling for this machine. This takes up to half a minute, and happens only once after installing."


def compile_all(progress: ProgressCallback | None = None) -> None:
    """Compile and cache every kernel now, so that no later run waits. `progress` is as for `register`."""
    from breastdce.analysis import analyse
    from breastdce.correction.whole_exam import correct
    from breastdce.phantom import TINY, make_phantom

    exam = make_phantom(**TINY, phases=3).exam
    for done, method in enumerate(METHODS):
        Progress(progress)(done / len(METHODS), f"Compiling {method}")
        analyse(correct(exam, method))
    Progress(progress)(1.0, "Compiled")


def load_the_rest() -> None:
    """What a job would load only after reading: numba's compiler, with its first kernel, and the last libraries."""
    import numpy as np

    from breastdce.image.separable import Separable

    Separable([np.ones((1, 1))] * 3)
    for name in ("breastdce.analysis.measurement", "nibabel"):
        import_module(name)


def on_first_compile(notify: Callable[[], object]) -> AbstractContextManager[Any]:
    """Within the block, call `notify` once if a kernel is not in the cache and has to be compiled."""
    from numba.core.event import Listener, install_listener

    once = cache(notify)

    class FirstCompile(Listener):
        def on_start(self, event: object) -> None:
            once()

        def on_end(self, event: object) -> None:
            """Nothing is said when a kernel is ready."""

    return install_listener("numba:compile", FirstCompile())
