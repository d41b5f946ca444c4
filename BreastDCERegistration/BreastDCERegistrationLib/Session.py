"""What goes on for as long as Slicer runs, whichever module is open. It imports the engine only when it has to."""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from typing import Any

import qt
import slicer

from BreastDCERegistrationLib import Layouts
from BreastDCERegistrationLib.Banners import LAST, Banners
from BreastDCERegistrationLib.Framing import Framing

MODULE = "BreastDCERegistration"
SETTLE_MS = 30  # a burst of changes to the scene costs one look


class Session:
    def __init__(self) -> None:
        self.listeners: list[Callable[[], None]] = []  # called after each look at the scene
        self._timer = qt.QTimer()
        self._timer.setSingleShot(True)
        self._timer.interval = SETTLE_MS
        self._timer.connect("timeout()", self.look)
        self._beforeImport = 0
        scene = slicer.mrmlScene
        for event in (scene.NodeAddedEvent, scene.NodeRemovedEvent, scene.EndBatchProcessEvent):
            scene.AddObserver(event, self.lookSoon)
        scene.AddObserver(scene.StartImportEvent, self._onImporting)
        scene.AddObserver(scene.EndImportEvent, self._onImported, LAST)
        scene.AddObserver(scene.EndCloseEvent, self._onClosed, LAST)
        slicer.app.moduleManager().connect("moduleAboutToBeUnloaded(QString)", self._onUnloading)

    def startViews(self) -> None:
        """Saved scenes need the layouts and the banners, whether or not the panel is ever opened."""
        Layouts.register()
        self._banners, self._framing = Banners(), Framing()
        slicer.app.layoutManager().connect("layoutChanged(int)", self.lookSoon)
        self.lookSoon()

    def lookSoon(self, *event: object) -> None:
        self._timer.start()

    def look(self) -> None:
        """Turn to a newly loaded exam, and never leave the user in our views with nothing to see."""
        if slicer.mrmlScene.IsBatchProcessing():
            return
        if _parameters():
            _lib("Focus").followLoads(_choices())
        if Layouts.isShown() and Layouts.isEmpty():
            Layouts.restore()
        for listener in self.listeners:
            listener()

    def _onUnloading(self) -> None:
        """Slicer is quitting, and still runs timers when the modules that a look needs are gone."""
        self._timer.blockSignals(True)

    def _onImporting(self, *event: object) -> None:
        self._beforeImport = _parameters().GetMTime() if _parameters() else 0

    def _onImported(self, *event: object) -> None:
        """A scene that was saved with this module's choices says itself which exam is open."""
        if _parameters() and _parameters().GetMTime() != self._beforeImport:
            choices = _choices()
            _lib("Upgrade").upgradeRuns(choices)
            _lib("Focus").noteScene()
            if choices.run and (run := _lib("Outputs").Outputs(choices.run)).get("Record"):
                _lib("Focus").turnToRun(choices, run)

    def _onClosed(self, *event: object) -> None:
        if _parameters():
            _lib("Focus").noteScene()  # the next nodes will get the same IDs again


def current() -> Session:
    return getattr(slicer.modules, f"{MODULE}Instance").session


def _parameters() -> Any:
    """None until the module has been used."""
    return slicer.mrmlScene.GetSingletonNode(MODULE, "vtkMRMLScriptedModuleNode")


def _choices() -> Any:
    return _lib("Choices").Choices(_parameters())


def _lib(name: str) -> Any:
    return import_module(f"BreastDCERegistrationLib.{name}")
