"""What the mouse does in the views of the reading layout."""

from collections.abc import Callable
from typing import Any

import numpy as np
import slicer
import vtk

from BreastDCERegistrationLib.Scene import Nodes
from BreastDCERegistrationLib.Views import Layouts

CLICK_PIXELS = 4
LAST = -1.0  # so that Slicer's own tools, such as a brush, come first


class Mouse(slicer.util.VTKObservationMixin):
    """Each function is given a view's name, and then a point in LPS, or for a drag the pixels right and down."""

    def __init__(
        self,
        onHover: Callable[[str, np.ndarray], None],
        onClick: Callable[[str, np.ndarray], None],
        onDrag: Callable[[str, np.ndarray], None],
    ) -> None:
        super().__init__()
        self._onHover, self._onClick, self._onDrag = onHover, onClick, onDrag
        self._names: dict[Any, str] = {}
        self._held: list[np.ndarray] = []  # where the button went down, and where the mouse has been since

    def follow(self) -> None:
        self.removeObservers()
        manager, events = slicer.app.layoutManager(), vtk.vtkCommand
        for name in (*Layouts.PLANES, Layouts.TURNED):
            if widget := manager.sliceWidget(name):
                interactor = widget.sliceView().renderWindow().GetInteractor()
                self._names[interactor] = name
                self.addObserver(interactor, events.LeftButtonPressEvent, self._onPress, priority=LAST)
                self.addObserver(interactor, events.LeftButtonReleaseEvent, self._onRelease, priority=LAST)
                self.addObserver(interactor, events.MouseMoveEvent, self._onMove, priority=-LAST)

    def _pointLps(self, interactor: Any) -> np.ndarray:
        toRas = Layouts.viewNode(self._names[interactor]).GetXYToRAS()
        return Nodes.flipped(toRas.MultiplyPoint((*interactor.GetEventPosition(), 0, 1))[:3])

    def _onPress(self, interactor: Any, event: str) -> None:
        mode = slicer.app.applicationLogic().GetInteractionNode()
        isFree = mode.GetCurrentInteractionMode() == mode.ViewTransform
        self._held = [np.array(interactor.GetEventPosition())] * isFree

    def _onMove(self, interactor: Any, event: str) -> None:
        if not self._held:
            self._onHover(self._names[interactor], self._pointLps(interactor))
            return
        now = np.array(interactor.GetEventPosition())
        if len(self._held) > 1 or np.abs(now - self._held[0]).max() > CLICK_PIXELS:
            step, self._held[1:] = (now - self._held[-1]) * [1, -1], [now]
            self._onDrag(self._names[interactor], step)

    def _onRelease(self, interactor: Any, event: str) -> None:
        held, self._held = self._held, []
        if len(held) == 1:
            self._onClick(self._names[interactor], self._pointLps(interactor))
