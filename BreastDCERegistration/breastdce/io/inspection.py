"""What `inspect` reports. It is for the screen: labels can hold file names, and candidates a patient's ID."""

from dataclasses import dataclass

from breastdce.exam import Study
from breastdce.io.found import Candidate, LeftOut, counted, size_text


@dataclass(frozen=True)
class PhaseInfo:
    index: int  # as `drop` counts it
    label: str
    shape: tuple[int, ...]  # [k, j, i], as is the spacing
    spacing_mm: tuple[float, ...]
    time_s: float | None
    dropped: bool
    problem: str  # worded to follow "Phase 3 "

    def __str__(self) -> str:
        time = "left out" if self.dropped else "? s" if self.time_s is None else f"{self.time_s:.1f} s"
        spacing = " x ".join(f"{step:.3g}" for step in reversed(self.spacing_mm))
        line = f"{self.index:3}  {time:>9}  {self.label}; {size_text(self.shape)} voxels of {spacing} mm"
        return f"{line}; it {self.problem}" if self.problem else line


@dataclass(frozen=True)
class Inspection:
    """What was found, what was chosen, and why the rest was left out."""

    format: str
    phases: tuple[PhaseInfo, ...]
    clock: str  # where the times came from; empty if they are unknown
    candidates: tuple[Candidate, ...]
    left_out: tuple[LeftOut, ...]
    skipped_files: int  # those that are not images
    notes: tuple[str, ...]
    study: Study
    problem: str  # the message that `read_exam` would raise on seeing these headers, or ""
    others: dict[str, str]  # the labels of the series that `also` could take

    def __str__(self) -> str:
        times = f"times from {self.clock}" if self.clock else "times unknown"
        several_patients = len({candidate.patient for candidate in self.candidates}) > 1
        candidates = [
            f"{each.key}: {each.label}{f', ID {each.patient}' * several_patients}{' (chosen)' * each.chosen}"
            for each in self.candidates
        ]
        left_out = [f"{item.label}: {item.reason}" for item in self.left_out]
        if self.skipped_files:
            left_out.append(f"{counted(self.skipped_files, 'file')} with no image to read")
        sections = {
            f"Phases ({self.format}, {times})": [str(phase) for phase in self.phases],
            "Candidates": candidates if len(candidates) > 1 or not self.phases else [],
            "Left out": left_out,
            "Can be aligned too": list(self.others.values()),
            "Notes": list(self.notes),
            "Problem": [self.problem] if self.problem else [],
        }
        return "\n\n".join("\n  ".join([f"{title}:", *lines]) for title, lines in sections.items() if lines)
