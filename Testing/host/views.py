"""The layout manager. Views are drawn offscreen by Slicer's own logics and displayable managers."""

import slicer
import vtk
from PySide6 import QtCore
from vtk.util.numpy_support import vtk_to_numpy

VIEW_PIXELS = 480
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
        vtk.vtkRenderWindowInteractor().SetRenderWindow(self._window)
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
        return vtk_to_numpy(grab.GetOutput().GetPointData().GetScalars()).reshape(VIEW_PIXELS, -1, 3)[::-1].copy()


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


class SliceWidget:
    def __init__(self, node):
        self._logic = slicer.vtkMRMLSliceLogic()
        self._logic.SetMRMLApplicationLogic(slicer.app.applicationLogic())
        self._logic.SetMRMLScene(slicer.mrmlScene)
        self._logic.SetSliceNode(node)
        self._logic.ResizeSliceNode(VIEW_PIXELS, VIEW_PIXELS)
        slicer.app.applicationLogic().GetSliceLogics().AddItem(self._logic)
        self._view = SliceView(self._logic)

    def sliceLogic(self):
        return self._logic

    def sliceView(self):
        return self._view


class qSlicerLayoutManager(QtCore.QObject):
    layoutChanged = QtCore.Signal(int)
    layout = QtCore.Property(int, lambda self: self.logic.GetLayoutNode().GetViewArrangement())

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

    def setLayout(self, layout):
        self.logic.GetLayoutNode().SetViewArrangement(layout)

    def sliceViewNames(self):
        return list(self.slices)

    def sliceWidget(self, name):
        return self.slices.get(name)


def pixels(name):
    """What the slice or 3D view with this layout name shows."""
    manager = slicer.app.layoutManager().raw
    return (manager.three_d.get(name) or manager.slices[name].sliceView()).pixels()
