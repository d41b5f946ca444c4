import csv

import pytest
from hypothesis import given
from hypothesis import strategies as st

from breastdce import BreastDCEError
from breastdce.tables import write_csv


def written(folder, rows, columns=()):
    write_csv(folder / "table.csv", rows, columns)
    with (folder / "table.csv").open(newline="", encoding="utf-8-sig") as file:
        return list(csv.reader(file))


def test_numbers_stay_numbers_and_missing_cells_are_empty(tmp_path):
    rows = [{"b": -1.5, "a": None}, {"c": 'Müller, "B"\nx'}]
    assert written(tmp_path, rows, ["a"]) == [["a", "b", "c"], ["", "-1.5", ""], ["", "", 'Müller, "B"\nx']]
    assert written(tmp_path, [], ["a", "b"]) == [["a", "b"]]


@given(st.text("=+-@ \t\r\n,;\"'a1", min_size=1))
def test_text_is_kept_and_never_starts_a_formula(tmp_path_factory, text):
    for (cell,) in written(tmp_path_factory.mktemp("csv"), [{text: text}]):
        assert cell in (text, "'" + text)
        assert not cell.strip().startswith(("=", "+", "-", "@"))


def test_a_file_that_cannot_be_written_gives_a_plain_message(tmp_path):
    with pytest.raises(BreastDCEError, match="Cannot write"):
        write_csv(tmp_path / "absent" / "table.csv", [])
