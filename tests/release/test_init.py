"""`orch init --github`"""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from orchestrator.release.origin import Origin, installed_origin
from orchestrator.release.workflows import PLACEHOLDER, layout_warnings, workflow_files
from tests.release.project import RECIPE, contents, succeed
from tests.support import run_orch

CHECKOUT = Path(__file__).parents[2]
COMMIT = "0123456789abcdef0123456789abcdef01234567"
GIT = {"vcs_info": {"vcs": "git", "commit_id": COMMIT, "requested_revision": "main"}}
NAMES = {"kernels.yml", "kernels-release.yml"}


def install_record(site, record):
    """Writes what pip leaves of an orch that it installed in `site`."""
    (folder := site / "orch-1.0.dist-info").mkdir(parents=True)
    (folder / "METADATA").write_text("Metadata-Version: 2.1\nName: orch\nVersion: 1.0\n")
    if record:
        (folder / "direct_url.json").write_text(json.dumps(record))
    return {"PYTHONPATH": f"{site}:{CHECKOUT}"}


@pytest.mark.parametrize(
    ("url", "rest", "ref"),
    [
        ("https://github.com/me/orch", GIT, COMMIT),
        ("https://user:secret@github.com/me/orch.git", GIT, COMMIT),
        ("ssh://git@github.com/me/orch.git/", GIT, COMMIT),
        ("https://github.com/me/orch/releases/download/v1.0/orch-1.0-py3-none-any.whl", {}, "v1.0"),
        ("https://github.com/me/orch/archive/refs/tags/v1.0.tar.gz?token=secret", {}, "v1.0"),
        ("https://github.com/me/orch/archive/%24%7B%7B1%7D%7D.zip", {}, None),
        ("https://github.com/me/orch", GIT | {"subdirectory": "tools"}, None),
        ("https://github.com@git.example/me/orch", GIT, None),
        ("file:///me/orch", {"dir_info": {}}, None),
        (None, {}, None),
    ],
)
def test_the_origin_is_the_url_that_orch_was_installed_from(tmp_path, monkeypatch, url, rest, ref):
    install_record(tmp_path, url and {"url": url, **rest})
    monkeypatch.syspath_prepend(tmp_path)
    assert installed_origin() == (ref and ("me/orch", ref))


@pytest.mark.slow
def test_an_empty_project_gets_starters_and_workflows_for_the_installed_commit(tmp_path):
    record = {"url": "https://user:secret@github.com/me/orch.git", **GIT}
    project = tmp_path / "my prøject"
    said = succeed(
        "init", "--github", project, env=install_record(tmp_path / "site", record)
    ).stderr
    written = contents(project / ".github/workflows")
    assert set(written) == NAMES
    for text in written.values():
        assert f"uses: me/orch/.github/workflows/build.yml@{COMMIT}\n".encode() in text
        assert b"secret" not in text
    assert ("warning" in said, "secret" in said) == (False, False)
    succeed("matrix", "--tag=v1.0.0", cwd=project)


def test_a_project_keeps_its_files_and_gets_no_starters(tmp_path):
    own = {"recipes/demo.yml": RECIPE, ".github/workflows/kernels.yaml": "mine"}
    for name, text in own.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(text)
    from_a_wheel = install_record(tmp_path / "site", None)
    said = succeed("init", "--github", cwd=tmp_path, env=from_a_wheel).stderr
    assert list(contents(tmp_path / "recipes")) == ["demo.yml"]
    written = contents(tmp_path / ".github/workflows")
    assert written.pop("kernels.yaml") == b"mine"
    assert [text.count(b"# TODO") for text in written.values()] == [2]
    assert ("kept .github/workflows/kernels.yaml" in said, "placeholder" in said) == (True, True)


def test_with_a_model_and_a_named_orch(tmp_path):
    shutil.copy(
        CHECKOUT / "tests/program/importers/onnx/models/binary_sklearn.onnx", tmp_path / "net.onnx"
    )
    succeed("init", "--github", "--from=net.onnx", "--uses=me/fork@v1.0", cwd=tmp_path)
    assert list(contents(tmp_path / "recipes")) == ["net.yaml"]
    release = (tmp_path / ".github/workflows/kernels-release.yml").read_text()
    assert "uses: me/fork/.github/actions/publish@v1.0\n" in release


@pytest.mark.parametrize(
    "flags",
    [
        ["--uses=me/orch@v1"],
        ["--github", "--uses=me/orch@v1\nrun: x"],
        ["--github", "--uses=https://secret@github.com/me/orch"],
    ],
)
def test_a_bad_origin_writes_nothing(tmp_path, flags):
    finished = run_orch("init", *flags, cwd=tmp_path)
    assert (finished.returncode, list(tmp_path.iterdir())) == (2, [])
    assert ("--uses" in finished.stderr, "secret" in finished.stderr) == (True, False)


def test_what_github_would_not_find_is_mentioned(tmp_path):
    (tmp_path / "repository/.git").mkdir(parents=True)
    assert not any(layout_warnings(tmp_path / "repository", tmp_path / "repository/net.onnx"))
    below, outside = layout_warnings(tmp_path / "repository/dsp", tmp_path / "net.onnx")
    assert ("`recipes: dsp/recipes`" in below, "net.onnx" in outside) == (True, True)


def write_workflows(project, origin):
    (folder := project / ".github/workflows").mkdir(parents=True)
    for name, content in workflow_files(origin).items():
        (folder / name).write_bytes(content)
    return [folder / name for name in NAMES]


@pytest.mark.parametrize("origin", [Origin("me/orch", COMMIT), PLACEHOLDER])
def test_zizmor_accepts_the_workflows(tmp_path, origin):
    zizmor = [Path(sys.executable).with_name("zizmor"), "--offline", "--strict-collection"]
    subprocess.run([*zizmor, *write_workflows(tmp_path, origin)], check=True)


@pytest.mark.parametrize("origin", [Origin("me/orch", COMMIT), PLACEHOLDER])
def test_actionlint_accepts_the_workflows_and_what_they_ask_of_orch_s(
    tmp_path, origin, needs, monkeypatch
):
    # Where `make lint-workflows` installs it.
    monkeypatch.setenv("PATH", f"{sys.prefix}/actionlint/bin", prepend=os.pathsep)
    needs("actionlint")
    paths = write_workflows(tmp_path, origin)
    subprocess.run(["actionlint", *paths], cwd=tmp_path, check=True)
    # It checks the inputs and outputs only of what lies in the same repository.
    shutil.copytree(CHECKOUT / ".github", tmp_path / ".github", dirs_exist_ok=True)
    (tmp_path / ".git").mkdir()
    for path in paths:
        path.write_text(re.sub(rf"{origin.repository}(/\S+)@.*", r".\1", path.read_text()))
    subprocess.run(["actionlint", *paths], cwd=tmp_path, check=True)


def test_the_workflows_call_what_orch_has():
    text = b"".join(workflow_files(Origin("me/orch", COMMIT)).values()).decode()
    called = set(re.findall(r"uses: me/orch/(\S+)@", text))
    assert len(called) == 2
    assert all((CHECKOUT / path).exists() for path in called)
