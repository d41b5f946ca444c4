"""An analysis as images."""

from collections.abc import Iterator

import numpy as np
import SimpleITK as sitk

from breastdce import views
from breastdce.analysis.findings import Analysis
from breastdce.analysis.kinetics import curve_types, percent_enhancement, signal_enhancement_ratio
from breastdce.analysis.phases import WHENS, PhaseReader, outside_chest, shown_phases
from breastdce.analysis.wash_in import wash_in
from breastdce.correction.result import Correction
from breastdce.correction.verdict import name_mark, phase_name
from breastdce.image.neighbours import nearest

Images = Iterator[tuple[str, sitk.Image]]

KINETIC_MAPS = ("percent_enhancement", "ser", "curve_types", "time_to_enhancement", "max_slope")
LABEL_MAPS = ("regions", "tumour")


def maps(correction: Correction, analysis: Analysis) -> Images:
    """Each map of a `correction` and its `analysis`, made in turn. A name ends in _UNRELIABLE if the map is."""
    phases = PhaseReader(correction, analysis.timing.used)
    yield from _subtractions(correction, analysis, phases)
    yield from kinetic_maps(correction, analysis, phases)
    yield from label_maps(correction, analysis)


def _subtractions(correction: Correction, analysis: Analysis, phases: PhaseReader) -> Images:
    grid, timing, count = correction.grid, analysis.timing, len(correction.phases)
    yield "anatomy", grid.image(nearest(correction.anatomy.labels.values, correction.anatomy.labels.grid, grid))
    for index in shown_phases(correction, timing):
        for when in WHENS:
            pair = phases.signals([0, index], when)
            end = phase_name(
                index, count, f"_{when}", unreliable=when == "after" and analysis.uses_unreliable(0, index)
            )
            yield f"subtraction_{end}", grid.image(views.subtraction(pair.pre, pair.early, pair.valid))
            if pair.valid is not None:
                yield f"no_data_{end}", grid.image(~pair.valid)
            for (view, side), flat in phases.projections(pair, views.telling_views(grid)).items():
                name = "_".join(filter(None, ["mip", view, side, end]))
                yield name, flat.grid.image(flat.values)
                if flat.no_data.any():
                    yield f"no_data_{name}", flat.grid.image(flat.no_data)


def kinetic_maps(correction: Correction, analysis: Analysis, phases: PhaseReader) -> Images:
    if not analysis.has_baseline:
        return
    grid, settings, timing = correction.grid, analysis.settings, analysis.timing
    mark, shown = name_mark(analysis.kinetics_unreliable), outside_chest(correction)
    early = phases.kinetic(analysis.protocol, [0, timing.early], "after", analysis.noise)
    yield f"percent_enhancement{mark}", grid.image(percent_enhancement(early) * shown)
    if timing.late is not None:
        signals = phases.kinetic(analysis.protocol, timing.trial_phases, "after", analysis.noise)
        yield f"ser{mark}", grid.image(signal_enhancement_ratio(signals, settings.enhancement_percent) * shown)
        signals = phases.kinetic(analysis.protocol, timing.phases, "after", analysis.noise)
        yield f"curve_types{mark}", grid.image(curve_types(signals, settings) * shown)
    if timing.is_ultrafast:
        first = phases.kinetic(analysis.protocol, timing.phases[:2], "after", analysis.noise).cropped(())
        shown = shown & first.enhancing(settings.initial_percent)
        frames = range(timing.phases[1] + 1)
        signal = np.array([phases.get(n, "after")[0][shown] / np.float32(analysis.protocol.gain(n)) for n in frames])
        for name, found in zip(KINETIC_MAPS[-2:], wash_in(signal, timing), strict=True):
            values = np.zeros(grid.shape, np.float32)
            values[shown] = np.nan_to_num(found)
            yield name + name_mark(analysis.uses_unreliable(*frames)), grid.image(values)


def label_maps(correction: Correction, analysis: Analysis) -> Images:
    if not analysis.has_baseline:
        return
    grid, mark = correction.grid, name_mark(analysis.kinetics_unreliable)
    labels = np.zeros(grid.shape, np.uint8)
    for region in analysis.regions:
        labels[region.voxels.box][region.voxels.mask] = region.rank
    yield f"regions{mark}", grid.image(labels)
    if analysis.tumour:
        counted = analysis.tumour.after.voxels
        yield f"tumour{mark}", grid.image(counted.on(tuple(slice(0, count) for count in grid.shape)))
