"""Our exceptions. Each message names the cause and the next step, and is fit to show as it is."""


class BreastDCEError(Exception):
    """The base of every error that bad input raises."""


class InputError(BreastDCEError):
    """The images or files cannot be used as they are."""


class SettingsError(BreastDCEError):
    """A setting is unknown or out of range."""


class OutputError(BreastDCEError):
    """The results cannot be written."""


class Cancelled(BreastDCEError):
    """The progress callback asked to stop."""
