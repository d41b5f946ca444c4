"""The phantom as DICOM studies, for Slicer's database."""

import numpy as np
import pydicom
import SimpleITK as sitk
from pydicom.uid import ExplicitVRLittleEndian, MRImageStorage, generate_uid

from breastdce.image.grid import Grid

BIRTH_DATE = "19610509"


def write_series(folder, images, number, description, times, patient="P1", image_type="ORIGINAL\\PRIMARY\\M", **tags):
    """One series with a volume for each of `images` and `times`. Returns its files, volume by volume."""
    files = []
    folder.mkdir(exist_ok=True)
    for image, time in zip(images, times, strict=True):
        grid = Grid.of(image)
        for index, pixels in enumerate(sitk.GetArrayFromImage(image)):
            data = pydicom.Dataset()
            data.file_meta = pydicom.dataset.FileMetaDataset()
            data.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
            data.SOPClassUID, data.SOPInstanceUID, data.Modality = MRImageStorage, generate_uid(), "MR"
            data.PatientID, data.PatientName, data.PatientBirthDate = patient, f"Phantom^{patient}", BIRTH_DATE
            data.StudyInstanceUID = generate_uid(entropy_srcs=[patient])
            data.FrameOfReferenceUID = generate_uid(entropy_srcs=[patient, "frame"])
            data.SeriesInstanceUID = generate_uid(entropy_srcs=[patient, str(number)])
            data.StudyDate = data.AcquisitionDate = "20200102"
            data.SeriesNumber, data.SeriesDescription, data.AcquisitionTime = number, description, time
            data.ImageType, data.InstanceNumber, data.ScanningSequence = image_type, len(files) + 1, "GR"
            data.ImagePositionPatient = np.round(grid.index_to_lps([index, 0, 0]), 4).tolist()
            data.ImageOrientationPatient = np.round(grid.axes_lps.T[[2, 1]].ravel(), 8).tolist()
            data.PixelSpacing = grid.spacing_mm[1:].tolist()
            data.update(tags)
            data.set_pixel_data(pixels, "MONOCHROME2", 16)
            files.append(folder / f"{patient}-{number}-{len(files)}.dcm")
            data.save_as(files[-1], enforce_file_format=True)
    return files


def write_exam(folder, phases, patient="P1"):
    """A series for each phase, three minutes apart. Returns the files of each."""
    return [
        write_series(folder, [sitk.Cast(phase, sitk.sitkUInt16)], 5 + n, "dynamic", [f"10{3 * n:02}00"], patient)
        for n, phase in enumerate(phases)
    ]
