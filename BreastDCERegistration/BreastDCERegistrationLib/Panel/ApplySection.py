"""The method and its settings, Apply, and installing the engine."""

from typing import Any

import qt
from slicer.i18n import tr as _

from breastdce import Settings
from breastdce.facade import PAPERS
from BreastDCERegistrationLib.Panel import Controls
from BreastDCERegistrationLib.Panel.SettingsForm import SettingsForm
from BreastDCERegistrationLib.Panel.State import State

METHOD_NAMES = {
    "combined": _("Standard: keeps a lesion's size"),
    "bayesian": _("For research: Hayton 1999"),
    "deenhance": _("For research: Zheng 2007"),
}


class ApplySection:
    def __init__(self, state: State) -> None:
        self.state, self.ui, self._reason = state, state.ui, ""
        ui = self.ui
        self._form = SettingsForm(ui.settingsBox, Settings(), self.onSetting)
        ui.methodBox.connect("activated(int)", lambda: self.onSetting("method", Controls.chosen(ui.methodBox)))
        ui.defaultsButton.connect("clicked()", lambda: self.onPreset(Settings))
        ui.paperButton.connect("clicked()", lambda: self.onPreset(Settings.paper))
        Controls.onPicked(ui.regionSelector, self.onRegion)
        Controls.onPicked(ui.outlineSelector, self.onOutline)
        ui.regionSegmentBox.connect("activated(int)", self.onRegion)
        ui.applyButton.connect("clicked()", self.onApply)
        ui.installButton.connect("clicked()", lambda: self.install(None))
        ui.installOfflineButton.connect("clicked()", self.onInstallOffline)
        self.clear()

    def clear(self) -> None:
        self._reason = ""
        Controls.say(self.ui.statusLabel, "")

    def refresh(self, reason: str) -> None:
        """`reason` is why the exam cannot be corrected, or ""."""
        ui, parameters, busy = self.ui, self.state.parameters, self.state.runner.busy
        settings = parameters.settings
        Controls.fillList(ui.methodBox, METHOD_NAMES, settings.method)
        self._form.show(settings, settings.method)
        ui.installBox.visible = not self.state.installed
        ui.paperButton.visible = settings.method in PAPERS
        with Controls.silenced(ui.regionSelector):
            ui.regionSelector.setCurrentNode(parameters.region)
        with Controls.silenced(ui.outlineSelector):
            ui.outlineSelector.setCurrentNode(parameters.outline)
        Controls.fillSegments(ui.regionSegmentBox, parameters.region, parameters.regionSegment)
        if reason != self._reason and not busy:
            self._reason = reason
            Controls.say(ui.statusLabel, reason)
        ui.applyButton.enabled = not reason and not busy

    def onSetting(self, name: str, value: Any) -> None:
        settings = self.state.parameters.settings
        if name == "method" and settings.method in PAPERS and settings == Settings.paper(settings.method):
            settings = Settings()  # one paper's 2D is not meant for another method
        self.state.parameters.settings = settings.changed({name: value})

    def onPreset(self, preset: Any) -> None:
        self.state.parameters.settings = preset(method=self.state.parameters.settings.method)

    def onRegion(self) -> None:
        self.state.parameters.region = self.ui.regionSelector.currentNode()
        self.state.parameters.regionSegment = Controls.chosen(self.ui.regionSegmentBox)

    def onOutline(self) -> None:
        self.state.parameters.outline = self.ui.outlineSelector.currentNode()

    def onApply(self) -> None:
        logic, chosen, segment = self.state.logic, self.state.parameters, Controls.chosen(self.ui.regionSegmentBox)
        if logic.missingDependencies():
            self.install(None, thenApply=True)
            return
        with Controls.reporting(self.ui.statusLabel):
            steps = logic.processing(chosen.inputs(), chosen.settings, chosen.region, segment, chosen.outline)
            self.state.run(steps, self.ui.statusLabel, self.state.begin)

    def onInstallOffline(self) -> None:
        if wheels := qt.QFileDialog.getExistingDirectory(self.ui.installBox, _("Choose the folder of wheel files")):
            self.install(wheels)

    def install(self, wheels: str | None, thenApply: bool = False) -> None:
        def onInstalled(result: None) -> None:
            self.state.installed = not self.state.logic.missingDependencies()
            self.state.refresh()
            if thenApply and self.state.installed:
                self.onApply()

        if wheels or self.state.logic.confirmInstallation():
            self.state.run(self.state.logic.installing(wheels), self.ui.statusLabel, onInstalled)
