"""The pages' templates. They escape all text, so nothing in a header or a name can inject markup."""

from base64 import b64encode
from functools import cache
from hashlib import sha256
from importlib.resources import files

import jinja2

from breastdce import __version__


@cache
def environment() -> jinja2.Environment:
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("breastdce.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    script = (files("breastdce.report") / "templates" / "sorting.js").read_text("utf-8")
    digest = b64encode(sha256(script.encode()).digest()).decode()
    pages.globals.update(version=__version__, sorting_script=script, sorting_digest=digest)
    return pages


def template(name: str) -> jinja2.Template:
    return environment().get_template(name)
