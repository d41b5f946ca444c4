"""One visit, as a comparison sees it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from breastdce.analysis import (
    Analysis,
    AnalysisSettings,
    Region,
    Selection,
    Signals,
    TumourVolume,
    analyse,
    tumour_parts,
    tumour_volume,
)
from breastdce.analysis.notes import no_tumour_volume
from breastdce.analysis.phases import PhaseReader
from breastdce.correction.result import Correction
from breastdce.image.grid import Grid
from breastdce.image.pyramid import Pyramid

HIDDEN_MARGIN_MM = 3.0


@dataclass(frozen=True, eq=False)
class Finding:
    """A box, a drawn lesion or a region, and where its tumour volume is measured."""

    name: str
    voxels: Selection
    within: Selection
    region: Region | None  # None for a box that holds no region
    is_given: bool = False


@dataclass(frozen=True, eq=False)
class Visit:
    """A `correction`, its `analysis`, and the tumour boxes and omit boxes that the analysis was given."""

    correction: Correction
    analysis: Analysis
    boxes: Sequence[Selection] = ()
    omit: Sequence[Selection] = ()

    @property
    def grid(self) -> Grid:
        return self.correction.grid

    @cached_property
    def phases(self) -> PhaseReader:
        return PhaseReader(self.correction, self.analysis.timing.used)

    @cached_property
    def signals(self) -> Signals:
        return self.phases.kinetic(self.analysis.protocol, self.analysis.timing.trial_phases, "after")

    @cached_property
    def findings(self) -> list[Finding]:
        """The user's own come first, and stand for the regions that lie in them."""
        found, grid = self.analysis, self.grid
        drawn = [each.voxels for each in found.drawn]
        regions, findings = list(found.regions), []
        for site, own in zip(
            tumour_parts.given_sites(self.boxes, drawn, self.omit),
            [*[None] * len(self.boxes), *found.drawn],
            strict=True,
        ):
            inside = [each for each in regions if site.within.on(each.voxels.box)[each.voxels.mask].mean() > 0.3]
            regions = [each for each in regions if each not in inside]
            region = own or next(iter(inside), None)
            findings.append(Finding(site.name, region.voxels if region else site.within, site.within, region, True))
        in_breasts = [each for each in found.regions if each.site == "breast"]
        tight = tumour_parts.is_marked(found.breasts, found.settings)
        sites = dict(zip(in_breasts, tumour_parts.region_sites(in_breasts, grid, self.omit, tight=tight), strict=True))
        for region in regions:
            within = sites[region].within if region in sites else region.voxels.grown(grid, tumour_parts.TIGHT_MM)
            findings.append(Finding(f"region {region.rank}", region.voxels, within, region))
        return findings

    @property
    def no_volume(self) -> str:
        """Why it has no tumour volume to compare, if so."""
        if self.analysis.kinetics_unreliable:
            return "the correction of a phase failed"
        if not self.analysis.protocol.has_uptake:
            return "nothing enhances, so the injection may have failed"
        return no_tumour_volume(self.correction, self.analysis.timing)

    def measured_with(self, settings: AnalysisSettings) -> "Visit":
        drawn = [each.voxels for each in self.analysis.drawn]
        found = analyse(self.correction, tumour=self.boxes, drawn=drawn, omit=self.omit, settings=settings)
        return replace(self, analysis=found)

    def tumour(self, within: Selection) -> TumourVolume:
        return tumour_volume(self.signals, self.grid, within, self.analysis.settings)

    def without_lesions(self) -> Pyramid:
        """The early phase. A lesion must not steer, or one that has shrunk would be stretched back."""
        values, valid = self.phases.get(self.analysis.timing.early, "after")
        valid = np.ones(self.grid.shape, bool) if valid is None else valid.copy()
        for region in (*self.analysis.regions, *self.analysis.drawn):
            hidden = region.voxels.grown(self.grid, HIDDEN_MARGIN_MM)
            valid[hidden.box] &= ~hidden.mask
        return Pyramid(values, self.grid, None if valid.all() else valid)
