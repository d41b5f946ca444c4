"""Corrections made by hand, so that the analysis and the report can be tested against exact answers."""

from dataclasses import replace

import numpy as np
import SimpleITK as sitk

from breastdce.anatomy.region import Anatomy, Part
from breastdce.correction.result import Consistency, Correction, PhaseResult
from breastdce.correction.verdict import BreastFigures, Verdict
from breastdce.exam import Exam
from breastdce.image.grid import Grid
from breastdce.image.map import Map
from breastdce.settings import Settings
from breastdce.transform.bspline import SplineField

AXIAL = np.eye(3)[:, ::-1]
LESION = np.s_[10:15, 20:28, 60:68]  # in the patient's left breast: 10 x 8 x 8 mm, so 0.64 ml


def grid_of(shape=(24, 48, 84), spacing_mm=(2.0, 1.0, 1.0), axes_lps=AXIAL):
    """A grid centred on the origin."""
    spacing_mm = np.array(spacing_mm, float)
    return Grid(shape, spacing_mm, -axes_lps @ ((np.array(shape) - 1) * spacing_mm / 2), axes_lps)


def block_exam(lesion=(100, 250, 200), times_s=(0, 90, 450), dtype=np.int16, **facts):
    """Tissue of signal 100 that fills the field of view, with one block that has the given signals."""
    grid, phases = grid_of(), []
    for signal in lesion:
        values = np.full(grid.shape, 100, dtype)
        values[LESION] = signal
        phases.append(grid.image(values))
    return Exam(phases, times_s, **facts)


def corrected(exam, *, original=None, missing=None, unreliable=(), shift_lps=(0, 0, 0)):
    """`exam` as the result of a correction. `missing` maps a phase to the index of its voxels that have no data."""
    grid, phases, results = Grid.of(exam.phases[0]), list(exam.phases), []
    coarse = grid.coarsened(3.0)
    is_left = coarse.index_to_lps(np.moveaxis(np.indices(coarse.shape), 0, -1))[..., 0] > 0
    consistency = Consistency(Map(coarse, np.full(coarse.shape, 0.3, np.float32)), 0.3, np.array([1, 0]), np.arange(3))
    for index, image in enumerate(phases):
        valid, motion = np.ones(grid.shape, bool), SplineField.zero(grid)
        if index in (missing or {}):
            valid[missing[index]] = False
            phases[index] = grid.image(sitk.GetArrayFromImage(image) * valid)
        verdict = Verdict("reference", "Stays fixed.")
        if index:
            motion.coefficients[:] = np.reshape(grid.axes_lps.T @ shift_lps, (3, 1, 1, 1))
            figures = (BreastFigures("left", 1.0, 2.0, 9.0, 3.0, 0.3, None),)
            verdict = Verdict("corrected", "It moved.", figures)
            if index in unreliable:
                verdict = Verdict("unreliable", "It does not match.", figures, (20.0, 0.0, 0.0))
        results.append(PhaseResult(motion, verdict, np.packbits(valid), consistency if index else None))
    labels = np.where(is_left, Part.LEFT_BREAST, Part.RIGHT_BREAST).astype(np.uint8)
    anatomy = Anatomy(Map(coarse, labels, nearest_neighbour=True))
    return Correction(original or exam, replace(exam, phases=phases), results, anatomy, Settings())
