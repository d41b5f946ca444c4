"""Which breast is which. The sign of x does not say, since the table can put either breast at the isocentre."""

import numpy as np

from breastdce.anatomy.frame import PatientFrame

VALLEY = 0.15  # of the bulk of the larger breast
NARROWEST_PAIR_MM = 170.0  # in a narrower field, a second breast is believed only behind a deep valley
WIDEST_ONE_SIDE_MM = 235.0  # a body that is wider than this in the image has both sides in it
CLEAR_OFFSET_MM, CLEAR_EDGE = 60.0, 0.55  # of the chest's axis from the breast; and of the wall that shows it
SLIGHT_OFFSET_MM = 20.0
OFF_CENTRE_MM = 40.0  # of a breast, in the scanner


def midlines_mm(bulk: np.ndarray, frame: PatientFrame) -> tuple[np.ndarray, bool]:
    """Where the midline may lie, from the bulk of breast at each x; and whether it is then in view."""
    lower_peak = np.minimum(np.maximum.accumulate(bulk), np.maximum.accumulate(bulk[::-1])[::-1])
    valley, occupied_mm = lower_peak - bulk, frame.x_mm[bulk > 0] if bulk.any() else frame.x_mm
    has_room = np.ptp(occupied_mm) > NARROWEST_PAIR_MM or valley.max() > 0.5 * bulk.max()
    if has_room and valley.max() > VALLEY * bulk.max():
        floor_mm = frame.x_mm[valley >= 0.9 * valley.max()]
        return floor_mm[[0, -1]].mean(keepdims=True), True
    middle_mm = occupied_mm[[0, -1]].mean()
    if np.ptp(occupied_mm) > WIDEST_ONE_SIDE_MM:  # as after a mastectomy
        return middle_mm + np.arange(-60, 61, 10), True
    return middle_mm + (np.arange(-130, 131, 10) if np.ptp(frame.x_mm) > 32 else np.zeros(1)), False


def single_side(laterality: str, from_midline_mm: float, clarity: float, x_lps_mm: float) -> tuple[str, bool]:
    """The side of a single breast, and whether it is known.

    The wall falls away to the side, which puts the chest's axis to one side of the breast. The position in the scanner
    can only back that up, or contradict it, as it does when a file was mirrored.
    """
    by_anatomy = "left" if from_midline_mm > 0 else "right"
    is_clear = abs(from_midline_mm) >= CLEAR_OFFSET_MM and clarity >= CLEAR_EDGE
    by_position = "" if abs(x_lps_mm) < OFF_CENTRE_MM else "left" if x_lps_mm > 0 else "right"
    if by_header := {"L": "left", "R": "right"}.get(laterality):
        return by_header, not (is_clear and by_anatomy == by_position != by_header)
    if not by_position:
        return by_anatomy, is_clear
    return by_position, by_anatomy == by_position and abs(from_midline_mm) >= SLIGHT_OFFSET_MM
