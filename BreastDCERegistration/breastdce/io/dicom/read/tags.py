"""A header's values by name, from pydicom's raw elements. Unlike in its checked ones, a malformed value is absent."""

from __future__ import annotations

import math
import struct
from dataclasses import dataclass
from functools import cache
from typing import Any

from pydicom import Dataset
from pydicom.charset import convert_encodings, decode_bytes
from pydicom.datadict import dictionary_VR, tag_for_keyword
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
    def __init__(self, elements: dict[int, Any], character_set: Any) -> None:
        self.elements, self.character_set = elements, character_set

    @classmethod
    def of(cls, dataset: Dataset, character_set: Any = None) -> Tags:
        elements = {int(tag): element for tag, element in dataset.items()}
        return cls(elements, character_set or dataset.get("SpecificCharacterSet"))

    def __contains__(self, keyword: str) -> bool:
        return public(keyword)[0] in self.elements

    def under(self, *overlays: Tags) -> Tags:
        """These tags, with those of each overlay in turn laid over them."""
        elements = dict(self.elements)
        for overlay in overlays:
            elements |= overlay.elements
        return Tags(elements, self.character_set)

    def only_private(self) -> Tags:
        return Tags({tag: element for tag, element in self.elements.items() if tag >> 16 & 1}, None)

    def raw(self, name: Name | int) -> bytes:
        """A text value as stored, without its padding."""
        element = self.elements.get(name if isinstance(name, int) else self._find(name)[0])
        value = None if element is None else element.value
        return value.strip(b" \0") if isinstance(value, bytes) else b""

    def text(self, name: Name) -> str:
        value = self.raw(name)
        if value.isascii() and _ESCAPE not in value:
            return value.decode("ascii")
        return decode_bytes(value, convert_encodings(self.character_set), set(b"^=\\"))

    def words(self, name: Name) -> list[str]:
        """The values of a code string."""
        return [word.strip() for word in self.text(name).upper().split("\\") if word.strip()]

    def numbers(self, name: Name) -> tuple[float, ...]:
        """Empty if the attribute is absent or any value is not a finite number."""
        tag, usual_vr = self._find(name)
        if (element := self.elements.get(tag)) is None or not isinstance(value := element.value, bytes):
            return ()
        layout = _BINARY.get(usual_vr if element.VR in (None, "UN") else element.VR)
        try:
            if layout:
                values = tuple(
                    number for (number,) in struct.iter_unpack("><"[element.is_little_endian] + layout, value)
                )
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
        if (element := self.elements.get(self._find(name)[0])) is None or not (items := element.value):
            return []
        if isinstance(items, bytes):
            items = convert_SQ(items, element.is_implicit_VR, element.is_little_endian)
        return [Tags.of(item, self.character_set) for item in items]

    def _find(self, name: Name) -> tuple[int, str]:
        return public(name) if isinstance(name, str) else (self._private_tag(name), name.vr)

    def _private_tag(self, name: Private) -> int:
        """In the block that its creator reserved, or in the first if an anonymiser removed that block's creator."""
        group = name.group << 16
        for tag in range(group | 0x10, group | 0x20):
            if tag in self.elements and self.raw(tag).upper() == name.creator.upper().encode():
                return group | (tag & 0xFF) << 8 | name.element
        return -1 if group | 0x10 in self.elements else group | 0x1000 | name.element
