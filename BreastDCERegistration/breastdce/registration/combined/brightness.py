"""How the brightness of two images compares, cell by cell."""

import numpy as np

from breastdce.registration.combined.cells import Moments

F32 = np.float32

AIR = 0.1  # of the brightest tissue's signal
FAINT = 0.3  # of the typical signal; added to the base of each uptake, so that noise in air is none


class Brightness:
    def __init__(self, moments: Moments) -> None:
        fixed, moved = np.abs(moments.signals) / (moments.count + F32(1e-3))
        self.tissue = fixed > AIR * moments.percentile(fixed, 99)
        typical = F32(fixed.sum(where=self.tissue) / (self.tissue.sum() + 1e-3) + 1e-20)
        fixed, moved = fixed / typical, moved / typical
        ratios = np.maximum(moved, 1e-6) / np.maximum(fixed, 1e-6)
        self.usual_ratio: np.float32 = moments.percentile(ratios, 50, where=self.tissue, otherwise=1)
        # How far the brighter image lies above the darker one, as a fraction of it, beyond what is usual.
        levelled = moved / self.usual_ratio
        self.uptake = np.abs(levelled - fixed) / (np.minimum(levelled, fixed) + FAINT)
