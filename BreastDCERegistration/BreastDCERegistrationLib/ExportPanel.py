"""The Export section."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import qt
from slicer.i18n import tr as _

from BreastDCERegistrationLib import Controls

if TYPE_CHECKING:
    from BreastDCERegistrationLib.Widget import BreastDCERegistrationWidget


class ExportPanel:
    def __init__(self, widget: BreastDCERegistrationWidget) -> None:
        self.widget, self.ui = widget, widget.ui
        self.ui.reportButton.connect("clicked()", self.onReport)
        self.ui.tablesButton.connect("clicked()", lambda: self.toNewFolder("tables"))
        self.ui.folderButton.connect("clicked()", lambda: self.toNewFolder("results"))
        self.ui.dicomButton.connect("clicked()", lambda: self.toNewFolder("dicom"))
        Controls.say(self.ui.exportLabel, "")

    def onReport(self) -> None:
        if path := qt.QFileDialog.getSaveFileName(self.widget.parent, _("Save the report"), "report.html", "*.html"):
            page = Path(f"{path}.html")  # not every system's dialog adds the ending
            self._export("report", Path(path) if Path(path).suffix or page.exists() else page)

    def toNewFolder(self, what: str) -> None:
        """Make a new folder inside the one that the user picks, so that nothing is ever replaced."""
        if parent := self._askForFolder(_("Choose where to save")):
            target, number = Path(parent, f"BreastDCE {what}"), 1
            while target.exists():
                number += 1
                target = target.with_name(f"BreastDCE {what} {number}")
            self._export(what, target)

    def _askForFolder(self, caption: str) -> str:
        return qt.QFileDialog.getExistingDirectory(self.widget.parent, caption)

    def _export(self, what: str, target: Path) -> None:
        ui, widget = self.ui, self.widget
        if not widget.review:
            return
        outputs = widget.review.outputs
        options: dict[str, Any] = {
            "identify": ui.identifyCheck.checked,
            "includeUnreliable": ui.unreliableCheck.checked,
        }
        if widget.logic.needsStudy(outputs, what, options["identify"]):
            options["study"] = self._askForFolder(
                _("The scene does not hold the patient's details. Choose the DICOM study of this result")
                if outputs.isFromDicom
                else _("The exam did not come from DICOM. Choose the study to file it under")
            )
            if not options["study"]:
                return
        steps = widget.logic.exporting(outputs, what, target, widget.readingPanel.measurement, **options)
        widget.run(steps, ui.exportLabel, lambda message: Controls.say(ui.exportLabel, message))
