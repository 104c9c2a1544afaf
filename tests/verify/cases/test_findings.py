"""C kernels, each with one fault that shipped BLAS kernels have had, and what is said of it."""

import pytest

from tests.marks import slow
from tests.support import build_library
from tests.verify.c_kernels import FAULTS, PRELUDE, RIGHT, SPEC
from tests.verify.tamper import reasons, substitute, verify

SETS_X18 = ("mov x18, 0\\n mov x19, 0\\n ret", "x19, x18")
LOSES_REGISTERS = {
    "x86_64-sse2": ("xor %ebx, %ebx; xor %r15d, %r15d; ret", "rbx, r15"),
    "aarch64-neon": ("mov x19, 0; mov x29, 0; movi d15, 0; ret", "x19, x29, d15"),
    "armv7-neon": ("mov r4, #0; vmov s17, r4; vmov s30, r4; bx lr", "r4, d8, d15"),
    "cortex-m4": ("mov r4, #0; vmov s17, r4; vmov s30, r4; bx lr", "r4, d8, d15"),
    "cortex-m55": ("mov r4, #0; vmov.i32 q4, #0; bx lr", "r4, d8, d9"),
    "aarch64-ios": SETS_X18,
    "aarch64-android": SETS_X18,
    "x86_64-macos": ("xor %ebx, %ebx; xor %esi, %esi; xorps %xmm6, %xmm6; ret", "rbx"),
    "x86_64-windows": (
        "xor %esi, %esi; xor %edi, %edi; xorps %xmm6, %xmm6; movq %xmm15, %xmm15; ret",
        "rsi, rdi, xmm6, xmm15",
    ),
}
WRITES_ABOVE_ITS_FRAME = {
    "x86_64-sse2": "mov %rdi, 8(%rsp); ret",
    "aarch64-neon": "str x0, [sp]; ret",
    "armv7-neon": "str r0, [sp]; bx lr",
    "cortex-m4": "str r0, [sp]; bx lr",
    "cortex-m55": "str r0, [sp]; bx lr",
    "aarch64-ios": "str x0, [sp]\\n ret",
    "aarch64-android": "str x0, [sp]; ret",
    "x86_64-macos": "mov %rdi, 8(%rsp); ret",
    "x86_64-windows": "mov %rdi, 40(%rsp); ret",  # the first word beyond its shadow space
}


def check(tmp_path, specs, source, runner="embedded", target="aarch64-neon", **keys):
    folder, manifest = build_library(tmp_path, target, specs, **keys)
    return verify(folder, substitute(folder, manifest, PRELUDE + source), runner)


@pytest.mark.parametrize(
    ("runner", "target"),
    [
        ("native", "x86_64-sse2"),
        ("qemu", "aarch64-neon"),
        slow("qemu", "armv7-neon"),
        slow("embedded", "x86_64-sse2"),
        slow("embedded", "aarch64-neon"),
        slow("embedded", "armv7-neon"),
        ("embedded", "cortex-m4"),
        ("qemu", "cortex-m55"),
        ("embedded", "wasm32-simd128"),
        slow("embedded", "aarch64-ios"),
        slow("qemu", "aarch64-android"),
        slow("qemu", "x86_64-macos"),
        slow("native", "x86_64-windows"),
        ("bochs", "x86_64-sse2"),
        slow("bochs", "x86_64-windows"),
    ],
)
def test_each_fault_is_named(tmp_path, use_runner, runner, target):
    use_runner(runner, target)
    assembly = {}
    if target in LOSES_REGISTERS:
        clobber, registers = LOSES_REGISTERS[target]
        assembly["clobbers"] = (clobber, f"did not preserve {registers} (")
        assembly["climbs"] = (WRITES_ABOVE_ITS_FRAME[target], "wrote to its caller's stack frame")
    source = f"KERNEL(sound) {{ {RIGHT} }}\n"
    source += "".join(f"KERNEL({name}) {{ {body} }}\n" for name, (body, _) in FAULTS.items())
    for name, (body, _) in assembly.items():
        source += f'__attribute__((naked)) KERNEL({name}) {{ __asm__("{body}"); }}\n'
    specs = dict.fromkeys([*FAULTS, *assembly, "sound"], SPEC)

    found = reasons(check(tmp_path, specs, source, runner, target))

    assert found.pop("sound") is None
    for name, (_, words) in (FAULTS | assembly).items():
        assert words in (found[name] or "passed"), name


@pytest.mark.slow
@pytest.mark.parametrize("runner", ["native", "embedded"])
def test_the_stack_is_measured_to_the_byte(tmp_path, use_runner, runner):
    """Spilled AVX-512 masks leave frames that end within a word."""
    use_runner(runner, "x86_64-sse2")
    depths = {f"depth{depth}": depth for depth in range(249, 266)}
    source = f"void sound(float *a, float *b, float *c) {{ {RIGHT} }}"
    for name, depth in depths.items():
        body = f"movb $0, -{depth}(%rsp); jmp sound"
        source += f'__attribute__((naked)) KERNEL({name}) {{ __asm__("{body}"); }}'
    found = reasons(check(tmp_path, dict.fromkeys(depths, SPEC), source, runner, "x86_64-sse2"))
    for name, depth in depths.items():
        words = f"used {depth} bytes of stack" if depth > 256 else "passed"
        assert (found[name] or "passed").startswith(words)


def test_qemus_wide_load_for_a_scalar_fma_is_not_held_against_a_kernel(tmp_path, use_runner):
    use_runner("qemu", "x86_64-avx2")
    fma = '__asm__("vfmadd231ss %1, %2, %0" : "+x"(c[0]) : "m"(b[{}]), "x"(0.f));'
    bodies = {"then_reads": fma.format(11) + "AT(b, 12);", "overruns": fma.format(12)}
    # Its result is dropped, since zero times an infinite b[11] would spoil c.
    bodies["sound"] = f"float old = c[0]; {fma.format(11)} AT(c, 0) = c[0]; AT(c, 0) = old;"
    source = "".join(f"KERNEL({name}) {{ {RIGHT} {body} }}" for name, body in bodies.items())
    found = reasons(check(tmp_path, dict.fromkeys(bodies, SPEC), source, "qemu", "x86_64-avx2"))
    assert "4 bytes past the end of b" in found["then_reads"]
    assert found["overruns"].startswith("c[0][0] is nan")
    assert found["sound"] is None


def test_fast_math_is_not_given_nan(tmp_path):
    source = f"KERNEL(mm) {{ {FAULTS['hides_nan'][0]} }}"
    result = check(tmp_path, {"mm": SPEC}, source, options={"fast_math": True})
    assert result.verification.status == "passed"


def test_run_time_counts_cover_zero_and_every_remainder(tmp_path):
    counts = {"sound": "m", "zero": "m ? m : 1", "remainder": "m - (m % 14 == 13)"}
    source = "".join(
        f"void demo_{name}(float *a, float *b, float *c, size_t m) {{ product(a, b, c, {rows}); }}"
        for name, rows in counts.items()
    )
    found = reasons(check(tmp_path, dict.fromkeys(counts, SPEC | {"m": "runtime"}), source))
    assert found["sound"] is None
    assert found["zero"].startswith("changed c, 0 elements from its start (m = 0,")
    assert found["remainder"].startswith("c[12][0] is nan")


@pytest.mark.parametrize(("extra", "reason"), [(0, None), (1, "past the end of packed b")])
def test_packed_b_goes_through_its_pack_function(tmp_path, extra, reason):
    source = f"""
    void demo_mm_pack_b(float *b, float *packed) {{
        for (int i = 0; i < 12 + {extra}; i++) AT(packed, i) = -b[i % 12];
    }}
    void demo_mm(float *a, float *b, float *bias, float *c, size_t m) {{
        product(a, b, c, m);
        for (size_t i = 0; i < m; i++)
            for (int j = 0; j < 3; j++) c[5 * i + j] = bias[j] - c[5 * i + j];
    }}"""
    specs = {"mm": SPEC | {"packed_b": True, "bias": True, "m": "runtime"}}
    # On 32-bit ARM the fifth argument goes on the stack.
    verdict = check(tmp_path, specs, source, target="armv7-neon").verification
    assert reason in verdict.reason if reason else verdict.status == "passed"


def test_the_addend_may_be_the_result(tmp_path):
    source = """
    void demo_mv(float *a, float *x, float *addend, float *y) {
        AT(y, 0) = a[0] * x[0];
        AT(y, 0) += AT(addend, 0);
    }"""
    specs = {"mv": {"op": "gemv", "m": 1, "k": 1, "addend": True}}
    assert "addend in y" in check(tmp_path, specs, source).verification.reason


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        ("m == 2 && n == 3 && k == 4 ? demo_mm : 0", None),
        slow("0", "demo_all_find: found no kernel for (2, 3, 4)"),
        slow("(void *)demo_all_find", "demo_all_find: found the wrong kernel for (2, 3, 4)"),
        ("(int)m == 2 && n == 3 && k == 4 ? demo_mm : 0", "for (4294967298, 3, 4), expected NULL"),
    ],
)
def test_a_lookup_finds_its_kernels_and_nothing_else(tmp_path, answer, reason):
    source = f"KERNEL(mm) {{ {RIGHT} }}"
    source += f"void *demo_all_find(size_t m, size_t n, size_t k) {{ return {answer}; }}"
    verdict = check(tmp_path, {"mm": SPEC}, source, sweeps={"all": ["mm"]}).verification
    assert reason in verdict.reason if reason else verdict.status == "passed"


def test_a_kernel_that_ends_the_driver_fails_and_the_next_is_not_run(tmp_path):
    source = 'KERNEL(quits) { __asm__("mov x0, 0; mov x8, 94; svc 0"); }'
    source += f"KERNEL(next) {{ {RIGHT} }}"
    result = check(tmp_path, {"quits": SPEC, "next": SPEC}, source)
    assert [kernel.verification.status for kernel in result.kernels] == ["failed", "not_run"]
    assert result.verification.reason == "demo_quits: the driver stopped: exit status 0"


def test_a_jump_into_the_driver_is_not_taken_for_trouble_on_the_host(tmp_path, use_runner):
    """The driver's entry, given a null path, finds that it cannot open its file."""
    use_runner("qemu", "aarch64-neon")
    source = "void __orch_main(size_t *); size_t arguments[4] = {2};"
    source += f"KERNEL(jumps) {{ __orch_main(arguments); }} KERNEL(next) {{ {RIGHT} }}"
    result = check(tmp_path, {"jumps": SPEC, "next": SPEC}, source, "qemu")
    assert [kernel.verification.status for kernel in result.kernels] == ["failed", "passed"]


@pytest.mark.parametrize(
    "target", ["aarch64-neon", "aarch64-macos", "x86_64-windows", "wasm32-simd128", "cortex-m4"]
)
def test_a_library_that_needs_libc_fails(tmp_path, target):
    """With f64, a Cortex-M gets its arithmetic helpers from the driver, and nothing more."""
    source = "void *memset(void *, int, size_t); KERNEL(mm) { memset(c, 0, 999); }"
    verdict = check(tmp_path, {"mm": SPEC | {"dtype": "f64"}}, source, target=target).verification
    assert verdict.status == "failed"
    assert "undefined symbol: memset" in verdict.reason
