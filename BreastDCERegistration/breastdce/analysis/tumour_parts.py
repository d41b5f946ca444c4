"""Tumour volume in the user's boxes and masks, around each region, and in each breast."""

from collections.abc import Sequence
from dataclasses import dataclass

from breastdce.analysis.findings import Analysis, Region, TumourPart
from breastdce.analysis.kinetics import Signals
from breastdce.analysis.tumour import TumourVolume, summed, tumour_volume
from breastdce.correction.verdict import sided
from breastdce.image.grid import Grid
from breastdce.image.selection import Selection, widened
from breastdce.settings.analysis import AnalysisSettings

MARGIN_MM, TIGHT_MM = 5.0, 1.2
MARKED = 0.6  # of the threshold: in such a background, the gland in a box would count


@dataclass(frozen=True, eq=False)
class Site:
    """Where one tumour volume is measured."""

    name: str
    within: Selection
    box: Selection | None  # if it is one, before anything was left out of it


def sites_of(analysis: Analysis, grid: Grid) -> tuple[list[Site], list[Site]]:
    """Those of the given boxes and masks, and one for each region in a breast."""
    given = given_sites(analysis.boxes, [each.voxels for each in analysis.drawn], analysis.omit)
    background = max((each.background_percent or 0 for each in analysis.breasts), default=0)
    tight = background > MARKED * analysis.settings.enhancement_percent
    return given, _region_sites(
        [each for each in analysis.regions if each.site == "breast"], grid, analysis.omit, tight
    )


def given_sites(tumour: Sequence[Selection], drawn: Sequence[Selection], omit: Sequence[Selection]) -> list[Site]:
    """A voxel counts only in the first that holds it."""
    named = [(f"box {n}", each, True) for n, each in enumerate(tumour, 1)]
    named += [(f"drawn lesion {n}", each, False) for n, each in enumerate(drawn, 1)]
    places = [each for _, each, _ in named]
    return [
        Site(name, each.without([*omit, *places[:n]]), each if is_box else None)
        for n, (name, each, is_box) in enumerate(named)
    ]


def _region_sites(regions: Sequence[Region], grid: Grid, omit: Sequence[Selection], tight: bool) -> list[Site]:
    """A box around each, less the other regions and the boxes before it. One that was drawn is its own site."""
    cores = [each.voxels if each.is_drawn else each.voxels.grown(grid, TIGHT_MM) for each in regions]
    sites = list[Site]()
    for index, region in enumerate(regions):
        box = Selection.whole(widened(region.voxels.box, MARGIN_MM / grid.spacing_mm, grid.shape))
        others = [core.without([region.voxels]) for core in cores[index + 1 :]]
        is_alone = tight or region.is_drawn
        within = (cores[index] if is_alone else box).without([*omit, *others, *(site.within for site in sites)])
        sites.append(Site(f"region {region.rank}", within, None if is_alone else box))
    return sites


def measured(sites: Sequence[Site], signals: Signals, grid: Grid, settings: AnalysisSettings) -> list[TumourPart]:
    def corners_lps(site: Site) -> tuple[tuple[float, ...], ...]:
        return tuple(map(tuple, site.box.corners_lps(grid).round(1).tolist())) if site.box else ()

    return [
        TumourPart(site.name, tumour_volume(signals, grid, site.within, settings), corners_lps(site)) for site in sites
    ]


def by_breast(regions: Sequence[Region], parts: Sequence[TumourPart]) -> list[TumourPart]:
    sides: dict[str | None, list[TumourVolume]] = {}
    for region, part in zip(regions, parts, strict=True):
        sides.setdefault(region.side, []).append(part.volume)
    return [TumourPart(sided(side, "breast"), summed(volumes)) for side, volumes in sides.items()]
