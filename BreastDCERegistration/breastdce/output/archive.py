"""Our dataclasses in one .npz file. Unlike a pickle, a file from someone else cannot run code when it is loaded."""

from __future__ import annotations

import json
from contextlib import nullcontext
from dataclasses import fields, is_dataclass
from enum import Enum, EnumType
from importlib import import_module
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import SimpleITK as sitk

from breastdce.image.grid import Grid

_OUTLINE = "outline"


def save(value: Any, target: Path | BinaryIO) -> None:
    """Write any nesting of our dataclasses and enums, containers, numbers, text, paths, arrays and 3D images."""
    arrays: dict[str, Any] = {}

    def outline(part: Any) -> Any:
        if isinstance(part, sitk.Image):
            return {"image": outline([Grid.of(part), sitk.GetArrayViewFromImage(part)])}
        if isinstance(part, np.ndarray):
            name = f"array_{len(arrays)}"
            arrays[name] = part
            return {"array": name}
        if is_dataclass(part):
            values = {entry.name: outline(getattr(part, entry.name)) for entry in fields(part) if entry.init}
            return {"ours": [type(part).__module__, type(part).__name__, values]}
        if isinstance(part, dict):
            return {"dict": [[outline(key), outline(item)] for key, item in part.items()]}
        if isinstance(part, tuple):
            return {"tuple": outline(list(part))}
        if isinstance(part, list):
            return [outline(item) for item in part]
        if isinstance(part, Enum):
            return {"ours": [type(part).__module__, type(part).__name__, {"value": part.value}]}
        if isinstance(part, Path):
            return {"path": str(part)}
        return part.item() if isinstance(part, np.generic) else part

    arrays[_OUTLINE] = np.frombuffer(json.dumps(outline(value)).encode(), np.uint8)
    with target.open("wb") if isinstance(target, Path) else nullcontext(target) as file:
        np.savez(file, **arrays)


def load(source: Path | BinaryIO) -> Any:
    """Read what `save` wrote."""

    def rebuilt(node: Any) -> Any:
        match node:
            case {"image": parts}:
                grid, values = rebuilt(parts)
                return grid.image(values)
            case {"array": name}:
                return arrays[name]
            case {"ours": [module, name, values]}:
                return _our_type(module, name)(**{key: rebuilt(item) for key, item in values.items()})
            case {"dict": pairs}:
                return dict(rebuilt(pairs))
            case {"tuple": items}:
                return tuple(rebuilt(items))
            case {"path": text}:
                return Path(text)
            case list():
                return [rebuilt(item) for item in node]
        return node

    with np.load(source) as arrays:
        return rebuilt(json.loads(arrays[_OUTLINE].tobytes()))


def _our_type(module: str, name: str) -> Any:
    ours = module.startswith("breastdce.") and "__" not in module
    kind = getattr(import_module(module), name, None) if ours else None
    if not (is_dataclass(kind) or isinstance(kind, EnumType)) or kind.__module__ != module:
        raise ValueError(f"{module}.{name} is not one of breastdce's dataclasses")
    return kind
