"""Reading exams and writing images. Importing this package needs only numpy, SimpleITK and pydicom 2.4."""

from breastdce.io.inspection import Inspection
from breastdce.io.reading import inspect, read_exam
from breastdce.io.volumes.nifti import write_nifti
from breastdce.io.volumes.single import read_image

__all__ = ["Inspection", "inspect", "read_exam", "read_image", "write_nifti"]
