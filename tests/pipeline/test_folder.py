import errno
import shutil
import tempfile
from itertools import count
from pathlib import Path

import pytest

from orchestrator import manifest
from orchestrator.errors import BuildError
from orchestrator.pipeline.folder import is_up_to_date
from orchestrator.pipeline.request import BuildRequest
from orchestrator.pipeline.tasks import build_into
from orchestrator.pipeline.temporary import temporary_folder
from tests.support import describe_build


def build(m):
    return BuildRequest.of(describe_build("x86_64-sse2", {"mm": {"m": m, "n": 4, "k": 4}}))


def test_rebuilding_keeps_the_users_files_and_clears_a_killed_runs(tmp_path):
    folder, staging = tmp_path / "default", tmp_path / ".default.orch-staging"
    build_into(build(1), folder, None)
    (folder / "notes.txt").write_text("mine")
    staging.mkdir()
    (staging / "libdemo.a").write_text("half")
    made = build_into(build(2), folder, None)
    assert {path.name for path in folder.iterdir()} == {*made.files, "manifest.json", "notes.txt"}
    assert not staging.exists()


def test_a_manifest_cannot_have_a_users_file_removed(tmp_path):
    folder = tmp_path / "default"
    made = build_into(build(1), folder, None)
    (folder / "notes.txt").write_text("mine")
    claiming = made.model_copy(update={"files": {"notes.txt": "0" * 64}})
    (folder / "manifest.json").write_text(manifest.dump(claiming))
    build_into(build(2), folder, None)
    assert (folder / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize("failing_step", range(5))
def test_a_build_cut_off_at_any_move_never_looks_whole(tmp_path, monkeypatch, failing_step):
    folder, steps, replace = tmp_path / "default", count(), Path.replace
    build_into(build(1), folder, None)

    def replace_until_full(source, destination):
        if next(steps) == failing_step:
            raise OSError(errno.ENOSPC, "No space left on device")
        return replace(source, destination)

    monkeypatch.setattr(Path, "replace", replace_until_full)
    with pytest.raises(OSError, match="No space"):
        build_into(build(2), folder, None)
    assert not (folder / "manifest.json").exists()
    build_into(build(2), folder, None)
    assert manifest.changed_files(folder, manifest.read(folder)) == []


@pytest.mark.parametrize("name", ["demo.h", "manifest.json"])
def test_a_users_file_of_the_same_name_is_not_overwritten(tmp_path, name):
    folder = tmp_path / "default"
    folder.mkdir()
    (folder / name).write_text("mine")
    with pytest.raises(BuildError, match=f"{name} is in the way"):
        build_into(build(1), folder, None)
    assert {path.name: path.read_text() for path in folder.iterdir()} == {name: "mine"}


def test_orchs_own_files_are_repaired_even_with_a_damaged_manifest(tmp_path):
    folder = tmp_path / "default"
    made = build_into(build(1), folder, None)
    for name in ("demo.h", "manifest.json"):
        (folder / name).write_text("damaged")
    build_into(build(1), folder, None)
    assert is_up_to_date(folder, made)


def test_only_temporary_folders_without_an_owner_are_swept(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    (tmp_path / "orch-mine").mkdir()
    with temporary_folder() as in_use:
        shutil.copytree(in_use, tmp_path / "orch-killed")
        with temporary_folder() as own:
            assert set(tmp_path.iterdir()) == {in_use, own, tmp_path / "orch-mine"}
