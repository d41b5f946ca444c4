"""Choosing the exam among the sets of phases, and saying why everything else was left out."""

from collections.abc import Sequence
from typing import NamedTuple

from breastdce.errors import InputError, Message
from breastdce.io.dicom.select.missing_phases import with_misnamed
from breastdce.io.dicom.select.sets import PhaseSet, difference, sets_of
from breastdce.io.dicom.select.volumes import Stack
from breastdce.io.found import Candidate, LeftOut, letter, listed
from breastdce.io.options import ReadOptions
from breastdce.io.scans import drawbacks


class Pick(NamedTuple):
    exam: PhaseSet | None
    notes: Sequence[str] = ()
    problem: str = ""  # why there is no exam


def choose(stacks: Sequence[Stack], options: ReadOptions) -> tuple[Pick, list[Candidate], list[LeftOut]]:
    sets = sets_of([stack for stack in stacks if not stack.first.kind.exclusion])
    exams = {letter(index): each for index, each in enumerate(s for s in sets if len(s.timeline.volumes) > 1)}
    labels = _labels(exams)
    if options.letter:
        if options.letter not in exams:
            raise InputError(f"There is no candidate {options.letter}. The study has: {_listed(labels) or 'none'}.")
        pick = Pick(exams[options.letter])
    elif options.series:
        pick = _named_series(stacks, options.series)
    else:
        pick = _best(exams, labels) if exams else Pick(None, problem=_no_exam(stacks, sets))
    if pick.exam and (options.letter or not options.series):
        others = [stack for stack in stacks if stack not in pick.exam.stacks]
        pick = pick._replace(exam=with_misnamed(pick.exam, others))
    used, left_out = set(pick.exam.stacks if pick.exam else ()), []
    rivals = {stack: key for key, each in exams.items() for stack in each.stacks}
    for stack in sorted(stacks, key=lambda stack: (stack.first.series.study, stack.first.series.number or 0)):
        if stack not in used and (pick.exam or stack not in rivals):
            kind = f" ({stack.first.kind.text})" if stack.first.kind.text else ""
            key = rivals.get(stack, "")
            reason = "not among the series asked for" if options.series else _reason(stack, pick.exam, key, exams)
            left_out.append(LeftOut(f"{stack.first.series}{kind}", stack.first.kind.exclusion or reason))
    candidates = [
        Candidate(key, labels[key], bool(used) and used >= set(each.stacks), each.first.series.patient_id)
        for key, each in exams.items()
    ]
    return pick, candidates, left_out


def _drawbacks(exam: PhaseSet) -> dict[str, float]:
    first, volumes = exam.first, exam.timeline.volumes
    return drawbacks(first.kind, first.protocol, volumes[0].grid.shape[0], len(volumes), exam.timeline.times_s)


def _rank(exam: PhaseSet, rivals: Sequence[PhaseSet]) -> tuple[float, ...]:
    """Echoes of one series that carry no number are ranked by their echo time."""
    echo_ms = exam.first.protocol.echo_ms or 0
    own = exam.first.series
    later_echo = any(each.first.series == own and (each.first.protocol.echo_ms or 0) < echo_ms for each in rivals)
    return *_drawbacks(exam).values(), later_echo


def _leaders(exams: Sequence[PhaseSet]) -> list[PhaseSet]:
    """The best of each study; more than one where nothing decides between them."""
    leaders = []
    for study in dict.fromkeys(exam.first.series.study for exam in exams):
        own = [exam for exam in exams if exam.first.series.study == study]
        ranks = [_rank(exam, own) for exam in own]
        leaders += [exam for exam, rank in zip(own, ranks, strict=True) if rank == min(ranks)]
    return leaders


def _best(exams: dict[str, PhaseSet], labels: dict[str, str]) -> Pick:
    leaders = _leaders(list(exams.values()))
    keys = [key for key, exam in exams.items() if exam in leaders]
    if len(leaders) > 1:
        tied = _listed({key: labels[key] for key in keys})
        text = f"The input holds {len(leaders)} dynamic exams, and nothing says which is meant. {tied}."
        return Pick(None, problem=Message(f"{text} Choose one by its letter.", series=keys[0]))
    others = _listed({key: label for key, label in labels.items() if key != keys[0]})
    text = f"Of {len(exams)} dynamic sets, {keys[0]} was chosen: {labels[keys[0]]}. For another, give its letter."
    return Pick(leaders[0], [Message(f"{text} {others}.", series=None)] * (len(exams) > 1))


def _named_series(stacks: Sequence[Stack], wanted: Sequence[str]) -> Pick:
    """The user's series are the exam, whatever our rules say of them. Of each, the best kind of image is taken."""
    picked: list[Stack] = []
    for name in wanted:
        own = [stack for stack in stacks if name in (str(stack.first.series.number), stack.first.series.uid)]
        if not own:
            numbers = listed(sorted({stack.first.series.number or 0 for stack in stacks}), most=30) or "none"
            text = f"There is no series {name!r}. Those with MR images are {numbers}. Give numbers, or one letter."
            raise InputError(text, series=None)
        leaders = _leaders(sets_of([stack for stack in own if not stack.first.kind.exclusion] or own))
        picked += [stack for each in leaders for stack in each.stacks if stack not in picked]
        if len(leaders) > 1 or len({stack.first.series.study for stack in picked}) > 1:
            text = f"Series {name} holds several stacks, or belongs to several studies or another one. Give a letter."
            return Pick(None, problem=Message(text, series=None))
    notes = []
    for stack in picked:
        if stack.first.kind.exclusion:
            notes.append(f"On request, {stack.first.series} is used, though it is {stack.first.kind.exclusion}.")
        elif differing := difference(picked[0], stack):
            notes.append(f"On request, {stack.first.series} is used, though its {differing} differs.")
    return Pick(PhaseSet(picked, in_given_order=True), notes)


def _labels(exams: dict[str, PhaseSet]) -> dict[str, str]:
    """Patients and studies are numbered, not named, since these labels go into messages."""
    studies = list(dict.fromkeys(exam.first.series.study for exam in exams.values()))
    patients = list(dict.fromkeys(study[:2] for study in studies))
    labels = {}
    for key, exam in exams.items():
        study = exam.first.series.study
        owner = f"patient {patients.index(study[:2]) + 1}, " * (len(patients) > 1)
        labels[key] = owner + f"study {studies.index(study) + 1}, " * (len(studies) > len(patients)) + str(exam)
    return labels


def _listed(labels: dict[str, str], most: int = 8) -> str:
    options = [f"{key}: {label}" for key, label in labels.items()]
    return "; ".join(options[:most] + [f"and {len(options) - most} more"] * (len(options) > most))


def _no_exam(stacks: Sequence[Stack], sets: Sequence[PhaseSet]) -> str:
    if stacks and all(stack.first.kind.exclusion == "our own export" for stack in stacks):
        text = "The input holds only series that breastdce exported. Give the original study, or name them."
        return Message(text, series=None)
    if len(sets) == 1 and len(stacks) == 1:
        return (
            f"The input holds only one phase ({sets[0].first.series}), and motion correction needs at least two. "
            "Give the folder of the whole study."
        )
    text = "No dynamic series was found: no T1-weighted scan has more than one phase. Give the whole study"
    return Message(f"{text}, or name the phases' series.", series=None)


def _reason(stack: Stack, chosen: PhaseSet | None, key: str, exams: dict[str, PhaseSet]) -> str:
    if stack.first.kind.exclusion or chosen is None:
        return "only one phase, and no other series was acquired like it"
    if stack.first.series.study != chosen.first.series.study:
        return "of another patient or study"
    if rival := exams.get(key):
        ours = _drawbacks(chosen)
        drawback = next((text for text, value in _drawbacks(rival).items() if value > ours[text]), "it is a later echo")
        return f"part of candidate {key}; {drawback}"
    return f"only one phase, whose {difference(chosen.stacks[0], stack) or 'grid or name'} differs from the exam's"
