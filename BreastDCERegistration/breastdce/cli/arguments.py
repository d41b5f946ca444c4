"""The options that several commands share, and their way into `JobOptions`."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

from breastdce.errors import SettingsError
from breastdce.options import JobOptions, typed_numbers
from breastdce.settings import Settings

Command = Callable[..., Any]
PATH = click.Path(path_type=Path, readable=False)  # the engine says better what is wrong with a path
_MAIN_SETTINGS = [(name, default, entry) for name, default, entry in Settings().walk() if "." not in name]


class _Numbers(click.ParamType):
    name = "numbers"

    def __init__(self, count: int) -> None:
        self.count = count

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> list[float]:
        try:
            numbers = typed_numbers(value)
        except ValueError:
            numbers = []
        if len(numbers) != self.count or not all(map(math.isfinite, numbers)):
            self.fail(f"{value!r} is not {self.count} numbers with commas between them.", param, ctx)
        return numbers


def _together(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _setting_option(name: str, default: Any, metadata: Any) -> Callable[[Command], Command]:
    flag = name.replace("_", "-")
    if isinstance(default, bool):
        text = f"{metadata['help']}  [default: {'on' if default else 'off'}]"
        return click.option(f"--{flag}/--no-{flag}", default=None, help=text)
    form = f"[{'|'.join(metadata['choices'])}]" if metadata["choices"] else "N"
    return click.option(f"--{flag}", metavar=form, help=f"{metadata['help']}  [default: {default}]")


inputs = click.argument("inputs", metavar="INPUT...", nargs=-1, required=True, type=PATH)
overwrite = click.option("--overwrite", is_flag=True, help="Replace earlier results in OUT. Your own files there stay.")

choices = _together(
    click.option("--series", metavar="2,4,17|A", help="The DICOM series to use, or a candidate's letter in `inspect`."),
    click.option("--drop", metavar="1,3", help="Leave out these phases, numbered from 0 as `inspect` lists them."),
    click.option("--times", "times_s", metavar="0,90,180", help="Each phase's start, in seconds or as m:ss."),
    click.option("--fill-missing", is_flag=True, help="Interpolate missing slices, instead of stopping."),
    click.option(
        "--baseline/--no-baseline",
        "has_baseline",
        default=None,
        help="Say whether the first phase is before contrast, where the headers get it wrong.",
    ),
)

changes = click.option(
    "--set",
    "changes",
    metavar="NAME=VALUE",
    multiple=True,
    help="Change any setting that `breastdce settings` lists. May be repeated.",
)
identify = click.option("--identify", is_flag=True, help="Show the patient's name and ID in the report.")

settings = _together(
    *(_setting_option(name, default, entry.metadata) for name, default, entry in _MAIN_SETTINGS),
    click.option("--preset", type=click.Choice(["paper"]), help="Start from the published method's own parameters."),
    changes,
)

masks = _together(
    click.option("--region", metavar="MASK", type=PATH, help="Let only the tissue in this mask image steer the fit."),
    click.option("--outline", metavar="MASK", type=PATH, help="A mask of the breasts, or a corrected anatomy map."),
)


also = click.option(
    "--also",
    metavar="SERIES|FILE",
    multiple=True,
    help="Align another image too, such as T2 or diffusion: a series number, or a path. May be repeated.",
)


def _box_option(name: str, text: str) -> Callable[[Command], Command]:
    return click.option(name, metavar="L,P,S,L,P,S", type=_Numbers(6), multiple=True, help=f"{text} May be repeated.")


places = _together(
    _box_option("--tumour-box", "Measure tumour volume in the box with these opposite corners, in millimetres."),
    _box_option("--omit-box", "Count nothing in this box as tumour."),
    click.option("--tumour-mask", metavar="MASK", type=PATH, help="Measure each label of this mask as a lesion."),
    click.option(
        "--point", "points", metavar="L,P,S", type=_Numbers(3), multiple=True, help="Add the curve at a point."
    ),
    click.option(
        "--segment", "segments", metavar="MASK", type=PATH, multiple=True, help="Add the mean curve of a mask image."
    ),
    click.option("--carry", metavar="MASK", type=PATH, multiple=True, help="Write a mask onto the corrected exam."),
    click.option(
        "--drawn-on", metavar="N", type=int, help="The phase on which masks were drawn.  [default: reference]"
    ),
    click.option("--ras", is_flag=True, help="Points and corners are R,A,S, as Slicer shows them."),
)

outputs = _together(
    click.option(
        "--dicom", is_flag=True, help="Also write the images, lesions and report as DICOM, in the source study."
    ),
    click.option("--dicom-unreliable", is_flag=True, help="With --dicom, write unreliable phases too, marked as such."),
    identify,
    click.option("--compress", is_flag=True, help="Write the corrected phases as .nii.gz, in about half their size."),
    click.option(
        "--analysis/--no-analysis", "analyse", default=True, help="Write maps, tables and the report.  [default: on]"
    ),
)


send_to = click.option("--send-to", metavar="TITLE@HOST:PORT", help="Send the results to this PACS, as DICOM.")
tls = click.option(
    "--tls",
    metavar="CERTIFICATE KEY AUTHORITY",
    type=PATH,
    nargs=3,
    help="Use TLS, with these PEM files. The other side needs a certificate from that authority.",
)


def job_options(given: dict[str, Any]) -> JobOptions:
    """From the values of any of the options above."""
    given = in_lps(given)
    main = [(name, value) for name, _, _ in _MAIN_SETTINGS if (value := given.pop(name)) is not None]
    changed = setting_changes(given.pop("changes"), main)
    settings = Settings().changed(changed)
    if given.pop("preset"):
        settings = Settings.paper(settings.method).changed(changed)
    return JobOptions(settings=settings, **{name: value for name, value in given.items() if value is not None})


def setting_changes(typed: Sequence[str], others: Sequence[tuple[str, Any]] = ()) -> dict[str, Any]:
    asked = list(others)
    for change in typed:
        name, equals, value = change.partition("=")
        if not equals:
            raise SettingsError(f"--set {change} gives no value. Write it as --set NAME=VALUE.")
        asked.append((name.strip().replace("-", "_"), value))
    changed = dict(asked)
    if twice := [name for name, value in asked if changed[name] != value]:
        raise SettingsError(f"The setting {twice[0]} is given twice. Give it once.")
    return changed


def in_lps(given: dict[str, Any]) -> dict[str, Any]:
    """With points and corners under the names that `JobOptions` has for them."""
    given = dict(given)
    sign = -1 if given.pop("ras", False) else 1
    for name in ("tumour_box", "omit_box", "points"):
        if numbers := [number for each in given.pop(name, ()) for number in each]:
            points = zip(numbers[::3], numbers[1::3], numbers[2::3], strict=True)
            given[f"{name}_lps"] = tuple((sign * x, sign * y, z) for x, y, z in points)
    return given
