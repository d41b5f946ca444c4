"""What the panel's sections share."""

from collections.abc import Callable
from typing import Any

import slicer
from slicer.i18n import tr as _

from BreastDCERegistrationLib import Session
from BreastDCERegistrationLib.Logic import BreastDCERegistrationLogic
from BreastDCERegistrationLib.Panel import Controls
from BreastDCERegistrationLib.Scene.Measure import Measurement
from BreastDCERegistrationLib.Scene.Parameters import Parameters
from BreastDCERegistrationLib.Views import Layouts
from BreastDCERegistrationLib.Views.Reading import Reading
from BreastDCERegistrationLib.Views.Review import Review
from BreastDCERegistrationLib.Worker.Tasks import Runner, Status, Steps


class State:
    def __init__(self, ui: Any, refresh: Callable[[], None]) -> None:
        """`refresh` makes every control say what the parameter node and the scene hold."""
        self.ui, self.refresh, self.logic = ui, refresh, BreastDCERegistrationLogic()
        self.installed = not self.logic.missingDependencies()
        self.review: Review | None = None
        self.reading: Reading | None = None
        self.measurement: Measurement | None = None
        self.runner = Runner(self._onStatus, lambda error: Controls.sayError(self._taskLabel, error))
        ui.cancelButton.connect("clicked()", self._onCancel)
        ui.progressBox.visible = False

    @property
    def parameters(self) -> Parameters:
        return self.logic.parameters

    @property
    def views(self) -> list[Review | Reading]:
        return [each for each in (self.review, self.reading) if each is not None]

    def refreshSoon(self, *event: object) -> None:
        Session.current().lookSoon()

    def check(self, **choices: Any) -> None:
        """Bring up the chosen result before and after correction, as `Review.show` does."""
        self._bringUp(choices, isChecking=True)

    def read(self, **choices: Any) -> None:
        """Bring it up as `Reading.show` does."""
        self._bringUp(choices, isChecking=False)

    def show(self) -> None:
        """In the kind of layout that is in use."""
        (self.check if Layouts.isShown(Layouts.CHECKING) else self.read)()

    def begin(self, outputs: Any) -> None:
        """A new result is read, unless its correction has to be checked first."""
        self.ui.examSection.collapsed = self.ui.advancedSection.collapsed = True
        (self.check if outputs.unreliable(outputs.phases) else self.read)()
        self.refresh()

    def _bringUp(self, choices: dict[str, Any], isChecking: bool) -> None:
        Controls.say(self.ui.reviewLabel, "")
        if self.parameters.run is not (self.review and self.review.outputs.node):
            self.refresh()
        if slicer.app.layoutManager() and (views := self.review if isChecking else self.reading):
            if not Layouts.isShown(Layouts.CHECKING if isChecking else Layouts.READING):
                self.ui.reviewSection.collapsed = not isChecking
            with Controls.reporting(self.ui.reviewLabel):
                views.show(**choices)
        self.refreshSoon()

    def run(self, steps: Steps[Any], label: Any, onDone: Callable[[Any], None]) -> None:
        """Start a task. Its progress, and any refusal, appear in `label`."""
        self._taskLabel = label
        self.runner.start(steps, onDone)
        self.refresh()

    def _onStatus(self, status: Status | None) -> None:
        self.ui.progressBox.visible = status is not None
        Controls.say(self._taskLabel, status.message if status else "")
        if status:
            self.ui.progressBar.value = round(100 * status.fraction)
        else:
            self.refreshSoon()

    def _onCancel(self) -> None:
        self.runner.cancel()
        Controls.say(self._taskLabel, _("Cancelled. Nothing was changed."))
