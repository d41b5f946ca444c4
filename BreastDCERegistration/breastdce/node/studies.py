"""What the node knows of each study. All of it is on disk, so it can be killed at any moment."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

STUDIES, RECEIVED, RESULT, NOTICE, STATE, UNFINISHED = (
    "studies",
    "received",
    "result",
    "notice",
    "state.json",
    "unfinished",
)

StudyStatus = Literal["receiving", "correcting", "waiting", "sending", "done", "failed", "ignored"]


def name_for(uid: str) -> str:
    """A UID comes from outside, and never becomes a path as it is. This starts with the code that the report shows."""
    return hashlib.sha256(uid.encode(errors="replace")).hexdigest()[:32]


def write_safely(path: Path, *parts: bytes | memoryview) -> None:
    """The file is whole and on the disk when this returns, or else as it was."""
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    try:
        with draft.open("wb") as file:
            file.writelines(parts)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    flush(path.parent)


def flush(path: Path) -> None:
    """A file's content, or a folder's list of names. Windows cannot do that for a folder, and need not."""
    with suppress(PermissionError):
        handle = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)


@dataclass(frozen=True)
class StudyState:
    status: StudyStatus = "receiving"
    message: str = ""
    trouble: str = ""  # with sending
    date: str = ""
    verdict: str = ""
    handled: str = ""  # the stamp of the received files from which this came
    outbox: str = ""  # the subfolder that has yet to be sent
    notified: list[str] = field(default_factory=list)  # the causes that have been announced
    seen: list[str] = field(default_factory=list)  # the received files that the results have taken into account
    phases: list[str] = field(default_factory=list)  # those of them that were corrected
    protocols: list[str] = field(default_factory=list)  # by which a further phase would be known


@dataclass(frozen=True)
class StudyFolder:
    path: Path

    @classmethod
    def all_in(cls, out: Path) -> Iterator["StudyFolder"]:
        return map(cls, sorted((out / STUDIES).glob("[0-9a-f]*")))

    @property
    def code(self) -> str:
        return self.path.name[:8]

    @property
    def state(self) -> StudyState:
        path = self.path / STATE
        return StudyState(**json.loads(path.read_bytes())) if path.exists() else StudyState()

    def note(self, **changes: Any) -> None:
        write_safely(self.path / STATE, json.dumps(asdict(replace(self.state, **changes))).encode())

    def files(self) -> list[Path]:
        return sorted((self.path / RECEIVED).glob("[!.]*.dcm"))

    def stamp(self, files: list[Path]) -> str:
        """It changes with the set of images, and with whether their transfer ended well."""
        return name_for(" ".join([*(file.stem for file in files), str(self.is_unfinished)]))

    def marks(self) -> list[Path]:
        """One for each transfer that has begun, and has not been seen to end well."""
        return list(self.path.glob(f"{UNFINISHED}-*"))

    @property
    def is_unfinished(self) -> bool:
        return bool(self.marks())
