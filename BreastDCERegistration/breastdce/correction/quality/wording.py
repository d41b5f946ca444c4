"""Places and figures in a reader's words."""

from collections.abc import Sequence

import numpy as np

from breastdce.correction.verdict import BreastFigures
from breastdce.image.grid import Grid

OFF_CENTRE_MM = 12.0
NOTABLE_LOSS = 0.01


def place_in_words(index: tuple[np.intp, ...], sides: dict[str, np.ndarray], grid: Grid) -> str:
    """Such as "in the upper outer left breast, towards the chest wall"."""
    side = max(sides, key=lambda name: sides[name][index])
    leftwards, backwards, upwards = grid.index_to_lps(index - np.argwhere(sides[side]).mean(0)) - grid.origin_lps
    outwards = leftwards if side == "left" else -leftwards
    quadrant = _either(upwards, "upper ", "lower ") + _either(outwards, "outer ", "inner ") or "central "
    return f"in the {quadrant}{side} breast{_either(backwards, ', towards the chest wall', ', towards the nipple')}"


def _either(offset_mm: float, positive: str, negative: str) -> str:
    return "" if abs(offset_mm) < OFF_CENTRE_MM else positive if offset_mm > 0 else negative


def corrected_reason(figures: Sequence[BreastFigures], lost_share: float) -> str:
    most = max(figures, key=lambda breast: breast.p99_motion_mm)
    reason = (
        f"The {most.side} breast moved by {most.mean_motion_mm:.1f} mm on average and by up to "
        f"{most.p99_motion_mm:.1f} mm. The images line up after correction, and a backward registration agrees to "
        f"{most.mean_consistency_mm:.1f} mm."
    )
    return (
        f"{reason} {lost_share:.0%} of the breast has no data in this phase." if lost_share > NOTABLE_LOSS else reason
    )
