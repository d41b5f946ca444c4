"""Lesions as a DICOM segmentation, and their figures as a structured report (PS3.16, TID 1500)."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import highdicom as hd
import numpy as np
import pydicom
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from breastdce import __version__
from breastdce.analysis import Analysis, Region, Selection, dictation, region_rows
from breastdce.io.dicom.read.sources import OF_STUDY
from breastdce.io.dicom.write.derived import MAKER, MODEL, Uids, ascii_text, of_our_series, of_study

SCHEME = "99BREASTDCE"  # for what the standard has no code
ML, MM, PERCENT = Code("mL", "UCUM", "milliliter"), codes.UCUM.Millimeter, codes.UCUM.Percent
MEASURES = {
    "volume_ml": (codes.SCT.Volume, ML),
    "diameter_mm": (codes.SCT.LongAxis, MM),
    "short_axis_mm": (codes.SCT.ShortAxis, MM),
    "tumour_volume_ml": (Code("FTV", SCHEME, "Functional tumour volume"), ML),
    "initial_percent": (Code("INITIAL", SCHEME, "Initial enhancement"), PERCENT),
    "peak_enhancement_percent": (Code("PEAK", SCHEME, "Peak initial enhancement"), PERCENT),
    "washout_percent": (Code("WASHOUT", SCHEME, "Share that washes out"), PERCENT),
    "nipple_mm": (Code("NIPPLE", SCHEME, "Distance from the nipple"), MM),
    "skin_mm": (Code("SKIN", SCHEME, "Distance from the skin"), MM),
    "wall_mm": (Code("WALL", SCHEME, "Distance from the chest wall"), MM),
}
SITES = {"breast": codes.SCT.Breast, "axilla": Code("91470000", "SCT", "Axilla")}
SIDES = {"left": codes.SCT.Left, "right": codes.SCT.Right}


def write_lesions(
    analysis: Analysis,
    slices: Sequence[Path],
    header: Mapping[str, str],
    series: Sequence[tuple[int, str, Path]],
    uids: Uids,
) -> None:
    """`slices` are the files of a corrected phase. `series` has the number, description and folder of each object."""
    lesions, (of_segments, of_report) = [*analysis.regions, *analysis.drawn], series
    spanned = Selection.union([each.voxels for each in lesions]).box[0]
    sources = [pydicom.dcmread(path, stop_before_pixels=True) for path in slices[spanned]]
    labels = np.zeros((len(sources), sources[0].Rows, sources[0].Columns), np.uint8)
    for number, lesion in sorted(
        enumerate(lesions, 1), key=lambda each: (each[1].is_drawn, -each[1].voxels.mask.sum())
    ):
        depth, *plane = lesion.voxels.box
        labels[depth.start - spanned.start : depth.stop - spanned.start, *plane][lesion.voxels.mask] = number
    tracking = [uids() for _ in lesions]
    maker: dict[str, Any] = {"manufacturer": MAKER, "manufacturer_model_name": MODEL, "software_versions": __version__}
    maker |= {"device_serial_number": "0", "instance_number": 1, "series_number": 1, "series_instance_uid": uids()}
    segments = hd.seg.Segmentation(
        sources,
        labels,
        hd.seg.SegmentationTypeValues.BINARY,
        [_segment(n, each, _name(each, analysis), tracking[n - 1]) for n, each in enumerate(lesions, 1)],
        sop_instance_uid=uids(),
        content_label="LESIONS",
        **maker,
    )
    _save(segments, header, *of_segments, uids)
    rows = [*region_rows(analysis), *region_rows(analysis, drawn=True)]
    of_images = hd.sr.SourceSeriesForSegmentation(sources[0].SeriesInstanceUID)
    segment = partial(hd.sr.ReferencedSegment, segments.SOPClassUID, segments.SOPInstanceUID, source_series=of_images)
    groups = [
        _group(lesion, row, analysis, tracking[number - 1], segment(number))
        for number, (lesion, row) in enumerate(zip(lesions, rows, strict=True), 1)
        if (labels == number).any()
    ]
    device = hd.sr.DeviceObserverIdentifyingAttributes(uids(), MODEL, MAKER)
    context = hd.sr.ObservationContext(observer_device_context=hd.sr.ObserverContext(codes.DCM.Device, device))
    procedure = Code("30794-2", "LN", "MR Breast")
    content = hd.sr.MeasurementReport(context, procedure, groups, title=codes.DCM.ImagingMeasurementReport)
    report = hd.sr.Comprehensive3DSR([*sources, segments], content, sop_instance_uid=uids(), is_complete=True, **maker)
    _save(report, header, *of_report, uids)


def _name(lesion: Region, analysis: Analysis) -> str:
    return f"{'Drawn lesion' if lesion in analysis.drawn else 'Region'} {lesion.rank}"


def _segment(number: int, lesion: Region, name: str, tracking_uid: str) -> hd.seg.SegmentDescription:
    kinds, family = hd.seg.SegmentAlgorithmTypeValues, codes.cid7162.NeighborhoodAnalysis
    return hd.seg.SegmentDescription(
        number,
        ascii_text(f"{name} {lesion.name}")[:64].strip(),
        codes.SCT.MorphologicallyAbnormalStructure,
        Code("52988006", "SCT", "Lesion"),
        kinds.MANUAL if lesion.is_drawn else kinds.AUTOMATIC,
        None if lesion.is_drawn else hd.AlgorithmIdentificationSequence(MODEL, family, __version__),
        tracking_uid,
        name,
        anatomic_regions=[SITES[lesion.site]],
    )


def _group(
    lesion: Region, row: Mapping[str, Any], analysis: Analysis, uid: str, segment: hd.sr.ReferencedSegment
) -> Any:
    """A figure that is withheld is left out, and the comment says why."""
    known = MEASURES | {
        f"mean_{name}": (Code(f"MEAN{n}", SCHEME, f"Mean {name}"), codes.UCUM.ArbitraryUnit)
        for n, name in enumerate(lesion.means, 1)
    }
    curve = Code(lesion.curve_type.upper(), SCHEME, lesion.curve_type)
    group = hd.sr.VolumetricROIMeasurementsAndQualitativeEvaluations(
        hd.sr.TrackingIdentifier(uid, _name(lesion, analysis)),
        referenced_segment=segment,
        finding_sites=[hd.sr.FindingSite(SITES[lesion.site], SIDES.get(lesion.side or ""))],
        measurements=[
            hd.sr.Measurement(name, row[key], unit) for key, (name, unit) in known.items() if row[key] is not None
        ],
        qualitative_evaluations=[hd.sr.QualitativeEvaluation(Code("CURVE", SCHEME, "Worst delayed curve"), curve)],
    )
    comment = ascii_text(dictation(lesion, analysis) + f" Withheld: {row['withheld']}." * bool(row["withheld"]))
    group[0].ContentSequence.append(hd.sr.TextContentItem(codes.DCM.Comment, comment, "CONTAINS"))
    return group


def _save(
    made: pydicom.Dataset, header: Mapping[str, str], number: int, description: str, folder: Path, uids: Uids
) -> None:
    """Under the patient and the study exactly as our other series have them."""
    for keyword in OF_STUDY:
        made.pop(keyword, None)
    for element in of_study(header):
        made.add(element)
    for keyword, value in of_our_series(number, description, uids).items():
        setattr(made, keyword, value)
    folder.mkdir()
    made.save_as(folder / "0001.dcm", enforce_file_format=True)
