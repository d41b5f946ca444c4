"""Whole cohorts on real Dask clusters, all on loopback."""

import csv
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from html.parser import HTMLParser
from http.client import HTTPConnection
from types import SimpleNamespace
from urllib.parse import unquote

import dask
import psutil
import pytest
from click.testing import CliRunner
from distributed import Client, Security
from distributed.comm.core import FatalCommClosedError

from breastdce import BreastDCEError, Cancelled, JobOptions, Settings, run_batch, run_job
from breastdce._runtime.threads import THREADS_VARIABLE, thread_count
from breastdce.batch import cluster
from breastdce.batch.cluster import remote_client
from breastdce.cli import main
from breastdce.errors import InputError
from browser import document
from cohorts import contents, save_3d, save_4d, tiny, with_hopeless_last_phase

FORMULA = '=HYPERLINK("x")<b>&amp;'
BARE = JobOptions(analyse=False)


def pair(seed):
    return tiny(seed, phases=2).exam.phases


def rows(out):
    with (out / "cohort.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def stamps(cohort):
    return {exam.name: (exam.folder / "summary.json").stat().st_mtime_ns for exam in cohort.exams if exam.verdicts}


@pytest.fixture(scope="module")
def remote(tmp_path_factory):
    """`dask scheduler` and two `dask worker` processes. The last test of this file kills one."""
    folder = tmp_path_factory.mktemp("cluster")
    loopback = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    with ExitStack() as running:

        def start(*words):
            command = [sys.executable, "-m", "dask", *words, *loopback]
            process = running.enter_context(subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL))
            running.callback(process.kill)
            return process

        scheduler = start("scheduler", "--port", "0", "--scheduler-file", "scheduler.json")
        workers = [start("worker", "--scheduler-file", "scheduler.json", "--nthreads", "1", "--no-nanny") for _ in "ab"]
        while not ((folder / "scheduler.json").exists() and (folder / "scheduler.json").read_text().endswith("}")):
            assert scheduler.poll() is None
            time.sleep(0.05)
        address = json.loads((folder / "scheduler.json").read_text())["address"]
        with Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
        yield SimpleNamespace(address=address, workers=workers)


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """The command on its own local cluster, with one exam of each outcome."""
    home = tmp_path_factory.mktemp("mixed")
    save_3d(home / "a/exam", pair(0))
    save_3d(home / "b/exam", tiny(1, phases=2, motion_mm=7.0).exam.phases)
    save_4d(home / "still.nrrd", tiny(2, phases=2).motion_free.phases)
    save_3d(home / "hopeless", with_hopeless_last_phase()[::2])
    listed = [("exam", "a/exam"), ("exam", "b/exam"), (FORMULA, "still.nrrd"), ("odd", "hopeless"), ("gone", "absent")]
    with (home / "list.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("name", "path"), *listed])
    result = CliRunner().invoke(main, ["batch", str(home / "list.csv"), "-o", str(home / "out"), "--workers", "1"])
    return SimpleNamespace(home=home, out=home / "out", result=result)


def test_the_table_is_worst_first_and_holds_no_formula(mixed):
    assert mixed.result.exit_code == 1
    assert "1 failed, 1 unreliable, 2 corrected, 1 still" in mixed.result.stdout
    table = rows(mixed.out)
    assert [(row["exam"], row["verdicts"]) for row in table] == [
        ("gone", ""),
        ("odd", "reference unreliable"),
        ("exam", "reference corrected"),
        ("exam", "reference corrected"),
        ("'" + FORMULA, "reference still"),
    ]
    assert "does not exist" in table[0]["message"] and table[1]["message"].startswith("Phase 1: ")
    assert table[2]["source"] == str(mixed.home / "b/exam") and 5 < float(table[2]["p99_motion_mm"]) < 7.5
    assert len({row["report"] for row in table if (mixed.out / row["report"]).is_file()}) == 4


def test_the_index_opens_in_a_browser_with_names_as_text_and_links_that_work(mixed):
    tags, texts = [], []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = texts.append
    parser.feed(document(mixed.out / "index.html"))
    assert FORMULA in texts and "b" not in dict(tags)
    links = [unquote(attributes["href"]) for tag, attributes in tags if tag == "a"]
    assert len(links) == 6 and all((mixed.out / link).is_file() for link in links)


def test_the_exit_code_says_how_the_worst_exam_fared(mixed):
    for lines, code in (("odd,hopeless\nexam,a/exam", 3), ("exam,a/exam", 0)):
        (mixed.home / "part.csv").write_text("name,path\n" + lines)
        out = shutil.copytree(mixed.out, mixed.home / f"copy {code}")
        result = CliRunner().invoke(main, ["batch", str(mixed.home / "part.csv"), "-o", str(out)])
        assert result.exit_code == code and "done by an earlier run" in result.stdout


@pytest.mark.parametrize("temporary", ["tmp", "long é" * 20], ids=["forked", "no room for a socket"])
def test_the_command_starts_its_workers_whatever_the_folders_hold(tmp_path, temporary):
    save_3d(tmp_path / "in/exam", pair(0))
    (tmp_path / "numba.py").write_text("raise SystemExit('a script of the user')")
    (tmp_path / temporary).mkdir()
    command = [sys.executable, "-P", "-m", "breastdce", "batch", "in", "-o", "out", "--no-analysis"]
    subprocess.run(command, cwd=tmp_path, env=os.environ | {"TMPDIR": str(tmp_path / temporary)}, check=True)
    assert [row["status"] for row in rows(tmp_path / "out")] == ["corrected"]


def test_a_second_run_does_only_what_is_missing_or_changed(remote, tmp_path):
    for seed, name in enumerate(("kept", "changed", "damaged")):
        save_3d(tmp_path / name, pair(seed))
    run = partial(run_batch, tmp_path, tmp_path / "out", scheduler=remote.address)
    first = run(BARE)
    before, folders = stamps(first), {exam.name: exam.folder for exam in first.exams}
    assert stamps(run(BARE)) == before

    save_3d(tmp_path / "changed", pair(3))
    save_3d(tmp_path / "new", pair(4))
    (folders["damaged"] / "corrected/phase_01.nii").unlink()
    after = stamps(second := run(BARE))
    assert second.reused == 1 and {name for name in after if after[name] != before.get(name)} == {
        "changed",
        "damaged",
        "new",
    }
    assert run(JobOptions(Settings(bias_compensation=True), analyse=False)).reused == 0


def test_another_cohort_with_the_same_names_does_not_replace_the_first(remote, tmp_path):
    roots = [save_3d(tmp_path / site / "exam", pair(seed)).parent for seed, site in enumerate("ab")]
    cohorts = [run_batch(root, tmp_path / "out", BARE, scheduler=remote.address) for root in roots]
    assert len({contents(cohort.exams[0].folder)["corrected/phase_00.nii"] for cohort in cohorts}) == 2


def test_a_stopped_batch_says_what_is_pending_and_goes_on_from_there(remote, tmp_path):
    for seed in range(5):
        save_3d(tmp_path / f"in/{seed}", pair(seed))
    run = partial(run_batch, tmp_path / "in", tmp_path / "out", BARE, scheduler=remote.address)
    with pytest.raises(Cancelled):
        run(progress=lambda fraction, message: fraction == 0)
    assert [row["status"] for row in rows(tmp_path / "out")] == ["pending"] * 4 + ["corrected"]
    cohort = run()
    assert cohort.counts == {"corrected": 5} and cohort.reused >= 1


@pytest.mark.parametrize(("source", "cause"), [("cohort.csv", "replace the list"), ("in", "did not write it")])
def test_a_users_own_table_is_never_replaced(tmp_path, source, cause):
    save_3d(tmp_path / "in/exam", pair(0))
    (tmp_path / "cohort.csv").write_text("path\nin/exam\n")
    with pytest.raises(BreastDCEError, match=cause):
        run_batch(tmp_path / source, tmp_path)
    assert (tmp_path / "cohort.csv").read_text() == "path\nin/exam\n"


def test_an_empty_tree_and_an_absent_scheduler_are_explained(tmp_path, monkeypatch):
    (tmp_path / "in").mkdir()
    with pytest.raises(BreastDCEError, match="No exam was found"):
        run_batch(tmp_path / "in", tmp_path / "out")
    assert not (tmp_path / "out").exists()
    save_3d(tmp_path / "in/exam", pair(0))
    monkeypatch.setattr(cluster, "CONNECT_TIMEOUT_S", 0.2)
    with socket.socket() as deaf, pytest.raises(BreastDCEError, match="No Dask scheduler answers"):
        deaf.bind(("127.0.0.1", 0))
        run_batch(tmp_path / "in", tmp_path / "out", scheduler=f"127.0.0.1:{deaf.getsockname()[1]}")


@pytest.mark.parametrize(
    ("exams", "free_gb", "asked", "fitted"),
    [
        (99, 64, None, (16, 1)),
        (99, 13, None, (4, 4)),
        (2, 64, None, (2, 8)),
        (99, 1, None, (1, 16)),
        (99, 1, 5, (5, 3)),
    ],
)
def test_workers_and_threads_fit_cores_and_memory(monkeypatch, exams, free_gb, asked, fitted):
    monkeypatch.setenv(THREADS_VARIABLE, "16")
    monkeypatch.setattr(cluster, "CPU_COUNT", 32)
    monkeypatch.setattr(cluster, "MEMORY_LIMIT", 10**12)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=free_gb * 10**9))
    assert cluster.fit_workers(exams, 3 * 10**9, asked) == fitted


def test_the_local_cluster_is_on_loopback_and_outlives_an_exam_that_kills_its_workers():
    others = set(psutil.Process().children(recursive=True))
    with dask.config.set({"distributed.scheduler.allowed-failures": 0}), cluster.local_client(1, 3) as client:
        processes = {psutil.Process(), *psutil.Process().children(recursive=True)} - others
        sockets = [each for process in processes for each in process.net_connections() if each.status == "LISTEN"]
        assert len(sockets) >= 3 and {each.laddr.ip for each in sockets} == {"127.0.0.1"}
        endings = dict(
            cluster.run_all(client, {"deadly": partial(os._exit, 1), "waiting": str, "threads": thread_count})
        )
    assert "lack of memory" in endings.pop("deadly")
    assert endings == {"waiting": "", "threads": 3}


@pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")
def test_ctrl_c_while_the_cluster_starts_leaves_no_worker(monkeypatch):
    started, local_cluster = [], cluster.LocalCluster

    def interrupted(**options):
        time.sleep(0.2)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        started.append(local_cluster(**options))
        return started[0]

    monkeypatch.setattr(cluster, "LocalCluster", interrupted)
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)  # a job in the background ignores Ctrl-C
    try:
        with pytest.raises(KeyboardInterrupt), cluster.local_client(1, 1):
            pass
    finally:
        signal.signal(signal.SIGINT, earlier)
    assert started[0].status.name == "closed"


def test_the_local_cluster_serves_nobody_without_its_key():
    with cluster.local_client(1, 1) as client:
        place = client.scheduler.address.partition("://")[2]
        for address, security in ((f"tcp://{place}", None), (f"tls://{place}", Security.temporary())):
            with pytest.raises((OSError, FatalCommClosedError)):
                Client(address, security=security, timeout=0.5, set_as_default=False)
        pages = HTTPConnection("127.0.0.1", client.cluster.scheduler.http_server.port)
        pages.request("GET", "/json/identity.json")
        assert pages.getresponse().status == 404
        assert client.submit(abs, -2).result() == 2


def test_a_worker_killed_in_the_middle_of_an_exam_changes_no_result(remote, tmp_path):
    sources = [save_3d(tmp_path / f"in/{seed}", tiny(seed).exam.phases) for seed in range(4)]
    victim = psutil.Process(remote.workers[0].pid)
    with ThreadPoolExecutor() as pool:
        batch = pool.submit(run_batch, tmp_path / "in", tmp_path / "out", scheduler=remote.address)
        while True:
            assert not batch.done()
            victim.suspend()
            held = [tmp_path / file.path for file in victim.open_files() if file.path.endswith(".breastdce.lock")]
            if held and (held[0].parent / ".incomplete/1.nii").exists():
                break
            victim.resume()
            time.sleep(0.01)
        victim.kill()
        cohort = batch.result()
    assert cohort.counts == {"corrected": 4}
    for exam in cohort.exams:
        run_job(sources[int(exam.name)], tmp_path / "serial" / exam.name)
        assert contents(exam.folder) == contents(tmp_path / "serial" / exam.name)


def test_a_tls_scheduler_with_no_certificate_is_refused_before_connecting():
    with (
        socket.create_server(("127.0.0.1", 0)) as own,
        pytest.raises(InputError, match="client certificate"),
        remote_client(f"tls://127.0.0.1:{own.getsockname()[1]}"),
    ):
        pass
