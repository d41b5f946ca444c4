"""Sending DICOM files to a PACS."""

import re
import socket
import ssl
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import pydicom
from pydicom.uid import ExplicitVRLittleEndian, ImplicitVRLittleEndian

from breastdce._runtime.paths import PathLike, user_path
from breastdce.errors import InputError, OutputError, SettingsError
from breastdce.progress import Progress, ProgressCallback

TITLE = "BREASTDCE"
CONNECT_S, ANSWER_S = 10, 120
TITLE_FORM = r"[!-\[\]-~](?:[ -\[\]-~]{0,14}[!-\[\]-~])?"


@dataclass(frozen=True)
class Tls:
    """PEM files: our certificate, its key, and the authority that has signed the other side's."""

    certificate: Path
    key: Path
    authority: Path

    def context(self, *, serving: bool) -> ssl.SSLContext:
        try:
            purpose = ssl.Purpose.CLIENT_AUTH if serving else ssl.Purpose.SERVER_AUTH
            context = ssl.create_default_context(purpose, cafile=self.authority)
            context.load_cert_chain(self.certificate, self.key)
        except OSError as error:
            raise SettingsError(f"The TLS files cannot be used: {error.strerror}. Give three PEM files.") from error
        context.verify_mode = ssl.CERT_REQUIRED
        return context


@dataclass(frozen=True)
class Destination:
    title: str
    host: str
    port: int
    tls: Tls | None = None

    @classmethod
    def of(cls, text: str, tls: Tls | None = None) -> Self:
        found = re.fullmatch(rf"({TITLE_FORM})@\[?([\w.:-]+?)\]?:(\d{{1,5}})", text.strip())
        if not found or not 0 < int(found[3]) < 2**16:
            raise SettingsError(f"{text!r} is no DICOM destination. Write it as TITLE@HOST:PORT.")
        return cls(found[1], found[2], int(found[3]), tls)

    def __str__(self) -> str:
        return f"{self.title}@{self.host}:{self.port}"


def without_delay(event: Any) -> None:
    """For a connection that has opened. Otherwise the system holds back the end of each file for 40 ms."""
    event.assoc.dul.socket.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


def for_sending(event: Any) -> None:
    """On a busy computer, pynetdicom's loop for requests can swallow an answer. We serve none, so it gets nothing."""
    without_delay(event)
    take = event.assoc.dimse.get_msg
    event.assoc.dimse.get_msg = lambda block=False: take(block) if block else (None, None)


def send(
    folder: PathLike, to: str | Destination, *, title: str = TITLE, progress: ProgressCallback | None = None
) -> int:
    """Send the DICOM export in `folder` `to` "TITLE@HOST:PORT", under our own `title`. Returns the number of files.

    They keep their UIDs, so sending again makes no duplicates. `progress` is as for `register`.
    """
    from pynetdicom import AE, _config, evt

    _config.LOG_HANDLER_LEVEL = "none"
    to, report = Destination.of(to) if isinstance(to, str) else to, Progress(progress, label="Sending")
    if not (series := _series_in(user_path(folder))):
        raise InputError(f"{folder} holds no DICOM export. Write one first.", dicom=True)
    sender = AE(title)
    sender.connection_timeout, sender.dimse_timeout, sender.network_timeout = CONNECT_S, ANSWER_S, ANSWER_S
    kinds = [pydicom.filereader.read_file_meta_info(files[0]).MediaStorageSOPClassUID for files in series]
    for kind in dict.fromkeys(kinds):
        sender.add_requested_context(kind, [ExplicitVRLittleEndian, ImplicitVRLittleEndian])
    tls = (to.tls.context(serving=False), to.host) if to.tls else None
    try:
        link = sender.associate(
            to.host, to.port, ae_title=to.title, tls_args=tls, evt_handlers=[(evt.EVT_CONN_OPEN, for_sending)]
        )
    except OSError as error:
        raise OutputError(f"{to} cannot be reached: {error.strerror}. Check its address.") from error
    if not link.is_established:
        cause = (
            f"refuses us. Have it accept the title {title}"
            if link.is_rejected
            else "does not answer. Check its address"
        )
        raise OutputError(f"{to} {cause}.")
    try:
        accepted = {context.abstract_syntax for context in link.accepted_contexts}
        files = [file for kind, own in zip(kinds, series, strict=True) if kind in accepted for file in own]
        for done, file in enumerate(files):
            report(done / len(files))
            _store(link, file, to)
    except BaseException:
        link.abort()
        raise
    link.release()
    if refused := sorted({kind.name for kind in kinds if kind not in accepted}):
        raise Unsupported(f"{to} has all the rest, but does not take {' or '.join(refused)}.")
    return len(files)


class Unsupported(OutputError):
    """The destination takes only some kinds of object, and trying again will not change that."""


def _store(link: Any, file: Path, to: Destination) -> None:
    status = link.send_c_store(file).get("Status") if link.is_established else None
    if status is None:
        raise OutputError(f"The connection to {to} broke off. Send again.")
    if status != 0 and status >> 12 != 0xB:  # those are warnings, and the file is stored
        raise OutputError(f"{to} did not store a file, with the status {status:04X}. It may be full.")


def _series_in(folder: Path) -> list[Sequence[Path]]:
    """The files of each, in a result folder or in its export."""
    top = folder / "dicom" if (folder / "dicom").is_dir() else folder
    return [files for series in sorted(top.glob("[0-9]*_*")) if (files := sorted(series.glob("*.dcm")))]
