"""The stored form of a correction, in result folders and in scenes. docs/format.md defines it.

Small values are stored under the names of their fields, so renaming one of those needs a new format version.
"""

import json
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, is_dataclass
from typing import Any, BinaryIO

import numpy as np

from breastdce.analysis import Analysis, Compared, Curve, Protocol, Region, Selection, Timing, TumourVolume
from breastdce.analysis.findings import BreastSummary, Place, TumourPart
from breastdce.anatomy.region import Anatomy
from breastdce.correction.result import Consistency, Correction, Edit, PhaseResult
from breastdce.correction.verdict import BreastFigures, Verdict
from breastdce.errors import InputError, Message
from breastdce.exam import Companion, Contrast, DicomSource, Exam, PhaseSource, SourceSlice, Study
from breastdce.image.grid import Grid
from breastdce.image.map import Map
from breastdce.output import format_1
from breastdce.output.layout import FORMAT_VERSION
from breastdce.settings import AnalysisSettings, Settings
from breastdce.settings.fields import Group
from breastdce.transform.bspline import SplineAxis, SplineField

Node = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Record:
    """All but the images. A folder keeps only the correction."""

    correction: Correction
    analysis: Analysis | None = None
    acquired_valid: Sequence[np.ndarray | None] = ()  # for each phase, packed as `PhaseResult.packed_valid`


def write_record(record: Record, file: BinaryIO) -> None:
    arrays: dict[str, Any] = {}

    def plain(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            arrays[name := f"array_{len(arrays)}"] = value
            return {"array": name}
        if isinstance(value, Grid):
            return {name: np.asarray(part).tolist() for name, part in vars(value).items()}
        if isinstance(value, SplineField):
            return {"kind": "bspline", "axes": value.axes, "coefficients": value.coefficients}
        return value.as_dict() if isinstance(value, Group) else vars(value) if is_dataclass(value) else value.item()

    correction, exam = record.correction, record.correction.exam
    content = {
        "format_version": FORMAT_VERSION,
        "grid": correction.grid,
        "times_s": None if exam.times_s is None else list(exam.times_s),
        "study": {"uid": exam.study.uid, "date": exam.study.date},
        "sources": exam.sources,
        "dicom": exam.dicom,
        "has_baseline": exam.has_baseline,
        "has_geometry": exam.has_geometry,
        "notes": [{"text": note, "options": Message(note).options} for note in exam.notes],
        "settings": correction.settings,
        "anatomy": {name: getattr(correction.anatomy, name) for name in Anatomy.__annotations__},
        "phases": correction.phases,
        "companions": [
            {"contrasts": companion.contrasts, "phase": companion.phase, "result": result}
            for companion, result in zip(exam.companions, correction.companions, strict=True)
        ],
        "edits": correction.edits,
        "acquired_valid": record.acquired_valid,
        "analysis": record.analysis,
    }
    text = json.dumps(content, default=plain)
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:  # numpy's own level is slow
        for name, array in {"record": np.frombuffer(text.encode(), np.uint8), **arrays}.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array)


def read_record(file: BinaryIO) -> Record:
    """Of any format version up to ours. Nothing in the file can run code."""

    def resolved(node: Node) -> Any:
        if isinstance(node.get("array"), str):
            return arrays[node["array"]]
        return {key: tuple(value) if isinstance(value, list) else value for key, value in node.items()}

    with np.load(format_1.unwrapped(file)) as arrays:
        text = arrays["record"].tobytes() if "record" in arrays else format_1.migrated(arrays["outline"].tobytes())
        node = json.loads(text, object_hook=resolved)
    if node["format_version"] != FORMAT_VERSION:
        raise InputError(f"The result has format version {node['format_version']}. Open it with a newer breastdce.")
    along = node.get("companions", ())
    exam = Exam(
        companions=tuple(Companion((), _each(Contrast)(each["contrasts"]), each["phase"]) for each in along),
        phases=(),
        times_s=node["times_s"] and list(node["times_s"]),
        study=Study(**node["study"]),
        sources=tuple(PhaseSource(**source) for source in node["sources"]),
        notes=tuple(Message(note["text"], **note["options"]) for note in node["notes"]),
        has_baseline=node["has_baseline"],
        has_geometry=node.get("has_geometry", True),
        dicom=tuple(_built(DicomSource, each, slices=_each(SourceSlice)) for each in node["dicom"]),
    )
    phases = [_phase(phase, _grid(node["grid"])) for phase in node["phases"]]
    anatomy = _built(Anatomy, node["anatomy"] if "anatomy" in node else format_1.anatomy(node["breast"]), labels=_map)
    companions = tuple(_phase(each["result"], _grid(node["grid"])) for each in along)
    edits = _each(Edit, voxels=_selection)(node.get("edits", ()))
    correction = Correction(exam, exam, phases, anatomy, Settings().changed(node["settings"]), companions, edits)
    return Record(correction, node["analysis"] and _analysis(node["analysis"]), node["acquired_valid"])


def _built(kind: Callable[..., Any], node: Node, **parts: Callable[[Any], Any]) -> Any:
    """`parts` build the values that are more than numbers, text and arrays."""
    return kind(**node | {name: build(node[name]) for name, build in parts.items() if node.get(name) is not None})


def _each(kind: Callable[..., Any], **parts: Callable[[Any], Any]) -> Callable[[Sequence[Node]], tuple[Any, ...]]:
    return lambda nodes: tuple(_built(kind, node, **parts) for node in nodes)


def _grid(node: Node) -> Grid:
    return _built(Grid, node, spacing_mm=np.array, origin_lps=np.array, axes_lps=np.array)


def _map(node: Node) -> Map:
    return _built(Map, node, grid=_grid)


def _phase(node: Node, grid: Grid) -> PhaseResult:
    return _built(
        PhaseResult,
        node,
        motion=lambda motion: SplineField(grid, _each(SplineAxis)(motion["axes"]), motion["coefficients"]),
        verdict=lambda verdict: _built(Verdict, verdict, breasts=_each(BreastFigures), axillae=_each(BreastFigures)),
        consistency=lambda consistency: _built(Consistency, consistency, error_mm=_map),
        enhancement=_map,
    )


def _selection(node: Node) -> Selection:
    return Selection(**node)


def _analysis(node: Node) -> Analysis:
    def curves(pair: Node) -> Compared[Curve]:
        return Compared(Curve(**pair["before"]), Curve(**pair["after"]))

    def volume(each: Node) -> TumourVolume:
        return _built(TumourVolume, each, voxels=_selection)

    regions = _each(
        Region,
        voxels=_selection,
        curve=curves,
        place=lambda place: Place(**place),
        worst_curve=lambda curve: Curve(**curve),
    )
    return _built(
        Analysis,
        node,
        settings=AnalysisSettings().changed,
        timing=lambda timing: Timing(**timing),
        protocol=lambda protocol: Protocol(**protocol),
        regions=regions,
        drawn=regions,
        boxes=_each(Selection),
        omit=_each(Selection),
        breasts=_each(BreastSummary),
        tumour_parts=_each(TumourPart, volume=volume, corners_lps=lambda corners: tuple(map(tuple, corners))),
        tumour=lambda pair: Compared(volume(pair["before"]), volume(pair["after"])),
        curves=lambda places: {place: curves(pair) for place, pair in places.items()},
    )
