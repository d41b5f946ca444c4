"""A result folder is complete or plainly not, and nothing else in it is ever touched."""

import errno
import json
import os
from itertools import count
from pathlib import Path

import pytest

from breastdce.errors import OutputError
from breastdce.output.folder import FolderBusy, is_current, staged
from breastdce.output.layout import MANIFEST

OLD = {"corrected/a.nii": "old", "corrected/b.nii": "old", "dicom/1/a.dcm": "old", "summary.json": "old"}
NEW = {"corrected/a.nii": "new!", "corrected/c.nii": "new!", "report.html": "new!", "summary.json": "new!"}


def put(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def fill(folder, files, **choices):
    with staged(folder, **choices) as staging:
        put(staging, files)


def visible(folder):
    files = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*") if path.is_file()}
    return {name: path.read_text() for name, path in files.items() if not name.startswith(".")}


def test_results_appear_only_at_the_end(tmp_path):
    with staged(tmp_path) as staging:
        put(staging, NEW)
        assert visible(tmp_path) == {}
    assert visible(tmp_path) == NEW
    assert [path.name for path in tmp_path.glob(".*")] == [MANIFEST]


def test_a_failed_run_leaves_no_folder_behind(tmp_path):
    with pytest.raises(KeyboardInterrupt), staged(tmp_path / "new" / "out") as staging:
        put(staging, NEW)
        raise KeyboardInterrupt
    assert list(tmp_path.iterdir()) == []


def test_a_full_disk_is_named_and_keeps_the_old_results(tmp_path):
    fill(tmp_path, OLD)
    with pytest.raises(OutputError, match="Free some space"), staged(tmp_path, overwrite=True):
        raise OSError(errno.ENOSPC, "No space left on device")
    assert visible(tmp_path) == OLD


@pytest.mark.parametrize("lost", [None, "summary.json"])
def test_results_are_not_replaced_unasked(tmp_path, lost):
    fill(tmp_path, OLD)
    if lost:
        (tmp_path / lost).unlink()
    with pytest.raises(OutputError, match="overwrite=True"):
        fill(tmp_path, NEW)


def test_overwriting_removes_our_files_and_keeps_the_users(tmp_path):
    theirs = {"notes.txt": "mine", "corrected/outline.nii": "mine", "figures/a.png": "mine"}
    fill(tmp_path, OLD)
    put(tmp_path, theirs)
    fill(tmp_path, NEW, overwrite=True)
    assert visible(tmp_path) == NEW | theirs
    assert not (tmp_path / "dicom").exists()


def test_a_result_that_the_user_edited_is_kept_aside(tmp_path):
    for note in ("first note", "second note"):
        fill(tmp_path, NEW, overwrite=True)
        put(tmp_path, {"report.html": note})
    fill(tmp_path, NEW, overwrite=True)
    assert visible(tmp_path) == NEW | {"changed/1_report.html": "first note", "changed/2_report.html": "second note"}


@pytest.mark.parametrize("name", ["report.html", "summary.json", "dicom/IM0001", "maps"])
def test_a_users_file_with_one_of_our_names_is_refused_before_the_work(tmp_path, name):
    put(tmp_path, {name: "mine"})
    with pytest.raises(OutputError, match="did not write it"), staged(tmp_path, overwrite=True):
        pytest.fail("the work began")
    assert visible(tmp_path) == {name: "mine"}


def test_a_users_file_among_ours_is_not_replaced(tmp_path):
    fill(tmp_path, OLD)
    put(tmp_path, {"corrected/c.nii": "mine"})
    with pytest.raises(OutputError, match="did not write it"):
        fill(tmp_path, NEW, overwrite=True)
    assert visible(tmp_path) == OLD | {"corrected/c.nii": "mine"}


@pytest.mark.parametrize("given", ["out", "out/corrected", "out/corrected/a.nii", "out/../out/dicom/1", "links"])
def test_the_input_is_never_replaced(tmp_path, given):
    fill(tmp_path / "out", OLD)
    (tmp_path / "links").mkdir()
    (tmp_path / "links" / "pre.nii").symlink_to(tmp_path / "out/corrected/a.nii")
    if given == "links" and not (tmp_path / "links" / "pre.nii").is_symlink():
        pytest.skip("this system makes no links")
    with pytest.raises(OutputError, match="input"):
        fill(tmp_path / "out", NEW, overwrite=True, inputs=[tmp_path / given])
    assert visible(tmp_path / "out") == OLD


def test_a_changed_manifest_deletes_nothing_but_results(tmp_path):
    put(tmp_path, {"outside.txt": "mine", "out/notes.txt": "mine"})
    names = ["../outside.txt", str(tmp_path / "outside.txt"), "corrected/../notes.txt", "notes.txt"]
    (tmp_path / "out" / MANIFEST).write_text(json.dumps({"sizes": dict.fromkeys(names, 4)}))
    fill(tmp_path / "out", NEW, overwrite=True)
    assert (tmp_path / "outside.txt").exists() and (tmp_path / "out/notes.txt").exists()


def test_two_runs_do_not_share_a_folder(tmp_path):
    with staged(tmp_path) as staging:
        put(staging, OLD)
        with pytest.raises(FolderBusy):
            fill(tmp_path, NEW)
    assert visible(tmp_path) == OLD


def test_what_a_killed_run_left_is_cleared(tmp_path):
    put(tmp_path, {".incomplete/corrected/half.nii": "half", ".breastdce.lock": ""})
    fill(tmp_path, NEW)
    assert visible(tmp_path) == NEW


def test_a_swap_cut_short_at_any_step_never_looks_complete_and_can_be_repeated(tmp_path, monkeypatch):
    for last_step in count():
        folder, steps = tmp_path / str(last_step), count()
        fill(folder, OLD, made_from="old")

        def failing(call, steps=steps, last_step=last_step):
            def step(*arguments, **keywords):
                if next(steps) == last_step:
                    raise KeyboardInterrupt
                return call(*arguments, **keywords)

            return step

        with monkeypatch.context() as patch:
            patch.setattr(Path, "replace", failing(Path.replace))
            patch.setattr(Path, "unlink", failing(Path.unlink))
            try:
                fill(folder, NEW, overwrite=True, made_from="new")
                break
            except KeyboardInterrupt:
                pass
        left = visible(folder)
        assert "summary.json" not in left or left in (OLD, NEW)
        assert not is_current(folder, "old") or left == OLD
        assert not is_current(folder, "new") or left == NEW
        fill(folder, NEW, overwrite="summary.json" in left)
        assert visible(folder) == NEW
    assert last_step > len(OLD) + len(NEW)


def test_a_result_is_current_only_while_it_is_whole(tmp_path):
    fill(tmp_path, NEW, made_from="these")
    assert is_current(tmp_path, "these") and not is_current(tmp_path, "others")
    (tmp_path / "corrected/c.nii").write_text("cut")
    assert not is_current(tmp_path, "these")


@pytest.mark.parametrize("has_checksums", [True, False])
def test_an_edit_that_keeps_the_size_is_kept_aside_too(tmp_path, has_checksums):
    fill(tmp_path, OLD)
    if not has_checksums:
        (tmp_path / MANIFEST).write_text(json.dumps({"sizes": dict.fromkeys(OLD, 3)}))
    put(tmp_path, {"corrected/b.nii": "own"})
    edited_s = (tmp_path / MANIFEST).stat().st_mtime + (-60 if has_checksums else 60)
    os.utime(tmp_path / "corrected/b.nii", (edited_s, edited_s))
    fill(tmp_path, NEW, overwrite=True)
    assert visible(tmp_path) == NEW | {"changed/1_b.nii": "own"}


@pytest.mark.parametrize("held", OLD)
def test_a_result_that_another_program_holds_open_leaves_the_old_ones_whole(tmp_path, monkeypatch, held):
    fill(tmp_path, OLD, made_from="old")
    move = Path.replace

    def unless_held(path, target):
        if path == tmp_path / held:
            raise PermissionError(errno.EACCES, "It is being used by another process")
        return move(path, target)

    monkeypatch.setattr(Path, "replace", unless_held)
    with pytest.raises(OutputError, match="Close the program"):
        fill(tmp_path, NEW, overwrite=True)
    assert visible(tmp_path) == OLD and is_current(tmp_path, "old")
