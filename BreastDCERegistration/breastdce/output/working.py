"""What a job and a later measurement share."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from breastdce._runtime.paths import PathLike, user_path
from breastdce._runtime.threads import serial_blas
from breastdce.errors import InputError
from breastdce.output.folder import staged


class Clock:
    def __init__(self) -> None:
        self._start = time.perf_counter()
        self._stages: dict[str, float] = {}

    @contextmanager
    def timing(self, stage: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self._stages[stage] = round(time.perf_counter() - start, 2)

    def seconds(self) -> dict[str, float]:
        return self._stages | {"total": round(time.perf_counter() - self._start, 2)}


@contextmanager
def working_in(folder: PathLike, **how: Any) -> Iterator[Path]:
    """`how` is as for `staged`."""
    try:
        with (
            serial_blas(),
            staged(user_path(folder), **how) as staging,
        ):
            yield staging
    except MemoryError:
        raise InputError("This exam does not fit in memory. Close other programs, or use a larger machine.") from None
