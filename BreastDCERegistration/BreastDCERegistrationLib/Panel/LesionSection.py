"""The list of lesions, the selected one's figures, and the reader's edits."""

from collections.abc import Callable
from typing import Any

import numpy as np
import qt
import slicer
from slicer.i18n import tr as _

from breastdce import analysis
from BreastDCERegistrationLib.Panel import Controls
from BreastDCERegistrationLib.Panel.State import State
from BreastDCERegistrationLib.Scene import Lesions, Parts
from BreastDCERegistrationLib.Scene.Outputs import Outputs
from BreastDCERegistrationLib.Views import Plots, Slices
from BreastDCERegistrationLib.Worker.Messages import AFTER, BEFORE

SETTLE_MS = 150  # figures follow an edit once it has rested this long
ROWS_SHOWN = 4


class LesionSection(slicer.util.VTKObservationMixin):
    def __init__(self, state: State) -> None:
        super().__init__()
        self.state, self.ui = state, state.ui
        self._shown: tuple[Any, ...] = ()
        self._followed: Any = None
        self._timer = qt.QTimer()
        self._timer.setSingleShot(True)
        self._timer.interval = SETTLE_MS
        self._timer.connect("timeout()", lambda: self._edit(state.logic.updateLesions))
        ui, logic = self.ui, state.logic
        ui.regionTable.connect("cellClicked(int,int)", self.onRow)
        ui.worstButton.connect("clicked()", self.onWorst)
        ui.rejectButton.connect("clicked()", lambda: self._edit(logic.rejectLesion, self._selected()))
        ui.splitButton.connect(
            "clicked()", lambda: self._edit(lambda *given: logic.splitLesion(*given)[0], self._selected())
        )
        ui.mergeButton.connect("clicked()", lambda: self._edit(logic.mergeLesions, self._selectedRows()))
        ui.nameEdit.connect("editingFinished()", self.onName)
        ui.editButton.connect("clicked()", self.onEdit)
        ui.anatomyCheck.connect("clicked()", self.onAnatomy)
        ui.anatomyButton.connect("clicked()", self.onCorrectAnatomy)
        self.clear()

    def clear(self) -> None:
        self.removeObservers()
        self._timer.stop()
        self._shown, self._followed, self.ui.outlineButton.checked = (), None, False
        Controls.say(self.ui.editLabel, "")

    def refresh(self) -> None:
        if (reading := self.state.reading) is None:
            return
        ui, outputs, found, index = self.ui, reading.outputs, reading.outputs.analysis, reading.lesion
        reading.onClick = self.onClick
        self._follow(outputs.get(Lesions.ROLE))
        anatomy = outputs.get(Parts.ROLE)
        ui.anatomyCheck.checked = bool(anatomy and anatomy.GetDisplayVisibility())
        if (found, index) == self._shown:
            return
        if found not in self._shown or index not in self._selectedRows():
            rows = [_cells(region) for region in found.regions]
            Controls.fillTable(ui.regionTable, rows, current=-1 if index is None else index, mostRows=ROWS_SHOWN)
        self._shown, region = (found, index), None if index is None else found.regions[index]
        Controls.say(ui.regionLabel, _details(region, found) if region else "")
        Controls.say(ui.regionsNote, analysis.regions_note(found))
        ui.nameEdit.text = region.name if region else ""
        for control in (ui.rejectButton, ui.splitButton, ui.mergeButton, ui.nameEdit):
            control.enabled = region is not None
        ui.worstButton.enabled = bool(region and region.worst_lps)

    def _follow(self, segments: Any) -> None:
        if segments is not self._followed:
            self.removeObservers()
            self._followed, events = segments, slicer.vtkSegmentation
            for event in (
                events.SourceRepresentationModified,
                events.SegmentRemoved,
                events.SegmentModified,
                events.SegmentAdded,
            ) * bool(segments):
                self.addObserver(segments, event, self._onEdited)
            self._timer.start()

    def _onEdited(self, caller: Any, event: str) -> None:
        self._timer.start()

    def _selected(self) -> int | None:
        return self.state.reading.lesion if self.state.reading else None

    def _selectedRows(self) -> list[int]:
        table = self.ui.regionTable
        return [row for row in range(table.rowCount) if table.item(row, 0).isSelected()]

    def _edit(self, change: Callable[..., int | None], *arguments: Any) -> None:
        """`change` may return the lesion to select."""
        if (reading := self.state.reading) is None or slicer.mrmlScene.IsBatchProcessing():
            return
        if self.state.runner.busy and not arguments:
            self._timer.start()
            return
        if arguments:
            Controls.say(self.ui.editLabel, "")
        with Controls.reporting(self.ui.editLabel):
            before, index = reading.outputs.analysis, change(reading.outputs, *arguments)
            if index is not None:
                reading.outputs.node.SetParameter("Lesion", Lesions.segmentId(reading.outputs, index))
            if reading.isOnScreen() and (reading.outputs.analysis is not before or index is not None):
                reading.show()
                reading.markLesion()
        self.refresh()

    def onClick(self, pointLps: np.ndarray) -> None:
        if self.ui.outlineButton.checked:
            self.ui.outlineButton.checked = False
            self._edit(self.state.logic.outlineLesion, pointLps)
        self.refresh()

    def onRow(self, row: int) -> None:
        review, reading = self.state.review, self.state.reading
        if not (review and reading and slicer.app.layoutManager()) or len(self._selectedRows()) > 1:
            return
        with Controls.reporting(self.ui.editLabel):
            if review.isOnScreen():
                self._check(review.outputs, row)
            else:
                reading.select(row)
        self.refresh()
        self.state.refreshSoon()

    def _check(self, outputs: Outputs, row: int) -> None:
        """Frame the lesion before and after correction, above both of its curves."""
        region = outputs.analysis.regions[row]
        outputs.node.SetParameter("Lesion", Lesions.segmentId(outputs, row))
        Slices.showWhereAligned(Lesions.segmentation(outputs))
        self.state.parameters.place = None
        self.state.refresh()
        assert self.state.review
        self.state.review.jumpToRegion(row)
        curves = {BEFORE: region.curve.before, AFTER: region.curve.after}
        Plots.show(Plots.curveChart(outputs, _("region {}").format(region.rank), curves))

    def onWorst(self) -> None:
        reading, index = self.state.reading, self._selected()
        if reading and index is not None and (place := reading.outputs.analysis.regions[index].worst_lps):
            self.state.read()
            reading.jump(place)

    def onName(self) -> None:
        if (index := self._selected()) is not None:
            self._edit(self.state.logic.renameLesion, index, self.ui.nameEdit.text)

    def onEdit(self) -> None:
        if reading := self.state.reading:
            self.state.read()
            self.refresh()
            outputs, index = reading.outputs, reading.lesion
            key = "" if index is None else Lesions.segmentId(outputs, index)
            self.state.logic.editSegments(outputs, Lesions.segmentation(outputs), key)

    def onAnatomy(self) -> None:
        if reading := self.state.reading:
            self.state.logic.showAnatomy(reading.outputs, self.ui.anatomyCheck.checked)

    def onCorrectAnatomy(self) -> None:
        if reading := self.state.reading:
            self.state.read()
            self.state.logic.editSegments(reading.outputs, self.state.logic.showAnatomy(reading.outputs))


def _cells(region: analysis.Region) -> list[str]:
    def shown(value: float | None, form: str) -> str:
        return "-" if value is None else form.format(value)

    return [
        str(region.rank) + "*" * region.is_drawn,
        (region.side or "?") + _(" axilla") * (region.site == "axilla"),
        shown(region.diameter_mm, "{:.0f}"),
        shown(region.volume_ml, "{:.2f}"),
        shown(region.initial_percent, "{:.0f} %"),
        ", ".join(filter(None, [region.curve_type, region.name])),
    ]


def _details(region: analysis.Region, found: analysis.Analysis) -> str:
    figures = [
        _("Tumour volume {:.2f} ml").format(tumour.volume_ml) for tumour in filter(None, [found.tumour_of(region)])
    ]
    if region.type_percents:
        figures.append(_("{:.0f} % washes out").format(region.type_percents["washout"]))
    figures += [
        f"{name.upper().replace('_', ' ')}: {mean:.4g}" for name, mean in region.means.items() if mean is not None
    ]
    causes = (_("Withheld, because {}: {}.").format(cause, names) for names, cause in region.withheld.items())
    return "\n".join(
        filter(None, [analysis.dictation(region, found), "; ".join(figures) + "." * bool(figures), *causes])
    )
