"""The CTK and Slicer widgets on the panel, with the defaults that their headers give."""

from typing import ClassVar

import slicer
from PySide6 import QtCore, QtUiTools, QtWidgets
from PySide6.QtCore import Property, Signal


def stored(kind, name, default):
    def write(self, value):
        setattr(self, f"_{name}", value)
        self.refresh()

    return Property(kind, lambda self: getattr(self, f"_{name}", default), write)


def fill(widget, *children):
    layout = QtWidgets.QHBoxLayout(widget)
    layout.setContentsMargins(0, 0, 0, 0)
    for child in children:
        layout.addWidget(child)


class qMRMLWidget(QtWidgets.QWidget):
    pass


class ctkCollapsibleButton(QtWidgets.QWidget):
    HEADER = 26
    text = stored(str, "text", "")
    collapsed = stored(bool, "collapsed", False)

    def __init__(self, parent=None):
        super().__init__(parent)
        self.header = QtWidgets.QPushButton(self)
        self.header.setStyleSheet("text-align: left; padding-left: 6px")
        self.setContentsMargins(0, self.HEADER, 0, 0)

    def refresh(self):
        self.header.setText(("▸ " if self.collapsed else "▾ ") + self.text)
        self.setMaximumHeight(self.HEADER if self.collapsed else 10_000)
        self.setMinimumHeight(self.HEADER if self.collapsed else 0)

    def resizeEvent(self, event):
        self.header.setGeometry(0, 0, self.width(), self.HEADER)


class ctkPathLineEdit(QtWidgets.QWidget):
    Dirs = 0x001
    currentPathChanged = Signal(str)
    filters = stored(int, "filters", 0)
    showHistoryButton = stored(bool, "showHistoryButton", True)
    currentPath = Property(str, lambda self: self.edit.text(), lambda self, path: self.edit.setText(path))

    def __init__(self, parent=None):
        super().__init__(parent)
        self.edit = QtWidgets.QLineEdit(textChanged=self.currentPathChanged.emit)
        fill(self, self.edit, QtWidgets.QToolButton(text="..."))

    def refresh(self):
        pass


class qMRMLNodeComboBox(QtWidgets.QWidget):
    currentNodeIDChanged = Signal(str)
    nodeTypes = stored("QStringList", "nodeTypes", [])
    noneEnabled = stored(bool, "noneEnabled", False)
    noneDisplay = stored(str, "noneDisplay", "None")
    addEnabled = stored(bool, "addEnabled", True)
    removeEnabled = stored(bool, "removeEnabled", True)

    def __init__(self, parent=None):
        super().__init__(parent)
        self.scene, self.ids, self.current = None, [], ""
        self.box = QtWidgets.QComboBox(activated=lambda row: self.choose(self.ids[row]))
        self.box.setSizePolicy(QtWidgets.QSizePolicy.Ignored, QtWidgets.QSizePolicy.Fixed)
        self.setSizePolicy(QtWidgets.QSizePolicy.Expanding, QtWidgets.QSizePolicy.Fixed)
        fill(self, self.box)

    def setMRMLScene(self, scene):
        self.scene = scene
        for event in (scene.NodeAddedEvent, scene.NodeRemovedEvent, scene.EndBatchProcessEvent):
            scene.AddObserver(event, lambda *_: self.refresh())
        self.refresh()

    def refresh(self):
        nodes = slicer.util.getNodesByClass("vtkMRMLNode") if self.scene else []
        nodes = [node for node in nodes if not node.GetHideFromEditors() and any(map(node.IsA, self.nodeTypes))]
        self.ids = [""] * self.noneEnabled + [node.GetID() for node in nodes]
        self.box.clear()
        self.box.addItems([self.noneDisplay] * self.noneEnabled + [node.GetName() for node in nodes])
        self.choose(self.current if self.current in self.ids else next(iter(self.ids), ""))

    def choose(self, node_id):
        self.box.setCurrentIndex(self.ids.index(node_id) if node_id in self.ids else -1)
        node_id, previous = node_id if node_id in self.ids else "", self.current
        self.current = node_id
        if node_id != previous:
            self.currentNodeIDChanged.emit(node_id)

    def currentNode(self):
        return self.scene.GetNodeByID(self.current) if self.current else None

    def setCurrentNode(self, node):
        self.choose(node.GetID() if node else "")


class QUiLoader(QtUiTools.QUiLoader):
    def __init__(self):
        super().__init__()
        for kind in (qMRMLWidget, ctkCollapsibleButton, ctkPathLineEdit, qMRMLNodeComboBox):
            self.registerCustomWidget(kind)


class QFileDialog:
    """Answers with the paths that a test has queued, as a user would pick them."""

    answers: ClassVar[list] = []

    @classmethod
    def getSaveFileName(cls, parent, caption, directory, filters):
        return str(cls.answers.pop(0))

    @classmethod
    def getExistingDirectory(cls, parent, caption):
        return str(cls.answers.pop(0))


class qSlicerScriptedLoadableModuleWidget(QtWidgets.QWidget):
    def __init__(self):
        super().__init__()
        QtWidgets.QVBoxLayout(self).setAlignment(QtCore.Qt.AlignTop)


class qSlicerModulePanel(QtWidgets.QScrollArea):
    WIDTH = 400

    def __init__(self):
        super().__init__(widgetResizable=True)
        self.setWidget(QtWidgets.QWidget())
        QtWidgets.QVBoxLayout(self.widget()).addWidget(QtWidgets.QLabel("Help & Acknowledgement"))
        self.resize(self.WIDTH, 700)
        self.taken = []

    def add(self, module):
        if self.widget().layout().indexOf(module.parent.raw) < 0:
            self.widget().layout().insertWidget(1, module.parent.raw, 1)
            module.parent.raw.show()
        self.show()
        module.enter()

    def remove(self, module):
        """Like Slicer's, it never deletes the item that it takes out of its layout."""
        layout, widget = self.widget().layout(), module.parent.raw
        index = layout.indexOf(widget)
        module.exit()
        self.taken.append(layout.takeAt(index))
        widget.hide()
        widget.setParent(None)
