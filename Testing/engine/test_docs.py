"""The docs' examples run, their links lead somewhere, and the site builds."""

import csv
import re
import shlex
import shutil
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from click.testing import CliRunner
from pynetdicom import AE, AllStoragePresentationContexts, evt

import breastdce
from breastdce import node
from breastdce.cli import main
from breastdce.node import service
from cohorts import other_contrast, save_3d, tiny
from dicom_studies import write_series

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
TIMES = ["100000", "100130", "100730"]


def blocks(language, *pages):
    return [each for page in pages for each in re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.S)]


def commands(language, *pages):
    """The arguments of each."""
    lines = "".join(blocks(language, *pages)).replace("\\\n", "").replace(".venv/bin/", "").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("breastdce ")]


def examples(*pages):
    found = blocks("python", *pages)
    return [each for each in found if not re.search("SLURM|import BreastDCERegistrationLogic|slicer\\.app", each)]


def test_the_python_examples_run_and_so_do_the_released_ones(tmp_path, monkeypatch):
    """Each once, among the files and names that its page takes for granted."""
    monkeypatch.chdir(tmp_path)
    pre, *later = tiny().exam.phases
    for number in range(3, 7):  # four dynamic sets, of which the first is chosen
        times, kind = (
            ["100000", "100130", "100400", "100730"],
            "ORIGINAL\\PRIMARY\\" + ["W", "IP", "OP", "F"][number - 3],
        )
        write_series(Path("STUDY"), [pre, *later, later[-1]], number, "dynamic", times, image_type=kind)
    write_t2()
    save_3d(Path("COHORT/one"), [pre, *later])
    exam = breastdce.read_exam("STUDY")
    breastdce.run_job(exam, "EARLIER")
    breastdce.run_job(tiny().exam, "LATER")
    given = {"breastdce": breastdce, "sitk": sitk, "exam": exam, "study": "STUDY", "folder": "DICOM", "pre": pre}
    given |= {"post": later[0], "fat_of_phase_1": later[0], "__name__": "__main__"}
    for example in dict.fromkeys(examples(*PAGES, ROOT / "Testing" / "format_1" / "examples.md")):
        for folder in ("OUT", "DICOM"):
            shutil.rmtree(folder, ignore_errors=True)
        if "OUT/" in example or 'measure("OUT"' in example:
            shutil.copytree("EARLIER", "OUT")
        exec(example, names := dict(given))
        if "arrays" in names:
            assert [str(verdict) for verdict in names["result"].verdicts] == ["reference", "corrected"]
        assert "cohort" not in names or names["failed"] == []


def write_t2():
    image = other_contrast(tiny())
    write_series(Path("STUDY"), [image], 2, "T2", ["095000"], ScanningSequence="SE", RepetitionTime=4000, EchoTime=90)


@pytest.fixture
def files(tmp_path, monkeypatch):
    """Those that the how-to pages take for granted. Returns the study's."""
    monkeypatch.chdir(tmp_path)
    phantom, collection = tiny(), Path("MAMA-MIA")
    for folder in ("images/DUKE_153", "segmentations/expert"):
        (collection / folder).mkdir(parents=True)
    for index, image in enumerate(phantom.exam.phases):
        sitk.WriteImage(image, collection / f"images/DUKE_153/DUKE_153_{index:04}.nii.gz")
    for path in ("lesions.nii.gz", collection / "segmentations/expert/duke_153.nii.gz"):
        sitk.WriteImage(phantom.grid.image(np.uint8(phantom.labels == phantom.lesions[0].label)), path)
    for visit in ("VISIT_1", "VISIT_2"):
        save_3d(Path(visit), phantom.exam.phases)
    Path("list.csv").write_text(*blocks("csv", page("prepare-a-cohort")))
    write_t2()
    return write_series(Path("STUDY"), phantom.exam.phases, 3, "dynamic", TIMES)


def page(name):
    return ROOT / "docs" / f"{name}.md"


def run(arguments):
    done = CliRunner().invoke(main, arguments)
    assert done.exit_code == 0, (arguments, done.output)


def rows(path):
    return list(csv.DictReader(Path(path).read_text("utf-8-sig").splitlines()))


def test_measuring_for_a_trial(files):
    for arguments in commands("sh", page("measure-for-a-trial")):
        run(arguments)
    named = re.findall(r"^\| `(.*?)`", page("measure-for-a-trial").read_text("utf-8"), re.M)
    assert named and all(Path("OUT", name).is_file() for name in named)
    (lesion,) = rows("OUT/tables/drawn_lesions.csv")
    assert float(lesion["tumour_volume_ml"]) > 0 and "50 %" in rows("OUT/tables/tumour_volume.csv")[0]["thresholds"]


def test_comparing_visits_and_aligning(files):
    for arguments in commands("sh", page("compare-visits"), page("aligning")):
        run(arguments)
    assert {row["status"] for row in rows("CHANGES/tables/changes.csv")} == {"paired"}
    assert Path("OUT/also/t2.tfm").is_file() and float(rows("OUT/tables/regions.csv")[0]["mean_t2"]) > 0


def test_preparing_a_cohort(files):
    for arguments in commands("sh", page("prepare-a-cohort")):
        subprocess.run([sys.executable, "-m", "breastdce", *arguments], check=True)
    named = re.findall(r"^\| `(dataset/.*?)`", page("prepare-a-cohort").read_text("utf-8"), re.M)
    assert named and all(Path("RESULTS", name).is_file() for name in named)
    assert {row["kind"] for row in rows("RESULTS/lesions.csv")} == {"drawn", "found"}
    assert rows("TRIAL/changes.csv")[0]["status"] == "paired"


@pytest.fixture
def pacs():
    """Its port, and the description of each image that it has, by UID."""
    entity, stored = AE("ORTHANC"), {}

    def store(event):
        stored[event.dataset.SOPInstanceUID] = event.dataset.SeriesDescription
        return 0

    entity.supported_contexts = AllStoragePresentationContexts
    server = entity.start_server(("127.0.0.1", 0), block=False, evt_handlers=[(evt.EVT_C_STORE, store)])
    yield server.server_address[1], stored
    entity.shutdown()


def test_connecting_a_pacs(files, pacs, monkeypatch):
    """On free ports, with a short settling time, and with a node that stops once it has delivered a study."""
    port, stored = pacs
    ours = {"ORTHANC@127.0.0.1:4242": f"ORTHANC@127.0.0.1:{port}", "11112": "0", "300": "0.2"}
    *sending, listening = ([ours.get(each, each) for each in line] for line in commands("sh", page("connect-a-pacs")))
    for arguments in (line for line in sending if line != ["compile"]):
        assert arguments[-1].endswith(f":{port}")
        run(arguments)
    count, stop = len(stored), threading.Event()
    assert count == len(list(Path("OUT/dicom").rglob("*.dcm"))) and "MoCo-DCE report" in stored.values()

    def route(node_port):
        try:
            images, sender, deadline = list(map(pydicom.dcmread, files)), AE("ORTHANC"), time.monotonic() + 120
            sender.add_requested_context(images[0].SOPClassUID)
            link = sender.associate("127.0.0.1", node_port, ae_title="BREASTDCE")
            for image in images:
                link.send_c_store(image)
            link.release()
            while len(stored) < 2 * count and time.monotonic() < deadline:
                time.sleep(0.1)
        finally:
            stop.set()

    def listen(*arguments, on_start):
        service.listen(*arguments, stop=stop, on_start=lambda at: threading.Thread(target=route, args=[at]).start())

    monkeypatch.setattr(node, "listen", listen)
    assert f"ORTHANC@127.0.0.1:{port}" in listening
    run(listening)
    assert len(stored) == 2 * count and Path("NODE/index.html").is_file()


def test_every_command_that_is_shown_is_well_formed():
    for name, *arguments in commands("(?:sh|text)", *PAGES):
        main.commands[name].make_context(name, arguments)


def test_the_site_builds_without_a_warning(tmp_path):
    subprocess.run([sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path], cwd=ROOT, check=True)
    names = [name for command in main.commands.values() for each in command.params for name in each.opts]
    wanted = {
        "settings": breastdce.Settings().as_dict(),
        "commands": [name for name in names if name.startswith("--")],
        "functions": [f'id="breastdce.{name}"' for name in breastdce.__all__],
    }
    for name, entries in wanted.items():
        text = (tmp_path / f"{name}.html").read_text("utf-8")
        assert [entry for entry in entries if entry not in text] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_pictures_exist(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
