"""Everything that the panel does, for the Python console too.

A method whose name ends in "ing" returns the steps of a task, for `Tasks.Runner`. Its namesake blocks until the end.
"""

import os
from pathlib import Path
from typing import Any

import numpy as np
import slicer
from slicer.i18n import tr as _
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleLogic

from breastdce import BreastDCEError, Exam, Settings
from breastdce.analysis import AnalysisSettings
from breastdce.facade import (
    Destination,
    InputError,
    Inspection,
    Listed,
    OutputError,
    ProgressCallback,
    SettingsError,
    typed_times,
)
from BreastDCERegistrationLib.Scene import Cohorts, Exams, Lesions, Loading, Maps, Nodes, Parts
from BreastDCERegistrationLib.Scene.Inputs import SceneInput, absolutePaths, inputsFrom
from BreastDCERegistrationLib.Scene.Measure import Measurement, measure
from BreastDCERegistrationLib.Scene.Outputs import Origin, Outputs
from BreastDCERegistrationLib.Scene.Parameters import Parameters
from BreastDCERegistrationLib.Views import Focus, Layouts, Slices
from BreastDCERegistrationLib.Views.Reading import Reading
from BreastDCERegistrationLib.Views.Review import Review
from BreastDCERegistrationLib.Worker import Dependencies
from BreastDCERegistrationLib.Worker.Dependencies import ask
from BreastDCERegistrationLib.Worker.Messages import (
    AFTER,
    ALSO,
    EARLIER,
    Analyse,
    Compare,
    Correct,
    Export,
    FileInput,
    Inspect,
    Open,
    imageFile,
)
from BreastDCERegistrationLib.Worker.Tasks import Steps, stagingBeside, wait, workFolder

EXPORTS = ("report", "tables", "dicom", "results")
PathLike = str | os.PathLike[str]


class BreastDCERegistrationLogic(ScriptedLoadableModuleLogic):
    @property
    def parameters(self) -> Parameters:
        return Parameters(self.getParameterNode())

    def process(
        self,
        inputs: Any,
        method: str | None = None,
        *,
        settings: Settings | None = None,
        region: Any = None,
        segmentId: str | None = None,
        outline: Any = None,
        progress: ProgressCallback | None = None,
        **choices: Any,
    ) -> Outputs:
        """Correct an exam, and add the results to the scene. Bad input raises `breastdce.BreastDCEError`.

        Args:
            inputs: Volume nodes with the pre-contrast one first, a sequence, a multi-volume, or a study's path.
            method: "combined", "bayesian" or "deenhance", instead of the one in `settings`.
            settings: By default the engine's defaults, whatever the panel shows.
            region: An ROI or a segmentation node, with `segmentId`. Only tissue inside steers the fit.
            outline: A segmentation whose first segment is the breasts, instead of the outline that would be found.
            progress: Takes the fraction done and a message. Returning `False` cancels.
            choices: `times` and `hasBaseline`; `also`, the other images to align, as nodes or for a path as for
                `read_exam`; and for a path `series`, `drop` and `fill_missing`.
        """
        settings = (settings or Settings()).changed({"method": method} if method else {})
        return wait(self.processing(inputsFrom(inputs, **choices), settings, region, segmentId, outline), progress)

    def processing(
        self,
        inputs: SceneInput | FileInput,
        settings: Settings,
        region: Any = None,
        segmentId: str | None = None,
        outline: Any = None,
    ) -> Steps[Outputs]:
        self._checkInstalled()
        mask = region and Nodes.regionImage(region, segmentId)
        breasts = outline and Nodes.regionImage(outline, None)
        with workFolder() as folder:
            source = inputs if isinstance(inputs, FileInput) else (yield from inputs.send(folder))
            reply = yield from ask(
                Correct(source, settings, mask, breasts), folder, _("Starting the engine"), (0.05, 0.9)
            )
            outputs = yield from Loading.load(folder, inputs, *reply, start=0.9)
        Focus.turnToRun(self.parameters, outputs)
        return outputs

    def open(self, folder: PathLike, progress: ProgressCallback | None = None) -> Outputs:
        """Add a result folder to the scene, without registering. Of a batch's folder, that is its worst exam."""
        return wait(self.opening(folder), progress)

    def opening(self, folder: PathLike) -> Steps[Outputs]:
        self._checkInstalled()
        folder = Path(folder).expanduser().absolute()
        folder = next(iter(Cohorts.examsIn(folder)), folder)
        with workFolder() as work:
            reply = yield from ask(Open(folder), work, _("Opening the results"), (0, 0.8))
            outputs = yield from Loading.load(work, FileInput([str(folder)]), *reply, start=0.8)
        outputs.origin = Origin()  # a result folder is nothing for Apply to correct
        outputs.node.SetParameter("Folder", str(folder))
        Focus.turnToRun(self.parameters, outputs)
        return outputs

    def placeInCohort(self, outputs: Outputs) -> tuple[int, list[Path]]:
        """The index of a run among the exams of its batch, worst first, and their folders; if it is of one."""
        folder = Path(outputs.node.GetParameter("Folder"))
        exams = Cohorts.examsIn(folder.parent) if folder.name else []
        return (exams.index(folder), exams) if folder in exams else (0, [])

    def stepCohort(self, outputs: Outputs, step: int = 1) -> Outputs:
        """Go to a later or an earlier exam of a batch. The one that is left is closed, unless it was edited."""
        return wait(self.steppingCohort(outputs, step))

    def steppingCohort(self, outputs: Outputs, step: int) -> Steps[Outputs]:
        index, exams = self.placeInCohort(outputs)
        if index + step not in range(len(exams)):
            raise InputError(_("The batch has no further exam."))
        Lesions.update(outputs)
        wanted = str(exams[index + step])
        if following := next((run for run in self.results() if run.node.GetParameter("Folder") == wanted), None):
            Focus.turnToRun(self.parameters, following)
        following = following or (yield from self.opening(wanted))
        if not outputs.node.GetParameter("Edited") and Parts.corrected(outputs) is None:
            outputs.remove()
        return following

    def inspecting(self, files: FileInput) -> Steps[Inspection]:
        with workFolder() as folder:
            return (yield from ask(Inspect(files), folder, _("Reading the headers")))

    def results(self) -> list[Outputs]:
        """Every run in the scene, the oldest first."""
        return Outputs.inScene()

    def review(self, outputs: Outputs, mode: str | None = None, phase: int | None = None) -> Review:
        """Show a run in the linked before and after views."""
        self._turnViewsTo(outputs)
        review = Review(outputs)
        review.show(mode, phase)
        return review

    def read(
        self, outputs: Outputs, phase: int | None = None, overlay: str | None = None, beside: str | None = None
    ) -> Reading:
        """Show a run in the reading layout.

        `overlay` is "curve type", "enhancement", "ser" or "none". `beside` is "none", "phase" or a key of `alsoNodes`.
        """
        self._turnViewsTo(outputs)
        reading = Reading(outputs)
        reading.show(phase, overlay, beside)
        return reading

    def _turnViewsTo(self, outputs: Outputs) -> None:
        if not slicer.app.layoutManager():
            raise BreastDCEError(_("There are no views to show the result in. Start Slicer with its main window."))
        Focus.turnToRun(self.parameters, outputs)

    # Lesions count from 0, as in `outputs.analysis.regions`. Each of these returns once their figures have followed.
    lesionSegments = staticmethod(Lesions.segmentation)
    updateLesions = staticmethod(Lesions.update)
    outlineLesion = staticmethod(Lesions.outline)
    rejectLesion = staticmethod(Lesions.reject)
    mergeLesions = staticmethod(Lesions.merge)
    splitLesion = staticmethod(Lesions.split)
    renameLesion = staticmethod(Lesions.rename)

    def showAnatomy(self, outputs: Outputs, shown: bool = True) -> Any:
        """The segmentation of breasts, axillae and chest. If it is corrected, the next `analyse` goes by it."""
        segments = Parts.segmentation(outputs)
        Slices.showWhereAligned(segments)
        segments.SetDisplayVisibility(shown)
        return segments

    def editSegments(self, outputs: Outputs, segments: Any, segmentId: str = "") -> None:
        """Open Segment Editor on a run's lesions or anatomy."""
        slicer.util.selectModule("SegmentEditor")
        editor = slicer.util.getModuleWidget("SegmentEditor").editor
        editor.setAutoShowSourceVolumeNode(False)  # it would take over the projection too
        editor.setSegmentationNode(segments)
        editor.setSourceVolumeNode(Maps.subtraction(outputs, AFTER, Reading(outputs).phase))
        editor.setAutoShowSourceVolumeNode(True)
        if segmentId:
            editor.setCurrentSegmentID(segmentId)

    def compare(self, first: Outputs, second: Outputs, report: PathLike | None = None) -> list[dict[str, Any]]:
        """The rows of the command line's changes.csv. The later run gets the "Earlier" visit among its `alsoNodes`."""
        return wait(self.comparing(first, second, report))

    def comparing(self, first: Outputs, second: Outputs, report: PathLike | None = None) -> Steps[list[dict[str, Any]]]:
        self._checkInstalled()
        runs = first, second
        if first.node is second.node:
            raise InputError(_("One result is given twice. Give the results of two visits."))
        if len({run.origin.exam.study.patient_id for run in runs if run.origin.exam} - {""}) > 1:
            raise InputError(_("The two results have different patient IDs. Choose two visits of one patient."))
        with workFolder() as folder:
            for number, run in enumerate(runs):
                Lesions.update(run)
                (folder / str(number)).mkdir()
                yield from Loading.unload(run, folder / str(number))
            request = Compare(
                [run.packedRecord for run in runs], Path(report).expanduser().absolute() if report else None
            )
            changes = yield from ask(request, folder, _("Comparing"), (0.1, 0.95))
            later, earlier = runs[changes.later], runs[1 - changes.later]
            Lesions.forgetComparison(later)
            if changes.isAligned:
                Maps.earlierVisit(later, np.load(imageFile(folder, ALSO, EARLIER)), earlier.correction.exam.study.date)
        later.node.SetParameter("Changes", "\n".join(changes.lines))
        Focus.turnToRun(self.parameters, later)
        return changes.rows

    def restoreLayout(self) -> None:
        Layouts.restore()

    def measure(
        self, outputs: Outputs, place: Any, segmentId: str | None = None, drawnOn: int | None = None
    ) -> Measurement:
        """Curves at a point list's last point, or curves and tumour volume in an ROI or a segment.

        `drawnOn` is the phase, as acquired, on which the place was drawn, if that is not the corrected exam.
        """
        return measure(outputs, place, segmentId, drawnOn)

    def analyse(self, outputs: Outputs, settings: AnalysisSettings | None = None, times: Listed = None) -> None:
        """Redo the kinetics and the regions with other thresholds, typed-in times or a corrected anatomy."""
        wait(self.analysing(outputs, settings, times))

    def analysing(self, outputs: Outputs, settings: AnalysisSettings | None, times: Listed) -> Steps[None]:
        self._checkInstalled()
        seconds = typed_times(times, len(outputs.phases)) or outputs.correction.exam.times_s
        Lesions.update(outputs)
        request = Analyse(
            outputs.packedRecord, seconds, settings or outputs.analysis.settings, Parts.corrected(outputs)
        )
        with workFolder() as folder:
            yield from Loading.unload(outputs, folder)
            outputs.packedRecord = yield from ask(request, folder, _("Analysing"), (0.1, 1))
        for stale in ("Kinetic", "LabelsKinetic", "Curve", "Frame"):
            outputs.discard(stale)
        Loading.noteTimes(outputs)
        Lesions.redraw(outputs)
        Lesions.forgetComparison(outputs)
        outputs.node.SetParameter("Edited", "1")

    def export(
        self, outputs: Outputs, what: str, target: PathLike, measurement: Measurement | None = None, **options: Any
    ) -> None:
        """Write "report" to a file, or "tables", "dicom" or "results" to a new folder.

        A `measurement` adds its curves and tumour volume. `options` are `identify`, `includeUnreliable`, and `study`:
        the DICOM study's folder, for an exam that did not come from DICOM or if `needsStudy` says so.
        """
        wait(self.exporting(outputs, what, target, measurement, **options))

    def send(self, outputs: Outputs, to: str, measurement: Measurement | None = None, **options: Any) -> None:
        """Send the DICOM export `to` "TITLE@HOST:PORT". The rest is as for `export`."""
        wait(self.sending(outputs, to, measurement, **options))

    def sending(self, outputs: Outputs, to: str, measurement: Measurement | None = None, **options: Any) -> Steps[str]:
        destination = Destination.of(to)
        with workFolder() as folder:
            yield from self.exporting(
                outputs, "dicom", folder / "dicom", measurement, sendTo=str(destination), **options
            )
        return _("Sent to {}.").format(destination) + _leftOut(outputs, options.get("includeUnreliable", False))

    def needsStudy(self, outputs: Outputs, what: str, identify: bool = False) -> bool:
        """Whether an export has to be given its `study`, since a saved scene does not keep the patient's identity."""
        return _needsPatient(outputs, what, identify) and not _knownExam(outputs) and not self._studyFiles(outputs)

    def _studyFiles(self, outputs: Outputs) -> list[str]:
        chosen = self.parameters
        inFolder = chosen.run is outputs.node and chosen.source == "folder" and outputs.isFromDicom
        folders = [path for path in chosen.folderPaths if Path(path).exists()]
        return Exams.databaseFiles(outputs.correction.exam.study.uid) or folders * inFolder

    def exporting(
        self,
        outputs: Outputs,
        what: str,
        target: PathLike,
        measurement: Measurement | None = None,
        *,
        identify: bool = False,
        includeUnreliable: bool = False,
        study: PathLike | None = None,
        sendTo: str = "",
    ) -> Steps[str]:
        self._checkInstalled()
        target = Path(target).expanduser().absolute()
        if what not in EXPORTS:
            raise SettingsError(_("Cannot export {!r}. Choose from: {}.").format(what, ", ".join(EXPORTS)))
        if target.is_dir() or (what != "report" and target.exists()):
            raise OutputError(_("{} exists already. Choose a new name.").format(target))
        if not study and self.needsStudy(outputs, what, identify):
            raise InputError(_("This export needs the patient's DICOM study. Give its folder as `study`."))
        Lesions.update(outputs)
        known = None if study else _knownExam(outputs)
        try:
            with workFolder() as folder, stagingBeside(target) as staging:
                request = Export(
                    outputs.packedRecord,
                    what,
                    Path(staging, target.name),
                    traced=measurement.traced if measurement else None,
                    tumour=measurement.selection if measurement and measurement.tumour else None,
                    isBox=bool(measurement and measurement.isBox),
                    identify=identify,
                    includeUnreliable=includeUnreliable,
                    study=absolutePaths([study]) if study else self._studyFiles(outputs),
                    known=known,
                    findIdentity=outputs.isFromDicom and not known and _needsPatient(outputs, what, identify),
                    sendTo=sendTo,
                )
                yield from Loading.unload(outputs, folder)
                yield from ask(request, folder, _("Writing"), (0.1, 1))
                Path(staging, target.name).replace(target)
        except OSError as error:
            raise OutputError(_("Cannot write {}: {}. Choose another place.").format(target, error.strerror)) from error
        return _("Saved {}.").format(target) + _leftOut(outputs, what != "dicom" or includeUnreliable)

    def missingDependencies(self) -> list[str]:
        return Dependencies.missing()

    def confirmInstallation(self) -> bool:
        """Ask the user, unless Slicer was started with --testing and there is nobody to ask."""
        question = _(
            "Download and install the Python packages that the engine needs? They take up to 1 GB in {folder}. "
            "Slicer's own packages are not changed."
        ).format(folder=Dependencies.packagesFolder())
        return slicer.app.testingEnabled() or slicer.util.confirmOkCancelDisplay(question)

    def installDependencies(self, wheels: PathLike | None = None) -> None:
        """Install from the package index, or from a folder of `wheels`, and compile the engine."""
        wait(self.installing(wheels))

    def installing(self, wheels: PathLike | None) -> Steps[None]:
        return Dependencies.install(wheels)

    def _checkInstalled(self) -> None:
        if missing := Dependencies.missing():
            message = _("These packages are missing: {}. Press Install in the module, or call installDependencies().")
            raise BreastDCEError(message.format(", ".join(missing)))


def _leftOut(outputs: Outputs, isWhole: bool) -> str:
    left = [] if isWhole else outputs.unreliable(outputs.phases)
    return _(" Unreliable, and left out: phase {}.").format(", ".join(map(str, left))) if left else ""


def _needsPatient(outputs: Outputs, what: str, identify: bool) -> bool:
    return what == "dicom" or (identify and what != "tables" and outputs.isFromDicom)


def _knownExam(outputs: Outputs) -> Exam | None:
    exam = outputs.origin.exam
    return exam if exam and exam.dicom else None
