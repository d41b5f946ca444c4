"""The stored pixels of frames."""

import os
import re
import struct
import tempfile
import threading
import warnings
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import numpy as np
import pydicom
from pydicom import uid

from breastdce.errors import InputError
from breastdce.io.dicom.read.frames import Frame

# pydicom tries GDCM first, which ends the whole process when a header and its data disagree.
_SAFER_DECODERS = dict.fromkeys(uid.JPEGLSTransferSyntaxes, "pyjpegls")
_SAFER_DECODERS |= dict.fromkeys(uid.JPEG2000TransferSyntaxes, "pylibjpeg") | {uid.RLELossless: "pydicom"}
_JPEG_FRAMES = {0xC0, 0xC1, 0xC3, 0xF7}  # baseline, extended, lossless and JPEG-LS
_JPEG_SEGMENTS = {*_JPEG_FRAMES, 0xC4, 0xDB, 0xDD, *range(0xE0, 0xF0), 0xF8, 0xFE}  # with tables, restarts and comments
_JPEG_DAMAGE = re.compile(rb"(Corrupt JPEG data: (?!1 extraneous)|Premature end of JPEG).*\n?")  # one byte is padding
_STANDARD_ERROR = threading.Lock()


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
            values = np.frombuffer(stream.read(rows * columns * dtype.itemsize), dtype, rows * columns)
            if unused_bits:  # they can hold an overlay, and a sign must be carried into them
                values = values << unused_bits >> unused_bits
            yield values
        if file.archive:
            stream.seek(file.size - 1)
            stream.read()  # a zip checks a member's checksum at its end


def _decoded(frames: list[Frame]) -> Iterator[np.ndarray]:
    from pydicom.encaps import generate_frames  # here, because Slicer's own pydicom may be older
    from pydicom.pixels import get_decoder, iter_pixels

    syntax = uid.UID(frames[0].pixels.syntax)
    advice = "Export the study uncompressed"
    try:
        decoder = get_decoder(syntax)
    except NotImplementedError:
        raise InputError(f"The images are stored as {syntax.name}, for which there is no decoder. {advice}.") from None
    if (
        syntax == uid.JPEGExtended12Bit
        and frames[0].pixels.bits_stored > 8
        and "pylibjpeg" not in decoder.available_plugins
    ):
        raise InputError(f"The images are stored as 12-bit {syntax.name}, which needs pylibjpeg-libjpeg. {advice}.")
    if not decoder.is_available:
        wanted = "; ".join(decoder.missing_dependencies)
        raise InputError(f"The images are stored as {syntax.name}, and no decoder is installed ({wanted}). {advice}.")
    with frames[0].file.open() as stream:
        dataset = pydicom.dcmread(stream, force=True)
    if syntax in (*uid.JPEGTransferSyntaxes, *uid.JPEGLSTransferSyntaxes):
        for data in generate_frames(dataset.PixelData, number_of_frames=int(dataset.get("NumberOfFrames") or 1)):
            _check_jpeg(data, frames[0])
    plugin = _SAFER_DECODERS.get(syntax, "")
    plugin = plugin if plugin in decoder.available_plugins else ""
    decoded = iter_pixels(dataset, indices=[frame.index or 0 for frame in frames], decoding_plugin=plugin)
    for _ in frames:
        with _rle_warnings_raised() if plugin else _jpeg_warnings_raised():
            values = next(decoded)
        yield values


@contextmanager
def _rle_warnings_raised() -> Iterator[None]:
    """pydicom only warns of a segment that decodes to more than the image and a byte of padding."""
    with warnings.catch_warnings(record=True) as heard:
        warnings.simplefilter("always")
        yield
    lengths = (re.search(r"RLE segment .* (\d+) vs\. (\d+)", str(warning.message)) for warning in heard)
    if any(found and int(found[1]) > int(found[2]) + 1 for found in lengths):
        raise ValueError("an RLE segment is too long")


@contextmanager
def _jpeg_warnings_raised() -> Iterator[None]:
    """GDCM's JPEG library reports damage only on the process's standard error, and then makes the pixels up."""
    with _STANDARD_ERROR, tempfile.TemporaryFile() as heard:
        standard_error = os.dup(2)
        os.dup2(heard.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(standard_error, 2)
            os.close(standard_error)
            heard.seek(0)
            others, complaints = _JPEG_DAMAGE.subn(b"", heard.read())
            os.write(2, others)
    if complaints:
        raise ValueError("the JPEG data is corrupt")


def _check_jpeg(data: bytes, frame: Frame) -> None:
    """GDCM may decode it, so the segments before the scan must be whole and agree with the header."""
    at, sizes = 2, []
    while data[at : at + 2] != b"\xff\xda":
        lead, marker, length = struct.unpack_from(">BBH", data, at)
        if lead != 0xFF or marker not in _JPEG_SEGMENTS or length < 2:
            raise ValueError("broken JPEG segment")
        if marker in _JPEG_FRAMES:
            sizes.append(struct.unpack_from(">BHHB", data, at + 4))
        at += 2 + length
    ((precision, rows, columns, components),) = sizes
    fits = 2 <= precision <= frame.pixels.bits_allocated <= 16
    if data[:2] != b"\xff\xd8" or not fits or (rows, columns, components) != (*frame.plane.shape, 1):
        raise ValueError("the JPEG data is not what the header describes")
