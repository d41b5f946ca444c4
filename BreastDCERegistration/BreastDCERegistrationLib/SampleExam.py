"""The phantom, as an entry in the Sample Data module."""

from typing import Any

import SimpleITK as sitk
import slicer

from breastdce import Exam
from breastdce.facade import Grid
from breastdce.phantom import make_phantom
from BreastDCERegistrationLib.Scene import Nodes
from BreastDCERegistrationLib.Scene.Attributes import TIME


def loadPhantom(seed: int = 0, **options: Any) -> list[Any]:
    """Add a synthetic exam with motion, and return its volumes. `options` are those of `make_phantom`."""
    volumes = addExam(make_phantom(seed, **options).exam, "Phantom")
    if slicer.app.layoutManager():
        slicer.util.setSliceViewerLayers(background=volumes[1])
        slicer.app.applicationLogic().FitSliceToAll()
    return volumes


def addExam(exam: Exam, name: str) -> list[Any]:
    """A volume node for each phase, with its time, in a study of their own."""
    hierarchy, volumes = slicer.mrmlScene.GetSubjectHierarchyNode(), []
    study = hierarchy.CreateStudyItem(hierarchy.GetSceneItemID(), name)
    for phase, image in enumerate(exam.phases):
        unique = slicer.mrmlScene.GenerateUniqueName(f"{name} {phase}")
        volume = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", unique)
        Nodes.fill(volume, sitk.GetArrayViewFromImage(image), Grid.of(image))
        volume.SetAttribute(TIME, exam.times_s and str(exam.times_s[phase]))
        volume.CreateDefaultDisplayNodes()
        hierarchy.CreateItem(study, volume)
        volumes.append(volume)
    return volumes
