"""One exam at a time: the panel, the views and what is drawn over them all turn to another exam together."""

from collections.abc import Hashable, Sequence
from typing import Any

import slicer

from BreastDCERegistrationLib.Scene import Exams
from BreastDCERegistrationLib.Scene.Exams import LoadedExam
from BreastDCERegistrationLib.Scene.Outputs import Outputs
from BreastDCERegistrationLib.Scene.Parameters import Parameters
from BreastDCERegistrationLib.Views import Layouts

OVERLAY_KINDS = ("Markups", "Segmentation", "Model", "Transform", "VolumeRendering")
PUT_AWAY, DRAWN_OVER = "BreastDCE.PutAway", "BreastDCE.DrawnOver"  # a display node's attribute, and its reference

_seen: set[str] = set()  # the IDs of the nodes that were in the scene at the last look


def followLoads(parameters: Parameters) -> None:
    """Turn to an exam that has been loaded since the last look."""
    exams = Exams.loaded()
    fresh = [exam for exam in exams if _seen.isdisjoint(node.GetID() for node in exam.nodes)]
    current = (
        Exams.keyOf(parameters.run, exams)
        if parameters.run
        else parameters.anchor and Exams.keyOf(parameters.anchor, exams)
    )
    if all(exam.key != current for exam in fresh) and (exam := Exams.newest(fresh)):
        turnToExam(parameters, exam, unasked=True)
    noteScene()


def noteScene() -> None:
    """Nothing that is in the scene now counts as newly loaded."""
    _seen.clear()
    _seen.update(node.GetID() for node in slicer.util.getNodesByClass("vtkMRMLStorableNode"))


def turnToExam(parameters: Parameters, exam: LoadedExam, unasked: bool = False) -> None:
    """Make Apply take this exam, and choose its latest result. The user's views are left alone if she is not ours."""
    exams = Exams.loaded()
    if parameters.run or not unasked:
        first = (exam.obviousPhases or exam.phases)[0]
        _turnViews(parameters, exam.key, first.owner, exams)
    parameters.startAfresh()
    parameters.chosenSource, parameters.anchor = "", exam.nodes[0]
    runs = [run.node for run in Outputs.inScene() if Exams.keyOf(run.node, exams) == exam.key]
    parameters.run = runs[-1] if runs else None


def turnToRun(parameters: Parameters, run: Outputs) -> None:
    """Choose a result, and make Apply take the exam that it was made from."""
    exams = Exams.loaded()
    key = Exams.keyOf(run.node, exams)
    if not (parameters.run and Exams.keyOf(parameters.run, exams) == key):
        _turnViews(parameters, key, run.baselineNode, exams)
    if not parameters.takes(run, key):
        parameters.startAfresh()
        parameters.chosenSource, paths = "", run.origin.paths
        if exam := next((exam for exam in exams if exam.key == key), None):
            parameters.anchor = exam.nodes[0]
        elif Exams.databaseTitle(str(key)):
            parameters.chosenSource, parameters.studyUid = "database", key
        elif len(paths) == 1:
            parameters.chosenSource, parameters.folder = "folder", paths[0]
    parameters.run = run.node
    noteScene()


def leaveRun(parameters: Parameters) -> None:
    """For when Apply is given an input that is not known to be the result's exam."""
    if parameters.run:
        _turnViews(parameters, None, None, Exams.loaded())
    parameters.run = None


def _turnViews(parameters: Parameters, key: Hashable, volume: Any, exams: Sequence[LoadedExam]) -> None:
    _sortOverlays(parameters.run, key, exams)
    parameters.place = None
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
    makers = {node: run.node for run in Outputs.inScene() for node in run.nodes()}
    for display in (
        each for kind in OVERLAY_KINDS for each in slicer.util.getNodesByClass(f"vtkMRML{kind}DisplayNode")
    ):
        node = display.GetDisplayableNode()
        if node is None or node.GetHideFromEditors():
            continue
        if leaving and display.GetVisibility() and node.GetID() in _seen:
            display.SetNodeReferenceID(DRAWN_OVER, leaving.GetID())
        run = display.GetNodeReference(DRAWN_OVER)
        owner = Exams.keyOf(makers.get(node, node), exams) or (run and Exams.keyOf(run, exams))
        if owner and owner != key and display.GetVisibility():
            display.SetVisibility(False)
            display.SetAttribute(PUT_AWAY, "1")
        elif owner == key and display.GetAttribute(PUT_AWAY):
            display.SetVisibility(True)
            display.RemoveAttribute(PUT_AWAY)
