"""A header's values by name. A malformed value counts as absent."""

from __future__ import annotations

import math
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from pydicom.charset import convert_encodings, decode_bytes
from pydicom.datadict import dictionary_VR, tag_for_keyword

from breastdce.io.dicom.elements import Elements, split_items

_BINARY = {b"US": "H", b"SS": "h", b"UL": "I", b"SL": "i", b"FL": "f", b"FD": "d"}
_ABSENT = (b"", b"")
_ESCAPE = 0x1B


@dataclass(frozen=True)
class Private:
    """A maker's own attribute. Its type is stated because implicit VR files do not say it."""

    creator: str
    group: int
    element: int  # within the creator's block
    vr: str


Name = str | Private


@cache
def public(keyword: str) -> tuple[int, str]:
    """The tag and VR of a standard attribute."""
    tag = tag_for_keyword(keyword)
    assert tag is not None, keyword
    return tag, dictionary_VR(tag)


class Tags:
    def __init__(self, elements: Elements, order: str, character_set: Sequence[str] | None = None) -> None:
        self.elements, self.order = elements, order
        self.character_set = character_set or self.raw("SpecificCharacterSet").decode("latin-1").split("\\")

    def __contains__(self, keyword: str) -> bool:
        return public(keyword)[0] in self.elements

    def under(self, *overlays: Tags) -> Tags:
        """These tags, with those of each overlay in turn laid over them."""
        elements = dict(self.elements)
        for overlay in overlays:
            elements |= overlay.elements
        return Tags(elements, self.order, self.character_set)

    def only_private(self) -> Tags:
        return Tags({tag: element for tag, element in self.elements.items() if tag >> 16 & 1}, self.order)

    def raw(self, name: Name | int) -> bytes:
        """A text value as stored, without its padding."""
        value = self.elements.get(name if isinstance(name, int) else self._find(name)[0], _ABSENT)[1]
        return value.strip(b" \0") if isinstance(value, bytes) else b""

    def text(self, name: Name) -> str:
        value = self.raw(name)
        if value.isascii() and _ESCAPE not in value:
            return value.decode("ascii")
        return decode_bytes(value, convert_encodings(list(self.character_set)), set(b"^=\\"))

    def words(self, name: Name) -> list[str]:
        """The values of a code string."""
        return [word.strip() for word in self.text(name).upper().split("\\") if word.strip()]

    def numbers(self, name: Name) -> tuple[float, ...]:
        """Empty if the attribute is absent or any value is not a finite number."""
        tag, usual_vr = self._find(name)
        vr, value = self.elements.get(tag, _ABSENT)
        if not value or not isinstance(value, bytes):
            return ()
        layout = _BINARY.get(usual_vr.encode() if vr in (b"", b"UN") else vr)
        try:
            if layout:
                values = tuple(number for (number,) in struct.iter_unpack(self.order + layout, value))
            else:
                values = tuple(map(float, value.strip(b" \0").replace(b",", b".").split(b"\\")))
        except (ValueError, struct.error):
            return ()
        return values if all(map(math.isfinite, values)) else ()

    def number(self, *names: Name) -> float | None:
        """The first value of the first of these attributes that has one."""
        for name in names:
            if values := self.numbers(name):
                return values[0]
        return None

    def integer(self, *names: Name) -> int | None:
        value = self.number(*names)
        return None if value is None else int(value)

    def items(self, name: Name) -> list[Tags]:
        """The items of a sequence."""
        vr, value = self.elements.get(self._find(name)[0], _ABSENT)
        return (
            [Tags(item, self.order, self.character_set) for item in split_items(value, vr, self.order)] if value else []
        )

    def _find(self, name: Name) -> tuple[int, str]:
        return public(name) if isinstance(name, str) else (self._private_tag(name), name.vr)

    def _private_tag(self, name: Private) -> int:
        """In the block that its creator reserved, or in the first if an anonymiser removed that block's creator."""
        group = name.group << 16
        for tag in range(group | 0x10, group | 0x20):
            if tag in self.elements and self.raw(tag).upper() == name.creator.upper().encode():
                return group | (tag & 0xFF) << 8 | name.element
        return -1 if group | 0x10 in self.elements else group | 0x1000 | name.element
