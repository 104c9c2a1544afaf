"""Right answers from kernels that raise needless exceptions, or read with a count of 0."""

import pytest

from tests.marks import slow
from tests.support import build_library
from tests.verify.tamper import reasons, substitute, verify

SPEC = {"m": 1, "n": 1, "k": 1}
SOURCE = """
#define KERNEL(name) void demo_##name(float *a, float *b, float *c)
static const volatile float zero = 0, one = 1;
#define DROP(value) { volatile float dropped = value; }
KERNEL(invalid) { *c = *a * *b; DROP(zero / zero) }
KERNEL(divides) { *c = *a * *b; DROP(one / zero) }
KERNEL(sound) { *c = *a * *b; DROP(one / 3) }
"""
COUNTED = """
void demo_mm(volatile float *a, volatile float *b, float *c, __SIZE_TYPE__ m) {
    float factor = *b;
    for (__SIZE_TYPE__ i = 0; i < m; i++) c[i] = a[i] * factor;
}"""


def faulty(folder, target, specs, source):
    folder, made = build_library(folder, target, specs)
    return folder, substitute(folder, made, source)


@pytest.mark.parametrize(
    ("runner", "target"),
    [
        ("native", "x86_64-sse2"),
        slow("native", "x86_64-windows"),
        slow("qemu", "x86_64-avx2"),
        slow("bochs", "x86_64-avx512"),
        slow("qemu", "aarch64-neon"),
        slow("qemu", "armv7-neon"),
        ("embedded", "aarch64-neon"),
        slow("embedded", "armv7-neon"),
        slow("embedded", "cortex-m4"),
    ],
)
def test_an_exception_without_a_cause_in_the_data_fails(tmp_path, use_runner, runner, target):
    use_runner(runner, target)
    built = faulty(tmp_path, target, dict.fromkeys(["invalid", "divides", "sound"], SPEC), SOURCE)
    found = reasons(verify(*built, runner))
    assert "exception invalid, for which its data gave no cause" in found["invalid"]
    assert "exception divide-by-zero" in found["divides"]
    assert found["sound"] is None


def test_arithmetic_on_lanes_that_the_caller_left_fails(tmp_path):
    source = 'void demo_mm(float *a, float *b, float *c) { __asm__("fadd v7.4s, v7.4s, v7.4s");'
    built = faulty(tmp_path, "aarch64-neon", {"mm": SPEC}, source + "*c = *a * *b; }")
    assert "exception invalid" in verify(*built).verification.reason


def test_data_that_overflows_is_a_cause(tmp_path):
    spec = {"m": 8, "n": 8, "k": 8, "alpha": 3e38, "beta": 3e38}
    built = build_library(tmp_path, "x86_64-sse2", {"mm": spec}, {"bit_exact": True})
    assert "exception" not in (verify(*built).verification.reason or "")


@pytest.mark.parametrize("target", ["x86_64-sse2", slow("cortex-m4"), slow("wasm32-simd128")])
def test_a_count_of_zero_allows_no_read(tmp_path, target):
    built = faulty(tmp_path, target, {"mm": SPEC | {"m": "runtime"}}, COUNTED)
    assert verify(*built).verification.reason.endswith("(m = 0, null pointers)")


def test_a_build_of_the_first_contract_is_held_to_neither(tmp_path):
    specs = {"invalid": SPEC, "mm": SPEC | {"m": "runtime"}}
    folder, made = faulty(tmp_path, "x86_64-sse2", specs, SOURCE + COUNTED)
    assert verify(folder, made.model_copy(update={"contract": 0})).verification.status == "passed"
