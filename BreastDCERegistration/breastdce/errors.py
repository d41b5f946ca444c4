"""Our exceptions. Each message names the cause and the next step, and is fit to show as it is."""

from collections.abc import Callable
from itertools import starmap
from typing import Self

Wording = Callable[[str, object], str]
"""How an interface names one of the engine's options with a value, which may be None. "" leaves it unsaid."""


class Message(str):
    """Text for users, with the options that it is about as data. Each interface has its own words for those."""

    options: dict[str, object]

    def __new__(cls, text: str, /, **options: object) -> Self:
        message = super().__new__(cls, text)
        message.options = getattr(text, "options", {}) | options
        return message


def worded(text: str, wording: Wording) -> str:
    """Any text, followed by its options if it is a `Message`."""
    names = " or ".join(filter(None, starmap(wording, Message(text).options.items())))
    return f"{text.removesuffix('.')} ({names})." if names else str(text)


class BreastDCEError(Exception):
    """The base of every error that bad input raises. `message.options` holds the options at fault."""

    def __init__(self, message: str, /, **options: object) -> None:
        super().__init__(message)
        self.message = Message(message, **options)

    def __str__(self) -> str:
        return worded(self.message, lambda option, value: option if value is None else f"{option}={value!r}")


class InputError(BreastDCEError):
    """The images or files cannot be used as they are."""


class SettingsError(BreastDCEError):
    """A setting is unknown or out of range."""


class OutputError(BreastDCEError):
    """The results cannot be written."""


class Cancelled(BreastDCEError):
    """The progress callback asked to stop."""
