"""Small exams for the hosted tests, as nodes and as files."""

from functools import cache

import numpy as np
import SimpleITK as sitk
import slicer

from breastdce.image.grid import Grid
from breastdce.phantom import TINY, make_phantom
from BreastDCERegistrationLib import SampleExam
from dicom_studies import write_series


@cache
def phantom(**options):
    return make_phantom(**TINY | {"phases": 3} | options)


def volumes(**options):
    return SampleExam.addExam(phantom(**options).exam, "Phantom")


def sequence_of(nodes, values, unit):
    """The nodes leave the scene. Returns the sequence and its browser."""
    sequence = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSequenceNode", "Dynamic")
    sequence.SetIndexUnit(unit)
    for node, value in zip(nodes, values, strict=True):
        sequence.SetDataNodeAtValue(node, str(value))
        slicer.mrmlScene.RemoveNode(node)
    browser = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSequenceBrowserNode")
    browser.SetAndObserveMasterSequenceNodeID(sequence.GetID())
    return sequence, browser


class MultiVolume(slicer.vtkMRMLVectorVolumeNode):
    """The real class is not in the slicer-core wheel."""

    def IsA(self, kind):
        return kind == "vtkMRMLMultiVolumeNode"


def multi_volume_of(nodes, labels, tag="AcquisitionTime", unit="ms"):
    """As Slicer's importer leaves it: with the UIDs of its images, and no list of files. The nodes leave the scene."""
    node = slicer.mrmlScene.AddNode(MultiVolume())
    slicer.util.updateVolumeFromArray(node, np.stack(list(map(slicer.util.arrayFromVolume, nodes)), -1))
    node.CopyOrientation(nodes[0])
    node.SetAttribute("DICOM.instanceUIDs", " ".join(each.GetAttribute("DICOM.instanceUIDs") or "" for each in nodes))
    node.SetAttribute("MultiVolume.FrameLabels", ",".join(map(str, labels)))
    node.SetAttribute("MultiVolume.FrameIdentifyingDICOMTagName", tag)
    node.SetAttribute("MultiVolume.FrameIdentifyingDICOMTagUnits", unit)
    for each in nodes:
        slicer.mrmlScene.RemoveNode(each)
    return node


def dicom_study(folder, patient="P1", load=False):
    """Three phases whose series numbers are not in time order, and a subtraction. With `load`, returns their nodes."""
    pre, early, late = phantom().exam.phases
    series = [
        (late, 3, "100730", "ORIGINAL\\PRIMARY\\M"),
        (early - pre, 4, "100131", "DERIVED\\SECONDARY\\SUB"),
        (pre, 7, "100000", "ORIGINAL\\PRIMARY\\M"),
        (early, 8, "100130", "ORIGINAL\\PRIMARY\\M"),
    ]
    nodes = []
    for image, number, time, image_type in series:
        files = write_series(folder, [image], number, "dyn", [time], patient, image_type)
        slicer.dicomDatabase.index(files)
        if load:
            node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", f"{number}: dyn")
            SampleExam.Nodes.fill(node, sitk.GetArrayFromImage(image), Grid.of(image))
            node.CreateDefaultDisplayNodes()
            uids = (slicer.dicomDatabase.headers[str(file)].SOPInstanceUID for file in files)
            node.SetAttribute("DICOM.instanceUIDs", " ".join(uids))
            nodes.append(node)
    return nodes
