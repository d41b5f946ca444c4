"""The steps of `analyse`, which need more than Slicer's own process has."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from breastdce._runtime.process import make_room_for
from breastdce.analysis import tumour_parts
from breastdce.analysis.findings import Analysis, BreastSummary
from breastdce.analysis.gauge import Gauge
from breastdce.analysis.notes import notes_of, warnings_of
from breastdce.analysis.outline import Outline
from breastdce.analysis.phases import FEW_PHASES, PhaseReader, values_of
from breastdce.analysis.protocol import Protocol, settle_protocol
from breastdce.analysis.regions import find_regions
from breastdce.analysis.timing import check_settings, choose_phases
from breastdce.analysis.tumour import summed
from breastdce.analysis.working import Working
from breastdce.anatomy.finder import find_anatomy
from breastdce.anatomy.region import stated
from breastdce.correction.result import Correction
from breastdce.image.pyramid import Pyramid
from breastdce.image.selection import Selection
from breastdce.progress import Progress
from breastdce.settings.analysis import AnalysisSettings

MOST_REGIONS, MOST_NODES = 20, 10
LEAST_CUT_ML = 0.35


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
        self._gauge = Gauge(
            correction,
            phases.get,
            lambda name: values_of(correction.also(name)),
            settings,
            protocol,
            self._timing,
            noise,
        )

    def analysis(
        self,
        boxes: Sequence[Selection],
        drawn: Sequence[Selection],
        omit: Sequence[Selection],
        named: Mapping[str, Selection],
        progress: Progress,
    ) -> Analysis:
        correction, gauge, breast = self._correction, self._gauge, self._phases.breast
        progress(0.2, "Finding enhancing regions")
        found, uptakes, fat_suppressed = self._search()
        make_room_for(correction.grid.voxel_count)
        is_cut = gauge.describer.is_cut  # what the field's edge cuts may be the end of a vessel
        found = [each for each in found if (each.in_breast and each.volume_ml > LEAST_CUT_ML) or not is_cut(each)]
        listed = [each for each in found if not each.in_axilla][:MOST_REGIONS]
        listed += [each for each in found if each.in_axilla][:MOST_NODES]

        progress(0.5, "Measuring curves")
        given, named = gauge.measured(tumour_parts.given_sites(boxes, drawn, omit)), dict(named)
        if given and (whole := summed([part.volume for part in given])).volume_ml:
            named.setdefault("Tumour", whole.voxels)
        regions, lesions, curves = gauge.described(listed, drawn, list(named.values()))

        percents = {side: 100 * uptake for side, uptake in uptakes.items()}
        breasts = tuple(BreastSummary(stated(side), percents.get(side), None) for side in correction.breast.sides)
        valid = gauge.describer.signals.valid
        no_data_ml = 0.0 if valid is None else breast.outside_ml(valid)
        warnings = warnings_of(self._protocol, self._timing, breasts)
        unedited = Analysis(
            settings=self._settings,
            timing=self._timing,
            noise=gauge.noise,
            regions=tuple(regions),
            unlisted_regions=len(found) - len(listed),
            no_data_ml=no_data_ml,
            tumour=None,
            tumour_place="",
            curves=dict(zip(named, curves, strict=True)),
            unreliable=self._unreliable,
            has_baseline=correction.exam.has_baseline,
            notes=(*warnings, *notes_of(correction, self._timing, no_data_ml)),
            no_outline=correction.anatomy.problem,
            protocol=replace(self._protocol, fat_suppressed=fat_suppressed),
            drawn=tuple(lesions),
            breasts=breasts,
            warnings=tuple(warnings),
            boxes=tuple(boxes),
            omit=tuple(omit),
        )
        return gauge.edited(unedited, correction.edits)

    def _search(self) -> tuple[list[Outline], dict[str, float], bool | None]:
        """The regions, the gland's uptake by side, and whether fat is suppressed."""
        correction, timing, gauge = self._correction, self._timing, self._gauge
        if not correction.exam.has_baseline or correction.anatomy.problem:
            return [], {}, None
        signals = replace(gauge.signals(timing.phases, noise=gauge.noise), valid=gauge.seen)
        if (
            timing.early != timing.phases[1]
        ):  # a slow lesion shows better later, and a fast one against the gland sooner
            early = self._phases.get(timing.early, "after")[0] / np.float32(self._protocol.gain(timing.early))
            signals = replace(signals, early=np.where(early > 0, (signals.early + early) / 2, signals.early))
        working = Working(signals, correction.grid, correction.anatomy)
        return find_regions(signals, working, self._settings), working.uptakes, working.tissue.fat_suppressed
