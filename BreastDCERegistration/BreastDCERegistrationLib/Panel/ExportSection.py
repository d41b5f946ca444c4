"""The Export section."""

from pathlib import Path
from typing import Any

import qt
from slicer.i18n import tr as _

from BreastDCERegistrationLib.Panel import Controls
from BreastDCERegistrationLib.Panel.State import State

DESTINATION = (
    "BreastDCERegistration/SendTo"  # in Slicer's settings, since it belongs to the computer and not to a scene
)


class ExportSection:
    def __init__(self, state: State) -> None:
        self.state, self.ui = state, state.ui
        self.ui.reportButton.connect("clicked()", self.onReport)
        self.ui.tablesButton.connect("clicked()", lambda: self.toNewFolder("tables"))
        self.ui.folderButton.connect("clicked()", lambda: self.toNewFolder("results"))
        self.ui.dicomButton.connect("clicked()", lambda: self.toNewFolder("dicom"))
        self.ui.sendButton.connect("clicked()", lambda: self._export("dicom", None))
        self.ui.destinationEdit.text = qt.QSettings().value(DESTINATION) or ""
        self.clear()

    def clear(self) -> None:
        Controls.say(self.ui.exportLabel, "")

    def onReport(self) -> None:
        if path := Controls.askForPage(self.ui.exportSection, "report.html"):
            self._export("report", path)

    def toNewFolder(self, what: str) -> None:
        """Make a new folder inside the one that the user picks, so that nothing is ever replaced."""
        if parent := self._askForFolder(_("Choose where to save")):
            target, number = Path(parent, f"BreastDCE {what}"), 1
            while target.exists():
                number += 1
                target = target.with_name(f"BreastDCE {what} {number}")
            self._export(what, target)

    def _askForFolder(self, caption: str) -> str:
        return qt.QFileDialog.getExistingDirectory(self.ui.exportSection, caption)

    def _export(self, what: str, target: Path | None) -> None:
        """With no `target`, it is sent."""
        ui, state = self.ui, self.state
        if not state.review:
            return
        outputs = state.review.outputs
        options: dict[str, Any] = {
            "identify": ui.identifyCheck.checked,
            "includeUnreliable": ui.unreliableCheck.checked,
        }
        if state.logic.needsStudy(outputs, what, options["identify"]):
            options["study"] = self._askForFolder(
                _("The scene does not hold the patient's details. Choose the DICOM study of this result")
                if outputs.isFromDicom
                else _("The exam did not come from DICOM. Choose the study that it was converted from")
            )
            if not options["study"]:
                return
        if target:
            steps = state.logic.exporting(outputs, what, target, state.measurement, **options)
        else:
            qt.QSettings().setValue(DESTINATION, ui.destinationEdit.text)
            steps = state.logic.sending(outputs, ui.destinationEdit.text, state.measurement, **options)
        state.run(steps, ui.exportLabel, lambda message: Controls.say(ui.exportLabel, message))
