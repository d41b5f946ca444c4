"""The other series of a study that a user asks for, grouped into acquisitions."""

from collections.abc import Sequence

from breastdce._runtime import limits
from breastdce.errors import InputError
from breastdce.exam import Companion, Contrast
from breastdce.image.grid import FEWEST_VOXELS_FOR_MOTION
from breastdce.image.placement import same_but_for_rounding
from breastdce.io.contrasts import MAPS, can_be_companion, contrast_in
from breastdce.io.dicom.loading import load_volumes
from breastdce.io.dicom.read.frames import Frame, quietly
from breastdce.io.dicom.read.sources import earliest, tags_of
from breastdce.io.dicom.read.times import elapsed_s
from breastdce.io.dicom.read.vendors import vendor_of
from breastdce.io.dicom.select.volumes import DicomVolume, Stack
from breastdce.progress import Progress

SAME_START_S = 2.0


def read_companions(stacks: Sequence[Stack], phases: Sequence[DicomVolume], wanted: Sequence[str]) -> list[Companion]:
    """`wanted` are series numbers or UIDs. A diffusion series brings its ADC, and an ADC its diffusion series."""
    if phases:
        stacks = [stack for stack in stacks if stack.first.series.study == phases[0].first.series.study]
    used = {volume.stack for volume in phases}
    others, chosen = [stack for stack in stacks if stack not in used], list[Stack]()
    with quietly():
        for name in wanted:
            named = [stack for stack in stacks if name in (str(stack.first.series.number), stack.first.series.uid)]
            if not named:
                raise InputError(f"The exam's study has no series {name} of MR images to align.", also=None)
            if used.issuperset(named):
                raise InputError(f"Series {name} holds phases of the exam, which are corrected anyway.", also=None)
            chosen += [stack for stack in named if stack not in used]
        sources = {stack: source for stack in others if (source := _diffusion_of(stack, others))}
        chosen += [sources[stack] for stack in chosen if stack in sources]
        chosen += [stack for stack, source in sources.items() if source in chosen]
        groups: list[tuple[int | None, list[DicomVolume]]] = []
        for stack in sorted(dict.fromkeys(chosen), key=lambda stack: stack in sources):
            for volume in stack.volumes:
                if volume.problem:
                    raise InputError(f"The {stack.first.series} {volume.problem}", also=None)
                phase = _phase_with(volume, phases)
                kin = (group for at, group in groups if at == phase and _are_one(volume, group[0], sources.get(stack)))
                if (group := next(kin, None)) is None:
                    groups.append((phase, group := []))
                group.append(volume)
        limits.check_companions([volume.grid.shape for _, group in groups for volume in group])
        return [
            Companion(
                [load_volumes({0: volume}, Progress(), f"The {volume.first.series}")[0] for volume in group],
                [_contrast(volume, phase) for volume in group],
                phase,
            )
            for phase, group in groups
        ]


def offered(stacks: Sequence[Stack], phases: Sequence[DicomVolume]) -> dict[str, str]:
    """The label of each other series that is worth aligning, by its number or UID."""
    used = {volume.stack for volume in phases}
    return {
        str(series.number or series.uid): str(series)
        for stack, series in ((each, each.first.series) for each in stacks if phases and each not in used)
        if series.study == phases[0].first.series.study
        and can_be_companion(stack.first.kind.exclusion)
        and min(stack.volumes[0].grid.shape) >= FEWEST_VOXELS_FOR_MOTION
    }


def _kind(frame: Frame) -> str:
    kind, named = frame.kind.by_header, contrast_in(frame.series.description)
    if kind.tokens & {"ADC", "ADC_MAP", "EADC"} or named in ("adc", "eadc"):
        return "eadc" if "EADC" in kind.tokens or named == "eadc" else "adc"
    if "diffusion" in kind.exclusion or named == "dwi":
        return "dwi"
    if "computed map" in kind.exclusion:
        return "map"
    by_header = "t2" if kind.exclusion == "not T1-weighted" else "t1"
    return f"{by_header}_" * bool(frame.kind.dixon) + (frame.kind.dixon.replace("-", "_") or by_header)


def _contrast(volume: DicomVolume, phase: int | None) -> Contrast:
    kind, (tags,) = _kind(volume.first), tags_of([volume.first])
    b_value = tags.number("DiffusionBValue", *vendor_of(tags).b_value) if kind == "dwi" else None
    name = kind if b_value is None else f"{kind}_b{b_value:.0f}"
    name += "" if phase is None or kind in MAPS else f"_phase_{phase}"
    return Contrast(name, kind in MAPS, volume.first.series.number)


def _diffusion_of(stack: Stack, others: Sequence[Stack]) -> Stack | None:
    """The series that an ADC map was computed from: on its grid, of its time, or else the last before it."""
    if _kind(stack.first) not in ("adc", "eadc"):
        return None
    own, number = stack.volumes[0], stack.first.series.number or 0
    rivals = [
        each for each in others if _kind(each.first) == "dwi" and same_but_for_rounding(own.grid, each.volumes[0].grid)
    ]

    def distance(other: Stack) -> tuple[bool, bool, int]:
        steps = number - (other.first.series.number or 0)
        return not _start_together(own, other.volumes[0]), steps < 0, abs(steps)

    return min(rivals, key=distance, default=None)


def _start_together(one: DicomVolume, other: DicomVolume) -> bool:
    first, second = (earliest(list(volume.slices.values())).stamps.acquisition for volume in (one, other))
    return first is not None and second is not None and abs(elapsed_s(first, second)) <= SAME_START_S


def _are_one(volume: DicomVolume, other: DicomVolume, source: Stack | None) -> bool:
    is_kin = (
        other.stack is source or volume.first.series.uid == other.first.series.uid or _start_together(volume, other)
    )
    return is_kin and same_but_for_rounding(volume.grid, other.grid)


def _phase_with(volume: DicomVolume, phases: Sequence[DicomVolume]) -> int | None:
    """The phase that shares its acquisition. A map made from several phases goes with the first."""
    alike = [index for index, phase in enumerate(phases) if same_but_for_rounding(volume.grid, phase.grid)]
    if alike and _kind(volume.first) == "map":
        return alike[0]
    together = [index for index in alike if _start_together(volume, phases[index])]
    if len(together) > 1:  # every volume of the series bears the series' start
        place = volume.stack.volumes.index(volume)
        together = [index for index in together if phases[index].stack.volumes.index(phases[index]) == place]
    return together[0] if len(together) == 1 else None
