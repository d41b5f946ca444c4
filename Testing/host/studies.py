"""Small exams for the hosted tests, as nodes and as files."""

from functools import cache

import numpy as np
import pydicom
import SimpleITK as sitk
import slicer
from pydicom.uid import ExplicitVRLittleEndian, MRImageStorage, generate_uid

from breastdce.geometry import Grid
from breastdce.phantom import TINY, make_phantom
from BreastDCERegistrationLib import SampleExam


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


def write_series(folder, image, number, description, time, patient="P1", image_type="ORIGINAL\\PRIMARY\\M"):
    grid, files = Grid.of(image), []
    folder.mkdir(exist_ok=True)
    for index, pixels in enumerate(sitk.GetArrayFromImage(image)):
        data = pydicom.Dataset()
        data.file_meta = pydicom.dataset.FileMetaDataset()
        data.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
        data.SOPClassUID, data.SOPInstanceUID, data.Modality = MRImageStorage, generate_uid(), "MR"
        data.PatientID, data.PatientName = patient, f"Phantom^{patient}"
        data.StudyInstanceUID = data.FrameOfReferenceUID = generate_uid(entropy_srcs=[patient])
        data.SeriesInstanceUID = generate_uid(entropy_srcs=[patient, str(number)])
        data.StudyDate = data.AcquisitionDate = "20200102"
        data.SeriesNumber, data.SeriesDescription, data.AcquisitionTime = number, description, time
        data.ImageType, data.InstanceNumber, data.ScanningSequence = image_type, index + 1, "GR"
        data.ImagePositionPatient = np.round(grid.index_to_lps([index, 0, 0]), 4).tolist()
        data.ImageOrientationPatient = np.round(grid.axes_lps.T[[2, 1]].ravel(), 8).tolist()
        data.PixelSpacing = grid.spacing_mm[1:].tolist()
        data.set_pixel_data(pixels, "MONOCHROME2", 16)
        files.append(folder / f"{patient}-{number}-{index}.dcm")
        data.save_as(files[-1], enforce_file_format=True)
    return files


def dicom_study(folder, patient="P1", load=False):
    """Three phases whose series numbers are not in time order, and a subtraction. With `load`, returns their nodes."""
    pre, early, late = phantom().exam.phases
    series = [
        (late, 3, "dyn", "100730", patient),
        (early - pre, 4, "dyn", "100131", patient, "DERIVED\\SECONDARY\\SUB"),
        (pre, 7, "dyn", "100000", patient),
        (early, 8, "dyn", "100130", patient),
    ]
    nodes = []
    for facts in series:
        files = write_series(folder, *facts)
        slicer.dicomDatabase.index(files)
        if load:
            node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", f"{facts[1]}: dyn")
            SampleExam.Nodes.fill(node, sitk.GetArrayFromImage(facts[0]), Grid.of(facts[0]))
            uids = (slicer.dicomDatabase.headers[str(file)].SOPInstanceUID for file in files)
            node.SetAttribute("DICOM.instanceUIDs", " ".join(uids))
            nodes.append(node)
    return nodes
