"""Each runner catches on a microcontroller what it catches elsewhere, and unaligned accesses."""

import shutil
import tempfile

import lief
import pytest

from orchestrator.target import catalog, probe
from orchestrator.target.helpers import arithmetic_helpers
from orchestrator.verify.host import HostSystem
from orchestrator.verify.runners.choice import RunnerChoice
from orchestrator.verify.runners.embedded.alignment_hook import compile_hook
from orchestrator.verify.verifier import verify_folder
from tests.marks import slow
from tests.support import build_library, build_programs, dense_layers
from tests.verify.c_kernels import FAULTS, PRELUDE, RIGHT, SPEC
from tests.verify.tamper import RETURN, overwrite, reasons, substitute, verify

UNALIGNED = "made a misaligned access"
# The empty asm hides the address, so that the compiler keeps each access whole.
SHIFTED = 'char *at = (char *)c + {}; __asm__("" : "+r"(at));'
UNALIGNED_ACCESSES = {
    "word_load": f"{RIGHT} {SHIFTED.format(2)} *(volatile int *)at;",
    "half_load": f"{RIGHT} {SHIFTED.format(1)} *(volatile short *)at;",
    "word_store": f"{SHIFTED.format(1)} *(volatile int *)at = 0; {RIGHT}",
}
STOPS = {
    "hangs": ('for (;;) __asm__ volatile("");', "did not return in time"),
    "reads_null": (
        'const float *null = 0; __asm__("" : "+r"(null)); AT(null, 0);',
        "invalid memory",
    ),
    "jumps_to_data": ("((void (*)(void))((size_t)c | 1))();", "which is not its memory"),
}
ASSEMBLY = {
    "arm": {
        "clobbers": ("movs r4, #0; mov r9, r4; bx lr", "did not preserve r4, r9 ("),
        "illegal": ("udf #0", "ran an illegal instruction"),
        "loses_stack": ("movs r0, #0; mov sp, r0; 1: b 1b", "did not return in time"),
    },
    "riscv32": {
        "clobbers": ("li s1, 0; li gp, 0; ret", "did not preserve s1, gp ("),
        "illegal": ("unimp", "ran an illegal instruction"),
        "loses_stack": ("li sp, 0; 1: j 1b", "did not return in time"),
    },
}
BEYOND_THE_TARGET = {
    "cortex-m0plus": ".inst.w 0xfb90f0f0",  # sdiv
    "cortex-m4": ".inst.w 0xee300b00",  # vadd.f64
    "riscv32-imc": ".word 0x00007053",  # fadd.s
}


def use_target(monkeypatch, triple, cpu, features):
    """Makes this target the catalog's, and returns a name under which a recipe finds it."""
    monkeypatch.setattr(catalog, "load", lambda name: probe.resolve(name, triple, cpu, features))
    return "cortex-m4"


def judge_c(tmp_path, runner, target, bodies, assembly=None):
    """The reasons, by name, for kernels with these bodies in C and in assembly."""
    source = PRELUDE + "".join(f"KERNEL({name}) {{ {body} }}\n" for name, body in bodies.items())
    for name, body in (assembly or {}).items():
        source += f'__attribute__((naked)) KERNEL({name}) {{ __asm__("{body}"); }}\n'
    specs = dict.fromkeys([*(assembly or {}), *bodies], SPEC)
    folder, manifest = build_library(tmp_path, target, specs)
    helpers = sorted(arithmetic_helpers(catalog.load(target)))
    manifest = manifest.model_copy(update={"undefined_symbols": helpers})
    result = verify(folder, substitute(folder, manifest, source), runner)
    assert result.verification.runner == runner, result.verification.reason
    return reasons(result)


@pytest.mark.parametrize(
    ("runner", "target"),
    [
        ("embedded", "cortex-m0plus"),
        slow("embedded", "riscv32-imc"),
        slow("qemu", "cortex-m55"),
        slow("embedded", "cortex-m7"),
    ],
)
def test_each_fault_is_named_and_the_rest_still_run(tmp_path, use_runner, runner, target):
    use_runner(runner, target)
    assert_each_fault_is_named(tmp_path, runner, target)


def assert_each_fault_is_named(tmp_path, runner, target):
    """test_dockerfile.py does this for the docker runner."""
    resolved = catalog.load(target)
    in_c, in_assembly = FAULTS | STOPS, dict(ASSEMBLY[resolved.architecture])
    if target in BEYOND_THE_TARGET:
        in_assembly["beyond"] = (BEYOND_THE_TARGET[target], "ran an illegal instruction")
    bodies = {name: body for name, (body, _) in in_c.items()} | UNALIGNED_ACCESSES
    assembly = {name: body for name, (body, _) in in_assembly.items()}

    found = judge_c(tmp_path, runner, target, bodies | {"sound": RIGHT}, assembly)

    assert found["sound"] is None
    for name, (_, words) in (in_c | in_assembly).items():
        assert words in (found[name] or "passed"), name
    for name in UNALIGNED_ACCESSES:
        assert (found[name] or "").startswith(UNALIGNED) == resolved.facts.needs_aligned_access


@pytest.mark.slow
@pytest.mark.parametrize(
    ("runner", "triple", "cpu", "features"),
    [
        ("embedded", "thumbv8m.base-none-eabi", "cortex-m23", []),
        ("embedded", "thumbv7em-none-eabihf", "cortex-m4", ["+strict-align"]),
        ("embedded", "riscv32-none-elf", "generic-rv32", ["+f"]),
        ("qemu", "thumbv8.1m.main-none-eabihf", "cortex-m55", ["+strict-align", "-mve"]),
    ],
)
def test_other_strict_cpus_fault_too(
    tmp_path, monkeypatch, use_runner, runner, triple, cpu, features
):
    target = use_target(monkeypatch, triple, cpu, features)
    use_runner(runner, target)
    found = judge_c(tmp_path, runner, target, UNALIGNED_ACCESSES | {"sound": RIGHT})
    assert found.pop("sound") is None
    assert all(reason.startswith(UNALIGNED) for reason in found.values())


@pytest.mark.parametrize("choice", [RunnerChoice("qemu"), RunnerChoice(command=("qemu-riscv32",))])
def test_a_runner_that_cannot_fault_gives_no_verdict(tmp_path, choice):
    folder, manifest = build_library(tmp_path, "riscv32-imc", {"mm": SPEC})
    verdict = verify_folder(folder, manifest, choice).verification
    assert verdict.status == "not_run"
    assert "does not fault on an unaligned access" in verdict.reason


@pytest.mark.slow
@pytest.mark.parametrize(
    ("runner", "triple", "cpu", "features"),
    [
        ("embedded", "thumbv7m-none-eabi", "cortex-m3", []),
        ("embedded", "thumbv8m.base-none-eabi", "cortex-m23", []),
        ("embedded", "riscv32-none-elf", "generic-rv32", ["+f"]),
        ("embedded", "riscv32-none-elf", "generic-rv32", ["-m", "-zmmul"]),
        ("qemu", "thumbv8.1m.main-none-eabihf", "cortex-m85", []),
        ("qemu", "thumbv8.1m.main-none-eabihf", "cortex-m55", ["-mve.fp", "-fp64"]),
    ],
)
def test_a_program_passes_on_related_cpus(
    tmp_path, monkeypatch, use_runner, runner, triple, cpu, features
):
    target = use_target(monkeypatch, triple, cpu, features)
    use_runner(runner, target)
    program = dense_layers([5, 9, 3], "tanh")
    program["inputs"] |= {"wide": {"dtype": "f64", "shape": [3, 5]}}
    program["inputs"] |= {"large": {"dtype": "i64", "shape": [5]}}
    program["steps"] |= {
        "root": {"op": "sqrt", "args": ["wide"]},
        "square": {"op": "mul", "args": ["large", "large"]},
    }
    program["outputs"] += ["root", "square"]
    verdict = verify(*build_programs(tmp_path, target, {"net": program})).verification
    assert (verdict.status, verdict.reason, verdict.runner) == ("passed", None, runner)


@pytest.mark.parametrize("target", ["cortex-m0plus", slow("riscv32-imc")])
def test_soft_float_verifies_with_pip_alone(tmp_path, monkeypatch, target):
    folder, manifest = build_programs(tmp_path, target, {"net": dense_layers([5, 3], "sigmoid")})
    monkeypatch.setenv("PATH", str(tmp_path))
    verdict = verify(folder, manifest).verification
    assert (verdict.status, verdict.reason, verdict.runner) == ("passed", None, "embedded")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("runner", "target"),
    [("embedded", "cortex-m0plus"), ("embedded", "riscv32-imc"), ("qemu", "cortex-m55")],
)
def test_a_corrupted_object_is_caught_in_an_awkward_folder(
    tmp_path, monkeypatch, use_runner, runner, target
):
    use_runner(runner, target)
    awkward = tmp_path / "a, b=c {d}"
    awkward.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(awkward))
    specs = {"wrong": SPEC, "sound": SPEC | {"k": 5}}
    folder, manifest = build_library(tmp_path, target, specs)
    result = verify(folder, overwrite(folder, manifest, {"wrong": RETURN}), runner)
    assert [kernel.verification.status for kernel in result.kernels] == ["failed", "passed"]
    assert result.verification.reason.startswith("demo_wrong: c[0][0] is nan, expected ")


@pytest.mark.slow
@pytest.mark.needs("qemu-system-arm")
def test_the_board_guards_more_buffers_than_its_mpu_has_regions(tmp_path):
    names = [f"x{index}" for index in range(40)]
    steps = {"y": {"op": "concat", "args": names, "axis": 0}}
    inputs = {name: {"shape": [3]} for name in names}
    program = {"inputs": inputs, "steps": steps, "outputs": ["y"]}
    folder, manifest = build_programs(tmp_path, "cortex-m55", {"join": program})
    assert verify(folder, manifest).verification.status == "passed"

    parameters = "".join(f"const float *{name}, " for name in names)
    source = f"{PRELUDE} void demo_join({parameters} float *y) {{ AT(x39, 3); }}"
    reason = verify(folder, substitute(folder, manifest, source)).verification.reason
    assert "4 bytes past the end of input x39" in reason


@pytest.mark.slow
@pytest.mark.needs("qemu-system-arm")
def test_helium_keeps_the_exception_flags(tmp_path):
    adds_noise = '__asm__ volatile("vadd.f32 q0, q0, q0" ::: "q0");'
    found = judge_c(tmp_path, "qemu", "cortex-m55", {"stale": f"{adds_noise} {RIGHT}"})
    assert "raised the floating-point exception invalid" in found["stale"]


@pytest.mark.slow
@pytest.mark.needs("qemu-system-arm")
def test_a_kernel_on_the_board_cannot_end_the_run_unnoticed(tmp_path):
    assembly = {
        "semihosts": "movs r0, #0x18; bkpt 0xab; bx lr",
        "quits": "movs r0, #0; movs r7, #248; svc #0",
    }
    found = judge_c(tmp_path, "qemu", "cortex-m55", {}, assembly)
    assert found["semihosts"].startswith("ran into a trap")
    assert found["quits"] == "the driver stopped: exit status 0"


@pytest.mark.slow
@pytest.mark.needs("qemu-system-arm")
def test_a_case_beyond_the_boards_memory_is_not_run(tmp_path):
    """Each matrix spans 800 MB of addresses, but only its two rows are ever touched."""
    spec = {"m": 2, "n": 3, "k": 2} | dict.fromkeys(["lda", "ldb", "ldc"], 200_000_000)
    verdict = verify(*build_library(tmp_path, "cortex-m55", {"mm": spec}), "qemu").verification
    assert verdict.status == "not_run"
    assert "out of address space" in verdict.reason


@pytest.mark.slow
@pytest.mark.needs("qemu-system-arm", "sh")
def test_a_host_without_memory_for_the_board_gives_no_verdict(tmp_path, monkeypatch):
    limited = tmp_path / "qemu-system-arm"
    real = shutil.which("qemu-system-arm")
    limited.write_text(f'#!{shutil.which("sh")}\nulimit -v 2000000\nexec {real} "$@"\n')
    limited.chmod(0o755)
    folder, manifest = build_library(tmp_path, "cortex-m55", {"mm": SPEC})
    monkeypatch.setenv("PATH", str(tmp_path))
    verdict = verify(folder, manifest, "qemu").verification
    assert verdict.status == "not_run"
    assert "Cannot allocate memory" in verdict.reason


@pytest.mark.slow
@pytest.mark.parametrize(
    ("system", "architecture", "export"),
    [(HostSystem.WINDOWS, "x86_64", "on_access"), (HostSystem.MACOS, "aarch64", "_on_access")],
)
def test_the_alignment_hook_links_for_other_hosts(tmp_path, system, architecture, export):
    library = lief.parse(compile_hook(tmp_path, system, architecture, "machine"))
    assert export in [function.name for function in library.exported_functions]
