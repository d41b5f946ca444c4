"""Motion correction for dynamic contrast-enhanced breast MRI.

Names are imported on first use, so that the command line starts at once and Slicer's panel, which has no numba,
can import the light modules. `__init__.pyi` tells type checkers the same.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_HOMES = {
    "BreastDCEError": "errors",
    "Cancelled": "errors",
    "Settings": "settings",
    "Exam": "exam",
    "read_exam": "io",
    "register": "registration.pair",
    "align": "correction.alignment",
    "correct": "correction.whole_exam",
    "read_result": "output",
    "JobOptions": "options",
    "run_job": "job",
    "measure": "remeasuring",
    "compare": "comparing",
    "run_batch": "batch",
    "send": "sending",
    "listen": "node",
    "NodeOptions": "node",
    "make_phantom": "phantom",
}
_MODULES = ("analysis", "job", "phantom", "report", "tables", "views", "visits", "warmup")
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"{__name__}.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, *_MODULES, "__version__"]
