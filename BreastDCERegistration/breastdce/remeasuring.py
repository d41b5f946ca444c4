"""Measuring a result folder again, without registering."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from breastdce import report
from breastdce._runtime.paths import PathLike, user_path
from breastdce.analysis.images import KINETIC_MAPS, LABEL_MAPS, kinetic_maps, label_maps
from breastdce.correction.result import Correction
from breastdce.errors import SettingsError
from breastdce.exam import Exam
from breastdce.io.dicom_findings import renew_findings
from breastdce.io.options import typed_times
from breastdce.options import JobOptions, Mask, Point
from breastdce.output import layout, maps, read_result, read_summary, writer
from breastdce.output.folder import Manifest
from breastdce.output.summary import write_summary
from breastdce.output.working import Clock, working_in
from breastdce.places import Places
from breastdce.progress import Progress, ProgressCallback
from breastdce.reopening import analysed, reopened, with_earlier


def measure(
    folder: PathLike,
    *,
    tumour_box_lps: Sequence[Point] | None = None,
    omit_box_lps: Sequence[Point] | None = None,
    tumour_mask: Mask | None = None,
    points_lps: Sequence[Point] = (),
    segments: Sequence[Mask] = (),
    carry: Sequence[Mask] = (),
    drawn_on: int | None = None,
    afresh: bool = False,
    settings: Mapping[str, Any] | None = None,
    times_s: Sequence[float] | str | None = None,
    original: Exam | None = None,
    identify: bool = False,
    progress: ProgressCallback | None = None,
) -> dict[str, Any]:
    """Update the tables, report and summary.json of a result `folder`, and return the content of the last.

    `tumour_box_lps`, `omit_box_lps`, `tumour_mask`, `points_lps`, `segments`, `carry`, `drawn_on`, `times_s` and
    `identify` are as in `JobOptions`, and `progress` as for `register`. A kind of place that is not given
    stays as it was.

    Args:
        afresh: Forget the earlier places, and the reader's edits in Slicer.
        settings: Changes to the analysis's settings, such as `{"analysis.enhancement_percent": 50}`.
        original: The exam as acquired. Only figures before correction may need it, and the patient's name does.
    """
    clock, step, folder = Clock(), Progress(progress), user_path(folder)
    read_result(folder)
    asked = JobOptions(
        tumour_box_lps=tumour_box_lps,
        omit_box_lps=omit_box_lps,
        tumour_mask=tumour_mask,
        points_lps=points_lps,
        segments=segments,
        carry=carry,
        drawn_on=drawn_on,
        identify=identify,
    )
    if identify and original is None:
        raise SettingsError("A result folder does not hold the patient's name. Give the input too.", original=None)
    stale: list[str] = []
    how = {"inputs": asked.files, "made_from": Manifest.of(folder).made_from}
    with working_in(folder, overwrite=True, keeps=lambda name: not name.startswith(tuple(stale)), **how) as staging:
        summary = read_summary(folder)
        with clock.timing("measuring"):
            correction = _changed(reopened(folder, original), settings or {}, times_s)
            correction = replace(correction, edits=()) if afresh else correction
            grid, length, asked = correction.grid, len(correction.phases), replace(asked, settings=correction.settings)
            options = asked if afresh else with_earlier(asked, summary["options"], folder)
            new = Places.of(asked, grid, length).carried(correction)
            maps.write_masks(new.images(grid), staging)
            places = Places.of(replace(options, drawn_on=None), grid, length)
            places = replace(places, masks=places.masks | new.masks)
            found = analysed(correction, places, step.part(0, 0.6))
        with clock.timing("writing"):
            names = list(LABEL_MAPS)
            maps.write_maps(label_maps(correction, found), staging, step.part(0.6, 0.65, "Writing maps"))
            if settings or afresh or times_s is not None or "protocol" not in (summary["analysis"] or {}):
                maps.write_maps(kinetic_maps(correction, found), staging, step.part(0.65, 0.8))
                writer.write_correction(correction, staging)
                names += KINETIC_MAPS
            maps.write_tables(correction, found, staging)
            step(0.8, "Writing the report")
            report.write_report(
                correction, found, staging / layout.REPORT, identify=identify, thumbnail=staging / layout.THUMBNAIL
            )
            outdated = renew_findings(correction, found, folder / layout.DICOM, staging / layout.DICOM)
        stale += [f"{layout.DICOM}/{path.name}/" for path in outdated]
        masks = (path.name.partition(".")[0] for path in folder.glob(f"{layout.MASKS}/*"))
        dropped = [f"{layout.MASKS}/{name}." for name in masks if name not in places.masks]
        stale += [f"{layout.TABLES}/", *(f"{layout.MAPS}/{name}" for name in names), *dropped]
        files = [
            writer.WrittenPhase(each["image"], each["transform"], each["pixel_type"]) for each in summary["phases"]
        ]
        return write_summary(correction, found, files, options, clock.seconds(), staging, earlier=summary)


def _changed(correction: Correction, changes: Mapping[str, Any], times_s: Sequence[float] | str | None) -> Correction:
    if others := [name for name in changes if not name.startswith("analysis.")]:
        raise SettingsError(f"{others[0]} is no setting of the analysis. To change it, correct the exam again.")
    exam = replace(correction.exam, times_s=typed_times(times_s, len(correction.phases)) or correction.exam.times_s)
    return replace(correction, exam=exam, settings=correction.settings.changed(changes))
