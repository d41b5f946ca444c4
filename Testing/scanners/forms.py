"""The known exam as a list of 2D images, with the attributes that each form gives them."""

import copy
import datetime
from dataclasses import dataclass, field

import numpy as np
from pydicom import uid

from scanners.known import GRID, TIMES_S, VALUES

VENDORS = {"ge": "GE MEDICAL SYSTEMS", "siemens": "SIEMENS", "philips": "Philips Medical Systems"}
LAYOUTS = ("series_per_phase", "one_series", "pre_apart")
PACKINGS = ("classic", "file_per_volume", "file_per_series")
SCALINGS = ("none", "per_slice", "philips", "signed", "overlay_bits")
SYNTAXES = {
    "explicit": uid.ExplicitVRLittleEndian,
    "implicit": uid.ImplicitVRLittleEndian,
    "big_endian": uid.ExplicitVRBigEndian,
    "deflated": uid.DeflatedExplicitVRLittleEndian,
    "rle": uid.RLELossless,
    "jpeg_lossless": uid.JPEGLosslessSV1,
    "jpeg_ls": uid.JPEGLSLossless,
    "jpeg_2000": uid.JPEG2000Lossless,
}
PATIENT = {"PatientName": "Müller^Zoë", "PatientID": "ID-4711", "StudyInstanceUID": "2.25.4711"}

GE_DURATION = ("GEMS_ACQU_01", 0x0019, 0x5A, "FL")
GE_TRANSMIT_GAIN = ("GEMS_ACQU_01", 0x0019, 0xF9, "DS")
GE_COMPONENT = ("GEMS_PARM_01", 0x0043, 0x2F, "SS")
SIEMENS_DURATION = ("SIEMENS MR HEADER", 0x0019, 0x0B, "DS")
PHILIPS_DURATION = ("Philips MR Imaging DD 001", 0x2005, 0x33, "FL")
PHILIPS_SCALE_SLOPE = ("Philips MR Imaging DD 001", 0x2005, 0x0E, "FL")
PHILIPS_DYNAMIC_START = ("Philips MR Imaging DD 001", 0x2005, 0xA0, "FL")


@dataclass(frozen=True)
class Form:
    vendor: str = "siemens"
    layout: str = "series_per_phase"
    packing: str = "classic"
    clock: str = "acquisition"
    scaling: str = "none"
    syntax: str = "explicit"
    numbering: str = "by_volume"  # of InstanceNumber; or "by_position", "downwards", "arbitrary"
    extras: tuple[str, ...] = ()
    preamble: bool = True
    zipped: bool = False

    @property
    def is_timed(self):
        return self.clock not in UNTIMED


@dataclass
class Image:
    phase: int
    k: int
    pixels: np.ndarray
    tags: dict = field(default_factory=dict)  # by keyword, or by a private attribute's tuple

    def changed(self, pixels=None, **tags):
        return Image(self.phase, self.k, self.pixels if pixels is None else pixels, self.tags | tags)


def images_of(form):
    images = [_image(form, phase, k) for phase in range(len(TIMES_S)) for k in range(GRID.shape[0])]
    for extra in sorted(form.extras, key=list(EXTRAS).index):
        images = EXTRAS[extra](images)
    return images


def _image(form, phase, k):
    first = {"series_per_phase": phase, "one_series": 0, "pre_apart": min(phase, 1)}[form.layout]
    count = {"series_per_phase": 1, "one_series": 4, "pre_apart": 3 if first else 1}[form.layout]
    repeat, depth = phase - first, GRID.shape[0]
    number = 100 * first + 301 if form.vendor == "philips" else 3 * first + 4
    names = {
        "ge": f"Ph{first}/Ax VIBRANT" if first else "Ax VIBRANT",
        "siemens": "t1_fl3d_tra",
        "philips": "dyn_THRIVE",
    }
    instance = {
        "by_volume": repeat * depth + k,
        "downwards": repeat * depth + depth - 1 - k,
        "by_position": k * count + repeat,
        "arbitrary": np.random.default_rng(5).permutation(count * depth)[repeat * depth + k],
    }
    tags = PATIENT | {
        "SpecificCharacterSet": "ISO_IR 100",
        "StudyDate": "20240229",
        "StudyTime": "090000",
        "Modality": "MR",
        "Manufacturer": VENDORS[form.vendor],
        "ImageType": ["ORIGINAL", "PRIMARY", "M"],
        "SeriesInstanceUID": f"2.25.1{number}",
        "SeriesNumber": number,
        "SeriesDescription": names[form.vendor],
        "InstanceNumber": int(instance[form.numbering]) + 1,
        "SOPInstanceUID": f"2.25.2{phase}{k}",
        "FrameOfReferenceUID": "2.25.3",
        "PatientPosition": "FFP",
        "ScanningSequence": "GR",
        "SequenceVariant": "SP",
        "ScanOptions": "FS",
        "MRAcquisitionType": "3D",
        "RepetitionTime": 4.5 + 0.05 * first,
        "EchoTime": 1.7,
        "FlipAngle": 10,
        "SliceThickness": 3,
        "PixelSpacing": GRID.spacing_mm[1:].tolist(),
        "ImageOrientationPatient": np.round([*GRID.axes_lps[:, 2], *GRID.axes_lps[:, 1]], 8).tolist(),
        "ImagePositionPatient": np.round(GRID.index_to_lps([k, 0, 0]), 6).tolist(),
        "BitsStored": 12,
    }
    tags |= {
        "ge": {GE_DURATION: 55e6},
        "siemens": {SIEMENS_DURATION: 55000},
        "philips": {PHILIPS_DURATION: 55.0 * count, PHILIPS_SCALE_SLOPE: 1.0},
    }[form.vendor]
    if form.vendor == "philips" or form.packing != "classic":
        tags["TemporalPositionIdentifier"] = repeat + 1
    tags |= CLOCKS[form.clock](TIMES_S[phase], TIMES_S[first], k, repeat)
    return _scaled(Image(phase, k, VALUES[phase, k], tags), form.scaling)


def _scaled(image, scaling):
    if scaling in ("per_slice", "signed") and PHILIPS_SCALE_SLOPE in image.tags:
        image.tags[PHILIPS_SCALE_SLOPE] = 1.0 + (image.k + image.phase) % 4 * (scaling == "per_slice")
    if scaling == "per_slice":
        factor = 1 + (image.k + image.phase) % 4
        return image.changed(
            image.pixels * factor + 10, RescaleSlope=round(1 / factor, 9), RescaleIntercept=round(-10 / factor, 9)
        )
    if scaling == "philips":  # the displayed values differ in scale from phase to phase
        factor = 1 + (image.k + image.phase) % 3
        image.tags[PHILIPS_SCALE_SLOPE] = float(factor)
        return image.changed(image.pixels * factor, RescaleSlope=1.5 + image.phase, RescaleIntercept=0)
    if scaling == "signed":
        return image.changed(image.pixels.astype(np.int16) - 400, RescaleSlope=1, RescaleIntercept=400, BitsStored=16)
    return image.changed(image.pixels | 0x8000) if scaling == "overlay_bits" else image


def at(seconds, pattern="%H%M%S.%f", start="2024-02-29 09:15:07"):
    return (datetime.datetime.fromisoformat(start) + datetime.timedelta(seconds=seconds)).strftime(pattern)


_LATE = "2024-02-29 23:55:30"

# Each takes the phase's time, that of the first phase of its series, the slice, and the phase's place in its series.
CLOCKS = {
    "acquisition": lambda t, t0, k, n: {"AcquisitionDate": "20240229", "AcquisitionTime": at(t), "TriggerTime": 0},
    "per_slice": lambda t, t0, k, n: {"AcquisitionTime": at(t + 11.5 * (2 * k % 5))},
    "date_time": lambda t, t0, k, n: {"AcquisitionDateTime": at(t, "%Y%m%d%H%M%S.%f+0100")},
    "colons": lambda t, t0, k, n: {"AcquisitionDate": "2024.02.29", "AcquisitionTime": at(t, "%H:%M:%S")},
    "minutes": lambda t, t0, k, n: {"AcquisitionTime": at(t, "%H%M")},
    "midnight": lambda t, t0, k, n: {"AcquisitionDate": at(t, "%Y%m%d", _LATE), "AcquisitionTime": at(t, start=_LATE)},
    "midnight_no_date": lambda t, t0, k, n: {"AcquisitionTime": at(t + 9 * k, start=_LATE)},
    "midnight_one_date": lambda t, t0, k, n: {"AcquisitionDate": "19900101", "AcquisitionTime": at(t, start=_LATE)},
    "trigger": lambda t, t0, k, n: {"AcquisitionTime": at(0), "ContentTime": at(0), "TriggerTime": 1000 * t},
    "trigger_alone": lambda t, t0, k, n: {"TriggerTime": 1000 * t},
    "trigger_restarts": lambda t, t0, k, n: {"AcquisitionTime": at(t0), "TriggerTime": 1000 * (t - t0)},
    "content": lambda t, t0, k, n: {"AcquisitionTime": at(0), "ContentTime": at(t + 60 + k)},
    "absent": lambda t, t0, k, n: {},
    "all_equal": lambda t, t0, k, n: {"AcquisitionTime": "000000", "ContentTime": "000000", "SeriesTime": "000000"},
    "counted": lambda t, t0, k, n: {"AcquisitionNumber": n + 1},
    "invented": lambda t, t0, k, n: {"AcquisitionTime": at(-97 * t), "TemporalPositionIdentifier": n + 1},
}
UNTIMED = ("absent", "all_equal", "counted", "invented")


def another_series(images, offset, pixels=lambda image: image.pixels // 2, suffix="", **tags):
    """Copies in series of their own, numbered `offset` later."""
    return [
        image.changed(
            pixels(image),
            **{
                "SeriesNumber": image.tags["SeriesNumber"] + offset,
                "SeriesInstanceUID": f"{image.tags['SeriesInstanceUID']}.{offset}",
                "SOPInstanceUID": f"{image.tags['SOPInstanceUID']}.{offset}",
                "SeriesDescription": image.tags["SeriesDescription"] + suffix,
            }
            | tags,
        )
        for image in images
    ]


def same_series(images, offset, private=(), **tags):
    copies = another_series(images, offset, **tags)
    for image, other in zip(images, copies, strict=True):
        other.tags |= {key: image.tags[key] for key in ("SeriesNumber", "SeriesInstanceUID")} | dict(private)
        other.tags["InstanceNumber"] += 100 * offset
    return copies


def _dynamic(images):
    return [image for image in images if image.tags["SOPInstanceUID"].count(".") == 2]


def _adding(make):
    return lambda images: make(_dynamic(images)) + images


def _dixon(images):
    kinds = [
        same_series(images, n, ImageType=["DERIVED", "PRIMARY", kind]) for n, kind in enumerate(("F", "IP", "OP"), 20)
    ]
    return [image for kind in kinds for image in kind] + [
        i.changed(ImageType=["DERIVED", "PRIMARY", "W"]) for i in images
    ]


def _other_scans(images):
    first = [image for image in images if image.phase == 0]
    return [
        *another_series(first, 50, SeriesDescription="t2_tse", ScanningSequence="SE", RepetitionTime=4000, EchoTime=90),
        *another_series(first, 51, SeriesDescription="t1 plain", ScanOptions=""),
        *another_series(first, 52, SeriesDescription="t1 map", FlipAngle=2),
        *another_series(first, 53, SeriesDescription="3 plane", ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"]),
    ]


def _resent(images):
    return another_series(images, 60, lambda image: image.pixels)


def _no_frame_of_reference(images):
    return [image.changed(FrameOfReferenceUID=f"2.25.9{number}") for number, image in enumerate(images)]


# What else a study may hold. None of it changes the right answer.
EXTRAS = {
    "dixon": _dixon,
    "subtractions": _adding(lambda own: another_series(own, 1, ImageType=["DERIVED", "PRIMARY", "M", "SUB"])),
    "named_subtractions": _adding(lambda own: another_series(own, 31, suffix="_SUB")),
    "ge_subtractions": _adding(lambda own: another_series(own, 32, SeriesDescription="(7/2/1)-(4/1/1)")),
    "projections": _adding(lambda own: another_series(own, 2, ImageType=["ORIGINAL", "PRIMARY", "MIP_TRA"])),
    "moco": _adding(lambda own: another_series(own, 33, ImageType=["ORIGINAL", "PRIMARY", "M", "MOCO"])),
    "orig": _adding(lambda own: another_series(own, 34, suffix=" ORIG")),
    "phase_images": _adding(lambda own: same_series(own, 35, ImageType=["ORIGINAL", "PRIMARY", "P"])),
    "second_echo": _adding(lambda own: same_series(own, 36, EchoTime=3.9)),
    "diffusion": _adding(lambda own: another_series(own, 37, ScanningSequence="EP", SeriesDescription="ep2d")),
    "other_scans": _adding(_other_scans),
    "copied_files": _adding(lambda own: [copy.copy(image) for image in own[3:9]]),
    "resent_series": _adding(_resent),
    "frame_of_reference_per_slice": _no_frame_of_reference,
}
