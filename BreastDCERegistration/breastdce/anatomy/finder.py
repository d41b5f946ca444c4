"""Finding the anatomy: the skin, then the chest wall behind it, then the parts between the two."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from breastdce.anatomy.body import Body
from breastdce.anatomy.cues import Cues
from breastdce.anatomy.frame import PatientFrame
from breastdce.anatomy.region import AXILLAE, BREASTS, UNKNOWN_SIDE, Anatomy, Part
from breastdce.anatomy.sides import midlines_mm, single_side
from breastdce.anatomy.wall import Wall, find_wall
from breastdce.image.map import MAP_VOXEL_MM, Map
from breastdce.image.placement import is_placeholder
from breastdce.image.pyramid import BASE_MM, Pyramid
from breastdce.image.separable import interpolated

LEAST_PROMINENCE_MM = 8.0  # of skin with a sharp edge, across; for an area, times 30 mm
BACK_TO_FRONT = 2.0  # how much better the breasts must stand out backwards
# Behind the front of the wall in the midline: where the axilla begins at the height of the breasts' middle, and at
# the earliest higher up; where the breast ends below it; and where it ends itself.
AXILLA_MM, HIGH_AXILLA_MM, FLANK_MM, BACK_MM = 50.0, 15.0, 75.0, 125.0
AXILLA_SLOPE = 1.1  # mm forwards for each mm upwards
AXILLA_ASIDE_MM = 80.0  # from the midline

NO_AIR = "no breast stands out into the air in this image"
TURNED = "The breasts point backwards by the header, so its directions are wrong. No side is stated."
NO_SIDE = "Neither the header nor the anatomy shows for certain which breast this is, so no side is stated."


def find_anatomy(baseline: Pyramid, later: Sequence[Map] = (), laterality: str = "") -> Anatomy:
    """From the first phase, and coarse copies of some `later` ones. `laterality` is DICOM's "L", "R" or ""."""
    level = baseline.level(BASE_MM)
    is_turned = _is_back_to_front(baseline)
    frame = PatientFrame(level.grid, back_to_front=is_turned)
    values = frame.turned(level.values)
    body = Body.of(values, frame)
    if not _stands_out(body):
        tissue = body.mask | body.tissue if body.tissue.any() else ~body.tissue
        labels = frame.on_grid(tissue * np.uint8(BREASTS["right" if laterality == "R" else "left"]))
        return Anatomy(Map(level.grid, labels, nearest_neighbour=True), laterality in ("L", "R"), NO_AIR)
    cues = Cues.of(body, values, frame.turned(_brightest(baseline, later)) if later else None)
    bulk = (cues.body & (frame.y_mm < body.rest_mm[..., None] + 10)).sum((0, 2))
    candidates_mm, has_both = midlines_mm(bulk, frame)
    wall = find_wall(body, cues, candidates_mm)
    is_left, has_sides = frame.x_mm > wall.midline_mm, True
    if not has_both:
        mound = np.maximum(body.rest_mm - body.skin_mm, 0).sum(0, where=body.mask.any(2)) ** 2 + 1e-9
        middle = round(np.average(np.arange(len(mound)), weights=mound))
        from_midline_mm = float(frame.x_mm[middle] - wall.midline_mm)
        x_lps_mm = frame.lps_of((len(values) // 2, middle, 0))[0]
        side, has_sides = single_side(laterality, from_midline_mm, wall.clarity, x_lps_mm)
        is_left = np.full(len(is_left), side == "left")
    labels = _labelled(body, cues, wall, is_left)
    has_sides &= not (is_turned or is_placeholder(baseline.grid)) or (not has_both and laterality in ("L", "R"))
    return Anatomy(
        Map(level.grid, frame.on_grid(labels), nearest_neighbour=True),
        has_sides,
        nipples_lps=_nipples(labels, wall, frame, has_sides),
        notes=() if has_sides else (TURNED if is_turned else NO_SIDE,),
    )


def _stands_out(body: Body) -> bool:
    thickness_mm = [
        min(len(at) * step, 30)
        for at, step in zip((body.frame.z_mm, body.frame.x_mm), body.frame.spacing_mm, strict=False)
    ]
    return body.prominence > LEAST_PROMINENCE_MM * min(thickness_mm) / 4


def _is_back_to_front(baseline: Pyramid) -> bool:
    level = baseline.level(MAP_VOXEL_MM)
    frames = (PatientFrame(level.grid, back_to_front=turned) for turned in (False, True))
    forwards, backwards = (Body.of(frame.turned(level.values), frame) for frame in frames)
    return _stands_out(backwards) and backwards.prominence > BACK_TO_FRONT * forwards.prominence


def _brightest(baseline: Pyramid, later: Sequence[Map]) -> np.ndarray:
    first = baseline.level(MAP_VOXEL_MM)
    tissue = first.values > 0.15 * max(np.percentile(first.values, 99), 0)
    gains = [np.percentile(phase.values[tissue] / first.values[tissue], 25) for phase in later]
    brightest = np.max([phase.values / max(gain, 1e-3) for phase, gain in zip(later, gains, strict=True)], axis=0)
    return interpolated(brightest, first.grid, baseline.level(BASE_MM).grid)


def _labelled(body: Body, cues: Cues, wall: Wall, is_left: np.ndarray) -> np.ndarray:
    frame = cues.frame
    behind_mm, outer = frame.y_mm - wall.front_mm, cues.body & (wall.height_mm > 0)
    mound = np.maximum(body.rest_mm - body.skin_mm, 0).sum(1, where=body.mask.any(2)) ** 2 + 1e-9
    above_mm = (frame.z_mm - np.average(frame.z_mm, weights=mound))[:, None, None]
    begins_mm = np.where(above_mm > -10, np.maximum(AXILLA_MM - AXILLA_SLOPE * above_mm, HIGH_AXILLA_MM), np.inf)
    is_aside = np.abs(frame.x_mm - wall.midline_mm)[:, None] > AXILLA_ASIDE_MM
    is_axilla = is_aside & (behind_mm > begins_mm) & (behind_mm < BACK_MM)
    labels = np.where(wall.is_inside, np.uint8(Part.INSIDE), np.uint8(Part.CHEST_WALL)) * cues.body
    for parts, where in ((BREASTS, behind_mm < FLANK_MM), (AXILLAE, is_axilla)):
        np.copyto(
            labels, np.where(is_left, parts["left"], parts["right"]).astype(np.uint8)[:, None], where=outer & where
        )
    return labels


def _nipples(labels: np.ndarray, wall: Wall, frame: PatientFrame, has_sides: bool) -> dict[str, tuple[float, ...]]:
    """The point of the skin that is farthest forward and from the wall, with a preference for a small bump."""
    nipples = {}
    for side, part in BREASTS.items():
        breast = labels == part
        first = breast.argmax(2)[..., None]
        height_mm = np.take_along_axis(wall.height_mm, first, 2)[..., 0] * breast.any(2)
        forward_mm = (height_mm + wall.front_mm - frame.y_mm[first[..., 0]]) / 2 * breast.any(2)
        fine, broad = (ndimage.gaussian_filter(forward_mm, mm / frame.spacing_mm[:2], mode="nearest") for mm in (2, 7))
        score = np.where(fine > 0.75 * fine.max(), fine + 3 * (fine - broad), -np.inf)
        z, x = np.unravel_index(score.argmax(), score.shape)
        is_cut = first[z, x, 0] == 0 or any(
            at in (0, count - 1) for at, count in zip((z, x), score.shape, strict=True) if count > 1
        )
        if fine.max() > 20 and not is_cut:
            nipples[side if has_sides else UNKNOWN_SIDE] = tuple(
                frame.lps_of((int(z), int(x), first[z, x, 0])).round(1).tolist()
            )
    return nipples
