"""The engine's packages, in a folder of their own that only the child process reads."""

import os
import platform
import shutil
import sys
import tomllib
from importlib import metadata
from pathlib import Path

import qt
from packaging.requirements import Requirement
from slicer.i18n import tr as _

from breastdce import BreastDCEError
from BreastDCERegistrationLib.Paths import PROJECT, WORKER
from BreastDCERegistrationLib.Worker.Messages import REPLY, REQUEST, Compile, Request, receive, send
from BreastDCERegistrationLib.Worker.Tasks import Steps, runPython, stagingBeside, workFolder

FOLDER_VARIABLE = "BREASTDCE_PACKAGES"


def packagesFolder() -> Path:
    """In the user's data folder, or under the folder that `BREASTDCE_PACKAGES` names."""
    data = Path(qt.QStandardPaths.writableLocation(qt.QStandardPaths.GenericDataLocation), "BreastDCERegistration")
    return Path(os.environ.get(FOLDER_VARIABLE) or data, f"{sys.implementation.cache_tag}-{platform.machine()}")


def requirements() -> list[str]:
    return tomllib.loads(PROJECT.read_text(encoding="utf-8"))["project"]["dependencies"]


def missing() -> list[str]:
    """The packages that the child would not find, or would find too old. None is imported to learn this."""
    path = [str(packagesFolder()), *sys.path]

    def met(wanted: Requirement) -> bool:
        found = next(iter(metadata.distributions(name=wanted.name, path=path)), None)
        return found is not None and wanted.specifier.contains(found.version, prereleases=True)

    needed = (wanted for wanted in map(Requirement, requirements()) if not wanted.marker or wanted.marker.evaluate())
    return list(dict.fromkeys(wanted.name for wanted in needed if not met(wanted)))


def ask[Reply](request: Request[Reply], folder: Path, message: str, span: tuple[float, float] = (0, 1)) -> Steps[Reply]:
    """Have the child process answer, with the images in `folder`. What it refuses is raised here."""
    send(request, folder / REQUEST)
    yield from runPython([str(WORKER), str(folder), str(packagesFolder())], folder, message, span)
    if isinstance(reply := receive(folder / REPLY), BreastDCEError):
        raise reply
    return reply


def install(wheels: str | os.PathLike[str] | None = None) -> Steps[None]:
    """Install from the package index, or from a folder of `wheels`, and compile. A failure leaves what was there."""
    target = packagesFolder()
    source = [] if wheels is None else ["--no-index", "--find-links", Path(wheels).resolve().as_uri()]
    with workFolder() as folder:
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            with stagingBeside(target) as staging:
                fresh = Path(staging, "packages")
                pip = ["-m", "pip", "install", "--only-binary", ":all:", "--target", str(fresh), *source]
                yield from runPython([*pip, *requirements()], folder, _("Installing packages"), (0.05, 0.7))
                if target.exists():
                    shutil.move(target, Path(staging, "replaced"))
                fresh.rename(target)
        except (OSError, BreastDCEError) as error:
            raise BreastDCEError(
                _(
                    "The packages could not be installed. Without internet, use Install from a folder. To install "
                    "elsewhere, set the environment variable {variable}.\n{cause}"
                ).format(variable=FOLDER_VARIABLE, cause=error)
            ) from error
        yield from ask(Compile(), folder, _("Compiling"), (0.7, 1))
