"""The experiments of Zheng 2007, on ispy1-1002."""

from __future__ import annotations

import time
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from drawing import Row, panels, save, show
from exams import LESION, ispy
from scipy import ndimage
from zheng_simulation import NMI_ALONE, OURS, Simulation, simulate

from breastdce import Settings, register
from breastdce.image.grid import Grid
from breastdce.image.pyramid import Pyramid
from breastdce.progress import Progress
from breastdce.registration.deenhance import recipe as deenhance
from breastdce.registration.deenhance.enhancement import estimate_enhancement
from breastdce.registration.pair import Registration
from breastdce.transform.bspline import SplineField
from breastdce.transform.warp import resample

SEEDS = range(10, 20)
UPTAKE = {"limits": (-0.2, 2.0), "colours": "viridis"}
METHODS = {"NMI alone": NMI_ALONE, "De-enhanced": OURS}


def run(out_folder: Path) -> list[Row]:
    cases = [simulate(seed) for seed in SEEDS]
    draw_enhancement_map(out_folder / "zheng-map.png")
    draw_tumour(cases[0], out_folder / "zheng-tumour.png")
    return [
        *simulated_errors(cases),
        convergence(cases, out_folder / "zheng-rounds.png"),
        *real_exam(out_folder / "zheng-real.png"),
    ]


def simulated_errors(cases: list[Simulation]) -> list[Row]:
    """Section 3.1, and what changes it."""

    def scores(settings: Settings, cases: list[Simulation] = cases) -> tuple[str, str]:
        figures = []
        for case in cases:
            found = case.registered(settings).motion
            errors = case.errors_px(found)[case.labels > 0]
            figures.append([errors.mean(), errors.std(), errors.max(), case.tumour_area_error_percent(found)])
        mean, deviation, largest, area = np.mean(figures, 0)
        return f"{mean:.2f}, {deviation:.2f}, {largest:.1f} (worst seed {np.max(figures, 0)[2]:.1f})", f"{area:+.1f} %"

    def with_lambdas(first: float, second: float) -> str:
        return scores(OURS.changed({"deenhance.lambda1": first, "deenhance.lambda2": second}))[0]

    (nmi_error, nmi_area), (our_error, our_area) = scores(NMI_ALONE), scores(OURS)
    started = time.perf_counter()
    cases[0].registered(OURS)
    seconds = time.perf_counter() - started
    one_px = cases[0].pixel_mm  # our lambdas are for voxels 1 mm apart
    unblurred = [simulate(seed, map_blur_mm=0) for seed in SEEDS[:3]]
    unmoved = [simulate(seed, map_blur_mm=0, amplitude_px=0) for seed in SEEDS[:3]]
    return [
        ("NMI alone: mean, deviation and maximum of the error, pixels", "0.82, 0.57, 10.8", nmi_error),
        ("De-enhanced: the same", "0.44, 0.38, 2.4", our_error),
        ("with both lambdas at 1 per pixel", "as above", with_lambdas(one_px, one_px)),
        ("with lambda2 = 0", "lambda2 is critical", with_lambdas(OURS.deenhance.lambda1, 0)),
        ("with both at 0: k-means alone", "", with_lambdas(0, 0)),
        ("with the real enhancement unblurred", "", scores(OURS, unblurred)[0]),
        ("unblurred, and no motion added", "", scores(OURS, unmoved)[0]),
        (
            "False change of the tumour's area: NMI alone, de-enhanced",
            "visible, none visible",
            f"{nmi_area}, {our_area}",
        ),
        ("Seconds for 512 x 512", "15", f"{seconds:.1f}"),
    ]


def draw_enhancement_map(path: Path) -> None:
    """Fig 1, on the real slice as acquired."""
    exam = ispy()
    pre, post = (image[:, :, exam.lesion_slice : exam.lesion_slice + 1] for image in (exam.pre, exam.post))
    before, after = (Pyramid(sitk.GetArrayFromImage(image), Grid.of(image)).level(1.0) for image in (pre, post))
    k_means, cuts = (
        estimate_enhancement(before, after.values, OURS.deenhance, Progress(), slicewise=True, sweeps=sweeps)
        for sweeps in (0, deenhance.FINAL_SWEEPS)
    )
    figure, axes = panels(2, 3, 2.4)
    images = {
        "Pre-contrast": before.values,
        "Post-contrast": after.values,
        "De-enhanced (Eq 7)": after.values / (1 + cuts.eta()),
    }
    maps = {"Enhancement (Eq 2)": cuts.observed, "After k-means": k_means.eta(), "After the graph cuts": cuts.eta()}
    for place, (title, values) in zip(axes[0], images.items(), strict=True):
        show(place, values[0], title, limits=(0, np.percentile(after.values, 99.8)))
    for place, (title, values) in zip(axes[1], maps.items(), strict=True):
        show(place, values[0], title, **UPTAKE, bar="uptake" if place is axes[1, -1] else None)
    save(figure, path, credit=True)


def convergence(cases: list[Simulation], path: Path) -> Row:
    """Fig 2."""
    settings = OURS.changed({"deenhance.tolerance_mm": 0}).deenhance

    def pyramids(case: Simulation) -> list[Pyramid]:
        return [Pyramid(values[None], case.motion.grid, slicewise=True) for values in (case.pre, case.post)]

    def difference(case: Simulation, found: SplineField) -> np.ndarray:
        """With the true uptake divided out, so that motion and noise are all that is left."""
        warped = resample(case.post[None], found.grid, found)[0][0]
        return ndimage.gaussian_filter(warped / np.maximum(1 + case.enhancement, 0.5) - case.pre, 1.5)

    histories = [[] for _ in cases]
    for case, fields in zip(cases, histories, strict=True):
        deenhance.motion_of(*pyramids(case), settings, Progress(), on_round=fields.append)
    errors = np.array(
        [
            [case.errors_px(found)[case.labels > 0].mean() for found in fields]
            for case, fields in zip(cases, histories, strict=True)
        ]
    )
    figure, axes = panels(1, 4, 2.3)
    shown = {"NMI start": 0, "Round 2": 2, f"Round {errors.shape[1] - 1}": -1}
    for place, (title, index) in zip(axes[0], shown.items(), strict=False):
        values = difference(cases[0], histories[0][index])[_around(cases[0].labels == LESION, 110)]
        show(place, values, f"Difference: {title}", limits=(-40, 40), colours="RdBu_r")
    axes[0, 3].plot(errors.T, color="tab:blue", linewidth=0.8, alpha=0.6)
    axes[0, 3].axvline(settings.rounds + 0.5, color="0.6", linestyle=":")
    axes[0, 3].set(xlabel="round (finer after the dots)", ylabel="mean error, pixels", ylim=(0, None))
    save(figure, path, credit=True)
    return (
        "Mean error after the start and each round",
        "converged after 3",
        ", ".join(f"{e:.2f}" for e in errors.mean(0)),
    )


def draw_tumour(case: Simulation, path: Path) -> None:
    """Fig 3."""
    box, grid = _around(case.labels == LESION, 64), case.motion.grid
    grey = {"limits": (0, np.percentile(case.post[box], 99.8))}
    figure, axes = panels(3, 4, 2.0)
    for place, title, values in zip(
        axes[0], ("Pre-contrast", "Simulated post-contrast"), (case.pre, case.post), strict=False
    ):
        show(place, values[box], title, **grey)
    show(axes[0, 2], case.enhancement[box], "Simulated uptake", **UPTAKE)
    for row, (name, settings) in zip(axes[1:], METHODS.items(), strict=True):
        pair = case.registered(settings)
        swelling = 100 * (case.motion.volume_ratio(grid) / pair.motion.volume_ratio(grid) - 1)[0]
        show(row[0], sitk.GetArrayFromImage(pair.corrected)[box], f"{name}: corrected", **grey)
        show(row[1], case.errors_px(pair.motion)[box], "Error", limits=(0, 3), colours="magma", bar="pixels")
        show(row[2], sitk.GetArrayFromImage(pair.enhancement_map)[box], "Estimated uptake", **UPTAKE)
        title = f"Tumour area {case.tumour_area_error_percent(pair.motion):+.1f} %"
        show(row[3], swelling[box], title, limits=(-20, 20), colours="RdBu_r", bar="false change, %")
        row[3].contour(case.labels[box] == LESION, [0.5], colors="black", linewidths=0.6)
    show(axes[0, 3], sitk.GetArrayFromImage(pair.deenhanced)[box], "De-enhanced image", **grey)
    save(figure, path, credit=True)


def real_exam(path: Path) -> list[Row]:
    """Fig 4, in 3D and with the default settings. Each method's image is de-enhanced by the map of its own result."""
    exam, ours = ispy(), Settings(method="deenhance")
    pre, post = sitk.GetArrayFromImage(exam.pre), sitk.GetArrayFromImage(exam.post)
    pairs = [register(exam.pre, exam.post, settings=chosen) for chosen in (ours.changed({"deenhance.rounds": 0}), ours)]
    deenhanced = [sitk.GetArrayFromImage(pair.deenhanced) for pair in pairs]
    differences = [ndimage.gaussian_filter(values - pre, (0, 1, 1)) for values in deenhanced]
    figure, axes = panels(2, 5, 1.9)
    box = _around(exam.labels[exam.lesion_slice] > 0, 85)
    for row, index in zip(axes, (exam.lesion_slice, exam.lesion_slice + 10), strict=True):
        images = {"Pre-contrast": pre, "Post-contrast": post, "De-enhanced": deenhanced[1]}
        for place, (title, values) in zip(row, images.items(), strict=False):
            show(place, values[index][box], title, limits=(0, np.percentile(post, 99.95)))
        for place, name, values in zip(row[3:], METHODS, differences, strict=True):
            show(place, values[index][box], f"Difference: {name}", limits=(-25, 25), colours="RdBu_r")
    save(figure, path, credit=True)

    def volume_change(pair: Registration) -> str:
        return f"{100 / pair.motion.volume_ratio(pair.motion.grid)[exam.labels == LESION].mean() - 100:+.1f} %"

    breast = (exam.labels > 0) & pairs[0].valid & pairs[1].valid
    sizes = [f"{np.sqrt(np.mean(values[breast] ** 2)):.2f}" for values in differences]

    def dark_signal(after: np.ndarray) -> float:
        """Uptake only brightens, so what goes dark in the subtraction is motion or noise."""
        return float(np.linalg.norm(np.minimum(ndimage.gaussian_filter(after - pre, (0, 1, 1))[breast], 0)))

    left = [f"{100 * dark_signal(sitk.GetArrayFromImage(pair.corrected)) / dark_signal(post):.0f} %" for pair in pairs]
    return [
        ("Real exam, RMS difference in the breast: NMI alone, de-enhanced", "generally smaller", ", ".join(sizes)),
        ("Real exam, dark signal left in the subtraction: likewise", "", ", ".join(left)),
        ("Real exam, change of the tumour's volume: likewise", "", ", ".join(map(volume_change, pairs))),
    ]


def _around(mask: np.ndarray, reach_px: int) -> tuple[slice, ...]:
    return tuple(slice(max(int(at) - reach_px, 0), int(at) + reach_px) for at in ndimage.center_of_mass(mask))
