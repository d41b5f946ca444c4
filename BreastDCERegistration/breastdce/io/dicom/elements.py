"""Splitting a DICOM header into its data elements (PS3.5, section 7; PS3.10, section 7).

A study has thousands of headers, and splitting them with pydicom takes longer than reading all the pixels. Values
stay raw bytes here; pydicom still decodes character sets and compressed pixels.
"""

from __future__ import annotations

import struct
import zlib
from dataclasses import dataclass
from typing import BinaryIO

from pydicom import uid

Elements = dict[int, tuple[bytes, "bytes | list[bytes | Elements]"]]
"""By tag: the VR, empty if implicit, and the value. A sequence of unstated length is split into items already."""

FIRST_READ_BYTES = 1 << 14
LONGEST_HEADER_BYTES = 1 << 29
UNSTATED = 0xFFFFFFFF
_PIXEL_DATA, _ITEM, _ITEM_END, _SEQUENCE_END = 0x7FE00010, 0xFFFEE000, 0xFFFEE00D, 0xFFFEE0DD
_META_END, _CLASS, _SYNTAX = 0x00030000, 0x00020002, 0x00020010
_LONG_VRS = {b"OB", b"OD", b"OF", b"OL", b"OV", b"OW", b"SQ", b"SV", b"UC", b"UN", b"UR", b"UT", b"UV"}
_IMPLICIT = {order: struct.Struct(f"{order}HHI").unpack_from for order in "<>"}
_EXPLICIT = {order: struct.Struct(f"{order}HH2sH").unpack_from for order in "<>"}
_LENGTH = {order: struct.Struct(f"{order}I").unpack_from for order in "<>"}


@dataclass(frozen=True)
class Header:
    """All that comes before the pixels."""

    elements: Elements
    order: str  # of bytes, as `struct` writes it
    class_uid: str  # as the file meta information has it
    syntax: str
    pixels: tuple[int, int] | None  # where they start and their stated length; None if the header breaks off or ends


def read_header(stream: BinaryIO, start: bytes) -> Header:
    """`start` is what has been read of `stream`. More is read only until the pixels are found."""
    data, size = start, FIRST_READ_BYTES
    while True:
        data += stream.read(size - len(data))
        header, inflated_more = _header_in(data, 8 * size)
        if header.pixels or (len(data) < size and not inflated_more) or size >= LONGEST_HEADER_BYTES:
            return header
        size *= 8


def split_items(value: bytes | list[bytes | Elements], vr: bytes, order: str) -> list[Elements]:
    """The items of a sequence."""
    items = _items(value, 0, not vr, order, len(value))[0] if isinstance(value, bytes) else value
    return [_item(item, not vr, order) if isinstance(item, bytes) else item for item in items]


def _header_in(data: bytes, most_inflated: int) -> tuple[Header, bool]:
    meta: Elements = {}
    elements: Elements = {}
    order, pixels, inflated_more = "<", None, False
    try:
        at = _split(data, 132 if data[128:132] == b"DICM" else 0, False, order, meta, _META_END)
        syntax = _uid(meta, _SYNTAX)
        order = ">" if syntax == uid.ExplicitVRBigEndian else "<"
        if syntax == uid.DeflatedExplicitVRLittleEndian:
            data, at = zlib.decompressobj(-zlib.MAX_WBITS).decompress(data[at:], most_inflated), 0
            inflated_more = len(data) == most_inflated
        explicit = _is_explicit(data, at)
        at = _split(data, at, False, order, elements, _PIXEL_DATA)
        group, number, _ = _IMPLICIT[order](data, at)
        if group << 16 | number == _PIXEL_DATA:
            at += 8 if explicit else 4
            pixels = at + 4, _LENGTH[order](data, at)[0]
    except (struct.error, EOFError):
        pass  # what was split so far still says whose file this is
    return Header(elements, order, _uid(meta, _CLASS), _uid(meta, _SYNTAX), pixels), inflated_more


def _uid(elements: Elements, tag: int) -> str:
    value = elements.get(tag, (b"", b""))[1]
    return value.strip(b" \0").decode("latin-1") if isinstance(value, bytes) else ""


def _is_explicit(data: bytes, at: int) -> bool:
    """By the look of the first element, since files misstate it and sequences of VR UN change it."""
    vr = data[at + 4 : at + 6]
    return vr.isalpha() and vr.isupper()


def _split(data: bytes, at: int, implicit: bool, order: str, elements: Elements, stop_tag: int) -> int:
    """Add to `elements` until the data ends or a tag reaches `stop_tag`, and return that place."""
    implicit, end, vr = implicit or not _is_explicit(data, at), len(data), b""
    unpack = (_IMPLICIT if implicit else _EXPLICIT)[order]
    is_meta = stop_tag == _META_END
    while at < end:
        if implicit:
            group, number, length = unpack(data, at)
        else:
            group, number, vr, length = unpack(data, at)
        tag = group << 16 | number
        if tag >= stop_tag or (is_meta and group != 2):
            break
        at += 8
        if vr in _LONG_VRS:
            (length,) = _LENGTH[order](data, at)
            at += 4
        if length == UNSTATED:
            items, at = _items(data, at, implicit, order, None)
            elements[tag] = vr, items
        elif at + length > end:
            raise EOFError
        else:
            elements[tag] = vr, data[at : at + length]
            at += length
    return at


def _items(data: bytes, at: int, implicit: bool, order: str, end: int | None) -> tuple[list[bytes | Elements], int]:
    """Up to `end`, or else to the sequence's delimiter. An item of stated length is split only when it is used."""
    items: list[bytes | Elements] = []
    while end is None or at < end:
        group, number, length = _IMPLICIT[order](data, at)
        at += 8
        if group << 16 | number == _SEQUENCE_END:
            break
        if group << 16 | number != _ITEM:
            raise EOFError
        if length == UNSTATED:
            elements: Elements = {}
            items.append(elements)
            at = _split(data, at, implicit, order, elements, _ITEM_END) + 8
        else:
            items.append(data[at : at + length])
            at += length
    return items, at


def _item(data: bytes, implicit: bool, order: str) -> Elements:
    elements: Elements = {}
    _split(data, 0, implicit, order, elements, _ITEM_END)
    return elements
