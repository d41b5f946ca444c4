"""Checks on the voxels of an exam that has just been read, and whether its first phase is pre-contrast."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import SimpleITK as sitk

from breastdce.errors import InputError, Message
from breastdce.exam import Exam
from breastdce.image.background import block_means
from breastdce.image.grid import Grid
from breastdce.io.found import counted, listed
from breastdce.io.outsiders import Role, misplaced_baseline, strangers
from breastdce.io.resemblance import Thumbnail, gain_between, tissue_in

SAME_SCALE = (0.88, 1.12)  # real exams with one gain give up to 1.12, since even fat enhances a little
TISSUE_PERCENTILES = np.array([50, 75, 90, 97, 99, 99.9])
LEAST_UPTAKE = 1.2  # real exams give 1.24 or more from pre-contrast, and up to 1.09 from one later phase to another


def presumed_baseline(after_contrast: bool, in_doubt: bool) -> bool | None:
    """Whether the first phase is pre-contrast, going by headers and names. None if only the voxels can tell."""
    return False if after_contrast else None if in_doubt else True


def baseline_note(number: int, has_baseline: bool) -> Message:
    if has_baseline:
        text = f"Phase {number} is taken as pre-contrast, since later phases enhance. If it is not, say so."
    else:
        text = (
            f"Phase {number} comes first but does not seem to be pre-contrast, so enhancement is not measured. "
            "Add the pre-contrast phase, or say that this is it."
        )
    return Message(text, has_baseline=not has_baseline)


def with_signal_checked(exam: Exam, numbers: Sequence[int], stated: bool | None, presumed: bool | None) -> Exam:
    """With notes on its voxels and its baseline settled: as the user `stated`, else as `presumed`, else by uptake."""
    notes, has_baseline = _check_signal(exam.phases, numbers), presumed if stated is None else stated
    if has_baseline is None:
        has_baseline = _shows_uptake(exam.phases)
        notes.append(baseline_note(numbers[0], has_baseline))
    elif has_baseline and stated is None and not _shows_uptake(exam.phases):
        text = "No later phase is much brighter than the first. If that is not pre-contrast, say so."
        notes.append(Message(text, has_baseline=False))
    return replace(exam, notes=(*exam.notes, *notes), has_baseline=has_baseline)


def doubts(phases: Sequence[sitk.Image], numbers: Sequence[int], first_is_baseline: bool) -> list[Message]:
    """What the voxels say against phases that were chosen by their names."""
    thumbnails = [Thumbnail.of(Grid.of(image), sitk.GetArrayViewFromImage(image)) for image in phases]
    if odd := [numbers[index] for index in strangers(thumbnails)]:
        text = f"Phase {listed(odd)} {Role.STRANGER}, as another scan or another patient's would. Leave it out"
        return [
            Message(f"{text}, or choose the set by its letter to keep it.", drop=",".join(map(str, odd)), series=None)
        ]
    if first_is_baseline and (index := misplaced_baseline(thumbnails)) is not None:
        text = (
            f"Phase {numbers[index]} shows less contrast agent than phase {numbers[0]}, so the names do not give the "
            "order. Name the files by their time, or say whether the first is pre-contrast."
        )
        return [Message(text, has_baseline=None)]
    return []


def on_one_scale(exam: Exam, numbers: Sequence[int]) -> Exam:
    """Philips scales each series anew. Where an anonymiser removed the factor, the voxels must give it."""
    phases, notes, factor = list(exam.phases), [], 1.0
    series = [source.series_number for source in exam.sources]
    for index in range(1, len(phases)):
        if series[index] != series[index - 1] and Grid.of(phases[0]).matches(Grid.of(phases[index])):
            gain = gain_between(_samples(phases[0]), _samples(phases[index]))
            factor = 1.0 if SAME_SCALE[0] <= gain <= SAME_SCALE[1] or not gain > 0 else 1 / gain
            notes += [f"phase {numbers[index]}'s series was multiplied by {factor:.3g}"] * (factor != 1)
        if factor != 1:
            phases[index] = sitk.Cast(phases[index], sitk.sitkFloat32) * factor
    if len(set(series)) == 1:
        return exam
    note = (
        "The series lack Philips' scale slope, so their scales were compared in the tissue that enhances least: "
        f"{', '.join(notes) or 'none was changed'}. Signal may be off by up to 12 %."
    )
    return replace(exam, phases=phases, notes=(*exam.notes, note))


def _check_signal(phases: Sequence[sitk.Image], numbers: Sequence[int]) -> list[str]:
    """Refuse a blank phase. Returns notes on voxels that are not numbers."""
    notes = []
    for number, image in zip(numbers, phases, strict=True):
        values = sitk.GetArrayViewFromImage(image)
        low, high = values.min(), values.max()
        if not (np.isfinite(low) and np.isfinite(high)):
            finite = values[np.isfinite(values)]
            low, high = (finite.min(), finite.max()) if finite.size else (0, 0)
            bad = counted(values.size - finite.size, "voxel")
            notes.append(f"Phase {number} has NaN or infinity in {bad}. They are masked.")
        if low == high:
            raise InputError(
                f"Phase {number} is blank: no two voxels differ. Export it again, or leave it out.", drop=number
            )
    return notes


def _shows_uptake(phases: Sequence[sitk.Image]) -> bool:
    """Whether a later phase is as much brighter than the first as contrast makes it.

    Several levels of brightness are compared, since fat or inflowing blood can outshine what enhances.
    """
    first = _samples(phases[0])
    percentiles = 100 - tissue_in(first).mean() * (100 - TISSUE_PERCENTILES)
    least = LEAST_UPTAKE * np.percentile(first, percentiles)
    return any(np.any(np.percentile(_samples(image), percentiles) > least) for image in phases[1:])


def _samples(image: sitk.Image) -> np.ndarray:
    return block_means(sitk.GetArrayViewFromImage(image))
