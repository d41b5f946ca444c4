"""Volumes and arrows derived from a run. Each function returns its node, and makes it when it is first asked for."""

from collections.abc import Callable, Sequence
from functools import partial, wraps
from typing import Any

import numpy as np
from slicer.i18n import tr as _

from breastdce import analysis, views
from breastdce.facade import MAP_VOXEL_MM, Grid, InputError, Map, Verdict
from BreastDCERegistrationLib.Scene import Nodes, Styles
from BreastDCERegistrationLib.Scene.Attributes import CAPTION, KEY, WARNING
from BreastDCERegistrationLib.Scene.Outputs import Outputs
from BreastDCERegistrationLib.Worker.Messages import AFTER, ALSO, BEFORE, EARLIER

ARROW_SPACING_MM = 10.0
LONGEST_ARROW_SCALE = 5


def _once(prefix: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Hand a function its role, which is made of `prefix` and its arguments, and skip it if that node exists."""

    def decorate(make: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(make)
        def find(outputs: Outputs, *key: object) -> Any:
            role = prefix + "".join(map(str, key))
            if outputs.get(role) is None:
                make(outputs, role, *key)
            return outputs.get(role)

        return find

    return decorate


def when(side: str) -> str:
    return _("before correction") if side == BEFORE else _("after correction")


def _restsOn(side: str, *phases: int) -> tuple[int, ...]:
    return phases if side == AFTER else ()


def _inBreast(outputs: Outputs, values: Map) -> np.ndarray:
    return values.values * (outputs.correction.anatomy.breasts_and_axillae.both.on(values.grid) > 0.5)


def also(outputs: Outputs, name: str, values: np.ndarray, verdict: Verdict) -> None:
    isDoubted = verdict.kind == "unreliable"
    volume = outputs.newVolume(
        ALSO + name, name.upper().replace("_", " "), _("Other images"), values, outputs.correction.grid
    )
    volume.SetName(volume.GetName() + _(" (unreliable)") * isDoubted)
    volume.SetAttribute(WARNING, _("UNRELIABLE: this image is not aligned") if isDoubted else None)
    Styles.grey(outputs, volume, ALSO + name)


def earlierVisit(outputs: Outputs, values: np.ndarray, date: str) -> None:
    name = " ".join(filter(None, [_("earlier visit"), date, _("subtraction")]))
    volume = outputs.newVolume(ALSO + EARLIER, name, _("Other images"), values, outputs.correction.grid)
    Styles.grey(outputs, volume, "Subtraction")


@_once("Subtraction")
def subtraction(outputs: Outputs, role: str, side: str, phase: int) -> None:
    values = views.subtraction(outputs.values(side, 0), outputs.values(side, phase), outputs.valid(side, 0, phase))
    name = _("phase {phase} subtraction {when}").format(phase=phase, when=when(side))
    volume = outputs.newVolume(role, name, _("Subtractions"), values, outputs.correction.grid, _restsOn(side, 0, phase))
    Styles.grey(outputs, volume, "Subtraction")


@_once("LabelsNoData")
def noData(outputs: Outputs, role: str, side: str, phase: int) -> None:
    """There is no node if every voxel holds data."""
    if (valid := outputs.valid(side, 0, phase)) is not None:
        name = _("phase {phase} no data {when}").format(phase=phase, when=when(side))
        _noDataLabels(outputs, role, name, ~valid, outputs.correction.grid)


def _noDataLabels(outputs: Outputs, role: str, name: str, missing: np.ndarray, grid: Grid) -> None:
    values = missing * np.uint8(analysis.CurveType.NO_DATA)
    volume = outputs.newVolume(role, name, _("No data"), values, grid)
    volume.RemoveAttribute(CAPTION)  # the volume below it names the view
    Styles.labels(outputs, volume)


@_once("Projection")
def projection(outputs: Outputs, role: str, side: str, phase: int, view: views.View) -> None:
    """One voxel as thick as the volume, so that any slice shows it. Its "no data" has the role `Labels` + role.

    From the side, each of two breasts has half of that thickness, so a slice shows the breast that it lies in.
    """
    grid, valid = outputs.correction.grid, outputs.valid(side, 0, phase)
    values = views.subtraction(outputs.values(side, 0), outputs.values(side, phase))
    axis = views.Hanging.of(grid, view).axes[0]
    parts = sorted(analysis.projected_parts(outputs.correction, view).values(), key=lambda part: part.box[axis].start)
    flats = [views.projection(values, grid, view, valid, part.projected(grid)) for part in parts]
    brightest, missing = (np.concatenate([vars(flat)[key] for flat in flats], axis) for key in ("values", "no_data"))
    depth = np.array(grid.shape) / brightest.shape
    thick = Grid(brightest.shape, grid.spacing_mm * depth, grid.index_to_lps((depth - 1) / 2), grid.axes_lps)
    name = _("phase {phase} {view} MIP {when}").format(phase=phase, view=view, when=when(side))
    volume = outputs.newVolume(role, name, _("Projections"), brightest, thick, _restsOn(side, 0, phase))
    Styles.grey(outputs, volume, "Projection")
    if missing.any():
        _noDataLabels(outputs, "Labels" + role, _("{name}, no data").format(name=name), missing, thick)


def split(outputs: Outputs, side: str, phase: int, view: views.View, centreLps: np.ndarray | None) -> Any:
    """Quadrants around `centreLps`, or else a checkerboard, of the baseline and a phase. Each side has one node."""
    pair = (outputs.values(side, 0), outputs.values(side, phase), outputs.correction.grid)
    values = views.checkerboard(*pair) if centreLps is None else views.quadrants(*pair, centreLps, view)
    name = _("phases 0 and {phase} {when}").format(phase=phase, when=when(side))
    volume = outputs.newVolume(f"Split{side}", name, _("Maps"), values, pair[2], _restsOn(side, 0, phase))
    Styles.grey(outputs, volume, "Phase")
    return volume


@_once("Consistency")
def consistency(outputs: Outputs, role: str, phase: int) -> None:
    if result := outputs.correction.phases[phase].consistency:
        name, error = _("phase {phase} consistency").format(phase=phase), result.error_mm
        volume = outputs.newVolume(role, name, _("Maps"), _inBreast(outputs, error), error.grid, [phase])
        Styles.overlay(outputs, volume, "mm", (0, 4), 1e-6)


@_once("VolumeChange")
def volumeChange(outputs: Outputs, role: str, phase: int) -> None:
    change = outputs.correction.phases[phase].volume_change_percent()
    name = _("phase {phase} volume change").format(phase=phase)
    volume = outputs.newVolume(role, name, _("Maps"), _inBreast(outputs, change), change.grid, [phase])
    Styles.overlay(outputs, volume, "%", (-20, 20), -100, Styles.DIVERGING)


@_once("Enhancement")
def enhancement(outputs: Outputs, role: str, phase: int) -> None:
    if found := outputs.correction.phases[phase].enhancement:
        name = _("phase {phase} enhancement map").format(phase=phase)
        volume = outputs.newVolume(role, name, _("Maps"), found.values, found.grid, [phase])
        Styles.overlay(outputs, volume, _("gain - 1"), (0, 2), 0.1)


@_once("Arrows")
def arrows(outputs: Outputs, role: str, phase: int) -> None:
    """Slicer draws a transform's correction, which opposes the motion. This node holds the motion, only to be drawn."""
    grid = outputs.correction.grid.coarsened(MAP_VOXEL_MM)
    motion = _inBreast(outputs, Map(grid, outputs.correction.phases[phase].motion.on(grid)))
    name = _("phase {phase} motion arrows").format(phase=phase)
    node = outputs.new("vtkMRMLTransformNode", role, name, _("Display"), [phase])
    motion = np.pad(motion, [(0, 0), *[(1, 1)] * 3])  # VTK carries the outermost vectors on without end
    grid = Grid(motion.shape[1:], grid.spacing_mm, grid.index_to_lps([-1, -1, -1]), grid.axes_lps)
    node.SetAndObserveTransformToParent(Nodes.gridTransform(motion, grid))
    node.CreateDefaultDisplayNodes()
    display = node.GetDisplayNode()
    display.SetGlyphSpacingMm(ARROW_SPACING_MM)
    display.SetGlyphScalePercent(100 * arrowScale(outputs))
    display.SetGlyphDisplayRangeMinMm(0.3)
    display.SetGlyphDiameterMm(3)
    display.SetAndObserveRegionNode(outputs.baselineNode)
    display.SetAndObserveColorNodeID(Styles.arrowColour(outputs).GetID())


def arrowScale(outputs: Outputs) -> int:
    """How many times their true length the arrows are drawn, so that the longest about span the gap between two."""
    longest = max((side.p99_motion_mm for verdict in outputs.verdicts for side in verdict.breasts), default=0)
    return int(np.clip(1.5 * ARROW_SPACING_MM // max(longest, 0.1), 1, LONGEST_ARROW_SCALE))


def signals(outputs: Outputs, side: str, phases: Sequence[int] = ()) -> analysis.Signals:
    """The baseline and one or two later phases, as the analysis has them. By default, those of the trials' rule."""
    if not outputs.correction.exam.has_baseline:
        raise InputError(_("The exam has no usable pre-contrast phase, so enhancement cannot be measured."))
    found = outputs.analysis
    return found.protocol.signals(partial(outputs.masked, side), phases or found.timing.trial_phases, found.noise)


def _kinetic(outputs: Outputs, role: str, side: str, what: str, values: np.ndarray) -> Any:
    restsOn = _restsOn(side, *outputs.analysis.timing.used)
    values = values * analysis.outside_chest(outputs.correction)
    return outputs.newVolume(role, f"{what} {when(side)}", _("Kinetics"), values, outputs.correction.grid, restsOn)


@_once("KineticPE")
def percentEnhancement(outputs: Outputs, role: str, side: str) -> None:
    values = analysis.percent_enhancement(signals(outputs, side, [0, outputs.analysis.timing.early]))
    volume = _kinetic(outputs, role, side, _("enhancement"), values)
    Styles.overlay(outputs, volume, "%", (0, 300), outputs.analysis.settings.enhancement_percent)


@_once("KineticSER")
def signalEnhancementRatio(outputs: Outputs, role: str, side: str) -> None:
    values = analysis.signal_enhancement_ratio(signals(outputs, side), outputs.analysis.settings.enhancement_percent)
    Styles.overlay(outputs, _kinetic(outputs, role, side, _("SER"), values), _("SER"), (0, 2), 1e-6)


@_once("LabelsKineticTypes")
def curveTypes(outputs: Outputs, role: str, side: str) -> None:
    values = analysis.curve_types(signals(outputs, side, outputs.analysis.timing.phases), outputs.analysis.settings)
    volume = _kinetic(outputs, role, side, _("curve type"), values)
    Styles.labels(outputs, volume)
    volume.SetAttribute(KEY, _("Red: washout   Yellow: plateau\nBlue: persistent   Violet: no data"))


@_once("LabelsKineticNoData")
def kineticNoData(outputs: Outputs, role: str, side: str) -> None:
    if (valid := signals(outputs, side).valid) is not None:
        _noDataLabels(
            outputs, role, _("kinetics no data {when}").format(when=when(side)), ~valid, outputs.correction.grid
        )
