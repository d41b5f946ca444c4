"""The registration methods. Each module has one function, `estimate`, of the type `Method`."""

from __future__ import annotations

from dataclasses import dataclass
from importlib import import_module
from typing import Protocol

from breastdce.image.map import Map
from breastdce.image.pyramid import Pyramid
from breastdce.progress import Progress
from breastdce.settings import Settings
from breastdce.transform.bspline import SplineField


@dataclass(frozen=True, eq=False)
class Estimate:
    motion: SplineField
    enhancement: Map | None = None  # moving over fixed, less one, where the method estimates it


class Method(Protocol):
    def __call__(
        self, fixed: Pyramid, moving: Pyramid, settings: Settings, progress: Progress, *, rough: bool = False
    ) -> Estimate:
        """Find the motion from `fixed` to `moving`, either of which may be the more enhanced.

        `rough` trades accuracy for time; the backward registration of the consistency check asks for it.
        """


def method_of(settings: Settings) -> Method:
    """Imported on demand, so that each method loads its own kernels only."""
    return import_module(f"breastdce.registration.{settings.method}.recipe").estimate
