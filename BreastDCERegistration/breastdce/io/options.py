"""What the user decides about the input, given as values or as the text that was typed."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass

from breastdce._runtime import limits
from breastdce.errors import InputError
from breastdce.exam import Exam

Listed = str | float | Iterable[str | float] | None

SECONDS_IN = {"": 1.0, "s": 1.0, "sec": 1.0, "second": 1.0, "seconds": 1.0, "ms": 1e-3, "msec": 1e-3, "min": 60.0}
SHORTEST_BARE_EXAM_S = 60  # times with no unit that span less are more likely minutes, or hours and minutes
_UNIT = "|".join(sorted(filter(None, SECONDS_IN), key=len, reverse=True))


@dataclass(frozen=True)
class ReadOptions:
    series: tuple[str, ...] = ()  # series numbers or UIDs, or one candidate's letter
    drop: frozenset[int] = frozenset()
    times_s: tuple[float, ...] | None = None
    fill_missing: bool = False
    has_baseline: bool | None = None

    @classmethod
    def of(
        cls, series: Listed, drop: Listed, times_s: Listed, fill_missing: bool, baseline: bool | None
    ) -> ReadOptions:
        names = tuple(dict.fromkeys(_series_name(word) for word in _words(series)))
        dropped = frozenset(index for word in _words(drop) for index in _phase_numbers(word))
        return cls(names, dropped, _times(times_s), fill_missing, baseline)

    @property
    def letter(self) -> str:
        """The candidate that was asked for, if any."""
        return self.series[0] if len(self.series) == 1 and self.series[0].isalpha() else ""


def _words(listed: Listed) -> list[str]:
    """The items of a list, whether they come apart or in one text with commas, semicolons or spaces."""
    if listed is None:
        return []
    items = [listed] if isinstance(listed, str) or not isinstance(listed, Iterable) else listed
    text = unicodedata.normalize("NFKC", " ".join(str(item) for item in items))
    text = re.sub(rf"(?<=\d) +(?=(?:{_UNIT})\b)", "", text, flags=re.IGNORECASE)
    return re.findall(r"[^\s,;\[\]()\"'\ufeff\u200b]+", text)


def _series_name(word: str) -> str:
    """Archives name folders after the series number with six decimals, and users copy that."""
    number = re.fullmatch(r"(\d{1,12})(\.0*)?", word)
    return str(int(number[1])) if number else word.upper()


def _phase_numbers(word: str) -> range:
    span = re.fullmatch(r"(\d{1,9})(?:\.0+)?(?:[-\u2013](\d{1,9}))?", word)
    if not span or not int(span[1]) <= int(span[2] or span[1]) < limits.MOST_STORED_PHASES:
        raise InputError(f"{word!r} is no phase. Give numbers counted from 0, such as 1,3 or 4-6.", drop=None)
    return range(int(span[1]), int(span[2] or span[1]) + 1)


def _times(listed: Listed) -> tuple[float, ...] | None:
    if isinstance(listed, str) and re.search(r"\d,\d", listed) and re.search(r"\d,?[\s;]+\d", listed):
        raise InputError(
            f"In the times {listed.strip()!r}, a comma could be a decimal mark or part two times. "
            "Write decimals with a point, and part all times alike, as in 0, 90.5, 181.",
            times_s=None,
        )
    times_s = tuple(map(_seconds, _words(listed)))
    Exam((), times_s)  # which checks them
    is_bare = isinstance(listed, str) and not re.search(r"[ms]|:.\d:", listed, re.IGNORECASE)
    if is_bare and len(times_s) > 1 and (span_s := times_s[-1] - times_s[0]) < SHORTEST_BARE_EXAM_S:
        raise InputError(
            f"These times make an exam of {span_s:g} s. Write minutes as 0min, 2min, and a clock as 10:05:00, "
            "10:07:00. If they are seconds, write 0s, 2s.",
            times_s=None,
        )
    return times_s or None


def typed_times(listed: Listed, count: int) -> list[float] | None:
    """Seconds from the first of `count` phases."""
    times_s = _times(listed)
    if times_s and len(times_s) != count:
        raise InputError(f"There are {count} phases, but times for {len(times_s)}. Give one for each.", times_s=None)
    return [time_s - times_s[0] for time_s in times_s] if times_s else None


def _seconds(word: str) -> float:
    """From "90", "90s", "1.5min", "1:30" (minutes and seconds) or "08:11:44"."""
    if clock := re.fullmatch(r"(?:(\d{1,2}):)?(\d{1,3}):([0-5]\d(?:\.\d+)?)", word):
        return 3600 * int(clock[1] or 0) + 60 * int(clock[2]) + float(clock[3])
    amount = re.fullmatch(rf"([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)({_UNIT})?", word.lower().replace("\u2212", "-"))
    if not amount or not math.isfinite(float(amount[1])):
        raise InputError(f"{word!r} is no time. Give each phase's start in seconds, or as 1:30.", times_s=None)
    return float(amount[1]) * SECONDS_IN[amount[2] or ""]
