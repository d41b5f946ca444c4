"""What the reading layout shows, and its keys."""

from functools import partial
from typing import Any

import qt
from slicer.i18n import tr as _

from BreastDCERegistrationLib.Panel import Controls
from BreastDCERegistrationLib.Panel.State import State
from BreastDCERegistrationLib.Views.Reading import OVERLAYS
from BreastDCERegistrationLib.Worker.Messages import EARLIER

KEYS = {",": {"phases": -1}, ".": {"phases": 1}, "P": {"lesions": -1}, "N": {"lesions": 1}, "O": {"overlays": 1}}
BESIDES = {"none": _("Nothing"), "phase": _("The phase"), EARLIER: _("Earlier visit")}


class ReadSection:
    def __init__(self, state: State, panel: Any) -> None:
        """The keys work while the `panel` is visible."""
        self.state, self.ui = state, state.ui
        ui = self.ui
        ui.phaseBox.connect("activated(int)", lambda row: state.read(phase=row + 1))
        ui.overlayBox.connect("activated(int)", lambda: state.read(overlay=Controls.chosen(ui.overlayBox)))
        ui.besideBox.connect("activated(int)", lambda: state.read(beside=Controls.chosen(ui.besideBox)))
        self._shortcuts = [qt.QShortcut(qt.QKeySequence(key), panel) for key in KEYS]
        for shortcut, steps in zip(self._shortcuts, KEYS.values(), strict=True):
            shortcut.connect("activated()", partial(self.onKey, steps))

    def refresh(self) -> None:
        reading = self.state.reading
        for shortcut in self._shortcuts:
            shortcut.enabled = bool(reading and reading.isOnScreen())
        if reading:
            ui = self.ui
            Controls.fillList(ui.phaseBox, {str(n): str(n) for n in reading.outputs.phases[1:]}, str(reading.phase))
            Controls.fillList(ui.overlayBox, {key: OVERLAYS[key] for key in reading.overlays}, reading.overlay)
            titles = {key: BESIDES.get(key, key.upper().replace("_", " ")) for key in reading.besides}
            Controls.fillList(ui.besideBox, titles, reading.beside)

    def onKey(self, steps: dict[str, int]) -> None:
        if reading := self.state.reading:
            with Controls.reporting(self.ui.reviewLabel):
                reading.step(**steps)
            self.state.refreshSoon()
