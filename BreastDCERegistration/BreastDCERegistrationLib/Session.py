"""What goes on for as long as Slicer runs, whichever module is open. It imports the engine only when it has to."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

import qt
import slicer

from BreastDCERegistrationLib.Scene.Attributes import OURS
from BreastDCERegistrationLib.Views import Layouts
from BreastDCERegistrationLib.Views.Banners import LAST, Banners
from BreastDCERegistrationLib.Views.Framing import Framing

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
        if _parameterNode():
            _lib("Views.Focus").followLoads(_parameters())
        if Layouts.isShown() and Layouts.isEmpty():
            Layouts.restore()
        for listener in self.listeners:
            listener()

    def _onUnloading(self) -> None:
        """Slicer is quitting, and still runs timers when the modules that a look needs are gone."""
        self._timer.blockSignals(True)

    def _onImporting(self, *event: object) -> None:
        self._beforeImport = _parameterNode().GetMTime() if _parameterNode() else 0

    def _onImported(self, *event: object) -> None:
        """A scene that was saved with this module's parameters says itself which exam is open."""
        runs = [node for node in slicer.util.getNodesByClass("vtkMRMLScriptedModuleNode") if node.GetAttribute(OURS)]
        if runs:
            _lib("Scene.Upgrade").upgradeRuns(_parameters() if _parameterNode() else None)
        if _parameterNode() and _parameterNode().GetMTime() != self._beforeImport:
            parameters = _parameters()
            _lib("Views.Focus").noteScene()
            if parameters.run and (run := _lib("Scene.Outputs").Outputs(parameters.run)).get("Record"):
                _lib("Views.Focus").turnToRun(parameters, run)

    def _onClosed(self, *event: object) -> None:
        if _parameterNode():
            _lib("Views.Focus").noteScene()  # the next nodes will get the same IDs again


def current() -> Session:
    return getattr(slicer.modules, f"{MODULE}Instance").session


def _parameterNode() -> Any:
    """None until the module has been used."""
    return slicer.mrmlScene.GetSingletonNode(MODULE, "vtkMRMLScriptedModuleNode")


def _parameters() -> Any:
    return _lib("Scene.Parameters").Parameters(_parameterNode())


def _lib(name: str) -> Any:
    return import_module(f"BreastDCERegistrationLib.{name}")
