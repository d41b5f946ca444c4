"""The node's status page. It names no patient."""

import datetime
from pathlib import Path

from breastdce.errors import OutputError
from breastdce.node.studies import RESULT, STATE, STUDIES, StudyFolder
from breastdce.output.folder import Manifest, not_ours, replace_text
from breastdce.output.layout import REPORT, THUMBNAIL
from breastdce.report.templating import template

PAGE = "index.html"
MOST_SHOWN = 200  # of the studies that are done; every other is shown


def claim_status(out: Path) -> None:
    ours = Manifest.of(out).sizes
    if ours and STUDIES not in ours:
        raise OutputError(f"{out} holds other results. Give the node a folder of its own.")
    for name in (PAGE, STUDIES):
        if (out / name).exists() and name not in ours:
            raise not_ours(out / name)
    Manifest({PAGE: 0, STUDIES: 0}).write(out)


def write_status(out: Path) -> None:
    """The newest first, and before them whatever needs attention."""
    noted = {study: path.stat().st_mtime for study in StudyFolder.all_in(out) if (path := study.path / STATE).exists()}
    rows = []
    for study in sorted(noted, key=noted.__getitem__, reverse=True):
        state, result = study.state, f"{STUDIES}/{study.path.name}/{RESULT}"
        has_report = (out / result / REPORT).exists()
        rows.append(
            {
                "code": study.code,
                "status": state.verdict if state.status == "done" else state.status,
                "date": state.date,
                "changed": f"{datetime.datetime.fromtimestamp(noted[study]):%Y-%m-%d %H:%M:%S}",
                "kept": len(study.files()),
                "message": f"{state.message} {state.trouble}".strip(),
                "report": f"{result}/{REPORT}" * has_report,
                "thumbnail": f"{result}/{THUMBNAIL}" * has_report,
            }
        )
    well = [row for row in rows if row["status"] in ("corrected", "still", "ignored") and not row["message"]]
    page = template("node.html").render(
        rows=[row for row in rows if row not in well] + well[:MOST_SHOWN], count=len(rows)
    )
    replace_text(out / PAGE, page)
