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
        self.ui.dicomButton.connect("clicked()", self.onDicom)
        Controls.say(self.ui.exportLabel, "")

    def onReport(self) -> None:
        if path := qt.QFileDialog.getSaveFileName(self.widget.parent, _("Save the report"), "report.html", "*.html"):
            page = Path(f"{path}.html")  # not every system's dialog adds the ending
            self._export("report", Path(path) if Path(path).suffix or page.exists() else page)

    def onDicom(self) -> None:
        if self.widget.review and self.widget.review.outputs.isFromDicom:
            self.toNewFolder("dicom")
        elif study := self._askForFolder(_("The exam did not come from DICOM. Choose the study to file it under")):
            self.toNewFolder("dicom", study=study)

    def toNewFolder(self, what: str, **options: Any) -> None:
        """Make a new folder inside the one that the user picks, so that nothing is ever replaced."""
        if parent := self._askForFolder(_("Choose where to save")):
            target, number = Path(parent, f"BreastDCE {what}"), 1
            while target.exists():
                number += 1
                target = target.with_name(f"BreastDCE {what} {number}")
            self._export(what, target, **options)

    def _askForFolder(self, caption: str) -> str:
        return qt.QFileDialog.getExistingDirectory(self.widget.parent, caption)

    def _export(self, what: str, target: Path, **options: Any) -> None:
        ui, widget = self.ui, self.widget
        if widget.review:
            options |= {"identify": ui.identifyCheck.checked, "includeUnreliable": ui.unreliableCheck.checked}
            steps = widget.logic.exporting(
                widget.review.outputs, what, target, widget.readingPanel.measurement, **options
            )
            widget.run(steps, ui.exportLabel, lambda message: Controls.say(ui.exportLabel, message))
