"""The options that several commands share, and their way into `JobOptions`."""

import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from breastdce.errors import SettingsError
from breastdce.options import JobOptions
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
            numbers = [float(part) for part in re.findall(r"[^\s,;()\[\]]+", value.replace("\N{MINUS SIGN}", "-"))]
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

settings = _together(
    *(_setting_option(name, default, entry.metadata) for name, default, entry in _MAIN_SETTINGS),
    click.option("--preset", type=click.Choice(["paper"]), help="Start from the published method's own parameters."),
    click.option(
        "--set",
        "changes",
        metavar="NAME=VALUE",
        multiple=True,
        help="Change any setting that `breastdce settings` lists. May be repeated.",
    ),
)

places = _together(
    click.option("--region", metavar="MASK", type=PATH, help="Let only the tissue in this mask image steer the fit."),
    click.option("--outline", metavar="MASK", type=PATH, help="A mask of the breasts, or a corrected anatomy map."),
    click.option(
        "--tumour-box",
        metavar="L,P,S,L,P,S",
        type=_Numbers(6),
        help="Measure tumour volume in the box with these opposite corners, in patient millimetres.",
    ),
    click.option("--tumour-mask", metavar="MASK", type=PATH, help="Measure tumour volume in this mask image."),
    click.option(
        "--point", "points", metavar="L,P,S", type=_Numbers(3), multiple=True, help="Add the curve at a point."
    ),
    click.option(
        "--segment", "segments", metavar="MASK", type=PATH, multiple=True, help="Add the mean curve of a mask image."
    ),
    click.option("--ras", is_flag=True, help="Points and corners are R,A,S, as Slicer shows them."),
)

outputs = _together(
    click.option("--dicom", is_flag=True, help="Also write DICOM series that belong to the source study."),
    click.option("--dicom-unreliable", is_flag=True, help="With --dicom, write unreliable phases too, marked as such."),
    click.option("--identify", is_flag=True, help="Show the patient's name and ID in the report."),
    click.option("--compress", is_flag=True, help="Write .nii.gz: about half the size, and slower."),
    click.option(
        "--analysis/--no-analysis", "analyse", default=True, help="Write maps, tables and the report.  [default: on]"
    ),
)


def job_options(given: dict[str, Any]) -> JobOptions:
    """From the values of any of the options above."""
    given = dict(given)
    asked = [(name, value) for name, _, _ in _MAIN_SETTINGS if (value := given.pop(name)) is not None]
    for change in given.pop("changes"):
        name, equals, value = change.partition("=")
        if not equals:
            raise SettingsError(f"--set {change} gives no value. Write it as --set NAME=VALUE.")
        asked.append((name.strip().replace("-", "_"), value))
    changes = dict(asked)
    if twice := [name for name, value in asked if changes[name] != value]:
        raise SettingsError(f"The setting {twice[0]} is given twice. Give it once.")
    settings = Settings().changed(changes)
    if given.pop("preset"):
        settings = Settings.paper(settings.method).changed(changes)
    sign = -1 if given.pop("ras", False) else 1

    def lps(point: list[float]) -> tuple[float, float, float]:
        return sign * point[0], sign * point[1], point[2]

    box, points = given.pop("tumour_box", None), given.pop("points", ())
    return JobOptions(
        settings=settings,
        tumour_box_lps=box and (lps(box[:3]), lps(box[3:])),
        points_lps=tuple(map(lps, points)),
        **{name: value for name, value in given.items() if value is not None},
    )
