"""Registering the phases of one exam in turn."""

from breastdce.image.pyramid import Pyramid
from breastdce.progress import Progress
from breastdce.registration.combined.recipe import follow
from breastdce.registration.method import Estimate, backward_motion, method_of
from breastdce.settings import Settings
from breastdce.transform.bspline import SplineField
from breastdce.transform.protocol import Transform


class SeriesRegistration:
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

    def register(self, phase: Pyramid, progress: Progress, *, afresh: bool = False) -> tuple[Estimate, Transform]:
        """The motion from the reference to the phase, and back. Neither is ever started from the other."""
        fixed, settings = self._reference, self._settings
        there, back = progress.part(0, 0.75, "registering"), progress.part(0.75, 1, "checking")
        if self._starts is None or afresh:
            return method_of(settings)(fixed, phase, settings, there), backward_motion(fixed, phase, settings, back)
        return (
            follow(self._starts[0], fixed, phase, settings, there),
            follow(self._starts[1], phase, fixed, settings, back, coarse_only=True).motion,
        )

    def go_on_from(self, forward: Transform, backward: Transform) -> None:
        """Start the next phase from a registration that can be trusted."""
        follows = self._settings.series_aware and self._settings.method == "combined"
        if follows and isinstance(forward, SplineField) and isinstance(backward, SplineField):
            self._starts = forward, backward
