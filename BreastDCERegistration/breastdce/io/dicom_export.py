"""A correction as DICOM series that belong to the source study."""

from __future__ import annotations

import math
import re
import shutil
import uuid
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from breastdce import __version__, views
from breastdce._runtime.paths import PathLike, Paths
from breastdce.analysis import Analysis, projected_parts
from breastdce.correction.result import Correction
from breastdce.errors import OutputError
from breastdce.exam import SourceSlice
from breastdce.io.dicom.read.kinds import OUR_PREFIX
from breastdce.io.dicom.write.derived import (
    PROJECTION,
    RESAMPLING,
    SUBTRACTION,
    DerivedSeries,
    DerivedVolume,
    ascii_text,
    uids_from,
    write_series,
)
from breastdce.io.dicom.write.filing import filed_sources
from breastdce.io.dicom_findings import FindingsWriter, WrittenSeries
from breastdce.progress import Progress, ProgressCallback

LOWEST_SERIES_NUMBER = 5000
ENOUGH_LEVELS = 1000  # fractional values are scaled up until the brightest has this many
WINDOW_PERCENTILE = 99.9
_STATES = {"reference": "reference", "still": "no motion", "corrected": "corrected", "unreliable": ""}


def write_dicom(
    correction: Correction,
    folder: PathLike,
    *,
    include_unreliable: bool = False,
    study: Paths | None = None,
    analysis: Analysis | None = None,
    seed: str = "",
    progress: ProgressCallback | None = None,
) -> list[WrittenSeries]:
    """Write the phases of a `correction`, subtractions and projections, each series in a new folder inside `folder`.

    An unreliable phase is left out unless `include_unreliable`, and then marked in its series. `study` names the
    DICOM study that other input was converted from. The series appear only when all are complete, and nothing
    that is in `folder` is replaced. An `analysis` adds the overlay, the lesions, their figures and the report. UIDs
    are new, unless a `seed` makes them repeat. `progress` is as for `register`.
    """
    report, folder = Progress(progress, label="Writing DICOM"), Path(folder)
    report(0)
    export = _Export(correction, study, include_unreliable)
    written, uids = [], uids_from(seed)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        taken = [int(found[1]) for entry in folder.iterdir() if (found := re.match(r"(\d{1,9})_", entry.name))]
        staging = folder / f".incomplete-{uuid.uuid4().hex[:8]}"
        staging.mkdir()  # what is made in a temporary folder stays its owner's alone on Windows
        try:
            for series, volumes in export.series(max([export.last_number, *taken]), report):
                words = re.findall(r"\b(?:ph\d+|SUB|MIP \w+|UNRELIABLE)\b", series.description.split(":")[0])
                name = "_".join([str(series.number), *words]).replace(" ", "_")
                count = write_series(series, volumes, staging / name, uids)
                written.append(WrittenSeries(folder / name, series.description, series.number, count))
            images = staging / written[0].folder.name
            read = FindingsWriter(correction, export.header, written[-1].series_number, staging, uids)
            read.write(analysis, sorted(images.iterdir()), include_unreliable)
            written += [replace(each, folder=folder / each.folder.name) for each in read.written]
            report(1)
            for each in written:
                (staging / each.folder.name).rename(each.folder)
        finally:
            shutil.rmtree(staging, ignore_errors=True)
    except OSError as error:
        raise OutputError(f"Cannot write DICOM to {folder}: {error.strerror}. Choose another folder.") from error
    return written


@dataclass(frozen=True)
class _Scale:
    """Stored value = signal x `factor`, for every image of a kind. Classic MR has no rescale that viewers honour."""

    factor: float
    dtype: type[np.integer]
    window: tuple[float, float]

    @classmethod
    def fitting(cls, low: float, high: float, bright: float, factor: float) -> _Scale:
        """With `factor`, or a tenth of it as often as it takes to fit in 16 bits."""
        dtype = np.int16 if low * factor <= -0.5 else np.uint16
        while high * factor > np.iinfo(dtype).max or low * factor < np.iinfo(dtype).min - 0.5:
            factor /= 10
        return cls(factor, dtype, (0, round(bright * factor)))

    def stored(self, values: np.ndarray) -> np.ndarray:
        if self.factor != 1:
            values = values * np.float32(self.factor)
        if values.dtype.kind == "f":
            values = np.clip(np.rint(values), np.iinfo(self.dtype).min, np.iinfo(self.dtype).max)
        return values.astype(self.dtype, copy=False)

    def __str__(self) -> str:
        return "" if self.factor == 1 else f"x{self.factor:g}"


class _Export:
    def __init__(self, correction: Correction, study: Paths | None, include_unreliable: bool) -> None:
        self._correction, self._grid = correction, correction.grid
        self._sources = filed_sources(correction.original, study, correction.settings.reference)
        self.header = self._sources[correction.settings.reference].header
        self.last_number = max(source.last_series_number for source in self._sources)
        self._unreliable = {index for index, verdict in enumerate(correction.verdicts) if verdict.kind == "unreliable"}
        self.phases = [n for n in range(len(correction.phases)) if include_unreliable or n not in self._unreliable]
        self._subtracted = self.phases[1:] if 0 in self.phases and correction.original.has_baseline else []
        self._baseline = correction.exam.phases[0]

    def series(self, last_number: int, progress: Progress) -> Iterator[tuple[DerivedSeries, list[DerivedVolume]]]:
        """One at a time, numbered from the next free hundred: phases, subtractions, projections."""
        first = max(LOWEST_SERIES_NUMBER, last_number % 10**9 // 100 * 100 + 100) + 1
        numbers = iter(range(first, first + 3 * len(self.phases) + 12))
        of_phases, of_subtractions = self._scales(progress.part(0, 0.2))
        for done, index in enumerate(self.phases):
            progress.part(0.2, 0.5)(done / len(self.phases))
            title = f"ph{index} {_STATES[self._correction.verdicts[index].kind]}"
            image = self._correction.exam.phases[index]
            volume = self._volume(index, [index], of_phases.stored(sitk.GetArrayViewFromImage(image)))
            yield self._header(next(numbers), title, [index], [RESAMPLING], of_phases), [volume]
        projections = defaultdict(list)
        parts = {
            (view, side): part.projected(self._grid)
            for view in (views.SCREENS_LPS if self._grid.shape[0] > 1 and self._subtracted else ())
            for side, part in projected_parts(self._correction, view).items()
        }
        for done, index in enumerate(self._subtracted):
            progress.part(0.5, 1)(done / len(self._subtracted))
            stored = of_subtractions.stored(self._subtraction(index))
            header = self._header(
                next(numbers), f"ph{index} SUB", [index, 0], [RESAMPLING, SUBTRACTION], of_subtractions
            )
            yield header, [self._volume(index, [index, 0], stored)]
            for (view, side), within in parts.items():
                volume = self._projection(index, stored, view, within)
                projections[bool(self._unreliable & {0, index}), f"{view} {side}".strip()].append(volume)
        for (_, name), volumes in sorted(projections.items(), key=lambda item: item[0]):
            phases = [volume.phase for volume in volumes]
            bright = max(np.percentile(volume.values, WINDOW_PERCENTILE) for volume in volumes)
            scale = _Scale(of_subtractions.factor, of_subtractions.dtype, (0, round(bright)))
            title = f"ph{phases[0]}" + f"-{phases[-1]}" * (len(phases) > 1) + f" MIP {name}"
            yield (
                self._header(next(numbers), title, [*phases, 0], [RESAMPLING, SUBTRACTION, PROJECTION], scale),
                volumes,
            )

    def _scales(self, progress: Progress) -> tuple[_Scale, _Scale]:
        """Whole numbers that fit stay as they are. Subtractions share the phases' factor unless they do not fit."""
        of_phases, of_subtractions, whole = [], [(0.0, 0.0, 0.0)], True
        for done, index in enumerate(self.phases):
            progress(done / len(self.phases))
            image = self._correction.exam.phases[index]
            values = sitk.GetArrayViewFromImage(image)
            whole &= values.dtype.kind != "f" or np.array_equal(values, np.rint(values))
            of_phases.append(_range(values))
            if index in self._subtracted:
                of_subtractions.append(_range(self._subtraction(index)))
        low, high, bright = _widest(of_phases)
        largest = max(high, -low) or 1
        factor = 1.0 if whole or largest >= ENOUGH_LEVELS else 10.0 ** math.ceil(math.log10(ENOUGH_LEVELS / largest))
        scale = _Scale.fitting(low, high, bright, factor)
        return scale, _Scale.fitting(*_widest(of_subtractions), scale.factor)

    def _subtraction(self, index: int) -> np.ndarray:
        results, image = self._correction.phases, self._correction.exam.phases[index]
        pre, post = sitk.GetArrayViewFromImage(self._baseline), sitk.GetArrayViewFromImage(image)
        return views.subtraction(pre, post, results[0].valid() & results[index].valid())

    def _header(
        self, number: int, title: str, phases: list[int], steps: list[tuple[str, str]], scale: _Scale
    ) -> DerivedSeries:
        """`phases` are those that the series is made from, its own first."""
        settings, original = self._correction.settings, self._correction.original
        unreliable = not self._unreliable.isdisjoint(phases)
        marks = " ".join(f"{OUR_PREFIX} {'UNRELIABLE' * unreliable} {title} {scale}".split())
        inherited = original.sources[phases[0]].description if original.sources and PROJECTION not in steps else ""
        inherited = ascii_text(inherited)
        derivation = (
            f"Motion correction by breastdce {__version__}, method {settings.method}, to phase {settings.reference}. "
            + "Phase 0 is subtracted. " * (SUBTRACTION in steps)
            + f"Stored value = signal x {scale.factor:g}. Research use only."
        )
        image_type = (
            "PROJECTION IMAGE" if PROJECTION in steps else "MODULUS SUBTRACT" if SUBTRACTION in steps else "OTHER"
        )
        description = (f"{marks}: {inherited}" if inherited else marks)[:64].strip()
        count = len(self._correction.phases)
        return DerivedSeries(number, description, image_type, steps, derivation, scale.window, unreliable, count)

    def _volume(self, index: int, made_from: list[int], values: np.ndarray) -> DerivedVolume:
        nearest = [self._nearest_sources(phase) for phase in made_from]
        sources = [[own[k] for own in nearest if own] for k in range(self._grid.shape[0])]
        header = self._sources[index].header | {"SliceThickness": f"{self._grid.spacing_mm[0]:.6g}"}
        if thickness := self._sources[self._correction.settings.reference].header.get("SliceThickness"):
            header["SliceThickness"] = thickness
        return DerivedVolume(index, header, self._grid, values, sources, self._comment(made_from))

    def _projection(self, index: int, subtraction: np.ndarray, view: views.View, within: np.ndarray) -> DerivedVolume:
        projection = views.projection(subtraction, self._grid, view, within=within)
        hanging = views.Hanging.of(projection.grid, view)
        across = hanging.axes[0]
        slab = {"SliceThickness": f"{self._grid.shape[across] * self._grid.spacing_mm[across]:.6g}"}
        sources = [[*self._sources[index].slices, *self._sources[0].slices]]
        header, values = self._sources[index].header | slab, hanging.turn(projection.values)
        return DerivedVolume(index, header, hanging.grid, values, sources, self._comment([index, 0]))

    def _nearest_sources(self, index: int) -> list[SourceSlice]:
        """For each slice of the result, the acquired one that lies closest; empty if none is known."""
        slices = self._sources[index].slices
        if not slices:
            return []
        depths = self._grid.lps_to_index([each.position_lps for each in slices])[:, 0]
        return [slices[int(np.argmin(np.abs(depths - k)))] for k in range(self._grid.shape[0])]

    def _comment(self, made_from: list[int]) -> str:
        times_s, index = self._correction.original.times_s, made_from[0]
        when = "" if times_s is None else f" at {times_s[index]:.1f} s"
        worst = next((phase for phase in made_from if phase in self._unreliable), index)
        verdict = self._correction.verdicts[worst]
        state = "UNRELIABLE" if verdict.kind == "unreliable" else verdict.kind
        return f"Phase {index}{when}: {state}. {verdict.reason}".encode("ascii", "replace").decode()


def _range(values: np.ndarray) -> tuple[float, float, float]:
    """The least, the greatest, and a bright value that a few voxels cannot move."""
    sample = values.reshape(-1)[:: values.size // 200_000 | 1]
    return float(values.min()), float(values.max()), float(np.percentile(sample, WINDOW_PERCENTILE))


def _widest(ranges: list[tuple[float, float, float]]) -> tuple[float, float, float]:
    lows, highs, brights = zip(*ranges, strict=True)
    return min(lows), max(highs), max(brights)
