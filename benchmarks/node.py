"""The node's delay on the real exams, beside `correct --dicom`, and its memory over fifty small studies (Linux).

BREASTDCE_DATA=... python benchmarks/node.py [delay] [memory]
"""

import subprocess
import sys
import tempfile
import time
from itertools import chain
from pathlib import Path

import psutil

import real_data
from timing import timed

sys.path.append(str(Path(__file__).parents[1] / "Testing"))
from cohorts import tiny
from dicom_studies import write_exam
from pacs import free_port, is_tidy, node_process, push, until

SETTLE_S, STUDIES = 2, 50


def delay(scratch, out, port):
    for count, name in enumerate(real_data.folders("exams"), 1):
        study = real_data.study(name)
        command = [sys.executable, "-m", "breastdce", "correct", study, "-o", scratch / name, "--dicom"]
        _, alone_s = timed(subprocess.run, command, capture_output=True, check=True)
        push(port, sorted(study.rglob("*.dcm")))
        start = time.perf_counter()
        until(lambda count=count: is_tidy(out, count))
        node_s = time.perf_counter() - start - SETTLE_S
        print(f"{name}: correct --dicom {alone_s:.1f} s; node, after settling, {node_s:.1f} s ({node_s / alone_s:.2f})")


def memory(scratch, out, port):
    (node,) = [each for each in psutil.Process().children() if "listen" in each.cmdline()]
    for count in range(1, STUDIES + 1):
        push(port, chain(*write_exam(scratch / "in", tiny(phases=2).exam.phases, f"P{count}")))
        if count in (1, 10, 25, STUDIES):
            until(lambda count=count: is_tidy(out, count))
            print(f"{count} studies: {node.memory_info().rss / 1e6:.0f} MB, {node.num_fds()} open files", flush=True)


if __name__ == "__main__":
    for part in (each for each in (delay, memory) if each.__name__ in sys.argv or len(sys.argv) == 1):
        with tempfile.TemporaryDirectory() as folder:
            out, port, archive_port = Path(folder, "node"), free_port(), free_port()
            store = ["storescp", "--promiscuous", "--output-directory", folder, str(archive_port)]
            with (
                subprocess.Popen(store, env={"TCP_NODELAY": "1"}) as archive,
                node_process(out, port, f"PACS@127.0.0.1:{archive_port}", "--settle", str(SETTLE_S)),
            ):
                try:
                    part(Path(folder), out, port)
                finally:
                    archive.kill()
