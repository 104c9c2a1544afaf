import json
import shutil

import pytest

from orchestrator import manifest
from orchestrator.errors import UsageError
from tests.support import build_library


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    specs = {"mm": {"m": 2, "n": 2, "k": 2}, "other": {"m": 1, "n": 2, "k": 2}}
    root = tmp_path_factory.mktemp("out")
    return build_library(root, "x86_64-sse2", specs, sweeps={"sq": ["mm"]})[0]


@pytest.mark.parametrize(
    ("path", "value", "named"),
    [
        (["schema"], 2, "schema"),
        (["id"], "demo/../default", "id"),
        (["files"], {"../notes.txt": "0"}, "files"),
        (["files"], {"/notes.txt": "0"}, "files"),
        (["target", "triple"], "--version", "target.triple"),
        (["target", "features"], ["+avx,avx2"], "target.features"),
        (["kernels", 0, "symbol"], "f(); int g", "kernels.0.symbol"),
        (["kernels", 0, "symbol"], "f\n", "kernels.0.symbol"),
        (["kernels", 0, "name"], "other", "listed 2 times"),
        (["kernels", 0, "spec"], {"op": []}, "expected an op"),
        (["kernels", 0, "spec", "m"], 0, "kernels.0.spec"),
        (["kernels", 0, "spec", "lda"], 1, "at least 2"),
        (["lookups", 0, "kernels"], ["gone"], "gone"),
        (["verification", "status"], "fine", "verification.status"),
    ],
)
def test_a_bad_value_is_named(folder, tmp_path, path, value, named):
    place = stored = json.loads((folder / "manifest.json").read_text())
    for key in path[:-1]:
        place = place[key]
    place[path[-1]] = value
    (tmp_path / "manifest.json").write_text(json.dumps(stored))
    with pytest.raises(UsageError, match=f"is not a valid manifest .*{named}"):
        manifest.read(tmp_path)


@pytest.mark.parametrize("content", [b"", b'{"schema": 1, "id', b"[]", b"\xff\x00", b"[" * 9999])
def test_a_file_that_is_no_manifest_is_refused(tmp_path, content):
    (tmp_path / "manifest.json").write_bytes(content)
    with pytest.raises(UsageError, match="is not a valid manifest"):
        manifest.read(tmp_path)


def test_builds_are_found_from_any_level_but_not_while_staged(folder):
    shutil.copytree(folder, folder.with_name(".default.orch-staging"))
    for root in (folder, *folder.parents[:3]):
        assert manifest.find_builds(root) == [folder]
