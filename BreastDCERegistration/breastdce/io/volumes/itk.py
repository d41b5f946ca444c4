"""NRRD and MetaImage through ITK, with the times that Slicer's sequences and multi-volumes keep in them."""

import re
import shutil
import tempfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import SimpleITK as sitk

from breastdce._runtime import limits
from breastdce._runtime.paths import itk_opens
from breastdce._runtime.threads import side_by_side
from breastdce.io.files import File
from breastdce.io.options import SECONDS_IN
from breastdce.io.phase_rules import even_times, labelled_times
from breastdce.io.volumes.header import NOT_MAGNITUDE, TOO_MANY_AXES, Unreadable, VolumeFile, damage_explained, grid_in

LONGEST_HEADER_BYTES = 1 << 24
_END_OF_HEADER = re.compile(rb"\n\r?\n|ElementDataFile.*\n|\Z")
_CHUNK_BYTES = 1 << 16


def _header_bytes(file: File) -> bytes:
    with file.open() as stream:
        start = stream.read(_CHUNK_BYTES if file.name.lower().endswith((".mha", ".mhd")) else LONGEST_HEADER_BYTES)
    return start[: next(_END_OF_HEADER.finditer(start)).end()]


def _stated(header: bytes, name: str) -> str:
    """A field that ITK uses or skips without telling."""
    line = re.search(rf"^(?:{name}) *(?::(?!=)|=)(.*)", header.decode(errors="surrogateescape"), re.I | re.M)
    return line[1].strip() if line else ""


def data_file(file: File) -> File:
    """The file that holds the voxels, which a detached header names."""
    name = _stated(_header_bytes(file), "data ?file|ElementDataFile")
    return file if name.upper() in ("", "LOCAL") else file.beside(name)


@contextmanager
def _reader(file: File, is_nrrd: bool) -> Iterator[sitk.ImageFileReader]:
    """With the header read. What ITK cannot open where it lies is copied to a private folder for that time."""
    with damage_explained(), ExitStack() as undo:
        path, data = Path(file.path), data_file(file)
        if file.archive or not itk_opens(path):
            folder = undo.enter_context(tempfile.TemporaryDirectory())
            path = Path(folder, "header" + path.suffix)
            for part, copy in {data: Path(folder, data.name), file: path}.items():
                with part.open() as source, copy.open("wb") as target:
                    shutil.copyfileobj(source, target)
        data.open().close()  # for the cause, if it is missing
        reader = sitk.ImageFileReader()
        reader.SetImageIO("NrrdImageIO" if is_nrrd else "MetaImageIO")
        reader.SetFileName(str(path))
        reader.ReadImageInformation()
        yield reader


def read_header(file: File) -> VolumeFile:
    is_nrrd, header = file.name.lower().endswith((".nrrd", ".nhdr")), _header_bytes(file)
    kinds = _stated(header, "kinds").lower().split()
    with _reader(file, is_nrrd) as reader:
        sizes, components = reader.GetSize(), reader.GetNumberOfComponents()
    if any("color" in kind or kind == "complex" for kind in kinds):
        raise Unreadable(NOT_MAGNITUDE)
    axes = len(sizes) - (len(sizes) == 4 or (kinds[-1:] == ["time"] and components == 1))
    if axes not in (2, 3) or (axes < len(sizes) and (components > 1 or "time" in kinds[:-1])):
        raise Unreadable(TOO_MANY_AXES)
    if is_nrrd and not _stated(header, "spacings|space ?directions"):
        raise Unreadable("gives no voxel size. Save it again with its geometry.")
    if re.match(r'"(?!mm"|")', _stated(header, "space ?units")) or "bz" in _stated(header, "encoding").lower():
        raise Unreadable("uses bzip2 or other units than mm, which ITK and Slicer do not. Save it again without.")
    grid, count = grid_in(reader, axes), components if axes == len(sizes) else sizes[-1]
    voxel_bytes = sitk.Image([1, 1], reader.GetPixelID()).GetSizeOfPixelComponent()

    def volumes(wanted: Collection[int]) -> Iterator[np.ndarray]:
        limits.check_memory((count + len(wanted)) * grid.voxel_count * voxel_bytes, "Reading this file")
        with _reader(file, is_nrrd) as reader:
            image, _ = side_by_side(reader.Execute, lambda: _verify(file, header))
        values = sitk.GetArrayViewFromImage(image)
        values = np.moveaxis(values, -1, 0) if components > 1 else values.reshape(count, *grid.shape)
        yield from (values[index].reshape(grid.shape).copy() for index in sorted(wanted))

    unplaced = is_nrrd and not re.match("(?i)right|left|ras|las|lps", _stated(header, "space"))
    notes = ["The NRRD header names no patient space. Left-posterior-superior was assumed."] * unplaced
    times_s = (
        _times(reader, header, count) if is_nrrd else even_times(reader.GetSpacing()[-1] * (axes < len(sizes)), count)
    )
    return VolumeFile("NRRD" if is_nrrd else "MetaImage", grid, voxel_bytes, count, volumes, times_s, notes)


def _verify(file: File, header: bytes) -> None:
    """ITK gives compressed voxels even if they fail their checksum."""
    if not _stated(header, "encoding|CompressedData").lower().startswith(("gz", "true")):
        return
    unpacker, data = zlib.decompressobj(wbits=47), data_file(file)
    with data.open() as stream:
        stream.seek(len(header) if data is file else 0)
        for _ in range(int(_stated(header, "line ?skip") or 0)):
            stream.readline()
        while not unpacker.eof and (chunk := stream.read(_CHUNK_BYTES)):
            unpacker.decompress(chunk)
    if not unpacker.eof:
        raise EOFError


def _times(reader: sitk.ImageFileReader, header: bytes, count: int) -> list[float] | None:
    keys = {key.lower(): reader.GetMetaData(key) for key in reader.GetMetaDataKeys()}
    if labels := keys.get("multivolume.framelabels"):
        return labelled_times(labels.split(","), keys.get("multivolume.frameidentifyingdicomtagunits", ""), count)
    unit = next((unit for unit in re.findall(r"\w+", _stated(header, "units").lower()) if unit in SECONDS_IN), "")
    if indices := keys.get("axis 0 index values") or keys.get("axis 3 index values"):
        return labelled_times([unquote(label) for label in indices.split()], unit, count)
    return even_times(reader.GetSpacing()[-1] * SECONDS_IN[unit] * (reader.GetNumberOfComponents() == 1), count)
