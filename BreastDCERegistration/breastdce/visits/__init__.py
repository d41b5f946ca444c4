"""Comparing two visits of one patient."""

from breastdce.visits.changes import Change, change_rows
from breastdce.visits.comparison import Comparison, compare_visits
from breastdce.visits.page import write_comparison
from breastdce.visits.visit import Visit

__all__ = ["Change", "Comparison", "Visit", "change_rows", "compare_visits", "write_comparison"]
