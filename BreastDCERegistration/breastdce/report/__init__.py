"""report.html, and the before and after picture."""

from breastdce.report.page import study_code, write_report
from breastdce.report.poster import write_picture

__all__ = ["study_code", "write_picture", "write_report"]
