"""What MkDocs adds to these pages: the files at the top of the repository, and the tables of settings."""

from itertools import groupby
from pathlib import Path

from mkdocs.structure.files import File

from breastdce import Settings

ROOT = Path(__file__).parents[1]
FROM_TOP = {"index.md": "README.md", "CHANGELOG.md": "CHANGELOG.md", "LICENSE": "LICENSE"}


def on_files(files, config):
    for name, source in FROM_TOP.items():
        content = (ROOT / source).read_text("utf-8").replace("](docs/", "](")
        files.append(File.generated(config, name, content=content))
    return files


def on_page_markdown(markdown, **_):
    return markdown.replace("<!-- settings -->", "\n".join(settings_tables()))


def settings_tables():
    for group, settings in groupby(Settings().walk(), lambda each: each[0].rpartition(".")[0]):
        yield f"\n## {group or 'General'}\n\n| Name | Default | Takes | Meaning |\n| --- | --- | --- | --- |"
        for name, default, entry in settings:
            within, choices = entry.metadata["within"], entry.metadata["choices"]
            takes = ", ".join(map(str, choices)) or ("{:g} to {:g}".format(*within) if within else "true, false")
            yield f"| `{name}` | {str(default).lower()} | {takes} | {entry.metadata['help']} |"
