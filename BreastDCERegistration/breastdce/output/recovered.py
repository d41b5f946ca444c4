"""The phases as acquired, as far as a result folder holds them in its subtractions."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

from breastdce.analysis.phases import FEW_PHASES, values_of
from breastdce.correction.result import Correction
from breastdce.correction.verdict import phase_name
from breastdce.output.layout import MAPS
from breastdce.output.reader import PhaseFiles


class RecoveredPhases(Sequence[sitk.Image]):
    """A phase that cannot be recovered has no data."""

    def __init__(self, correction: Correction, folder: Path) -> None:
        self._correction, self._maps, self._phase = correction, folder / MAPS, lru_cache(maxsize=1)(self._recovered)
        self._first = lru_cache(maxsize=1)(self._first_phase)
        self._ahead: list[Future[sitk.Image]] = []

    @contextmanager
    def reading_ahead(self) -> Iterator[None]:
        """Those of a short series, on another thread."""
        with ThreadPoolExecutor(1) as pool:
            self._ahead = [pool.submit(self._phase, index) for index in range(len(self) * (len(self) <= FEW_PHASES))]
            yield

    def __len__(self) -> int:
        return len(self._correction.phases)

    def __getitem__(self, index: Any) -> Any:
        return self._ahead[index].result() if self._ahead else self._phase(range(len(self))[index])

    @property
    def missing(self) -> list[int]:
        moved = [index for index, phase in enumerate(self._correction.phases) if not phase.motion.is_identity]
        has_first = 0 not in moved or self._file(self._correction.settings.reference)
        return [index for index in moved if not (has_first and (index == 0 or self._file(index)))]

    def _recovered(self, index: int) -> sitk.Image:
        grid = self._correction.grid
        if index in self.missing:
            return grid.image(np.full(grid.shape, np.nan, np.float32))
        if self._correction.phases[index].motion.is_identity:
            return self._correction.exam.phases[index]
        return grid.image(self._first() + self._subtraction(index) if index else self._first())

    def _first_phase(self) -> np.ndarray:
        index = 0 if self._correction.phases[0].motion.is_identity else self._correction.settings.reference
        values = values_of(self._correction.exam.phases[index])
        return values - self._subtraction(index) if index else values

    def _subtraction(self, index: int) -> np.ndarray:
        files = PhaseFiles([*self._file(index), *self._file(index, "no_data")], self._correction.grid)
        values, *gaps = map(values_of, files)
        return np.where(gaps[0], np.float32("nan"), values) if gaps else values

    def _file(self, index: int, kind: str = "subtraction") -> list[Path]:
        return list(self._maps.glob(f"{kind}_{phase_name(index, len(self), '_before')}.nii*"))[:1]
