"""The file that Slicer loads. Slicer looks here for all five classes, and reads it as ASCII."""

from importlib import import_module
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _
from slicer.i18n import translate
from slicer.ScriptedLoadableModule import ScriptedLoadableModule

from BreastDCERegistrationLib import PhantomReader
from BreastDCERegistrationLib.Paths import ICON
from BreastDCERegistrationLib.Session import Session

# These are imported on first use, because SimpleITK and scipy would slow down every start of Slicer.
_HOMES = {
    "BreastDCERegistrationFileReader": "PhantomReader",
    "BreastDCERegistrationLogic": "Logic",
    "BreastDCERegistrationTest": "SelfTest",
    "BreastDCERegistrationWidget": "Panel.Widget",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"BreastDCERegistrationLib.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*globals(), *_HOMES]


class BreastDCERegistration(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        ScriptedLoadableModule.__init__(self, parent)
        parent.title = _("Breast DCE Registration")
        parent.categories = [translate("qSlicerAbstractCoreModule", "Registration")]
        parent.dependencies = ["Colors", "Markups", "Models", "Plots", "Segmentations", "Sequences", "Texts"]
        parent.contributors = ["The BreastDCERegistration contributors"]
        parent.icon = qt.QIcon(str(ICON))
        parent.helpText = _(
            "<p>Removes patient motion from dynamic contrast-enhanced breast MRI.</p>"
            "<p>Load a study, check the phases in the table, and press <b>Apply</b>. <b>Read</b> then shows the "
            "lesions, and <b>Check the correction</b> each phase before and after. A phase marked <b>unreliable</b> "
            "should not be trusted. To try it, load <i>Breast DCE phantom</i> in Sample Data.</p>"
            "<p>Research software, not a medical device.</p>"
        )
        parent.acknowledgementText = _("The methods follow Hayton et al. (1999) and Zheng et al. (2007).")
        self.session = Session()
        if slicer.app.layoutManager():  # the module is being added to a Slicer that is already running
            self.onStartupCompleted()
        else:
            slicer.app.connect("startupCompleted()", self.onStartupCompleted)

    def onStartupCompleted(self) -> None:
        self.registerSampleData()
        if slicer.app.layoutManager():
            self.session.startViews()

    def registerSampleData(self) -> None:
        try:
            import SampleData
        except ImportError:  # the user has switched that module off
            return
        SampleData.SampleDataLogic.registerCustomSampleDataSource(
            category=_("Breast DCE Registration"),
            sampleName="Breast DCE phantom",
            uris="data:,0",  # the phantom's seed: it is computed, not downloaded
            fileNames=f"BreastDCE{PhantomReader.ENDING}",
            nodeNames="Phantom",
            loadFileTypes=PhantomReader.FILE_TYPE,
            thumbnailFileName=str(ICON),
        )
