"""Stands in for `slicer.ScriptedLoadableModule`, `slicer.i18n` and `SampleData`."""

import sys
import unittest
from pathlib import Path
from types import SimpleNamespace
from typing import ClassVar
from urllib.request import urlretrieve

import slicer


def tr(text):
    return text


def translate(context, text):
    return text


class ScriptedLoadableModule:
    def __init__(self, parent):
        self.parent, self.moduleName = parent, type(self).__name__
        slicer.selfTests[self.moduleName] = self.runTest

    def runTest(self, msec=100):
        getattr(sys.modules[self.__module__], self.moduleName + "Test")().runTest()


class ScriptedLoadableModuleWidget:
    def __init__(self, parent=None):
        self.parent, self.layout = parent, parent.layout()
        self.moduleName = type(self).__name__.removesuffix("Widget")

    def setup(self):
        pass


class ScriptedLoadableModuleLogic:
    def __init__(self, parent=None):
        self.moduleName = type(self).__name__.removesuffix("Logic")

    def getParameterNode(self):
        node = slicer.mrmlScene.GetSingletonNode(self.moduleName, "vtkMRMLScriptedModuleNode")
        if node is None:
            node = slicer.vtkMRMLScriptedModuleNode()
            node.SetSingletonTag(self.moduleName)
            node = slicer.mrmlScene.AddNode(node)
        node.SetAttribute("ModuleName", self.moduleName)
        return node


class ScriptedLoadableModuleTest(unittest.TestCase):
    def delayDisplay(self, message):
        print(message)
        slicer.app.processEvents()

    def runTest(self):
        for name in dir(self):
            if "test" in name and callable(getattr(self, name)):
                self.setUp()
                getattr(self, name)()
                self.tearDown()


class SampleDataLogic:
    sources: ClassVar[dict] = {}

    @classmethod
    def registerCustomSampleDataSource(cls, *, category, sampleName, thumbnailFileName, **source):
        cls.sources[sampleName] = SimpleNamespace(**source)


def downloadSample(name):
    """As Slicer's, this ignores a custom downloader: it fetches the file, and gives it to the module's reader."""
    source = SampleDataLogic.sources[name]
    path, _ = urlretrieve(source.uris, Path(slicer.app.temporaryPath, "cache-" + source.fileNames))
    reader = sys.modules["BreastDCERegistration"].BreastDCERegistrationFileReader(SimpleNamespace())
    assert reader.fileType() == source.loadFileTypes and reader.load({"fileName": str(path), "name": source.nodeNames})
    return slicer.mrmlScene.GetNodeByID(reader.parent.loadedNodes[0])
