"""The commands that speak to a PACS."""

from __future__ import annotations

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from breastdce.cli import arguments, terminal
from breastdce.errors import OutputError

if TYPE_CHECKING:
    from breastdce.sending import Destination


def destination(text: str, tls: tuple[Path, Path, Path] | None) -> Destination:
    from breastdce.sending import Destination, Tls

    return Destination.of(text, tls and Tls(*tls))


def deliver(folder: Path, to: Destination) -> None:
    from breastdce import sending

    try:
        with terminal.progress_bar() as progress:
            count = sending.send(folder, to, progress=progress)
    except sending.Unsupported:
        raise
    except OutputError as error:
        raise OutputError(
            f"{error} The results are safe, and `breastdce send {folder} --to {to}` tries again."
        ) from error
    click.echo(terminal.plain(f"Sent {count} files to {to}."))


@click.argument("out", type=arguments.PATH)
@click.option("--to", metavar="TITLE@HOST:PORT", required=True, help="The PACS.")
@arguments.tls
def send(out: Path, to: str, tls: Any) -> None:
    """Send the DICOM export in the result folder OUT. Sending it again makes no duplicates."""
    deliver(out, destination(to, tls))


@click.option("-o", "--out", metavar="OUT", type=arguments.PATH, required=True, help="The node's own folder.")
@click.option(
    "--port", metavar="N", type=click.IntRange(0, 65535), default=11112, show_default=True, help="To listen on."
)
@click.option(
    "--address", metavar="IP", default="127.0.0.1", show_default=True, help="To listen on. Any other needs --allow."
)
@click.option("--title", default="BREASTDCE", show_default=True, help="The node's own AE title.")
@click.option("--allow", metavar="[TITLE@]IP", multiple=True, help="A caller's address or network. May be repeated.")
@click.option(
    "--settle",
    "settle_s",
    metavar="SECONDS",
    type=float,
    default=300,
    show_default=True,
    help="A study is complete once none of it has come for this long.",
)
@arguments.send_to
@arguments.tls
@click.option(
    "--keep", is_flag=True, help="Keep the received images after delivery. Without --send-to, they always stay."
)
@click.option("--dicom-unreliable", is_flag=True, help="Send unreliable phases too, marked as such.")
@arguments.settings
def listen(out: Path, tls: Any, **given: Any) -> None:
    """Be a DICOM node: receive studies, correct each once it is complete, and send the results on.

    OUT/index.html shows every study. Stop it with Ctrl-C. Started again on the same folder, it goes on where it was.
    """
    from breastdce import node
    from breastdce.sending import Tls

    own = {name: given.pop(name) for name in ("port", "address", "title", "allow", "settle_s", "send_to", "keep")}
    options, job = node.NodeOptions(**own, tls=tls and Tls(*tls)), arguments.job_options(given | {"dicom": True})
    handler, log = logging.StreamHandler(), logging.getLogger("breastdce.node")
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    where = f"{options.title} is listening on {options.address}"
    node.listen(
        out,
        options,
        job,
        on_start=lambda port: click.echo(terminal.plain(f"{where}:{port}. Open {out / 'index.html'}")),
    )
