"""What a job is asked to do with one exam. This module imports nothing heavy."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from breastdce._runtime.paths import user_path
from breastdce.errors import SettingsError
from breastdce.settings import Settings

if TYPE_CHECKING:
    import SimpleITK as sitk

type Mask = sitk.Image | str | os.PathLike[str]
"""An image, or its file, on any grid. Voxels that are not zero are inside."""

type Also = int | str | os.PathLike[str]
"""A series of the exam's study, by number or UID, or the path of an image or a DICOM folder."""

type Point = Sequence[float]
"""Millimetres towards the patient's left, posterior and superior."""


FLAGS = {
    "times_s": "times",
    "has_baseline": "baseline",
    "study": "dicom-study",
    "original": "input",
}  # those not named as their option


def as_flag(option: str, value: object) -> str:
    """The command line's `Wording`, which summary.json and a batch's tables share."""
    flag = "--" + "no-" * (value is False) + FLAGS.get(option, option.replace("_", "-"))
    hint = "; see `breastdce inspect`" * (option == "series")
    return flag + ("" if value is None or isinstance(value, bool) else f" {value}") + hint


def typed_numbers(text: str) -> list[float]:
    """As people type or paste coordinates. Raises `ValueError` for anything else."""
    words = re.findall(r"[^\s;()\[\]]+", text.replace("\N{MINUS SIGN}", "-"))
    form = r"[-+]?\d+(,\d+)?" if ";" in text else r"[-+]?\d+,\d+,?"
    if len(words) % 3 == 0 and all(re.fullmatch(form, word) for word in words):
        words = [re.sub(r",(?=\d)", ".", word) for word in words]  # with decimal commas
    return [float(part) for word in words for part in word.split(",") if part]


def series_and_paths(also: Sequence[Also] | Also) -> tuple[list[str], list[Path]]:
    """Text of nothing but numbers and UIDs lists series."""
    series, paths = [], []
    for each in [also] if isinstance(also, int | str | os.PathLike) else also:
        if isinstance(each, os.PathLike) or not re.fullmatch(r"[\d.,;\s]*", str(each)):
            paths.append(user_path(str(each)))
        else:
            series += re.findall(r"[\d.]+", str(each))
    return series, paths


@dataclass(frozen=True)
class JobOptions:
    """What `run_job` and `run_batch` read, measure and write. Each field is an option of `breastdce correct`."""

    settings: Settings = Settings()

    # What to read, as `read_exam` takes it.
    series: Sequence[int | str] | str | None = None
    drop: Sequence[int] | str = ()
    times_s: Sequence[float] | str | None = None
    fill_missing: bool = False
    has_baseline: bool | None = None
    also: Sequence[Also] | Also = ()

    region: Mask | None = None  # only tissue inside steers the fit
    outline: Mask | None = None  # the breasts, or a corrected maps/anatomy.nii.gz, instead of the outline that is found

    # What to measure.
    analyse: bool = True  # without it there are no maps, tables or report
    tumour_box_lps: Sequence[Point] | None = None  # two opposite corners, or two for each of several boxes
    omit_box_lps: Sequence[Point] | None = None  # likewise; nothing in these counts as tumour
    tumour_mask: Mask | None = None  # each label is a lesion
    points_lps: Sequence[Point] = ()  # each point and each segment gets a curve
    segments: Sequence[Mask] = ()
    carry: Sequence[Mask] = ()  # these are only carried onto the corrected exam and written out, as the others are too
    drawn_on: int | None = None  # the phase, as acquired, of these three kinds of mask; by default the reference

    # What to write.
    dicom: bool = False
    dicom_unreliable: bool = False  # also export unreliable phases, marked as such
    dicom_study: str | os.PathLike[str] | None = None  # the study to file them under, for input that is not DICOM
    picture: bool = False  # a before/after picture
    identify: bool = False  # show the patient's name and ID in the report
    compress: bool = False  # the corrected phases as .nii.gz

    def __post_init__(self) -> None:
        box, omitted = (() if each is None else each for each in (self.tumour_box_lps, self.omit_box_lps))
        for point in (*box, *omitted, *self.points_lps):
            if len(point) != 3 or not all(map(math.isfinite, point)):
                raise SettingsError(f"{tuple(point)} is not a point. Give three numbers: L, P and S in millimetres.")
        if len(box) % 2 or len(omitted) % 2 or (self.tumour_box_lps is not None and not len(box)):
            raise SettingsError("A tumour box is given by two opposite corners.")
        if self.tumour_box_lps is not None and self.tumour_mask is not None:
            raise SettingsError("Tumour volume is measured in a box or in a mask. Give only one of them.")
        measured = (
            len(box) or len(omitted) or self.tumour_mask is not None or len(self.points_lps) or len(self.segments)
        )
        if not self.analyse and (measured or self.identify):
            raise SettingsError("Tumour volume, curves and the report need the analysis. Leave it switched on.")
        if self.drawn_on is not None and not self.masks:
            raise SettingsError("A phase is named for the masks, but no mask is given.", drawn_on=None)
        if not self.dicom and (self.dicom_unreliable or self.dicom_study is not None):
            raise SettingsError(
                "Unreliable phases and a study are choices for the DICOM export. Ask for it.", dicom=True
            )

    @property
    def reading(self) -> dict[str, Any]:
        """The keyword arguments for `read_exam`."""
        names = ("series", "drop", "times_s", "fill_missing", "has_baseline", "also")
        return {name: getattr(self, name) for name in names}

    @property
    def masks(self) -> dict[str, Mask]:
        """Those that are drawn on a phase, by the name under which each is written out."""
        kinds = {"segment": self.segments, "carried": self.carry}
        numbered = {f"{kind}_{number}": mask for kind, masks in kinds.items() for number, mask in enumerate(masks, 1)}
        return numbered if self.tumour_mask is None else {"tumour": self.tumour_mask} | numbered

    def anchored(self) -> JobOptions:
        """With absolute paths, for a process that has another working folder."""

        def absolute(given: Any) -> Any:
            return user_path(given).absolute() if isinstance(given, str | os.PathLike) else given

        paths = {name: absolute(getattr(self, name)) for name in ("region", "outline", "tumour_mask", "dicom_study")}
        series, files = series_and_paths(self.also)
        paths["also"] = (*series, *map(absolute, files))
        return replace(
            self, segments=tuple(map(absolute, self.segments)), carry=tuple(map(absolute, self.carry)), **paths
        )

    @property
    def files(self) -> list[Path]:
        """The further inputs that are given by their paths."""
        given = (self.region, self.outline, *self.masks.values(), self.dicom_study, *series_and_paths(self.also)[1])
        return [user_path(one) for one in given if isinstance(one, str | os.PathLike)]
