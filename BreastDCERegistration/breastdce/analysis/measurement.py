"""The steps of `analyse`, which need more than Slicer's own process has."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from breastdce.analysis import tumour_parts
from breastdce.analysis.description import Describer
from breastdce.analysis.findings import Analysis, BreastSummary, Compared, Region, TumourPart
from breastdce.analysis.means import with_means
from breastdce.analysis.notes import no_tumour_volume, notes_of, warnings_of
from breastdce.analysis.outlining import Outline
from breastdce.analysis.phases import FEW_PHASES, WHENS, PhaseReader, values_of
from breastdce.analysis.protocol import Protocol, settle_protocol
from breastdce.analysis.regions import find_regions
from breastdce.analysis.selection import Selection
from breastdce.analysis.size import axes_mm, corners_of
from breastdce.analysis.time_curves import Curve, mean_curve, voxel_curves
from breastdce.analysis.timing import check_settings, choose_phases
from breastdce.analysis.tumour import TumourVolume, summed, tumour_volume
from breastdce.analysis.working import Working
from breastdce.anatomy.finder import find_anatomy
from breastdce.anatomy.region import stated
from breastdce.correction.result import Correction
from breastdce.image.pyramid import Pyramid
from breastdce.progress import Progress
from breastdce.settings.analysis import AnalysisSettings

MOST_REGIONS, MOST_NODES = 20, 10
LEAST_CUT_ML = 0.35

IN_GIVEN, IN_REGION = "in the given box or segment", "in region 1 alone"
AROUND_REGION = f"in an automatic box, {tumour_parts.MARGIN_MM:g} mm around region 1"


class Measurer:
    def __init__(self, correction: Correction, settings: AnalysisSettings) -> None:
        exam, grid, count = correction.exam, correction.grid, len(correction.phases)
        if correction.anatomy.breasts_only:
            anatomy = find_anatomy(Pyramid(values_of(exam.phases[0]), grid), laterality=exam.laterality)
            correction = replace(correction, anatomy=anatomy)
        self._correction, self._settings = correction, settings
        self._phases = phases = PhaseReader(correction, range(count if count <= FEW_PHASES else 0))
        check_settings(exam, settings)
        after = (phases.get(index, "after") for index in range(count))
        protocol = settle_protocol(after, grid, correction.anatomy, settings) if exam.has_baseline else Protocol()
        duration_s = exam.sources[protocol.baselines].duration_s if exam.sources else None
        timing = choose_phases(count, exam.times_s, settings, duration_s, protocol.baselines, protocol.in_heart)
        self._unreliable = tuple(index for index, each in enumerate(correction.verdicts) if each.kind == "unreliable")
        self._timing = replace(timing, skipped=tuple(index for index in self._unreliable if index not in timing.used))
        self._protocol = protocol
        phases.keep(timing.used)
        first, initial = (phases.get(index, "after")[0] for index in timing.phases[:2])
        noise = phases.breast.noise(first, initial) / protocol.gain(timing.phases[1]) ** 0.5
        self._signals = phases.kinetic(protocol, timing.phases, "after", noise)
        self._seen = phases.kinetic(protocol, timing.phases[:2], "after").valid
        self._describer = Describer(correction, self._signals, self._seen, self._timing, settings)

    def analysis(
        self,
        boxes: Sequence[Selection],
        drawn: Sequence[Selection],
        omit: Sequence[Selection],
        named: Mapping[str, Selection],
        progress: Progress,
    ) -> Analysis:
        correction, valid, breast = self._correction, self._signals.valid, self._phases.breast
        progress(0.2, "Finding enhancing regions")
        found, uptakes, fat_suppressed = self._search()
        listed = [each for each in found if not each.in_axilla][:MOST_REGIONS]
        listed += [each for each in found if each.in_axilla][:MOST_NODES]

        progress(0.5, "Measuring curves")
        given = tumour_parts.given_sites(boxes, drawn, omit)
        given_parts, named = self._measured(given), dict(named)
        if given_parts and (whole := summed([part.volume for part in given_parts])).volume_ml:
            named.setdefault("Tumour", whole.voxels)
        regions, lesions, curves = self._described(
            listed, [Outline.drawn(each, correction.grid) for each in drawn], named
        )

        in_breasts = [region for region in regions if region.site == "breast"]
        breasts = tuple(self._summary(side, uptakes.get(side), in_breasts, listed) for side in correction.breast.sides)
        tight = tumour_parts.is_marked(breasts, self._settings)
        sites = tumour_parts.region_sites(in_breasts, correction.grid, omit, tight=tight)
        parts = self._measured(sites)
        tumour = self._compared(given, given_parts) if given else self._compared(sites[:1], parts[:1])
        no_data_ml = 0.0 if valid is None else breast.volume_ml(~valid[breast.box])
        warnings = warnings_of(self._protocol, self._timing, breasts)
        return Analysis(
            settings=self._settings,
            timing=self._timing,
            noise=self._signals.noise,
            regions=regions,
            unlisted_regions=len(found) - len(listed),
            no_data_ml=no_data_ml,
            tumour=tumour,
            tumour_place="" if not tumour else IN_GIVEN if given else IN_REGION if tight else AROUND_REGION,
            curves=curves,
            unreliable=self._unreliable,
            has_baseline=correction.exam.has_baseline,
            notes=(*warnings, *notes_of(correction, self._timing, no_data_ml)),
            no_outline=correction.anatomy.problem,
            protocol=replace(self._protocol, fat_suppressed=fat_suppressed),
            drawn=lesions,
            breasts=breasts,
            tumour_parts=(*given_parts, *parts, *(tumour_parts.by_breast(in_breasts, parts) if parts else ())),
            warnings=tuple(warnings),
        )

    def _search(self) -> tuple[list[Outline], dict[str, float], bool | None]:
        """The regions, the gland's uptake by side, and whether fat is suppressed."""
        correction, timing, signals = self._correction, self._timing, replace(self._signals, valid=self._seen)
        if not correction.exam.has_baseline or correction.anatomy.problem:
            return [], {}, None
        if (
            timing.early != timing.phases[1]
        ):  # a slow lesion shows better later, and a fast one against the gland sooner
            early = self._phases.get(timing.early, "after")[0] / np.float32(self._protocol.gain(timing.early))
            signals = replace(signals, early=np.where(early > 0, (signals.early + early) / 2, signals.early))
        working = Working(signals, correction.grid, correction.anatomy)
        found = find_regions(signals, working, self._settings)
        is_cut = self._describer.is_cut  # what the field's edge cuts may be the end of a vessel
        found = [each for each in found if (each.in_breast and each.volume_ml > LEAST_CUT_ML) or not is_cut(each)]
        return found, working.uptakes, working.tissue.fat_suppressed

    def _described(
        self, found: list[Outline], drawn: list[Outline], named: Mapping[str, Selection]
    ) -> tuple[tuple[Region, ...], tuple[Region, ...], dict[str, Compared[Curve]]]:
        """All in one pass over the phases."""
        traced = zip(*self._curves([*(each.core for each in found + drawn), *named.values()]), strict=True)
        regions = [
            self._describer.region(rank, each, *next(traced), drawn=group is drawn)
            for group in (found, drawn)
            for rank, each in enumerate(group, 1)
        ]
        regions = with_means(self._correction, regions, [each.core for each in found + drawn])
        return tuple(regions[: len(found)]), tuple(regions[len(found) :]), {name: next(traced)[0] for name in named}

    def _summary(
        self, side: str, uptake: float | None, regions: list[Region], outlines: list[Outline]
    ) -> BreastSummary:
        own, extent_mm = [region for region in regions if region.side == stated(side)], None
        if own and all(region.axes_mm for region in own):
            points_mm = np.concatenate([self._describer.surface_mm(outlines[region.rank - 1]) for region in own])
            extent_mm = axes_mm(corners_of(points_mm, self._correction.grid))[0]
        return BreastSummary(stated(side), None if uptake is None else 100 * uptake, extent_mm)

    def _curves(self, places: list[Selection]) -> tuple[list[Compared[Curve]], list[np.ndarray]]:
        """And each place's voxels after correction."""
        if not places:
            return [], []
        count, times_s = len(self._correction.phases), self._correction.exam.times_s
        before, after = (
            voxel_curves((self._phases.get(index, when) for index in range(count)), places, self._protocol)
            for when in WHENS
        )
        pairs = zip(before, after, strict=True)
        return [Compared(*(mean_curve(each, times_s, self._protocol) for each in pair)) for pair in pairs], after

    def _measured(self, sites: Sequence[tumour_parts.Site]) -> list[TumourPart]:
        if not sites or no_tumour_volume(self._correction, self._timing):
            return []
        signals = self._phases.kinetic(self._protocol, self._timing.trial_phases, "after")
        return tumour_parts.measured(sites, signals, self._correction.grid, self._settings)

    def _compared(
        self, sites: Sequence[tumour_parts.Site], parts: Sequence[TumourPart]
    ) -> Compared[TumourVolume] | None:
        if not parts:
            return None
        signals = self._phases.kinetic(self._protocol, self._timing.trial_phases, "before")
        before = [tumour_volume(signals, self._correction.grid, site.within, self._settings) for site in sites]
        return Compared(summed(before), summed([part.volume for part in parts]))
