"""The projection of the reading layout, which is turned by dragging."""

from typing import Any

import numpy as np
import slicer
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation
from slicer.i18n import tr as _

from breastdce import views
from breastdce.facade import Breast, Grid, Turntable
from BreastDCERegistrationLib.Scene import Maps, Nodes, Styles
from BreastDCERegistrationLib.Scene.Attributes import KEY
from BreastDCERegistrationLib.Scene.Outputs import Outputs
from BreastDCERegistrationLib.Views import Layouts, Slices
from BreastDCERegistrationLib.Views.Framing import keepInView
from BreastDCERegistrationLib.Worker.Messages import AFTER

FLAT_LPS = views.SCREENS_LPS["axial"].T.astype(float)  # the picture lies in an axial view, whichever way it looks
FAR_LPS, THICK_MM = np.array([0, 0, 9000.0]), 100.0  # so that no markup placed on it can pass for one in the patient


class TurnedProjection:
    def __init__(self, outputs: Outputs) -> None:
        self._outputs, correction = outputs, outputs.correction
        self.phase = outputs.analysis.timing.phases[1]
        tissue = Breast.of(correction.anatomy.breasts_and_axillae, correction.grid)
        self._table = Turntable(
            slicer.util.arrayFromVolume(Maps.subtraction(outputs, AFTER, self.phase))[tissue.box], tissue
        )
        self.screenLps = views.SCREENS_LPS[views.acquired_view(correction.grid)].astype(float)
        self._cursorLps = Slices.startLps(outputs)
        self._grid = Grid(
            (1, self._table.size, self._table.size),
            np.array([THICK_MM, *[self._table.pixel_mm] * 2]),
            FAR_LPS,
            FLAT_LPS,
        )

    def hang(self) -> None:
        name, picture = _("phase {} projection").format(self.phase), self._table.projected(self.screenLps)[None]
        volume = self._outputs.newVolume("Turned", name, _("Projections"), picture, self._grid, [0, self.phase])
        Styles.grey(self._outputs, volume, "Turned")
        self._pointer = Slices.pointer(self._outputs, "TurnedCursor", _("cursor in the projection"), [Layouts.TURNED])
        (logic,) = Layouts.sliceLogics([Layouts.TURNED])
        Layouts.fill(logic, [volume, None, None], linked=False)
        logic.GetSliceNode().SetOrientation("Axial")
        logic.FitSliceToBackground()
        drawn = np.argwhere(picture[0] > 0) if picture.any() else np.array([[0, 0], picture.shape[1:]])
        keepInView(logic.GetSliceNode(), 1.15 * (np.ptp(drawn, axis=0)[::-1] + 1) * self._table.pixel_mm)
        self._describe(volume)

    def turn(self, rightDegrees: float, downDegrees: float) -> None:
        """The near side follows the mouse."""
        through, down, right = self.screenLps
        sense = np.linalg.det(self.screenLps)
        turn = Rotation.from_rotvec(sense * (downDegrees * right - rightDegrees * down), degrees=True)
        self.screenLps = turn.apply([through, down, right])
        volume = self._outputs.need("Turned")
        slicer.util.arrayFromVolume(volume)[0] = self._table.projected(self.screenLps)
        self._describe(volume)
        slicer.util.arrayFromVolumeModified(volume)

    def mark(self, pointLps: ArrayLike) -> None:
        self._cursorLps = np.asarray(pointLps, float)
        place = self._grid.index_to_lps([0, *self._table.pixel_of(self._cursorLps)])
        self._pointer.SetNthControlPointPosition(0, *Nodes.flipped(place))

    def sourceOf(self, pointLps: ArrayLike) -> np.ndarray | None:
        """The tissue that is shown at a point of the view."""
        return self._table.point_at(*self._grid.lps_to_index(pointLps)[1:])

    def _describe(self, volume: Any) -> None:
        left, right, top = (views.letters(each) for each in (-self.screenLps[2], self.screenLps[2], -self.screenLps[1]))
        volume.SetAttribute(KEY, _("Left {}, right {}, top {}. Drag to turn.").format(left, right, top))
        self.mark(self._cursorLps)
