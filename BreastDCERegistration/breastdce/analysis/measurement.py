"""The steps of `analyse`, which need more than Slicer's own process has."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from breastdce.analysis import tumour_parts
from breastdce.analysis.description import Describer
from breastdce.analysis.findings import Analysis, BreastSummary, Compared, Region, TumourPart
from breastdce.analysis.notes import no_tumour_volume, notes_of, warnings_of
from breastdce.analysis.outlining import Outline
from breastdce.analysis.phases import FEW_PHASES, WHENS, PhaseReader, values_of
from breastdce.analysis.protocol import Protocol, settle_protocol
from breastdce.analysis.regions import find_regions
from breastdce.analysis.selection import Selection
from breastdce.analysis.size import axes_mm, corners_of
from breastdce.analysis.time_curves import Curve, mean_curve, voxel_curves
from breastdce.analysis.timing import choose_phases
from breastdce.analysis.tumour import TumourVolume, summed, tumour_volume
from breastdce.analysis.working import Working
from breastdce.anatomy.finder import find_anatomy
from breastdce.anatomy.region import stated
from breastdce.correction.result import Correction
from breastdce.image.pyramid import Pyramid
from breastdce.progress import Progress
from breastdce.settings.analysis import AnalysisSettings

MOST_REGIONS, MOST_NODES = 20, 10


class Measurer:
    def __init__(self, correction: Correction, settings: AnalysisSettings) -> None:
        if correction.anatomy.breasts_only:
            first = Pyramid(values_of(correction.exam.phases[0]), correction.grid)
            correction = replace(correction, anatomy=find_anatomy(first, laterality=correction.exam.laterality))
        self._correction, self._settings = correction, settings
        exam, count = correction.exam, len(correction.phases)
        self._phases = phases = PhaseReader(correction, range(count if count <= FEW_PHASES else 0))
        after = (phases.get(index, "after") for index in range(count))
        protocol = (
            settle_protocol(after, correction.grid, correction.anatomy, settings) if exam.has_baseline else Protocol()
        )
        duration_s = exam.sources[protocol.baselines].duration_s if exam.sources else None
        self._timing = choose_phases(count, exam.times_s, settings, duration_s, protocol.baselines, protocol.in_heart)
        phases.keep(self._timing.used)
        self._protocol = protocol

    def analysis(
        self,
        boxes: Sequence[Selection],
        drawn: Sequence[Selection],
        omit: Sequence[Selection],
        named: Mapping[str, Selection],
        progress: Progress,
    ) -> Analysis:
        correction, phases, timing, settings = self._correction, self._phases, self._timing, self._settings
        progress(0.2, "Finding enhancing regions")
        first, initial = (phases.get(index, "after")[0] for index in timing.phases[:2])
        noise = phases.breast.noise(first, initial) / self._protocol.gain(timing.phases[1]) ** 0.5
        signals = phases.kinetic(self._protocol, timing.phases, "after", noise)
        seen = phases.kinetic(self._protocol, timing.phases[:2], "after").valid
        found, uptakes = list[Outline](), dict[str, float]()
        if correction.exam.has_baseline and not correction.anatomy.problem:
            search = replace(signals, valid=seen)
            if timing.early != timing.phases[1]:
                early = phases.get(timing.early, "after")[0] / np.float32(self._protocol.gain(timing.early))
                search = replace(search, early=np.where(early > 0, (signals.early + early) / 2, signals.early))
            working = Working(search, correction.grid, correction.anatomy)
            found, uptakes = find_regions(search, working, settings), working.uptakes
            self._protocol = replace(self._protocol, fat_suppressed=working.tissue.fat_suppressed)
        describer = Describer(correction, signals, seen, timing, settings)
        found = [each for each in found if each.in_breast or not describer.is_cut(each)]  # it may be a vessel
        listed = [each for each in found if not each.in_axilla][:MOST_REGIONS]
        listed += [each for each in found if each.in_axilla][:MOST_NODES]
        outlines = [*listed, *(Outline.drawn(each, correction.grid) for each in drawn)]

        progress(0.5, "Measuring curves")
        given = tumour_parts.given_sites(boxes, drawn, omit)
        given_parts, named = self._measured(given), dict(named)
        if given_parts and (whole := summed([part.volume for part in given_parts])).volume_ml:
            named.setdefault("Tumour", whole.voxels)
        traced, voxels = self._curves([*(each.core for each in outlines), *named.values()])
        ranks = range(1, len(outlines) + 1)
        described = [
            describer.region(n - len(listed) * (n > len(listed)), outline, curve, own, drawn=n > len(listed))
            for n, outline, curve, own in zip(ranks, outlines, traced, voxels, strict=False)
        ]
        regions = described[: len(listed)]

        in_breasts = [region for region in regions if region.site == "breast"]
        is_marked = 100 * max(uptakes.values(), default=0) > tumour_parts.MARKED * settings.enhancement_percent
        sites = tumour_parts.region_sites(in_breasts, correction.grid, omit, tight=is_marked)
        parts = self._measured(sites)
        if given:
            tumour, place = self._compared(given, given_parts), "in the given box or segment"
        else:
            tumour = self._compared(sites[:1], parts[:1])
            place = (
                "in region 1 alone"
                if is_marked
                else f"in an automatic box, {tumour_parts.MARGIN_MM:g} mm around region 1"
            )
        no_data_ml = 0.0 if signals.valid is None else phases.breast.volume_ml(~signals.valid[phases.breast.box])
        breasts = tuple(
            BreastSummary(
                stated(side),
                100 * uptakes[side] if side in uptakes else None,
                _extent_mm(
                    describer, [(r, o) for r, o in zip(in_breasts, listed, strict=False) if r.side == stated(side)]
                ),
            )
            for side in correction.breast.sides
        )
        warnings = warnings_of(self._protocol, timing, breasts)
        return Analysis(
            settings=settings,
            timing=timing,
            noise=noise,
            regions=tuple(regions),
            unlisted_regions=len(found) - len(listed),
            no_data_ml=no_data_ml,
            tumour=tumour,
            tumour_place=place if tumour else "",
            curves=dict(zip(named, traced[len(outlines) :], strict=True)),
            unreliable=tuple(
                index for index, verdict in enumerate(correction.verdicts) if verdict.kind == "unreliable"
            ),
            has_baseline=correction.exam.has_baseline,
            notes=(*warnings, *notes_of(correction, timing, no_data_ml)),
            no_outline=correction.anatomy.problem,
            protocol=self._protocol,
            drawn=tuple(described[len(listed) :]),
            breasts=breasts,
            tumour_parts=(*given_parts, *parts, *(tumour_parts.by_breast(in_breasts, parts) if parts else ())),
            warnings=tuple(warnings),
        )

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


def _extent_mm(describer: Describer, regions: Sequence[tuple[Region, Outline]]) -> float | None:
    if not regions or any(region.axes_mm is None for region, _ in regions):
        return None
    points_mm = np.concatenate([describer.surface_mm(outline) for _, outline in regions])
    return axes_mm(corners_of(points_mm, describer.correction.grid))[0]
