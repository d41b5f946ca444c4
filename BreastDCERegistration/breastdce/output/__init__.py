"""The result folder. Importing this package loads only the reader, which is light."""

from breastdce.output.reader import read_result, read_summary

__all__ = ["read_result", "read_summary"]
