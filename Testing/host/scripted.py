"""Stands in for `slicer.ScriptedLoadableModule`, `slicer.i18n` and `SampleData`."""

import sys
import unittest
from types import SimpleNamespace
from typing import ClassVar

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
    sources: ClassVar[list] = []

    @classmethod
    def registerCustomSampleDataSource(
        cls, *, category, sampleName, uris, fileNames, customDownloader, thumbnailFileName
    ):
        assert isinstance(uris, str) and isinstance(fileNames, str)
        source = SimpleNamespace(name=sampleName, thumbnail=thumbnailFileName)
        source.click = lambda: customDownloader(source)
        cls.sources.append(source)
