"""orch on this machine, made to believe that it is on a Mac. No macOS program can start here."""

import json

import pytest

from tests.support import run_orch

AS_A_MAC = """
import platform
from llvmlite import binding
from orchestrator.verify import host

platform.machine = lambda: "arm64"
binding.get_host_cpu_features = dict
host.this_system = lambda: host.HostSystem.MACOS
"""


@pytest.fixture
def orch(tmp_path, pytestconfig):
    (tmp_path / "sitecustomize.py").write_text(AS_A_MAC)
    environment = {"PYTHONPATH": f"{tmp_path}:{pytestconfig.rootpath}"}
    return lambda *arguments: run_orch(*arguments, cwd=tmp_path, env=environment)


@pytest.mark.slow
def test_a_plain_build_takes_the_arm_targets_and_verifies_them(tmp_path, orch):
    (tmp_path / "recipes").mkdir()
    (tmp_path / "recipes/demo.yaml").write_text(
        "targets: [x86_64-avx2, x86_64-macos, aarch64-neon, aarch64-macos, aarch64-ios]\n"
        "kernels: {mm: {op: gemm, m: 3, n: 5, k: 4}}\n"
    )
    finished = orch("build")
    assert finished.returncode == 0, finished.stderr
    manifests = (json.loads(p.read_bytes()) for p in tmp_path.glob("build/*/*/*/manifest.json"))
    verdicts = {each["target"]["name"]: each["verification"]["status"] for each in manifests}
    assert verdicts == {"aarch64-neon": "passed", "aarch64-macos": "passed"}


def test_the_doctors_advice_fits_a_mac(orch):
    report = orch("doctor").stdout
    rows = {words[0]: words[1:] for line in report.splitlines() if (words := line.split())}
    assert [rows[name][-1] for name in ("aarch64-macos", "aarch64-neon")] == ["native", "embedded"]
    assert "qemu-user" not in report
