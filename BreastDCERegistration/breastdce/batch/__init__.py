"""Correcting a whole cohort on Dask, which is imported only when there is work for it."""

from breastdce.batch.cohort import Cohort, Outcome
from breastdce.batch.run import run_batch

__all__ = ["Cohort", "Outcome", "run_batch"]
