"""Starts the host: the scene, the logics, `slicer.app`, `qt`, `ctk`, and then the module."""

import importlib
import os
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType, SimpleNamespace

import slicer
import vtk
from PySide6 import QtCore, QtGui, QtWidgets

from host import database, scripted, views, widgets
from host.pythonqt import CHECKED, Class, Object

MODULE = "BreastDCERegistration"
MODULE_FOLDER = Path(os.environ.get("SLICER_MODULE_FOLDER") or Path(__file__).parents[2] / MODULE)
NOT_IN_SLICER = (
    "numba llvmlite skimage matplotlib threadpoolctl jinja2 psutil nibabel filelock rich click dask "
    "gdcm pylibjpeg jpeg_ls openjpeg highdicom pynetdicom"
)
LOGICS = {"Colors": "Color", "Segmentations": "SegmentationsModule", "Cameras": "CamerasModule"} | {
    name: name for name in ("Volumes", "Sequences", "Markups", "Models", "Plots", "Tables", "Texts")
}

swallowed = []
"""Exceptions in slots and observers, which Slicer prints and ignores. Here they fail the run."""


class qSlicerApplication(QtCore.QObject):
    startupCompleted = QtCore.Signal()
    aboutToQuit = QtCore.Signal()
    moduleAboutToBeUnloaded = QtCore.Signal(str)
    temporaryPath = QtCore.Property(str, lambda self: self.folder)

    def __init__(self, folder):
        super().__init__()
        self.folder, self.views = folder, None
        self.qt = QtWidgets.QApplication([])
        self.qt.setStyle("Fusion")
        self.qt.setOrganizationName("Host")
        QtCore.QSettings.setDefaultFormat(QtCore.QSettings.IniFormat)
        QtCore.QSettings.setPath(QtCore.QSettings.IniFormat, QtCore.QSettings.UserScope, folder)
        self.module_panel = widgets.qSlicerModulePanel()
        self.logic = slicer.vtkSlicerApplicationLogic()
        self.logic.SetMRMLScene(slicer.mrmlScene)
        self.logic.SetSliceLogics(vtk.vtkCollection())
        self.logic.SetTemporaryPath(folder)
        self.logic.SetHomeDirectory(folder)
        self.logic.SetShareDirectory(".")
        Path(folder, "ColorFiles").mkdir()
        self.files = slicer.vtkMRMLRemoteIOLogic()  # reading a scene bundle needs its cache folder
        self.files.GetCacheManager().SetRemoteCacheDirectory(str(Path(folder, "cache")))
        self.files.SetMRMLScene(slicer.mrmlScene)
        self.files.AddDataIOToScene()
        self.module_logics = {name: getattr(slicer, f"vtkSlicer{kind}Logic")() for name, kind in LOGICS.items()}
        for name, logic in self.module_logics.items():
            logic.SetMRMLApplicationLogic(self.logic)
            logic.SetMRMLScene(slicer.mrmlScene)
            self.logic.SetModuleLogic(name, logic)
            setattr(slicer.modules, name.lower(), SimpleNamespace(logic=lambda logic=logic: logic))
        slicer.modules.sequences.toolBar = lambda: None

    def applicationLogic(self):
        return self.logic

    def dicomDatabase(self):
        return slicer.dicomDatabase

    def moduleManager(self):
        return self

    def layoutManager(self):
        return self.views

    def processEvents(self):
        self.qt.processEvents()

    def testingEnabled(self):
        return True


class ScriptedModule:
    """The `parent` of the module class."""

    __slots__ = ["acknowledgementText", "categories", "contributors", "dependencies", "helpText", "icon", "title"]


def _provide(name, **members):
    sys.modules[name] = module = ModuleType(name)
    vars(module).update(members)


def _provide_modules():
    homes = (widgets, QtCore, QtGui, QtWidgets)
    classes = {
        name: Class(next(getattr(home, name) for home in homes if hasattr(home, name)))
        for name in CHECKED
        if name.startswith("Q")
    }
    _provide("qt", **classes)
    _provide("ctk", ctkPathLineEdit=SimpleNamespace(Dirs=widgets.ctkPathLineEdit.Dirs))
    _provide("SampleData", SampleDataLogic=scripted.SampleDataLogic, downloadSample=scripted.downloadSample)
    _provide("slicer.i18n", tr=scripted.tr, translate=scripted.translate)
    sys.modules["slicer.ScriptedLoadableModule"] = scripted
    sys.modules.update(dict.fromkeys(NOT_IN_SLICER.split()))  # importing a name that maps to None fails
    for name in set(vars(slicer)) & set(vars(slicer.util)) - {"util"}:  # only the wheel copies these to `slicer`
        if not name.startswith(("_", "vtk")):
            delattr(slicer, name)


@vtk.calldata_type(vtk.VTK_OBJECT)
def _remove_item(scene, event, node):
    """What the Subject Hierarchy module does when a node is removed."""
    if not scene.IsClosing() and not node.IsA("vtkMRMLSubjectHierarchyNode"):
        hierarchy = scene.GetSubjectHierarchyNode()
        if item := hierarchy.GetItemByDataNode(node):
            hierarchy.RemoveItem(item, False, False)


def open_panel():
    """Select the module, as the user does, and return its widget."""
    if not hasattr(slicer.modules, MODULE + "Widget"):
        widget = getattr(sys.modules[MODULE], MODULE + "Widget")(Object(widgets.qSlicerScriptedLoadableModuleWidget()))
        setattr(slicer.modules, MODULE + "Widget", widget)
        widget.setup()
        slicer.app.connect("aboutToQuit()", widget.cleanup)
    widget = getattr(slicer.modules, MODULE + "Widget")
    slicer.app.raw.module_panel.add(widget)
    return widget


def leave_panel():
    """Select another module."""
    slicer.app.raw.module_panel.remove(getattr(slicer.modules, MODULE + "Widget"))


def _add_module():
    setattr(slicer.modules, MODULE + "Instance", getattr(importlib.import_module(MODULE), MODULE)(ScriptedModule()))


def _record(kind, error, traceback):
    swallowed.append(error)
    sys.__excepthook__(kind, error, traceback)


@contextmanager
def running(main_window=True, added_late=False):
    """With `added_late`, the module is added once Slicer has started, as by dropping its folder on the window."""
    with tempfile.TemporaryDirectory(prefix="Slicer é, ") as folder:
        slicer.mrmlScene, slicer.modules, slicer.selfTests = slicer.vtkMRMLScene(), SimpleNamespace(), {}
        slicer.vtkMRMLSliceNode.AddDefaultSliceOrientationPresets(slicer.mrmlScene)
        slicer.mrmlScene.AddObserver(slicer.mrmlScene.NodeAboutToBeRemovedEvent, _remove_item)
        resolve = slicer.vtkMRMLSubjectHierarchyNode.ResolveSubjectHierarchy
        slicer.mrmlScene.AddObserver(slicer.mrmlScene.EndImportEvent, lambda scene, event: resolve(scene))
        slicer.app = Object(qSlicerApplication(folder))
        slicer.dicomDatabase = database.Database()
        _provide_modules()
        sys.path.insert(0, str(MODULE_FOLDER))
        sys.excepthook = _record
        if not added_late:
            _add_module()
        slicer.app.raw.views = Object(views.qSlicerLayoutManager()) if main_window else None
        slicer.app.raw.startupCompleted.emit()
        if added_late:
            _add_module()
        try:
            yield slicer
        finally:
            slicer.app.raw.aboutToQuit.emit()
            slicer.app.raw.moduleAboutToBeUnloaded.emit(MODULE)
            slicer.mrmlScene.Clear(0)
            sys.excepthook = sys.__excepthook__
        if swallowed:
            raise RuntimeError("A slot or an observer raised an exception") from swallowed[0]
