"""From the evidence to a verdict."""

from __future__ import annotations

import numpy as np

from breastdce.bspline import SplineField
from breastdce.pyramid import Pyramid
from breastdce.quality.evidence import Evidence, gather
from breastdce.result import BreastRegion, Consistency
from breastdce.verdict import BreastFigures, Verdict


def judge(
    fixed: Pyramid,
    moving: Pyramid,
    forward: SplineField,
    consistency: Consistency,
    breast: BreastRegion,
    *,
    moving_is_later: bool,
) -> Verdict:
    """Say whether a phase is still, corrected or unreliable. Both pyramids are uncorrected, on the reference grid."""
    evidence = gather(fixed, moving, forward, consistency, breast, moving_is_later)
    seen = evidence.seen
    figures = tuple(_figures(evidence, side) for side, mask in evidence.sides.items() if (mask & seen).any())
    if not seen.any() or np.percentile(evidence.after.mismatch[seen], 90) > 0.4:
        x, y, z = evidence.grid.index_to_lps(np.unravel_index((evidence.after.mismatch * seen).argmax(), seen.shape))
        return Verdict(
            "unreliable", "The images do not match after correction.", figures, (float(x), float(y), float(z))
        )
    if np.percentile(evidence.motion_mm[seen], 99) < 0.5:
        return Verdict("still", "The breast moved by less than 0.5 mm.", figures)
    return Verdict("corrected", "The motion was removed.", figures)


def _figures(evidence: Evidence, side: str) -> BreastFigures:
    mask = evidence.sides[side] & evidence.seen
    enhancing = evidence.volume_ratio[mask & (evidence.regions > 0)]
    return BreastFigures(
        side,
        float(evidence.motion_mm[mask].mean()),
        float(np.percentile(evidence.motion_mm[mask], 99)),
        float(np.sqrt(np.mean(evidence.dark_before[mask] ** 2))),
        float(np.sqrt(np.mean(evidence.dark_after[mask] ** 2))),
        float(evidence.round_trip_mm[mask].mean()),
        float(100 * (enhancing.mean() - 1)) if enhancing.size else None,
    )
