"""One slip is one mistake, and its hint is what the user meant."""

import pytest

MM = "kernels: {mm: {op: gemm, m: 4, n: 4, k: 4}}\n"


def kernel(keys):
    return f"kernels: {{mm: {{{keys}}}}}"


def step(keys):
    program = f"inputs: {{x: {{shape: [4, 4]}}}}, steps: {{y: {{{keys}}}}}, outputs: y"
    return f"programs: {{p: {{{program}}}}}"


@pytest.mark.parametrize(
    ("recipe", "hints"),
    [
        (kernel("op: gem, m: 1"), ["'gemm'"]),
        (kernel("op: gem, m: 1, k: 1, addend: true"), ["'gemv'"]),
        (kernel("op: gemm, M: 4, N: 4, K: 4"), ["'m'", "'n'", "'k'"]),
        (kernel("op: gemm, m:4, n: 4, k: 4"), ["space after the colon"]),
        (kernel("op: gemm, m: 4, n: 4"), ["add k"]),
        (kernel("op: gemv, m: 4, k: 4, bias: true"), ["addend"]),
        (kernel("op: gemm, m: 4, n: 4, k: 4, fast_math: true"), ["under options"]),
        (kernel("op: gemm, m: 4, n: 4, k: runtime"), ["m, n or batch"]),
        (step("op: maximum, args: [x, 0]"), ["'max'"]),
        (step("op: slice, args: x, starts: [0], stop: [2]"), ["'ends'"]),
        (step("op: transpose, args: x, perm: [1, 0]"), ["'axes'"]),
        (MM + "targets: avx2", ["'x86_64-avx2'"]),
        (MM + "targets: {name: a, base: aarch64-neon, cpu: cortex-a27}", ["mean 'cortex-a72'"]),
        (MM + "targets: {name: t, base: x86_64-sse2, features: +avx2,+fma}", ["quote the list"]),
        ("kernels:\n\xa0\xa0mm: {op: gemm}", ["retype the indentation"]),
        (MM + "name: café noir", ["'cafe_noir'"]),
        (MM + "name: 行列", ["'mine'"]),
        (MM + "name: Math", ["'my_Math'"]),
    ],
)
def test_hint(problems, recipe, hints):
    found = problems(recipe)
    assert len(found) == len(hints)
    assert all(hint in each.suggestion for hint, each in zip(hints, found, strict=True))


def test_a_file_named_after_a_system_header_needs_a_name(problems, load):
    [found] = problems(MM, "stdint.yaml")
    assert "<stdint.h>" in found.message
    assert "add a name key" in found.suggestion
    assert load(MM + "name: mine", "stdint.yaml").name == "mine"


def test_very_many_brackets_meet_the_nesting_limit(problems):
    [found] = problems("x-a: " + "[" * 500_000)
    assert "32 levels of nesting" in found.message
