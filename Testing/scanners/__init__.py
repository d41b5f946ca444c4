"""One known exam, written as scanners, archives and anonymisers write theirs."""

from scanners.forms import CLOCKS, EXTRAS, LAYOUTS, PACKINGS, SCALINGS, SYNTAXES, VENDORS, Form, images_of
from scanners.known import GRID, TIMES_S, VALUES, assert_known
from scanners.saving import save, write_study

__all__ = [
    "CLOCKS",
    "EXTRAS",
    "GRID",
    "LAYOUTS",
    "PACKINGS",
    "SCALINGS",
    "SYNTAXES",
    "TIMES_S",
    "VALUES",
    "VENDORS",
    "Form",
    "assert_known",
    "images_of",
    "save",
    "write_study",
]
