"""The commands: arguments in, exit code out."""

from __future__ import annotations

import logging
import signal
from collections import Counter
from contextlib import ExitStack, nullcontext
from dataclasses import replace
from enum import IntEnum
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from breastdce import __version__
from breastdce._runtime.process import loading_for_one_job
from breastdce.cli import arguments, pacs, terminal
from breastdce.cli.head_start import forked_workers, headers_read_meanwhile
from breastdce.errors import BreastDCEError, worded
from breastdce.options import JobOptions, as_flag
from breastdce.settings import Settings

if TYPE_CHECKING:
    from breastdce.job import Source


class Exit(IntEnum):
    DONE = 0
    FAILED = 1  # click itself gives 2 for a mistyped command
    UNRELIABLE = 3
    INTERRUPTED = 130


class _Command(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """click alone would keep the last of two values, and drop the first without a word."""
        for option, count in Counter(self.make_parser(ctx).parse_args(list(args))[2]).items():
            if count > 1 and not option.multiple:
                ctx.fail(f"{option.opts[-1]} is given {count} times, and takes one value. Give it once.")
        return super().parse_args(ctx, args)


class _Commands(click.Group):
    command_class = _Command

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> None:
        """Turn what a command returns into the exit code, and whatever it raises into one plain message."""
        earlier = signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that a job system's stop tidies up
        try:
            ctx.exit(super().invoke(ctx) or Exit.DONE)
        except KeyboardInterrupt:
            terminal.notice("Stopped. Whatever was not finished has been left out. Run the command again to do it.")
            ctx.exit(Exit.INTERRUPTED)
        except (click.ClickException, click.exceptions.Exit, BrokenPipeError):
            raise
        except Exception as error:
            if ctx.params["debug"]:
                raise
            if isinstance(error, BreastDCEError):
                message = worded(error.message, as_flag)
            else:
                message = f"breastdce failed unexpectedly: {error!r}. Please report it, with `breastdce --debug ...`."
            raise click.ClickException(terminal.plain(message)) from error
        finally:
            signal.signal(signal.SIGTERM, earlier)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(__version__, prog_name="breastdce")
@click.option("--debug", is_flag=True, help="Show the traceback of an error.")
def main(debug: bool) -> None:
    """Remove patient motion from dynamic contrast-enhanced breast MRI. Research software, not a medical device.

    \b
      breastdce demo
      breastdce inspect STUDY
      breastdce correct STUDY -o OUT
      breastdce measure OUT --tumour-mask MASK
      breastdce compare EARLIER LATER -o OUT
      breastdce batch COHORT -o OUT
      breastdce listen -o OUT --send-to PACS@HOST:104

    Exit codes: 0 done, 1 bad input or a failed exam, 2 a mistyped command, 3 done but an alignment is unreliable,
    130 interrupted.
    """


@main.command(short_help="Correct a synthetic exam, to see what you get.")
@click.option("-o", "--out", metavar="OUT", type=arguments.PATH, default="breastdce-demo", show_default=True)
@arguments.overwrite
@click.option("--seed", type=click.IntRange(min=0), metavar="N", default=0, help="Another anatomy and motion.")
@arguments.settings
def demo(out: Path, overwrite: bool, seed: int, **given: Any) -> Exit:
    """Make a phantom exam with known motion, correct it, and write the results with a before/after picture."""
    options = arguments.job_options(given | {"picture": True})

    from breastdce.output import read_result
    from breastdce.output.layout import PICTURE
    from breastdce.phantom import make_phantom

    phantom = make_phantom(seed)
    code = _correct(phantom.exam, out, options, overwrite)
    click.echo(terminal.plain(f"Before and after: {out / PICTURE}"))
    if options.settings.reference == 0:  # the true motion is known from the pre-contrast phase
        last = len(phantom.exam.phases) - 1
        before, after = (phantom.errors_mm(each, last).mean() for each in (None, read_result(out).phases[last].motion))
        click.echo(
            f"Against the known motion, the last phase was {before:.2f} mm off on average, and is {after:.2f} mm off."
        )
    return code


@main.command(short_help="Show what would be corrected, and what is left out.")
@arguments.inputs
@arguments.choices
def inspect(inputs: tuple[Path, ...], **choices: Any) -> None:
    """Show what was found in INPUT, which phases were chosen, and why the rest was left out."""
    from breastdce import io
    from breastdce.errors import InputError

    with terminal.progress_bar() as progress:
        found = io.inspect(
            inputs, **{name: value for name, value in choices.items() if value is not None}, progress=progress
        )
    click.echo(
        terminal.plain(str(replace(found, problem="", notes=tuple(worded(note, as_flag) for note in found.notes))))
    )
    if found.problem:
        raise InputError(found.problem)


@main.command(short_help="Correct one exam.")
@arguments.inputs
@click.option("-o", "--out", metavar="OUT", type=arguments.PATH, required=True, help="The folder for the results.")
@arguments.overwrite
@arguments.choices
@arguments.settings
@arguments.also
@arguments.masks
@arguments.places
@arguments.outputs
@click.option("--dicom-study", metavar="STUDY", type=arguments.PATH, help="With --dicom and other input: its study.")
@click.option("--picture", is_flag=True, help="Also write a before/after picture.")
@arguments.send_to
@arguments.tls
def correct(inputs: tuple[Path, ...], out: Path, overwrite: bool, send_to: str | None, tls: Any, **given: Any) -> Exit:
    """Correct the exam in INPUT: a DICOM study (folder or zip), a 4D NIfTI or NRRD file, or a folder or list of 3D
    files in time order.

    OUT gets corrected/, transforms/, maps/, tables/, report.html and summary.json.

    \b
      breastdce correct STUDY -o OUT --dicom
      breastdce correct pre.nii post1.nii post2.nii -o OUT --times 0,90,450
    """
    if tls and not send_to:
        raise click.UsageError("--tls is for --send-to. Give that too, or neither.")
    destination = send_to and pacs.destination(send_to, tls)
    code = _correct(inputs, out, arguments.job_options(given | {"dicom": given["dicom"] or bool(send_to)}), overwrite)
    if destination:
        pacs.deliver(out, destination)
    return code


def _correct(source: Source, out: Path, options: JobOptions, overwrite: bool) -> Exit:
    with ExitStack() as undo:
        with loading_for_one_job(), headers_read_meanwhile(source if isinstance(source, tuple) else (), undo):
            from breastdce.job import run_job
            from breastdce.warmup import COMPILING, load_the_rest, on_first_compile

            undo.enter_context(on_first_compile(lambda: terminal.notice(COMPILING)))
            progress = undo.enter_context(terminal.progress_bar())
            load_the_rest()
        summary = run_job(source, out, options, overwrite=overwrite, progress=progress)
    terminal.show_verdicts(summary)
    terminal.show_figures(summary, out)
    return _exit_code(summary)


def _exit_code(summary: dict[str, Any]) -> Exit:
    verdicts = [each["verdict"] for each in (summary, *summary.get("also", ()))]
    return Exit.UNRELIABLE if "unreliable" in verdicts else Exit.DONE


@main.command(short_help="Measure a result again, without registering.")
@click.argument("out", type=arguments.PATH)
@arguments.places
@click.option("--afresh", is_flag=True, help="Forget the places of earlier runs, and edits made in Slicer.")
@arguments.changes
@click.option("--times", "times_s", metavar="0,90,180", help="Each phase's start, in seconds or as m:ss.")
@click.option("--input", "inputs", type=arguments.PATH, multiple=True, help="The exam as acquired. May be repeated.")
@click.option("--series", metavar="2,4,17|A", help="With --input: as given to `correct`.")
@click.option("--drop", metavar="1,3", help="With --input: as given to `correct`.")
@arguments.identify
def measure(out: Path, inputs: tuple[Path, ...], series: str | None, drop: str | None, **given: Any) -> Exit:
    """Update the tables, report and summary in OUT with other places, times or thresholds. What is not given stays as
    it was. Only figures before correction may need the input again.

    \b
      breastdce measure OUT --tumour-mask lesions.seg.nrrd --drawn-on 1
      breastdce measure OUT --set analysis.enhancement_percent=50
    """
    if not inputs and (series or drop):
        raise click.UsageError("--series and --drop choose phases of the input. Give --input too.")
    changes = arguments.setting_changes(given.pop("changes"))
    with terminal.progress_bar() as progress:
        with loading_for_one_job():
            from breastdce import io, remeasuring

        original = io.read_exam(inputs, series=series, drop=drop or (), fill_missing=True) if inputs else None
        places = arguments.in_lps(given)
        summary = remeasuring.measure(out, settings=changes, original=original, progress=progress, **places)
    terminal.show_figures(summary, out)
    return _exit_code(summary)


@main.command(short_help="Compare the results of two visits.")
@click.argument("earlier", type=arguments.PATH)
@click.argument("later", type=arguments.PATH)
@click.option("-o", "--out", metavar="OUT", type=arguments.PATH, required=True, help="The folder for the comparison.")
@arguments.overwrite
def compare(earlier: Path, later: Path, out: Path, overwrite: bool) -> Exit:
    """Align two result folders of one patient, pair their lesions, and give the change in tumour volume and diameter.
    The studies' dates decide which is the earlier one.

    OUT gets tables/changes.csv, masks/, transforms/, report.html and summary.json.
    """
    with terminal.progress_bar() as progress:
        with loading_for_one_job():
            from breastdce import comparing

        summary = comparing.compare(earlier, later, out, overwrite=overwrite, progress=progress)
    terminal.show_comparison(summary, out)
    return _exit_code(summary)


@main.command(short_help="Correct a cohort, here or on a Dask cluster.")
@click.argument("root", type=arguments.PATH)
@click.option("-o", "--out", metavar="OUT", type=arguments.PATH, required=True, help="The folder for the results.")
@click.option("--scheduler", metavar="ADDRESS", help="Use this running Dask scheduler, instead of this machine.")
@click.option("--workers", metavar="N", type=int, help="Exams at once.  [default: what cores and memory allow]")
@arguments.choices
@arguments.settings
@click.option("--masks", metavar="FOLDER", type=arguments.PATH, help="A tumour mask for each exam, named for its case.")
@click.option("--drawn-on", metavar="N", type=int, help="The phase on which masks were drawn.  [default: reference]")
@click.option("--dataset", is_flag=True, help="Also write OUT/dataset, under the input's own folder and file names.")
@arguments.outputs
def batch(root: Path, out: Path, **given: Any) -> Exit:
    """Correct every exam in ROOT: a folder with DICOM studies, 4D files or folders of 3D files at any depth, or a CSV
    list with a `path` column and, if you like, `name`, `series`, `drop`, `times`, `reference`, `region`, `outline`,
    `tumour_mask`, `drawn_on`, `tumour_box` and `earlier`.

    OUT gets a folder for each exam, lesions.csv, and cohort.csv and index.html with the worst first. Run the command
    again to do only what is missing, or was made from other inputs or settings.
    """
    own = {name: given.pop(name) for name in ("scheduler", "workers", "masks", "drawn_on", "dataset")}
    options = arguments.job_options(given)
    logging.getLogger("distributed.client").disabled = True  # it logs tracebacks for what we put into words
    with nullcontext() if own["scheduler"] else forked_workers(), terminal.progress_bar(log=True) as progress:
        from breastdce.batch import run_batch
        from breastdce.batch.cohort import INDEX

        cohort = run_batch(root, out, options, **own, progress=progress)
    terminal.show_cohort(cohort, out / INDEX)
    return Exit.FAILED if cohort.counts["failed"] else Exit.UNRELIABLE if cohort.counts["unreliable"] else Exit.DONE


main.command(short_help="Receive studies from a PACS, and send the results back.")(pacs.listen)
main.command(short_help="Send a result's DICOM to a PACS.")(pacs.send)


@main.command(short_help="List every setting that --set takes.")
def settings() -> None:
    """List every setting of the engine with its default, as --set takes it."""
    for name, default, entry in Settings().walk():
        terminal.show_setting(name, default, entry.metadata)


@main.command("compile", short_help="Compile now, so that no later run has to.")
def compile_kernels() -> None:
    """Compile the engine's inner loops for this machine and cache them. Otherwise the first run does it."""
    with terminal.progress_bar() as progress:
        from breastdce.warmup import COMPILING, compile_all, on_first_compile

        with on_first_compile(lambda: terminal.notice(COMPILING)):
            compile_all(progress)
    click.echo("Everything is compiled.")
