"""Counts are compared with QEMU's trace of single steps, and with the disassembly."""

import re
import subprocess
from itertools import pairwise

import pytest

from orchestrator.binary.executable import Executable
from orchestrator.binary.formats import read_object
from orchestrator.binary.isa import instruction_set
from orchestrator.errors import BuildError
from orchestrator.manifest import Status, Verification
from orchestrator.target import catalog
from orchestrator.verify.counting.calls import count_calls
from orchestrator.verify.counting.counters import (
    FuelCounter,
    QemuCounter,
    UnicornCounter,
    counter_for,
)
from orchestrator.verify.driver.protocol import read_greeting
from orchestrator.verify.link.embedding import ADDRESS
from orchestrator.verify.link.soft_float import WRAPPER_SECTION
from orchestrator.verify.runners.cpus import qemu_cpu
from tests.support import build_library, build_programs, dense_layers
from tests.verify.tamper import RETURN, overwrite, substitute, verify

KERNELS = {
    "loops": {"m": 13, "n": 21, "k": 37},
    "packed": {"m": "runtime", "n": 9, "k": 5, "packed_b": True, "activation": "tanh"},
    "double": {"dtype": "f64", "m": 2, "n": 3, "k": 4, "beta": 0.5},
    # On a Cortex-M, its comparisons become IT blocks.
    "top": {"op": "reduce", "dtype": "i32", "shape": [3, 23], "axes": [1], "fn": "max"},
}
WRAPPER_INSTRUCTIONS = 15
LONGEST_CALL_BYTES = 4


def passed(manifest):
    """Spares the verification, where the test is of something else."""
    return manifest.judged(Verification(status=Status.PASSED), {})


def traced(counter_class, function_count):
    """A counter that also single-steps each job in QEMU, and keeps each call's addresses."""

    class Traced(counter_class):
        def run(self, job):
            exit_message = super().run(job)
            with job.results.open("rb") as results:
                _, functions = read_greeting(results, function_count)
            entries = {address & ~job.target.is_thumb for address in functions}
            self.steps = list(calls_in(single_steps(job), entries))
            if (runtime := job.driver.with_name("runtime")).exists():
                self.helpers = range(ADDRESS, ADDRESS + runtime.stat().st_size)
                sections = Executable(job.driver, job.target.triple).sections
                self.wrappers = sections[WRAPPER_SECTION]
            return exit_message

    return Traced()


def single_steps(job):
    qemu, log = f"qemu-{job.target.architecture}", job.driver.with_name("trace")
    usage = subprocess.run([qemu, "-h"], capture_output=True, text=True).stdout
    flag = "-one-insn-per-tb" if "-one-insn-per-tb" in usage else "-singlestep"
    # A Cortex-A runs a Cortex-M's Thumb code too.
    cpu = "max" if job.target.is_thumb else qemu_cpu(job.target)
    command = [qemu, "-cpu", cpu, flag, "-d", "exec,nochain", "-D", log, job.driver]
    subprocess.run(command, input=job.cases.read_bytes(), capture_output=True, check=True)
    return [int(pc, 16) for pc in re.findall(r"(?m)^Trace .*?\[\w+/(\w+)/", log.read_text())]


def calls_in(steps, entries):
    """The steps from each entry until the instruction after the one that called it."""
    call, caller = None, None
    for previous, step in pairwise(steps):
        if call is None:
            if step in entries:
                call, caller = [step], previous
        elif caller < step <= caller + LONGEST_CALL_BYTES:
            yield call
            call = None
        else:
            call.append(step)


@pytest.mark.parametrize(
    ("target", "counter_class"),
    [
        ("aarch64-neon", QemuCounter),
        ("aarch64-macos", UnicornCounter),
        ("armv7-neon", UnicornCounter),
        ("x86_64-windows", QemuCounter),
        pytest.param("armv7-neon", QemuCounter, marks=pytest.mark.slow),
        pytest.param("x86_64-macos", QemuCounter, marks=pytest.mark.slow),
        pytest.param("x86_64-sse2", UnicornCounter, marks=pytest.mark.slow),
        pytest.param("aarch64-sve256", QemuCounter, marks=pytest.mark.slow),
        pytest.param("riscv64-rvv", QemuCounter, marks=pytest.mark.slow),
    ],
)
def test_counts_are_the_single_steps_of_the_call(tmp_path, needs, target, counter_class):
    needs(f"qemu-{catalog.load(target).architecture}")
    folder, manifest = build_library(tmp_path, target, KERNELS)
    counter = traced(counter_class, 5)
    counts = count_calls(folder, passed(manifest), counter, {"packed": 11})
    loops, _packing, packed, double, top = map(len, counter.steps)
    assert [each[:2] for each in counts.values()] == [
        (loops, 0),
        (packed, 0),
        (double, 0),
        (top, 0),
    ]


@pytest.mark.slow
@pytest.mark.parametrize("target", ["cortex-m0plus", "riscv32-imc"])
def test_soft_float_counts_are_the_single_steps_without_the_wrappers(tmp_path, needs, target):
    architecture = catalog.load(target).architecture
    needs(f"qemu-{architecture}")
    folder, manifest = build_library(tmp_path, target, {"mm": {"m": 3, "n": 5, "k": 4}})
    counter = traced(UnicornCounter, 1)
    counts = count_calls(folder, passed(manifest), counter, {})
    [steps] = counter.steps
    in_helpers = sum(step in counter.helpers for step in steps)
    in_wrappers = sum(step in counter.wrappers for step in steps)
    assert in_helpers > in_wrappers > 0
    assert counts["mm"][:2] == (len(steps) - in_wrappers, in_helpers)


@pytest.mark.needs("qemu-system-arm")
def test_the_board_counts_each_turn_of_a_low_overhead_loop(tmp_path):
    folder, manifest = build_library(tmp_path, "cortex-m55", {"mm": {"m": 1, "n": 1, "k": 1}})
    source = r"""__attribute__((naked)) void demo_mm(void) { __asm__(
        "push {lr}; movw r3, #40001; dlstp.32 lr, r3; 1: vmov.i32 q2, #0; letp lr, 1b;"
        "vldr s0, [r0]; vldr s1, [r1]; vmul.f32 s0, s0, s1; vstr s0, [r2]; pop {pc}"); }"""
    manifest = passed(substitute(folder, manifest, source))
    assert count_calls(folder, manifest, QemuCounter(), {})["mm"].instructions == 8 + 2 * 10001


def test_a_cortex_m_counts_it_blocks_and_helpers_but_not_their_wrappers(tmp_path, needs):
    needs("qemu-arm")
    folder, manifest = build_library(tmp_path, "cortex-m4", KERNELS)
    assert "it" in mnemonics(folder, manifest, "demo_top")
    counter = traced(UnicornCounter, 5)
    counts = count_calls(folder, passed(manifest), counter, {"packed": 11})
    loops, _packing, packed, double, top = counter.steps
    is_helper = [step in counter.helpers for step in double]
    in_helpers, helper_calls = sum(is_helper), list(pairwise(is_helper)).count((False, True))
    assert helper_calls >= 2 * 3 * 4
    assert {name: count[:2] for name, count in counts.items()} == {
        "loops": (len(loops), 0),
        "packed": (len(packed), 0),
        "double": (len(double) - WRAPPER_INSTRUCTIONS * helper_calls, in_helpers),
        "top": (len(top), 0),
    }


@pytest.mark.parametrize("target", ["aarch64-ios", "cortex-m4"])
def test_a_program_with_weights_scratch_and_stacked_arguments(tmp_path, needs, target):
    needs(f"qemu-{catalog.load(target).architecture}")
    program = dense_layers([6, 10, 4])
    for i in range(5):
        program["inputs"][f"in{i}"] = {"dtype": "f32", "shape": [1, 4]}
        program["steps"][f"out{i}"] = {"op": "mul", "args": ["y", f"in{i}"]}
        program["outputs"].append(f"out{i}")
    folder, manifest = build_programs(tmp_path, target, {"net": program})
    assert manifest.programs[0].scratch_bytes > 0
    counter = traced(UnicornCounter, 1)
    counts = count_calls(folder, passed(manifest), counter, {})
    total, in_helpers, by_function = counts["net"]
    assert (total, in_helpers) == (len(counter.steps[0]), 0)
    if target == "cortex-m4":
        assert set(by_function) == {"demo_net", *manifest.programs[0].steps_by_function}
        assert sum(by_function.values()) == total
        assert by_function["demo_net"] <= len(mnemonics(folder, manifest, "demo_net"))


def mnemonics(folder, manifest, symbol):
    triple = manifest.target.triple
    code = read_object((folder / manifest.object_file).read_bytes(), triple)
    return [line.mnemonic for line in instruction_set(triple).lines(code.by_symbol[symbol])]


@pytest.mark.parametrize("target", ["aarch64-android", "armv7-neon", "cortex-m4"])
def test_straight_code_counts_as_its_disassembly(tmp_path, target):
    folder, manifest = build_library(tmp_path, target, {"mm": {"m": 2, "n": 4, "k": 2}})
    counts = count_calls(folder, verify(folder, manifest), counter_for(catalog.load(target)), {})
    assert counts["mm"].instructions == len(mnemonics(folder, manifest, "demo_mm"))


def test_fuel_is_one_for_the_call_and_for_each_operator_that_computes(tmp_path):
    folder, manifest = build_library(tmp_path, "wasm32-simd128", {"mm": {"m": 2, "n": 4, "k": 2}})
    counts = count_calls(folder, passed(manifest), FuelCounter(), {})
    operators = [each for each in mnemonics(folder, manifest, "demo_mm") if each[0] != "."]
    assert operators[-1] == "end"
    assert counts["mm"].instructions == 1 + len(operators[:-1])


@pytest.mark.slow
@pytest.mark.parametrize("counter_class", [QemuCounter, UnicornCounter])
def test_instructions_across_pages_and_more_blocks_than_the_table_holds(
    tmp_path, needs, counter_class
):
    needs("qemu-x86_64")
    folder, manifest = build_library(tmp_path, "x86_64-sse2", {"mm": {"m": 1, "n": 1, "k": 1}})
    source = r"""__asm__(".globl demo_mm\n demo_mm:\n"
        ".rept 5000\n movabs $0x123456789, %rax\n .endr\n"
        ".rept 140000\n jmp 1f\n 1:\n .endr\n"
        "movss (%rdi), %xmm0\n mulss (%rsi), %xmm0\n movss %xmm0, (%rdx)\n ret");"""
    manifest = passed(substitute(folder, manifest, source))
    assert count_calls(folder, manifest, counter_class(), {})["mm"].instructions == 145_004


def test_an_operand_of_whole_pages_does_not_meet_qemus_wide_load(tmp_path, needs):
    needs("qemu-x86_64")
    folder, manifest = build_library(tmp_path, "x86_64-avx2", {"mm": {"m": 1, "n": 1, "k": 1024}})
    source = r"""__asm__(".globl demo_mm\n demo_mm: vxorps %xmm0, %xmm0, %xmm0\n xor %eax, %eax\n"
        "1: vmovss (%rdi,%rax,4), %xmm1\n vfmadd231ss (%rsi,%rax,4), %xmm1, %xmm0\n"
        "inc %eax\n cmp $1024, %eax\n jne 1b\n vmovss %xmm0, (%rdx)\n ret");"""
    manifest = passed(substitute(folder, manifest, source))
    assert count_calls(folder, manifest, QemuCounter(), {})["mm"].instructions == 4 + 5 * 1024


def test_a_variant_is_counted_with_its_jump_but_not_the_search_for_it(tmp_path):
    specs = {"mm": {"m": 2, "n": 4, "k": 2, "beta": 1}}
    folder, manifest = build_library(tmp_path, "x86_64-auto", specs)
    manifest = manifest.with_variants(map(passed, manifest.by_variant()))
    counts = count_calls(folder, manifest, UnicornCounter(), {}, "x86_64-sse2")
    to_the_jump = mnemonics(folder, manifest, "demo_mm").index("jmp") + 1
    own = len(mnemonics(folder, manifest, "demo_mm.x86_64_sse2"))
    assert counts["mm"].instructions == to_the_jump + own


def test_only_right_verified_and_unchanged_code_is_counted(tmp_path):
    folder, manifest = build_library(tmp_path, "aarch64-neon", {"mm": {"m": 2, "n": 4, "k": 2}})
    with pytest.raises(BuildError, match="has not passed verification"):
        count_calls(folder, manifest, UnicornCounter(), {})
    idle = overwrite(folder, manifest, {"mm": RETURN})
    with pytest.raises(BuildError, match=r"libdemo\.a differs from the manifest"):
        count_calls(folder, passed(manifest), UnicornCounter(), {})
    with pytest.raises(BuildError, match=r"demo_mm: c\[0\]\[0\] is nan, expected"):
        count_calls(folder, passed(idle), UnicornCounter(), {})


def test_unicorn_counts_where_qemu_has_no_plugins(tmp_path, monkeypatch):
    qemu = tmp_path / "qemu-aarch64"
    qemu.write_text("#!/bin/sh\necho \"qemu: unknown option 'plugin'\" >&2\nexit 1\n")
    qemu.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert counter_for(catalog.load("aarch64-neon")).name == "unicorn"
