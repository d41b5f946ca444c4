"""For desktop Slicer's --python-script: the self-test, and then every view of its last result."""

import slicer

from BreastDCERegistrationLib import Modes

slicer.util.selectModule("BreastDCERegistration")
slicer.selfTests["BreastDCERegistration"]()
panel = slicer.modules.BreastDCERegistrationWidget
panel.refresh()
for mode in Modes.available(panel.review.outputs):
    panel.review.show(mode, arrows="3d")
    slicer.util.forceRenderAllViews()
panel.review.showSurfaces()
assert panel.ui.verdictTable.rowCount == 1
