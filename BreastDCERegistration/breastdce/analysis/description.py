"""A region's figures, each right or withheld with its cause."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from breastdce.analysis.findings import Compared, Region
from breastdce.analysis.kinetics import DELAYED_TYPES, CurveType, Signals, curve_types
from breastdce.analysis.outline import Outline
from breastdce.analysis.place import Locator
from breastdce.analysis.size import axes_mm, surface_mm
from breastdce.analysis.time_curves import Curve, mean_curve, without_skipped
from breastdce.analysis.timing import Timing
from breastdce.analysis.tissue import side_at
from breastdce.analysis.tumour import block_sums
from breastdce.analysis.wash_in import wash_in
from breastdce.analysis.worst_curve import worst_spot
from breastdce.anatomy.region import AXILLAE
from breastdce.correction.result import Correction
from breastdce.image.neighbours import local_maximum
from breastdce.settings.analysis import AnalysisSettings

MOTION_SAMPLES = 16  # voxels of a region; the motion is smooth
CUT_SHARE = 0.5  # of its widest cross-section, where it meets the edge of the data

COARSEST_MM, MIDLINE_MM = 3.5, 6.0

COARSE = f"the voxels are over {COARSEST_MM:g} mm wide"
MIDLINE, NO_SIDE = "it lies in the midline", "neither the header nor the anatomy shows it"
NO_GEOMETRY = "the files hold no voxel size"
CUT = "it reaches the edge of the field of view, and may be larger"
NO_WASH_IN = "it does not enhance, or a frame of its wash-in is unreliable or has no data"
NO_BASELINE = "the exam has no usable pre-contrast phase"


@dataclass(frozen=True, eq=False)
class Describer:
    correction: Correction
    signals: Signals  # of `timing.phases`
    seen: np.ndarray | None  # where the baseline and the initial phase hold data
    timing: Timing
    settings: AnalysisSettings

    def region(self, rank: int, outline: Outline, curve: Compared[Curve], voxels: np.ndarray, *, drawn: bool) -> Region:
        """`voxels` are the curves of the outline's core."""
        correction, grid, indices = self.correction, self.correction.grid, outline.voxels.indices()
        points_lps = grid.index_to_lps(indices)
        centre_lps = points_lps[np.linalg.norm(points_lps - points_lps.mean(0), axis=1).argmin()]
        in_axilla = outline.in_axilla or (drawn and self._lies_in_axilla(outline))
        side = side_at(correction.anatomy.breasts_and_axillae, centre_lps, MIDLINE_MM)
        region = Region(
            rank,
            side,
            tuple(centre_lps.tolist()),
            None,
            None,
            str(CurveType.NONE),
            {},
            *self._local_motion(indices),
            outline.voxels,
            curve,
            is_drawn=drawn,
            site="axilla" if in_axilla else "breast",
            withheld={} if side else {"side": MIDLINE if correction.anatomy.has_sides else NO_SIDE},
        )
        return self._with_kinetics(self._with_size(region, outline, drawn), outline, voxels)

    @cached_property
    def _locator(self) -> Locator:
        return Locator(self.correction.anatomy, self.correction.grid)

    def _lies_in_axilla(self, outline: Outline) -> bool:
        axillae = self.correction.anatomy.mask(AXILLAE.values(), self.correction.grid.cropped(outline.voxels.box))
        return bool(axillae[outline.voxels.mask].mean() > 0.5)

    def _with_size(self, region: Region, outline: Outline, drawn: bool) -> Region:
        if not self.correction.exam.has_geometry:
            return replace(region, withheld=region.withheld | {"volume_ml, diameter_mm, place": NO_GEOMETRY})
        place, withheld = self._locator.of(outline.voxels, region.side, in_axilla=region.site == "axilla")
        is_coarse = np.median(self.correction.grid.spacing_mm) > COARSEST_MM
        if cause := "" if drawn else COARSE if is_coarse else CUT * self.is_cut(outline):
            return replace(region, place=place, withheld=region.withheld | withheld | {"volume_ml, diameter_mm": cause})
        axes = axes_mm(surface_mm(outline.filled, self.correction.grid))[: 3 - (1 in self.correction.grid.shape)]
        return replace(
            region, volume_ml=outline.volume_ml, axes_mm=axes, place=place, withheld=region.withheld | withheld
        )

    def is_cut(self, outline: Outline) -> bool:
        shape, mask = self.correction.grid.shape, outline.voxels.on(outline.box)
        gap = np.zeros_like(mask) if self.seen is None else local_maximum(~self.seen[outline.box], (1, 1, 1))
        for axis, part in enumerate(outline.box):
            if shape[axis] > 1:
                np.moveaxis(gap, axis, 0)[0] |= part.start == 0
                np.moveaxis(gap, axis, 0)[-1] |= part.stop == shape[axis]
        widest = min(np.moveaxis(mask, axis, 0).sum((1, 2)).max() for axis in range(3))
        return bool((mask & gap).sum() > CUT_SHARE * widest)

    def _with_kinetics(self, region: Region, outline: Outline, voxels: np.ndarray) -> Region:
        timing, settings, curve = self.timing, self.settings, region.curve.after
        if not self.correction.exam.has_baseline:
            return replace(region, withheld=region.withheld | {"curve_type, initial_percent": NO_BASELINE})
        part, percents = self.signals.cropped(outline.voxels.box), {}
        if part.late is not None:
            types = curve_types(part, settings)[outline.voxels.mask]
            if typed := int(np.isin(types, DELAYED_TYPES).sum()):
                percents = {str(kind): 100 * int((types == kind).sum()) / typed for kind in DELAYED_TYPES}
        kind, block = worst_spot(voxels, outline.core, curve, self.correction.grid, part.noise, timing, settings)
        if block:
            worst = mean_curve(voxels[:, block.on(outline.core.box)[outline.core.mask]], curve.times_s, curve.baselines)
            worst_lps = tuple(self.correction.grid.index_to_lps(block.indices().mean(0)).tolist())
            region = replace(region, worst_lps=worst_lps, worst_curve=worst)
        causes = {
            CurveType.NO_DATA: "it has no data in a phase",
            CurveType.NONE: timing.no_late if timing.late is None else "it does not enhance",
        }
        withheld, time_s, slope = {"curve_type": causes[kind]} if kind in causes else {}, None, None
        if timing.is_ultrafast:
            rates = np.array(wash_in(without_skipped(np.array(curve.signal), timing), timing))
            time_s, slope = (None, None) if np.isnan(rates).any() else rates.tolist()
            withheld |= {} if slope else {"time_to_enhancement_s, max_slope_percent_s": NO_WASH_IN}
        return replace(
            region,
            peak_percent=_peak_percent(part, outline.voxels.mask),
            curve_type=str(kind),
            type_percents=percents,
            initial_percent=curve.initial_percent(timing),
            time_to_enhancement_s=time_s,
            max_slope_percent_s=slope,
            withheld=region.withheld | withheld,
        )

    def _local_motion(self, indices: np.ndarray) -> tuple[float, float]:
        """The largest motion and volume change. An unreliable phase counts only if the region is flagged for it."""
        picks = indices[np.linspace(0, len(indices) - 1, MOTION_SAMPLES).astype(int)]
        at_mm = list((picks * self.correction.grid.spacing_mm).T)
        each = np.arange(MOTION_SAMPLES)  # fields are evaluated on a lattice, and the picks are its diagonal
        motions_mm, changes = [0.0], [0.0]
        for index, phase in enumerate(self.correction.phases):
            motion = phase.motion
            if not motion.is_identity and (phase.verdict.kind != "unreliable" or index in self.timing.used):
                displacement_mm = motion.at(at_mm)[..., each, each, each]
                motions_mm.append(float(np.linalg.norm(displacement_mm, axis=0).mean()))
                changes.append(100 * float(np.linalg.det(motion.jacobian(at_mm)[..., each, each, each].T).mean() - 1))
        return max(motions_mm), max(changes, key=abs)


def _peak_percent(part: Signals, mask: np.ndarray) -> float | None:
    """Blocks that the region fills well. At its edge, a voxel or two of dark fat would give a meaningless peak."""
    filled, pre, early = (block_sums(mask * values) for values in (np.float32(1), part.pre, part.early))
    inner = mask & (filled >= 0.75 * filled[mask].max()) & (pre > 0)
    return float(100 * (early[inner] / pre[inner] - 1).max()) if inner.any() else None
