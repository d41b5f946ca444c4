"""Pairing the lesions of two aligned visits, and measuring each in its own images."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from breastdce.analysis import Selection
from breastdce.analysis.size import extent_mm
from breastdce.analysis.time_curves import LEAST_SEEN
from breastdce.analysis.tissue import side_at
from breastdce.analysis.tumour_parts import TIGHT_MM
from breastdce.visits.bridge import Way
from breastdce.visits.changes import AtVisit, Change, Status
from breastdce.visits.visit import Finding, Visit

NEAR_MM = 5.0  # the error that is published for real visits
ENGULFED = 0.3  # of a lesion with no partner of its own, lying in another's
REMNANT, LEAST_REMNANT_ML = 0.05, 0.02  # a lesion has not vanished while so much of its tumour volume is left
FORERUNNER = 0.3  # nor is one new if so much was there before
TOO_SMALL = "at the {} visit it is too small or too faint to outline"

Group = tuple[list[Finding], list[Finding]]


def paired(earlier: Visit, later: Visit, onwards: Way) -> list[Change]:
    """The earlier visit's lesions in their order, and then the new ones. A voxel counts for one lesion only."""
    changes: list[Change] = []
    for before, after in _groups(earlier, later, onwards):
        others = [each.voxels.grown(later.grid, TIGHT_MM) for each in later.findings if each not in after]
        taken = [change.later.within for change in changes if change.later.within]
        if before:
            changes.append(_followed(before, after, earlier, later, onwards, [*others, *taken, *later.analysis.omit]))
        else:
            changes.append(_appeared(after[0], earlier, later, onwards.reversed()))
    return changes


def unpaired(earlier: Visit, later: Visit, cause: str) -> list[Change]:
    """Each visit's lesions on their own."""
    withheld, none = {"comparison": cause}, AtVisit()
    return [
        Change("not compared", *_where(each, visit), *((own, none) if visit is earlier else (none, own)), withheld)
        for visit in (earlier, later)
        for each in visit.findings
        if (own := _measured([each], each.within, visit))
    ]


def _groups(earlier: Visit, later: Visit, onwards: Way) -> list[Group]:
    """A lesion may have broken into several, and several may have grown together."""
    places = [each.within if each.is_given else each.voxels for each in earlier.findings]
    carried = [onwards.carried(place) for place in places]
    groups: list[Group] = [([each], []) for each in earlier.findings]
    trees = [KDTree(later.grid.index_to_lps(each.indices())) for each in carried]
    for finding in later.findings:
        points_lps = later.grid.index_to_lps(finding.voxels.indices())[:: finding.voxels.mask.sum() // 500 + 1]
        distances_mm = [tree.query(points_lps, distance_upper_bound=NEAR_MM)[0] for tree in trees]
        scores = [np.maximum(1 - each / NEAR_MM, 0).sum() for each in distances_mm]
        if max(scores, default=0) > 0:
            groups[int(np.argmax(scores))][1].append(finding)
        else:
            groups.append(([], [finding]))
    for (before, after), place in zip(groups, carried, strict=False):
        for host, partners in groups if not after and place.mask.any() else ():
            if host and any(place.share_in(each.voxels) > ENGULFED for each in partners):
                host.append(before.pop())
                break
    return [group for group in groups if any(group)]


def _followed(
    before: list[Finding], after: list[Finding], earlier: Visit, later: Visit, onwards: Way, others: Sequence[Selection]
) -> Change:
    within, where = Selection.union([each.within for each in before]), _where(before[0], earlier)
    first = _measured(before, within, earlier)
    if cause := _unseen(before, later, onwards, "later"):
        return Change("not compared", *where, first, _measured(after, None, later), {"comparison": cause})
    if given := [each.within for each in after if each.is_given]:
        place = Selection.union(given)
    else:  # a lesion that has grown must not be cut to its old box
        grown = [each.voxels.grown(later.grid, TIGHT_MM) for each in after]
        place = Selection.union([onwards.carried(within), *grown]).without(others)
    second = _measured(after, place, later)
    second = replace(second, centre_lps=second.centre_lps or tuple(onwards.there(np.array([first.centre_lps]))[0]))
    is_gone = not after and (second.tumour_ml or 0) < max(REMNANT * (first.tumour_ml or 0), LEAST_REMNANT_ML)
    if is_gone and (cause := later.no_volume or later.analysis.no_outline):
        return Change("not compared", *where, first, second, {"comparison": f"at the later visit {cause}"})
    status: Status = "vanished" if is_gone else "paired"
    second = replace(second, diameter_mm=0.0) if is_gone else second
    return _with_causes(Change(status, *where, first, second), earlier, later)


def _appeared(finding: Finding, earlier: Visit, later: Visit, backwards: Way) -> Change:
    second, where = _measured([finding], finding.within, later), _where(finding, later)
    if cause := _unseen([finding], earlier, backwards, "earlier") or (
        (why := earlier.no_volume or earlier.analysis.no_outline) and f"at the earlier visit {why}"
    ):
        return Change("not compared", *where, AtVisit(), second, {"comparison": cause})
    known = [each.voxels.grown(earlier.grid, TIGHT_MM) for each in earlier.findings]
    first = _measured([], backwards.carried(finding.within).without([*known, *earlier.analysis.omit]), earlier)
    first = replace(first, centre_lps=tuple(backwards.there(np.array([second.centre_lps]))[0]))
    if (first.tumour_ml or 0) > max(FORERUNNER * (second.tumour_ml or 0), LEAST_REMNANT_ML):
        return _with_causes(Change("paired", *where, first, second), earlier, later)
    return Change("new", *where, replace(first, diameter_mm=0.0), second)


def _unseen(findings: Sequence[Finding], other: Visit, way: Way, when: str) -> str:
    voxels = Selection.union([each.voxels for each in findings])
    return f"the {when} visit does not show all of its place" * (
        way.share_seen(voxels, other.signals.valid) < LEAST_SEEN
    )


def _with_causes(change: Change, earlier: Visit, later: Visit) -> Change:
    withheld = {}
    for when, at, visit in (("earlier", change.earlier, earlier), ("later", change.later, later)):
        if at.tumour_ml is None:
            withheld["change in volume"] = f"at the {when} visit {visit.no_volume or 'its place has no data'}"
        if at.diameter_mm is None:
            withheld["change in diameter"] = f"its {when} size is withheld" if at.names else TOO_SMALL.format(when)
    if change.earlier.tumour_ml == 0:
        withheld["change in volume"] = "none of it passed the thresholds at the earlier visit"
    return replace(change, withheld=withheld)


def _where(finding: Finding, visit: Visit) -> tuple[str | None, str]:
    if finding.region:
        return finding.region.side, finding.region.site
    return side_at(visit.correction.breast, visit.grid.index_to_lps(finding.within.indices().mean(0))), "breast"


def _measured(findings: Sequence[Finding], within: Selection | None, visit: Visit) -> AtVisit:
    tumour = visit.tumour(within) if within and not visit.no_volume else None
    own = AtVisit(within=within, tumour_ml=None if tumour is None or tumour.is_unseen else tumour.volume_ml)
    if not findings:
        return own
    first, diameter_mm = findings[0], None
    diameters_mm = [each.region.diameter_mm for each in findings if each.region and each.region.diameter_mm]
    if len(diameters_mm) == len(findings) and not visit.analysis.kinetics_unreliable:
        diameter_mm = extent_mm([each.voxels for each in findings], diameters_mm, visit.grid)
    centre_lps = first.region.centre_lps if first.region else visit.grid.index_to_lps(first.within.indices().mean(0))
    return replace(
        own, names=tuple(each.name for each in findings), centre_lps=tuple(centre_lps), diameter_mm=diameter_mm
    )
