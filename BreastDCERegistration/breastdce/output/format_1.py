"""The migration from format 1, which stored Python's objects under the names of their classes, to format 2."""

import io
import json
import zlib
from typing import Any, BinaryIO

import numpy as np

from breastdce.anatomy.region import BREASTS


def unwrapped(file: BinaryIO) -> BinaryIO:
    """A scene compressed the whole archive."""
    content = file.read()
    return io.BytesIO(content if content.startswith(b"PK") else zlib.decompress(content))


def migrated(outline: bytes) -> str:
    """The JSON of format 2. The arrays keep their names."""
    top = json.loads(outline, object_hook=_plain)
    correction = top.get("correction", top)  # a scene has more than the correction
    exam, phases, settings = correction["original"], correction["phases"], correction["settings"]
    groups = {name: group for name, group in settings.items() if isinstance(group, dict)}
    settings = {name: value for name, value in settings.items() if name not in groups}
    content = {
        **{name: exam[name] for name in ("times_s", "study", "sources", "dicom", "has_baseline")},
        "format_version": 2,
        "grid": phases[0]["motion"]["grid"],
        "notes": [{"text": note, "options": {}} for note in exam["notes"]],
        "settings": settings | {f"{name}.{key}": value for name in groups for key, value in groups[name].items()},
        "breast": correction["breast"]["sides"],
        "phases": phases,
        "acquired_valid": top["valid"]["Before"] if "valid" in top else [],
        "analysis": top.get("analysis"),
    }
    return json.dumps(content)


def anatomy(breasts: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """Format 1 had a mask for each breast, and nothing of the rest."""
    labels = sum(mask["values"] * np.uint8(BREASTS[side]) for side, mask in breasts.items())
    return {
        "labels": next(iter(breasts.values())) | {"values": labels, "nearest_neighbour": True},
        "breasts_only": True,
    }


def _plain(node: dict[str, Any]) -> Any:
    match node:
        case {"ours": [_, "Map", fields]}:
            return {"grid": fields["grid"], "values": fields["values"], "nearest_neighbour": fields["stepped"]}
        case {"ours": [_, _, fields]}:
            return fields
        case {"dict": pairs}:
            return dict(pairs)
        case {"tuple": items}:
            return items
    return node
