"""Archives for the node to speak to, all on this computer."""

import json
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from http.client import HTTPConnection

import pydicom
from pynetdicom import AE, AllStoragePresentationContexts, evt

from breastdce.node.studies import StudyFolder
from breastdce.sending import for_sending, without_delay

LOOPBACK = "127.0.0.1"


def free_port():
    with socket.create_server((LOOPBACK, 0)) as probe:
        return probe.getsockname()[1]


def until(condition, seconds=300):
    end = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < end, "it never happened"
        time.sleep(0.02)
    return found


def states(out):
    return [study.state for study in StudyFolder.all_in(out)]


def is_tidy(out, count=1):
    """So many studies are delivered, and their received images gone."""
    return sum(study.state.status == "done" and not study.files() for study in StudyFolder.all_in(out)) == count


class Archive:
    """Keeps every header that it is sent. `answer` gives the status for each."""

    def __init__(self, port=0, contexts=AllStoragePresentationContexts, tls=None):
        self.stored, self.answer, self.entity = [], lambda: 0, AE("PACS")
        self.entity.supported_contexts = contexts
        handlers = [(evt.EVT_C_STORE, self._store), (evt.EVT_CONN_OPEN, without_delay)]
        server = self.entity.start_server((LOOPBACK, port), block=False, evt_handlers=handlers, ssl_context=tls)
        self.address = f"PACS@{LOOPBACK}:{server.server_address[1]}"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.entity.shutdown()

    def _store(self, event):
        if not (status := self.answer()):
            event.dataset.pop("PixelData", None)
            self.stored.append(event.dataset)
        return status

    def series(self, patient="P1"):
        """The description of each, as an archive would list them."""
        own = {each.SeriesInstanceUID: each.SeriesDescription for each in self.stored if each.PatientID == patient}
        return sorted(own.values())


def push(port, files, title="SCANNER", finish=True, **options):
    """The status of each file, or None if the node would not speak to us."""
    sender, data = AE(title), [each if isinstance(each, pydicom.Dataset) else pydicom.dcmread(each) for each in files]
    for context in {(each.SOPClassUID, each.file_meta.TransferSyntaxUID) for each in data}:
        sender.add_requested_context(*context)
    handlers = [(evt.EVT_CONN_OPEN, for_sending)]
    link = sender.associate(LOOPBACK, port, ae_title="BREASTDCE", evt_handlers=handlers, **options)
    if not link.is_established:
        return None
    statuses = [link.send_c_store(each).get("Status") if link.is_established else None for each in data]
    link.release() if finish else link.abort()
    return statuses


@contextmanager
def node_process(out, port, to, *words):
    """`breastdce listen`, once it listens. Its log is kept beside `out`."""
    command = [sys.executable, "-m", "breastdce", "listen", "-o", out, "--port", str(port), "--send-to", to, *words]
    with ExitStack() as running:
        log = running.enter_context(out.with_suffix(".log").open("a"))
        process = running.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True))
        running.callback(process.kill)
        assert "is listening" in process.stdout.readline()
        yield process


@contextmanager
def orthanc(folder, node_port):
    """Yields its DICOM address and a function for its REST interface. Both refuse every other computer."""
    web, dicom = free_port(), free_port()
    settings = {"HttpPort": web, "DicomPort": dicom, "DicomAet": "ORTHANC", "RemoteAccessAllowed": False}
    settings |= {f"DicomAlwaysAllow{service}": False for service in ("Echo", "Store", "Find", "Get", "Move")}
    settings |= {"DicomCheckModalityHost": True, "DicomModalities": {"node": ["BREASTDCE", LOOPBACK, node_port]}}
    settings |= {"StorageDirectory": str(folder), "IndexDirectory": str(folder), "SyncStorageArea": False}
    folder.mkdir()
    (folder / "orthanc.json").write_text(json.dumps(settings))

    def ask(path, body=None):
        link = HTTPConnection(LOOPBACK, web)
        link.request("GET" if body is None else "POST", path, json.dumps(body) if isinstance(body, dict) else body)
        with link.getresponse() as answer:
            found = answer.status, answer.read()
        link.close()
        assert found[0] == 200, found
        return json.loads(found[1])

    def is_up():
        with suppress(ConnectionError):
            return ask("/system")

    command = ["/usr/sbin/Orthanc", folder / "orthanc.json"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL, env={"TCP_NODELAY": "1"}) as process:
        try:
            until(is_up, 60)
            yield f"ORTHANC@{LOOPBACK}:{dicom}", ask
        finally:
            process.kill()
