"""Compiling the kernels, which happens once after installing."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

from numba.core import event

from breastdce.analysis import analyse
from breastdce.correction import correct
from breastdce.phantom import make_phantom
from breastdce.progress import Progress, ProgressCallback
from breastdce.settings import METHODS, Settings


def compile_all(progress: ProgressCallback | None = None) -> None:
    """Compile and cache every kernel now, by correcting a tiny exam with each method, so that no later run waits."""
    exam = make_phantom(shape=(16, 32, 32), spacing_mm=(5.0, 5.0, 5.0), phases=3, motion_mm=5.0).exam
    for done, method in enumerate(METHODS):
        Progress(progress)(done / len(METHODS), f"Compiling {method}")
        analyse(correct(exam, settings=replace(Settings(), method=method)))
    Progress(progress)(1.0, "Compiled")


def on_first_compile(notify: Callable[[], object]) -> AbstractContextManager[Any]:
    """Within the block, call `notify` once if a kernel is not in the cache and has to be compiled."""
    return event.install_listener("numba:compile", _FirstCompile(notify))


class _FirstCompile(event.Listener):
    def __init__(self, notify: Callable[[], object]) -> None:
        self._waiting = [notify]

    def on_start(self, event: event.Event) -> None:
        while self._waiting:
            self._waiting.pop()()

    def on_end(self, event: event.Event) -> None:
        """Nothing is said when a kernel is ready."""
