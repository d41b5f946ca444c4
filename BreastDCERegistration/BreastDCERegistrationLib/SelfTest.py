"""The self-test behind Reload and Test, and ctest."""

import numpy as np
import slicer
from slicer.i18n import tr as _
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleTest

from breastdce.facade import METHODS
from breastdce.phantom import TINY, make_phantom
from BreastDCERegistrationLib import SampleExam
from BreastDCERegistrationLib.Logic import BreastDCERegistrationLogic
from BreastDCERegistrationLib.Scene import Nodes

MOST_MOTION_LEFT = {"combined": 0.25, "bayesian": 0.5, "deenhance": 0.5}  # of the mean motion in the breast


class BreastDCERegistrationTest(ScriptedLoadableModuleTest):
    def setUp(self) -> None:
        slicer.mrmlScene.Clear(0)

    def test_each_method_recovers_the_known_motion(self) -> None:
        logic = BreastDCERegistrationLogic()
        if logic.missingDependencies():
            self.assertTrue(logic.confirmInstallation())
            logic.installDependencies()
        phantom = make_phantom(**TINY | {"phases": 2})
        volumes = SampleExam.addExam(phantom.exam, "Phantom")
        voxels = np.argwhere((phantom.labels > 0) & phantom.in_view(1))[::20]
        points = Nodes.flipped(phantom.grid.index_to_lps(voxels))
        motion = Nodes.flipped(phantom.displacement_mm(1)[(slice(None), *voxels.T)].T @ phantom.grid.axes_lps.T)
        for method in METHODS:
            self.delayDisplay(_("Correcting the phantom with {method}").format(method=method))
            outputs = logic.process(volumes, method=method)
            transform = outputs.transformNodes[0].GetTransformFromParent()
            found = np.array([transform.TransformPoint(point) for point in points]) - points
            left, before = (np.linalg.norm(vectors, axis=1).mean() for vectors in (found - motion, motion))
            self.assertLess(left, MOST_MOTION_LEFT[method] * before, method)
            self.assertEqual(outputs.verdicts[1].kind, "corrected", method)
            self.delayDisplay(_("{left:.2f} mm of {before:.2f} mm is left").format(left=left, before=before))
