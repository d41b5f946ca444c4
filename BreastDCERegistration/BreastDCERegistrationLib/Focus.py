"""One exam at a time: the panel, the views and what is drawn over them all turn to another exam together."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import slicer

from BreastDCERegistrationLib import Exams, Layouts
from BreastDCERegistrationLib.Choices import Choices
from BreastDCERegistrationLib.Exams import LoadedExam
from BreastDCERegistrationLib.Outputs import Outputs

OVERLAY_KINDS = ("Markups", "Segmentation", "Model", "Transform", "VolumeRendering")
PUT_AWAY, DRAWN_OVER = "BreastDCE.PutAway", "BreastDCE.DrawnOver"  # a display node's attribute, and its reference

_seen: set[str] = set()  # the IDs of the nodes that were in the scene at the last look


def followLoads(choices: Choices) -> None:
    """Turn to an exam that has been loaded since the last look."""
    exams = Exams.loaded()
    fresh = [exam for exam in exams if _seen.isdisjoint(node.GetID() for node in exam.nodes)]
    current = Exams.keyOf(choices.run, exams) if choices.run else choices.anchor and Exams.keyOf(choices.anchor, exams)
    if all(exam.key != current for exam in fresh) and (exam := Exams.newest(fresh)):
        turnToExam(choices, exam, unasked=True)
    noteScene()


def noteScene() -> None:
    """Nothing that is in the scene now counts as newly loaded."""
    _seen.clear()
    _seen.update(node.GetID() for node in slicer.util.getNodesByClass("vtkMRMLStorableNode"))


def turnToExam(choices: Choices, exam: LoadedExam, unasked: bool = False) -> None:
    """Make Apply take this exam, and choose its latest result. The user's views are left alone if she is not ours."""
    exams = Exams.loaded()
    if choices.run or not unasked:
        first = (exam.obviousPhases or exam.phases)[0]
        _turnViews(choices, exam.key, first.owner, exams)
    choices.startAfresh()
    choices.chosenSource, choices.anchor = "", exam.nodes[0]
    runs = [run.node for run in Outputs.inScene() if Exams.keyOf(run.node, exams) == exam.key]
    choices.run = runs[-1] if runs else None


def turnToRun(choices: Choices, run: Outputs) -> None:
    """Choose a result, and make Apply take the exam that it was made from."""
    exams = Exams.loaded()
    key = Exams.keyOf(run.node, exams)
    if not (choices.run and Exams.keyOf(choices.run, exams) == key):
        _turnViews(choices, key, run.baselineNode, exams)
    if not choices.takes(run, key):
        choices.startAfresh()
        choices.chosenSource, paths = "", run.origin.paths
        if exam := next((exam for exam in exams if exam.key == key), None):
            choices.anchor = exam.nodes[0]
        elif Exams.databaseTitle(str(key)):
            choices.chosenSource, choices.studyUid = "database", key
        elif len(paths) == 1:
            choices.chosenSource, choices.folder = "folder", paths[0]
    choices.run = run.node
    noteScene()


def leaveRun(choices: Choices) -> None:
    """For when Apply is given an input that is not known to be the result's exam."""
    if choices.run:
        _turnViews(choices, None, None, Exams.loaded())
    choices.run = None


def _turnViews(choices: Choices, key: Hashable, volume: Any, exams: Sequence[LoadedExam]) -> None:
    _sortOverlays(choices.run, key, exams)
    choices.place = None
    Layouts.clear()
    if volume is not None:
        others = [phase.owner for exam in exams if exam.key != key for phase in exam.phases]
        others += [node for run in Outputs.inScene() if Exams.keyOf(run.node, exams) != key for node in run.nodes()]
        Layouts.replaceInUsersViews(others, volume)
        _turnSequenceToolBar(others, volume)


def _turnSequenceToolBar(others: Sequence[Any], volume: Any) -> None:
    """It names a series and plays it, so it must not be another exam's."""
    sequences = slicer.modules.sequences
    browserOf, toolBar = sequences.logic().GetFirstBrowserNodeForProxyNode, sequences.toolBar()
    if (active := toolBar and toolBar.activeBrowserNode()) and active in map(browserOf, filter(None, others)):
        sequences.setToolBarVisible(bool(browserOf(volume)))
        toolBar.setActiveBrowserNode(browserOf(volume))


def _sortOverlays(leaving: Any, key: Hashable, exams: Sequence[LoadedExam]) -> None:
    """Hide the markups, segments and models of other exams, and bring back this one's.

    One that stands under no study belongs to the result that it was last drawn over.
    """
    for display in (
        each for kind in OVERLAY_KINDS for each in slicer.util.getNodesByClass(f"vtkMRML{kind}DisplayNode")
    ):
        node = display.GetDisplayableNode()
        if node is None or node.GetHideFromEditors():
            continue
        if leaving and display.GetVisibility() and node.GetID() in _seen:
            display.SetNodeReferenceID(DRAWN_OVER, leaving.GetID())
        run = display.GetNodeReference(DRAWN_OVER)
        owner = Exams.keyOf(node, exams) or (run and Exams.keyOf(run, exams))
        if owner and owner != key and display.GetVisibility():
            display.SetVisibility(False)
            display.SetAttribute(PUT_AWAY, "1")
        elif owner == key and display.GetAttribute(PUT_AWAY):
            display.SetVisibility(True)
            display.RemoveAttribute(PUT_AWAY)
