import errno
from itertools import count
from pathlib import Path

import pytest

from orchestrator import manifest
from orchestrator.pipeline.tasks import build_into
from tests.support import describe_build


def build(m):
    return describe_build("x86_64-sse2", {"mm": {"m": m, "n": 4, "k": 4}})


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
