"""NIfTI through nibabel, with the geometry that ITK makes of the header.

ITK itself reads no NIfTI-2, turns NaN into 0, and says nothing when a file is truncated or the disk is full.
nibabel and isal, a fast gzip, are imported late, because Slicer's own process has neither.
"""

import math
import tempfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

from breastdce._runtime import limits
from breastdce._runtime.paths import PathLike
from breastdce.image.grid import Grid
from breastdce.image.placement import same_but_for_rounding, square_grid
from breastdce.io.files import File
from breastdce.io.phase_rules import even_times
from breastdce.io.volumes.header import (
    NOT_MAGNITUDE,
    TOO_MANY_AXES,
    Unreadable,
    VolumeFile,
    checked_grid,
    damage_explained,
    grid_in,
)

_SECONDS_IN = {0: 1.0, 8: 1.0, 16: 1e-3, 24: 1e-6}  # by the code of the time unit
_RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])
_GEOMETRY = ("pixdim", "xyzt_units", "qform_code", "sform_code", "quatern_", "qoffset_", "srow_")
_GZIP_MAGIC = b"\x1f\x8b"
_MOST_SPARE_BYTES = 1 << 22


@contextmanager
def _opened(file: File) -> Iterator[Any]:
    from isal import igzip

    with damage_explained(), file.open() as stream:
        zipped = stream.read(2) == _GZIP_MAGIC  # browsers unzip downloads and keep the name
        stream.seek(0)
        yield igzip.IGzipFile(fileobj=stream) if zipped else stream


def read_header(file: File) -> VolumeFile:
    import nibabel

    with _opened(file) as stream:
        start = stream.read(nibabel.Nifti2Header.sizeof_hdr)
    form: Any = nibabel.Nifti2Header if nibabel.Nifti2Header.may_contain_header(start) else nibabel.Nifti1Header
    header = form(start[: form.sizeof_hdr], check=False)
    if header["magic"] != form.single_magic or header.get_data_offset() < form.sizeof_hdr:
        raise ValueError("not a NIfTI header")
    sizes, dtype = [*header.get_data_shape(), 1, 1], header.get_data_dtype()
    if dtype.kind not in "iuf":
        raise Unreadable(NOT_MAGNITUDE)
    if sum(count != 1 for count in sizes[3:]) > 1:
        raise Unreadable(TOO_MANY_AXES)
    (grid, notes), count = _grid(header, nibabel.Nifti1Header(), sizes[:3]), math.prod(sizes[3:])
    slope, intercept = header.get_slope_inter()
    is_scaled = (slope, intercept) not in ((None, None), (1, 0))

    def volumes(wanted: Collection[int]) -> Iterator[np.ndarray]:
        with _opened(file) as stream:
            for index in sorted(wanted):
                offset = header.get_data_offset() + index * grid.voxel_count * dtype.itemsize
                values = nibabel.volumeutils.array_from_file(grid.shape, dtype, stream, offset, "C", mmap=False)
                with np.errstate(over="ignore", invalid="ignore"):
                    values = values.astype(np.float32) * slope + intercept if is_scaled else values
                yield values.astype(values.dtype.newbyteorder("="), copy=False)
            stream.seek(header.get_data_offset() + count * grid.voxel_count * dtype.itemsize - 1)
            if not 0 < len(stream.read(_MOST_SPARE_BYTES)) < _MOST_SPARE_BYTES:  # to the end, where the checksum is
                raise ValueError("not as much data as the header states")

    step_s = float(header["pixdim"][4]) * _SECONDS_IN.get(int(header["xyzt_units"]) & 0x38, 0.0)
    times_s = even_times(step_s, min(sizes[3], count))
    return VolumeFile("NIfTI", grid, 4 if is_scaled else dtype.itemsize, count, volumes, times_s, notes)


def _grid(header: Any, bare: Any, size_ijk: list[int]) -> tuple[Grid, list[str]]:
    """ITK is shown a `bare` NIfTI-1 header with the geometry alone. Its choice of sform or qform is Slicer's too."""
    limits.check_grid(size_ijk[::-1])
    bare.set_data_shape(size_ijk)
    for name in (name for name in header if name.startswith(_GEOMETRY)):
        bare[name] = header[name]
    forms = {name: _RAS_TO_LPS @ getattr(bare, f"get_{name}")() for name in ("sform", "qform") if bare[f"{name}_code"]}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "bare.nii").write_bytes(bare.binaryblock + bytes(4))
        reader = sitk.ImageFileReader()
        reader.SetFileName(str(Path(folder, "bare.nii")))
        try:
            reader.ReadImageInformation()
            grid = grid_in(reader)
        except RuntimeError:  # ITK refuses an sform that is only rounded, too
            grid = checked_grid(size_ijk, forms["sform"][:3, :3], forms["sform"][:3, 3])
    if not forms:
        return grid, ["The NIfTI header gives no orientation, so left and right are not known."]
    grids = {name: square_grid(grid.shape, form[:3, 2::-1], form[:3, 3]) for name, form in forms.items()}
    used = [name for name, other in grids.items() if other and same_but_for_rounding(grid, other)]
    note = "The NIfTI header's sform and qform disagree. The {} was used, as it is in Slicer."
    return grid, [note.format(*used)] if len(used) == 1 < len(forms) else []


def write_nifti(image: sitk.Image, path: PathLike) -> None:
    """Write a 3D scalar image. A name that ends in `.gz` is compressed."""
    write_slices(sitk.GetArrayViewFromImage(image), Grid.of(image), path)


def write_slices(slices: Iterable[np.ndarray], grid: Grid, path: PathLike) -> None:
    import nibabel
    from isal import igzip

    first, to_lps, header = next(rest := iter(slices)), np.eye(4), nibabel.Nifti1Header()
    to_lps[:3] = np.column_stack([(grid.axes_lps * grid.spacing_mm)[:, ::-1], grid.origin_lps])
    header.set_data_shape(grid.shape[::-1])
    header.set_data_dtype(np.uint8 if first.dtype == bool else first.dtype)
    header.set_qform(_RAS_TO_LPS @ to_lps, "scanner")
    header.set_sform(_RAS_TO_LPS @ to_lps, "scanner")
    header.set_xyzt_units("mm", "sec")
    with Path(path).open("wb") as file:
        zipped = Path(path).suffix.lower() == ".gz"
        with igzip.IGzipFile("", "wb", 2, file, mtime=0) if zipped else nullcontext(file) as stream:
            header.write_to(stream)
            for values in chain([first], rest):
                stream.write(np.ascontiguousarray(values).view(np.uint8).data)
