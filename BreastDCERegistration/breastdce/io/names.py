"""What a series description or a file name says about a phase."""

import re

BEFORE_CONTRAST = {"pre", "precontrast", "precon", "pregad", "baseline", "native", "nativ", "unenhanced"}
AFTER_CONTRAST = {"post", "postcontrast", "postcon", "postgad", "pass", "early", "late", "delay", "delayed"}
_ORDINALS = ("first", "second", "third", "fourth", "fifth", "sixth", "early", "peak", "mid", "late", "delay", "delayed")
_COUNTING = {"ph", "phase", "st", "nd", "rd", "th", "min", "s", "tt", "dyn", "dynamic", "contrast", "c", "gd", "gad"}


def words(name: str) -> list[str]:
    """The runs of letters, in lower case. Capitals start a new word, as in "PreContrast"."""
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", name).lower())


def family(name: str) -> tuple[str, ...]:
    """What the names of one exam's phases share: "ax dyn pre" and "Ph2/ax dyn 2nd pass" both give ("ax",)."""
    varying = BEFORE_CONTRAST | AFTER_CONTRAST | _COUNTING | set(_ORDINALS)
    return tuple(word for word in words(name) if word not in varying)


def says_before_contrast(name: str) -> bool:
    return not BEFORE_CONTRAST.isdisjoint(words(name)) and AFTER_CONTRAST.isdisjoint(words(name))


def says_after_contrast(name: str) -> bool:
    return BEFORE_CONTRAST.isdisjoint(words(name)) and not AFTER_CONTRAST.isdisjoint(words(name))


def counting(name: str) -> tuple[float, ...]:
    """The numbers, ordinals and last letter by which a name may count a phase. Those of "3d" and "t1w" do not."""
    parts = re.findall(r"\d+|[a-z]+", re.sub(r"(?<!\d)[23]d(?![a-z])|t[12]w", " ", name.lower()))
    counts = [float(p) if p.isdecimal() else _ORDINALS.index(p) + 1 for p in parts if p.isdecimal() or p in _ORDINALS]
    return (*counts, *(ord(last) for last in parts[-1:] if len(last) == 1 and last.isalpha()))


def natural_order(name: str) -> tuple[bool, list[tuple[int, float, str]]]:
    """A sort key: pre-contrast first, 2 before 10, "early" before "late"."""
    parts = re.findall(r"\d+|[^\W\d_]+", name.lower())
    return not says_before_contrast(name), [_place(part) for part in parts]


def _place(part: str) -> tuple[int, float, str]:
    if part.isdecimal():
        return 0, float(part), ""
    return (1, _ORDINALS.index(part), "") if part in _ORDINALS else (2, 0, part)
