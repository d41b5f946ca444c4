"""The analysis of a whole corrected exam."""

from collections.abc import Mapping, Sequence

from breastdce.analysis.findings import Analysis
from breastdce.correction.result import Correction
from breastdce.image.selection import Selection
from breastdce.progress import Progress, ProgressCallback
from breastdce.settings.analysis import AnalysisSettings


def analyse(
    correction: Correction,
    *,
    tumour: Selection | Sequence[Selection] | None = None,
    drawn: Sequence[Selection] = (),
    omit: Sequence[Selection] = (),
    curves_at: Mapping[str, Selection] | None = None,
    settings: AnalysisSettings | None = None,
    progress: ProgressCallback | None = None,
) -> Analysis:
    """Settle the protocol, find and describe enhancing regions, and measure curves and tumour volume.

    Tumour volume is measured in the boxes of `tumour` and in the `drawn` lesions, or else around the first region,
    and never in `omit`. Each drawn lesion is described as a region is. Each place in `curves_at` gets a curve under
    its name. `settings` default to those of the `correction`, and `progress` is as for `register`.
    """
    from breastdce.analysis.measurement import Measurer  # here, since Slicer's own process has no scikit-image

    report = Progress(progress)
    report(0, "Settling the protocol")
    boxes = [tumour] if isinstance(tumour, Selection) else tumour or ()
    measurer = Measurer(correction, settings or correction.settings.analysis)
    return measurer.analysis(boxes, drawn, omit, curves_at or {}, report)


def analysed_again(
    correction: Correction,
    earlier: Analysis,
    settings: AnalysisSettings | None = None,
    progress: Progress | None = None,
) -> Analysis:
    """In the boxes and masks that the `earlier` analysis was given."""
    drawn = [each.voxels for each in earlier.drawn]
    return analyse(
        correction, tumour=earlier.boxes, drawn=drawn, omit=earlier.omit, settings=settings, progress=progress
    )
