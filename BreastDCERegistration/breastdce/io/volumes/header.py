"""A NIfTI, NRRD or MetaImage file: a header, then the voxels of one or more volumes in a row."""

from __future__ import annotations

import bz2
import gzip
import io
import zlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import BinaryIO, cast

import numpy as np

from breastdce._runtime import limits
from breastdce.errors import InputError
from breastdce.image.grid import Grid
from breastdce.image.placement import square_grid
from breastdce.io.files import File

CHUNK_BYTES = 1 << 22
LONGEST_HEADER_BYTES = 1 << 24
PLAUSIBLE_STEP_S = (1.5, 1800.0)  # a step of 1 is a default, and a smaller one the repetition time


class Unreadable(InputError):
    """What is wrong with one file, worded to follow "The file ". The caller says which file it is."""


@dataclass(frozen=True, eq=False)
class VolumeFile:
    format: str
    data: File
    grid: Grid
    dtype: np.dtype
    count: int = 1  # of volumes: phases, or a vector's components
    interleaved: bool = False  # a voxel's values lie side by side, instead of volume after volume
    encoding: str = "raw"
    stream_start: int = 0  # where the encoded data starts in the file
    voxel_start: int = 0  # where the voxels start in the decoded data
    scale: tuple[float, float] = (1.0, 0.0)  # slope and intercept
    times_s: Sequence[float] | None = None
    notes: Sequence[str] = ()

    @property
    def is_scaled(self) -> bool:
        return self.scale != (1.0, 0.0)

    @property
    def data_bytes(self) -> int:
        return self.count * self.grid.voxel_count * self.dtype.itemsize

    def volumes(self, wanted: Collection[int]) -> Iterator[np.ndarray]:
        """The wanted volumes in file order. The whole file is read, since its checksum comes last."""
        with self._voxels() as stream:
            if self.interleaved:
                stored = self._untangled(stream, wanted)
                while stored:
                    yield self._scaled(stored.pop(0))
            else:
                for index in range(self.count):
                    volume = read_array(stream, self.grid.shape, self.dtype)
                    if index in wanted:
                        yield self._scaled(volume)
            if self.encoding != "raw" and len(stream.read(CHUNK_BYTES)) == CHUNK_BYTES:
                raise ValueError("far more data than the header states")

    def _untangled(self, stream: BinaryIO, wanted: Collection[int]) -> list[np.ndarray]:
        volumes = {index: np.empty(self.grid.shape, self.dtype) for index in sorted(wanted)}
        for k in range(self.grid.shape[0]):
            values = read_array(stream, (*self.grid.shape[1:], self.count), self.dtype)
            for index, volume in volumes.items():
                volume[k] = values[..., index]
        return list(volumes.values())

    def _scaled(self, stored: np.ndarray) -> np.ndarray:
        if not self.is_scaled:
            return stored.astype(self.dtype.newbyteorder("="), copy=False)
        values = stored.astype(np.float32)
        with np.errstate(over="ignore", invalid="ignore"):
            values *= self.scale[0]
            values += self.scale[1]
        return values

    @contextmanager
    def _voxels(self) -> Iterator[BinaryIO]:
        with damage_explained(), self.data.open() as file:
            file.seek(self.stream_start)
            stream: object = file
            if self.encoding == "gzip":
                stream = gzip.GzipFile(fileobj=file)
            elif self.encoding == "bzip2":
                stream = bz2.BZ2File(file)
            elif self.encoding == "zlib":
                unpacker = zlib.decompressobj(wbits=47)
                stream = io.BytesIO(unpacker.decompress(file.read(), self.data_bytes + 1))
                if not unpacker.eof:
                    raise EOFError
            elif self.encoding == "text":
                stream = io.BytesIO(np.array(file.read().split()).astype(self.dtype).tobytes())
            cast(BinaryIO, stream).seek(self.voxel_start, io.SEEK_CUR)
            yield cast(BinaryIO, stream)


def read_array(stream: BinaryIO, shape: Sequence[int], dtype: np.dtype) -> np.ndarray:
    """In pieces, because a decompressor makes a copy of all that it is asked for."""
    values = np.empty(shape, dtype)
    space = values.reshape(-1).view(np.uint8).data
    for start in range(0, len(space), CHUNK_BYTES):
        piece = space[start : start + CHUNK_BYTES]
        if cast(io.BufferedIOBase, stream).readinto(piece) != len(piece):
            raise EOFError
    return values


@contextmanager
def damage_explained() -> Iterator[None]:
    """Decompressors and parsers answer a damaged file with errors of every class."""
    try:
        yield
    except InputError:
        raise
    except EOFError as error:
        raise Unreadable("is truncated. Copy or export it again.") from error
    except PermissionError as error:
        raise Unreadable("cannot be opened. Check its permissions.") from error
    except FileNotFoundError as error:
        raise Unreadable("is missing, or names a data file that is missing. Copy it again.") from error
    except Exception as error:
        raise Unreadable("is damaged, or is not what its name says. Copy or export it again.") from error


def header_lines(stream: BinaryIO) -> Iterator[str]:
    """The lines of a text header. After each, `stream` stands at the start of the next."""
    while stream.tell() < LONGEST_HEADER_BYTES and (line := stream.readline(LONGEST_HEADER_BYTES)):
        yield line.decode("utf-8-sig", "replace").strip()


def header_grid(size_ijk: Sequence[int], steps_lps: np.ndarray, origin_lps: np.ndarray) -> Grid:
    """The grid of a header that lists i, j and k in this order, as all these formats do."""
    limits.check_grid(size_ijk[::-1])
    grid = square_grid(size_ijk[::-1], steps_lps[:, ::-1], origin_lps)
    if grid is None:
        raise Unreadable("has sheared axes or an impossible voxel size. Resample it, or export it again.")
    return grid


def even_times(step_s: float, count: int) -> list[float] | None:
    """The times that a fourth spacing stands for, if it can be the time between phases."""
    plausible = count > 1 and PLAUSIBLE_STEP_S[0] <= step_s <= PLAUSIBLE_STEP_S[1]
    return [index * step_s for index in range(count)] if plausible else None
