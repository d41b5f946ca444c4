"""The result folders of a batch."""

import csv
from pathlib import Path

from slicer.i18n import tr as _

from breastdce.facade import InputError

TABLE = "cohort.csv"


def examsIn(folder: Path) -> list[Path]:
    """The worst first, as the batch lists them. Empty if this is no batch's folder."""
    if not (folder / TABLE).is_file():
        return []
    try:
        with (folder / TABLE).open(encoding="utf-8-sig", newline="") as file:
            return [folder / Path(row["folder"]).name for row in csv.DictReader(file) if row["folder"]]
    except (OSError, ValueError, KeyError, csv.Error) as error:
        raise InputError(_("{} is not as the batch wrote it. Run the batch again.").format(folder / TABLE)) from error
