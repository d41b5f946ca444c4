"""The experiments of Hayton, Brady, Smith and Moore 1999."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
from drawing import Row, panels, save, show
from exams import LESION
from hayton_bias import section_8
from hayton_scenes import PHANTOM_NOISE, Scene, Subject, patient, pectoral, phantom, shift, subjects
from hayton_similarity import figure_4
from matplotlib.axes import Axes
from scipy import ndimage

from breastdce.anatomy.region import BreastRegion
from breastdce.correction import quality
from breastdce.image.grid import Grid
from breastdce.image.map import Map
from breastdce.transform.bspline import SplineField

BOTH = "(phantom; ispy1-1002)"
PLIANT = {"flatten": False, "node_spacing_mm": 4, "knot_spacing_mm": 6, "smoothness": 10}  # little holds it back


def run(out_folder: Path) -> list[Row]:
    experiments = (figure_4, section_8, figure_6, figure_7, figures_8_and_11, figure_9, figure_10)
    return [row for experiment in experiments for row in experiment(out_folder)]


def _listed(values: list[float] | np.ndarray, form: str = ".2f") -> str:
    return "; ".join(format(value, form) for value in values)


def _around(subject: Subject, label: int = 1, margin: int = 24) -> tuple[int | slice, ...]:
    """The part of the tumour's slice that holds the breast, or the tumour."""
    k = subject.tumour[0]
    (box,) = ndimage.find_objects(np.uint8(subject.labels[k] >= label))
    return (k, *(slice(max(part.start - margin, 0), part.stop + margin) for part in box))


def _subtraction(axes: Axes, scene: Scene, post: np.ndarray, title: str, box: tuple[int | slice, ...]) -> None:
    top = np.percentile((scene.subject.post - scene.pre)[scene.subject.labels == LESION], 95)
    show(axes, (post - scene.pre)[box], title, limits=(-top, top))


def _left_edge_px(values: np.ndarray, breast: np.ndarray) -> np.ndarray:
    """In each row, where the signal first rises half-way from air to skin, within 8 pixels of the breast's outline."""
    rows, start = np.arange(len(values)), breast.argmax(1) - 8
    strips = ndimage.gaussian_filter(values, 0.7)[rows[:, None], start[:, None] + np.arange(17)]
    half = (strips[:, :3].mean(1) + strips.max(1)) / 2
    first = (strips > half[:, None]).argmax(1)
    return start + first - (strips[rows, first] - half) / (strips[rows, first] - strips[rows, first - 1])


def figure_6(out: Path) -> list[Row]:
    figure, grid_of_axes = panels(2, 4, 2.4, 0.8)
    edges_px, errors_px = [], []
    for subject, axes in zip(subjects(), grid_of_axes, strict=True):
        scene = Scene(subject, shift(subject, 10))
        motion = scene.motion()
        corrected, box, breast = scene.corrected(motion), _around(subject), subject.labels > 0
        # Skin enhances, so the edge is compared with that of the post-contrast image before it was moved.
        front, *_, back = np.flatnonzero(breast[0].any(1))
        rows = slice(front + (back - front) // 5, front + (back - front) // 2)
        found, true = (_left_edge_px(values[0, rows], breast[0, rows]) for values in (corrected, subject.post))
        edges_px.append(np.abs(found - true))
        errors_px.append(np.hypot(*scene.error_px(motion))[breast].mean())

        show(axes[0], scene.pre[box], f"{subject.name}: before contrast")
        _subtraction(axes[1], scene, scene.post, "Subtraction", box)
        _subtraction(axes[2], scene, corrected, "Corrected subtraction", box)
        row, edge = rows.stop - 1, round(true[-1])
        for values, label in ((scene.pre, "pre"), (scene.post, "post"), (corrected, "corrected")):
            axes[3].plot(np.arange(-8, 22), values[0, row, edge - 8 : edge + 22], label=label)
        axes[3].set(title="Across the left edge", xlabel="pixels")
    grid_of_axes[0, 3].legend(frameon=False, fontsize=8)
    save(figure, out / "hayton-fig6.png", credit=True)
    return [
        (
            f"Fig 6, 10 mm shift: breast edge, mean over lines, pixels {BOTH}",
            "under 0.5, on one line",
            _listed([e.mean() for e in edges_px]),
        ),
        ("Fig 6: breast edge, worst line", "", _listed([e.max() for e in edges_px])),
        ("Fig 6: mean error in the breast, pixels", "", _listed(errors_px)),
    ]


def figure_7(out: Path) -> list[Row]:
    figure, grid_of_axes = panels(2, 3, 2.6, 0.85)
    sharpness, departures = [], []
    for subject, axes in zip(subjects(), grid_of_axes, strict=True):
        scene = Scene(subject, shift(subject, 2))
        box = _around(subject, LESION, 10)
        posts = {"uncorrected": scene.post, "corrected": scene.corrected(scene.motion()), "no motion": subject.post}
        surfaces = [ndimage.gaussian_filter((post - scene.pre)[box], 1) for post in posts.values()]
        tumour, top = subject.labels[box] == LESION, surfaces[-1].max()
        for flat, title, surface in zip(axes, posts, surfaces, strict=True):
            plot = figure.add_subplot(flat.get_subplotspec(), projection="3d")
            flat.remove()
            plot.plot_surface(*np.indices(surface.shape), surface, cmap="viridis", vmin=-0.3 * top, vmax=top)
            plot.set(title=f"{subject.name}: {title}", zlim=(-0.3 * top, top), xticks=[], yticks=[], zticks=[])
        sharpness.append(" to ".join(f"{each[tumour].mean() / _rms(each[~tumour]):.1f}" for each in surfaces[:2]))
        departures.append(" to ".join(f"{100 * _rms(each - surfaces[-1]) / top:.0f}" for each in surfaces[:2]))
    save(figure, out / "hayton-fig7.png", credit=True)
    return [
        (f"Fig 7, correcting 2 mm: the tumour's peak over its surround {BOTH}", "more peaked", "; ".join(sharpness)),
        ("Fig 7: distance from the surface with no motion, % of its height", "", "; ".join(departures)),
    ]


def _rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(values**2)))


def _round_trip_px(scene: Scene, forward: SplineField) -> np.ndarray:
    grid = scene.subject.grid
    region = BreastRegion({"left": Map(grid, scene.subject.labels > 0)})
    return quality.consistency(forward, scene.backward_motion(), region).error_mm.on(grid) / scene.subject.pixel_mm


def figures_8_and_11(out: Path) -> list[Row]:
    (results, result_axes), (checks, check_axes) = panels(2, 5, 2.0, 0.8), panels(2, 3, 2.8, 0.7)
    measured = []
    for subject, axes, check in zip((phantom(), patient()), result_axes, check_axes, strict=True):
        scene = Scene(subject, pectoral(subject))
        motion = scene.motion()
        corrected, box, breast = scene.corrected(motion), _around(subject), subject.labels > 0
        error_px, round_trip_px = scene.error_px(motion), _round_trip_px(scene, motion)
        size_px = np.hypot(*error_px)
        # The muscle's edge is the back of the breast, wherever it has moved by 10 mm or more. It runs along the rows.
        muscle = breast & ~np.roll(breast, -1, 1) & (np.hypot(*scene.truth_mm) > 10)
        across_px = np.abs(error_px[0][muscle])
        measured.append(
            [
                across_px.mean(),
                across_px.max(),
                size_px[subject.labels == LESION].mean(),
                size_px[breast].mean(),
                round_trip_px[breast].mean(),
                np.percentile(round_trip_px[breast], 99),
            ]
        )

        _subtraction(axes[0], scene, scene.post, f"{subject.name}: subtraction", box)
        show(axes[1], scene.pre[box], "Motion found")
        down, along = motion.on(motion.grid)[(slice(1, 3), *box)][:, ::14, ::14] / subject.pixel_mm
        rows, columns = 14 * np.indices(down.shape)
        axes[1].quiver(columns, rows, along, down, color="orange", angles="xy", scale_units="xy", scale=1)
        _subtraction(axes[2], scene, corrected, "Corrected subtraction", box)
        _, rows, columns = np.indices(breast.shape)
        quadrants = (rows < subject.tumour[1]) == (columns < subject.tumour[2])
        show(axes[3], np.where(quadrants, scene.pre, scene.post)[box], "Split")
        show(axes[4], np.where(quadrants, scene.pre, corrected)[box], "Corrected split")

        for plot, values, title in ((check[0], size_px, "true error"), (check[1], round_trip_px, "consistency error")):
            inside = np.where(breast, values, np.nan)[box]
            show(plot, inside, f"{subject.name}: {title}", limits=(0, 2), colours="viridis", bar="pixels")
        check[2].hist(np.minimum(round_trip_px[breast], 2), np.linspace(0, 2, 41))
        check[2].set(xlabel="consistency error, pixels", yticks=[])
    save(results, out / "hayton-fig8.png", credit=True)
    save(checks, out / "hayton-fig11.png", credit=True)
    claims = {
        f"Fig 8, pectoral: across the muscle's edge, mean, pixels {BOTH}": "",
        "Fig 8: across the muscle's edge, worst point of any slice": "1, in one slice",
        "Fig 8: mean error in the tumour": "back in place",
        "Fig 11: mean true error in the breast": "unknown",
        "Fig 11: mean consistency error": "",
        "Fig 11: consistency error, 99th percentile": "about 2, and 4 in one spot",
    }
    return [(*claim, _listed(values)) for claim, values in zip(claims.items(), np.transpose(measured), strict=True)]


def figure_9(out: Path) -> list[Row]:
    figure, grid_of_axes = panels(2, 5, 1.9)
    variants: dict[str, dict[str, Any]] = {
        "MI": {},
        "Cross-correlation": {"similarity": "ncc"},
        "Pliant MI": PLIANT,
        "Pliant cross-correlation": PLIANT | {"similarity": "ncc"},
    }
    table: dict[str, list[str]] = {title: [] for title in variants}
    for subject, axes in zip(subjects(), grid_of_axes, strict=True):
        scene = Scene(subject, shift(subject, 2))
        box, tumour = _around(subject, LESION, 10), subject.labels == LESION
        _subtraction(axes[0], scene, subject.post, f"{subject.name}: no motion", box)
        for plot, (title, changes) in zip(axes[1:], variants.items(), strict=True):
            motion = scene.motion(**changes)
            _subtraction(plot, scene, scene.corrected(motion), title, box)
            area_percent = 100 * (1 / motion.volume_ratio(motion.grid)[tumour].mean() - 1)
            table[title].append(f"{np.hypot(*scene.error_px(motion))[tumour].mean():.2f}, {area_percent:+.1f} %")
    save(figure, out / "hayton-fig9.png", credit=True)
    return [
        (f"Fig 9, {title}: error in the tumour in pixels, change of its area", claim, "; ".join(figures))
        for (title, figures), claim in zip(table.items(), ("shape kept", "shape distorted") * 2, strict=True)
    ]


def _turned(outline: str) -> tuple[Scene, np.ndarray, np.ndarray]:
    """A textured square or disc turned by 20 degrees, with its true and consistency errors. They are NaN outside."""
    side, turn = 160, np.deg2rad(20)
    y, x = np.indices((side, side)) - (side - 1) / 2
    inside = (np.maximum(abs(y), abs(x)) < 48 if outline == "square" else np.hypot(y, x) < 60)[None]
    texture = ndimage.gaussian_filter(np.random.default_rng(0).standard_normal(inside.shape), 3)
    image = np.float32(inside * (300 + 200 * np.tanh(texture / texture.std())))
    grid = Grid(inside.shape, np.ones(3), np.zeros(3), np.eye(3)[::-1])
    truth_mm = np.array([x * np.sin(turn) + y * np.cos(turn) - y, x * np.cos(turn) - y * np.sin(turn) - x])
    scene = Scene(Subject(outline, grid, image, image, np.uint8(inside), PHANTOM_NOISE), truth_mm)
    motion = scene.motion()
    errors_px = np.where(inside, [np.hypot(*scene.error_px(motion)), _round_trip_px(scene, motion)], np.nan)
    return scene, errors_px[0, 0], errors_px[1, 0]


def figure_10(out: Path) -> list[Row]:
    figure, grid_of_axes = panels(2, 5, 2.1, 0.85)
    rows = []
    for outline, axes in zip(("square", "disc"), grid_of_axes, strict=True):
        scene, true_map, round_trip_map = _turned(outline)
        true_px, round_trip_px = (values[np.isfinite(values)] for values in (true_map, round_trip_map))
        show(axes[0], scene.pre[0], "Image 1")
        show(axes[1], scene.post[0], "Image 2, turned by 20°")
        top = np.percentile([true_px, round_trip_px], 99.5)
        for plot, values, title in ((axes[2], true_map, "True error"), (axes[3], round_trip_map, "Consistency error")):
            show(plot, values, title, limits=(0, top), colours="viridis", bar="pixels")
        axes[4].plot(true_px[::5], round_trip_px[::5], ".", markersize=1.5)
        axes[4].axline((0, 0), slope=1, color="0.6")
        axes[4].set(xlabel="true error, pixels", ylabel="consistency error")
        figures = [true_px.mean(), round_trip_px.mean(), np.corrcoef(true_px, round_trip_px)[0, 1]]
        what = f"Fig 10, {outline} turned by 20°: mean true error; mean consistency error (pixels); their correlation"
        rows.append((what, "consistency error is the larger; weakly correlated", _listed(figures)))
    save(figure, out / "hayton-fig10.png")
    return rows
