"""The command line. Each command imports the engine only once it runs, so that `--help` answers at once."""

from breastdce.cli.commands import main

__all__ = ["main"]
