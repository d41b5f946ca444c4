"""An analysis as images."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain

import numpy as np
import SimpleITK as sitk

from breastdce import views
from breastdce._runtime.threads import slabs
from breastdce.analysis.findings import Analysis
from breastdce.analysis.kinetics import Signals, curve_types, percent_enhancement, signal_enhancement_ratio
from breastdce.analysis.phases import WHENS, PhaseReader, outside_chest, shown_phases, values_of
from breastdce.analysis.wash_in import wash_in
from breastdce.correction.result import Correction
from breastdce.correction.verdict import name_mark, phase_name
from breastdce.image.grid import Grid
from breastdce.image.neighbours import nearest

Maps = Iterable[tuple[str, Grid, Iterable[np.ndarray]]]
"""The name, the grid and the slices of each, which may be made only as they are read."""

KINETIC_MAPS = ("percent_enhancement", "ser", "curve_types", "time_to_enhancement", "max_slope")
LABEL_MAPS = ("regions", "tumour")


def maps(correction: Correction, analysis: Analysis) -> Iterator[tuple[str, sitk.Image]]:
    """Each map of a `correction` and its `analysis`, made in turn. A name ends in _UNRELIABLE if the map is."""
    shown = shown_phases(correction, analysis.timing)
    every = subtractions(correction, shown, shown), kinetic_maps(correction, analysis), label_maps(correction, analysis)
    return ((name, grid.image(np.stack([*slices]))) for name, grid, slices in chain(*every))


def subtractions(correction: Correction, later: Iterable[int], shown: Collection[int]) -> Maps:
    """The anatomy, and each `later` phase after correction. Those `shown` also before it, and with projections."""
    grid, labels, phases = correction.grid, correction.anatomy.labels, PhaseReader(correction, keep=[0])
    yield "anatomy", grid, nearest(labels.values, labels.grid, grid)
    for index in later:
        for when in WHENS if index in shown else WHENS[1:]:
            pair, is_doubted = phases.signals([0, index], when), when == "after" and _is_unreliable(correction, index)
            end = phase_name(index, len(correction.phases), f"_{when}", unreliable=is_doubted)
            yield f"subtraction_{end}", grid, _subtracted(pair)
            if pair.valid is not None:
                yield f"no_data_{end}", grid, (~each for each in pair.valid)
            flats = phases.projections(pair, views.telling_views(grid)) if index in shown else {}
            for (view, side), flat in flats.items():
                name = "_".join(filter(None, ["mip", view, side, end]))
                yield name, flat.grid, flat.values
                if flat.no_data.any():
                    yield f"no_data_{name}", flat.grid, flat.no_data


def _subtracted(pair: Signals) -> Iterator[np.ndarray]:
    dtype = views.subtraction_type(pair.pre, pair.early)
    for slab in slabs(len(pair.pre), pair.pre[0].size):
        yield from views.subtraction(
            pair.pre[slab], pair.early[slab], None if pair.valid is None else pair.valid[slab], dtype
        )


def _is_unreliable(correction: Correction, index: int) -> bool:
    return "unreliable" in (correction.phases[0].verdict.kind, correction.phases[index].verdict.kind)


def motion_maps(correction: Correction) -> Maps:
    """What the registration found."""
    for index, phase in enumerate(correction.phases):
        name = phase_name(index, len(correction.phases), unreliable=phase.verdict.kind == "unreliable")
        if phase.consistency is not None:
            error_mm, change = phase.consistency.error_mm, phase.volume_change_percent()
            yield f"consistency_{name}", error_mm.grid, error_mm.values
            yield f"volume_change_{name}", change.grid, change.values
        if phase.enhancement is not None:
            yield f"enhancement_{name}", phase.enhancement.grid, phase.enhancement.values
        if (deenhanced := correction.deenhanced(index)) is not None:
            yield f"deenhanced_{name}", correction.grid, values_of(deenhanced)


def kinetic_maps(correction: Correction, analysis: Analysis) -> Maps:
    if not analysis.has_baseline:
        return
    grid, settings, timing = correction.grid, analysis.settings, analysis.timing
    mark, shown = name_mark(analysis.kinetics_unreliable), outside_chest(correction)
    phases = PhaseReader(correction, timing.used)

    def slices(compute: Callable[[Signals], np.ndarray], indices: Sequence[int]) -> Iterator[np.ndarray]:
        for slab in slabs(grid.shape[0], grid.voxel_count // grid.shape[0]):
            signals = phases.kinetic(analysis.protocol, indices, "after", analysis.noise, (slab,))
            yield from compute(signals) * shown[slab] + 0  # and so no -0.0, whose scatter would not compress

    yield f"percent_enhancement{mark}", grid, slices(percent_enhancement, [0, timing.early])
    if timing.late is not None:
        ser = partial(signal_enhancement_ratio, least_percent=settings.enhancement_percent)
        yield f"ser{mark}", grid, slices(ser, timing.trial_phases)
        yield f"curve_types{mark}", grid, slices(partial(curve_types, settings=settings), timing.phases)
    if timing.is_ultrafast:
        first = phases.kinetic(analysis.protocol, timing.phases[:2], "after", analysis.noise).cropped(())
        rising = shown & first.enhancing(settings.initial_percent)
        frames = range(timing.phases[1] + 1)
        signal = np.array([phases.get(n, "after")[0][rising] / np.float32(analysis.protocol.gain(n)) for n in frames])
        for name, found in zip(KINETIC_MAPS[-2:], wash_in(signal, timing), strict=True):
            values = np.zeros(grid.shape, np.float32)
            values[rising] = np.nan_to_num(found)
            yield name + name_mark(analysis.uses_unreliable(*frames)), grid, values


def label_maps(correction: Correction, analysis: Analysis) -> Maps:
    if not analysis.has_baseline:
        return
    grid, mark = correction.grid, name_mark(analysis.kinetics_unreliable)
    labels = np.zeros(grid.shape, np.uint8)
    for region in analysis.regions:
        labels[region.voxels.box][region.voxels.mask] = region.rank
    yield f"regions{mark}", grid, labels
    if analysis.tumour:
        counted = analysis.tumour.after.voxels
        yield f"tumour{mark}", grid, counted.on(tuple(slice(0, count) for count in grid.shape))
