"""Tumour volume, curve types and regions on moved phantoms, against the same phantoms without motion.

Run as `python benchmarks/analysis_accuracy.py [FIRST_SEED [COUNT]]`.
"""

from __future__ import annotations

import sys
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import SimpleITK as sitk

import breastdce
from breastdce.analysis import Selection, Signals, analyse, curve_types, tumour_volume
from breastdce.analysis.phases import WHENS, PhaseReader
from breastdce.phantom import LesionDesign, Phantom, make_phantom
from breastdce.transform.warp import sample

Scores = Iterator[tuple[str, float]]
SETTINGS = breastdce.Settings().analysis
SMALL = tuple(LesionDesign(curve, 5.0) for curve in ("washout", "plateau", "persistent"))


def compared(phantom: Phantom) -> tuple[Signals, dict[str, Signals]]:
    """The motion-free signals, and those before and after correction."""
    phases = PhaseReader(breastdce.correct(phantom.exam), [0, 1, 2])
    pre, early, late = map(sitk.GetArrayFromImage, phantom.motion_free.phases)
    return Signals(pre, early, late), {when: phases.signals([0, 1, 2], when) for when in WHENS}


def truly_corrected(phantom: Phantom) -> Signals:
    """What a perfect registration would give. The error that is left is that of interpolation."""
    pre, *later = (sitk.GetArrayFromImage(phase).astype(np.float32) for phase in phantom.exam.phases)
    index, spacing_mm = np.indices(phantom.grid.shape), phantom.grid.spacing_mm[:, None, None, None]
    early, late = (sample(later[n - 1], index + phantom.displacement_mm(n) / spacing_mm) for n in (1, 2))
    return Signals(pre, early, late)


def volumes(seed: int) -> Scores:
    phantom = make_phantom(seed, phases=3)
    truth, moved = compared(phantom)
    moved["with the true motion"] = truly_corrected(phantom)
    boxes = [Selection.cuboid(phantom.grid, lesion.centre_lps, lesion.diameter_mm + 15) for lesion in phantom.lesions]

    def volumes_ml(signals: Signals) -> np.ndarray:
        return np.array([tumour_volume(signals, phantom.grid, box, SETTINGS).volume_ml for box in boxes])

    true_ml = volumes_ml(truth)
    for when, signals in moved.items():
        found_ml = volumes_ml(signals)
        yield f"Tumour volume error, whole exam, {when}, %", 100 * abs(found_ml.sum() / true_ml.sum() - 1)
        for lesion, ratio in zip(phantom.lesions, found_ml / true_ml, strict=True):
            yield f"Tumour volume error, {lesion.curve} lesion, {when}, %", 100 * abs(ratio - 1)


def finer_voxels(seed: int) -> Scores:
    """The persistent lesion, whose volume is the hardest to keep, in voxels of half the size."""
    options = {"shape": (40, 96, 104), "spacing_mm": (1.25, 0.8, 0.8), "breasts": "left"}
    phantom = make_phantom(seed, phases=3, lesions=[LesionDesign("persistent", 13.0)], **options)
    truth, moved = compared(phantom)
    box = Selection.cuboid(phantom.grid, phantom.lesions[0].centre_lps, 28)
    true_ml = tumour_volume(truth, phantom.grid, box, SETTINGS).volume_ml
    for when, signals in moved.items():
        ratio = tumour_volume(signals, phantom.grid, box, SETTINGS).volume_ml / true_ml
        yield f"Tumour volume error, persistent lesion in finer voxels, {when}, %", 100 * abs(ratio - 1)


def kept_types(seed: int) -> Scores:
    phantom = make_phantom(seed, phases=3, noise=0)
    truth, moved = compared(phantom)
    lesions, true_types = phantom.labels > 1, curve_types(truth, SETTINGS)
    for when, signals in moved.items():
        yield (
            f"Lesion voxels that keep their type {when}, %",
            100 * (curve_types(signals, SETTINGS) == true_types)[lesions].mean(),
        )


def small_lesions(seed: int) -> Scores:
    """A still early phase and a resampled late one would fake washout; the other way round would hide it."""
    phantom = make_phantom(seed, phases=3, lesions=SMALL, motion_mm=(0, 6) if seed % 2 else (6, 0))
    correction = breastdce.correct(phantom.exam)
    if not {"still", "corrected"} < set(map(str, correction.verdicts)):
        print(f"Seed {seed} is left out of the 5 mm rows: its verdicts are", *correction.verdicts)
        return
    places = {
        lesion.curve: Selection.segment(phantom.grid, phantom.labels == lesion.label) for lesion in phantom.lesions
    }
    analysis = analyse(correction, curves_at=places)
    for lesion in phantom.lesions:
        curve = analysis.curves[lesion.curve]
        for when, each in zip(WHENS, (curve.before, curve.after), strict=True):
            yield (
                f"5 mm lesions that keep their type {when}, %",
                100 * (str(each.curve_type(analysis.timing, SETTINGS)) == lesion.curve),
            )
        listed = [region for region in analysis.regions if lesion.label in region.voxels.of(phantom.labels)]
        yield "5 mm lesions listed, %", 100 * bool(listed)
        if listed:
            yield "Of those, listed with their true type, %", 100 * (listed[0].curve_type == lesion.curve)


def no_lesion(seed: int) -> Scores:
    phantom = make_phantom(seed, phases=2, lesions=())
    yield "Regions listed where there is no lesion", len(analyse(breastdce.correct(phantom.exam)).regions)


def main(first_seed: int = 200, count: int = 10) -> None:
    scores = defaultdict(list)
    for seed in range(first_seed, first_seed + count):
        for experiment in (volumes, finer_voxels, kept_types, small_lesions, no_lesion):
            for name, score in experiment(seed):
                scores[name].append(score)
    print("| Measure | Cases | Mean | Least | Most |\n| --- | --- | --- | --- | --- |")
    for name, values in sorted(scores.items()):
        print(f"| {name} | {len(values)} | {np.mean(values):.1f} | {min(values):.1f} | {max(values):.1f} |")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
