"""orch in a Windows Python, under Wine. `.ci/windows-python` makes one."""

import os
import subprocess
from pathlib import Path, PureWindowsPath

import pytest

from tests.support import run_orch
from tests.verify.hosts.session import assert_a_project_is_built_and_packaged

pytestmark = pytest.mark.slow


def on_windows(path):
    return str(PureWindowsPath("Z:", path))


@pytest.fixture(scope="module")
def orch(windows_python, wine, needs_cpu, tmp_path_factory, pytestconfig):
    needs_cpu("x86_64-avx2")
    folder = tmp_path_factory.mktemp("windows")
    environment = wine | {
        "PYTHONPATH": on_windows(pytestconfig.rootpath),
        "ORCH_CACHE_DIR": on_windows(folder / "cache"),
        "DOCKER_HOST": "npipe:////./pipe/orch-no-engine",
    }

    def run(*arguments, cwd=folder):
        command = ["wine", windows_python, "-m", "orchestrator", *arguments]
        return subprocess.run(
            command,
            cwd=cwd,
            env=os.environ | environment,
            input="",
            capture_output=True,
            encoding="cp1252",
            timeout=600,
        )

    return run


@pytest.fixture(scope="module")
def project(orch, tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    return assert_a_project_is_built_and_packaged(orch, folder, "x86_64-windows")


def test_windows_builds_the_bytes_that_linux_does(project):
    run_orch("build", "demo.yaml", "--all-targets", "--no-verify", "--out=linux", cwd=project)

    def products(folder):
        wanted = (".lib", ".a", ".h", ".hpp")
        paths = (path for path in Path(project, folder).rglob("*") if path.suffix in wanted)
        return {path.relative_to(project / folder): path.read_bytes() for path in paths}

    assert products("build") == products("linux") != {}


def test_run_with_keeps_its_backslashes(orch, project):
    finished = orch("verify", "--run-with", r'"C:\no such\sde.exe" --', cwd=project)
    assert finished.returncode == 2
    assert repr(r"C:\no such\sde.exe") in finished.stderr
    finished = orch("verify", "--run-with", r"C:\tools\sde.exe --", cwd=project)
    assert repr(r"C:\tools\sde.exe") in finished.stderr


def test_the_advice_fits_windows(orch):
    report = orch("doctor").stdout
    rows = {words[0]: words[1:] for line in report.splitlines() if (words := line.split())}
    assert {rows[f"x86_64-{name}"][-1] for name in ("windows", "avx2", "macos")} == {"native"}
    assert "qemu-user" not in report
    refusal = orch("bench")
    assert (refusal.returncode, "timing needs Linux" in refusal.stderr) == (2, True)
