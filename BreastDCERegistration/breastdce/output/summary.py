"""summary.json: what was done and found. It holds no name, ID or source path."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from breastdce import __version__
from breastdce.analysis import Analysis, figures
from breastdce.correction.result import Correction
from breastdce.correction.verdict import BreastFigures
from breastdce.errors import Message, worded
from breastdce.options import JobOptions, as_flag
from breastdce.output import layout
from breastdce.output.reader import companion_file
from breastdce.output.writer import WrittenPhase

LEFT_OUT = "Unreliable phases were left out of the DICOM export. They can be written too, marked as such."


def write_summary(
    correction: Correction,
    analysis: Analysis | None,
    files: Sequence[WrittenPhase],
    options: JobOptions,
    seconds: dict[str, float],
    folder: Path,
    earlier: dict[str, Any] | None = None,
) -> dict[str, Any]:
    """Write the file, and return its content as `read_summary` would. An `earlier` one says how it was corrected."""
    exam, grid = correction.exam, correction.grid
    kinds = {verdict.kind for verdict in correction.verdicts}
    notes = [*exam.notes, *(analysis.warnings if analysis else ())]
    if options.dicom and "unreliable" in kinds and not options.dicom_unreliable:
        notes.append(Message(LEFT_OUT, dicom_unreliable=True))
    summary: dict[str, Any] = {
        "format_version": layout.FORMAT_VERSION,
        "breastdce_version": __version__,
        "verdict": next(kind for kind in ("unreliable", "corrected", "still") if kind in kinds),
        "study": {"date": exam.study.date or None, "code": exam.study.code or None},
        "grid": {"size": grid.shape[::-1], "spacing_mm": grid.spacing_mm[::-1]},
        "phases": [_phase(correction, index) | asdict(written) for index, written in enumerate(files)],
        "also": [
            asdict(contrast)
            | {
                "image": companion_file(contrast, result),
                "verdict": result.verdict.kind,
                "reason": result.verdict.reason,
            }
            for contrast, result in correction.contrasts()
        ],
        "anatomy": {"found": not correction.anatomy.problem, "nipples_lps": correction.anatomy.nipples_lps},
        "analysis": analysis and figures(analysis),
        "notes": [worded(note, as_flag) for note in notes],
        "report": layout.REPORT if analysis else None,
        "settings": correction.settings.as_dict(),
        "options": {
            "region": options.region is not None,
            "outline": options.outline is not None,
            "tumour_box_lps": options.tumour_box_lps,
            "omit_box_lps": options.omit_box_lps,
            "tumour_mask": options.tumour_mask is not None,
            "points_lps": options.points_lps,
            "segments": len(options.segments),
            "carry": len(options.carry),
            "drawn_on": options.drawn_on,
            "dicom": options.dicom,
            "identify": options.identify,
        },
        "seconds": seconds,
    }
    if earlier:
        summary["options"] |= {name: earlier["options"].get(name, False) for name in ("region", "outline", "dicom")}
        summary["notes"] += [note for note in earlier["notes"] if note.startswith(LEFT_OUT[:-1])]
    text = json.dumps(summary, indent=2, allow_nan=False, default=lambda values: np.asarray(values).tolist())
    (folder / layout.SUMMARY).write_text(text + "\n", encoding="ascii")
    return json.loads(text)


def _phase(correction: Correction, index: int) -> dict[str, Any]:
    exam, verdict = correction.exam, correction.verdicts[index]
    return {
        "index": index,
        "time_s": None if exam.times_s is None else exam.times_s[index],
        "series_number": exam.sources[index].series_number if exam.sources else None,
        "verdict": verdict.kind,
        "reason": verdict.reason,
        "worst_lps": verdict.worst_lps,
        "breasts": list(map(_rounded, verdict.breasts)),
        "axillae": list(map(_rounded, verdict.axillae)),
    }


def _rounded(figures: BreastFigures) -> dict[str, Any]:
    return {name: round(value, 4) if isinstance(value, float) else value for name, value in asdict(figures).items()}
