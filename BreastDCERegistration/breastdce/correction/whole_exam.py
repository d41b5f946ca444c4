"""Correcting a whole exam: register each phase to the reference, judge the result, and resample once."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import SimpleITK as sitk

from breastdce._runtime import limits
from breastdce._runtime.process import MANY_VOXELS, make_room_for
from breastdce._runtime.threads import background
from breastdce.anatomy.finder import find_anatomy
from breastdce.anatomy.outline import carried, with_outline
from breastdce.anatomy.region import Anatomy
from breastdce.correction import bias, quality
from breastdce.correction.companions import brought_along
from breastdce.correction.result import Consistency, Correction, PhaseResult
from breastdce.correction.shading import estimate_bias
from breastdce.correction.verdict import Verdict
from breastdce.errors import InputError, Message, SettingsError
from breastdce.exam import Exam
from breastdce.image.map import MAP_VOXEL_MM, Map
from breastdce.image.pyramid import Pyramid
from breastdce.progress import Progress, ProgressCallback
from breastdce.registration.method import backward_motion, method_of
from breastdce.registration.pair import check_memory, chosen_settings, is_slicewise, pyramid_of, region_mask
from breastdce.registration.series import SeriesRegistration
from breastdce.registration.volume import ImageLike, Volume, as_image, valid_in_both
from breastdce.settings import Settings
from breastdce.transform.bspline import SplineField
from breastdce.transform.protocol import Transform

SECOND_OPINION_MM = 1.0  # a smaller error of the round trip cannot have decided a verdict
NO_OUTLINE = (
    "The outline of the breasts was not found: {}. All tissue was corrected, but lesions and tumour volume are not "
    "found unasked. Give the outline to get them."
)
NORMALISED = (
    "Air is far below zero, so the images were normalised. That does not hinder the correction, "
    "but enhancement can only be measured on images as they were acquired."
)


def correct(
    exam: Exam | Sequence[ImageLike] | np.ndarray,
    method: str | None = None,
    *,
    reference: int | None = None,
    settings: Settings | None = None,
    spacing: Sequence[float] | None = None,
    region: ImageLike | None = None,
    outline: ImageLike | None = None,
    progress: ProgressCallback | None = None,
    store: Any = None,
) -> Correction:
    """Bring every phase onto the reference, and say whether to trust each.

    `method`, `settings`, `spacing`, `region` and `progress` are as for `register`.

    Args:
        exam: An `Exam`, a list of images or arrays, or one array with time first.
        reference: The phase that stays fixed, instead of the one in `settings`, which is the pre-contrast one.
        outline: A mask of the breasts on the reference phase, or a corrected maps/anatomy.nii.gz, instead of the
            outline that would be found. Like `region`, it may be on any grid.
        store: Takes `store[index] = image` and becomes the result's phases. One that writes to disk saves memory.
    """
    settings, report = chosen_settings(settings, method), Progress(progress)
    settings = settings if reference is None else replace(settings, reference=reference)
    exam = _checked(exam, spacing, settings)
    count, first = len(exam.phases), settings.reference
    check_memory(exam.phases, kept=store is None)
    store = [None] * count if store is None else store
    is_large = exam.phases[first].GetNumberOfPixels() > MANY_VOXELS
    report(0, "Preparing the reference")
    with background() as start:
        split = 0.05 + 0.95 * (count - 1) / (count - 1 + len(exam.companions))
        corrector = _Corrector(exam, settings, region, outline, start)
        results, resampling = {}, dict[int, Future[tuple[sitk.Image, PhaseResult]]]()
        store[first], results[first] = corrector.reference()

        def collect() -> None:
            for index in list(resampling):
                store[index], results[index] = resampling.pop(index).result()

        for outwards in (range(first + 1, count), range(first - 1, -1, -1)):
            series = SeriesRegistration(corrector.steering, settings)
            for index in outwards:
                done = len(results) + len(resampling) - 1
                if is_large:  # else a phase is resampled while the next is registered
                    collect()
                part = report.part(0.05, split).part(done / (count - 1), (done + 1) / (count - 1), f"Phase {index}")
                resample = corrector.phase(exam, index, series, part)
                collect()
                resampling[index] = start(resample)
        collect()
        phases, anatomy = [results[index] for index in range(count)], corrector.anatomy
        edges, along = np.linspace(split, 1, len(exam.companions) + 1).tolist(), []
        for companion, span in zip(exam.companions, pairwise(edges), strict=True):
            part = report.part(*span, companion.contrasts[0].name)
            along.append(brought_along(companion, corrector.steering, anatomy, phases, part))
    report(1, "Done")
    unfound = [Message(NO_OUTLINE.format(anatomy.problem), outline=None)] * bool(anatomy.problem)
    exam = replace(exam, notes=(*exam.notes, *unfound, *anatomy.notes))
    corrected = replace(exam, phases=store, companions=tuple(companion for companion, _ in along))
    return Correction(exam, corrected, phases, anatomy, settings, tuple(result for _, result in along))


class _Corrector:
    """The reference phase, prepared once for all the others."""

    def __init__(
        self,
        exam: Exam,
        settings: Settings,
        region: ImageLike | None,
        outline: ImageLike | None,
        start: Callable[..., Future[Anatomy]],
    ) -> None:
        """`start` runs a job in the background."""
        fixed, other = (
            _volume(exam, settings.reference),
            _volume(exam, 0 if settings.reference else len(exam.phases) - 1),
        )
        self._blank, self._settings = fixed.blank_shared_with(other), settings
        compensating = settings.bias_compensation and not fixed.air  # shading multiplies signal, not shifted values
        self._fixed = fixed = fixed.without(self._blank)
        self._slicewise = is_slicewise(fixed, settings)
        self._whole = pyramid_of(fixed, self._slicewise)
        mask = region_mask(region, fixed)
        self.steering = self._whole if mask is None else pyramid_of(fixed, self._slicewise, mask)
        self._prepared: dict[int, Pyramid] = {}  # those that the anatomy needed, until their phase's turn
        self._anatomy = self._anatomy_of(exam, start)
        if outline is not None:
            outlined = with_outline(self.anatomy, outline, fixed.grid)
            self._anatomy = lambda: outlined
        self.steering.provide(find_anatomy, self._anatomy)
        self._bias = estimate_bias(self._whole, self.anatomy.breasts) if compensating else None

    @property
    def anatomy(self) -> Anatomy:
        """The first registration gets under way while it is being found."""
        return self._anatomy()

    def _anatomy_of(self, exam: Exam, start: Callable[..., Future[Anatomy]]) -> Callable[[], Anatomy]:
        """It is always found in the first phase, so that the choice of reference does not change it."""
        last = len(exam.phases) - 1
        later = [self._pyramid(exam, index).level(MAP_VOXEL_MM) for index in sorted({1, (last + 1) // 2, last})]
        baseline = self._pyramid(exam, 0)
        baseline.level(MAP_VOXEL_MM)  # now, or both threads would make it
        finding = start(find_anatomy, baseline, [Map(each.grid, each.values) for each in later], exam.laterality)
        if baseline is self._whole:
            return finding.result
        baseline.provide(find_anatomy, finding.result)
        anatomy = carried(finding.result(), backward_motion(baseline, self._whole, self._settings, Progress()))
        return lambda: anatomy

    def _pyramid(self, exam: Exam, index: int) -> Pyramid:
        if index == self._settings.reference:
            return self._whole
        if index not in self._prepared:
            placed = _volume(exam, index).without(self._blank).onto(self._fixed.grid, f"Phase {index}")
            self._prepared[index] = pyramid_of(placed, self._slicewise)
        return self._prepared[index]

    def reference(self) -> tuple[sitk.Image, PhaseResult]:
        fixed = self._fixed
        verdict = Verdict("reference", "The other phases are aligned to this one.")
        return fixed.image(fixed.valid), PhaseResult(SplineField.zero(fixed.grid), verdict, self._packed(fixed.valid))

    def phase(
        self, exam: Exam, index: int, series: SeriesRegistration, progress: Progress
    ) -> Callable[[], tuple[sitk.Image, PhaseResult]]:
        """Register and judge a phase, and return the job that resamples it."""
        fixed, whole, is_later = self._fixed, self._whole, index > self._settings.reference
        acquired, moving = _volume(exam, index).without(self._blank), self._pyramid(exam, index)
        del self._prepared[index]
        # A phase is not given up on merely because its neighbour's motion was a poor start.
        for afresh in (False, True) if series.has_start else (True,):
            forward, backward = series.register(
                moving, progress.part(0.8 if afresh and series.has_start else 0, 0.8), afresh=afresh
            )
            consistency, verdict = self._judged(moving, forward.motion, backward, is_later)
            if verdict.kind == "unreliable" and afresh and consistency.error_mm.values.max() > SECOND_OPINION_MM:
                # The backward registration is coarse, and may itself be what is wrong.
                backward = method_of(self._settings)(
                    moving, self.steering, self._settings, progress.part(0.8, 0.8)
                ).motion
                consistency, verdict = self._judged(moving, forward.motion, backward, is_later)
            if verdict.kind != "unreliable":
                series.go_on_from(forward.motion, backward)
                break
        progress(0.85, "resampling")
        motion, gain = forward.motion, None
        if verdict.kind == "still":
            motion = SplineField.zero(fixed.grid)
        elif self._bias is not None:
            gain = bias.compensation(self._bias, self.anatomy.breasts, motion, whole, moving, moving_is_later=is_later)

        def resample() -> tuple[sitk.Image, PhaseResult]:
            make_room_for(fixed.grid.voxel_count)
            moved = acquired.moved(motion, gain)
            valid = valid_in_both(moved.valid, fixed.valid)
            # A gap must not look like uptake in a subtraction: it is dark in later phases, and not in the baseline.
            image = moved.image(valid, sitk.GetArrayFromImage(self.reference()[0]) if index == 0 else None)
            return image, PhaseResult(motion, verdict, self._packed(valid), consistency, forward.enhancement)

        return resample

    def _judged(
        self, moving: Pyramid, forward: Transform, backward: Transform, is_later: bool
    ) -> tuple[Consistency, Verdict]:
        consistency = quality.consistency(forward, backward, self.anatomy.breasts)
        return consistency, quality.judge(
            self._whole, moving, forward, consistency, self.anatomy, moving_is_later=is_later
        )

    def _packed(self, valid: np.ndarray | None) -> np.ndarray:
        return np.packbits(np.ones(self._fixed.grid.shape, bool) if valid is None else valid)


def check_phases(exam: Exam, settings: Settings) -> None:
    count = len(exam.phases)
    limits.check_phase_count(count)
    if settings.reference >= count:
        raise SettingsError(f"The reference cannot be phase {settings.reference}: the phases are 0 to {count - 1}.")
    if exam.times_s is not None and len(exam.times_s) != count:
        raise InputError(f"The exam has {count} phases but {len(exam.times_s)} times. Give one time for each phase.")


def _checked(
    given: Exam | Sequence[ImageLike] | np.ndarray, spacing: Sequence[float] | None, settings: Settings
) -> Exam:
    """The exam, refused now rather than after minutes of work if any phase is unusable."""
    if not isinstance(given, Exam | list | tuple | np.ndarray):
        raise InputError(f"Cannot correct a {type(given).__name__}. Give the exam that `read_exam` returns.")
    exam = given if isinstance(given, Exam) else Exam(list(given))
    check_phases(exam, settings)
    exam = replace(exam, phases=[as_image(phase, spacing, f"Phase {n}") for n, phase in enumerate(exam.phases)])
    shifts = [_volume(exam, index).air for index in range(len(exam.phases))]
    return replace(exam, has_baseline=False, notes=(*exam.notes, NORMALISED)) if any(shifts) else exam


def _volume(exam: Exam, index: int) -> Volume:
    return Volume.of(exam.phases[index], f"Phase {index}")
