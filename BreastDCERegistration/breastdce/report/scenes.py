"""Choosing what the pictures of an exam show: which slice, which part of it, and at which window."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from breastdce import views
from breastdce.analysis import Analysis, Compared, Region, curve_types
from breastdce.analysis.phases import WHENS, PhaseReader, When, values_of
from breastdce.analysis.tissue import side_at
from breastdce.anatomy.region import Part, stated
from breastdce.correction.result import Correction
from breastdce.image.grid import Grid
from breastdce.image.neighbours import nearest
from breastdce.image.selection import Box, widened
from breastdce.report.pictures import Picture

BELOW_ZERO = 0.5  # of a subtraction's window, against the part above zero, so that the dark rims of motion show
ARROWS_ACROSS = 24
ARROW_SCALES = (1, 2, 3, 5)
CLOSE_UP_MM = 50.0


@dataclass(frozen=True)
class MotionPictures:
    arrows: Picture
    scale: int  # how many times their true length the arrows are drawn
    across_mm: float  # the largest motion through the slice, which arrows cannot show
    consistency: Picture


class Scenes:
    """The pictures of one exam. Before and after always share a window, and so do the slices of all phases."""

    def __init__(self, correction: Correction, phases: PhaseReader) -> None:
        self._correction, self._phases, self._breast = correction, phases, phases.breast
        self.view = views.acquired_view(correction.grid)
        self._axis = views.Hanging.of(correction.grid, self.view).axes[0]
        self._bright = self._breast.bright(phases.get(0, "after")[0]) or 1.0
        self._top, self._sides = self._bright, list(correction.breast.sides)

    def projections(self, index: int) -> dict[str, Compared[Picture]]:
        """Subtraction MIPs from two directions, by their titles. They set the window of the pictures that follow."""
        second: views.View = "axial" if self.view != "axial" else "coronal" if len(self._sides) > 1 else "sagittal"
        wanted = [self.view] if 1 in self._correction.grid.shape else [self.view, second]
        flats = {w: self._phases.projections(self._phases.signals([0, index], w), wanted) for w in WHENS}
        acquired = [flat.values for (view, _), flat in flats["after"].items() if view == self.view]
        self._top = max(*(float(np.percentile(values, 99.8)) for values in acquired), self._bright)

        def picture(view: views.View, side: str, when: When) -> Picture:
            flat = flats[when][view, side]
            drawn = Picture.of(flat.values, flat.grid, view, (0, self._top), flat.no_data)
            drawn.side = side or stated(self._sides[0]) or "" if view == "sagittal" else ""
            drawn.unreliable = when == "after" and self._is_unreliable(0, index)
            return drawn

        return {
            ", ".join(filter(None, key)): Compared(*(picture(*key, when) for when in WHENS)) for key in flats["after"]
        }

    def outlines(self, through_lps: ArrayLike | None) -> dict[views.View, Picture]:
        """The anatomy over the first phase, in each plane through a point, or else through the larger breast."""
        grid, anatomy, pictures = self._correction.grid, self._correction.anatomy, {}
        if through_lps is None:
            larger = max(anatomy.breasts.sides.values(), key=lambda side: side.values.sum())
            through_lps = larger.grid.index_to_lps(np.argwhere(larger.values).mean(0))
        for view in views.telling_views(grid)[:1] + [v for v in views.telling_views(grid)[1:] if v != "coronal"]:
            axis, box = views.Hanging.of(grid, view).axes[0], [slice(0, count) for count in grid.shape]
            at = int(np.clip(round(grid.lps_to_index(through_lps)[axis]), 0, grid.shape[axis] - 1))
            box[axis] = slice(at, at + 1)
            plane, values = grid.cropped(tuple(box)), self._phases.get(0, "after")[0][tuple(box)]
            pictures[view] = Picture.of(values, plane, view, (0, 1.3 * self._bright))
            pictures[view].add_parts(nearest(anatomy.labels.values, anatomy.labels.grid, plane))
        return pictures

    def slice_through(self, point_lps: ArrayLike) -> Box:
        """The breast's box, cut down to the slice nearest to a point."""
        return self._slice(self._breast.box, round(self._correction.grid.lps_to_index(point_lps)[self._axis]))

    def most_disturbed_slice(self, index: int) -> Box:
        """Where the uncorrected subtraction is darkest. Contrast only brightens, so that is the work of motion."""
        box, pair = self._breast.box, self._phases.signals([0, index], "before")
        sample = tuple(slice(None, None, 1 if axis == self._axis else 3) for axis in range(3))
        valid = self._breast.projected_box[sample] & (True if pair.valid is None else pair.valid[box][sample])
        dark = np.minimum(views.subtraction(pair.pre[box][sample], pair.early[box][sample], valid), 0)
        scores = np.square(dark, dtype=np.float32).sum(tuple(axis for axis in range(3) if axis != self._axis))
        return self._slice(box, box[self._axis].start + int(scores.argmax() if scores.any() else len(scores) // 2))

    def position(self, box: Box) -> str:
        """Where a slice lies, as scanners print it."""
        return lettered(self._middle_lps(box))[int(np.abs(views.SCREENS_LPS[self.view][0]).argmax())]

    def subtractions(self, index: int, box: Box, window: tuple[float, float] | None = None) -> Compared[Picture]:
        grid, top = self._correction.grid.cropped(box), (self._bright + self._top) / 2
        shown = window or (-BELOW_ZERO * top, top)

        def picture(when: When) -> Picture:
            pair = self._phases.signals([0, index], when, box=box)
            no_data = None if pair.valid is None else ~pair.valid & self._tissue(pair.pre, grid)
            drawn = self._drawn(views.subtraction(pair.pre, pair.early, pair.valid), box, shown, no_data)
            drawn.unreliable = when == "after" and self._is_unreliable(0, index)
            return drawn

        return Compared(*map(picture, WHENS))

    def motion(self, index: int, box: Box) -> MotionPictures:
        """Arrows that point the way the tissue moved, and the consistency map, over the pre-contrast image."""
        whole, result = self._correction.grid, self._correction.phases[index]
        grid = whole.cropped(box)
        arrows = self._drawn(self._phases.get(0, "after")[0][box], box, (0, 1.7 * self._bright))
        arrows.unreliable = self._is_unreliable(index)
        heat = replace(arrows, labels=[])
        if result.consistency:
            heat.add_heat(result.consistency.error_mm.on(grid), self._breast.mask(grid))
        gap_mm = max(arrows.size_mm) / ARROWS_ACROSS
        steps = np.maximum(np.round(gap_mm / grid.spacing_mm), 1).astype(int).tolist()
        lattice = grid.cropped(tuple(slice(None, None, step) for step in steps))
        inside = self._breast.mask(lattice)
        vectors_mm = result.motion.on(lattice)[:, inside]
        across_mm = float(np.abs(vectors_mm[self._axis]).max(initial=0))
        vectors_mm[self._axis] = 0
        longest_mm = float(np.linalg.norm(vectors_mm, axis=0).max(initial=0))
        scale = max(each for each in ARROW_SCALES if each == 1 or each * longest_mm <= 1.3 * gap_mm)
        tails_lps = lattice.index_to_lps(np.argwhere(inside))
        arrows.add_arrows(tails_lps, tails_lps + scale * vectors_mm.T @ whole.axes_lps.T)
        return MotionPictures(arrows, scale, across_mm, heat)

    def close_ups(self, region: Region, analysis: Analysis) -> tuple[Compared[Picture], Picture]:
        """The early subtraction around a region, and its curve types over the early phase."""
        whole, voxels, timing, box = self._correction.grid, region.voxels, analysis.timing, self._around(region)
        signals = self._phases.kinetic(analysis.protocol, timing.phases, "after", analysis.noise, box)
        types = None if timing.late is None else curve_types(signals, analysis.settings)
        if types is not None:
            types *= ~self._correction.anatomy.mask([Part.INSIDE], whole.cropped(box))
        no_data = None if signals.valid is None else ~signals.valid
        pre, early = (voxels.of(self._phases.get(index, "after")[0]).astype(float) for index in timing.phases[:2])
        typed = self._drawn(
            signals.early,
            box,
            (0, 1.2 * np.percentile(early, 98) / analysis.protocol.gain(timing.phases[1])),
            no_data,
            types,
        )
        typed.add_outline(voxels.on(box))
        typed.unreliable = analysis.kinetics_unreliable
        return self.subtractions(
            timing.phases[1], box, (0, 1.2 * max(np.percentile(early - pre, 98), analysis.noise))
        ), typed

    def other_images(self, regions: Sequence[Region]) -> dict[Region, dict[str, Picture]]:
        """T2, ADC and the like around each region, by their names."""
        pictures: dict[Region, dict[str, Picture]] = {region: {} for region in regions}
        for contrast, result in self._correction.contrasts() if regions else ():
            values, valid = values_of(self._correction.also(contrast.name)), result.valid()
            for region, box in ((region, self._around(region)) for region in regions):
                if region.voxels.of(valid).any() and valid[box].any():
                    top = float(np.percentile(values[box][valid[box]], 99.5)) or 1.0
                    pictures[region][contrast.name] = picture = self._drawn(values[box], box, (0, top), ~valid[box])
                    picture.add_outline(region.voxels.on(box))
                    picture.unreliable = result.verdict.kind == "unreliable"
        return pictures

    def _around(self, region: Region) -> Box:
        whole, sides_mm = self._correction.grid, self._correction.grid.spacing_mm * region.voxels.mask.shape
        width_mm = max(CLOSE_UP_MM, np.delete(sides_mm, self._axis).max() + CLOSE_UP_MM / 4)
        around = widened(region.voxels.box, np.maximum(width_mm - sides_mm, 0) / 2 / whole.spacing_mm, whole.shape)
        return self._slice(around, round(whole.lps_to_index(region.centre_lps)[self._axis]))

    def _drawn(
        self,
        values: np.ndarray,
        box: Box,
        window: tuple[float, float],
        no_data: np.ndarray | None = None,
        types: np.ndarray | None = None,
    ) -> Picture:
        picture = Picture.of(values, self._correction.grid.cropped(box), self.view, window, no_data, types)
        if self.view == "sagittal":
            picture.side = side_at(self._correction.breast, self._middle_lps(box)) or ""
        return picture

    def _middle_lps(self, box: Box) -> np.ndarray:
        return self._correction.grid.index_to_lps([(part.start + part.stop - 1) / 2 for part in box])

    def _slice(self, box: Box, at: int) -> Box:
        at = min(max(at, box[self._axis].start), box[self._axis].stop - 1)
        return tuple(slice(at, at + 1) if axis == self._axis else part for axis, part in enumerate(box))

    def _tissue(self, pre: np.ndarray, grid: Grid) -> np.ndarray:
        """Air that left the field of view is not worth marking."""
        return self._breast.projected(grid) | (pre > 0.15 * self._bright)

    def _is_unreliable(self, *indices: int) -> bool:
        return any(self._correction.phases[index].verdict.kind == "unreliable" for index in indices)


def lettered(point_lps: ArrayLike) -> list[str]:
    """Coordinates with letters in place of signs, such as R 92, A 108 and I 43."""
    letters = zip(np.asarray(point_lps).tolist(), "LPS", "RAI", strict=True)
    return [f"{plus if at >= 0 else minus}\N{NO-BREAK SPACE}{abs(at):.0f}" for at, plus, minus in letters]
