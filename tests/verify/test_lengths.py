"""Code is verified at every vector length that it claims, and must refuse the others."""

import pytest
from llvmlite import ir

from orchestrator.codegen import compile as compiling
from orchestrator.codegen.dispatch import aarch64, entry
from orchestrator.target import catalog, probe
from tests.marks import slow
from tests.support import build_library, build_programs
from tests.verify import tamper
from tests.verify.runners.test_run_with import run_with
from tests.verify.tamper import verify

pytestmark = pytest.mark.needs("qemu-aarch64", "qemu-riscv64")

SMALL = {"mm": {"m": 1, "n": 1, "k": 1, "dtype": "i32"}}
PACKED = {"mm": {"m": 2, "n": 9, "k": 3, "packed_b": True}}
READ_BYTES = {"riscv64-rvv": "csrr %0, vlenb", "sve128": "cntb %0"}
WRONG_AT = """
void demo_mm(const unsigned *a, const unsigned *b, unsigned *c) {{
    unsigned long bytes;
    __asm__ volatile("{read}" : "=r"(bytes));
    *c = *a * *b + (bytes == {bits} / 8);
}}
"""


@pytest.fixture(autouse=True)
def _more_targets(monkeypatch):
    load = catalog.load

    def load_more(name):
        if name == "sve128":
            return probe.resolve(name, "aarch64-linux-gnu", "neoverse-v2")
        return load(name)

    monkeypatch.setattr(catalog, "load", load_more)


def wrong_at(tmp_path, target, bits):
    source = WRONG_AT.format(read=READ_BYTES[target], bits=bits)
    folder, manifest = build_library(tmp_path, target, SMALL)
    return folder, tamper.substitute(folder, manifest, source)


@pytest.mark.parametrize(
    ("runner", "target", "bits", "cpu"),
    [
        ("qemu", "riscv64-rvv", 256, "VLEN 256"),
        slow("qemu", "riscv64-rvv", 1024, "VLEN 1024"),
        slow("docker", "riscv64-rvv", 512, "VLEN 512"),
        slow("qemu", "sve128", 384, "SVE at 384 bits"),
        slow("docker", "sve128", 2048, "SVE at 2048 bits"),
    ],
)
def test_a_fault_at_one_longer_length_fails(tmp_path, use_runner, runner, target, bits, cpu):
    use_runner(runner, target)
    verdict = verify(*wrong_at(tmp_path, target, bits), runner).verification
    assert (verdict.status, verdict.runner) == ("failed", runner)
    assert verdict.reason.startswith(f"demo_mm: with {cpu}, ")


@pytest.mark.slow
def test_a_pass_at_one_length_says_so(tmp_path):
    built = wrong_at(tmp_path, "riscv64-rvv", 256)
    verdict = run_with(built, "qemu-riscv64 -cpu rv64,v=true,vext_spec=v1.0,vlen=128")
    assert verdict.status == "passed"
    assert verdict.note.endswith("run at one vector length only")


KEEPS_TAIL = """
void demo_mm(const unsigned *a, const unsigned *b, unsigned *c) {
    __asm__ volatile("vsetivli zero, 2, e32, m1, ta, ma; vmv.v.x v1, %1;"
                     "vsetivli zero, 1, e32, m1, POLICY, ma; vadd.vi v1, v1, 0;"
                     "vslidedown.vi v2, v1, 1; vmv.x.s %0, v2" : "=r"(*c) : "r"(*a * *b));
}
"""


@pytest.mark.slow
@pytest.mark.parametrize(("policy", "status"), [("tu", "passed"), ("ta", "failed")])
def test_relying_on_an_agnostic_tail_fails(tmp_path, policy, status):
    folder, manifest = build_library(tmp_path, "riscv64-rvv", SMALL)
    manifest = tamper.substitute(folder, manifest, KEEPS_TAIL.replace("POLICY", policy))
    assert verify(folder, manifest, "qemu").verification.status == status


@pytest.mark.slow
@pytest.mark.parametrize("left_behind", ["cntp %0, p1, p1.b", "dup z0.d, z0.d[2]; fmov %0, d0"])
def test_predicates_and_upper_lanes_hold_noise(tmp_path, left_behind):
    source = WRONG_AT.format(read=left_behind, bits=0).replace("==", "!=")
    folder, manifest = build_library(tmp_path, "sve128", SMALL)
    assert (
        verify(folder, tamper.substitute(folder, manifest, source)).verification.status == "failed"
    )


@pytest.mark.parametrize("target", ["aarch64-sve256", slow("aarch64-auto")])
def test_a_function_that_computes_at_a_wrong_length_fails(tmp_path, monkeypatch, target):
    guard = compiling.guard_length

    def all_but_pack(function, bits):
        if not function.name.endswith("pack_b"):
            guard(function, bits)

    monkeypatch.setattr(compiling, "guard_length", all_but_pack)
    verdict = verify(*build_library(tmp_path, target, PACKED), "qemu").verification
    assert verdict.status == "failed"
    assert "with SVE at 128 bits, demo_mm_pack_b must trap, but " in verdict.reason


@pytest.mark.slow
@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        (True, "with SVE at 256 bits, returned 'aarch64-sve512', expected NULL"),
        (False, "returned '', expected aarch64-sve512"),
    ],
)
def test_a_wrong_answer_about_the_cpu_fails(tmp_path, monkeypatch, answer, reason):
    monkeypatch.setattr(aarch64, "has_length", lambda *_: ir.IntType(1)(answer))
    judged = verify(*build_library(tmp_path, "aarch64-sve512", SMALL), "qemu")
    assert judged.verification.status == "failed"
    assert judged.verification.reason.startswith(f"demo_variant: {reason}")


@pytest.mark.slow
def test_a_choice_that_is_wrong_only_at_an_unlisted_length_fails(tmp_path, monkeypatch):
    has_length = aarch64.has_length

    def or_384(builder, prefix, bits):
        return builder.or_(has_length(builder, prefix, bits), has_length(builder, prefix, 384))

    monkeypatch.setattr(aarch64, "has_length", or_384)
    judged = verify(*build_library(tmp_path, "aarch64-auto", SMALL), "qemu")
    assert judged.verification.status == "failed"
    assert judged.verification.reason.startswith("dispatch: ")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        (False, "dispatch: it chose aarch64-neon on a CPU that calls for aarch64-sve512"),
        (True, "dispatch: it chose aarch64-dotprod on a CPU that calls for aarch64-neon"),
    ],
)
def test_a_wrong_choice_fails(tmp_path, monkeypatch, answer, reason):
    runs = aarch64._Cpu.runs

    def wrong(cpu, variant):
        is_forced = variant.name == "aarch64-dotprod" if answer else variant.name != "aarch64-neon"
        return ir.IntType(1)(answer) if is_forced else runs(cpu, variant)

    monkeypatch.setattr(aarch64._Cpu, "runs", wrong)
    verdict = verify(*build_library(tmp_path, "aarch64-auto", SMALL), "qemu").verification
    assert (verdict.status, verdict.reason) == ("failed", reason)


@pytest.mark.slow
def test_a_chosen_variant_that_is_still_named_at_another_length_fails(tmp_path, monkeypatch):
    monkeypatch.setattr(entry, "_return_null_at_wrong_length", lambda *_: None)
    verdict = verify(*build_library(tmp_path, "aarch64-auto", SMALL), "qemu").verification
    assert verdict.status == "failed"
    assert "returned 'aarch64-sve256', expected NULL" in verdict.reason


@pytest.mark.slow
@pytest.mark.parametrize(
    ("runner", "target"), [("qemu", "phones"), ("qemu", "bare"), ("docker", "aarch64-auto")]
)
def test_every_variant_and_length_passes(variant_build, use_runner, runner, target):
    use_runner(runner, "aarch64-neon")
    verdict = verify(*variant_build(target), runner).verification
    assert (verdict.status, verdict.reason) == ("passed", None)
    assert "one vector length" not in (verdict.note or "")


@pytest.mark.slow
def test_a_function_with_a_buffer_on_its_stack_traps_too(tmp_path):
    deep = {"mm": {"m": 64, "n": 64, "k": 256, "trans_b": True}}
    folder, manifest = build_library(tmp_path, "aarch64-sve256", deep)
    assert manifest.kernels[0].stack_bytes > 4096
    assert verify(folder, manifest, "qemu").verification.status == "passed"


@pytest.mark.slow
def test_unicorn_runs_only_the_variants_without_sve(tmp_path):
    judged = verify(*build_library(tmp_path, "aarch64-auto", SMALL), "embedded")
    statuses = [each.verification.status for each in (judged, *judged.variants)]
    assert statuses == ["not_run", "not_run", "not_run", "passed", "passed"]


@pytest.mark.slow
def test_a_library_that_cannot_see_unicorns_features_is_not_blamed(tmp_path):
    variants = ["aarch64-dotprod", "aarch64-sve256"]
    target = {"name": "two", "base": "aarch64-neon", "variants": variants}
    kernels = {"mm": {"op": "gemm", **SMALL["mm"]}}
    built = build_programs(tmp_path, "two", {}, targets=[target], kernels=kernels)
    assert verify(*built, "embedded").verification.status == "not_run"


@pytest.mark.slow
def test_a_build_from_before_lengths_were_recorded_needs_no_trap(tmp_path):
    folder, manifest = build_library(tmp_path, "sve128", SMALL)
    record = manifest.target.model_copy(update={"cpu": "neoverse-v1", "sve_vector_bits": None})
    stored = manifest.model_copy(update={"target": record})
    assert verify(folder, stored, "qemu").verification.status == "passed"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("target", "command", "lacking"),
    [
        ("aarch64-sve512", "qemu-aarch64 -cpu a64fx", None),
        ("aarch64-sve256", "qemu-aarch64 -cpu max", "SVE at 256 bits"),
        ("aarch64-sve512", "qemu-aarch64 -cpu cortex-a76", "SVE"),
        ("aarch64-dotprod", "qemu-aarch64 -cpu cortex-a53", "dotprod"),
        ("riscv64-rvv", "qemu-riscv64 -cpu rv64", "RVV"),
    ],
)
def test_the_cpu_behind_a_command_is_asked_first(tmp_path, target, command, lacking):
    verdict = run_with(build_library(tmp_path, target, SMALL), command)
    refused = ("not_run", f"run-with: the CPU behind the command lacks {lacking}")
    assert (verdict.status, verdict.reason) == (refused if lacking else ("passed", None))
