"""Everything that the panel does, for the Python console too.

A method whose name ends in "ing" returns the steps of a task, for `Tasks.Runner`. Its namesake blocks until the end.
"""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import slicer
from slicer.i18n import tr as _
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleLogic

from breastdce.errors import BreastDCEError, InputError, OutputError, SettingsError
from breastdce.exam import Exam
from breastdce.io import Inspection
from breastdce.io.options import Listed
from breastdce.output import archive
from breastdce.progress import ProgressCallback
from breastdce.settings import Settings
from breastdce.settings.analysis import AnalysisSettings
from BreastDCERegistrationLib import Dependencies, Exams, Focus, Layouts, Loading, Nodes
from BreastDCERegistrationLib.Choices import Choices
from BreastDCERegistrationLib.Inputs import Files, Loaded, absolutePaths, inputsFrom, typedTimes
from BreastDCERegistrationLib.Measure import Measurement, measure
from BreastDCERegistrationLib.Outputs import Outputs
from BreastDCERegistrationLib.Review import Review
from BreastDCERegistrationLib.Tasks import Steps, stagingBeside, wait, workFolder
from BreastDCERegistrationLib.WorkerTasks import ANSWER, RECORD, REQUEST

EXPORTS = ("report", "tables", "dicom", "results")
PathLike = str | os.PathLike[str]


class BreastDCERegistrationLogic(ScriptedLoadableModuleLogic):
    @property
    def choices(self) -> Choices:
        return Choices(self.getParameterNode())

    def process(
        self,
        inputs: Any,
        method: str | None = None,
        *,
        settings: Settings | None = None,
        region: Any = None,
        segmentId: str | None = None,
        progress: ProgressCallback | None = None,
        **choices: Any,
    ) -> Outputs:
        """Correct an exam, and add the results to the scene. Bad input raises `breastdce.BreastDCEError`.

        Args:
            inputs: Volume nodes with the pre-contrast one first, a sequence, a multi-volume, or a study's path.
            method: "combined", "bayesian" or "deenhance", instead of the one in `settings`.
            settings: By default the engine's defaults, whatever the panel shows.
            region: An ROI or a segmentation node, with `segmentId`. Only tissue inside steers the fit.
            progress: Takes the fraction done and a message. Returning `False` cancels.
            choices: `times` and `hasBaseline`; for a path also `series`, `drop` and `fill_missing` of `read_exam`.
        """
        settings = (settings or Settings()).changed({"method": method} if method else {})
        return wait(self.processing(inputsFrom(inputs, **choices), settings, region, segmentId), progress)

    def processing(
        self, inputs: Loaded | Files, settings: Settings, region: Any = None, segmentId: str | None = None
    ) -> Steps[Outputs]:
        self._checkInstalled()
        mask = region and Nodes.regionImage(region, segmentId)
        with workFolder() as folder:
            request = yield from inputs.send(folder)
            archive.save(request | {"settings": settings, "region": mask}, folder / REQUEST)
            yield from Dependencies.runWorker("correct", folder, _("Starting the engine"), (0.05, 0.9))
            outputs = yield from Loading.load(folder, inputs, 0.9)
        Focus.turnToRun(self.choices, outputs)
        return outputs

    def inspecting(self, files: Files) -> Steps[Inspection]:
        with workFolder() as folder:
            archive.save((yield from files.send(folder)), folder / REQUEST)
            yield from Dependencies.runWorker("inspect", folder, _("Reading the headers"))
            return archive.load(folder / ANSWER)

    def results(self) -> list[Outputs]:
        """Every run in the scene, the oldest first."""
        return Outputs.inScene()

    def review(self, outputs: Outputs, mode: str | None = None, phase: int | None = None) -> Review:
        """Show a run in the linked before and after views."""
        if not slicer.app.layoutManager():
            raise BreastDCEError(_("There are no views to show the result in. Start Slicer with its main window."))
        Focus.turnToRun(self.choices, outputs)
        review = Review(outputs)
        review.show(mode, phase)
        return review

    def restoreLayout(self) -> None:
        Layouts.restore()

    def measure(self, outputs: Outputs, place: Any, segmentId: str | None = None) -> Measurement:
        """Curves at a point list's last point, or curves and tumour volume in an ROI or a segment."""
        return measure(outputs, place, segmentId)

    def analyse(self, outputs: Outputs, settings: AnalysisSettings | None = None, times: Listed = None) -> None:
        """Redo the kinetics and the regions with other thresholds or with typed-in times."""
        wait(self.analysing(outputs, settings, times))

    def analysing(self, outputs: Outputs, settings: AnalysisSettings | None, times: Listed) -> Steps[None]:
        self._checkInstalled()
        seconds = typedTimes(times, len(outputs.phases)) or outputs.correction.exam.times_s
        request = {"record": outputs.record, "times": seconds, "settings": settings or outputs.analysis.settings}
        with workFolder() as folder:
            archive.save(request, folder / REQUEST)
            yield from Loading.unload(outputs, folder)
            yield from Dependencies.runWorker("analyse", folder, _("Analysing"), (0.1, 1))
            outputs.keep((folder / RECORD).read_bytes())
        for stale in ("Kinetic", "LabelsKinetic", "Curve", "Frame"):
            outputs.discard(stale)
        Loading.noteTimes(outputs)

    def export(
        self, outputs: Outputs, what: str, target: PathLike, measurement: Measurement | None = None, **options: Any
    ) -> None:
        """Write "report" to a file, or "tables", "dicom" or "results" to a new folder.

        A `measurement` adds its curves and tumour volume. `options` are `identify`, `includeUnreliable`, and `study`:
        the DICOM study's folder, for an exam that did not come from DICOM or if `needsStudy` says so.
        """
        wait(self.exporting(outputs, what, target, measurement, **options))

    def needsStudy(self, outputs: Outputs, what: str, identify: bool = False) -> bool:
        """Whether an export has to be given its `study`, since a saved scene does not keep the patient's identity."""
        return _needsPatient(outputs, what, identify) and not _knownExam(outputs) and not self._studyFiles(outputs)

    def _studyFiles(self, outputs: Outputs) -> list[str]:
        choices = self.choices
        inFolder = choices.run is outputs.node and choices.source == "folder" and outputs.isFromDicom
        folders = [path for path in absolutePaths([choices.folder] * bool(choices.folder)) if Path(path).exists()]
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
    ) -> Steps[str]:
        self._checkInstalled()
        target = Path(target).expanduser().absolute()
        if what not in EXPORTS:
            raise SettingsError(_("Cannot export {!r}. Choose from: {}.").format(what, ", ".join(EXPORTS)))
        if target.is_dir() or (what != "report" and target.exists()):
            raise OutputError(_("{} exists already. Choose a new name.").format(target))
        if not study and self.needsStudy(outputs, what, identify):
            raise InputError(_("This export needs the patient's DICOM study. Give its folder as `study`."))
        known = None if study else _knownExam(outputs)
        request = {
            "what": what,
            "record": outputs.record,
            "traced": measurement and measurement.traced,
            "tumour": measurement.selection if measurement and measurement.tumour else None,
            "identify": identify,
            "includeUnreliable": includeUnreliable,
            "study": absolutePaths([study]) if study else self._studyFiles(outputs),
            "known": known,
            "findIdentity": outputs.isFromDicom and not known and _needsPatient(outputs, what, identify),
        }
        try:
            with workFolder() as folder, stagingBeside(target) as staging:
                archive.save(request | {"target": Path(staging, target.name)}, folder / REQUEST)
                yield from Loading.unload(outputs, folder)
                yield from Dependencies.runWorker("export", folder, _("Writing"), (0.1, 1))
                Path(staging, target.name).replace(target)
        except OSError as error:
            raise OutputError(_("Cannot write {}: {}. Choose another place.").format(target, error.strerror)) from error
        left = outputs.unreliable(outputs.phases) if what == "dicom" and not includeUnreliable else []
        note = _(" Unreliable, and left out: phase {}.").format(", ".join(map(str, left))) if left else ""
        return _("Saved {}.").format(target) + note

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


def _needsPatient(outputs: Outputs, what: str, identify: bool) -> bool:
    return what == "dicom" or (identify and what != "tables" and outputs.isFromDicom)


def _knownExam(outputs: Outputs) -> Exam | None:
    exam = outputs.origin.exam
    return exam if exam and exam.dicom else None
