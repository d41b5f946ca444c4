"""Turning the chosen volumes into images, on one intensity scale."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import SimpleITK as sitk

from breastdce.errors import InputError
from breastdce.io.dicom.read.frames import Frame
from breastdce.io.dicom.read.pixels import Undecodable, by_file, stored_pixels, stored_type
from breastdce.io.dicom.select.volumes import DicomVolume
from breastdce.progress import Progress


def voxel_type(volumes: Sequence[DicomVolume]) -> np.dtype:
    """The stored type if no rescale applies to any phase, else float32."""
    frames = [frame for volume in volumes for frame in volume.slices.values()]
    by_scale_slope = has_scale_slopes(frames)
    if any(frame.rescale(by_scale_slope) != (1, 0) for frame in frames):
        return np.dtype(np.float32)
    return np.result_type(*{stored_type(frame) for frame in frames})


def lossy_notes(volumes: Sequence[DicomVolume]) -> list[str]:
    note = "The images went through lossy compression, which disturbs subtractions and enhancement figures."
    return [note] * any(frame.pixels.lossy for volume in volumes for frame in volume.slices.values())


def load_volumes(volumes: dict[int, DicomVolume], progress: Progress, name: str = "") -> list[sitk.Image]:
    """`volumes` are keyed by phase number, or else have a `name`. Each array is freed once it is an image."""
    dtype = voxel_type(list(volumes.values()))
    homes = {frame: (number, k) for number, volume in volumes.items() for k, frame in volume.sound.items()}
    by_scale_slope = has_scale_slopes(list(homes))
    arrays = {number: np.empty(volume.grid.shape, dtype) for number, volume in volumes.items()}
    awaited = Counter(number for number, _ in homes.values())
    images = {}
    files = by_file(homes)
    for done, frames in enumerate(files):
        progress(done / len(files))
        try:
            for frame, stored in stored_pixels(frames):
                number, k = homes[frame]
                slope, intercept = frame.rescale(by_scale_slope)
                arrays[number][k] = stored if (slope, intercept) == (1, 0) else stored * slope + intercept
        except Undecodable as error:
            number, k = homes[error.frame]
            damage = f"has a damaged or truncated image: {volumes[number].where([k])}. Export the series again"
            if name:
                raise InputError(f"{name} {damage}.") from error
            raise InputError(f"Phase {number} {damage}, or leave the phase out.", drop=number) from error
        for frame in frames:
            number = homes[frame][0]
            awaited[number] -= 1
            if not awaited[number]:
                images[number] = _image(volumes[number], arrays.pop(number))
    return [images[number] for number in volumes]


def has_scale_slopes(frames: Sequence[Frame]) -> bool:
    return all(frame.scale_slope for frame in frames)


def _image(volume: DicomVolume, values: np.ndarray) -> sitk.Image:
    """A gap is filled from the slices on either side. Slices missing at an end make the image thinner."""
    filled = list(volume.sound)
    for below, above in pairwise(filled):
        for k in range(below + 1, above):
            between = values[below] + (values[above].astype(float) - values[below]) * (k - below) / (above - below)
            values[k] = between if values.dtype.kind == "f" else np.round(between)
    box = (slice(filled[0], filled[-1] + 1), slice(None), slice(None))
    return volume.grid.cropped(box).image(values[box])
