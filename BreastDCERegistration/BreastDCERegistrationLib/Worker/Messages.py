"""What the panel asks of the child process. Each request is typed with its reply.

They are pickled, which is safe since both ends are ours and the work folder is private. Images go beside them.
"""

import pickle
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import SimpleITK as sitk

from breastdce import Exam, Settings
from breastdce.analysis import AnalysisSettings, Selection
from breastdce.facade import Companion, Grid, Inspection, Listed

REQUEST, REPLY = "request.pickle", "reply.pickle"
BEFORE, AFTER = SIDES = ("Before", "After")
ALSO, EARLIER = "Also", "Earlier"  # the role of each other image starts with the first; the second names one


def send(message: object, path: Path) -> None:
    path.write_bytes(pickle.dumps(message, protocol=4))  # the one in which different numpys agree


def receive(path: Path) -> Any:
    return pickle.loads(path.read_bytes())


def imageFile(folder: Path, role: str, key: int | str) -> Path:
    return folder / f"{role}{key}.npy"


@dataclass(frozen=True)
class FileInput:
    """The arguments of `read_exam`."""

    paths: list[str]
    series: Listed = None
    drop: Listed = ()
    times_s: Listed = None
    fill_missing: bool = False
    has_baseline: bool | None = None
    also: Any = field(default=(), compare=False)  # it changes nothing that is inspected

    @property
    def name(self) -> str:
        return Path(self.paths[0]).name * (len(self.paths) == 1)


@dataclass(frozen=True)
class SentExam:
    """Its images have the role "Input", and those of companion N the role "InputN-"."""

    exam: Exam
    grids: Sequence[Grid]
    dicomFiles: Sequence[Sequence[str]]
    statedBaseline: bool | None
    presumedBaseline: bool | None
    companions: Sequence[tuple[Companion, Grid]]


class Request[Reply]:
    pass


class Compile(Request[None]):
    pass


@dataclass(frozen=True)
class Inspect(Request[Inspection]):
    source: FileInput


@dataclass(frozen=True)
class Correct(Request[tuple[bytes, Exam]]):
    """The reply is the packed record, and the exam with its identity but no images."""

    source: FileInput | SentExam
    settings: Settings
    region: sitk.Image | None
    outline: sitk.Image | None


@dataclass(frozen=True)
class Analyse(Request[bytes]):
    record: bytes
    timesS: Sequence[float] | None
    settings: AnalysisSettings
    anatomy: sitk.Image | None  # if the reader has corrected it


@dataclass(frozen=True)
class Open(Request[tuple[bytes, Exam]]):
    """The reply is as for `Correct`."""

    folder: Path


@dataclass(frozen=True)
class Changes:
    later: int  # which of the two records that is
    isAligned: bool
    lines: list[str]
    rows: list[dict[str, Any]]


@dataclass(frozen=True)
class Compare(Request[Changes]):
    """The images of each record are in a subfolder named by its index."""

    records: Sequence[bytes]
    report: Path | None


@dataclass(frozen=True)
class Export(Request[None]):
    record: bytes
    what: str
    target: Path
    traced: Selection | None
    tumour: Selection | None
    isBox: bool  # or else that is a drawn lesion
    identify: bool
    includeUnreliable: bool
    study: Sequence[str]
    known: Exam | None  # with the patient's identity
    findIdentity: bool  # in `study`
    sendTo: str  # where DICOM goes next, if anywhere
