"""Stands in for `slicer.dicomDatabase`, a ctkDICOMDatabase."""

import pydicom


class Database:
    isOpen = True

    def __init__(self):
        self.headers = {}

    def index(self, files):
        """For tests: import files, as the DICOM module would."""
        self.headers.update({str(file): pydicom.dcmread(file, stop_before_pixels=True) for file in files})

    def _values(self, wanted, key=None, value=None):
        headers = [header for header in self.headers.values() if key is None or header.get(key) == value]
        return tuple(dict.fromkeys(str(header.get(wanted, "")) for header in headers))

    def _files(self, key, value):
        return tuple(file for file, header in self.headers.items() if header.get(key) == value)

    def patients(self):
        return self._values("PatientID")

    def nameForPatient(self, patient):
        return self._values("PatientName", "PatientID", patient)[0]

    def fieldForPatient(self, field, patient):
        return self._values(field, "PatientID", patient)[0]

    def patientForStudy(self, study):
        return next(iter(self._values("PatientID", "StudyInstanceUID", study)), "")

    def studiesForPatient(self, patient):
        return self._values("StudyInstanceUID", "PatientID", patient)

    def fieldForStudy(self, field, study):
        return self._values(field, "StudyInstanceUID", study)[0]

    def seriesForStudy(self, study):
        return self._values("SeriesInstanceUID", "StudyInstanceUID", study)

    def filesForSeries(self, series):
        return self._files("SeriesInstanceUID", series)

    def fileForInstance(self, uid):
        return next(iter(self._files("SOPInstanceUID", uid)), "")
