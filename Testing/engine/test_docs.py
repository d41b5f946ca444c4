"""The docs' examples run, and their links lead somewhere."""

import re
import shutil
from pathlib import Path

import pytest
import SimpleITK as sitk

import breastdce
from cohorts import save_3d, tiny
from dicom_studies import write_series

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(*pages):
    found = [each for page in pages for each in re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.S)]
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
    save_3d(Path("COHORT/one"), [pre, *later])
    exam = breastdce.read_exam("STUDY")
    breastdce.run_job(exam, "EARLIER")
    given = {"breastdce": breastdce, "sitk": sitk, "exam": exam, "study": "STUDY", "folder": "DICOM", "pre": pre}
    given |= {"post": later[0], "fat_of_phase_1": later[0], "__name__": "__main__"}
    for example in dict.fromkeys(examples(*PAGES, ROOT / "Testing" / "format_1" / "examples.md")):
        for folder in ("OUT", "DICOM"):
            shutil.rmtree(folder, ignore_errors=True)
        if "OUT/" in example:
            shutil.copytree("EARLIER", "OUT")
        exec(example, names := dict(given))
        if "arrays" in names:
            assert [str(verdict) for verdict in names["result"].verdicts] == ["reference", "corrected"]
        assert "cohort" not in names or names["failed"] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_pictures_exist(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
