"""Undoing an anonymiser that gave each file its own series UID, or each series its own study UID."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from breastdce.io.dicom.read.frames import Frame, Series
from breastdce.io.dicom.select.sets import LONGEST_PAUSE_S

StudyKey = tuple[str, ...]

NOTE = "The UIDs were scrambled by an anonymiser. Images were joined by patient, series number and time."


def mended(frames: list[Frame]) -> list[Frame]:
    """The frames with one UID for each series and each study; the same list if they had that."""
    studies = joined_studies(frames)
    files: dict[Series, set[object]] = defaultdict(set)
    for frame in frames:
        files[frame.series].add(frame.file)
    namesakes = defaultdict(list)
    for series in files:
        namesakes[series._replace(study_uid=studies.get(series.study, series.study)[2], uid="")].append(series)
    right: dict[Series, Series] = {}
    for shared, members in namesakes.items():
        is_scrambled = shared.number is not None and all(len(files[series]) == 1 for series in members)
        first_uid = min(series.uid for series in members)
        right |= {series: shared._replace(uid=first_uid if is_scrambled else series.uid) for series in members}
    if all(series == own for series, own in right.items()):
        return frames
    return [replace(frame, series=right[frame.series]) for frame in frames]


def joined_studies(frames: Sequence[Frame]) -> dict[StudyKey, StudyKey]:
    """For each study that is only a part of one, the study that stands for the whole.

    A part holds one series of its patient, from the same hours as the other parts. No image comes twice among them,
    and at most one has several phases.
    """
    by_study = defaultdict(list)
    for frame in frames:
        by_study[frame.series.study].append(frame)
    by_patient = defaultdict(list)
    for study, own in sorted(by_study.items()):
        if own[0].series.number is not None and len({frame.series.number for frame in own}) == 1:
            by_patient[study[:2]].append(study)
    joined: dict[StudyKey, StudyKey] = {}
    for parts in by_patient.values():
        members = [frame for study in parts for frame in by_study[study]]
        starts_s = [frame.stamps.acquisition or frame.stamps.series or 0.0 for frame in members]
        owners = defaultdict(set)
        for frame in members:
            owners[frame.series.number, frame.instance_number].add(frame.series.study)
        repeats = Counter((frame.series.number, frame.position_lps) for frame in members)
        dynamic = {number for (number, _), count in repeats.items() if count > 1}
        if max(starts_s) - min(starts_s) < LONGEST_PAUSE_S and max(map(len, owners.values())) == 1 >= len(dynamic):
            joined |= dict.fromkeys(parts[1:], parts[0])
    return joined
