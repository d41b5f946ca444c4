"""Tolerant, fast access to a header's values.

pydicom splits the file into elements. They are decoded here from their raw bytes, which is several times faster than
its checked conversion, and lets a malformed value count as absent instead of raising.
"""

from __future__ import annotations

import math
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from pydicom.charset import convert_encodings, decode_bytes
from pydicom.datadict import dictionary_VR, tag_for_keyword
from pydicom.dataset import Dataset
from pydicom.values import convert_SQ

_BINARY = {"US": "H", "SS": "h", "UL": "I", "SL": "i", "FL": "f", "FD": "d"}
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
    def __init__(self, elements: dict[int, Any], character_set: Sequence[str] = ()) -> None:
        self.elements = elements
        self.character_set = character_set

    @classmethod
    def of(cls, dataset: Dataset) -> Tags:
        tags = cls({int(tag): element for tag, element in dataset.items()})
        tags.character_set = tags.text("SpecificCharacterSet").split("\\")
        return tags

    def __contains__(self, keyword: str) -> bool:
        return public(keyword)[0] in self.elements

    def under(self, *overlays: Tags) -> Tags:
        """These tags, with those of each overlay in turn laid over them."""
        elements = dict(self.elements)
        for overlay in overlays:
            elements |= overlay.elements
        return Tags(elements, self.character_set)

    def only_private(self) -> Tags:
        return Tags({tag: element for tag, element in self.elements.items() if tag >> 16 & 1})

    def raw(self, name: Name) -> bytes:
        """A text value as stored, without its padding."""
        element, _ = self._find(name)
        value = None if element is None else element.value
        if not isinstance(value, bytes):  # pydicom has converted it: it does so for the character set
            value = (value if isinstance(value, str) else "\\".join(map(str, value or ()))).encode("latin-1", "replace")
        return value.strip(b" \0")

    def text(self, name: Name) -> str:
        value = self.raw(name)
        if value.isascii() and _ESCAPE not in value:
            return value.decode("ascii")
        return decode_bytes(value, convert_encodings(list(self.character_set) or None), set(b"^=\\"))

    def words(self, name: Name) -> list[str]:
        """The values of a code string."""
        return [word.strip() for word in self.text(name).upper().split("\\") if word.strip()]

    def numbers(self, name: Name) -> tuple[float, ...]:
        """Empty if the attribute is absent or any value is not a finite number."""
        element, vr = self._find(name)
        if element is None or not element.value:
            return ()
        vr = vr if element.VR in (None, "UN") else element.VR
        try:
            if vr in _BINARY:
                layout = ("<" if element.is_little_endian else ">") + _BINARY[vr]
                values = tuple(value for (value,) in struct.iter_unpack(layout, element.value))
            else:
                values = tuple(map(float, element.value.strip(b" \0").replace(b",", b".").split(b"\\")))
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
        element, _ = self._find(name)
        items = [] if element is None else element.value or []
        if isinstance(items, bytes):
            items = convert_SQ(items, element.is_implicit_VR or element.VR == "UN", element.is_little_endian)
        return [Tags({int(tag): element for tag, element in item.items()}, self.character_set) for item in items]

    def _find(self, name: Name) -> tuple[Any, str]:
        tag, vr = public(name) if isinstance(name, str) else (self._private_tag(name), name.vr)
        return self.elements.get(tag), vr

    def _private_tag(self, name: Private) -> int:
        """In the block that its creator reserved, or in the first if an anonymiser removed that block's creator."""
        group, wanted = name.group << 16, name.creator.upper().encode()
        for block in range(0x10, 0x20):
            creator = self.elements.get(group | block)
            if creator is not None and (creator.value or b"").strip(b" \0").upper() == wanted:
                return group | block << 8 | name.element
        return -1 if group | 0x10 in self.elements else group | 0x1000 | name.element
