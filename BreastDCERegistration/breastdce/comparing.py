"""Comparing two result folders, into a third."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from breastdce import __version__
from breastdce._runtime.paths import PathLike, user_path
from breastdce.errors import InputError
from breastdce.output import layout, maps, writer
from breastdce.output.working import Clock, working_in
from breastdce.progress import Progress, ProgressCallback
from breastdce.reopening import analysed, reopened, stored_places
from breastdce.tables import write_csv
from breastdce.visits import Comparison, Visit, change_rows, compare_visits, write_comparison


def compare(
    earlier: PathLike,
    later: PathLike,
    folder: PathLike,
    *,
    overwrite: bool = False,
    progress: ProgressCallback | None = None,
    made_from: str = "",
) -> dict[str, Any]:
    """Compare the result folders `earlier` and `later` of one patient, and return the content of summary.json.

    The studies' dates outrank the order given. `folder`, `overwrite`, `progress` and `made_from` are as for `run_job`.
    """
    clock, step, sources = Clock(), Progress(progress), [user_path(earlier), user_path(later)]
    if sources[0].resolve() == sources[1].resolve():
        raise InputError(f"{earlier} is given twice. Give the results of two visits.")
    with working_in(folder, overwrite=overwrite, inputs=sources, made_from=made_from) as staging:
        visits = [
            _visit(source, step.part(0.2 * n, 0.2 * n + 0.2, f"Visit {n + 1}")) for n, source in enumerate(sources)
        ]
        comparison = compare_visits(*visits, progress=step.part(0.4, 0.85))
        step(0.85, "Writing the report")
        return _write(comparison, staging, clock)


def _visit(folder: Path, progress: Progress) -> Visit:
    correction = reopened(folder)
    return Visit(correction, analysed(correction, stored_places(folder, correction), progress))


def _write(comparison: Comparison, folder: Path, clock: Clock) -> dict[str, Any]:
    rows, grid = change_rows(comparison.changes), comparison.later.grid
    (folder / layout.TABLES).mkdir()
    write_csv(folder / layout.TABLES / "changes.csv", rows, ["lesion"])
    write_comparison(comparison, folder / layout.REPORT)
    if comparison.verdict.kind != "unreliable":
        (folder / layout.TRANSFORMS).mkdir()
        writer.write_transform(comparison.motion.to_itk(), folder / layout.TRANSFORMS / "later_to_earlier.tfm")
        labels = np.zeros(grid.shape, np.uint8)
        for number, change in reversed(list(enumerate(comparison.changes, 1))):
            if place := change.later.within:
                labels[place.box][place.mask] = number
        maps.write_masks([("places_in_later", grid.image(labels))], folder)
    studies = {"earlier": comparison.earlier.correction.exam.study, "later": comparison.later.correction.exam.study}
    summary = {
        "format_version": layout.FORMAT_VERSION,
        "breastdce_version": __version__,
        "verdict": comparison.verdict.kind,
        "reason": comparison.verdict.reason,
        **{when: {"date": study.date or None, "code": study.code or None} for when, study in studies.items()},
        "lesions": rows,
        "notes": list(comparison.notes),
        "settings": comparison.earlier.analysis.settings.as_dict(),
        "report": layout.REPORT,
        "seconds": clock.seconds(),
    }
    (folder / layout.SUMMARY).write_text(json.dumps(summary, indent=2, allow_nan=False) + "\n", encoding="ascii")
    return summary
