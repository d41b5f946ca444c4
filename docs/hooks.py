"""What MkDocs adds to these pages: the files at the top of the repository, the public names and the settings."""

import re
from itertools import groupby
from pathlib import Path

from mkdocs.structure.files import File

import breastdce

ROOT = Path(__file__).parents[1]
FROM_TOP = {"index.md": "README.md", "CHANGELOG.md": "CHANGELOG.md", "LICENSE": "LICENSE"}


def on_files(files, config):
    for name, source in FROM_TOP.items():
        content = (ROOT / source).read_text("utf-8").replace("](docs/", "](")
        files.append(File.generated(config, name, content=content))
    return files


def on_page_markdown(markdown, **_):
    functions = "\n\n".join(f"::: breastdce.{name}" for name in breastdce.__all__)
    return markdown.replace("<!-- functions -->", functions).replace("<!-- settings -->", "\n".join(settings_tables()))


def on_page_content(html, **_):
    """The examples in a command's help keep their lines."""
    return re.sub(r"<p>(breastdce [^<]*\n  breastdce [^<]*)</p>", r"<pre><code>  \1</code></pre>", html)


def settings_tables():
    for group, settings in groupby(breastdce.Settings().walk(), lambda each: each[0].rpartition(".")[0]):
        yield f"\n## {group or 'General'}\n\n| Name | Default | Takes | Meaning |\n| --- | --- | --- | --- |"
        for name, default, entry in settings:
            within, choices = entry.metadata["within"], entry.metadata["choices"]
            takes = ", ".join(map(str, choices)) or ("{:g} to {:g}".format(*within) if within else "true, false")
            yield f"| `{name}` | {str(default).lower()} | {takes} | {entry.metadata['help']} |"
