"""Reading exams and writing images.

Every file is opened through Python, never by ITK, so paths in any script work on every system. Importing this
package and reading headers need only numpy, SimpleITK and pydicom 2.4.
"""

from breastdce.io.found import Candidate, LeftOut
from breastdce.io.inspection import Inspection, PhaseInfo
from breastdce.io.reading import inspect, read_exam
from breastdce.io.volumes.nifti import write_nifti
from breastdce.io.volumes.series import read_image

__all__ = ["Candidate", "Inspection", "LeftOut", "PhaseInfo", "inspect", "read_exam", "read_image", "write_nifti"]
