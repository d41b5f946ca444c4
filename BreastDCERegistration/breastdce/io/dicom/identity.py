"""Taking the patient out of an exam that is to be stored, and finding her again in the study's own files."""

from contextlib import ExitStack
from dataclasses import replace

from breastdce._runtime.paths import Paths
from breastdce.errors import InputError
from breastdce.exam import Exam, Study
from breastdce.io.dicom.read.frames import quietly
from breastdce.io.dicom.read.sources import OF_STUDY, dicom_source, study_in, tags_of
from breastdce.io.dicom.study import last_series_number, scan
from breastdce.io.files import list_files
from breastdce.progress import Progress


def without_identity(exam: Exam) -> Exam:
    """With no patient or study attribute but the study's date, and the UIDs by which `with_identity` knows it."""
    dicom = [
        replace(source, header={key: value for key, value in source.header.items() if key not in OF_STUDY})
        for source in exam.dicom
    ]
    return replace(exam, study=Study(exam.study.uid, exam.study.date), dicom=tuple(dicom))


def with_identity(exam: Exam, study: Paths) -> Exam:
    """Undo `without_identity`. Refuses files that do not hold the images that the exam was read from."""
    instances = {each.instance_uid for source in exam.dicom for each in source.slices}
    with ExitStack() as open_zips, quietly():
        frames, others = scan(list_files(study, open_zips).files, Progress())
        in_study = (frame for frame in frames if frame.series.study_uid == exam.study.uid)
        own = next((frame for frame in in_study if not instances or frame.instance_uid in instances), None)
        if own is None:
            raise InputError("This is not the DICOM study that the result was made from. Choose that study's folder.")
        (tags,) = tags_of([own])
        identity = {key: value for key, value in dicom_source(tags, [], 0).header.items() if key in OF_STUDY}
        last = last_series_number(frames, others, own)
        dicom = tuple(replace(each, header=each.header | identity, last_series_number=last) for each in exam.dicom)
        return replace(exam, study=study_in(tags), dicom=dicom)
