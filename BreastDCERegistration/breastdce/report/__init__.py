"""report.html, and the before and after picture."""

from breastdce.report.page import write_report
from breastdce.report.poster import write_picture

__all__ = ["write_picture", "write_report"]
