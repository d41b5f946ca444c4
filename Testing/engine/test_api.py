"""The public names: their types, their documentation, and what they accept."""

import inspect
import os
import pickle
import re
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal

import breastdce
from breastdce import Cancelled, Exam, Settings, analysis, views
from breastdce.cli import main
from breastdce.errors import InputError, SettingsError, worded
from breastdce.image.grid import Grid
from breastdce.io.dicom_export import write_dicom
from breastdce.options import as_flag
from breastdce.output import read_summary
from breastdce.registration.pair import region_mask
from breastdce.registration.volume import Volume
from breastdce.transform.protocol import Transform
from breastdce.transform.warp import resample
from cohorts import save_3d, tiny
from corrections import block_exam, corrected

DOCUMENTED = [
    *(getattr(breastdce, name) for name in breastdce.__all__ if name.islower()),
    *(breastdce.job.write_result, breastdce.report.write_report, breastdce.tables.write_csv),
    *(breastdce.warmup.compile_all, write_dicom, Settings.paper, Settings.changed),
    *(analysis.Selection.point, analysis.Selection.cuboid, analysis.Selection.segment),
    *(analysis.analyse, analysis.maps, analysis.tables, analysis.curves, analysis.tumour_volume),
    *(analysis.percent_enhancement, analysis.signal_enhancement_ratio, analysis.curve_types),
    *(views.subtraction, views.projection, views.quadrants, views.checkerboard, views.line_profile, views.surface),
]


@pytest.mark.parametrize("function", DOCUMENTED, ids=lambda function: function.__name__)
def test_every_parameter_is_documented(function):
    text = (function.__doc__ or "") + (views.__doc__ if function.__module__ == views.__name__ else "")
    documented = set(re.findall(r"`(\w+)", text)) | set(re.findall(r"^ +(\w+): ", text, re.M))
    assert set(inspect.signature(function).parameters) - {"self"} <= documented


def test_mypy_knows_every_public_name_and_no_other(tmp_path):
    names = [name for name in dir(breastdce) if name != "__version__"]
    (tmp_path / "user.py").write_text("\n".join(["import breastdce", *(f"breastdce.{n}" for n in [*names, "corect"])]))
    command = [sys.executable, "-m", "mypy", "--follow-imports=skip", "user.py", Path(breastdce.__file__ + "i")]
    said = subprocess.run(
        command, cwd=tmp_path, env=os.environ | {"MYPYPATH": ""}, capture_output=True, text=True
    ).stdout
    (error,) = re.findall("user.py.*error.*", said)
    assert '"corect"; maybe "correct"' in error and Path(breastdce.__file__).with_name("py.typed").exists()


def test_an_error_carries_its_options_for_each_interface_to_word():
    error = pickle.loads(pickle.dumps(InputError("Phase 2 has a gap.", fill_missing=True, drop=2)))
    assert error.message.options == {"fill_missing": True, "drop": 2}
    assert str(error) == "Phase 2 has a gap (fill_missing=True or drop=2)."
    assert worded(error.message, as_flag) == "Phase 2 has a gap (--fill-missing or --drop 2)."
    assert worded(error.message, lambda option, value: "") == "Phase 2 has a gap."


@pytest.mark.parametrize("answer", [False, np.False_, np.array(False)])
def test_any_false_cancels(answer):
    with pytest.raises(Cancelled):
        breastdce.correct(tiny().exam, progress=lambda fraction, message: answer)


@pytest.mark.parametrize("times_s", [[0, 450, 90], [0, 90, 90], [0, 90, np.nan], [0, 90, np.inf], [0, None, 9], "0,9"])
def test_an_exam_refuses_times_that_cannot_be(times_s):
    with pytest.raises(InputError, match="times"):
        Exam(tiny().exam.phases, times_s)


@pytest.mark.parametrize("as_image", [False, True])
def test_a_region_and_a_segment_agree_on_what_is_inside(as_image):
    grid = tiny().grid
    mask = np.zeros(grid.shape, np.float32)
    mask[3, 4, :4] = -1, 0.25, np.nan, 7
    mask = grid.image(mask) if as_image else mask
    expected = [[3, 4, 0], [3, 4, 1], [3, 4, 3]]
    assert np.argwhere(region_mask(mask, Volume.of(tiny().exam.phases[0], ""))).tolist() == expected
    assert analysis.Selection.segment(grid, mask).indices().tolist() == expected


@pytest.mark.parametrize("method", ["bayesian", "deenhance"])
def test_a_paper_preset_corrects_motion_within_a_slice(method, tmp_path):
    phantom = breastdce.make_phantom(2, shape=(1, 160, 192), spacing_mm=(5, 1, 1), phases=2, motion_mm=5)
    motion = breastdce.register(*phantom.exam.phases, settings=Settings.paper(method)).motion
    assert phantom.errors_mm(motion).mean() < phantom.errors_mm(None).mean() / 3
    words = [
        "correct",
        str(save_3d(tmp_path / "in", phantom.exam.phases)),
        "-o",
        str(tmp_path / "out"),
        "--no-analysis",
    ]
    CliRunner().invoke(main, [*words, "--preset", "paper", "--method", method, "--set", "deenhance.levels=9"])
    assert read_summary(tmp_path / "out")["settings"] == Settings.paper(method).as_dict() | {"deenhance.levels": 9}


def test_the_default_method_has_no_paper():
    with pytest.raises(SettingsError, match="bayesian or deenhance"):
        Settings.paper("combined")


@dataclass
class TwoColumnsOver(Transform):
    """A motion that is no spline."""

    grid: Grid
    is_identity = False
    slicewise = (False, False, False)

    def at(self, at_mm):
        return np.multiply.outer(np.float32([0, 0, 2]), np.ones(list(map(len, at_mm)), np.float32))

    def jacobian(self, at_mm):
        return np.multiply.outer(np.eye(3), np.ones(list(map(len, at_mm))))

    def to_itk(self):
        return sitk.TranslationTransform(3, (2 * self.grid.axes_lps[:, 2]).tolist())


def test_any_transform_is_warped_by_and_measured():
    correction = corrected(block_exam())
    motion, values = TwoColumnsOver(correction.grid), sitk.GetArrayFromImage(correction.exam.phases[1])
    assert_array_equal(resample(values, correction.grid, motion)[0][..., :-2], values[..., 2:])
    correction.phases[1] = replace(correction.phases[1], motion=motion)
    (region,) = analysis.analyse(correction).regions
    assert_allclose([region.motion_mm, region.volume_change_percent], [2, 0])


@pytest.mark.parametrize(
    "words",
    [
        "--tumour-mask a.nii --tumour-mask b.nii",
        "--drop 1 --drop 2",
        "--baseline --no-baseline",
        "--set reference=1 --set reference=2",
        "--method bayesian --set method=deenhance",
    ],
)
def test_the_command_drops_no_request_that_is_made_twice(words, tmp_path):
    said = CliRunner().invoke(main, ["correct", str(tmp_path), "-o", str(tmp_path / "out"), *words.split()])
    assert said.exit_code and "Give it once" in said.stderr
