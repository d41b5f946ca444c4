"""The layout manager. Views are drawn offscreen by Slicer's own logics and displayable managers."""

import slicer
import vtk
from PySide6 import QtCore
from vtk.util.numpy_support import vtk_to_numpy

from host.pythonqt import Object

VIEW_PIXELS = 480
TEMPORARY_PIXELS = (100, 30)  # a new view has its real size only after the window's next events
SLICE_MANAGERS = ["TransformsDisplayableManager2D", "MarkupsDisplayableManager", "ColorLegendDisplayableManager"]
THREE_D_MANAGERS = [
    "CameraDisplayableManager",
    "ViewDisplayableManager",
    "ModelDisplayableManager",
    "TransformsDisplayableManager3D",
]


class View:
    def __init__(self, node, factory, managers):
        self._window, self._renderer = vtk.vtkRenderWindow(off_screen_rendering=True), vtk.vtkRenderer()
        self._window.SetSize(VIEW_PIXELS, VIEW_PIXELS)
        self._window.AddRenderer(self._renderer)
        self._interactor = vtk.vtkRenderWindowInteractor(render_window=self._window)
        self._interactor.SetInteractorStyle(None)  # VTK's own would keep a button's release to itself
        factory.SetMRMLApplicationLogic(slicer.app.applicationLogic())
        for name in managers:
            if not factory.IsDisplayableManagerRegistered("vtkMRML" + name):
                factory.RegisterDisplayableManager("vtkMRML" + name)
        self._managers = factory.InstantiateDisplayableManagers(self._renderer)
        self._managers.SetMRMLDisplayableNode(node)

    def renderWindow(self):
        return self._window

    def scheduleRender(self):
        """Views are drawn only when a test asks for their `pixels`."""

    def pixels(self):
        """For tests: what the view shows, as RGB rows from the top."""
        self._window.Render()
        grab = vtk.vtkWindowToImageFilter(input=self._window, read_front_buffer=False)
        grab.Update()
        values = vtk_to_numpy(grab.GetOutput().GetPointData().GetScalars())
        return values.reshape(self._window.GetSize()[1], -1, 3)[::-1].copy()


class SliceView(View):
    def __init__(self, logic):
        factory = slicer.vtkMRMLSliceViewDisplayableManagerFactory.GetInstance()
        super().__init__(logic.GetSliceNode(), factory, SLICE_MANAGERS)
        self._logic = logic
        self._image = vtk.vtkActor2D(mapper=vtk.vtkImageMapper(color_window=255, color_level=127.5))
        self._image.GetProperty().SetDisplayLocationToBackground()
        self._renderer.AddViewProp(self._image)

    def pixels(self):
        self._image.GetMapper().SetInputConnection(self._logic.GetImageDataConnection())
        self._image.SetVisibility(self._logic.GetImageDataConnection() is not None)
        return super().pixels()


class ThreeDView(View):
    def __init__(self, node):
        super().__init__(node, slicer.vtkMRMLThreeDViewDisplayableManagerFactory.GetInstance(), THREE_D_MANAGERS)


class Controller(QtCore.QObject):
    """As in Slicer, a new view's slider sends its first value through the event queue."""

    valueChanged = QtCore.Signal(float)

    def __init__(self, logic):
        super().__init__()
        self._logic = logic
        self.valueChanged.connect(self.setSliceOffsetValue, QtCore.Qt.QueuedConnection)
        self.valueChanged.emit(0)

    @QtCore.Slot(float)
    def setSliceOffsetValue(self, offset):
        self._logic.SetSliceOffset(offset)


class SliceWidget:
    def __init__(self, node):
        self._logic = slicer.vtkMRMLSliceLogic()
        self._logic.SetMRMLApplicationLogic(slicer.app.applicationLogic())
        self._logic.SetMRMLScene(slicer.mrmlScene)
        self._logic.SetSliceNode(node)
        slicer.app.applicationLogic().GetSliceLogics().AddItem(self._logic)
        self._view = SliceView(self._logic)
        self.resize(*TEMPORARY_PIXELS)
        self._controllers = [Controller(self._logic), Controller(self._logic)]

    def sliceController(self):
        return Object(self._controllers[0])

    def sliceVerticalController(self):
        return Object(self._controllers[1])

    def resize(self, width, height):
        self._view.renderWindow().SetSize(width, height)
        self._logic.ResizeSliceNode(width, height)

    def sliceLogic(self):
        return self._logic

    def sliceView(self):
        return self._view


class qSlicerLayoutManager(QtCore.QObject):
    layoutChanged = QtCore.Signal(int)
    layout = QtCore.Property(int, lambda self: self.logic.GetLayoutNode().GetViewArrangement())
    plotViewCount = QtCore.Property(int, lambda self: 0)  # charts cannot be drawn here

    def __init__(self):
        super().__init__()
        self.slices, self.three_d = {}, {}
        self.logic = slicer.vtkMRMLLayoutLogic()
        self.logic.SetMRMLScene(slicer.mrmlScene)
        self.logic.GetLayoutNode().AddObserver(vtk.vtkCommand.ModifiedEvent, self.update, -1.0)
        slicer.mrmlScene.AddObserver(slicer.mrmlScene.EndBatchProcessEvent, self.update, -1.0)
        self.setLayout(slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpView)

    def update(self, *_):
        if slicer.mrmlScene.IsBatchProcessing():
            return
        for node in slicer.util.getNodesByClass("vtkMRMLSliceNode"):
            if node.GetLayoutName() not in self.slices:
                self.slices[node.GetLayoutName()] = SliceWidget(node)
        for node in slicer.util.getNodesByClass("vtkMRMLViewNode"):
            if node.GetLayoutName() not in self.three_d:
                self.three_d[node.GetLayoutName()] = ThreeDView(node)
        self.layoutChanged.emit(self.layout)
        QtCore.QTimer.singleShot(0, self.resize_views)

    def resize_views(self):
        """A plot or a 3D view below the slices takes part of their height."""
        shared = "vertical" in self.logic.GetLayoutNode().GetCurrentLayoutDescription()
        for widget in self.slices.values():
            widget.resize(VIEW_PIXELS, VIEW_PIXELS if shared else 5 * VIEW_PIXELS // 3)

    def setLayout(self, layout):
        self.logic.GetLayoutNode().SetViewArrangement(layout)

    def plotWidget(self, index):
        raise IndexError(index)

    def sliceViewNames(self):
        return list(self.slices)

    def sliceWidget(self, name):
        return self.slices.get(name)


def pixels(name):
    """What the slice or 3D view with this layout name shows."""
    manager = slicer.app.layoutManager().raw
    for _ in range(3):  # a new size, and the answer to it
        slicer.app.processEvents()
    return (manager.three_d.get(name) or manager.slices[name].sliceView()).pixels()
