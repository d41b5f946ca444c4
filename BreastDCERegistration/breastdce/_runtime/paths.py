"""Paths as users give them, and as ITK can open them."""

import os
from collections.abc import Iterable
from pathlib import Path

PathLike = str | os.PathLike[str]
Paths = PathLike | Iterable[PathLike]


def user_path(given: PathLike) -> Path:
    """With "~" for the home folder."""
    return Path(os.path.expanduser(given))  # noqa: PTH111 (Path's own raises for "~name")


def itk_opens(path: PathLike) -> bool:
    """SimpleITK passes a path on as UTF-8, which ITK's readers on Windows take for another encoding."""
    text = os.fspath(path)
    return text.isascii() or (os.name == "posix" and os.fsencode(text) == text.encode(errors="replace"))
