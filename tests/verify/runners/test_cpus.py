"""What each runner believes about CPUs, against what QEMU's CPUs say of themselves."""

import subprocess

import pytest

from orchestrator.target import catalog, probe
from orchestrator.verify.runners import native
from orchestrator.verify.runners.base import CannotRunError
from orchestrator.verify.runners.command import CommandRunner
from orchestrator.verify.runners.cpu_query import require_features
from orchestrator.verify.runners.cpus import (
    FAMILIES,
    aarch64_host,
    needed_features,
    qemu_cpu,
    riscv,
)
from orchestrator.verify.runners.embedded.runner import EmbeddedRunner
from tests.support import build_library
from tests.verify.tamper import verify

AARCH64, RISCV = "aarch64-linux-gnu", "riscv64-linux-gnu"
MODELS = {
    "cortex-a72": "cortex-a53",
    "cortex-a55": "cortex-a76",
    "apple-m1": "max,sve=off",
    "a64fx": "a64fx,sve-default-vector-length=64",
    "neoverse-v1": "max,sve-default-vector-length=32",
    "neoverse-v2": "max,sve-default-vector-length=16",
}
HWCAPS = r"""
#include <stdio.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
int main(void) {
    printf("%lu %lu %d\n", getauxval(AT_HWCAP), getauxval(AT_HWCAP2), prctl(PR_SVE_GET_VL));
}
"""


@pytest.fixture(scope="module")
def features_of(tmp_path_factory, needs):
    """What the native runner would find on a Linux host with one of QEMU's CPUs."""
    needs("aarch64-linux-gnu-gcc", "qemu-aarch64")
    program = tmp_path_factory.mktemp("hwcaps") / "hwcaps"
    gcc = ["aarch64-linux-gnu-gcc", "-static", "-xc", "-", "-o", program]
    subprocess.run(gcc, input=HWCAPS, text=True, check=True)

    def ask(cpu):
        words = subprocess.check_output(["qemu-aarch64", "-cpu", cpu, program]).split()
        return aarch64_host.linux_features(*map(int, words))

    return ask


@pytest.mark.parametrize(("cpu", "model"), MODELS.items())
def test_the_weakest_model_has_the_features_that_orch_expects(features_of, cpu, model):
    target = probe.resolve("t", AARCH64, cpu)
    assert qemu_cpu(target).startswith(model)
    present = features_of(qemu_cpu(target))
    assert needed_features(target) <= present
    assert FAMILIES["aarch64"].qemu_features(target) == present - {"fp-armv8", "neon"}


@pytest.mark.parametrize(
    ("cpu", "runs", "variant"),
    [
        ("cortex-a53", [], "neon"),
        ("max,sve-default-vector-length=16", ["dotprod"], "dotprod"),
        ("max,sve-default-vector-length=32", ["dotprod", "sve256"], "sve256"),
        ("a64fx", ["sve512"], "sve512"),
    ],
)
def test_a_host_runs_only_its_own_vector_length(features_of, monkeypatch, cpu, runs, variant):
    monkeypatch.setattr(native, "this_architecture", lambda: "aarch64")
    monkeypatch.setattr(native, "present_features", lambda: features_of(cpu))
    names = ("dotprod", "sve256", "sve512")
    assert [n for n in names if native.runs_natively(catalog.load(f"aarch64-{n}"))] == runs
    assert native.native_variant(catalog.load("aarch64-auto").variants).name == f"aarch64-{variant}"


def test_a_risc_v_host_runs_only_what_it_has(monkeypatch):
    monkeypatch.setattr(native, "this_architecture", lambda: "riscv64")
    monkeypatch.setattr(native, "host_features", lambda: dict.fromkeys("mfdcv", True))
    cpus = ("sifive-u74", "sifive-x280", "andes-ax45mpv")
    targets = [catalog.load("riscv64-rvv"), *(probe.resolve("t", RISCV, cpu) for cpu in cpus)]
    assert list(map(native.runs_natively, targets)) == [True, True, False, True]
    assert not native.runs_natively(probe.resolve("t", RISCV, None, ["+v", "+zvl256b"]))


@pytest.mark.parametrize("target", ["aarch64-sve256", "aarch64-sve512", "riscv64-rvv"])
def test_unicorn_declines_scalable_vectors(target):
    with pytest.raises(CannotRunError, match="does not emulate"):
        EmbeddedRunner().check(catalog.load(target))


@pytest.mark.slow
@pytest.mark.needs("qemu-aarch64", "qemu-riscv64")
@pytest.mark.parametrize(
    ("triple", "cpu", "lacking"),
    [
        (RISCV, "sifive-u74", None),
        (RISCV, "sifive-x280", None),
        (RISCV, "veyron-v1", None),
        (RISCV, "spacemit-x60", None),
        (RISCV, "sifive-p670", None),
        (RISCV, "andes-ax45mpv", None),
        (AARCH64, "neoverse-v1", None),
        (AARCH64, "ampere1b", "cssc"),
    ],
)
def test_a_cpu_passes_unless_qemu_lacks_an_extension(tmp_path, monkeypatch, triple, cpu, lacking):
    monkeypatch.setattr(catalog, "load", lambda name: probe.resolve(name, triple, cpu))
    kernels = {"mm": {"m": 5, "n": 19, "k": 3, "activation": "tanh"}}
    verdict = verify(*build_library(tmp_path, "mine", kernels), "qemu").verification
    refused = ("not_run", f"qemu: QEMU does not emulate {lacking}")
    assert (verdict.status, verdict.reason) == (refused if lacking else ("passed", None))


@pytest.mark.slow
@pytest.mark.needs("qemu-riscv64")
def test_a_risc_v_cpu_is_asked_for_each_extension_and_for_its_length(tmp_path):
    features = [f"+{name}" for name in (*riscv._SAMPLES, "zvl512b")]
    cpu = "rv64,v=true,vext_spec=v1.0,vlen=256,zbkb=on,zbs=off"
    runner = CommandRunner(("qemu-riscv64", "-cpu", cpu))
    with pytest.raises(CannotRunError) as refused:
        require_features(runner, probe.resolve("t", RISCV, None, features), tmp_path / "cpu")
    lacking = set(str(refused.value).partition("lacks ")[2].split(", "))
    assert lacking == {"zbs", "zvl512b"}


@pytest.mark.slow
def test_a_microcontroller_is_built_without_what_unicorn_lacks(tmp_path, monkeypatch):
    """This one has Zcmp, whose pushes would be decoded as other instructions."""
    hazard3 = probe.resolve("mine", "riscv32-unknown-elf", "rp2350-hazard3")
    monkeypatch.setattr(catalog, "load", lambda name: hazard3)
    verified = verify(*build_library(tmp_path, "mine", {"mm": {"m": 3, "n": 3, "k": 8}}))
    assert (verified.verification.status, verified.verification.runner) == ("passed", "embedded")
    assert verified.kernels[0].stack_bytes > 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cpu", "feature"), [("cortex-m33", "-fpregs"), ("cortex-m4", "+soft-float")]
)
def test_a_cortex_m_may_lack_its_floating_point_unit(tmp_path, monkeypatch, cpu, feature):
    target = probe.resolve("mine", "arm-none-eabi", cpu, [feature])
    monkeypatch.setattr(catalog, "load", lambda name: target)
    verified = verify(*build_library(tmp_path, "mine", {"mm": {"m": 3, "n": 3, "k": 8}}))
    assert verified.verification.status == "passed"
    assert verified.undefined_symbols == ["__aeabi_fadd", "__aeabi_fmul"]
