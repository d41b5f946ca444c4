"""The package as a whole: which module may import which, what an import costs, and that it installs."""

import ast
import os
import re
import shutil
import subprocess
import sys
import tomllib
from collections import Counter
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

import breastdce

TOP = Path(__file__).parents[2]
PACKAGE = TOP / "BreastDCERegistration" / "breastdce"

LIBRARY = PACKAGE.with_name("BreastDCERegistrationLib")

# In each of these folders, a module or subpackage imports only from the lines above its own.
LAYERS = {
    PACKAGE: """
        errors
        progress settings exam tables _runtime
        image options
        transform views
        anatomy
        registration phantom
        correction
        analysis
        report
        io
        output warmup places visits sending
        reopening
        job remeasuring comparing facade
        batch node
        cli
        __main__
    """,
    PACKAGE / "registration": """
        optimize coarse_to_fine method volume
        bayesian deenhance
        combined
        aligning
        pair series
    """,
    PACKAGE / "io" / "dicom": """
        read
        select
        loading
        companions
        study
        identity write
    """,
    LIBRARY: """
        Paths
        Worker
        Scene
        Views SampleExam
        Logic Session PhantomReader
        Panel SelfTest
    """,
    LIBRARY / "Panel": """
        Controls
        SettingsForm State
        ApplySection ExamSection ResultSection ReviewSection
        ReadSection LesionSection MeasureSection VisitSection ExportSection
        Widget
    """,
}
HEAVY = {"numba", "llvmlite", "dask", "distributed", "rich", "jinja2", "PIL", "filelock", "psutil", "gdcm"}
HEAVY |= {"nibabel", "skimage", "highdicom", "pynetdicom"}


def imports(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


@pytest.mark.parametrize("folder", LAYERS, ids=lambda folder: folder.name)
def test_imports_point_one_way(folder):
    layer = {name: number for number, line in enumerate(LAYERS[folder].splitlines()) for name in line.split()}
    package, against = list(folder.relative_to(PACKAGE.parent).parts), set()
    for path in set(folder.rglob("*.py")) - {folder / "__init__.py"}:
        own = path.relative_to(folder).parts[0].removesuffix(".py")
        assert own in layer, f"give {own} a place in LAYERS"
        used = {parts[len(package)] for parts in imports(path) if parts[: len(package)] == package} - {own}
        against |= {(own, other) for other in used if layer.get(other, 0) >= layer[own]}
    assert against == set()


def test_the_slicer_layer_uses_public_names_and_the_facade_alone():
    used = [parts[1:] for path in LIBRARY.rglob("*.py") for parts in imports(path) if parts[0] == "breastdce"]
    allowed = {*dir(breastdce), "facade"}
    private = [parts for parts in used if parts and (parts[0] not in allowed or len(parts) > 2)]
    assert private == [["io", "dicom_export", "write_dicom"]]  # which the docs show


def test_each_class_name_has_one_meaning():
    trees = (ast.parse(path.read_bytes()) for path in PACKAGE.parent.rglob("*.py"))
    names = Counter(node.name for tree in trees for node in tree.body if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []


def test_the_dependencies_are_the_packages_that_are_imported():
    project = tomllib.loads((TOP / "pyproject.toml").read_text())["project"]
    declared = {re.match(r"[\w-]+", line)[0].lower() for line in project["dependencies"]}
    outside = {parts[0] for path in PACKAGE.rglob("*.py") for parts in imports(path)} - {*sys.stdlib_module_names}
    homes = packages_distributions()
    imported = {homes[name][0].lower() for name in outside - {"breastdce", "dask", "distributed"}}
    assert imported | {"pyjpegls", "pylibjpeg", "pylibjpeg-openjpeg", "python-gdcm"} == declared  # pydicom's decoders


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        ("import breastdce; breastdce.Settings, breastdce.JobOptions", HEAVY | {"numpy", "SimpleITK", "click"}),
        (
            "from breastdce.cli import main; main(['correct', '-h'], standalone_mode=False)",
            HEAVY | {"numpy", "SimpleITK"},
        ),
        ("from breastdce import read_result", HEAVY | {"pydicom", "click", "threadpoolctl"}),
        ("import breastdce.facade", HEAVY - {"PIL", "gdcm"}),  # pydicom loads those two if they are there
        ("from breastdce import run_batch", {"numba", "dask"}),
    ],
)
def test_light_imports_stay_light(code, unwanted):
    command = [sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"]
    modules = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()[-1].split()
    assert unwanted & set(modules) == set()


def test_every_public_name_exists():
    assert all(getattr(breastdce, name).__name__ == name for name in breastdce.__all__)


def uv(*words):
    subprocess.run([sys.executable, "-m", "uv", "--quiet", *map(str, words)], check=True)


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """A git repository of the files as they are now."""
    checkout = tmp_path_factory.mktemp("checkout")
    shutil.copytree(PACKAGE, checkout / PACKAGE.relative_to(TOP), ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(TOP / name, checkout)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    for words in (["init"], ["add", "."], ["commit", "-m", "Test"]):
        subprocess.run([*git, *words], cwd=checkout, check=True, capture_output=True)
    return checkout


def installed(requirement, home):
    """Install into an empty environment. Returns the package's folder there, and a function that runs the command."""
    uv("venv", "--python", sys.executable, home / "env")
    uv("pip", "install", "--python", home / "env", requirement)
    folder = next((home / "env").glob("**/site-packages/breastdce"))
    assert {path.relative_to(folder) for path in folder.rglob("*.*") if path.suffix != ".pyc"} == {
        path.relative_to(PACKAGE) for path in PACKAGE.rglob("[!.]*.*") if "__pycache__" not in path.parts
    }
    program = shutil.which("breastdce", path=home / "env" / ("Scripts" if os.name == "nt" else "bin"))
    variables = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "NUMBA_CACHE_DIR")}
    variables |= {"HOME": str(home), "XDG_CACHE_HOME": str(home / "cache")}
    return folder, lambda *words: subprocess.run(
        [program, *words], cwd=home, env=variables, capture_output=True, text=True
    )


def test_the_demo_runs_from_a_git_url_and_says_that_it_compiles(checkout, tmp_path):
    _, command = installed(f"git+{checkout.as_uri()}", tmp_path)
    demo = command("demo")
    assert demo.returncode == 0 and demo.stderr.startswith("Compiling") and demo.stderr.count("\n") == 1
    before_mm, after_mm = map(float, re.findall(r"([\d.]+) mm off", demo.stdout))
    assert after_mm < 0.4 and before_mm > 2
    assert (tmp_path / "breastdce-demo/before_after.png").read_bytes().startswith(b"\x89PNG")
    assert "needs Dask" in command("batch", "breastdce-demo", "-o", "out").stderr


def test_a_wheel_in_a_read_only_folder_compiles_everything_once(checkout, tmp_path):
    uv("build", "--out-dir", tmp_path, checkout)  # the wheel is built from the source distribution
    folder, command = installed(next(tmp_path.glob("*.whl")), tmp_path)
    for package in folder.rglob("__init__.py"):
        package.with_name("__pycache__").touch()  # unlike permissions, a file in the cache's place stops root too
    assert command("compile").stderr.startswith("Compiling")
    kernels = sum(
        len(re.findall(r"^@(?:compiled\.)?kernel", path.read_text("utf-8"), re.M)) for path in folder.rglob("*.py")
    )
    cached = [path for path in tmp_path.rglob("*.nbi") if not path.is_relative_to(tmp_path / "env")]
    assert os.name == "nt" or len(cached) == kernels  # Windows names the user's cache folder by no variable
    demo = command("demo")
    assert (demo.returncode, demo.stderr) == (0, "")


def test_a_kernel_runs_where_no_cache_can_be_written(tmp_path):
    (tmp_path / "own.py").write_text("from breastdce._runtime.compiled import kernel\nprint(kernel(lambda: 7)())")
    for in_the_way in ("__pycache__", "home"):
        (tmp_path / in_the_way).touch()
    variables = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    variables |= dict.fromkeys(["HOME", "XDG_CACHE_HOME"], str(tmp_path / "home"))
    assert subprocess.check_output([sys.executable, tmp_path / "own.py"], env=variables).strip() == b"7"
