"""Receiving images. Each is acknowledged only once it is on the disk."""

import ipaddress
import logging
import re
import shutil
import threading
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from uuid import uuid4

from pydicom.filereader import read_dataset
from pydicom.uid import UID, ExplicitVRLittleEndian
from pynetdicom import AE, ALL_TRANSFER_SYNTAXES, AllStoragePresentationContexts, _config, evt
from pynetdicom.pdu_primitives import A_RELEASE

from breastdce._runtime import limits
from breastdce.errors import SettingsError
from breastdce.io.dicom.read.frames import quietly
from breastdce.io.dicom.read.kinds import OUR_PREFIX, OUR_TOKEN
from breastdce.node.studies import RECEIVED, STUDIES, UNFINISHED, StudyFolder, flush, name_for, write_safely
from breastdce.sending import TITLE_FORM, Tls, without_delay

MOST_ASSOCIATIONS, IDLE_S = 16, 600
LARGEST_OBJECT_BYTES = 4 * limits.GB
LEAST_FREE_BYTES = limits.GB // 2
LARGEST_PDU_BYTES = 1 << 20
STORED, NO_ROOM, NOT_UNDERSTOOD = 0x0000, 0xA700, 0xC000
VERIFICATION = "1.2.840.10008.1.1"
SERIES_UID_TAG = 0x0020000E
NOT_RECOGNISED = 0x01, 0x01, 0x03  # rejected for good, by the service, for the caller's title

log = logging.getLogger("breastdce.node")


@dataclass(frozen=True)
class Caller:
    title: str  # "" for any
    network: ipaddress.IPv4Network | ipaddress.IPv6Network

    @classmethod
    def of(cls, text: str) -> "Caller":
        title, _, address = text.strip().rpartition("@")
        try:
            if title and not re.fullmatch(TITLE_FORM, title):
                raise ValueError(title)
            return cls(title, ipaddress.ip_network(address, strict=False))
        except ValueError:
            raise SettingsError(
                f"{text!r} is no caller. Write an IP address or a network, or TITLE@ before one."
            ) from None

    def is_met_by(self, title: str, address: str) -> bool:
        return self.title in ("", title) and ipaddress.ip_address(address) in self.network


@dataclass
class _Transfer:
    """One association."""

    studies: dict[StudyFolder, str] = field(default_factory=dict)  # each with the series that came last
    mark: str = field(default_factory=lambda: f"{UNFINISHED}-{uuid4().hex}")  # its file in each, which names that
    has_lost: bool = False  # an image was refused
    pending_bytes: int = 0


class Receiver:
    def __init__(self, out: Path, title: str, callers: Sequence[Caller]) -> None:
        """With no `callers`, anyone who can reach the address gets in."""
        self._out, self._callers = out, callers
        self.lock = threading.Lock()  # held while a study's files change
        self.arrivals: dict[StudyFolder, float] = {}  # the time of the last image, until the study is handled
        self._transfers: dict[Any, _Transfer] = {}
        self._counts = Counter[StudyFolder]()
        _config.LOG_HANDLER_LEVEL = "none"  # pynetdicom would log the headers
        self._entity = entity = AE(title)
        entity.require_called_aet, entity.maximum_associations = True, MOST_ASSOCIATIONS
        entity.network_timeout, entity.maximum_pdu_size = IDLE_S, LARGEST_PDU_BYTES
        entity.add_supported_context(VERIFICATION)
        for context in AllStoragePresentationContexts:
            entity.add_supported_context(str(context.abstract_syntax), _preferred_syntaxes())

    def start(self, address: str, port: int, tls: Tls | None) -> int:
        """Returns the port, which the system chooses if it is 0."""
        handlers: Any = [
            (evt.EVT_CONN_OPEN, without_delay),
            (evt.EVT_REQUESTED, self._on_request),
            (evt.EVT_DATA_RECV, self._on_data),
            (evt.EVT_C_STORE, self._on_store),
            (evt.EVT_ACSE_RECV, self._on_release),
            (evt.EVT_CONN_CLOSE, lambda event: self._transfers.pop(event.assoc, None)),
        ]
        try:
            context = tls.context(serving=True) if tls else None
            server = self._entity.start_server((address, port), block=False, ssl_context=context, evt_handlers=handlers)
        except OSError as error:
            raise SettingsError(
                f"Cannot listen on {address}:{port}: {error.strerror}. Choose another.", port=None
            ) from error
        assert server
        return int(server.server_address[1])

    def stop(self) -> None:
        self._entity.shutdown()

    def is_receiving(self, study: StudyFolder) -> bool:
        return any(study in transfer.studies for transfer in list(self._transfers.values()))

    def _on_request(self, event: Any) -> None:
        peer = event.assoc.requestor
        title = peer.primitive.calling_ae_title.strip()
        if self._callers and not any(caller.is_met_by(title, peer.address) for caller in self._callers):
            log.warning("Refused a caller at %s, who is not on the list.", peer.address)
            event.assoc.acse.send_reject(*NOT_RECOGNISED)
            event.assoc.kill()
        else:
            self._transfers[event.assoc] = _Transfer()

    def _on_data(self, event: Any) -> None:
        if transfer := self._transfers.get(event.assoc):
            transfer.pending_bytes += len(event.data)
            if transfer.pending_bytes > LARGEST_OBJECT_BYTES:
                log.warning("Broke off a transfer whose object is past the limit of size.")
                event.assoc.dul.socket.close()

    def _on_store(self, event: Any) -> int:
        transfer = self._transfers[event.assoc]
        transfer.pending_bytes, had_lost, transfer.has_lost = 0, transfer.has_lost, True
        with quietly():
            header = _start_of(event)
            kind, description = header.get("ImageType") or (), str(header.get("SeriesDescription", ""))
            study_uid, instance_uid = str(header.get("StudyInstanceUID") or ""), event.request.AffectedSOPInstanceUID
            series = name_for(str(header.get("SeriesInstanceUID")))
        if OUR_TOKEN in kind or description.startswith(OUR_PREFIX):
            status = STORED  # our own results, coming back
        elif not study_uid or not instance_uid:
            status = NOT_UNDERSTOOD
        else:
            status = self._keep(
                StudyFolder(self._out / STUDIES / name_for(study_uid)), series, name_for(instance_uid), event, transfer
            )
        transfer.has_lost = had_lost or status != STORED
        return status

    def _keep(self, study: StudyFolder, series: str, name: str, event: Any, transfer: _Transfer) -> int:
        try:
            with self.lock:
                self.arrivals[study] = time.monotonic()
                if study not in transfer.studies:
                    (study.path / RECEIVED).mkdir(parents=True, exist_ok=True)
                    write_safely(study.path / transfer.mark)
                    flush(study.path.parent)
                    self._counts[study] = len(study.files())
                if transfer.studies.get(study) != series:
                    transfer.studies[study] = series
                    (study.path / transfer.mark).write_text(series)
                    self._take_up(study, series)
                self._counts[study] += 1
            if self._counts[study] > limits.MOST_FILES or shutil.disk_usage(self._out).free < LEAST_FREE_BYTES:
                raise OSError(0, "the disk is nearly full, or the study is past the limit of files")
            write_safely(study.path / RECEIVED / f"{name}.dcm", event.encoded_dataset())
        except OSError as error:
            log.warning("Study %s: refused an image: %s.", study.code, error.strerror)
            return NO_ROOM
        self.arrivals[study] = time.monotonic()
        return STORED

    def _take_up(self, study: StudyFolder, series: str) -> None:
        """A transfer that broke off is made good only by one that brings the series at which it broke."""
        running = {transfer.mark for transfer in list(self._transfers.values())}
        for mark in study.marks():
            if mark.name not in running and mark.read_text() in ("", series):
                mark.unlink()

    def _on_release(self, event: Any) -> None:
        """Before the caller is answered, so that a transfer which it saw end well is never taken for a broken one."""
        if isinstance(event.primitive, A_RELEASE) and (transfer := self._transfers.get(event.assoc)):
            with self.lock:
                del self._transfers[event.assoc]
                for study in transfer.studies:
                    if not transfer.has_lost:
                        (study.path / transfer.mark).unlink(missing_ok=True)
                    if not self.is_receiving(study):
                        self._counts.pop(study, None)


def _preferred_syntaxes() -> list[str]:
    """Those that lose nothing come first, so that no caller is led to compress with loss."""

    def rank(syntax: UID) -> tuple[bool, bool, bool]:
        is_lossless = "Lossless" in syntax.name and "Near" not in syntax.name
        return syntax != ExplicitVRLittleEndian, syntax.is_compressed, not is_lossless

    known = [each for each in map(UID, ALL_TRANSFER_SYNTAXES) if each.is_transfer_syntax and not each.is_deflated]
    return [*sorted(known, key=rank)]


def _start_of(event: Any) -> Any:
    """The attributes up to the series' UID."""
    syntax, stream = event.context.transfer_syntax, event.request.DataSet
    stream.seek(0)
    return read_dataset(
        stream, syntax.is_implicit_VR, syntax.is_little_endian, stop_when=lambda tag, *_: tag > SERIES_UID_TAG
    )
