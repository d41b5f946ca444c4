"""What became of each lesion."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from breastdce.analysis import Selection
from breastdce.correction.verdict import sided

Status = Literal["paired", "new", "vanished", "not compared"]


@dataclass(frozen=True, eq=False)
class AtVisit:
    """A lesion's figures in one visit's own images. One that is withheld is None."""

    names: tuple[str, ...] = ()  # as that visit's report has them
    within: Selection | None = None  # where its tumour volume was measured
    centre_lps: tuple[float, ...] | None = None
    tumour_ml: float | None = None
    diameter_mm: float | None = None  # across all of its pieces


@dataclass(frozen=True, eq=False)
class Change:
    status: Status
    side: str | None
    site: str
    earlier: AtVisit
    later: AtVisit
    withheld: dict[str, str] = field(default_factory=dict)  # causes, by figure

    @property
    def tumour_percent(self) -> float | None:
        return None if self.status == "new" else _percent(self.earlier.tumour_ml, self.later.tumour_ml)

    @property
    def diameter_percent(self) -> float | None:
        return _percent(self.earlier.diameter_mm, self.later.diameter_mm)

    def in_words(self) -> str:
        parts = [f"{sided(self.side, self.site).capitalize()}, {self.status}."]
        for what, form, first, second, percent in (
            ("Tumour volume", "{:.2f} ml", self.earlier.tumour_ml, self.later.tumour_ml, self.tumour_percent),
            ("Diameter", "{:.0f} mm", self.earlier.diameter_mm, self.later.diameter_mm, self.diameter_percent),
        ):
            if (first, second) != (None, None):
                figures = " to ".join("unknown" if each is None else form.format(each) for each in (first, second))
                parts.append(f"{what} from {figures}" + ("." if percent is None else f" ({percent:+z.0f} %)."))
        return " ".join([*parts, *(f"No {figure}, because {cause}." for figure, cause in self.withheld.items())])


def change_rows(changes: Sequence[Change]) -> list[dict[str, Any]]:
    """A row for each of `changes`, as `write_csv` takes them."""
    rows = []
    for number, change in enumerate(changes, 1):
        row: dict[str, Any] = {"lesion": number, "status": change.status, "side": change.side, "site": change.site}
        for when, at in (("earlier", change.earlier), ("later", change.later)):
            row[when] = " + ".join(at.names) or None
            row[f"{when}_tumour_volume_ml"] = _rounded(at.tumour_ml, 4)
            row[f"{when}_diameter_mm"] = _rounded(at.diameter_mm, 1)
        row["tumour_volume_change_percent"] = _rounded(change.tumour_percent, 1)
        row["diameter_change_percent"] = _rounded(change.diameter_percent, 1)
        rows.append(row | {"in_words": change.in_words()})
    return rows


def _percent(first: float | None, second: float | None) -> float | None:
    return 100 * (second / first - 1) if first and second is not None else None


def _rounded(value: float | None, digits: int) -> float | None:
    return None if value is None else round(value, digits) + 0.0
