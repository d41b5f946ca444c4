"""The analysis of a whole corrected exam."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from breastdce.analysis.findings import Analysis, Compared, Region
from breastdce.analysis.kinetics import DELAYED_TYPES, Signals, curve_types
from breastdce.analysis.phases import WHENS, PhaseReader
from breastdce.analysis.selection import Selection, widened
from breastdce.analysis.time_curves import Curve, curves
from breastdce.analysis.timing import Timing, choose_phases
from breastdce.analysis.tissue import side_at
from breastdce.analysis.tumour import block_sums, tumour_volume
from breastdce.correction.result import Correction
from breastdce.progress import Progress, ProgressCallback
from breastdce.settings.analysis import AnalysisSettings

MOST_REGIONS = 20
TUMOUR_MARGIN_MM = 5.0
MOTION_SAMPLES = 16  # voxels of a region; the motion is smooth
NOTABLE_ML = 1.0


def analyse(
    correction: Correction,
    *,
    tumour: Selection | None = None,
    curves_at: Mapping[str, Selection] | None = None,
    settings: AnalysisSettings | None = None,
    progress: ProgressCallback | None = None,
) -> Analysis:
    """Find enhancing regions, and measure curves and tumour volume before and after correction.

    Tumour volume is measured in `tumour`, or else in a box around the first region. Each place in `curves_at` gets
    a curve under its name, as do `tumour` and the regions. `settings` default to those of the `correction`,
    and `progress` is as for `register`.
    """
    from breastdce.analysis.regions import find_regions  # here, since Slicer's own process has no scikit-image

    exam, grid, report = correction.exam, correction.grid, Progress(progress)
    settings = settings or correction.settings.analysis
    count = len(correction.phases)
    timing = choose_phases(count, exam.times_s, settings, exam.sources[1].duration_s if exam.sources else None)
    phases = PhaseReader(correction, timing.phases)
    breast = phases.breast

    report(0, "Finding enhancing regions")
    noise = breast.noise(phases.get(0, "after")[0], phases.get(timing.early, "after")[0])
    signals = phases.signals(timing.phases, "after", noise)
    seen_early = replace(signals, valid=phases.signals([0, timing.early], "after").valid)
    found = find_regions(seen_early, breast, settings) if exam.has_baseline and not correction.anatomy.problem else []
    listed = found[:MOST_REGIONS]

    within, place = tumour, "in the given box or segment"
    if tumour is None and listed:
        box = widened(listed[0].box, TUMOUR_MARGIN_MM / grid.spacing_mm, grid.shape)
        within, place = Selection.whole(box), f"in an automatic box, {TUMOUR_MARGIN_MM:g} mm around region 1"
    volumes = None
    if within is not None and exam.has_baseline and 1 not in grid.shape:
        volumes = Compared(*(tumour_volume(phases.signals(timing.phases, w), grid, within, settings) for w in WHENS))

    named = dict(curves_at or {})
    if volumes and tumour and volumes.after.volume_ml:
        named.setdefault("Tumour", volumes.after.voxels)
    traced = _curves(phases, count, [*listed, *named.values()], exam.times_s, report.part(0.5, 1))
    regions = [
        _described(rank, voxels, curve, correction, signals, timing, settings)
        for rank, (voxels, curve) in enumerate(zip(listed, traced, strict=False), 1)
    ]
    no_data_ml = 0.0 if signals.valid is None else breast.volume_ml(~signals.valid[breast.box])
    return Analysis(
        settings=settings,
        timing=timing,
        noise=noise,
        regions=tuple(regions),
        unlisted_regions=len(found) - len(listed),
        no_data_ml=no_data_ml,
        tumour=volumes,
        tumour_place=place if volumes else "",
        curves=dict(zip(named, traced[len(listed) :], strict=True)),
        unreliable=tuple(index for index, verdict in enumerate(correction.verdicts) if verdict.kind == "unreliable"),
        has_baseline=exam.has_baseline,
        notes=tuple(_notes(correction, timing, no_data_ml)),
        no_outline=correction.anatomy.problem,
    )


def _curves(
    phases: PhaseReader, count: int, places: list[Selection], times_s: Sequence[float] | None, progress: Progress
) -> list[Compared[Curve]]:
    if not places:
        return []
    both = []
    for done, when in enumerate(WHENS):
        progress(done / len(WHENS), "Measuring curves")
        both.append(curves((phases.get(index, when) for index in range(count)), places, times_s))
    return [Compared(before, after) for before, after in zip(*both, strict=True)]


def _described(
    rank: int,
    voxels: Selection,
    curve: Compared[Curve],
    correction: Correction,
    signals: Signals,
    timing: Timing,
    settings: AnalysisSettings,
) -> Region:
    grid, part, indices = correction.grid, signals.cropped(voxels.box), voxels.indices()
    points_lps = grid.index_to_lps(indices)
    centre_lps = points_lps[np.linalg.norm(points_lps - points_lps.mean(0), axis=1).argmin()]
    motion_mm, volume_change_percent = _local_motion(correction, indices, timing)
    percents = {}
    if part.late is not None:
        types = curve_types(part, settings)[voxels.mask]
        if typed := int(np.isin(types, DELAYED_TYPES).sum()):
            percents = {str(kind): 100 * int((types == kind).sum()) / typed for kind in DELAYED_TYPES}
    return Region(
        rank=rank,
        side=side_at(correction.breast, centre_lps),
        centre_lps=tuple(centre_lps.tolist()),
        volume_ml=len(indices) * grid.voxel_ml,
        peak_percent=_peak_percent(part, voxels.mask),
        curve_type=str(curve.after.curve_type(timing, settings)),
        type_percents=percents,
        motion_mm=motion_mm,
        volume_change_percent=volume_change_percent,
        voxels=voxels,
        curve=curve,
    )


def _peak_percent(part: Signals, mask: np.ndarray) -> float:
    """Blocks that the region fills well. At its edge, a voxel or two of dark fat would give a meaningless peak."""
    filled, pre, early = (block_sums(mask * values) for values in (np.float32(1), part.pre, part.early))
    inner = mask & (filled >= 0.75 * filled[mask].max())
    return float(100 * (early[inner] / pre[inner] - 1).max())


def _local_motion(correction: Correction, indices: np.ndarray, timing: Timing) -> tuple[float, float]:
    """The largest motion and volume change. An unreliable phase counts only if the region is flagged for it anyway."""
    picks = indices[np.linspace(0, len(indices) - 1, MOTION_SAMPLES).astype(int)]
    at_mm = list((picks * correction.grid.spacing_mm).T)
    each = np.arange(MOTION_SAMPLES)  # fields are evaluated on a lattice, and the picks are its diagonal
    motions_mm, changes = [0.0], [0.0]
    for index, phase in enumerate(correction.phases):
        motion = phase.motion
        if not motion.is_identity and (phase.verdict.kind != "unreliable" or index in timing.phases):
            displacement_mm = motion.at(at_mm)[..., each, each, each]
            motions_mm.append(float(np.linalg.norm(displacement_mm, axis=0).mean()))
            changes.append(100 * float(np.linalg.det(motion.jacobian(at_mm)[..., each, each, each].T).mean() - 1))
    return max(motions_mm), max(changes, key=abs)


def _notes(correction: Correction, timing: Timing, no_data_ml: float) -> list[str]:
    if not correction.exam.has_baseline:
        return [
            "The exam has no usable pre-contrast phase, so enhancement, regions and tumour volume are not measured."
        ]
    late = "" if timing.late is None else f" and the late one is phase {timing.late}"
    notes = [f"The early phase is phase {timing.early}{late}: {timing.reason}."]
    if correction.exam.times_s is None:
        notes.append("The phase times are unknown. Until you give them, curves are drawn against the phase number.")
    if 1 in correction.grid.shape:
        notes.append("A single slice has no tumour volume, and a region's volume is that within the slice.")
    if no_data_ml >= NOTABLE_ML:
        notes.append(
            f"{no_data_ml:.0f} ml of the breast has no data in at least one of these phases, usually because it moved "
            "out of the field of view. Nothing can be said about enhancement there."
        )
    return notes
