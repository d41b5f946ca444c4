"""What the left and the right view hold, for each entry of the panel's Show list."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from slicer.i18n import tr as _

from breastdce.facade import SettingsError
from breastdce.views import View
from BreastDCERegistrationLib.Scene import Maps
from BreastDCERegistrationLib.Scene.Outputs import Outputs
from BreastDCERegistrationLib.Worker.Messages import AFTER, BEFORE


class Layers(NamedTuple):
    background: Any
    foreground: Any = None
    labels: Any = None


class Look(NamedTuple):
    outputs: Outputs
    phase: int
    view: View
    splitCentreLps: np.ndarray | None

    def image(self, side: str, foreground: Any = None) -> Layers:
        return Layers(self.outputs.need(f"{side}{self.phase}"), foreground, self.noData(side))

    def noData(self, side: str) -> Any:
        return Maps.noData(self.outputs, side, self.phase)


def _subtraction(look: Look, side: str) -> Layers:
    return Layers(Maps.subtraction(look.outputs, side, look.phase), None, look.noData(side))


def _projection(look: Look, side: str) -> Layers:
    volume = Maps.projection(look.outputs, side, look.phase, look.view)
    return Layers(volume, None, look.outputs.get(f"LabelsProjection{side}{look.phase}{look.view}"))


def _split(look: Look, side: str) -> Layers:
    return Layers(Maps.split(look.outputs, side, look.phase, look.view, look.splitCentreLps), None, look.noData(side))


def _besideSubtraction(make: Callable[..., Any]) -> Callable[[Look, str], Layers]:
    """A map of the motion on the right, and the corrected subtraction that it speaks of on the left."""
    return lambda look, side: (
        _subtraction(look, AFTER) if side == BEFORE else look.image(AFTER, make(look.outputs, look.phase))
    )


def _deenhanced(look: Look, side: str) -> Layers:
    if side == BEFORE:
        return look.image(AFTER, Maps.enhancement(look.outputs, look.phase))
    return Layers(look.outputs.get(f"Deenhanced{look.phase}"), None, look.noData(AFTER))


def _kinetic(make: Callable[..., Any]) -> Callable[[Look, str], Layers]:
    return lambda look, side: Layers(
        look.outputs.need(f"{side}{look.phase}"), make(look.outputs, side), Maps.kineticNoData(look.outputs, side)
    )


def _curveTypes(look: Look, side: str) -> Layers:
    return Layers(look.outputs.need(f"{side}{look.phase}"), None, Maps.curveTypes(look.outputs, side))


class Mode(NamedTuple):
    title: str
    layers: Callable[[Look, str], Layers]


MODES = {
    "subtraction": Mode(_("Subtraction"), _subtraction),
    "phase": Mode(_("Phase"), Look.image),
    "projection": Mode(_("Maximum intensity projection"), _projection),
    "quadrants": Mode(_("Split in quadrants (drag the centre)"), _split),
    "checkerboard": Mode(_("Checkerboard"), _split),
    "consistency": Mode(_("Consistency of the motion"), _besideSubtraction(Maps.consistency)),
    "volume change": Mode(_("Volume change"), _besideSubtraction(Maps.volumeChange)),
    "de-enhanced": Mode(_("Enhancement map and de-enhanced phase"), _deenhanced),
    "enhancement": Mode(_("Percent enhancement"), _kinetic(Maps.percentEnhancement)),
    "ser": Mode(_("Signal enhancement ratio"), _kinetic(Maps.signalEnhancementRatio)),
    "curve type": Mode(_("Curve type"), _curveTypes),
}


def available(outputs: Outputs) -> list[str]:
    """The modes that this run has the data for."""
    baseline = outputs.correction.exam.has_baseline
    late = baseline and outputs.analysis.timing.late is not None
    has = {"de-enhanced": bool(outputs.nodes("Deenhanced")), "enhancement": baseline, "ser": late, "curve type": late}
    return [mode for mode in MODES if has.get(mode, True)]


def choose(outputs: Outputs, name: str, value: object, allowed: Sequence[object]) -> None:
    """Keep one choice of what to show in the run's node, if it is given."""
    if value is not None and value not in allowed:
        message = _("Cannot show {value!r}. Choose from: {allowed}.")
        raise SettingsError(message.format(value=value, allowed=", ".join(map(str, allowed))))
    if value is not None:
        outputs.node.SetParameter(name, str(value))
