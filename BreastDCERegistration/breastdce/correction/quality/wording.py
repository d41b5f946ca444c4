"""Places and figures in a reader's words."""

from collections.abc import Sequence

import numpy as np

from breastdce.anatomy.region import stated
from breastdce.correction.verdict import BreastFigures, sided
from breastdce.image.grid import Grid

OFF_CENTRE_MM = 12.0
NOTABLE_LOSS = 0.01


def place_in_words(index: tuple[np.intp, ...], sides: dict[str, np.ndarray], grid: Grid) -> str:
    """Such as "in the upper outer left breast, towards the chest wall"."""
    side = max(sides, key=lambda name: sides[name][index])
    leftwards, backwards, upwards = grid.index_to_lps(index - np.argwhere(sides[side]).mean(0)) - grid.origin_lps
    outwards = leftwards * {"left": 1, "right": -1}.get(side, 0)
    quadrant = _either(upwards, "upper ", "lower ") + _either(outwards, "outer ", "inner ") or "central "
    depth = _either(backwards, ", towards the chest wall", ", towards the nipple")
    return f"in the {quadrant}{sided(stated(side), 'breast')}{depth}"


def _either(offset_mm: float, positive: str, negative: str) -> str:
    return "" if abs(offset_mm) < OFF_CENTRE_MM else positive if offset_mm > 0 else negative


def corrected_reason(figures: Sequence[BreastFigures], lost_share: float) -> str:
    motions = [
        f"{sided(each.side, 'breast')} moved by {each.mean_motion_mm:.1f} mm on average, and 99 % of it by under "
        f"{each.p99_motion_mm:.1f} mm"
        for each in figures
    ]
    reason = (
        f"The {'; the '.join(motions)}. The images line up after correction, and a backward registration agrees to "
        f"{max(each.mean_consistency_mm for each in figures):.1f} mm."
    )
    return reason + f" {lost_share:.0%} of the breast has no data in this phase." * bool(lost_share > NOTABLE_LOSS)
