"""NRRD headers, with the times that Slicer's sequences and multi-volumes keep in them."""

from __future__ import annotations

import math
import re
from itertools import pairwise, takewhile
from urllib.parse import unquote

import numpy as np

from breastdce.io.files import File
from breastdce.io.options import SECONDS_IN
from breastdce.io.volumes.header import Unreadable, VolumeFile, even_times, header_grid, header_lines

_TYPE_NAMES = {
    "i1": "signed char,int8,int8_t",
    "u1": "uchar,unsigned char,uint8,uint8_t",
    "i2": "short,short int,signed short,signed short int,int16,int16_t",
    "u2": "ushort,unsigned short,unsigned short int,uint16,uint16_t",
    "i4": "int,signed int,int32,int32_t",
    "u4": "uint,unsigned int,uint32,uint32_t",
    "i8": "longlong,long long,long long int,signed long long,signed long long int,int64,int64_t",
    "u8": "ulonglong,unsigned long long,unsigned long long int,uint64,uint64_t",
    "f4": "float",
    "f8": "double",
}
_TYPES = {name: code for code, names in _TYPE_NAMES.items() for name in names.split(",")}
_ENCODINGS = {"raw": "raw", "gz": "gzip", "gzip": "gzip", "bz2": "bzip2", "bzip2": "bzip2"}
_ENCODINGS |= dict.fromkeys(("txt", "text", "ascii"), "text")
_SIGNS_TO_LPS = {"ras": (-1, -1, 1), "las": (1, -1, 1), "lps": (1, 1, 1)}
_MM_IN = {"m": 1000.0, "cm": 10.0, "um": 1e-3}
_SPATIAL_KINDS = ("domain", "space", "???", "none")


def read_header(file: File) -> VolumeFile:
    with file.open() as stream:
        lines = list(takewhile(bool, header_lines(stream)))
        stream_start = stream.tell()
    if not lines[0].startswith("NRRD"):
        raise ValueError("not a NRRD header")
    pairs = (re.split(r":[= ]?", line, maxsplit=1) for line in lines[1:] if ":" in line and line[0] != "#")
    fields = {name.lower().replace(" ", ""): value.strip() for name, value in pairs}
    sizes = [int(size) for size in fields["sizes"].split()]
    directions = [_vector(text) for text in re.findall(r"none|\([^)]*\)", fields.get("spacedirections", ""))]
    time_axis = _time_axis(fields, sizes, directions)
    spatial = [axis for axis in range(len(sizes)) if axis != time_axis]
    count = 1 if time_axis is None else sizes[time_axis]
    to_lps, notes = _space(fields)
    steps = _steps(fields, directions, spatial)
    origin = [*_vector(fields.get("spaceorigin", "")), 0, 0, 0][:3]
    grid = header_grid([*(sizes[axis] for axis in spatial), 1][:3], to_lps @ steps, to_lps @ origin)
    dtype = np.dtype((">" if fields.get("endian") == "big" else "<") + _TYPES[fields["type"].lower()])
    data = file.beside(fields["datafile"]) if "datafile" in fields else file
    skip = int(fields.get("byteskip", 0))
    if fields["encoding"].lower() not in _ENCODINGS or int(fields.get("lineskip", 0)):
        raise Unreadable("uses a rare form of NRRD. Save it again with raw or gzip encoding.")
    return VolumeFile(
        "NRRD",
        data,
        grid,
        dtype,
        count,
        interleaved=time_axis == 0,
        encoding=_ENCODINGS[fields["encoding"].lower()],
        stream_start=stream_start if data is file and skip >= 0 else 0,
        voxel_start=skip if skip >= 0 else data.size - math.prod(sizes) * dtype.itemsize,
        times_s=None if time_axis is None else _times(fields, directions, time_axis, count),
        notes=notes,
    )


def _vector(text: str) -> list[float]:
    return [float(part) for part in text.strip("()").split(",")] if text.startswith("(") else []


def _per_axis(fields: dict[str, str], name: str, axis: int) -> str:
    items = re.findall(r'"[^"]*"|\S+', fields.get(name, ""))
    return items[axis].strip('"').lower() if axis < len(items) else ""


def _time_axis(fields: dict[str, str], sizes: list[int], directions: list[list[float]]) -> int | None:
    """The axis that is not space, by its kind or its lack of a direction. Of four plain axes it is the last."""
    kinds = fields.get("kinds", "").lower().split()
    if any("color" in kind or kind == "complex" for kind in kinds):
        raise Unreadable("holds colour or complex voxels. Export the magnitude images.")
    others = {axis for axis, kind in enumerate(kinds) if kind not in _SPATIAL_KINDS}
    others |= {axis for axis, direction in enumerate(directions) if not direction}
    axis = min(others) if others else 3 if len(sizes) == 4 else None
    if len(others) > 1 or len(sizes) - (axis is not None) not in (2, 3) or axis not in (None, 0, len(sizes) - 1):
        raise Unreadable("is neither a volume nor a series of volumes. Export it with time as the first or last axis.")
    return axis


def _space(fields: dict[str, str]) -> tuple[np.ndarray, list[str]]:
    """The matrix to LPS millimetres, and a note if the header does not name a patient's space."""
    space = fields.get("space", "").lower()
    initials = "".join(word[0] for word in space.split("-")) if "-" in space else space
    to_lps = np.diag(_SIGNS_TO_LPS.get(initials[:3], (1, 1, 1))) * _MM_IN.get(_per_axis(fields, "spaceunits", 0), 1.0)
    known = initials[:3] in _SIGNS_TO_LPS
    return to_lps, [] if known else ["The NRRD header names no patient space. Left-posterior-superior was assumed."]


def _steps(fields: dict[str, str], directions: list[list[float]], spatial: list[int]) -> np.ndarray:
    if directions:
        steps = [[*directions[axis], 0.0][:3] for axis in spatial]
    elif "spacings" in fields:
        steps = (np.eye(3)[: len(spatial)].T * [float(_per_axis(fields, "spacings", a)) for a in spatial]).T.tolist()
    else:
        raise Unreadable("gives no voxel size. Save it again with its geometry.")
    if len(steps) == 2:
        normal = np.cross(steps[0], steps[1])
        steps.append((normal / max(float(np.linalg.norm(normal)), 1e-12)).tolist())
    return np.array(steps).T


def _times(fields: dict[str, str], directions: list[list[float]], axis: int, count: int) -> list[float] | None:
    unit = _per_axis(fields, "units", axis)
    if "multivolume.framelabels" in fields:
        labels = fields["multivolume.framelabels"].split(",")
        unit = fields.get("multivolume.frameidentifyingdicomtagunits", "").lower()
    elif indices := fields.get(f"axis{axis}indexvalues") or fields.get("axis3indexvalues"):
        labels = [unquote(label) for label in indices.split()]
    else:
        step = directions[axis][3:] if directions else []
        step_in_unit = step[0] if step else float(_per_axis(fields, "spacings", axis) or "nan")
        return even_times(step_in_unit * SECONDS_IN.get(unit, 0.0), count)
    try:
        times_s = [float(label) * SECONDS_IN[unit] for label in labels]
    except (ValueError, KeyError):  # the index is text, or is not a time
        return None
    steps_s = [later - earlier for earlier, later in pairwise(times_s)]
    if len(times_s) != count or not steps_s or not all(0 < step_s < math.inf for step_s in steps_s):
        return None
    return times_s if even_times(float(np.median(steps_s)), count) else None  # Slicer's default counts 0, 1, 2 "s"
