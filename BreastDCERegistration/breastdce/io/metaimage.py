"""MetaImage headers (.mha, .mhd)."""

from __future__ import annotations

import numpy as np

from breastdce.io.files import File
from breastdce.io.volumes.header import Unreadable, VolumeFile, even_times, header_grid, header_lines

_TYPES = {"CHAR": "i1", "SHORT": "i2", "INT": "i4", "LONG": "i4", "LONG_LONG": "i8"}
_TYPES |= {f"U{name}": code.replace("i", "u") for name, code in _TYPES.items()} | {"FLOAT": "f4", "DOUBLE": "f8"}


def read_header(file: File) -> VolumeFile:
    fields = {}
    with file.open() as stream:
        for line in header_lines(stream):
            name, _, value = line.partition("=")
            fields[name.strip()] = value.strip()
            if "ElementDataFile" in fields:
                break
        stream_start = stream.tell()

    def numbers(default: np.ndarray, *names: str) -> np.ndarray:
        return next((np.array(fields[name].split(), float) for name in names if name in fields), default)

    def is_set(*names: str) -> bool:
        return any(fields.get(name, "").lower() == "true" for name in names)

    sizes = [int(size) for size in fields["DimSize"].split()]
    rank, channels = len(sizes), int(fields.get("ElementNumberOfChannels", 1))
    if not 2 <= rank <= 4 - (channels > 1) or int(fields.get("HeaderSize", 0)) or fields.get("BinaryData") == "False":
        raise Unreadable("uses a rare form of MetaImage. Save it again as NIfTI or NRRD.")
    spacing = numbers(np.ones(rank), "ElementSpacing", "ElementSize")
    steps, origin = np.eye(4), np.zeros(4)
    steps[:rank, :rank] = numbers(np.eye(rank), "TransformMatrix", "Rotation", "Orientation").reshape(rank, rank).T
    steps[:, :rank] *= spacing
    origin[:rank] = numbers(np.zeros(rank), "Offset", "Position", "Origin")
    order = ">" if is_set("BinaryDataByteOrderMSB", "ElementByteOrderMSB") else "<"
    local = fields["ElementDataFile"].upper() == "LOCAL"
    return VolumeFile(
        "MetaImage",
        file if local else file.beside(fields["ElementDataFile"]),
        header_grid([*sizes, 1][:3], steps[:3, :3], origin[:3]),
        np.dtype(order + _TYPES[fields["ElementType"].removeprefix("MET_")]),
        count=sizes[3] if rank == 4 else channels,
        interleaved=channels > 1,
        encoding="zlib" if is_set("CompressedData") else "raw",
        stream_start=stream_start if local else 0,
        times_s=even_times(float(spacing[3]), sizes[3]) if rank == 4 else None,
    )
