"""What kind of image a frame is, and whether that kind can be a phase. Tokens are matched whole."""

import re
from dataclasses import dataclass, field
from functools import lru_cache

from breastdce.io import names

OUR_TOKEN = "BREASTDCE"  # in the ImageType of every file that we export
OUR_PREFIX = "MoCo-DCE"  # and at the start of its SeriesDescription
LONGEST_T1_REPETITION_MS = 1000

_BY_TYPE = {
    "our own export": {OUR_TOKEN},
    "a subtraction": {"SUB", "SUBTRACT", "SUBTRACTION", "MODULUS SUBTRACT"},
    "a projection": {"MIP", "MAX_IP", "MIN_IP", "PROJECTION IMAGE", "PJN"},
    "a reformatted copy": {"MPR", "REFORMATTED"},
    "a processed image": {"PROCESSED", "SCREEN SAVE"},
    "a localiser": {"LOCALIZER"},
    "not a magnitude image": {"P", "R", "I", "PHASE", "PHASE MAP", "REAL", "IMAGINARY"},
    "a diffusion image": {"DIFFUSION", "ADC", "TRACEW"},
    "a computed map": {"SER", "PE", "WI", "WO", "TTP", "PEI", "T1 MAP", "T2 MAP", "FAT_FRACTION", "FF"},
}
_BY_NAME = {
    "a subtraction": {"sub", "subs", "subtract", "subtracted", "subtraction"},
    "a projection": {"mip", "mips"},
    "a localiser": {"scout", "loc", "localizer", "localiser", "locator", "survey", "prescan"},
}
_GE_SUBTRACTION = re.compile(r"\(\d+/\d+/[\d.]+\)-\(\d+/\d+/[\d.]+\)")
_DIXON_TYPES = {
    "water": {"WATER", "W"},
    "in-phase": {"IN_PHASE", "INPHASE", "IP"},
    "opposed-phase": {"OUT_PHASE", "OPP_PHASE", "OUT_OF_PHASE", "OUTPHASE", "OP"},
    "fat": {"FAT", "F"},
}
_DIXON_NAMES = {"water": r"^WATER:|_W$", "in-phase": r"^InPhase:|_in$", "opposed-phase": r"^OutPhase:|_opp$"}
_DIXON_NAMES["fat"] = r"^FAT:|_F$"
_OTHER_WEIGHTING = re.compile(r"(?<![a-z])(t2w?|stir|tirm|flair|dwi|adc|diffusion)(?![a-z\d])", re.IGNORECASE)
_DYNAMIC = re.compile(r"t1|dyn|dce|pre|post|ph\d", re.IGNORECASE)
_NO_FAT_SUPPRESSION = re.compile(r"(?<![a-z])(no|non|wo|without)[-_ ]?(fs|fat[-_ ]?sat)", re.IGNORECASE)


@dataclass(frozen=True)
class Kind:
    """Images of different kinds are never phases of one exam."""

    tokens: frozenset[str]  # of ImageType or FrameType, with what the description adds
    dixon: str  # "water", "in-phase", "opposed-phase", "fat" or ""
    echo: int
    exclusion: str  # why this kind is no phase, or ""
    unnamed: "Kind | None" = field(default=None, compare=False)

    @property
    def by_header(self) -> "Kind":
        """As it would be with no description."""
        return self.unnamed or self

    @property
    def text(self) -> str:
        """What sets it apart from other reconstructions of the same scan."""
        marks = [self.dixon, f"echo {self.echo}" * (self.echo > 1), *sorted(self.tokens & {"MOCO", "ORIG"})]
        return ", ".join(filter(None, marks))


@lru_cache(maxsize=1024)
def kind_of(image_type: tuple[str, ...], description: str, echo: int, weighting: str) -> Kind:
    """`weighting` is what `not_t1_weighted` said."""
    words = set(names.words(re.sub(r"pre[- ]scan", "prescan", description, flags=re.IGNORECASE)))
    tokens = set(image_type) - {"PRIMARY", "SECONDARY", "MAGNITUDE"}
    tokens |= {word.upper() for word in words & {"orig", "moco"}}
    if _NO_FAT_SUPPRESSION.search(description):
        tokens.add("NO FAT SUPPRESSION")
    dixon = [name for name, marks in _DIXON_TYPES.items() if tokens & marks]
    dixon += [name for name, pattern in _DIXON_NAMES.items() if re.search(pattern, description)]
    stems = tokens | {re.sub(r"^(MIP)_.*|^(PE)\d+$", r"\1\2", token) for token in tokens}
    reasons = ["our own export"] * description.startswith(OUR_PREFIX)
    reasons += [reason for reason, marks in _BY_TYPE.items() if stems & marks]
    reasons += [f"{reason}, by its name" for reason, marks in _BY_NAME.items() if words & marks]
    reasons += ["a subtraction, by its name"] * bool(_GE_SUBTRACTION.search(description))
    if _OTHER_WEIGHTING.search(description) and not _DYNAMIC.search(description):
        reasons.append(weighting or "not T1-weighted, by its name")
    unnamed = kind_of(image_type, "", echo, weighting) if description and "our own export" not in reasons else None
    return Kind(frozenset(tokens), next(iter(dixon), ""), echo, next(iter(reasons), weighting), unnamed)


def not_t1_weighted(scanning: list[str], repetition_ms: float | None, b_value: float | None) -> str:
    """Why a sequence cannot be the dynamic one, or "". Gradient echoes may state the time between whole shots."""
    if b_value or "EP" in scanning:
        return "a diffusion or echo-planar image"
    if (repetition_ms or 0) > LONGEST_T1_REPETITION_MS and "GR" not in scanning:
        return "not T1-weighted"
    return ""
