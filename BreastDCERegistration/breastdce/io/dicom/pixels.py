"""The stored pixels of frames."""

from __future__ import annotations

import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np
import pydicom
from pydicom.uid import UID

from breastdce.errors import InputError
from breastdce.io.dicom.frames import Frame
from breastdce.io.volume_file import read_array


class Undecodable(Exception):
    """The pixels of `frame` are damaged."""

    def __init__(self, frame: Frame) -> None:
        self.frame = frame


def stored_type(frame: Frame) -> np.dtype:
    return np.dtype(f"{'i' if frame.pixels.signed else 'u'}{frame.pixels.bits_allocated // 8}")


def by_file(frames: Iterable[Frame]) -> list[list[Frame]]:
    """The frames of each file in stored order, so that a file is read once, from start to end."""
    files = defaultdict(list)
    for frame in frames:
        files[frame.file].append(frame)
    return [sorted(own, key=lambda frame: frame.index or 0) for own in files.values()]


def stored_pixels(frames: list[Frame]) -> Iterator[tuple[Frame, np.ndarray]]:
    """Each of `frames`, which are one item of `by_file`, with its pixels. Raises `Undecodable`."""
    decoded = _decoded(frames) if frames[0].pixels.plain is None else _plain(frames)
    frame = frames[0]
    try:
        for frame, values in zip(frames, decoded, strict=True):
            yield frame, values.reshape(frame.plane.shape)
    except InputError:
        raise
    except Exception as error:  # decoders answer damaged data with errors of every class
        raise Undecodable(frame) from error


def fingerprints(frames: Iterable[Frame]) -> dict[Frame, tuple[int, int]]:
    """Checksums that tell copies apart from other images. A damaged frame has none."""
    sums = {}
    for own in by_file(frame for frame in frames if not frame.truncated):
        try:
            for frame, values in stored_pixels(own):
                data = values.astype(stored_type(frame)).tobytes()
                sums[frame] = zlib.crc32(data), zlib.adler32(data)
        except Undecodable:
            continue
    return sums


def _plain(frames: list[Frame]) -> Iterator[np.ndarray]:
    file, pixels, dtype = frames[0].file, frames[0].pixels, stored_type(frames[0])
    unused_bits = pixels.bits_allocated - pixels.bits_stored
    with file.open() as stream:
        for frame in frames:
            rows, columns = frame.plane.shape
            stream.seek((pixels.plain or range(0)).start + (frame.index or 0) * rows * columns * dtype.itemsize)
            values = read_array(stream, (rows, columns), dtype)
            if unused_bits:  # they can hold an overlay, and a sign must be carried into them
                values <<= unused_bits
                values >>= unused_bits
            yield values
        if file.archive:
            stream.seek(file.size - 1)
            stream.read()  # a zip checks a member's checksum at its end


def _decoded(frames: list[Frame]) -> Iterator[np.ndarray]:
    from pydicom.pixels import get_decoder, iter_pixels  # here, because Slicer's own pydicom may be older

    syntax = UID(frames[0].pixels.syntax)
    advice = "Export the study uncompressed"
    try:
        decoder = get_decoder(syntax)
    except NotImplementedError:
        raise InputError(f"The images are stored as {syntax.name}, for which there is no decoder. {advice}.") from None
    if not decoder.is_available:
        wanted = "; ".join(decoder.missing_dependencies)
        raise InputError(f"The images are stored as {syntax.name}, and no decoder is installed ({wanted}). {advice}.")
    with frames[0].file.open() as stream:
        dataset = pydicom.dcmread(stream, force=True)
    yield from iter_pixels(dataset, indices=[frame.index or 0 for frame in frames])
