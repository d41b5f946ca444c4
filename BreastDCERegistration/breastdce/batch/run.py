"""The batch itself: find the exams, skip those that are done, run the rest, and keep the tables up to date."""

import os
import time
from collections.abc import Generator, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from breastdce._runtime.paths import user_path
from breastdce.batch.cohort import Cohort, Outcome, claim_tables
from breastdce.batch.discovery import find_exams
from breastdce.batch.entry import Entry
from breastdce.batch.listing import read_list
from breastdce.errors import BreastDCEError, InputError, OutputError, SettingsError, worded
from breastdce.options import JobOptions, as_flag
from breastdce.output.folder import FolderBusy, claimed, is_current
from breastdce.progress import Progress, ProgressCallback

TABLES_EVERY_S = 10.0
BUSY_RETRY_S = 2.0
LEAST_EXAM_BYTES = 2_500_000_000  # what a worker needs for a large clinical exam, however well its files are packed
BYTES_PER_FILE_BYTE = 4


@dataclass(frozen=True)
class _Task:
    entry: Entry
    options: JobOptions
    folder: Path
    made_from: str
    input_bytes: int


def run_batch(
    source: str | os.PathLike[str],
    folder: str | os.PathLike[str],
    options: JobOptions = JobOptions(),  # noqa: B008 (it is frozen)
    *,
    scheduler: Any = None,
    workers: int | None = None,
    progress: ProgressCallback | None = None,
) -> Cohort:
    """Correct every exam in `source`, a folder tree or a CSV list, each into a folder of its own within `folder`.

    Exams that an earlier run finished from the same inputs and options are kept. An exam that fails is explained in
    the result, and stops no other. `scheduler` is the address of a Dask scheduler, or a cluster or client; by default
    a local cluster is started, with `workers` processes or as many as cores and memory allow. `options` apply to
    every exam, and `progress` is as for `register`.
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
        entries = _entries(root)
        claim_tables(out, root)
        outcomes, tasks = _planned(entries, options, out)
        reused = sum(bool(outcome.verdicts) for outcome in outcomes.values())
        written_at = time.monotonic()
        Cohort.of(list(outcomes.values()), reused).write(out)
        try:
            report(0, f"0 of {len(tasks)} exams done")
            endings = stopping.enter_context(closing(_run(tasks, scheduler, workers)))
            for done, (task, problem) in enumerate(endings, 1):
                outcomes[task.folder.name] = _outcome(task, problem, out)
                if time.monotonic() - written_at > TABLES_EVERY_S:
                    written_at = time.monotonic()
                    with suppress(OutputError):  # a table that is open in a spreadsheet must not stop the work
                        Cohort.of(list(outcomes.values()), reused).write(out)
                report(done / len(tasks), f"{done} of {len(tasks)} exams done")
        finally:
            cohort = Cohort.of(list(outcomes.values()), reused)
            cohort.write(out)
    return cohort


def _entries(root: Path) -> list[Entry]:
    entries = find_exams(root) if root.is_dir() else read_list(root)
    if not entries:
        raise InputError(
            f"No exam was found in {root}. Give a CSV list with a 'path' column, or a folder that holds DICOM studies, "
            "4D files or folders of 3D files."
        )
    return entries


def _planned(entries: Sequence[Entry], options: JobOptions, out: Path) -> tuple[dict[str, Outcome], list[_Task]]:
    """Where each exam stands, by its folder's name, and what is left to do. An exam listed twice counts once."""
    outcomes, tasks = {}, []
    for entry in {entry.folder_name: entry for entry in entries}.values():
        try:
            own_options = entry.options(options)
            task = _Task(entry, own_options, out / entry.folder_name, *entry.fingerprint(own_options))
            if is_current(task.folder, task.made_from):
                outcomes[entry.folder_name] = _outcome(task, "", out)
                continue
            tasks.append(task)
            outcomes[entry.folder_name] = Outcome.unfinished(entry, out)
        except BreastDCEError as error:
            outcomes[entry.folder_name] = Outcome.unfinished(entry, out, worded(error.message, as_flag))
    return outcomes, tasks


def _run(tasks: Sequence[_Task], scheduler: Any, workers: int | None) -> Generator[tuple[_Task, str], None, None]:
    if not tasks:
        return
    from breastdce.batch import cluster

    if scheduler is None:
        bytes_each = max(LEAST_EXAM_BYTES, BYTES_PER_FILE_BYTE * max(task.input_bytes for task in tasks))
        connection = cluster.local_client(*cluster.fit_workers(len(tasks), bytes_each, workers))
    else:
        connection = cluster.remote_client(scheduler)
    tasks = sorted(tasks, key=lambda task: -task.input_bytes)  # so that no long exam starts last
    with connection as client:
        for index, problem in cluster.run_all(client, {n: partial(_correct, task) for n, task in enumerate(tasks)}):
            yield tasks[index], problem


def _correct(task: _Task) -> str:
    """On a worker: make one exam's folder current, and return what went wrong, if anything."""
    from breastdce.batch.cluster import while_wanted
    from breastdce.job import run_job

    wanted = while_wanted()
    while wanted(0, "") and not is_current(task.folder, task.made_from):
        try:
            run_job(
                task.entry.paths, task.folder, task.options, overwrite=True, progress=wanted, made_from=task.made_from
            )
            break
        except FolderBusy:  # a worker of a run that was stopped has not let go of it yet
            time.sleep(BUSY_RETRY_S)
        except BreastDCEError as error:
            return worded(error.message, as_flag)
        except Exception as error:
            return f"breastdce failed unexpectedly: {error!r}. `breastdce --debug correct` on this exam shows where."
    return ""


def _outcome(task: _Task, problem: str, out: Path) -> Outcome:
    if not problem:
        try:
            return Outcome.finished(task.entry, out)
        except InputError as error:
            problem = f"{error} On a cluster, every machine must see the output folder under the same path."
    return Outcome.unfinished(task.entry, out, problem)
