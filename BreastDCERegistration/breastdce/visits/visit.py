"""One visit, as a comparison sees it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from breastdce.analysis import (
    Analysis,
    Region,
    Selection,
    Signals,
    TumourVolume,
    tumour_parts,
    tumour_volume,
)
from breastdce.analysis.notes import no_tumour_volume
from breastdce.analysis.phases import PhaseReader
from breastdce.correction.result import Correction
from breastdce.image.grid import Grid
from breastdce.image.pyramid import Pyramid

HIDDEN_MARGIN_MM = 3.0
IN_GIVEN = 0.3  # of a region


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
    """A `correction` and its `analysis`."""

    correction: Correction
    analysis: Analysis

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
        found, (given, sites) = self.analysis, tumour_parts.sites_of(self.analysis, self.grid)
        regions, findings = list(found.regions), []
        for site, own in zip(given, [*[None] * len(found.boxes), *found.drawn], strict=True):
            inside = [each for each in regions if each.voxels.share_in(site.within) > IN_GIVEN]
            regions = [each for each in regions if each not in inside]
            region = own or next(iter(inside), None)
            findings.append(Finding(site.name, region.voxels if region else site.within, site.within, region, True))
        places = {site.name: site.within for site in sites}
        for region, name in ((each, f"region {each.rank}") for each in regions):
            within = places.get(name) or region.voxels.grown(self.grid, tumour_parts.TIGHT_MM)
            findings.append(Finding(name, region.voxels, within, region, region.is_drawn))
        return findings

    @property
    def no_volume(self) -> str:
        """Why it has no tumour volume to compare, if so."""
        if self.analysis.kinetics_unreliable:
            return "the correction of a phase failed"
        if not self.analysis.protocol.has_uptake:
            return "nothing enhances, so the injection may have failed"
        return no_tumour_volume(self.correction, self.analysis.timing)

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
