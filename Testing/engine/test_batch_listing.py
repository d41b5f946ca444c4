"""The CSV list, as people really save it."""

import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from breastdce.batch.entry import Entry
from breastdce.batch.listing import read_list
from breastdce.errors import InputError
from breastdce.options import JobOptions

CLEAN = "name,path,drop\nfirst,site/a,\nzweite Prüfung,site/b c,2\n"
EXPECTED = [("first", "site/a", {}), ("zweite Prüfung", "site/b c", {"drop": "2"})]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("list")
    for name in ("a", "b c", "d,e"):
        (home / "site" / name).mkdir(parents=True)
    return home


def listed(home, text):
    (home / "list.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_list(home / "list.csv")


def described(home, text):
    return [(one.name, one.paths[0].relative_to(home).as_posix(), one.choices) for one in listed(home, text)]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        "sep=;\n" + CLEAN.replace(",", ";"),
        "Breast study, spring\n,,\n\n" + CLEAN + ",,\n\n",
        "# made by hand\n" + CLEAN + "#third,site/x,\n",
        CLEAN.replace("/", "\\"),
        CLEAN.replace("site/a,", "site/a,NA"),
        CLEAN.replace("site/a", '"""site/a"""'),
        CLEAN.replace("name,path,drop", "Patient ID,DICOM Folder,DROP"),
        CLEAN.replace("first,site/a,\n", "first,site/a\nname,path,drop\n"),
        ",drop,notes,path,name\n0,,fine,site/a,first\n1,2,moved,site/b c,zweite Prüfung\n",
    ],
)
def test_every_form_gives_the_clean_list(home, text):
    assert described(home, text) == EXPECTED


@given(
    names=st.lists(st.text('ab ,;"=|é乳', min_size=1).map("x{}x".format), min_size=1, max_size=4),
    delimiter=st.sampled_from(",;\t"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_whatever_a_csv_writer_saves_is_read_back(home, names, delimiter, quoting):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, quoting=quoting).writerows(
        [("name", "path")] + [(n, "site/d,e") for n in names]
    )
    assert described(home, text.getvalue()) == [(name, "site/d,e", {}) for name in names]


def test_paths_alone_need_no_header(home):
    entries = described(home, f"site/a\n\nsite/d,e\n{home}/site/b c\nsite/gone\n")
    assert [path for _, path, _ in entries] == ["site/a", "site/d,e", "site/b c", "site/gone"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("first,site/a\nsecond,site/b c\n", "no column called 'path'"),
        ("pre path,post path\nsite/a,site/b c\n", "two columns for the path"),
        (CLEAN.encode("utf-16"), "CSV UTF-8"),
        (CLEAN.encode("cp1252"), "CSV UTF-8"),
    ],
)
def test_an_unclear_list_is_refused_with_the_cause(home, text, cause):
    with pytest.raises(InputError, match=cause):
        listed(home, text)


@pytest.mark.parametrize(
    ("line", "cause"), [("x,,1", "Line 4 of the list has no path"), ("x,site/a,1,2", "more cells than its header")]
)
def test_a_bad_line_fails_alone(home, line, cause):
    *good, bad = listed(home, CLEAN + line)
    assert [entry.options(JobOptions()).drop for entry in good] == [(), "2"]
    with pytest.raises(InputError, match=cause):
        bad.options(JobOptions())


def test_own_choices_outrank_the_cohorts(home):
    (entry,) = listed(home, 'path,times,reference,region\nsite/a,"0,90",1.0,mask.nii\n')
    options = entry.options(JobOptions(times_s="0,60", series="3"))
    assert (options.times_s, options.series, options.settings.reference) == ("0,90", "3", 1)
    assert options.region == home / "mask.nii"


def test_namesakes_never_share_a_folder(home):
    entries = listed(home, "name,path,series\nx,site/a,\nX,site/a,\nx,site/b c,\nx,site/a,B\n../x,site/a,\n")
    names = [entry.folder_name for entry in entries]
    assert len({name.lower() for name in names}) == 5
    assert all(name[0].isalpha() and "/" not in name for name in names)


@pytest.mark.parametrize(
    ("heading", "choice"),
    [
        *[(heading, "drop") for heading in ("Drop phases", "Phases to exclude", "skip_phase")],
        *[(heading, "times_s") for heading in ("Phase times", "Times (s)", "Acquisition times in seconds")],
        ("DCE series", "series"),
        ("Reference phase", "reference"),
    ],
)
def test_headings_in_a_users_own_words(home, heading, choice):
    (home / "own.csv").write_text(f"path,{heading}\nsite/a,2\n")
    assert read_list(home / "own.csv")[0].choices == {choice: "2"}


@pytest.mark.parametrize("heading", ["Times (min)", "Frames dropped", "Method", "Tumor box (RAS)"])
def test_a_column_that_asks_for_what_a_list_cannot_do_is_refused(home, heading):
    (home / "own.csv").write_text(f"path,{heading}\nsite/a,2\n")
    with pytest.raises(InputError, match="would have no effect"):
        read_list(home / "own.csv")


def test_an_exams_folder_has_a_name_that_the_locale_can_spell(monkeypatch):
    monkeypatch.setattr("sys.getfilesystemencoding", lambda: "ascii")
    first, second = (Entry(name, ()).folder_name for name in ("Zoë", "Zoé"))
    assert first.startswith("Zo-") and first.isascii() and first != second


@pytest.mark.parametrize("box", ["-1.5,2,3,4,5,6.25", "(-1.5, 2, 3) (4, 5, 6.25)", "-1,5; 2,0; 3,0; 4,0; 5,0; 6,25"])
def test_a_box_is_read_as_it_is_typed(home, box):
    (home / "own.csv").write_text(f'path,Tumor box\nsite/a,"{box}"\n')
    corners = read_list(home / "own.csv")[0].options(JobOptions()).tumour_box_lps
    assert [list(corner) for corner in corners] == [[-1.5, 2, 3], [4, 5, 6.25]]
