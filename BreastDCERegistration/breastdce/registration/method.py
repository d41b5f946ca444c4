"""What the methods have in common. Each recipe has one function, `estimate`, of the type `Method`."""

from dataclasses import dataclass
from importlib import import_module
from typing import Protocol

from breastdce.image.map import Map
from breastdce.image.pyramid import Pyramid
from breastdce.progress import Progress
from breastdce.settings import Settings
from breastdce.transform.protocol import Transform


@dataclass(frozen=True, eq=False)
class Estimate:
    motion: Transform
    enhancement: Map | None = None  # moving over fixed, less one, where the method estimates it


class Method(Protocol):
    def __call__(
        self, fixed: Pyramid, moving: Pyramid, settings: Settings, progress: Progress, *, coarse_only: bool = False
    ) -> Estimate:
        """Find the motion from `fixed` to `moving`, either of which may be the more enhanced."""


def method_of(settings: Settings) -> Method:
    """Imported on demand, so that each method loads its own kernels only."""
    return import_module(f"breastdce.registration.{settings.method}.recipe").estimate


def backward_motion(fixed: Pyramid, moving: Pyramid, settings: Settings, progress: Progress) -> Transform:
    """The backward registration of every consistency figure: the roles swapped, and the finest stage left out."""
    return method_of(settings)(moving, fixed, settings, progress, coarse_only=True).motion
