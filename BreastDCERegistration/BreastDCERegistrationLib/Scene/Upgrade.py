"""Bringing the runs of a scene that an earlier release saved up to date, in memory. Its file is not touched."""

from contextlib import suppress

import slicer

from breastdce.facade import InputError, packed
from BreastDCERegistrationLib.Scene import Nodes
from BreastDCERegistrationLib.Scene.Attributes import OURS
from BreastDCERegistrationLib.Scene.Outputs import Origin, Outputs
from BreastDCERegistrationLib.Scene.Parameters import Parameters


def upgradeRuns(parameters: Parameters | None) -> None:
    """A run of format 1 holds a copy of its title, and the patient's identity, which is kept in memory only."""
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    for run in Outputs.inScene():
        if title := run.node.GetParameter("Title"):
            if hierarchy.GetItemName(run.folderItem) == title:
                hierarchy.SetItemAttribute(run.folderItem, OURS, "1")
            run.node.UnsetParameter("Title")
            if run.correction.original.dicom:
                run.origin = Origin(run.correction.original)
            run.packedRecord = packed(run.record)
            if parameters:
                _findInput(run, parameters)


def _findInput(run: Outputs, parameters: Parameters) -> None:
    """It did not say what it was made from. Take the scene's chosen phases, if they have its grid."""
    chosen, parameters.run = parameters.run, None
    with suppress(InputError):
        for phase in parameters.phases()[0][:1] if parameters.source in ("volumes", "sequence") else ():
            if Nodes.gridOf(phase.volume).shape == run.correction.grid.shape:
                run.input = phase.volume if phase.frame is None else parameters.sequence
    parameters.run = chosen
