"""The phantom as a kind of file, because Sample Data's `downloadSample` can only load files. It holds the seed."""

from pathlib import Path
from typing import Any

from slicer.i18n import tr as _

FILE_TYPE, ENDING = "BreastDCEPhantom", ".dcephantom"


class BreastDCERegistrationFileReader:
    def __init__(self, parent: Any) -> None:
        self.parent = parent

    def description(self) -> str:
        return _("Breast DCE phantom")

    def fileType(self) -> str:
        return FILE_TYPE

    def extensions(self) -> list[str]:
        return [f"{self.description()} (*{ENDING})"]

    def load(self, properties: dict[str, Any]) -> bool:
        from BreastDCERegistrationLib.SampleExam import loadPhantom  # Slicer imports this file at every start

        volumes = loadPhantom(int(Path(properties["fileName"]).read_bytes()))
        self.parent.loadedNodes = [volume.GetID() for volume in volumes]
        return True
