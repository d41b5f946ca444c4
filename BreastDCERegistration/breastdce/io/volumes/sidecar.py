"""The JSON file that dcm2niix and BIDS put beside a volume file."""

import json
import re
from typing import Any

from breastdce.io.dicom.read.kinds import kind_of, not_t1_weighted
from breastdce.io.dicom.read.times import clock_s
from breastdce.io.files import File
from breastdce.io.scans import Scan, ScanSettings, suppresses_fat

LONGEST_BYTES = 1 << 22
DAMAGED = Scan(kind_of((), "", 1, ""), step_is_a_mean=True)  # dcm2niix breaks its JSON where its clock goes wrong
_STUDY_KEYS = ("PatientID", "PatientName", "StudyInstanceUID")


def read_sidecar(file: File, count: int) -> Scan | None:
    """For a volume file of `count` volumes. None if there is no such file."""
    try:
        with file.open() as stream:
            return _scan(json.loads(stream.read(LONGEST_BYTES)), count)
    except (FileNotFoundError, KeyError):  # the second is a zip's
        return None
    except Exception:  # a damaged file or zip raises errors of every class
        return DAMAGED


def _scan(fields: dict[str, Any], count: int) -> Scan:
    def text(key: str) -> str:
        return "".join(filter(str.isprintable, str(fields.get(key) or "")))

    def words(*keys: str) -> list[str]:
        values = [fields.get(key) or [] for key in keys]
        parts = [part for value in values for part in (value.split("\\") if isinstance(value, str) else value)]
        return [str(part).strip().upper() for part in parts]

    def milliseconds(key: str) -> float | None:
        return 1000 * float(fields[key]) if fields.get(key) is not None else None

    is_converted, maker = "dcm2niix" in text("ConversionSoftware"), text("Manufacturer").upper()
    step_ms = milliseconds("RepetitionTime")  # of a 4D file, it may be the time between volumes
    repetition_ms = milliseconds("RepetitionTimeExcitation") or (
        step_ms if count == 1 or (step_ms or 0) < 100 else None
    )
    flip = fields.get("FlipAngle")
    protocol = ScanSettings(
        text("PulseSequenceName") or text("SequenceName"),
        text("MRAcquisitionType"),
        repetition_ms,
        milliseconds("EchoTime"),
        None if flip is None else float(flip),
        suppresses_fat(words("ScanOptions")),
    )
    image_type = words("ImageType", "ImageTypeText") + ["ND"] * (fields.get("NonlinearGradientCorrection") is False)
    weighting = not_t1_weighted(words("ScanningSequence"), repetition_ms, None)
    description = (text("SeriesDescription") or text("ProtocolName"))[:64]
    date, _, time = text("AcquisitionDateTime").partition("T")
    time = re.sub(r"(?<![\d.])(\d)(?!\d)", r"0\1", time or text("AcquisitionTime"))  # older versions write 9:5:7.25
    offsets = fields.get("FrameTimesStart") or fields.get("VolumeTiming")
    if count == 1 and (trigger_ms := fields.get("TriggerDelayTime")) is not None:
        offsets = [trigger_ms / 1000]
    return Scan(
        kind_of(tuple(image_type), description, int(fields.get("EchoNumber") or 1), weighting),
        protocol if protocol.echo_ms else None,
        None if fields.get("SeriesNumber") is None else int(fields["SeriesNumber"]),
        description,
        tuple(map(text, _STUDY_KEYS)),
        clock_s(date.replace("-", ""), time.removesuffix("Z")) if time.count(":") == 2 else None,
        [float(offset) for offset in offsets] if offsets and len(offsets) == count else None,
        step_is_a_mean=is_converted and not maker.startswith("SIEMENS"),
        has_own_scale=maker.startswith("PHILIPS") and not fields.get("PhilipsScaleSlope"),
    )
