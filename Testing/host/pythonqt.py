"""PySide6 objects that behave as PythonQt's do, and refuse whatever PythonQt on Qt 5.15 would refuse.

Properties are attributes and hide their getters, enums are integers, lists are tuples, signals are connected by their
C++ signature, and only the members in `checked_names.txt` exist.
"""

import enum
import inspect
from pathlib import Path

from PySide6 import QtCore

CHECKED = {
    line.split(":")[0]: set(line.split(":")[1].split())
    for line in Path(__file__).with_name("checked_names.txt").read_text().splitlines()
    if line and not line.startswith("#")
}


class Enum(int):
    """An integer that remembers which PySide6 value it stands for."""

    def __new__(cls, raw):
        self = super().__new__(cls, raw.value)
        self.raw = raw
        return self

    def __or__(self, other):
        return Enum(self.raw | other.raw)


def wrap(value):
    if isinstance(value, enum.Enum):
        return Enum(value)
    if isinstance(value, list | tuple):
        return tuple(map(wrap, value))
    return Object(value) if any(base.__module__.startswith("PySide6") for base in type(value).__mro__) else value


def unwrap(value):
    if isinstance(value, list | tuple):
        return list(map(unwrap, value))
    if type(value).__module__ == "numpy":
        raise ValueError(f"PythonQt is not sure to convert {value!r}: pass a plain Python value")
    return value.raw if isinstance(value, Object | Enum) else value


def _check(kind, name):
    if not any(name in CHECKED.get(base.__name__, ()) for base in kind.__mro__):
        raise AttributeError(f"{kind.__name__}.{name} is not in checked_names.txt")


def _member(owner, name):
    value = getattr(owner, name)
    if isinstance(value, enum.Enum):
        return Enum(value)
    return lambda *arguments: wrap(value(*map(unwrap, arguments)))  # PythonQt takes no keyword arguments


def _property(raw, name):
    if isinstance(raw, QtCore.QObject) and (index := raw.metaObject().indexOfProperty(name)) >= 0:
        return raw.metaObject().property(index)
    return None


class Class:
    def __init__(self, raw):
        self.raw = raw

    def __call__(self, *arguments):
        return Object(self.raw(*map(unwrap, arguments)))

    def __getattr__(self, name):
        _check(self.raw, name)
        return _member(self.raw, name)


class Object:
    def __init__(self, raw):
        vars(self)["raw"] = raw

    def __getattr__(self, name):
        name = "objectName" if name == "name" else name
        _check(type(self.raw), name)
        return wrap(self.raw.property(name)) if _property(self.raw, name) else _member(self.raw, name)

    def __setattr__(self, name, value):
        name = "objectName" if name == "name" else name
        _check(type(self.raw), name)
        if not (_property(self.raw, name) and self.raw.setProperty(name, unwrap(value))):
            raise AttributeError(f"{type(self.raw).__name__}.{name} is no property that can be set to {value!r}")

    def __eq__(self, other):
        return isinstance(other, Object) and other.raw is self.raw

    def __hash__(self):
        return id(self.raw)

    def connect(self, signature, slot):
        name, _, parameters = signature.rstrip(")").partition("(")
        _check(type(self.raw), name)
        if self.raw.metaObject().indexOfSignal(signature) < 0:
            raise ValueError(f"{type(self.raw).__name__} has no signal {signature}")
        count = len(parameters.split(",")) if parameters else 0
        code = getattr(slot, "__code__", None)
        if code and not code.co_flags & inspect.CO_VARARGS:  # parameters with defaults count too
            count = min(count, code.co_argcount - inspect.ismethod(slot))
        getattr(self.raw, name).connect(lambda *arguments: slot(*wrap(arguments[:count])))
        return True
