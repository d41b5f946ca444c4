"""Bringing the runs of a scene that an earlier release saved up to date, in memory. Its file is not touched."""

from __future__ import annotations

from contextlib import suppress

import slicer

from breastdce.errors import InputError
from BreastDCERegistrationLib import Nodes
from BreastDCERegistrationLib.Choices import Choices
from BreastDCERegistrationLib.Outputs import OURS, Origin, Outputs
from BreastDCERegistrationLib.WorkerTasks import packRecord


def upgradeRuns(choices: Choices) -> None:
    """Such a run holds the patient's identity, which is now kept for this session only, and a copy of its title."""
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    for run in Outputs.inScene():
        if title := run.node.GetParameter("Title"):
            if hierarchy.GetItemName(run.folderItem) == title:
                hierarchy.SetItemAttribute(run.folderItem, OURS, "1")
            run.node.UnsetParameter("Title")
            if run.correction.original.dicom:
                run.origin = Origin(run.correction.original)
            run.keep(packRecord(run.record["valid"], run.correction, run.analysis))
            _findInput(run, choices)


def _findInput(run: Outputs, choices: Choices) -> None:
    """It did not say what it was made from. Take the scene's chosen phases, if they have its grid."""
    chosen, choices.run = choices.run, None
    with suppress(InputError):
        for phase in choices.phases()[0][:1] if choices.source in ("volumes", "sequence") else ():
            if Nodes.gridOf(phase.volume).shape == run.correction.grid.shape:
                run.input = phase.volume if phase.frame is None else choices.sequence
    choices.run = chosen
