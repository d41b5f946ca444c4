"""Registering the phases of one exam in turn."""

from __future__ import annotations

from breastdce.image.pyramid import Pyramid
from breastdce.progress import Progress
from breastdce.registration.combined import recipe as combined
from breastdce.registration.method import Estimate, method_of
from breastdce.settings import Settings
from breastdce.transform.bspline import SplineField


class Series:
    """Registers phases that lead away from the reference, each starting from its neighbour's motion where it can.

    Every phase is compared with the reference itself, so error does not build up along the series. The two
    published methods take each pair on its own, as their papers do.
    """

    def __init__(self, reference: Pyramid, settings: Settings) -> None:
        self._reference, self._settings = reference, settings
        self._starts: tuple[SplineField, SplineField] | None = None

    @property
    def has_start(self) -> bool:
        return self._starts is not None

    def register(self, phase: Pyramid, progress: Progress, *, afresh: bool = False) -> tuple[Estimate, Estimate]:
        """The motion from the reference to the phase, and back. Neither is ever started from the other."""
        reference, settings = self._reference, self._settings
        there, back = progress.part(0, 0.75, "registering"), progress.part(0.75, 1, "checking")
        if self._starts is None or afresh:
            estimate = method_of(settings)
            return estimate(reference, phase, settings, there), estimate(phase, reference, settings, back, rough=True)
        return (
            combined.follow(self._starts[0], reference, phase, settings, there),
            combined.follow(self._starts[1], phase, reference, settings, back, rough=True),
        )

    def go_on_from(self, forward: Estimate, backward: Estimate) -> None:
        """Start the next phase from a registration that can be trusted."""
        if self._settings.series_aware and self._settings.method == "combined":
            self._starts = forward.motion, backward.motion
