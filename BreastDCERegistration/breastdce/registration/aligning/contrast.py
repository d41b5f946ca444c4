"""What two images of different contrast say about the motion between them.

In each window the moved image's detail is taken to be a multiple of the fixed one's, as in `UptakeModel`. But the gain
may have either sign, and is drawn to that of a wider window instead of to one ratio.
"""

import numpy as np

from breastdce.image.map import Map
from breastdce.registration.combined import uptake
from breastdce.registration.combined.brightness import Brightness
from breastdce.registration.combined.uptake import UptakeModel
from breastdce.registration.optimize.data_term import DataTerm
from breastdce.transform.bspline import SplineField

F32 = np.float32
WIDER = 3  # passes of the window's blur
OWN_SHARE = 0.5  # of the narrow window in the gain
STRIDE = 1.4  # noise in the fixed image's gradients makes a plain step too short


class ContrastModel(UptakeModel):
    def linearised(self, field: SplineField, alignment: float) -> tuple[DataTerm, Map, Map]:
        moments, blocks = self._moments(field, 0), self._blocks_of(field)
        near = wide = self._window(moments.products)
        for _ in range(WIDER):
            wide = self._window(wide)
        count = near[0] + F32(1e-3)
        pooled = OWN_SHARE * near + (1 - OWN_SHARE) * wide
        fixed_noise, moved_noise = (
            F32(moments.percentile(each, uptake.NOISE_PERCENTILE) + 1e-3 * each.mean() + 1e-30)
            for each in (near[1] / count, near[3] / count)
        )
        gain = pooled[2] / (pooled[1] + fixed_noise * (pooled[0] + F32(1e-3)))
        left = np.maximum(near[3] - gain * (2 * near[2] - gain * near[1]), 0)
        spread = (left + uptake.MODEL_ERROR * near[3]) / count + uptake.LEAST_MISFIT * moved_noise
        weight = gain * self._priority / spread
        hessian = blocks.sums(weight * gain * moments.gradient_products) / F32(STRIDE)
        gradient = blocks.sums(weight * (moments.gradient_by_moved - gain * moments.gradient_by_fixed))
        tissue = Map(blocks.grid, blocks.sums(Brightness(moments).tissue) / F32(np.prod(blocks.sizes)))
        term = uptake.data_term(field, blocks, uptake.without_negative_curvature(hessian), gradient)
        return term, tissue, Map(blocks.grid, np.zeros_like(tissue.values))
