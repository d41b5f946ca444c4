"""The batch itself: find the exams, skip those that are done, run the rest, and keep the tables up to date."""

import os
import time
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from breastdce._runtime.paths import user_path
from breastdce.batch.cohort import Cohort, Outcome, claim_tables
from breastdce.batch.dataset import Share
from breastdce.batch.discovery import find_exams
from breastdce.batch.entry import Entry
from breastdce.batch.listing import read_list
from breastdce.batch.masks import with_masks
from breastdce.batch.visits import compare_listed
from breastdce.errors import BreastDCEError, InputError, OutputError, SettingsError, worded
from breastdce.options import JobOptions, as_flag
from breastdce.output.folder import FolderBusy, Manifest, claimed, is_current
from breastdce.progress import Progress, ProgressCallback

TABLES_EVERY_S = 10.0
BUSY_RETRY_S = 2.0
LEAST_EXAM_BYTES = 2_500_000_000  # what a worker needs for a large clinical exam, however well its files are packed
BYTES_PER_FILE_BYTE = 4


@dataclass(frozen=True, eq=False)
class _Task:
    entry: Entry
    options: JobOptions
    folder: Path
    made_from: str
    input_bytes: int
    share: Share | None  # of the dataset, if one is asked for

    @property
    def is_done(self) -> bool:
        return is_current(self.folder, self.made_from) and (not self.share or self.share.is_current(self.made_from))


def run_batch(
    source: str | os.PathLike[str],
    folder: str | os.PathLike[str],
    options: JobOptions = JobOptions(),  # noqa: B008 (it is frozen)
    *,
    masks: str | os.PathLike[str] | None = None,
    drawn_on: int | None = None,
    dataset: bool = False,
    scheduler: Any = None,
    workers: int | None = None,
    progress: ProgressCallback | None = None,
) -> Cohort:
    """Correct every exam in `source`, a folder tree or a CSV list, each into a folder of its own within `folder`.

    Exams that an earlier run finished from the same inputs and options are kept. An exam that fails is explained in
    the result, and stops no other. `scheduler` is the address of a Dask scheduler, or a cluster or client; by default
    a local cluster is started, with `workers` processes or as many as cores and memory allow. `options` apply to
    every exam, and `progress` is as for `register`.

    Args:
        masks: A folder with a tumour mask for each exam, named for its case.
        drawn_on: The phase on which the masks were drawn, unless the list says otherwise.
        dataset: Also write the corrected exams under the input's own names.
    """
    if not (find_spec("distributed") and find_spec("cryptography")):
        raise SettingsError('A batch needs Dask. Install the extra for it: pip install ".[batch]" in the checkout.')
    if workers is not None and (workers < 1 or scheduler is not None):
        raise SettingsError("The number of workers is 1 or more, and is for the local cluster only. Leave it out.")
    root, out, report = user_path(source).absolute(), user_path(folder).absolute(), Progress(progress)
    if out.resolve() == root.resolve():
        raise OutputError(f"{folder} is the input. Give the results a folder of their own.")
    with claimed(out), ExitStack() as stopping:
        report(0, "Finding exams")
        entries = _entries(root, masks, drawn_on)
        claim_tables(out, root)
        outcomes, tasks = _planned(entries, options, out, dataset)
        reused = sum(bool(outcome.verdicts) for outcome in outcomes.values())
        written_at = time.monotonic()
        Cohort.of(list(outcomes.values()), reused).write(out)
        try:
            report(0, f"0 of {len(tasks)} exams done")
            connect = cache(lambda: stopping.enter_context(_connection(tasks, scheduler, workers)))
            tasks.sort(key=lambda task: -task.input_bytes)  # so that no long exam starts last
            endings = stopping.enter_context(closing(_run({task: partial(_correct, task) for task in tasks}, connect)))
            for done, (task, problem) in enumerate(endings, 1):
                outcomes[task.folder.name] = _outcome(task, problem, out)
                if time.monotonic() - written_at > TABLES_EVERY_S:
                    written_at = time.monotonic()
                    with suppress(OutputError):  # a table that is open in a spreadsheet must not stop the work
                        Cohort.of(list(outcomes.values()), reused).write(out)
                report(done / len(tasks), f"{done} of {len(tasks)} exams done")
            compare_listed(entries, outcomes, out, lambda work: stopping.enter_context(closing(_run(work, connect))))
        finally:
            cohort = Cohort.of(list(outcomes.values()), reused)
            cohort.write(out)
    return cohort


def _entries(root: Path, masks: str | os.PathLike[str] | None, drawn_on: int | None) -> list[Entry]:
    entries = find_exams(root) if root.is_dir() else read_list(root)
    if not entries:
        raise InputError(
            f"No exam was found in {root}. Give a CSV list with a 'path' column, or a folder that holds DICOM studies, "
            "4D files or folders of 3D files."
        )
    entries = entries if masks is None else with_masks(entries, user_path(masks).absolute())
    if drawn_on is not None and not any("tumour_mask" in entry.choices for entry in entries):
        raise SettingsError("A phase is named for the masks, but no exam has a mask.", masks=None)
    shared = {} if drawn_on is None else {"drawn_on": str(drawn_on)}
    return [
        replace(each, choices={**shared, **each.choices}) if "tumour_mask" in each.choices else each for each in entries
    ]


def _planned(
    entries: Sequence[Entry], options: JobOptions, out: Path, dataset: bool
) -> tuple[dict[str, Outcome], list[_Task]]:
    """Where each exam stands, by its folder's name, and what is left to do. An exam listed twice counts once."""
    outcomes, tasks = {}, []
    entries = list({entry.folder_name: entry for entry in entries}.values())
    shares = Share.of_each(entries, out) if dataset else {}
    for entry in entries:
        share = shares.get(entry.folder_name)
        try:
            own_options = entry.options(options)
            task = _Task(entry, own_options, out / entry.folder_name, *entry.fingerprint(own_options), share)
            if task.is_done:
                outcomes[entry.folder_name] = _outcome(task, "", out)
                continue
            tasks.append(task)
            outcomes[entry.folder_name] = Outcome.unfinished(entry, out)
        except BreastDCEError as error:
            outcomes[entry.folder_name] = Outcome.unfinished(entry, out, worded(error.message, as_flag))
            if share:
                share.withdraw()
    return outcomes, tasks


def _connection(tasks: Sequence[_Task], scheduler: Any, workers: int | None) -> AbstractContextManager[Any]:
    from breastdce.batch import cluster

    if scheduler is not None:
        return cluster.remote_client(scheduler)
    bytes_each = max([LEAST_EXAM_BYTES, *(BYTES_PER_FILE_BYTE * task.input_bytes for task in tasks)])
    return cluster.local_client(*cluster.fit_workers(len(tasks), bytes_each, workers))


def _run[Key](
    work: Mapping[Key, Callable[[ProgressCallback], object]], connect: Callable[[], Any]
) -> Generator[tuple[Key, str], None, None]:
    """Yields what went wrong with each, or "", as it ends."""
    if work:
        from breastdce.batch import cluster

        yield from cluster.run_all(connect(), {key: partial(_attempted, each) for key, each in work.items()})


def _attempted(work: Callable[[ProgressCallback], object]) -> str:
    """On a worker."""
    from breastdce.batch.cluster import while_wanted

    wanted = while_wanted()
    while wanted(0, ""):
        try:
            work(wanted)
            break
        except FolderBusy:  # a worker of a run that was stopped has not let go of it yet
            time.sleep(BUSY_RETRY_S)
        except BreastDCEError as error:
            return worded(error.message, as_flag)
        except Exception as error:
            return f"breastdce failed unexpectedly: {error!r}. `breastdce --debug correct` on this exam shows where."
    return ""


def _correct(task: _Task, progress: ProgressCallback) -> None:
    """Make one exam's folder current. If only places, thresholds or outputs have changed, its registration stands."""
    from breastdce.io import read_exam
    from breastdce.job import run_job, write_result
    from breastdce.output import read_result

    options, stamp = task.options, Manifest.of(task.folder).made_from
    how: dict[str, Any] = {"overwrite": True, "progress": progress, "made_from": task.made_from}
    if task.share:
        task.share.withdraw()
    if stamp.partition(":")[0] != task.made_from.partition(":")[0] or not is_current(task.folder, stamp):
        run_job(task.entry.paths, task.folder, options, **how)
    elif stamp != task.made_from:
        result = read_result(task.folder, read_exam(task.entry.paths, **options.reading))
        write_result(replace(result, settings=options.settings), task.folder, options, **how)
    if task.share:
        task.share.write(task.entry, options, task.folder, task.made_from)


def _outcome(task: _Task, problem: str, out: Path) -> Outcome:
    if not problem:
        try:
            return Outcome.finished(task.entry, out)
        except InputError as error:
            problem = f"{error} On a cluster, every machine must see the output folder under the same path."
    return Outcome.unfinished(task.entry, out, problem)
