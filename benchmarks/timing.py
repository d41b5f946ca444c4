"""Timing a call."""

import sys
import time

CLOCK = time.process_time if "--cpu" in sys.argv else time.perf_counter


def timed(call, *arguments, **options):
    """Its result, and the seconds that it took."""
    start = CLOCK()
    return call(*arguments, **options), CLOCK() - start


def seconds(call, *arguments, repeats=3):
    """The fastest of several runs."""
    return min(timed(call, *arguments)[1] for _ in range(repeats))
