"""Targets other than Linux: real builds pass, and what is wrong for such a target is caught."""

import lief
import pytest

from orchestrator.target import catalog, probe
from orchestrator.verify.runners import native
from orchestrator.verify.runners.embedded import runner as embedded
from tests.marks import slow
from tests.support import build_library, build_programs, dense_layers
from tests.verify import tamper
from tests.verify.c_kernels import PRELUDE, RIGHT, SPEC
from tests.verify.tamper import reasons, substitute, verify

KERNELS = {
    "smooth": {"op": "gemm", "m": 3, "n": 9, "k": 5, "bias": True, "activation": "tanh"},
    # Its fifth argument is on the stack on Windows and on Cortex-M.
    "block": {"op": "gemm", "m": 2, "n": 3, "k": 2, "batch": "runtime", "bias": True},
    "wide": {"op": "gemv", "dtype": "f64", "m": 3, "k": 5},
    "sq": {"op": "gemm", "dtype": "i32", "sweep": {"m": [2, 3]}, "n": 4, "k": 4},
}
MANY_ARGUMENTS = {
    "inputs": {f"x{i}": {"dtype": "f32", "shape": [3]} for i in range(9)},
    "steps": {"y": {"op": "sub", "args": ["x0", "x8"]}},
    "outputs": ["y"],
    "gen_hlo_profile_printer_data": True,
}


def check(tmp_path, target, bodies, runner="embedded", source=""):
    folder, manifest = build_library(tmp_path, target, dict.fromkeys(bodies, SPEC))
    source += "".join(f"KERNEL({name}) {{ {body} }}\n" for name, body in bodies.items())
    return verify(folder, substitute(folder, manifest, PRELUDE + source), runner)


@pytest.mark.parametrize(
    ("runner", "target", "note"),
    [
        slow("qemu", "aarch64-macos", "linked as Mach-O, then run in a Linux program"),
        slow("docker", "aarch64-macos", "x18 reserved"),
        slow("embedded", "aarch64-ios", "linked as Mach-O"),
        ("native", "x86_64-macos", "linked as Mach-O"),
        ("native", "x86_64-windows", "linked as COFF"),
        slow("qemu", "x86_64-windows", "Windows x64"),
        slow("embedded", "aarch64-android", "in a Linux program"),
        slow("embedded", "cortex-m4", "with the driver's own __aeabi_d"),
        slow("embedded", "wasm32-simd128", "wasmtime"),
    ],
)
def test_kernels_lookups_and_programs_pass(tmp_path, use_runner, runner, target, note):
    use_runner(runner, target)
    programs = {"net": dense_layers([5, 9, 3]), "many": MANY_ARGUMENTS}
    folder, manifest = build_programs(tmp_path, target, programs, kernels=KERNELS)
    verdict = verify(folder, manifest, runner).verification
    assert (verdict.status, verdict.runner, verdict.reason) == ("passed", runner, None)
    assert note in verdict.note


@pytest.mark.slow
@pytest.mark.parametrize(
    ("runner", "target", "returns"),
    [
        ("embedded", "aarch64-macos", tamper.RETURN["aarch64"]),
        ("qemu", "x86_64-windows", tamper.RETURN["x86_64"]),
        ("embedded", "cortex-m4", "7047"),
    ],
)
def test_a_corrupted_object_is_caught(tmp_path, use_runner, runner, target, returns):
    use_runner(runner, target)
    folder, manifest = build_library(tmp_path, target, {"mm": {"m": 6, "n": 9, "k": 8}})
    path = folder / manifest.object_file
    parsed = lief.parse(path)
    code = max((bytes(section.content) for section in parsed.sections), key=len)
    damaged = bytes.fromhex(returns) + code[len(returns) // 2 :]
    path.write_bytes(path.read_bytes().replace(code, damaged))
    verdict = verify(folder, tamper.reseal(folder, manifest), runner).verification
    assert verdict.status == "failed"
    assert verdict.reason.startswith("demo_mm: c[0][0] is nan")


@pytest.mark.parametrize(
    ("opcode", "reason"),
    [slow("fde501", "demo_mm: c[0][0] is "), ("ffffff", "the library is not valid WebAssembly")],
)
def test_a_corrupted_wasm_object_is_caught(tmp_path, opcode, reason):
    folder, manifest = build_library(tmp_path, "wasm32-simd128", {"mm": {"m": 4, "n": 8, "k": 4}})
    path, f32x4_add = folder / manifest.object_file, bytes.fromhex("fde401")
    path.write_bytes(path.read_bytes().replace(f32x4_add, bytes.fromhex(opcode)))
    verdict = verify(folder, tamper.reseal(folder, manifest)).verification
    assert verdict.status == "failed"
    assert verdict.reason.startswith(reason)


@pytest.mark.parametrize(
    ("runner", "target"),
    [
        slow("embedded", "aarch64-macos"),
        slow("native", "x86_64-macos"),
        slow("bochs", "x86_64-macos"),
        ("native", "x86_64-windows"),
    ],
)
def test_an_image_is_relocated_and_has_its_page_rights(tmp_path, use_runner, runner, target):
    use_runner(runner, target)
    source = f"""
    static void right(const float *a, const float *b, float *c) {{ {RIGHT} }}
    static void (*volatile chosen)(const float *, const float *, float *);
    static void (*volatile first)(const float *, const float *, float *) = right;
    static const int constant = 1;
    """
    bodies = {
        "dispatches": "chosen = first; first = 0; first = chosen; chosen(a, b, c);",
        "writes_constant": f"*(volatile int *)&constant = 2; {RIGHT}",
        "writes_code": f"*(volatile int *)right = 2; {RIGHT}",
        "runs_data": "((void (*)(void))&first)();",
    }
    found = reasons(check(tmp_path, target, bodies, runner, source))
    assert found.pop("dispatches") is None
    assert all("which is not its memory" in reason for reason in found.values())


def test_windows_code_may_write_its_shadow_space(tmp_path, use_runner):
    use_runner("native", "x86_64-windows")
    source = f"""
    KERNEL(inner) {{ {RIGHT} }}
    __asm__(".globl demo_mm; demo_mm: mov %rcx, 8(%rsp); mov %r9, 32(%rsp); jmp demo_inner");
    """
    folder, manifest = build_library(tmp_path, "x86_64-windows", {"mm": SPEC})
    result = verify(folder, substitute(folder, manifest, PRELUDE + source), "native")
    assert result.verification.status == "passed"


@pytest.mark.slow
def test_what_a_cortex_m4_lacks_faults(tmp_path):
    strays = {
        "neon": ".inst.w 0xef000d40",  # vadd.f32 q0, q0, q0
        "double": ".inst.w 0xee300b00",  # vadd.f64 d0, d0, d0
        "version_5": ".inst.w 0xfe800a00",  # vmaxnm.f32 s0, s0, s0
        "arm_mode": "adr r3, 1f; bx r3; .balign 4; 1: .word 0xe12fff1e",
    }
    bodies = {name: f'__asm__ volatile("{text}");' for name, text in strays.items()}
    found = reasons(check(tmp_path, "cortex-m4", bodies | {"hangs": "for (;;) {}", "sound": RIGHT}))
    assert found.pop("sound") is None
    assert "did not return in time" in found.pop("hangs")
    assert {name for name, reason in found.items() if "illegal" in (reason or "")} == strays.keys()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("triple", "cpu"),
    [("thumbv7em-none-eabihf", "cortex-m7"), ("thumbv8m.main-none-eabi", "cortex-m33")],
)
def test_other_cortex_m_cores_have_their_models(tmp_path, monkeypatch, triple, cpu):
    monkeypatch.setattr(catalog, "load", lambda name: probe.resolve(name, triple, cpu))
    specs = {"single": KERNELS["smooth"], "double": KERNELS["smooth"] | {"dtype": "f64"}}
    verdict = verify(*build_library(tmp_path, "mine", specs)).verification
    assert (verdict.status, verdict.reason) == ("passed", None)


@pytest.mark.slow
def test_wasm_goes_on_after_a_hang_or_a_trap(tmp_path):
    bodies = {"hangs": "for (;;) {}", "traps": "__builtin_trap();", "null": "AT(0, 1) = 1;"}
    found = reasons(check(tmp_path, "wasm32-simd128", bodies | {"sound": RIGHT}))
    assert "did not return in time" in found["hangs"]
    assert "ran into a trap" in found["traps"]
    assert "0x4, which is not its memory" in found["null"]
    assert found["sound"] is None


def test_without_wasmtime_it_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setattr(embedded, "find_spec", lambda _: None)
    verdict = verify(*build_library(tmp_path, "wasm32-simd128", {"mm": SPEC})).verification
    assert verdict.status == "not_run"
    assert "pip install wasmtime" in verdict.reason


def test_another_systems_target_is_not_this_machines(monkeypatch):
    monkeypatch.setattr(native, "_cpu_shortfall", lambda _: None)
    monkeypatch.setattr(native, "this_system", lambda: native.HostSystem.LINUX)
    names = ["aarch64-neon", "aarch64-android", "aarch64-macos", "x86_64-windows"]
    assert [name for name in names if native.runs_natively(catalog.load(name))] == names[:1]
