"""The guard that keeps a field from folding tissue over itself."""

import numpy as np
from scipy import ndimage

from breastdce.image.separable import along_axes, transposed
from breastdce.transform.bspline import SplineField

LEAST_VOLUME_RATIO = 0.15  # far below real compression, and far enough above 0 to hold between the probes
PROBES_PER_KNOT = 3
LOCAL_ROUNDS = 25


def unfolded(field: SplineField) -> SplineField:
    """The field itself if it folds nowhere; otherwise the field smoothed around each fold until none is left."""
    probes = field.grid.coarsened([0 if axis.slicewise else axis.knot_mm / PROBES_PER_KNOT for axis in field.axes])
    knots_mm = [axis.knots_mm for axis in field.axes]
    smoothing = field.averaging(knots_mm, knots_mm, np.array([axis.knot_mm for axis in field.axes]))
    rounds = 0
    while (pinched := field.volume_ratio(probes) < LEAST_VOLUME_RATIO).any():
        coefficients = field.coefficients
        if rounds < LOCAL_ROUNDS:
            near = along_axes(pinched, transposed(field.bases(probes.positions_mm))) > 0.01
            reach = [1 if axis.slicewise else 1 + 2 * (rounds // 5) for axis in field.axes]
            share = np.float32(0.5) * ndimage.maximum_filter(near, reach)
            coefficients = coefficients + share * (along_axes(coefficients, smoothing) - coefficients)
        else:  # a small enough field cannot fold, so this ends
            coefficients = np.float32(0.8) * coefficients
        field, rounds = field.with_coefficients(coefficients), rounds + 1
    return field
