"""What goes to the PACS beside the images: the kinetic overlay, the lesions, their figures, and the report's pages."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from breastdce.analysis import Analysis
from breastdce.correction.result import Correction
from breastdce.image.grid import Grid
from breastdce.io.dicom.read.frames import quietly
from breastdce.io.dicom.read.kinds import OUR_PREFIX
from breastdce.io.dicom.read.sources import dicom_source, tags_of
from breastdce.io.dicom.study import scan
from breastdce.io.dicom.write.captures import write_captures
from breastdce.io.dicom.write.derived import Uids, uids_from
from breastdce.io.files import File
from breastdce.progress import Progress
from breastdce.report import sheets


@dataclass(frozen=True)
class WrittenSeries:
    folder: Path
    description: str
    series_number: int
    file_count: int


FINDINGS = ("curve_types", "lesions", "measurements", "report")  # how their folders' names end


def renew_findings(correction: Correction, analysis: Analysis, export: Path, folder: Path) -> list[Path]:
    """Write them anew into `folder`, for the images in an `export`. Returns the folders that they replace."""
    numbered = {int(path.name.partition("_")[0]): path for path in export.glob("[0-9]*[0-9]_*") if any(path.iterdir())}
    if not (images := [numbered[number] for number in sorted(numbered) if "_ph" in numbered[number].name]):
        return []
    slices = sorted(images[0].glob("*.dcm"))
    with quietly():
        (tags,) = tags_of(scan([File(str(slices[0]))], Progress())[0])
        header = dicom_source(tags, [], 0).header
    folder.mkdir()
    has_unreliable = any("UNRELIABLE" in path.name for path in images)
    FindingsWriter(correction, header, max(numbered), folder, uids_from("")).write(analysis, slices, has_unreliable)
    return [path for path in numbered.values() if path.name.endswith(FINDINGS)]


class FindingsWriter:
    def __init__(
        self, correction: Correction, header: Mapping[str, str], last_number: int, folder: Path, uids: Uids
    ) -> None:
        self._correction, self._header, self._number = correction, header, last_number
        self._folder, self._uids = folder, uids
        self.written: list[WrittenSeries] = []

    def write(self, analysis: Analysis | None, slices: Sequence[Path], include_unreliable: bool) -> None:
        """`slices` are a corrected phase's files. A phase that failed is announced even without an `analysis`."""
        correction, has_failed = self._correction, any(each.kind == "unreliable" for each in self._correction.verdicts)
        if analysis and analysis.has_baseline and (include_unreliable or not analysis.kinetics_unreliable):
            mark = "UNRELIABLE " * analysis.kinetics_unreliable
            if analysis.timing.late is not None:
                overlay = sheets.overlay_slices(correction, analysis)
                self._capture(overlay, f"{mark}curve types", sheets.KEY, correction.grid)
            if analysis.regions or analysis.drawn:
                from breastdce.io.dicom.write.lesions import write_lesions  # highdicom is slow to import

                series = [self._next(mark + title) for title in ("lesions", "measurements")]
                with quietly():  # its warnings quote the patient's name
                    write_lesions(analysis, slices, self._header, series, self._uids)
                self.written += [
                    WrittenSeries(folder, description, number, 1) for number, description, folder in series
                ]
        if analysis or has_failed:
            pages = map(np.asarray, sheets.report_sheets(correction, analysis))
            self._capture(pages, "UNRELIABLE " * has_failed + "report", "Research use only.")

    def _next(self, title: str) -> tuple[int, str, Path]:
        self._number += 1
        return self._number, f"{OUR_PREFIX} {title}", self._folder / f"{self._number} {title}".replace(" ", "_")

    def _capture(self, pictures: Iterable[np.ndarray], title: str, comment: str, grid: Grid | None = None) -> None:
        number, description, folder = self._next(title)
        count = write_captures(pictures, self._header, number, description, comment, folder, self._uids, grid)
        self.written.append(WrittenSeries(folder, description, number, count))
