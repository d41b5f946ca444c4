"""From frames to volumes: stacks of like frames, their repeats, and the grid of each."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np

from breastdce.image.grid import Grid
from breastdce.image.placement import POSITION_ROUNDING_MM, square_grid
from breastdce.io.dicom.read.frames import Frame, Plane
from breastdce.io.dicom.select.repeats import Places, split_by_label, split_repeats, without_copies
from breastdce.io.found import listed
from breastdce.io.scans import alike

SAME_PLANE = 2e-3  # in direction cosines, and relative in pixel spacing
SAME_POSITION_MM = 1.5 * POSITION_ROUNDING_MM
THINNEST_SLAB = 3  # slices; the gap between two slabs is wider than this too
_NO_GRID = Grid((1, 1, 1), np.ones(3), np.zeros(3), np.eye(3))


@dataclass(frozen=True, eq=False)
class DicomVolume:
    stack: Stack
    grid: Grid
    slices: dict[int, Frame]  # by their index k in the grid, rising; truncated ones too
    flaw: str = ""  # what filling cannot mend, worded to follow "Phase 3 "

    @property
    def first(self) -> Frame:
        return next(iter(self.slices.values()))

    @property
    def sound(self) -> dict[int, Frame]:
        return {k: frame for k, frame in self.slices.items() if not frame.truncated}

    @property
    def lacking(self) -> list[int]:
        sound = self.sound
        return [k for k in range(self.grid.shape[0]) if k not in sound]

    @property
    def problem(self) -> str:
        if self.flaw or not (lacking := self.lacking):
            return self.flaw
        cause = "truncated" if all(k in self.slices for k in lacking) else "missing or unreadable"
        count = self.grid.shape[0]
        return f"has {count - len(lacking)} of its {count} slices; {cause}: {self.where(lacking)}."

    @property
    def cut_short(self) -> bool:
        """Whether it lacks a run of slices at one end, and nothing else. One slice is more likely a lost file."""
        lacking, have = [] if self.flaw else self.lacking, list(self.slices)
        return len(lacking) > 1 and (lacking[0] > have[-1] or lacking[-1] < have[0])

    def where(self, indices: list[int]) -> str:
        """Slices, with their coordinate along the patient axis that the stack follows most nearly."""
        axis = int(np.argmax(np.abs(self.grid.axes_lps[:, 0])))
        places = [f"{k + 1} (position {self.grid.index_to_lps([k, 0, 0])[axis]:.1f} mm)" for k in indices[:3]]
        return "slice " + listed(places + indices[3:], most=3)

    def within(self, other: DicomVolume) -> DicomVolume | None:
        """This volume on the longer grid of `other`, if its slices are some of those."""
        if other.flaw or self.flaw or not same_plane(self.first.plane, other.first.plane):
            return None
        index = other.grid.lps_to_index([frame.position_lps for frame in self.slices.values()])
        nearest = np.round(index[:, :1]) * [1, 0, 0]
        fits = np.abs((index - nearest) * other.grid.spacing_mm).max() <= SAME_POSITION_MM
        if not fits or nearest.min() < 0 or nearest.max() >= other.grid.shape[0]:
            return None
        slices = dict(zip(nearest[:, 0].astype(int).tolist(), self.slices.values(), strict=True))
        return replace(self, grid=other.grid, slices=slices)


@dataclass(eq=False)
class Stack:
    """The frames of one series that share their kind, echo time and plane."""

    frames: list[Frame]
    is_slab: bool = False  # one of two in its series

    @property
    def first(self) -> Frame:
        return self.frames[0]

    @cached_property
    def volumes(self) -> list[DicomVolume]:
        """In time order."""
        places = without_copies(self._places())
        repeats = split_repeats(places)
        volumes = [self._volume(frames) for frames in repeats or ()]
        if not volumes or any(volume.problem for volume in volumes) or len({v.grid.shape for v in volumes}) > 1:
            for groups in split_by_label(places):
                moved = [self._volume(frames) for frames in groups]
                if not any(volume.problem for volume in moved):
                    return moved
        if volumes:
            return volumes
        one_of_each = self._volume(list({place: frame for frame, place in places.items()}.values()))
        flaw = (
            "has several images at a position, and no index, time or numbering orders them. Export it with its times."
        )
        return [replace(one_of_each, flaw=flaw) for _ in range(max(2, len(places) // len(one_of_each.slices)))]

    def slabs(self) -> list[Stack]:
        """Itself, or the two sides of a gap that was planned, as between the breasts of a bilateral sagittal scan."""
        depths_mm = np.array([frame.position_lps for frame in self.frames]) @ self._directions[:, 0]
        ordered_mm = np.sort(depths_mm)
        ordered_mm = ordered_mm[np.diff(ordered_mm, prepend=-np.inf) > SAME_POSITION_MM]
        if len(ordered_mm) < 2 * THINNEST_SLAB:
            return [self]
        gaps_mm = np.diff(ordered_mm)
        step_mm, at = np.median(gaps_mm), int(gaps_mm.argmax())
        is_only_gap = np.count_nonzero(np.abs(gaps_mm - step_mm) > 2 * SAME_POSITION_MM) == 1
        if not is_only_gap or min(at + 1, len(gaps_mm) - at) < THINNEST_SLAB:
            return [self]
        beyond = depths_mm > ordered_mm[at] + gaps_mm[at] / 2
        sides = [list(compress(self.frames, side)) for side in (~beyond, beyond)]
        numbers = {frame.instance_number or 0 for frame in self.frames}
        none_is_lost = len(numbers) == max(numbers) - min(numbers) + 1 >= len(ordered_mm)
        is_off_step = abs(gaps_mm[at] - step_mm * round(gaps_mm[at] / step_mm)) > 2 * SAME_POSITION_MM
        is_labelled = {frame.stack_id for frame in sides[0]}.isdisjoint(frame.stack_id for frame in sides[1])
        if is_labelled or (gaps_mm[at] > THINNEST_SLAB * step_mm and (none_is_lost or is_off_step)):
            return [Stack(side, is_slab=True) for side in sides]
        return [self]

    @cached_property
    def _directions(self) -> np.ndarray:
        """Columns: the slice normal, then the directions down a column and along a row."""
        along_row, down_column = np.reshape(self.first.plane.orientation, (2, 3))
        return np.column_stack([np.cross(along_row, down_column), down_column, along_row])

    def _places(self) -> Places:
        depths_mm = np.array([frame.position_lps for frame in self.frames]) @ self._directions[:, 0]
        order = np.argsort(depths_mm, kind="stable")
        places = np.cumsum(np.diff(depths_mm[order], prepend=depths_mm[order[0]]) > SAME_POSITION_MM)
        return {self.frames[index]: place for index, place in zip(order.tolist(), places.tolist(), strict=True)}

    def _volume(self, frames: list[Frame]) -> DicomVolume:
        """Slices are placed by their positions, so a gap stays a gap."""
        plane, normal = self.first.plane, self._directions[:, 0]
        frames = sorted(frames, key=lambda frame: float(normal @ frame.position_lps))
        positions = np.array([frame.position_lps for frame in frames])
        gaps_mm = np.diff(positions @ normal)
        step_mm, indices = plane.thickness_mm, np.zeros(1)
        if gaps_mm.size:
            usual_mm = np.median(gaps_mm[gaps_mm < 1.5 * gaps_mm.min()])
            indices = np.cumsum([0, *np.round(gaps_mm / usual_mm)])
            step_mm = gaps_mm.sum() / indices[-1]
        steps_lps = self._directions * [step_mm, *plane.spacing_mm]
        grid = square_grid((int(indices[-1]) + 1, *plane.shape), steps_lps, positions[0])
        unit_directions = np.allclose(np.linalg.norm(self._directions, axis=0), 1, atol=0.01)
        if grid is None or not unit_directions or min(plane.spacing_mm) <= 0:
            flaw = "has an impossible orientation, position or pixel spacing. Export the series again."
            return DicomVolume(self, _NO_GRID, {0: frames[0]}, flaw)
        off_mm = np.abs((grid.lps_to_index(positions) - np.outer(indices, [1, 0, 0])) * grid.spacing_mm).max(axis=0)
        flaw = ""
        if off_mm[0] > max(SAME_POSITION_MM, 0.05 * step_mm) or indices[-1] > 1000 * len(frames):
            flaw = (
                f"has uneven slice steps, from {gaps_mm.min():.3g} to {gaps_mm.max():.3g} mm. Export it evenly spaced."
            )
        elif off_mm[1:].max() > max(SAME_POSITION_MM, 0.5 * min(plane.spacing_mm)):
            flaw = f"has slices that are shifted sideways by up to {off_mm[1:].max():.3g} mm. Export it without shear."
        return DicomVolume(self, grid, dict(zip(map(int, indices), frames, strict=True)), flaw)


def stacks_of(frames: Iterable[Frame]) -> list[Stack]:
    by_series: dict[object, list[Stack]] = defaultdict(list)
    for frame in frames:
        stacks = by_series[frame.series._replace(description=""), frame.kind, frame.plane.shape]
        for stack in reversed(stacks):
            if same_plane(stack.first.plane, frame.plane) and alike(
                stack.first.protocol.echo_ms, frame.protocol.echo_ms
            ):
                stack.frames.append(frame)
                break
        else:
            stacks.append(Stack([frame]))
    return [slab for stacks in by_series.values() for stack in stacks for slab in stack.slabs()]


def same_plane(first: Plane, second: Plane) -> bool:
    return first == second or (
        first.shape == second.shape
        and all(abs(a - b) <= SAME_PLANE for a, b in zip(first.orientation, second.orientation, strict=True))
        and all(abs(a - b) <= SAME_PLANE * a for a, b in zip(first.spacing_mm, second.spacing_mm, strict=True))
    )
