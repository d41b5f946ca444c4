"""Hayton 1999, section 8: what bias-field compensation does to the enhancement that `correct` reports.

`section_8` uses phantoms. Run as a script, this file checks both real exams, which takes longer:

    BREASTDCE_DATA=DATA python benchmarks/papers/hayton_bias.py
"""

from __future__ import annotations

from pathlib import Path

import numpy as np
import SimpleITK as sitk
from drawing import Row, panels, save, show
from exams import LESION, real_data

import breastdce
from breastdce.exam import Exam
from breastdce.image.grid import Grid
from breastdce.image.separable import blurred
from breastdce.phantom import make_phantom
from breastdce.transform.warp import resample


def _without_and_with(exam: Exam) -> tuple[np.ndarray, np.ndarray, str]:
    """The last phase under one and the same motion, without and with compensation, and its verdict."""
    correction = breastdce.correct(exam)
    acquired, compensated = (sitk.GetArrayFromImage(phases[-1]) for phases in (exam.phases, correction.exam.phases))
    plain, _ = resample(acquired, correction.grid, correction.phases[-1].motion)
    return (
        np.float32(np.where(correction.phases[-1].valid(), plain, 0)),
        np.float32(compensated),
        str(correction.verdicts[-1]),
    )


def section_8(out: Path) -> list[Row]:
    figure, (axes,) = panels(1, 3, 3.3, 0.55)
    rows = []
    for falloff, name in ((0.6, "60 % fall-off"), (0.0, "flat coil")):
        table = []
        for fat_suppression in ("off", "on"):
            phantom = make_phantom(7, phases=2, motion_mm=10, coil_falloff=falloff, fat_suppression=fat_suppression)
            pre, still = (np.float32(sitk.GetArrayFromImage(phase)) for phase in phantom.motion_free.phases)
            breast = (phantom.labels > 0) & phantom.in_view(1)
            # A blur of 5 mm takes out the noise, which would otherwise be most of the error.
            errors = [
                100
                * blurred((post - still) * breast, phantom.grid, 5)
                / (blurred(pre * breast, phantom.grid, 5) + 1e-3)
                for post in _without_and_with(phantom.exam)[:2]
            ]
            table.append(" to ".join(f"{np.abs(error[breast]).mean():.1f}" for error in errors))
            if falloff and fat_suppression == "off":
                k = len(pre) // 2
                show(axes[0], pre[k], "Before contrast, 60 % fall-off")
                for plot, error, title in zip(axes[1:], errors, ("Not compensated", "Compensated"), strict=True):
                    inside = np.where(breast, error, np.nan)[k]
                    show(plot, inside, title, limits=(-10, 10), colours="coolwarm", bar="error, points")
        what = f"Section 8, {name}: error in enhancement, points, without and with compensation (bright; dark fat)"
        rows.append((what, "not measured", "; ".join(table)))
    save(figure, out / "hayton-bias.png")
    return rows


def real_exam(name: str) -> str:
    first, *_, last = breastdce.read_exam(real_data.study(name)).phases
    labels, pre = sitk.GetArrayFromImage(real_data.labels(name)), sitk.GetArrayFromImage(first)
    plain, compensated, verdict = _without_and_with(Exam([first, last]))
    grid = Grid.of(first)
    # Uptake only brightens, so dark signal in the subtraction is artefact.
    subtractions = (np.where(plain > 0, post - pre, 0) for post in (plain, compensated))  # 0 marks no data
    dark = [np.linalg.norm(np.minimum(blurred(values, grid, 1)[labels > 0], 0)) for values in subtractions]
    points = 100 * (compensated - plain)[labels == LESION].mean() / pre[labels == LESION].mean()
    return (
        f"{name} ({verdict}): artefact {100 * (dark[1] / dark[0] - 1):+.2f} %, lesion enhancement {points:+.1f} points"
    )


if __name__ == "__main__":
    for exam_name in ("ispy1-1002", "duke-153"):
        print(real_exam(exam_name))
