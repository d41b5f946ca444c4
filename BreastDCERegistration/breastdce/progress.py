"""Reporting progress, and stopping on request."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

from breastdce.errors import Cancelled

ProgressCallback = Callable[[float, str], object]
"""Takes the fraction done and what is being done. Returning `False` cancels the job."""


@dataclass(frozen=True)
class Progress:
    """A stage's share of the whole job. It is a `ProgressCallback` itself, so it can be handed on."""

    callback: ProgressCallback | None = None
    start: float = 0.0
    end: float = 1.0
    label: str = ""

    def __call__(self, fraction: float, message: str = "") -> None:
        """Report the fraction of this stage that is done. Raises `Cancelled` if the caller wants to stop."""
        answer = self.callback and self.callback(self._overall(fraction), self._labelled(message))
        if getattr(answer, "tolist", lambda: answer)() is False:  # numpy's False too, but no 0 that a write returns
            raise Cancelled("Cancelled.")

    def part(self, start: float, end: float, label: str = "") -> Progress:
        """The share of a sub-stage that runs from fraction `start` to `end` of this one."""
        return Progress(self.callback, self._overall(start), self._overall(end), self._labelled(label))

    def parts(self, works: Sequence[float]) -> list[Progress]:
        """The shares of sub-stages that run in turn, each in proportion to its work."""
        ends = list(accumulate(works, initial=0))
        return [self.part(start / ends[-1], end / ends[-1]) for start, end in pairwise(ends)]

    def _overall(self, fraction: float) -> float:
        return self.start + fraction * (self.end - self.start)

    def _labelled(self, message: str) -> str:
        return ": ".join(text for text in (self.label, message) if text)
