"""From the evidence to a verdict. The limits were set on seed 0 of benchmarks/verdicts.py, with all three methods."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from breastdce.anatomy.region import AXILLAE, Anatomy, Part, stated
from breastdce.correction.quality.evidence import Evidence, gather
from breastdce.correction.quality.match import WINDOW_MM, Match
from breastdce.correction.quality.wording import corrected_reason, place_in_words
from breastdce.correction.result import Consistency
from breastdce.correction.verdict import BreastFigures, Verdict, sided
from breastdce.image.pyramid import Pyramid
from breastdce.image.separable import blurred
from breastdce.transform.protocol import Transform

STILL_MM = 0.5
STILL_REGION_MM = 0.4  # the field's mean in an enhancing region, where uptake hides the motion from `Match`
WORSE_MM = 0.1  # unless the field leaves the region so much farther off than it was
STILL_BEHIND_MM = 1.0  # the median in the chest wall and the axillae
STILL_LEAD, MOST_LEAD = 0.065, 0.1  # see `patches`

LEAST_CORRELATION = 0.9  # in the best matched quarter of a breast
FEWEST_WINDOWS, LEAST_OBSERVED = 150, 0.6  # about 50 ml; in less, the correlation must show without allowing for noise
MOST_VOLUME_CHANGE = 0.25
MOST_LOST = 0.5
SMALLEST_AXILLA_ML = 10.0
SMALL_REGION_ML = 0.2  # smaller regions are mostly bits of vessel. They are many, so one must look worse to count.


class _Limits(NamedTuple):
    """Each sign of error is divided by its limit, and the sum is the doubt. A doubt of 1 means about 2 mm of error."""

    shift_mm: float
    mismatch: float
    round_trip_mm: float

    def doubt(self, shift_mm: np.ndarray, mismatch: np.ndarray, round_trip_mm: np.ndarray | float) -> np.ndarray:
        return shift_mm / self.shift_mm + mismatch / self.mismatch + round_trip_mm / self.round_trip_mm


IN_BREAST = _Limits(1.55, 0.15, 7.0)
IN_REGION = _Limits(0.9, 0.4, 7.0)  # uptake itself looks like a mismatch, so the proven shift counts most


@dataclass(frozen=True, eq=False)
class _Fault:
    finding: str  # a sentence, with {place} in it
    where: np.ndarray  # a map that is largest at the place


def judge(
    fixed: Pyramid,
    moving: Pyramid,
    forward: Transform,
    consistency: Consistency,
    anatomy: Anatomy,
    *,
    moving_is_later: bool,
) -> Verdict:
    """Say whether a phase is still, corrected or unreliable. Both pyramids are uncorrected, on the reference grid."""
    evidence = gather(fixed, moving, forward, consistency, anatomy.breasts, moving_is_later)
    axillae = (
        gather(fixed, moving, forward, consistency, anatomy.axillae, moving_is_later) if _has_axilla(anatomy) else None
    )
    verdict = _of_breasts(evidence, may_be_still=not _has_moved_behind(forward, anatomy))
    return verdict if axillae is None else _with_axillae(verdict, axillae)


def _has_moved_behind(forward: Transform, anatomy: Anatomy) -> bool:
    grid = anatomy.labels.grid.coarsened(WINDOW_MM)
    behind = anatomy.mask([Part.CHEST_WALL, *AXILLAE.values()], grid)
    return bool(behind.any() and np.median(np.linalg.norm(forward.on(grid), axis=0)[behind]) > STILL_BEHIND_MM)


def _has_axilla(anatomy: Anatomy) -> bool:
    return any(side.values.sum() * side.grid.voxel_ml > SMALLEST_AXILLA_ML for side in anatomy.axillae.sides.values())


def _with_axillae(verdict: Verdict, evidence: Evidence) -> Verdict:
    """The coil hardly reaches the axillae, so they are reported on, but do not decide the verdict."""
    is_still = verdict.kind == "still"
    doubt = _doubt(evidence.before, 0) if is_still else _doubt(evidence.after, evidence.round_trip_mm)
    masks = {side: mask & evidence.seen for side, mask in evidence.sides.items()}
    masks = {side: mask for side, mask in masks.items() if mask.sum() * evidence.grid.voxel_ml > SMALLEST_AXILLA_ML}
    doubted = [sided(stated(side), "axilla") for side, mask in masks.items() if np.percentile(doubt[mask], 75) > 1]
    reason = verdict.reason + f" The images may not line up in the {' and the '.join(doubted)}." * bool(doubted)
    motion_mm = np.minimum(evidence.motion_mm, evidence.before.proven_shift_mm) if is_still else evidence.motion_mm
    return replace(verdict, reason=reason, axillae=_figures(replace(evidence, sides=masks), motion_mm, still=is_still))


def _of_breasts(evidence: Evidence, *, may_be_still: bool) -> Verdict:
    if may_be_still and _is_still(evidence):
        figures = _figures(evidence, np.minimum(evidence.motion_mm, evidence.before.proven_shift_mm), still=True)
        return Verdict(
            "still", f"The breast moved by less than about {STILL_MM} mm, so the phase is kept as acquired.", figures
        )
    figures = _figures(evidence, evidence.motion_mm, still=False)
    fault = next(_faults(evidence), None)
    if fault is None:
        return Verdict("corrected", corrected_reason(figures, evidence.lost.sum() / evidence.breast.sum()), figures)
    spread = blurred(fault.where, evidence.grid, 6.0) * (fault.where > 0)
    worst = np.unravel_index(spread.argmax(), spread.shape)
    x, y, z = evidence.grid.index_to_lps(worst).round(1).tolist()
    reason = fault.finding.format(place=place_in_words(worst, evidence.sides, evidence.grid))
    return Verdict("unreliable", f"{reason} Compare with the phase as acquired.", figures, (x, y, z))


def _is_still(evidence: Evidence) -> bool:
    """Whether the phases match as acquired. Motion counts only where the images bear the field out, since a field
    also follows noise."""
    before, seen = evidence.before, evidence.seen
    doubt = _doubt(before, 0)
    for side in evidence.sides.values():
        mask = side & seen
        if mask.sum() <= (1 - MOST_LOST) * (side & evidence.breast).sum():
            return False
        if not _is_alike(before, mask, evidence) or np.percentile(doubt[mask], 90) > 1:
            return False
    motion_mm = np.minimum(evidence.motion_mm, before.proven_shift_mm)
    carried_mm = np.linalg.norm([evidence.by_region(along) for along in evidence.displacement_mm], axis=0)
    carried_mm *= evidence.by_region(evidence.after.shift_mm - before.shift_mm) < WORSE_MM
    return (
        max(np.percentile(motion_mm[seen], 99), evidence.by_region(motion_mm).max(initial=0)) < STILL_MM
        and _region_doubt(evidence, before, 0).max(initial=0) <= 1
        and carried_mm[_region_weights(evidence) == 1].max(initial=0) < STILL_REGION_MM
        and evidence.worst_patch(after=False)[0] < STILL_LEAD
    )


def _is_alike(match: Match, mask: np.ndarray, evidence: Evidence) -> bool:
    """The noise is told from the best matched windows. Among a few, unrelated tissue would all pass for noise."""
    spans = np.minimum(evidence.grid.spacing_mm / WINDOW_MM, 1)[np.greater(mask.shape, 1)]
    if (
        mask.sum() * spans.prod() < FEWEST_WINDOWS ** (len(spans) / 3)
        and np.median(match.observed[mask]) < LEAST_OBSERVED
    ):
        return False
    return bool(np.percentile(match.correlation[mask], 75) >= LEAST_CORRELATION)


def _doubt(match: Match, round_trip_mm: np.ndarray | float) -> np.ndarray:
    return IN_BREAST.doubt(match.shift_mm, match.mismatch, round_trip_mm)


def _region_doubt(evidence: Evidence, match: Match, round_trip_mm: np.ndarray | float) -> np.ndarray:
    doubt = IN_REGION.doubt(match.proven_shift_mm, match.mismatch, round_trip_mm)
    return evidence.by_region(doubt) * _region_weights(evidence)


def _region_weights(evidence: Evidence) -> np.ndarray:
    volumes_ml = np.bincount(evidence.regions.ravel())[1:] * evidence.grid.voxel_ml
    return np.sqrt(np.minimum(volumes_ml / SMALL_REGION_ML, 1))


def _faults(evidence: Evidence) -> Iterator[_Fault]:
    """All that makes a phase unreliable, the gravest first."""
    after, doubt = evidence.after, _doubt(evidence.after, evidence.round_trip_mm)
    for side in evidence.sides.values():
        if (evidence.lost & side).sum() > MOST_LOST * (evidence.breast & side).sum():
            yield _Fault("Most of the breast is missing from this phase, above all {place}.", evidence.lost & side)
    sides = [side & evidence.seen for side in evidence.sides.values() if (side & evidence.seen).any()]
    for mask in sides:
        if not _is_alike(after, mask, evidence):
            yield _Fault(
                "This phase does not resemble the reference, least of all {place}. It may be very noisy, ghosted "
                "or too small to judge, have its slices out of order or come from another exam.",
                (1 + doubt) * mask,
            )
    for mask in sorted(sides, key=lambda mask: -np.percentile(doubt[mask], 90)):
        if np.percentile(doubt[mask], 90) > 1:
            doubtful = mask & (doubt > 1)
            share = f"In {doubtful.sum() / mask.sum():.0%} of {'one' if len(sides) > 1 else 'the'} breast"
            yield _Fault(f"{share} {_main_sign(evidence, doubtful)}, most of all {{place}}.", doubt * doubtful)
    if (in_regions := _region_doubt(evidence, after, evidence.round_trip_mm)).max(initial=0) > 1:
        region = evidence.regions == 1 + in_regions.argmax()
        yield _Fault(f"Around enhancing tissue {{place}}, {_main_sign(evidence, region)}.", region)
    lead, region = evidence.worst_patch(after=True)
    if lead > MOST_LEAD:
        yield _Fault("Enhancing tissue {place} has moved by itself, and the correction did not follow it.", region)
    changes = np.abs(evidence.by_region(evidence.volume_ratio) - 1)
    if (weighted := changes * _region_weights(evidence)).max(initial=0) > MOST_VOLUME_CHANGE:
        change, region = changes[weighted.argmax()], evidence.regions == 1 + weighted.argmax()
        yield _Fault(f"The correction changes the volume of enhancing tissue {{place}} by {change:.0%}.", region)
    if (folded := evidence.seen & (evidence.volume_ratio <= 0)).any():
        yield _Fault("The correction folds tissue over itself {place}.", folded)


def _main_sign(evidence: Evidence, mask: np.ndarray) -> str:
    round_trip_mm = evidence.round_trip_mm[mask].mean()
    if round_trip_mm / IN_BREAST.round_trip_mm > _doubt(evidence.after, 0)[mask].mean():
        return f"the forward and backward registrations disagree by {round_trip_mm:.1f} mm"
    return "the images still do not line up after correction"


def _figures(evidence: Evidence, motion_mm: np.ndarray, *, still: bool) -> tuple[BreastFigures, ...]:
    """A still phase is not resampled, so its artefact and its volumes stay as they were."""
    figures = []
    for side, breast in evidence.sides.items():
        if not (mask := breast & evidence.seen).any():
            continue
        before, after = (
            float(np.sqrt(np.mean(dark[mask] ** 2))) for dark in (evidence.dark_before, evidence.dark_after)
        )
        ratios = evidence.volume_ratio[mask & (evidence.regions > 0)]
        change_percent = None if not ratios.size else 0.0 if still else float(100 * (ratios.mean() - 1))
        figures.append(
            BreastFigures(
                stated(side),
                mean_motion_mm=float(motion_mm[mask].mean()),
                p99_motion_mm=float(np.percentile(motion_mm[mask], 99)),
                artefact_before=before,
                artefact_after=before if still else after,
                mean_consistency_mm=float(evidence.round_trip_mm[mask].mean()),
                enhancing_volume_change_percent=change_percent,
            )
        )
    return tuple(figures)
