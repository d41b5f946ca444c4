from pathlib import Path

import pytest
import slicer

from BreastDCERegistration import BreastDCERegistrationLogic
from host import application


@pytest.fixture(autouse=True)
def nothing_swallowed_or_left_on_disk():
    yield
    swallowed, application.swallowed[:] = application.swallowed[:], []
    assert not swallowed
    assert not list(Path(slicer.app.temporaryPath).glob("BreastDCE*"))


@pytest.fixture
def logic():
    """With an empty scene."""
    slicer.mrmlScene.Clear(0)
    return BreastDCERegistrationLogic()


@pytest.fixture
def panel(logic):
    """With an empty scene."""
    widget = application.open_panel()
    yield widget
    widget.onSceneClosing()
    application.leave_panel()
