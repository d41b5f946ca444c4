"""The DICOM node and sending, against archives on this computer."""

import random
import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from queue import Queue
from types import SimpleNamespace

import pydicom
import pytest
from click.testing import CliRunner
from pydicom.uid import MRImageStorage
from pynetdicom import build_context

from breastdce import NodeOptions, listen, send
from breastdce.cli import main
from breastdce.errors import OutputError, SettingsError
from breastdce.node import receiver
from breastdce.sending import Destination, Tls, Unsupported
from cohorts import tiny, with_hopeless_last_phase
from dicom_studies import write_exam, write_series
from pacs import LOOPBACK, Archive, free_port, is_tidy, node_process, orthanc, push, states, until

SETTLE_S = 0.3


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """The files of each phase, and what `correct --send-to` delivers for them."""
    home = tmp_path_factory.mktemp("study")
    phases = write_exam(home / "in", tiny().exam.phases)
    with Archive() as archive:
        words = ["correct", str(home / "in"), "-o", str(home / "out"), "--send-to", archive.address]
        assert CliRunner().invoke(main, words).exit_code == 0
    assert len(archive.stored) == len(list(home.glob("out/dicom/*/*.dcm")))
    assert {"MoCo-DCE lesions", "MoCo-DCE measurements", "MoCo-DCE report"} < set(archive.series())
    files = [*chain(*phases)]
    return SimpleNamespace(phases=phases, files=files, out=home / "out", series=archive.series(), sent=archive.stored)


@contextmanager
def running(out, **options):
    stop, ports = threading.Event(), Queue()
    with ThreadPoolExecutor(1) as pool:
        node = pool.submit(
            listen, out, NodeOptions(0, **{"settle_s": SETTLE_S} | options), stop=stop, on_start=ports.put
        )
        try:
            yield ports.get(timeout=60)
        finally:
            stop.set()
            node.result()


def test_killed_at_every_step_the_study_arrives_once(tmp_path, study):
    out, port, chance = tmp_path / "node", free_port(), random.Random(0)
    files = chance.sample(study.files, len(study.files))
    with Archive() as archive:

        def node():
            return node_process(out, port, archive.address, "--settle", str(SETTLE_S))

        with node():
            assert set(push(port, files[: chance.randrange(1, len(files))], finish=False)) == {0}
        with node():
            assert set(push(port, files)) == {0}
        with node():
            until(lambda: list(out.glob("studies/*/result/.incomplete*")))
        for count in (chance.randrange(1, len(study.sent)), len(study.sent)):
            with node() as process:
                before = len(archive.stored)
                archive.answer = lambda last=before + count - 1: (len(archive.stored) == last and process.kill()) or 0
                process.wait(300)
            until(lambda: not archive.entity.active_associations)
        archive.answer = lambda: 0
        with node():
            until(lambda: is_tidy(out))
    assert archive.series() == study.series
    assert len({each.SOPInstanceUID for each in archive.stored}) == len(study.sent)
    said = out.with_suffix(".log").read_text() + (out / "index.html").read_text("utf-8")
    assert "corrected" in said and "Phantom" not in said and "P1" not in said


def test_half_a_study_fails_aloud_and_the_rest_is_waited_for(tmp_path, study):
    port = free_port()
    with running(tmp_path, send_to=f"PACS@{LOOPBACK}:{port}") as node:
        push(node, [*study.phases[0], *study.phases[1]], finish=False)
        until(lambda: [each for each in states(tmp_path) if "does not answer" in each.trouble])
        assert "broke off" in (tmp_path / "index.html").read_text("utf-8")
        with Archive(port) as archive:
            until(lambda: states(tmp_path)[0].status == "failed")
            assert archive.series() == ["MoCo-DCE FAILED"]
            handled = states(tmp_path)[0].handled
            push(node, study.phases[2][:-1])  # this says nothing of what the broken transfer had yet to bring
            until(lambda: states(tmp_path)[0].handled != handled)
            assert "broke off" in states(tmp_path)[0].message and len(archive.stored) == 1
            push(node, [study.phases[1][-1], *study.phases[2]])
            until(lambda: is_tidy(tmp_path))
            assert archive.series() == sorted([*study.series, "MoCo-DCE FAILED"])

            count, last = len(archive.stored), tiny().exam.phases[-1]
            other = write_series(
                tmp_path / "late", [last], 2, "tse", ["095000"], ScanningSequence="SE", RepetitionTime=4000
            )
            assert set(push(node, [*other, *study.files, *study.out.glob("dicom/*/0001.dcm")])) == {0}
            until(lambda: is_tidy(tmp_path))
            assert len(archive.stored) == count and len(states(tmp_path)) == 1

            push(node, write_series(tmp_path / "late", [last], 8, "dynamic", ["100900"]))
            until(lambda: states(tmp_path)[0].status == "failed" and not states(tmp_path)[0].outbox)
            assert "arrived after" in archive.stored[-1].ImageComments and len(archive.stored) == count + 1


def test_an_unreliable_phase_is_announced(tmp_path):
    files = [*chain(*write_exam(tmp_path / "in", with_hopeless_last_phase()))]
    with Archive() as archive, running(tmp_path / "node", send_to=archive.address, keep=True) as node:
        push(node, files)
        until(lambda: states(tmp_path / "node")[0].status == "done")
    assert "MoCo-DCE UNRELIABLE report" in archive.series() and not any("ph2" in each for each in archive.series())
    assert len(list(tmp_path.glob("node/studies/*/received/*"))) == len(files)


def test_a_full_disk_is_not_acknowledged_and_no_uid_is_a_path(tmp_path, study, monkeypatch):
    image = pydicom.dcmread(study.files[0])
    with pydicom.config.disable_value_validation():
        image.StudyInstanceUID = "../../escaped"
    with running(tmp_path / "node", settle_s=1000) as node:
        assert push(node, [image]) == [0]
        monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=0))
        assert push(node, study.files[:1]) == [receiver.NO_ROOM]
    (kept,) = tmp_path.rglob("*.dcm")
    assert kept.parents[2] == tmp_path / "node/studies" and pydicom.dcmread(kept).PixelData == image.PixelData
    assert len(list(tmp_path.glob("node/studies/*/unfinished-*"))) == 1


def test_nobody_gets_in_unasked(tmp_path, study):
    with pytest.raises(SettingsError, match="List those"):
        NodeOptions(address="0.0.0.0")
    with running(tmp_path, settle_s=1000, allow=["SCANNER@127.0.0.0/8", "192.0.2.1"]) as node:
        assert push(node, study.files[:1], title="OTHER") is None
        assert not states(tmp_path) and push(node, study.files[:1]) == [0]
        assert subprocess.run(["echoscu", "-aet", "SCANNER", "-aec", "BREASTDCE", LOOPBACK, str(node)]).returncode == 0


def certified(folder, name):
    files = folder / f"{name}.pem", folder / f"{name}.key"
    words = f"openssl req -x509 -nodes -newkey rsa:2048 -subj /CN={name} -addext subjectAltName=IP:{LOOPBACK}".split()
    subprocess.run([*words, "-out", files[0], "-keyout", files[1]], check=True, capture_output=True)
    return files


def test_tls_proves_both_sides(tmp_path, study):
    ours, theirs, strangers = (certified(tmp_path, name) for name in ("node", "pacs", "stranger"))
    tls = Tls(*ours, theirs[0])
    with Archive(tls=Tls(*theirs, ours[0]).context(serving=True)) as archive:
        with pytest.raises(OutputError):
            send(study.out, Destination.of(archive.address, Tls(*ours, strangers[0])))
        assert not archive.stored and send(study.out, Destination.of(archive.address, tls)) == len(archive.stored)
    with running(tmp_path / "out", settle_s=1000, tls=tls) as node:
        for own, expected in ((strangers, None), (theirs, [0])):
            assert (
                push(node, study.files[:1], tls_args=(Tls(*own, ours[0]).context(serving=False), LOOPBACK)) == expected
            )


def test_an_archive_that_is_full_or_choosy_is_named(study):
    with Archive(contexts=[build_context(MRImageStorage)]) as archive:
        with pytest.raises(Unsupported, match="Segmentation"):
            send(study.out, archive.address)
        assert len(archive.stored) == sum(each.SOPClassUID == MRImageStorage for each in study.sent)
        archive.answer = lambda: receiver.NO_ROOM
        run = CliRunner().invoke(main, ["send", str(study.out), "--to", archive.address])
        assert run.exit_code and "A700" in run.output and "tries again" in run.output


@pytest.mark.skipif(not Path("/usr/sbin/Orthanc").exists(), reason="needs Orthanc")
def test_orthanc_gets_each_real_study_back(tmp_path, real_study):
    out, port = tmp_path / "node", free_port()
    with orthanc(tmp_path / "orthanc", port) as (address, ask), node_process(out, port, address, "--settle", "3"):
        folders = map(real_study, ("ispy1-1002", "duke-153", "nact-06"))
        files = [path for folder in folders for path in sorted(folder.rglob("*.dcm"))]
        random.Random(0).shuffle(files)
        sent = [ask("/instances", path.read_bytes())["ID"] for path in files]
        studies = ask("/studies")
        ask("/modalities/node/store", {"Resources": sent})
        until(lambda: is_tidy(out, 3) or any(each.status == "failed" for each in states(out)), 900)
        assert [each.verdict for each in states(out)] == ["corrected"] * 3
        assert len(studies) == 3 and ask("/studies") == studies
        assert ask("/statistics")["CountInstances"] == len(sent) + len(list(out.glob("studies/*/result/dicom/*/*")))
        for study in studies:
            series = [each["MainDicomTags"].get("SeriesDescription", "") for each in ask(f"/studies/{study}/series")]
            ours = [each for each in series if each.startswith("MoCo-DCE")]
            assert len(ours) == len(set(ours)) and {"MoCo-DCE lesions", "MoCo-DCE report"} < set(ours)
