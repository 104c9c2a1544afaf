"""orch on this machine, made to believe that it is on a Mac. No macOS program can start here."""

import json

import pytest

from tests.support import run_orch

AS_A_MAC = """
import ctypes, os, platform
from llvmlite import binding
from orchestrator.verify import host

platform.machine = lambda: "arm64"
binding.get_host_cpu_features = dict
host.this_system = lambda: host.HostSystem.MACOS

@ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_char_p, *[ctypes.c_void_p] * 3, ctypes.c_size_t)
def sysctlbyname(name, answer, size, new, new_size):
    if name.decode() not in os.environ["SYSCTLS"].split():
        return -1
    ctypes.c_int.from_address(answer).value = 1
    return 0

ctypes.CDLL.sysctlbyname = sysctlbyname
"""


@pytest.fixture
def orch(tmp_path, pytestconfig):
    (tmp_path / "sitecustomize.py").write_text(AS_A_MAC)

    def run(*arguments, sysctls=""):
        environment = {"PYTHONPATH": f"{tmp_path}:{pytestconfig.rootpath}", "SYSCTLS": sysctls}
        return run_orch(*arguments, cwd=tmp_path, env=environment)

    return run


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


@pytest.mark.slow
@pytest.mark.parametrize(
    ("sysctls", "built"), [("", {"m1"}), ("hw.optional.arm.FEAT_I8MM", {"m1", "m2"})]
)
def test_a_later_chips_target_is_taken_only_on_that_chip(tmp_path, orch, sysctls, built):
    (tmp_path / "demo.yaml").write_text(
        "targets:\n"
        "  - {name: m1, base: aarch64-macos}\n"
        "  - {name: m2, base: aarch64-macos, cpu: apple-m2}\n"
        "kernels: {mm: {op: gemm, m: 1, n: 1, k: 1}}\n"
    )
    finished = orch("build", "demo.yaml", "--no-verify", sysctls=sysctls)
    assert finished.returncode == 0, finished.stderr
    assert {folder.name for folder in tmp_path.glob("build/demo/*")} == built


def test_the_doctors_advice_fits_a_mac(orch):
    report = orch("doctor").stdout
    rows = {words[0]: words[1:] for line in report.splitlines() if (words := line.split())}
    assert [rows[name][-1] for name in ("aarch64-macos", "aarch64-neon")] == ["native", "embedded"]
    assert "qemu-user" not in report
