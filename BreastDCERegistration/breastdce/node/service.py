"""The node's own loop: wait for a study to settle, have it corrected, send the results, and tidy up."""

import ipaddress
import logging
import multiprocessing
import re
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from breastdce._runtime.paths import PathLike, user_path
from breastdce._runtime.process import loading_for_one_job
from breastdce.errors import BreastDCEError, SettingsError
from breastdce.node.receiver import Caller, Receiver
from breastdce.node.status import claim_status, write_status
from breastdce.node.studies import RECEIVED, RESULT, STUDIES, StudyFolder
from breastdce.options import JobOptions
from breastdce.output.folder import claimed, writing_to
from breastdce.sending import TITLE, TITLE_FORM, Destination, Tls, Unsupported, send

LOOK_S, FIRST_RETRY_S, LONGEST_RETRY_S = 0.1, 1.0, 300.0
PATIENCE = 10  # so many settling times are allowed for a broken transfer to be taken up again
MOST_CRASHES = 2
BROKE_OFF = "Its transfer broke off, so it may be incomplete. Send the study again."
CRASHED = "The correction crashed, most likely for lack of memory. Send the study again to try once more."

log = logging.getLogger("breastdce.node")


@dataclass(frozen=True)
class NodeOptions:
    """Each field is an option of `breastdce listen`."""

    port: int = 11112  # 0 lets the system choose
    address: str = "127.0.0.1"
    title: str = TITLE
    allow: Sequence[str] = ()  # callers, as "ADDRESS", "NETWORK" or "TITLE@ADDRESS"
    settle_s: float = 300.0  # a study is complete once none of it has come for this long
    send_to: str | None = None
    tls: Tls | None = None  # for receiving and for sending
    keep: bool = False  # the received images, after their results are delivered

    def __post_init__(self) -> None:
        try:
            is_local = ipaddress.ip_address(self.address).is_loopback
        except ValueError:
            raise SettingsError(
                f"{self.address!r} is no IP address. Give one of this computer's.", address=None
            ) from None
        if not is_local and not self.allow:
            raise SettingsError("Other computers could reach that address. List those that may call.", allow=None)
        if not re.fullmatch(TITLE_FORM, self.title):
            raise SettingsError("A title has 1 to 16 plain letters, digits or signs.", title=None)
        if not 0 < self.settle_s < float("inf"):
            raise SettingsError("The settling time is a number of seconds above 0.")


def listen(
    folder: PathLike,
    node: NodeOptions = NodeOptions(),
    options: JobOptions = JobOptions(),  # noqa: B008
    *,
    stop: threading.Event | None = None,
    on_start: Callable[[int], object] = lambda port: None,
) -> None:
    """Run the `node` until `stop` is set, and correct each study with `options`. `on_start` is told the port.

    `folder` holds the studies and the status page. A node that is started on it again goes on where this one stopped.
    """
    out, stop = user_path(folder).absolute(), stop or threading.Event()
    destination = Destination.of(node.send_to, node.tls) if node.send_to else None
    receiver = Receiver(out, node.title, list(map(Caller.of, node.allow)))
    with claimed(out), ExitStack() as undo:
        with writing_to(out):
            claim_status(out)
            (out / STUDIES).mkdir(mode=0o700, exist_ok=True)
        worker = _Worker(out, node, replace(options, dicom=True), destination, receiver, stop)
        undo.callback(receiver.stop)
        on_start(receiver.start(node.address, node.port, node.tls))
        while not stop.wait(LOOK_S):
            worker.look()


class _Worker:
    def __init__(
        self,
        out: Path,
        node: NodeOptions,
        options: JobOptions,
        to: Destination | None,
        receiver: Receiver,
        stop: threading.Event,
    ) -> None:
        self._out, self._node, self._options, self._to = out, node, options, to
        self._receiver, self._stop = receiver, stop
        self._retries: dict[StudyFolder, tuple[float, float]] = {}  # when, and after how long a wait
        self._shown: set[StudyFolder] = set()
        for study in StudyFolder.all_in(out):
            for draft in (study.path / RECEIVED).glob(".*"):
                draft.unlink()
            if study.state.outbox or study.files():
                receiver.arrivals[study] = time.monotonic()
        write_status(out)

    def look(self) -> None:
        for study, arrived in list(self._receiver.arrivals.items()):
            if self._stop.is_set() or time.monotonic() < self._retries.get(study, (0, 0))[0]:
                continue
            try:
                self._advance(study, arrived)
            except OSError as error:
                log.warning("Study %s: cannot write: %s.", study.code, error.strerror)
                self._retry_later(study)

    def _advance(self, study: StudyFolder, arrived: float) -> None:
        if study not in self._shown:
            self._shown.add(study)
            self._note(study, status=state.status if (state := study.state).handled else "receiving")
        if study.state.outbox:
            self._send(study)
            return
        settle_s = self._node.settle_s * (PATIENCE if study.is_unfinished else 1)
        if self._receiver.is_receiving(study) or time.monotonic() - arrived < settle_s:
            return
        files = study.files()
        if files and (stamp := study.stamp(files)) != study.state.handled:
            self._handle(study, files, stamp)
        else:
            self._finish(study, arrived)

    def _handle(self, study: StudyFolder, files: list[Path], stamp: str) -> None:
        state = study.state
        is_known = bool(state.phases) and {file.stem for file in files} <= set(state.seen)
        self._note(study, status="correcting", message="")
        changes = None
        for problem in [BROKE_OFF * (study.is_unfinished and not is_known)] * MOST_CRASHES + [CRASHED]:
            changes = changes or self._in_own_process(study, files, stamp, problem)
        changes = changes or {"status": "failed", "message": CRASHED}
        if self._stop.is_set():
            return
        if changes["status"] == "waiting":
            self._retry_later(study)
            self._note(study, **changes)
        elif self._receiver.is_receiving(study) or study.stamp(study.files()) != stamp:
            self._note(study, status="receiving")  # more has come, so this was not the whole study
        else:
            self._note(study, **changes, handled=stamp)
            if study.state.outbox:  # before the next study's correction holds it up
                self._send(study)

    def _in_own_process(self, study: StudyFolder, files: list[Path], stamp: str, problem: str) -> dict[str, Any] | None:
        """None if it crashed, or was stopped."""
        context = multiprocessing.get_context("spawn")
        answers, answer = context.Pipe(duplex=False)
        child = context.Process(target=_handle, args=(study, files, self._options, stamp, problem, answer), daemon=True)
        with answers, suppress(EOFError), ExitStack() as undo:
            with answer:
                child.start()
            undo.callback(child.join)
            undo.callback(child.kill)
            while not self._stop.is_set():
                if answers.poll(LOOK_S):
                    return answers.recv()
        return None

    def _send(self, study: StudyFolder) -> None:
        state, trouble = study.state, ""
        try:
            if self._to:
                send(
                    study.path / state.outbox,
                    self._to,
                    title=self._node.title,
                    progress=lambda *_: not self._stop.is_set(),
                )
        except Unsupported as error:
            trouble = str(error)
        except BreastDCEError as error:
            self._retry_later(study)
            self._note(study, status="waiting", trouble=str(error))
            return
        self._retries.pop(study, None)
        self._note(study, status="done" if state.outbox == RESULT else "failed", outbox="", trouble=trouble)

    def _finish(self, study: StudyFolder, arrived: float) -> None:
        """Nothing is left to do. The images of a study that failed stay, for when the rest of it comes."""
        with self._receiver.lock:
            if self._receiver.arrivals[study] != arrived:
                return
            if study.state.status == "done" and self._to and not self._node.keep:
                for file in study.files():
                    file.unlink()
                study.note(handled="")
            del self._receiver.arrivals[study]
        self._shown.discard(study)
        self._retries.pop(study, None)
        self._note(study)

    def _retry_later(self, study: StudyFolder) -> None:
        wait_s = min(2 * self._retries.get(study, (0, FIRST_RETRY_S / 2))[1], LONGEST_RETRY_S)
        self._retries[study] = time.monotonic() + wait_s, wait_s

    def _note(self, study: StudyFolder, **changes: Any) -> None:
        """The log has no message, which may quote a header."""
        if changes:
            study.note(**changes)
            log.info("Study %s: %s.", study.code, study.state.status)
        write_status(self._out)


def _handle(*arguments: Any) -> None:
    with loading_for_one_job():
        from breastdce.node.handling import handle  # the node's own process never loads the engine

    handle(*arguments)
