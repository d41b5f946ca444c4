"""What desktop Slicer has drawn, and what must hold for it."""

from itertools import combinations

import ctk
import numpy as np
import qt
import slicer
import vtk
from vtk.util.numpy_support import vtk_to_numpy

BEFORE, AFTER = "BreastDCEBefore", "BreastDCEAfter"
MAIN, BESIDE, SECOND, THIRD, TURNED = ("BreastDCE" + name for name in ("Main", "Beside", "Second", "Third", "Turned"))


def view(name):
    return slicer.app.layoutManager().sliceWidget(name).sliceView()


def pixels(widget):
    """RGB rows from the top."""
    image = vtk.vtkImageData()
    slicer.qMRMLUtils().qImageToVtkImageData(ctk.ctkWidgetsUtils.grabWidget(widget), image)
    values = vtk_to_numpy(image.GetPointData().GetScalars())
    return values.reshape(*image.GetDimensions()[1::-1], -1)[::-1, :, :3].astype(int)


def red(widget):
    return pixels(widget) @ [1, -1, -1] > 80


def place_of(name, point_lps):
    """Where a point is drawn in a view, and how many slices it lies from the one shown."""
    to_ras = slicer.util.arrayFromVTKMatrix(view(name).mrmlSliceNode().GetXYToRAS())
    x, y, slices, _ = np.linalg.solve(to_ras, [-point_lps[0], -point_lps[1], point_lps[2], 1])
    return qt.QPoint(round(x), view(name).height - 1 - round(y)), slices


def assert_shows_lesion(centre_lps, within_slices=1):
    for name in (BEFORE, AFTER):
        point, slices = place_of(name, centre_lps)
        assert abs(slices) <= within_slices, f"the lesion is {slices:.1f} slices away"
        assert view(name).rect.contains(point), "the lesion is out of sight"
    grey = pixels(view(AFTER)).min(-1)
    there = grey[point.y() - 4 : point.y() + 5, point.x() - 4 : point.x() + 5].mean()
    assert there > 110 and there > 1.5 * np.median(grey[grey > 0]), f"the lesion is drawn with a grey of {there:.0f}"


def assert_shows_whole_slice(grid):
    """The slice is neither cropped nor small."""
    corners = grid.index_to_lps([(0, j, i) for j in (0, grid.shape[1] - 1) for i in (0, grid.shape[2] - 1)])
    for name in (BEFORE, AFTER):
        points = np.array([(p.x(), p.y()) for p, _ in (place_of(name, corner) for corner in corners)])
        shares = points / [view(name).width, view(name).height]
        assert shares.min() > -0.01 and shares.max() < 1.01 and np.ptp(shares, axis=0).max() > 0.9, shares


def assert_tidy(panel):
    """No widget overlaps another or is cut short, and the panel is no wider than Slicer's own modules."""
    shown = [each for each in slicer.util.findChildren(panel.parent) if each.isWidgetType() and each.visible]
    laid_out = [each for each in shown if each.name and not each.name.startswith("qt_") and each != panel.parent]
    for one, other in combinations(laid_out, 2):
        assert one.parent() != other.parent() or not one.geometry.intersects(other.geometry), (one.name, other.name)
    for each in laid_out:
        assert each.parent().rect.contains(each.geometry), f"{each.name} sticks out"
        if each.inherits("QLabel") and each.wordWrap:
            assert each.height >= each.heightForWidth(each.width), f"{each.name} is cut short"
        if each.inherits("QTableWidget"):
            assert each.horizontalHeader().length() <= each.viewport().width, f"{each.name} hides a column"
            assert (
                min(each.rowCount, 4 if each.name == "regionTable" else 6) * each.rowHeight(0) <= each.viewport().height
            ), f"{each.name} hides a row"
    assert panel.parent.minimumSizeHint.width() <= 410


def assert_needs_no_scrolling(*widgets):
    window = slicer.util.findChild(slicer.util.findChild(slicer.util.mainWindow(), "ModulePanel"), "ScrollArea")
    for each in widgets:
        assert each.visible and each.mapTo(window, each.rect.bottomLeft()).y() < window.height, each.name


def assert_legends_are_clear():
    """A chart's legend lies beside its curves, and a colour legend is small."""
    manager = slicer.app.layoutManager()
    for plot in filter(lambda plot: plot.visible, map(manager.plotWidget, range(manager.plotViewCount))):
        chart = plot.plotView().chart()
        assert not chart.GetShowLegend() or chart.GetLegend().GetPoint()[0] >= chart.GetPoint2()[0]
    for renderer in view(AFTER).renderWindow().GetRenderers():
        for bar in (each for each in renderer.GetViewProps() if each.IsA("vtkScalarBarActor") and each.GetVisibility()):
            assert 90 < bar.GetHeight() * view(AFTER).height < 140


def chart_in_view():
    manager = slicer.app.layoutManager()
    plots = [manager.plotWidget(index) for index in range(manager.plotViewCount)]
    return next((plot.mrmlPlotViewNode().GetPlotChartNode() for plot in plots if plot.visible), None)
