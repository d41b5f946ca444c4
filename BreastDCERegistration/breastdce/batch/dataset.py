"""The corrected cohort in the shape of its input, with the carried masks and the anatomy."""

import json
import os
import shutil
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import SimpleITK as sitk

from breastdce.batch.entry import Entry
from breastdce.errors import OutputError
from breastdce.image.neighbours import nearest
from breastdce.io import inspect, write_nifti
from breastdce.io.volumes.single import volume_suffix
from breastdce.options import JobOptions
from breastdce.output import layout, read_result, read_summary
from breastdce.output.folder import not_ours, replace_text, replacing, writing_to

SOUND, APART, LEDGERS = "dataset", "dataset-unreliable", ".dataset"


@dataclass(frozen=True)
class Share:
    """One exam's place in the dataset."""

    root: Path  # the folder that holds the whole cohort
    case: str  # no other exam has it
    ledger: Path  # lists the files that we wrote for it, the only ones that we replace

    @classmethod
    def of_each(cls, entries: Sequence[Entry], out: Path) -> dict[str, "Share"]:
        """By the name of its result folder."""
        sources = [Path(entry.source) for entry in entries if entry.paths]
        homes = [source if source.is_dir() else source.parent for source in sources]
        root = Path(os.path.commonpath(homes)) if homes else out
        root = root.parent if len(homes) == 1 else root
        counts = Counter(entry.case.casefold() for entry in entries)
        return {
            entry.folder_name: cls(
                root,
                entry.case if counts[entry.case.casefold()] == 1 else entry.folder_name,
                out / LEDGERS / f"{entry.folder_name}.json",
            )
            for entry in entries
        }

    def is_current(self, made_from: str) -> bool:
        stamp, names = self._written()
        return stamp == made_from and all((self.ledger.parents[1] / name).exists() for name in names)

    def withdraw(self) -> None:
        """An exam that has failed since must not stay in the dataset."""
        for name in self._written()[1]:
            if (path := (self.ledger.parents[1] / name).resolve()).is_relative_to(self.ledger.parents[1].resolve()):
                path.unlink(missing_ok=True)
        self.ledger.unlink(missing_ok=True)

    def write(self, entry: Entry, options: JobOptions, result: Path, made_from: str) -> None:
        out = self.ledger.parents[1]
        top = APART if read_summary(result)["verdict"] == "unreliable" else SOUND
        files = {f"{top}/{name}": make for name, make in self._files(entry, options, result).items()}
        with writing_to(out):
            self.withdraw()
            if taken := [name for name in files if (out / name).exists()]:
                raise not_ours(out / taken[0])
            self.ledger.parent.mkdir(exist_ok=True)
            replace_text(self.ledger, json.dumps(["", list(files)]))
            for name, make in files.items():
                (out / name).parent.mkdir(parents=True, exist_ok=True)
                with replacing(out / name) as draft:
                    make(draft)
            replace_text(self.ledger, json.dumps([made_from, list(files)]))

    def _written(self) -> tuple[str, list[str]]:
        return tuple(json.loads(self.ledger.read_bytes())) if self.ledger.exists() else ("", [])

    def _files(self, entry: Entry, options: JobOptions, result: Path) -> dict[str, Callable[[Path], object]]:
        correction, source = read_result(result), Path(entry.source)
        phases, labelled = correction.exam.phases, correction.anatomy.labels
        home = Path("images", (source if source.is_dir() else source.parent).relative_to(self.root))
        choices = {name: value for name, value in options.reading.items() if name != "also"}
        labels = [each.label for each in inspect(entry.paths, **choices).phases if not each.dropped]
        files: dict[str, Callable[[Path], object]] = {}
        if volume_suffix(source.name):
            files[(home / _attached(source.name)).as_posix()] = lambda path: _save(sitk.JoinSeries(list(phases)), path)
        else:
            are_files = len({each for each in labels if volume_suffix(each) and "/" not in each}) == len(labels)
            names = labels if are_files else [f"{self.case}_{index:04}.nii.gz" for index in range(len(phases))]
            for index, name in enumerate(names):
                files[(home / _attached(name)).as_posix()] = partial(lambda n, path: _save(phases[n], path), index)
        if (mask := result / layout.MASKS / "tumour.nii.gz").exists():
            files[f"masks/{self.case}.nii.gz"] = partial(shutil.copyfile, mask)
        anatomy = correction.grid.image(nearest(labelled.values, labelled.grid, correction.grid))
        return files | {f"anatomy/{self.case}.nii.gz": partial(_save, anatomy)}


def _attached(name: str) -> str:
    """A header and its data become one file."""
    return name.replace(".nhdr", ".nrrd").replace(".mhd", ".mha")


def _save(image: sitk.Image, path: Path) -> None:
    if image.GetDimension() == 3 and ".nii" in path.name.lower():
        write_nifti(image, path)
        return
    try:
        sitk.WriteImage(image, path)
        sitk.ReadImage(path)  # ITK says nothing when the disk is full
    except RuntimeError as error:
        raise OutputError(f"Cannot write {path.name}. Free some space, or choose another folder.") from error
