"""NIfTI-1 and NIfTI-2 headers, and a fast NIfTI-1 writer."""

from __future__ import annotations

import gzip
import math
import struct
import zlib
from pathlib import Path
from typing import Any, BinaryIO, Literal

import numpy as np
import SimpleITK as sitk

from breastdce._runtime.threads import in_parallel
from breastdce.image.grid import Grid
from breastdce.image.placement import same_but_for_rounding, square_grid
from breastdce.io.files import File, PathLike
from breastdce.io.volumes.header import Unreadable, VolumeFile, even_times, header_grid

# The fields that we use: their type and offset in a NIfTI-1 header, then in a NIfTI-2 one.
_FIELDS: dict[str, tuple[Any, ...]] = {
    "sizeof_hdr": ("i4", 0, "i4", 0),
    "magic": ("S4", 344, "S4", 4),
    "dim": ("8i2", 40, "8i8", 16),
    "intent_code": ("i2", 68, "i4", 504),
    "datatype": ("i2", 70, "i2", 12),
    "bitpix": ("i2", 72, "i2", 14),
    "pixdim": ("8f4", 76, "8f8", 104),
    "vox_offset": ("f4", 108, "i8", 168),
    "scl": ("2f4", 112, "2f8", 176),
    "xyzt_units": ("u1", 123, "i4", 500),
    "qform_code": ("i2", 252, "i4", 344),
    "sform_code": ("i2", 254, "i4", 348),
    "quatern": ("3f4", 256, "3f8", 352),
    "qoffset": ("3f4", 268, "3f8", 376),
    "srow": ("(3,4)f4", 280, "(3,4)f8", 400),
}
_LAYOUTS = {
    size: np.dtype(
        {
            "names": list(_FIELDS),
            "formats": [field[column] for field in _FIELDS.values()],
            "offsets": [field[column + 1] for field in _FIELDS.values()],
            "itemsize": size,
        }
    )
    for size, column in ((348, 0), (540, 2))
}
_TYPES = {2: "u1", 4: "i2", 8: "i4", 16: "f4", 64: "f8", 256: "i1", 512: "u2", 768: "u4", 1024: "i8", 1280: "u8"}
_MM_IN = {1: 1000.0, 3: 1e-3}  # by unit code: metres and micrometres
_SECONDS_IN = {0: 1.0, 8: 1.0, 16: 1e-3, 24: 1e-6}
_RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0])
_SCANNER_SPACE, _MM_AND_SECONDS, _VECTOR = 1, 10, 1007
_BYTE_ORDERS: tuple[Literal["<", ">"], ...] = ("<", ">")
_GZIP_MAGIC = b"\x1f\x8b"
_PIECE_BYTES = 1 << 20


def read_header(file: File) -> VolumeFile:
    with file.open() as stream:
        zipped = stream.read(2) == _GZIP_MAGIC  # browsers unzip downloads and keep the name
        stream.seek(0)
        start = (gzip.GzipFile(fileobj=stream) if zipped else stream).read(max(_LAYOUTS))
    size, order = next((n, o) for n in _LAYOUTS for o in _BYTE_ORDERS if start[:4] == struct.pack(f"{o}i", n))
    header = np.frombuffer(start, _LAYOUTS[size].newbyteorder(order), count=1)[0]
    if header["magic"] not in (b"n+1", b"n+2") or not 2 <= header["dim"][0] <= 7 or header["vox_offset"] < size:
        raise ValueError("not a NIfTI header")
    if header["datatype"] not in _TYPES:
        raise Unreadable("holds colour or complex voxels. Export the magnitude images.")
    sizes = [*header["dim"][1 : header["dim"][0] + 1].tolist(), 1, 1]
    if sum(count != 1 for count in sizes[3:]) > 1:
        raise Unreadable("has more than four dimensions. Export one echo or Dixon image, with time as fourth axis.")
    grid, notes = _grid(header, sizes[:3])
    slope, intercept = header["scl"].tolist()
    step_s = float(header["pixdim"][4]) * _SECONDS_IN.get(int(header["xyzt_units"]) & 0x38, 0.0)
    return VolumeFile(
        "NIfTI",
        file,
        grid,
        np.dtype(order + _TYPES[int(header["datatype"])]),
        count=math.prod(sizes[3:]),
        encoding="gzip" if zipped else "raw",
        voxel_start=int(header["vox_offset"]),
        scale=(slope, intercept if math.isfinite(intercept) else 0.0) if slope and math.isfinite(slope) else (1.0, 0.0),
        times_s=even_times(step_s, sizes[3]),
        notes=notes,
    )


def _grid(header: np.void, size_ijk: list[int]) -> tuple[Grid, list[str]]:
    """From the sform if it is usable, else from the qform."""
    to_lps = _RAS_TO_LPS * _MM_IN.get(int(header["xyzt_units"]) & 7, 1.0)
    spacing = np.abs(header["pixdim"][1:4].astype(float))
    spacing[(spacing == 0) & (np.array(size_ijk) == 1)] = 1
    with np.errstate(all="ignore"):
        forms = {"sform": to_lps @ header["srow"], "qform": to_lps @ _qform(header, spacing)}
    forms = {name: form for name, form in forms.items() if header[f"{name}_code"] > 0}
    if not forms:
        grid = header_grid(size_ijk, np.abs(to_lps) * spacing, np.zeros(3))
        return grid, ["The NIfTI header gives no orientation, so left and right are not known."]
    grids = {name: square_grid(size_ijk[::-1], form[:, 2::-1], form[:, 3]) for name, form in forms.items()}
    used = next((name for name in forms if grids[name]), next(iter(forms)))
    grid = header_grid(size_ijk, forms[used][:, :3], forms[used][:, 3])
    if all(other and same_but_for_rounding(grid, other) for other in grids.values()):
        return grid, []
    reason = ", since the sform is sheared or empty" if used == "qform" else ""
    return grid, [f"The NIfTI header's sform and qform disagree. The {used} was used{reason}."]


def _qform(header: np.void, spacing: np.ndarray) -> np.ndarray:
    vector = header["quatern"].astype(float)
    rest = 1 - vector @ vector
    scalar = math.sqrt(rest) if rest > 1e-7 else 0.0  # the root of a rounding error would tilt a half turn
    cross = np.cross(np.eye(3), vector)
    rotation = np.eye(3) + 2 * (scalar * cross + cross @ cross) / (scalar**2 + vector @ vector)
    handedness = -1 if header["pixdim"][0] < 0 else 1
    return np.column_stack([rotation * spacing * [1, 1, handedness], header["qoffset"]])


def write_nifti(image: sitk.Image, path: PathLike) -> None:
    """Write a 3D scalar or vector image as ITK would. A name that ends in `.gz` is compressed, on all cores."""
    values = sitk.GetArrayViewFromImage(image)
    header = _header_of(Grid.of(image), values)
    stored = np.ascontiguousarray(np.moveaxis(values, 3, 0) if values.ndim == 4 else values)
    voxels = stored.reshape(-1).view(np.uint8).data
    with Path(path).open("wb") as file:
        if Path(path).suffix.lower() == ".gz":
            _write_gzip(file, header, voxels)
        else:
            file.writelines([header, voxels])


def _header_of(grid: Grid, values: np.ndarray) -> bytes:
    axes = _RAS_TO_LPS @ grid.axes_lps[:, ::-1]
    handedness = np.sign(np.linalg.det(axes))
    header = np.zeros((), _LAYOUTS[348])
    header["sizeof_hdr"], header["vox_offset"], header["magic"] = 348, 352, b"n+1"
    header["dim"] = [3, *grid.shape[::-1], 1, 1, 1, 1]
    if values.ndim == 4:
        header["dim"][[0, 5]] = 5, values.shape[3]
        header["intent_code"] = _VECTOR
    header["datatype"] = next(code for code, name in _TYPES.items() if np.dtype(name) == values.dtype)
    header["bitpix"] = 8 * values.itemsize
    header["pixdim"] = [handedness, *grid.spacing_mm[::-1], 0, 0, 0, 0]
    header["scl"], header["xyzt_units"] = (1, 0), _MM_AND_SECONDS
    header["qform_code"] = header["sform_code"] = _SCANNER_SPACE
    header["quatern"] = _quaternion(axes * [1, 1, handedness])[1:]
    header["qoffset"] = _RAS_TO_LPS @ grid.origin_lps
    header["srow"] = np.column_stack([axes * grid.spacing_mm[::-1], header["qoffset"]])
    return header.tobytes() + bytes(4)


def _quaternion(rotation: np.ndarray) -> np.ndarray:
    """Scalar part first, and not negative. Sums of the matrix's entries give 4 q q', whose eigenvector is q."""
    trace, skew = np.trace(rotation), rotation - rotation.T
    outer = np.empty((4, 4))
    outer[0] = outer[:, 0] = 1 + trace, skew[2, 1], skew[0, 2], skew[1, 0]
    outer[1:, 1:] = rotation + rotation.T + (1 - trace) * np.eye(3)
    quaternion = np.linalg.eigh(outer)[1][:, -1]
    return -quaternion if quaternion[0] < 0 else quaternion


def _write_gzip(file: BinaryIO, header: bytes, voxels: memoryview) -> None:
    """One ordinary gzip stream, whose pieces end on byte boundaries so that they can be compressed side by side."""

    def deflated(piece: bytes | memoryview) -> bytes:
        packer = zlib.compressobj(1, wbits=-zlib.MAX_WBITS, strategy=zlib.Z_RLE)  # noise holds no longer matches
        return packer.compress(piece) + packer.flush(zlib.Z_SYNC_FLUSH)

    pieces: list[bytes | memoryview] = [header]
    pieces += [voxels[start : start + _PIECE_BYTES] for start in range(0, len(voxels), _PIECE_BYTES)]
    file.write(gzip.compress(b"", mtime=0)[:10])
    file.writelines(in_parallel(deflated, pieces))
    file.write(zlib.compressobj(wbits=-zlib.MAX_WBITS).flush())
    file.write(struct.pack("<II", zlib.crc32(voxels, zlib.crc32(header)), (len(header) + len(voxels)) % 2**32))
