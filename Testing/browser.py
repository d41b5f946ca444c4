"""Opening a page in headless Chromium."""

import os
import shutil
import subprocess
from tempfile import TemporaryDirectory

import pytest

QUIET = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--no-pdf-header-footer"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
    "--host-resolver-rules=MAP * ~NOTFOUND",
]


def _program(*names):
    return next(filter(None, map(shutil.which, names)), None) or pytest.skip(f"{names[0]} is not installed")


def _chromium(page, action):
    chromium = _program("chromium", "chromium-browser", "google-chrome")
    as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    with TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        return _run(chromium, *QUIET, *as_root, f"--user-data-dir={profile}", action, page.as_uri())


def document(page):
    """An HTML file as the browser holds it once it has loaded."""
    return _chromium(page, "--dump-dom")


def printed(page):
    """Print an HTML file. Returns the text of each page, and the number of pictures that were drawn."""
    pdf = page.with_suffix(".pdf")
    _chromium(page, f"--print-to-pdf={pdf}")
    texts = _run(_program("pdftotext"), "-layout", pdf, "-").split("\f")[:-1]
    listing = _run(_program("pdfimages"), "-list", pdf).splitlines()[2:]
    return [" ".join(text.split()) for text in texts], sum(line.split()[2] == "image" for line in listing)


def _run(*command):
    return subprocess.run(command, check=True, capture_output=True, encoding="utf-8", timeout=600).stdout
