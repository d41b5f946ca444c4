"""The time stamps of a frame."""

import datetime
import re
from functools import lru_cache
from typing import NamedTuple

from breastdce.io.dicom.read.tags import Tags
from breastdce.io.dicom.read.vendors import Vendor

DAY_S = 86400


class Stamps(NamedTuple):
    """Seconds; None where absent. The first four are clock times, the others count from the start of a series."""

    acquisition: float | None
    acquisition_minute: float | None  # an acquisition time that stops before the seconds
    content: float | None
    series: float | None
    dynamic_start: float | None
    trigger: float | None


def stamps_of(tags: Tags, vendor: Vendor) -> Stamps:
    date, time = acquisition_date_and_time(tags)
    start, has_seconds = clock_s(date, time), len(time.replace(":", "")) >= 6
    trigger_ms = tags.number("TriggerTime", "NominalCardiacTriggerDelayTime")
    offset_s = tags.number(*vendor.dynamic_start_s, "TemporalPositionTimeOffset")
    return Stamps(
        start if has_seconds else None,
        None if has_seconds else start,
        clock_s(tags.text("ContentDate"), tags.text("ContentTime")),
        clock_s(tags.text("SeriesDate"), tags.text("SeriesTime")),
        offset_s,
        None if trigger_ms is None else trigger_ms / 1000,
    )


def acquisition_date_and_time(tags: Tags) -> tuple[str, str]:
    """From the most particular attribute that has them. A time zone is dropped: it is the same for every phase."""
    for joined in (tags.text("FrameAcquisitionDateTime"), tags.text("AcquisitionDateTime")):
        if len(joined) > 8:
            return joined[:8], re.split(r"[+-]", joined[8:])[0]
    return tags.text("AcquisitionDate"), tags.text("AcquisitionTime")


@lru_cache(maxsize=1024)
def clock_s(date: str, time: str) -> float | None:
    """Seconds since the start of the calendar, or of the day if there is no date."""
    parts = re.fullmatch(r"([01]\d|2[0-3])(?::?([0-5]\d)(?::?([0-6]\d(?:\.\d*)?))?)?", time)
    if not parts:
        return None
    day = date_of(date)
    return (
        (day.toordinal() if day else 0) * DAY_S + 3600 * int(parts[1]) + 60 * int(parts[2] or 0) + float(parts[3] or 0)
    )


def date_of(text: str) -> datetime.date | None:
    try:
        return datetime.date.fromisoformat(text.replace(".", ""))
    except ValueError:
        return None


def elapsed_s(time_s: float, since_s: float) -> float:
    """The time between two moments of one exam.

    Dates are often absent, frozen or shifted by an anonymiser, and no exam lasts 12 hours. So the times of day
    decide, and a jump back of more than 12 hours is a new day.
    """
    return round((time_s - since_s + DAY_S / 2) % DAY_S - DAY_S / 2, 4)
