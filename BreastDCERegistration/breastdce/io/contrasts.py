"""Naming the other images of an exam by what they are. A file's or a series' own name may name the patient."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from breastdce.exam import Companion

MAPS = ("adc", "eadc", "map")
DIXON = ("water", "fat", "in_phase", "opposed_phase")
_PATTERNS = {
    "eadc": r"eadc|exp(?:onential)? (?:adc|app)",
    "adc": r"d?adc|apparent diff\w*",
    "dwi": r"dwi?|dti|diff|diffusion|trace\w*|resolve|b ?\d{1,4}",
    "map": r"map|ser|pe ?\d?|ktrans|ff",
    "water": r"water|w$",
    "fat": r"(?<!no )(?<!non )fat(?! ?s)|f$",
    "in_phase": r"in ?phase|in$|ip$",
    "opposed_phase": r"(?:opp\w*|out|out of) ?phase|opp$|op$",
    "t2": r"t2\w*|stir|tirm",
    "t1": r"t1\w*",
}


def contrast_in(name: str) -> str:
    """Such as "adc" or "t2", or "" if the name does not say."""
    text = re.sub(r"[\W_]+", " ", name.lower()).strip()
    return next((kind for kind, pattern in _PATTERNS.items() if re.search(rf"\b(?:{pattern})\b", text)), "")


def uniquely_named(companions: Sequence[Companion]) -> tuple[Companion, ...]:
    """Images that would share a name are numbered from 1."""
    counts, seen = Counter(each.name for companion in companions for each in companion.contrasts), Counter[str]()

    def numbered(name: str) -> str:
        seen[name] += 1
        return name if counts[name] == 1 else f"{name}_{seen[name]}"

    return tuple(
        replace(companion, contrasts=tuple(replace(each, name=numbered(each.name)) for each in companion.contrasts))
        for companion in companions
    )


def can_be_companion(exclusion: str) -> bool:
    """Whether an image that is no phase, for this reason or for none, is worth offering to be aligned."""
    return not exclusion or bool(re.search("diffusion|not T1|B-value|T2", exclusion))
