"""ReadOptions as users type them."""

import numpy as np
import pytest

from breastdce.errors import InputError
from breastdce.io import read_exam, write_nifti
from breastdce.io.options import ReadOptions
from scanners import GRID, VALUES, assert_known


def choices(series=None, drop=None, times_s=None):
    return ReadOptions.of(series, drop, times_s, False, None)


@pytest.mark.parametrize(
    "typed",
    [
        "0,90,180",
        " 0, 90, 180,\r\n",
        "0 90\t180",
        "0;90;180",
        "[0.0, 90.0, 1.8e2]",
        "0 s, 90 S, 3 min",
        "0:00, 1:30, 3:00",
        "\ufeff0\uff0c\u00a0\uff190\uff0c180",
        ["0", 90, np.float32(180)],
        np.array([0, 90, 180]),
    ],
)
def test_times(typed):
    assert choices(times_s=typed).times_s == (0, 90, 180)


@pytest.mark.parametrize(
    ("typed", "pattern"),
    [
        ("0; 90,5; 180", "decimal mark"),
        ("0, 1,371", "decimal mark"),
        ("0,90,90", "must rise"),
        ("0,2,4", "exam of 4 s. Write minutes"),
        ("10:55, 10:57, 11:03", "exam of 8 s"),
        ("0, soon", "'soon'"),
        ([0, np.nan], "'nan'"),
    ],
)
def test_times_that_are_unclear(typed, pattern):
    with pytest.raises(InputError, match=pattern):
        choices(times_s=typed)


@pytest.mark.parametrize("typed", ["0s, 2s, 4s", "0 2 4 s", "10:00:00 10:00:02 10:00:04", [0, 2, 4]])
def test_a_short_exam_in_stated_seconds(typed):
    assert np.diff(choices(times_s=typed).times_s).tolist() == [2, 2]


def test_phases_and_series():
    assert choices(drop="1, 3-5").drop == choices(drop=np.array([1, 3, 4, 5])).drop == {1, 3, 4, 5}
    assert choices(series="04 17.000000;4").series == choices(series=(4, 17)).series == ("4", "17")
    for typed in ("-1", "last", "1.5", "5-3"):
        with pytest.raises(InputError, match="counted from 0"):
            choices(drop=typed)


def test_times_may_be_those_of_the_kept_phases_or_of_all(tmp_path):
    for number, values in enumerate(VALUES):
        write_nifti(GRID.image(values), tmp_path / f"{number}.nii")
    assert_known(read_exam(tmp_path, drop=2, times_s="08:00:00 08:04:00 08:07:00"), (0, 1, 3))
    assert_known(read_exam(tmp_path, drop=2, times_s="0 240 300 420"), (0, 1, 3))
    for wrong, pattern in [
        ({"times_s": "0 99"}, "4 phases, but times for 2"),
        ({"drop": 4}, "0 to 3"),
        ({"drop": "1-3"}, "leaves 1"),
    ]:
        with pytest.raises(InputError, match=pattern):
            read_exam(tmp_path, **wrong)
