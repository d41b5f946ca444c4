"""Measuring lesions once the protocol is settled. Slicer's own process can do this, so figures follow an edit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from breastdce.analysis import tumour_parts
from breastdce.analysis.description import Describer
from breastdce.analysis.findings import Analysis, BreastSummary, Compared, Region, TumourPart
from breastdce.analysis.kinetics import Signals
from breastdce.analysis.means import with_means
from breastdce.analysis.notes import no_tumour_volume
from breastdce.analysis.outline import Outline
from breastdce.analysis.phases import WHENS, When
from breastdce.analysis.protocol import MaskedValues, Protocol
from breastdce.analysis.size import extent_mm
from breastdce.analysis.time_curves import Curve, mean_curve, voxel_curves
from breastdce.analysis.timing import Timing
from breastdce.analysis.tumour import TumourVolume, summed, tumour_volume
from breastdce.correction.result import Correction, Edit
from breastdce.image.selection import Selection
from breastdce.settings.analysis import AnalysisSettings

SAME_REGION = 0.5  # an edit applies to a region that lies in its voxels by more than this
IN_GIVEN, IN_REGION = "in the given box or segment", "in region 1 alone"
AROUND_REGION = f"in an automatic box, {tumour_parts.MARGIN_MM:g} mm around region 1"


@dataclass(frozen=True, eq=False)
class Gauge:
    correction: Correction  # whose images are not used
    read: Callable[[int, When], MaskedValues]
    read_also: Callable[[str], np.ndarray]
    settings: AnalysisSettings
    protocol: Protocol
    timing: Timing
    noise: float

    def signals(self, indices: Sequence[int], when: When = "after", noise: float = 0.0) -> Signals:
        return self.protocol.signals(lambda index: self.read(index, when), indices, noise)

    @cached_property
    def seen(self) -> np.ndarray | None:
        """Where the baseline and the initial phase hold data."""
        return self.signals(self.timing.phases[:2]).valid

    @cached_property
    def describer(self) -> Describer:
        signals = self.signals(self.timing.phases, noise=self.noise)
        return Describer(self.correction, signals, self.seen, self.timing, self.settings)

    def described(
        self, found: Sequence[Outline], drawn: Sequence[Selection], places: Sequence[Selection] = ()
    ) -> tuple[list[Region], list[Region], list[Compared[Curve]]]:
        """And the curves at `places`, all in one pass over the phases."""
        groups = found, [Outline.drawn(each, self.correction.grid) for each in drawn]
        cores = [each.core for group in groups for each in group]
        traced = iter(self._traced([*cores, *places]))
        regions = [
            self.describer.region(rank, each, *next(traced), drawn=group is not found)
            for group in groups
            for rank, each in enumerate(group, 1)
        ]
        regions = with_means(self.correction, self.read_also, regions, cores)
        return regions[: len(found)], regions[len(found) :], [curve for curve, _ in traced]

    def _traced(self, places: list[Selection]) -> list[tuple[Compared[Curve], np.ndarray]]:
        """Each place's curves, and its voxels after correction."""
        if not places:
            return []
        phases = range(len(self.correction.phases))
        before, after = (voxel_curves((self.read(n, when) for n in phases), places, self.protocol) for when in WHENS)
        mean = partial(mean_curve, times_s=self.correction.exam.times_s, baselines=self.protocol.baselines)
        return [(Compared(mean(first), mean(second)), second) for first, second in zip(before, after, strict=True)]

    def edited(self, analysis: Analysis, edits: Sequence[Edit]) -> Analysis:
        """With the regions that the reader's `edits` leave, and the tumour volumes and extents that follow."""

        def applying(region: Region, *kinds: str) -> list[Edit]:
            return [each for each in edits if each.kind in kinds and region.voxels.share_in(each.voxels) > SAME_REGION]

        regions = [
            replace(each, name=next((edit.name for edit in applying(each, "named")), ""))
            for each in analysis.regions
            if not each.is_drawn and not applying(each, "rejected", "drawn")
        ]
        for edit in sorted((each for each in edits if each.kind == "drawn"), key=lambda each: _order(each.voxels)):
            known = (each for each in analysis.regions if each.is_drawn and each.voxels.equals(edit.voxels))
            own = replace(next(known, None) or self.described([], [edit.voxels])[1][0], name=edit.name)
            later = (
                n for n, each in enumerate(regions) if _order(each.voxels, each.site) > _order(own.voxels, own.site)
            )
            regions.insert(next(later, len(regions)), own)
        ranked = tuple(replace(each, rank=rank) for rank, each in enumerate(regions, 1))
        return self._tallied(replace(analysis, regions=ranked, is_edited=bool(edits)))

    def _tallied(self, analysis: Analysis) -> Analysis:
        in_breasts = [region for region in analysis.regions if region.site == "breast"]
        given, sites = tumour_parts.sites_of(analysis, self.correction.grid)
        given_parts, parts = self.measured(given), self.measured(sites)
        tumour = self._compared(given, given_parts) if given else self._compared(sites[:1], parts[:1])
        return replace(
            analysis,
            tumour=tumour,
            tumour_place="" if not tumour else IN_GIVEN if given else AROUND_REGION if sites[0].box else IN_REGION,
            tumour_parts=(*given_parts, *parts, *(tumour_parts.by_breast(in_breasts, parts) if parts else ())),
            breasts=tuple(self._with_extent(breast, in_breasts) for breast in analysis.breasts),
        )

    def _with_extent(self, breast: BreastSummary, regions: Sequence[Region]) -> BreastSummary:
        own = [region for region in regions if region.side == breast.side]
        diameters_mm = [each.diameter_mm for each in own if each.diameter_mm]
        if not own or len(diameters_mm) < len(own):
            return replace(breast, extent_mm=None)
        return replace(breast, extent_mm=extent_mm([each.voxels for each in own], diameters_mm, self.correction.grid))

    def measured(self, sites: Sequence[tumour_parts.Site]) -> list[TumourPart]:
        if not sites or no_tumour_volume(self.correction, self.timing):
            return []
        return tumour_parts.measured(sites, self.signals(self.timing.trial_phases), self.correction.grid, self.settings)

    def _compared(
        self, sites: Sequence[tumour_parts.Site], parts: Sequence[TumourPart]
    ) -> Compared[TumourVolume] | None:
        if not parts:
            return None
        signals = self.signals(self.timing.trial_phases, "before")
        before = [tumour_volume(signals, self.correction.grid, site.within, self.settings) for site in sites]
        return Compared(summed(before), summed([part.volume for part in parts]))


def _order(voxels: Selection, site: str = "breast") -> tuple[bool, int, tuple[int, ...]]:
    return site != "breast", -int(voxels.mask.sum()), voxels.corner
