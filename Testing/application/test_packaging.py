"""The extension, as CMake installs it."""

import ast
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
NAME = "BreastDCERegistration"

# Like Slicer's own macro, it copies the listed files into one folder, and installs that folder.
SLICER_CONFIG = """
set(Slicer_USE_FILE ${CMAKE_CURRENT_LIST_DIR}/Empty.cmake)
set(Slicer_EXTENSION_GENERATE_CONFIG ${Slicer_USE_FILE})
set(Slicer_EXTENSION_CPACK ${Slicer_USE_FILE})
set(Slicer_QTSCRIPTEDMODULES_LIB_DIR modules)
set(BUILD_TESTING ON)
macro(slicerMacroBuildScriptedModule)
  cmake_parse_arguments(MY "WITH_GENERIC_TESTS" "NAME" "SCRIPTS;RESOURCES" ${ARGN})
  foreach(file IN LISTS MY_SCRIPTS MY_RESOURCES)
    configure_file(${file} ${CMAKE_BINARY_DIR}/modules/${file} COPYONLY)
  endforeach()
endmacro()
macro(slicer_add_python_unittest keyword script)
  file(WRITE ${CMAKE_BINARY_DIR}/ctest.txt ${script})
endmacro()
"""


def files_in(folder, base):
    files = (path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {path.relative_to(base) for path in files if not path.name.startswith(".")}


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    if not shutil.which("cmake"):
        pytest.skip("cmake is not installed")
    build = tmp_path_factory.mktemp("build")
    (build / "SlicerConfig.cmake").write_text(SLICER_CONFIG)
    (build / "Empty.cmake").touch()
    subprocess.run(["cmake", "-S", ROOT, "-B", build, f"-DSlicer_DIR={build}"], check=True, capture_output=True)
    return build / "modules"


def test_cmake_ships_every_file_of_the_module(installed):
    needed = files_in(ROOT / NAME, ROOT / NAME) - {Path("CMakeLists.txt")} | files_in(ROOT / "Resources", ROOT)
    assert files_in(installed, installed) == needed | {Path("pyproject.toml"), Path("LICENSE")}
    assert (installed.parent / "ctest.txt").read_text() == f"{NAME}.py"


def test_the_installed_copy_opens_its_panel(installed, tmp_path):
    script = tmp_path / "open.py"
    script.write_text(
        "import breastdce\nfrom host.application import open_panel\nfrom BreastDCERegistrationLib import Paths\n"
        "assert open_panel().logic.missingDependencies() == []\nprint(Paths.PANEL, breastdce.__file__, sep='\\n')"
    )
    command = [sys.executable, ROOT / "Testing" / "run_in_slicer.py", script]
    run = subprocess.run(
        command, env=os.environ | {"SLICER_MODULE_FOLDER": str(installed)}, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stderr
    assert [Path(line).is_relative_to(installed.resolve()) for line in run.stdout.splitlines()] == [True, True]


def test_slicer_recognises_the_checkout_as_a_module():
    (entry,) = (ROOT / NAME).glob("*.py")
    classes = [node for node in ast.parse(entry.read_text("ascii")).body if isinstance(node, ast.ClassDef)]
    assert [(node.name, node.bases[0].id) for node in classes] == [(NAME, "ScriptedLoadableModule")]


def test_the_catalogue_entry_has_what_the_index_requires():
    entry = json.loads((ROOT / f"{NAME}.json").read_text())
    assert entry.keys() >= {"$schema", "category", "scm_url"}
    assert entry["build_dependencies"] == []
    assert entry["scm_url"].startswith("https://") and entry["scm_url"].endswith(f"/Slicer{NAME}.git")


@pytest.mark.parametrize("variable", ["EXTENSION_ICONURL", "EXTENSION_SCREENSHOTURLS"])
def test_the_catalogue_finds_the_pictures_by_reading_cmakelists_as_text(variable):
    entry = json.loads((ROOT / f"{NAME}.json").read_text())
    raw = f"{entry['scm_url'].removesuffix('.git')}/raw/{entry['scm_revision']}/"
    (addresses,) = re.findall(rf'^set\({variable} "([^"]+)"\)$', (ROOT / "CMakeLists.txt").read_text(), re.MULTILINE)
    for address in addresses.split():
        assert address.startswith(raw) and (ROOT / address.removeprefix(raw)).read_bytes().startswith(
            (b"\x89PNG", b"\xff\xd8")
        )
